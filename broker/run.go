package broker

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Run is a call that has been let through, from [Broker.Spend].
type Run struct {
	Call Call
	// Accesses are those that were judged. A tool that acts on their ids, rather
	// than on its own reading of the arguments, does just what was allowed.
	Accesses []toolcall.Access

	broker     *Broker
	lineage    *lineage
	watch      *watch
	credential string
	context    checker.Context
	// asks are the accesses that a person approved.
	asks []toolcall.Access
	// gained holds the classes that the call itself gave the task.
	gained []string
	// parent is a principal that must be allowed all that the call does, if any.
	parent string
	// checked is when the store last showed the task to be alive.
	checked time.Time

	mu   sync.Mutex
	paid []receipt
}

// start lets a run begin if decide admits it. The watch comes first, so that no
// revocation falls between it and the commit.
func (b *Broker) start(ctx context.Context, run *Run, decide func() error) (*Run, error) {
	w, err := b.watch(ctx, run.lineage, true)
	if err != nil {
		return nil, refusal(err)
	}
	run.broker, run.watch = b, w
	if err = decide(); err == nil {
		err = b.mayStart(w, run.checked)
	}
	if err != nil {
		w.stop()
		return nil, err
	}
	return run, nil
}

// admit taints the task, and keeps what the call's further accesses are judged with.
func (r *Run) admit(t *transaction, paid []receipt) {
	r.Accesses, r.asks, r.paid, r.gained, r.checked = t.Accesses, t.asks, paid, t.taint(), time.Now()
	r.lineage, r.context = t.lineage, t.call.Context
	r.context.Admitted = true
	if len(t.Accesses) > 0 {
		judged := &t.Accesses[0].Request.Context
		r.context.Args, r.context.ArgsKnown = judged.Args, judged.ArgsKnown
	}
}

// Task returns the id of the call's task.
func (r *Run) Task() string { return r.lineage.task().ID }

// Context ends when the task is revoked or expires. Its cause is then a [*Refusal].
func (r *Run) Context() context.Context { return r.watch.ctx }

// End says that the tool has returned. Every Run needs it.
func (r *Run) End() { r.watch.stop() }

// Access decides, counts and logs what a running call goes on to do. The use of
// the tool is not judged again. The call's approval covers the accesses that the
// person saw, and the call has paid for the first under each of its caps.
func (r *Run) Access(ctx context.Context, request checker.Request) error {
	return r.access(ctx, request, nil)
}

func (r *Run) access(ctx context.Context, request checker.Request, ceiling *checker.Decision, classes ...string) error {
	q, err := r.question()
	if err != nil {
		return err
	}
	q.requests, q.call.Ceiling = []checker.Request{request}, ceiling
	q.call.Context.Task = slices.Concat(q.call.Context.Task, classes)
	_, err = r.broker.access(ctx, q)
	return err
}

func (r *Run) question() (*question, error) {
	if r.Context().Err() != nil {
		return nil, refusal(context.Cause(r.Context()))
	}
	return &question{
		lineage: r.lineage, call: toolcall.Call{Context: r.context}, within: r, parent: r.parent,
		shown: func() (Call, error) { return Call{Tool: r.Call.Tool}, nil },
	}, nil
}

// prepaid hands over the call's receipts for some charges, each only once.
func (r *Run) prepaid(charges []charge) (used []receipt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.paid = slices.DeleteFunc(r.paid, func(p receipt) bool {
		due := slices.ContainsFunc(charges, func(c charge) bool { return c.key == p.Key })
		if due {
			used = append(used, p)
		}
		return due
	})
	return used
}

// declared reports whether a request is for an entity that the call was judged on.
func (r *Run) declared(request *checker.Request) bool {
	return slices.ContainsFunc(r.Accesses, func(a toolcall.Access) bool {
		return a.Request.Type == request.Type && a.Request.ID == request.ID && a.Request.Access == request.Access
	})
}

// approved reports whether the call's own approval covers an access that it now makes.
func (r *Run) approved(a toolcall.Access) bool {
	return a.Decision.Verdict == checker.Ask && slices.ContainsFunc(r.asks, func(seen toolcall.Access) bool {
		was, is := &seen.Request, &a.Request
		same := func(was, is string) bool { return was == "" || was == is }
		// Whoever approves localhost knows where that leads.
		address, _ := netip.ParseAddr(is.ID)
		leadsThere := was.Type == "network" && was.ID == "localhost" && is.Resolved && address.IsLoopback()
		// What is not HTTP cannot be read, so whoever approves `ssh://host/path` approves the connection.
		isPlain := is.Method == "" && is.Path == "" && (is.Scheme == "" || is.Scheme == was.Scheme)
		wasPlain := was.Method == "" && was.Scheme != "http" && was.Scheme != "https"
		sameRequest := same(was.Method, is.Method) && same(was.Scheme, is.Scheme) && same(was.Path, is.Path)
		return (seen.Decision.Entity == a.Decision.Entity || leadsThere) && was.Access == is.Access &&
			same(was.Port, is.Port) && (sameRequest || (isPlain && wasPlain))
	})
}
