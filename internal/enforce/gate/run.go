package gate

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/enforce/own"
	"github.com/umwelt-policy/umwelt/internal/enforce/undo"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	// classesAge is how long the task's classes are taken as read. Those that a
	// run gains itself hold at once; others come from the rest of the conversation.
	classesAge = 50 * time.Millisecond
	// tableAge is how long a run goes without looking for changes to the policy.
	tableAge = time.Second
)

// Run is a call that has been let through, or a server that serves such calls.
// All that it goes on to do is put to [Run.Permit]. It is safe for concurrent use.
type Run struct {
	// Accesses are those that the call's text showed, and that it was judged on.
	Accesses []toolcall.Access

	gate    *Gate
	inward  inward.Run
	person  *Person
	who     checker.Context
	journal *journal
	// made and claims say which files the call has made, or was going to; see own.go.
	made   madeFiles
	claims []own.Claim
	losses *losses

	mu sync.Mutex
	// view was made from the classes as they were at viewedAt.
	view                  *View
	viewedAt, recheckedAt time.Time
	// tally counts towards `ask-above`.
	tally *tally
	// accounted holds the files and variables that have been counted and logged,
	// since each is only once in a call, with the verdict that they had then.
	accounted map[access]checker.Verdict
	// serving holds the calls that a server is now busy with.
	serving []*Run
	// resolved and onGain are set by [Run.Supervise].
	resolved bool
	onGain   func()
}

// access identifies what is done to an entity.
type access struct {
	kind   checker.Access
	entity checker.Ref
}

func accessOf(r *checker.Request) access {
	return access{r.Access, checker.Ref{Type: r.Type, ID: r.ID}}
}

func (g *Gate) newRun(admitted inward.Run, who checker.Context, person *Person) *Run {
	// The use of the tool has been judged, and is not judged again with each access.
	who.Admitted = true
	return &Run{
		gate: g, inward: admitted, person: person, who: who, journal: g.newJournal(who), losses: &losses{gate: g},
		recheckedAt: time.Now(), tally: &tally{count: new(checker.Tally)}, accounted: map[access]checker.Verdict{},
	}
}

func (g *Gate) newCall(admitted inward.Run, call Call, accesses []toolcall.Access) *Run {
	who := call.Context
	if len(accesses) > 0 {
		// Conditions on the tool's arguments hold for all that the call does.
		judged := accesses[0].Request.Context
		who.Tool, who.Args, who.ArgsKnown = judged.Tool, judged.Args, judged.ArgsKnown
	}
	r := g.newRun(admitted, who, call.Person)
	r.Accesses, r.tally.count = accesses, g.Judge().Tally(accesses)
	return r
}

// Join returns a run that is part of no call: a server, or what an enforcer does
// for the agent outside any tool. It must be ended. classes are those that only an
// enforcer can give, such as [checker.Confined].
func (g *Gate) Join(ctx context.Context, person *Person, classes ...string) (*Run, error) {
	who := g.Who("")
	who.Task = classes
	if err := g.Err(); err != nil {
		return nil, g.Fail(ctx, who, err)
	}
	joined, err := g.inward.Join(ctx, g.Conversation(), who)
	if err != nil {
		return nil, err
	}
	return g.newRun(joined, who, person), nil
}

// Supervise says that the enforcer follows links itself: each file's id is free of
// them, and the names that led there are needs of their own. onGain is called after
// each access that may have tainted the task, before the access is made.
func (r *Run) Supervise(onGain func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.resolved, r.onGain, r.view, r.viewedAt = true, onGain, nil, time.Time{}
}

// Serve tells a server's run that it is busy with a call, until done is called.
// What the call declared is then judged as part of it, so that it has the call's
// tool and approval and is not counted again.
func (r *Run) Serve(call *Run) (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serving = append(r.serving, call)
	// Another call has counts of its own.
	clear(r.accounted)
	r.viewedAt = time.Time{}
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.serving = slices.DeleteFunc(r.serving, func(other *Run) bool { return other == call })
		clear(r.accounted)
	}
}

// Declares says whether the call was judged on an access, and so has paid for it.
func (r *Run) Declares(request checker.Request) bool {
	return slices.ContainsFunc(r.Accesses, func(a toolcall.Access) bool {
		return !a.Request.Open && accessOf(&a.Request) == accessOf(&request)
	})
}

// Declared returns the accesses of the call, or of the calls that a server is busy with.
func (r *Run) Declared() (requests []checker.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, call := range append([]*Run{r}, r.serving...) {
		for i := range call.Accesses {
			requests = append(requests, call.Accesses[i].Request)
		}
	}
	return requests
}

// partOf returns the run that an access belongs to.
func (r *Run) partOf(request checker.Request) *Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, call := range r.serving {
		if call.Declares(request) {
			return call
		}
	}
	return r
}

// Context ends when the task is revoked. Its cause is then a [*broker.Refusal].
func (r *Run) Context() context.Context { return r.inward.Context() }

// Gate returns the gate that let the run through.
func (r *Run) Gate() *Gate { return r.gate }

// CanAsk says whether a person can be reached about what the run does.
func (r *Run) CanAsk() bool { return r.person != nil }

// Flush writes what waits for the log. The error is a failure to log, now or earlier.
func (r *Run) Flush() error {
	r.journal.flush()
	return r.journal.err()
}

// End says that the run is over. Its error is that of [Run.Flush].
func (r *Run) End() error {
	defer r.inward.End()
	r.losses.end((*undo.Keeper).Finish)
	if len(r.claims) > 0 {
		r.gate.ownRecord().Settle(r.claims)
	}
	return r.Flush()
}

// View returns what the run may know of, as the task and the policy now stand.
// It is the same View for as long as the task's classes are the same.
func (r *Run) View() (*View, error) {
	if err := cmp.Or(context.Cause(r.Context()), r.journal.err()); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.viewedAt) < classesAge {
		return r.view, nil
	}
	if time.Since(r.recheckedAt) > tableAge {
		r.recheckedAt = time.Now()
		_ = r.gate.Recheck() // while it fails, the view denies everything
	}
	classes, err := r.gate.inward.Classes(r.Context(), r.gate.Conversation())
	if err != nil {
		return nil, err
	}
	who := r.who
	who.Task = slices.Concat(who.Task, classes)
	if r.view == nil || !slices.Equal(r.view.Context.Task, who.Task) {
		r.view = r.gate.newView(who, r.CanAsk())
		r.view.resolved = r.resolved
	}
	r.viewedAt = time.Now()
	return r.view, nil
}

// Refresh makes the next view read the task's classes again.
func (r *Run) Refresh() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.viewedAt = time.Time{}
}

// Gained returns the classes that the call itself has given the task.
func (r *Run) Gained() []string { return r.inward.Gained() }

// mayHaveGained also tells the enforcer.
func (r *Run) mayHaveGained() {
	r.Refresh()
	r.mu.Lock()
	onGain := r.onGain
	r.mu.Unlock()
	if onGain != nil {
		onGain()
	}
}

// SecretEnv returns the granted secrets as NAME=value, for a server that makes its
// own requests. Pass all that the server says through [Gate.Scrubber].
func (r *Run) SecretEnv(ctx context.Context) ([]string, error) { return r.inward.SecretEnv(ctx) }

// SecretTransport returns the way to a server whose URL the operator chose, and
// whose host therefore needs no grant. It adds the granted secrets that are for
// that host. Pass all that the server says through [Gate.Scrubber].
func (r *Run) SecretTransport(ctx context.Context, url string) (http.RoundTripper, error) {
	return r.inward.SecretTransport(ctx, url)
}

// DryRun returns a run that counts and logs nothing, and to which nothing is
// allowed that needs a person. It shows what a real one would get.
func (g *Gate) DryRun(ctx context.Context, who checker.Context) (*Run, error) {
	if err := g.Exists(who); err != nil {
		return nil, err
	}
	joined, err := g.inward.Join(ctx, g.Conversation(), who)
	if err != nil {
		return nil, err
	}
	r := g.newRun(dryRun{joined}, who, nil)
	r.journal.write = func([]inward.Entry) error { return nil }
	return r, nil
}

type dryRun struct{ inward.Run }

func (dryRun) Access(_ context.Context, _ checker.Request, ceiling *checker.Decision) error {
	if ceiling != nil {
		return &broker.Refusal{Decision: *ceiling, Control: broker.Elevation}
	}
	return nil
}
