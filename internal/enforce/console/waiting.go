package console

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	// maxCards is how many of the calls that wait are on the page, the oldest ones.
	maxCards = 50
	// A call with more bytes or lines than this is approved only on a page of its own.
	maxCardBytes = 16 << 10
	maxCardLines = 60
)

type waitingView struct {
	Version string
	Cards   []card
	// Count includes the calls that have no card yet.
	Count int
}

// card is one parked call. It never changes, since an approval's id stands for one call only.
type card struct {
	*broker.Approval
	// Address is the call's own page, and where its answer goes.
	Address string
	// Fields are its arguments, the command first.
	Fields []field
	// Shown proves that this session was shown the whole call. It is empty if the call
	// is too long for that here, and the card then has only a summary.
	Shown string
	// IsOwn says that the person is the task's own principal.
	IsOwn bool
}

type field struct{ Name, Value string }

func (c *Console) showWaiting(w http.ResponseWriter, r *http.Request, s *session) error {
	queue, changed, err := c.Broker.WaitQueue(r.Context(), r.URL.Query().Get("seen"), 0)
	if err != nil {
		return err
	}
	if !changed {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	return render(w, http.StatusOK, "waiting", c.waitingView(s, queue))
}

func (c *Console) waitingView(s *session, queue broker.Queue) *waitingView {
	view := &waitingView{Version: queue.Version, Count: len(queue.Approvals)}
	for i := range queue.Approvals[:min(len(queue.Approvals), maxCards)] {
		one := c.cardOf(s, &queue.Approvals[i])
		if one.isLong() {
			one.Fields, one.Shown = nil, ""
		}
		view.Cards = append(view.Cards, one)
	}
	return view
}

// showCall shows one call whole, however long it is.
func (c *Console) showCall(w http.ResponseWriter, r *http.Request, s *session) error {
	approval, err := c.Broker.Approval(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	return render(w, http.StatusOK, "console", page{Session: s, Alone: true, Waiting: &waitingView{Cards: []card{c.cardOf(s, &approval)}, Count: 1}})
}

func (c *Console) cardOf(s *session, a *broker.Approval) card {
	return card{
		Approval: a, Address: s.Path() + "calls/" + a.ID, Fields: fieldsOf(a), Shown: c.seal("shown", s.ID, a.ID),
		IsOwn: !s.IsOwner() && !s.approver().MayAnswer(a),
	}
}

func (c *card) isLong() bool {
	texts := slices.Concat(c.Accesses, c.Unknown, c.Reasons, []string{c.Call.Tool, c.Cwd, c.Skill})
	for _, f := range c.Fields {
		texts = append(texts, f.Name+f.Value)
	}
	size, lines := 0, 0
	for _, text := range texts {
		size, lines = size+len(text), lines+1+strings.Count(text, "\n")
	}
	return size > maxCardBytes || lines > maxCardLines
}

// fieldsOf spells out all of a call's arguments, with none of JSON's escapes in a plain text.
func fieldsOf(a *broker.Approval) (fields []field) {
	if len(a.Argv) > 0 {
		fields = append(fields, field{"command", (&logged.Call{Argv: a.Argv}).Describe()})
	}
	if len(a.Call.Args) == 0 {
		return fields
	}
	args, err := toolcall.ParseArgs(a.Call.Args)
	if err != nil {
		return append(fields, field{"arguments", string(a.Call.Args)})
	}
	names := slices.Sorted(maps.Keys(args))
	// What the call acts on comes before the agent's own account of it.
	for _, first := range []string{"url", "path", "file_path", "cmd", "command"} {
		if i := slices.Index(names, first); i >= 0 {
			names = slices.Insert(slices.Delete(names, i, i+1), 0, first)
		}
	}
	for _, name := range names {
		fields = append(fields, field{name, plain(args[name])})
	}
	return fields
}

// plain returns a string's text, and any other value as JSON.
func plain(value json.RawMessage) string {
	var text string
	// A text that looks like another value, such as "false", keeps its quotes.
	if json.Unmarshal(value, &text) == nil && text != "" && !json.Valid([]byte(text)) {
		return text
	}
	return gate.Readable(value)
}

func (c *Console) answer(r *http.Request, s *session) (string, error) {
	id, verdict := r.PathValue("id"), r.PostFormValue("answer")
	answer := broker.Answer{Approve: verdict == "approve", By: s.Name, Message: r.PostFormValue("message")}
	// A call may be denied unread, but is approved only as it was shown.
	wasShown := c.isSealed(r.PostFormValue("shown"), "shown", s.ID, id)
	if verdict != "deny" && (!answer.Approve || !wasShown) {
		return "", errNotShown
	}
	var err error
	if s.IsOwner() {
		err = c.Broker.Answer(r.Context(), id, answer)
	} else {
		err = c.Broker.AnswerAs(r.Context(), s.approver(), id, answer)
	}
	if answer.Approve {
		return "Approved. It may run once.", err
	}
	return "Denied.", err
}
