package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/base/wording"
	"github.com/umwelt-policy/umwelt/internal/enforce/notifier"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	// maxRecent is how many calls from the end of the log count as recent, so that a
	// page costs the same whatever the log's size.
	maxRecent = 2000
	// Of those, the page has so many conversations, and of each so many calls.
	maxConversations = 12
	callsInView      = 6
	callsFolded      = 24
	// maxLine is the length of a call's text there, in characters.
	maxLine = 240
	// rereadEvery bounds how long a text is still shown after the log has dropped it.
	rereadEvery = 5 * time.Minute
)

// recentCalls follows the end of the log.
type recentCalls struct {
	mu     sync.Mutex
	calls  []logged.Call
	cursor int64
	read   time.Time
}

// get returns the recent calls, oldest first. The caller must not change them.
func (r *recentCalls) get(ctx context.Context, b *broker.Broker) ([]logged.Call, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.read) > rereadEvery {
		r.calls, r.cursor, r.read = nil, 0, time.Now()
	}
	var fresh []logged.Call
	cursor, err := b.ReadLog(ctx, logged.Query{After: r.cursor, Last: maxRecent, Calls: true}, func(entry broker.LogEntry) error {
		call := *entry.Text
		// What a running call was allowed would drown the calls themselves.
		if !call.IsDetail() && !call.IsTest() {
			call.Text, call.Args, call.Argv, call.Accesses = wording.Shorten(fromRoot(call.Project, call.Text), maxLine), nil, nil, nil
			fresh = append(fresh, call)
		}
		return nil
	})
	if err != nil {
		return r.calls, err
	}
	r.cursor = cursor
	if len(fresh) > 0 {
		r.calls = slices.Concat(r.calls[max(len(r.calls)+len(fresh)-maxRecent, 0):], fresh)
	}
	return r.calls, nil
}

// fromRoot shortens a call's text that starts with a path in its project, which is named above it.
func fromRoot(project, text string) string {
	if rest, isInside := worldpath.Beneath(project, text); isInside && project != "" {
		return "." + rest
	}
	return text
}

type activityView struct {
	Projects []*projectView
	// Problems are what keeps the person from hearing or seeing something.
	Problems []string
}

type projectView struct {
	Root          string
	Conversations []*conversationView
}

type conversationView struct {
	// Task is the id of its first task. Name is the harness's id for it, if it has one.
	Task, Name, Project string
	// Agent is the harness, or else the enforcer.
	Agent  string
	Latest time.Time
	// Calls has the latest first, and Earlier those that are folded away.
	Calls, Earlier         []*logged.Call
	Total, Prompts, Denied int
	Undo                   []undoView
}

func (c *Console) showActivity(w http.ResponseWriter, r *http.Request, s *session) error {
	return render(w, http.StatusOK, "activity", c.activityView(r.Context(), s))
}

func (c *Console) activityView(ctx context.Context, s *session) *activityView {
	view := &activityView{}
	if failure := notifier.LastFailure(c.State); failure != "" {
		view.Problems = append(view.Problems, failure+".")
	}
	calls, err := c.recent.get(ctx, c.Broker)
	if err != nil {
		view.Problems = append(view.Problems, "The log cannot be read: "+err.Error()+".")
	}
	kept := c.undoable.get(undoLasts, c.listUndoable)
	if kept.err != nil {
		view.Problems = append(view.Problems, "What can be undone cannot be listed: "+kept.err.Error()+".")
	}

	conversations := conversationsOf(calls)
	for _, entry := range kept.value {
		// A call can be undone for longer than it is recent.
		i := slices.IndexFunc(conversations, func(one *conversationView) bool { return one.holds(&entry) })
		if i < 0 {
			i, conversations = len(conversations), append(conversations, &conversationView{Task: entry.Task, Project: entry.Root, Latest: entry.At})
		}
		if one := conversations[i]; len(one.Undo) < maxUndo {
			one.Undo = append(one.Undo, undoView{entry, s.Path() + "undo/" + entry.ID, c.seal("undo", s.ID, entry.ID)})
		}
	}
	slices.SortStableFunc(conversations, func(a, b *conversationView) int { return b.Latest.Compare(a.Latest) })
	for _, one := range conversations[:min(len(conversations), maxConversations)] {
		i := slices.IndexFunc(view.Projects, func(p *projectView) bool { return p.Root == one.Project })
		if i < 0 {
			i, view.Projects = len(view.Projects), append(view.Projects, &projectView{Root: one.Project})
		}
		view.Projects[i].Conversations = append(view.Projects[i].Conversations, one)
	}
	return view
}

// holds says whether an undo belongs to the conversation. One that no task made belongs to its project.
func (v *conversationView) holds(entry *undoEntry) bool {
	return v.Task == entry.Task && (entry.Task != "" || v.Project == entry.Root)
}

// conversationsOf groups calls, with the conversation that was last active first.
func conversationsOf(calls []logged.Call) (all []*conversationView) {
	type key struct{ project, task string }
	known := map[key]*conversationView{}
	for i := range slices.Backward(calls) {
		call := &calls[i]
		k := key{call.Project, call.Task}
		if call.Conversation != "" && call.Enforcer == logged.Service {
			// An operator opened this task beneath a conversation.
			k.task = broker.ConversationTask(call.Conversation)
		}
		one := known[k]
		if one == nil {
			one = &conversationView{Task: k.task, Name: call.Conversation, Project: call.Project, Agent: call.Enforcer, Latest: call.Time}
			known[k], all = one, append(all, one)
		}
		one.Agent = cmp.Or(call.Harness, one.Agent)
		one.add(call)
	}
	return all
}

func (v *conversationView) add(call *logged.Call) {
	v.Total++
	switch {
	case call.Prompted():
		v.Prompts++
	case call.Outcome == logged.Denied || call.Outcome == logged.Declined || call.Outcome == logged.Unasked:
		v.Denied++
	}
	switch {
	case len(v.Calls) < callsInView:
		v.Calls = append(v.Calls, call)
	case len(v.Earlier) < callsFolded:
		v.Earlier = append(v.Earlier, call)
	}
}
