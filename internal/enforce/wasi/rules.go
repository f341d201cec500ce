package wasi

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	// classesAge is how long the task's classes are taken as read. Those that the
	// module gains itself hold at once; others come from the rest of a conversation.
	classesAge = 50 * time.Millisecond
	// maxRefusals is how many refusals are remembered.
	maxRefusals = 1000
)

// A kind is what stands, or is to stand, at an id.
type kind uint8

const (
	regular kind = iota
	folder
	link
	device // or a pipe or a socket, none of which a module gets
)

// A need is one access that an operation makes.
type need struct {
	access checker.Access
	kind   kind
	id     string
}

// rules puts the module's questions to the table, and to the broker where the task's state matters.
type rules struct {
	ctx     context.Context
	opts    *Options
	judge   *toolcall.Judge
	context checker.Context
	// read is when the task's classes were read.
	read time.Time
	// paid holds the accesses that have been counted, each once in a run.
	paid map[paidFor]checker.Verdict
	// counts holds how many of them each `ask-above` has seen.
	counts map[checker.Limit]int64

	mu      sync.Mutex
	refused []sandbox.Refusal
}

type paidFor struct {
	access checker.Access
	entity checker.Ref
}

func newRules(ctx context.Context, opts *Options) (*rules, error) {
	r := &rules{ctx: ctx, opts: opts, context: opts.Context, paid: map[paidFor]checker.Verdict{}, counts: map[checker.Limit]int64{}}
	r.context.Admitted, r.context.Enforces = true, checker.AllDuties
	return r, r.enter("/")
}

// enter brings the classes up to date, and the table for one folder.
func (r *rules) enter(folder string) error {
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	if time.Since(r.read) > classesAge {
		classes, err := r.opts.Classes()
		if err != nil {
			return err
		}
		r.context.Task, r.read = slices.Concat(r.opts.Context.Task, classes), time.Now()
	}
	judge, err := r.opts.Judge(folder)
	if err == nil {
		r.judge = judge
	}
	return err
}

// mayHaveGained makes the next question read the task's classes again.
func (r *rules) mayHaveGained() { r.read = time.Time{} }

// tainted returns the context with every class that the module could gain. Caps are set once, so they are read in it too.
func (r *rules) tainted() checker.Context {
	ctx := r.context
	for known := -1; known < len(ctx.Task); {
		known = len(ctx.Task)
		for _, source := range []string{"file", "env", "network", "secret"} {
			gained := r.judge.Table().Taints(&checker.Request{Context: ctx, Access: checker.AccessTo(source), Type: source, Open: true})
			ctx.Task = slices.Compact(slices.Sorted(slices.Values(slices.Concat(ctx.Task, gained))))
		}
	}
	return ctx
}

func (r *rules) request(n need) checker.Request {
	return checker.Request{Context: r.context, Access: n.access, Type: "file", ID: n.id}
}

// decide answers by the table alone.
func (r *rules) decide(n need) checker.Decision {
	if err := r.enter(path.Dir(n.id)); err != nil {
		return denial(n.id, err.Error())
	}
	request := r.request(n)
	switch n.kind {
	case regular:
		return r.judge.Check(&request)
	case folder:
		return r.judge.CheckFolder(&request)
	case link:
		return r.judge.CheckLink(&request)
	default:
		return denial(n.id, "it is not a file, a folder or a link")
	}
}

func denial(id, reason string) checker.Decision {
	return checker.Decision{Entity: checker.Ref{Type: "file", ID: id}, Reason: reason}
}

// possible says whether an access is allowed, or could be approved.
func (r *rules) possible(n need) bool {
	verdict := r.decide(n).Verdict
	return verdict == checker.Allow || verdict == checker.Ask && r.opts.CanAsk
}

// permit admits all of an operation's accesses, or none. Nothing is counted until the table has passed them all.
func (r *rules) permit(needs ...need) bool {
	verdicts := make([]checker.Verdict, len(needs))
	for i, n := range needs {
		d := r.decide(n)
		// The broker judges an id as a file, so it can ask only where that asks too.
		if d.Verdict == checker.Deny || d.Verdict == checker.Ask && r.decide(need{n.access, regular, n.id}).Verdict != checker.Ask {
			return r.refuse(n.access, d)
		}
		verdicts[i] = d.Verdict
	}
	for i, n := range needs {
		if n.kind == folder && verdicts[i] == checker.Allow {
			continue // a folder is no entity, and is not counted
		}
		if err := r.pay(r.request(n), verdicts[i]); err != nil {
			if refusal, ok := errors.AsType[*broker.Refusal](err); ok {
				return r.refuse(n.access, refusal.Decision)
			}
			return r.refuse(n.access, denial(n.id, err.Error()))
		}
	}
	return true
}

// pay counts an access that the table has not denied, taints the task, and gets any approval.
func (r *rules) pay(request checker.Request, verdict checker.Verdict) error {
	key := paidFor{request.Access, checker.Ref{Type: request.Type, ID: request.ID}}
	if was, ok := r.paid[key]; ok && was <= verdict {
		return nil
	}
	table := r.judge.Table()
	limits := table.Limits(&request)
	stateful := verdict == checker.Ask || len(table.Taints(&request)) > 0 || slices.ContainsFunc(limits, isCounter)
	if tool := request.Tool; tool != "" && request.Type == "file" {
		limits = append(limits, table.Limits(&checker.Request{Context: request.Context, Access: checker.Use, Type: "tool", ID: tool})...)
	}
	limits = slices.DeleteFunc(limits, isCounter)
	for _, l := range limits {
		if r.counts[l] >= l.Count {
			return fmt.Errorf("more than %d accesses in one call need approval (%s)", l.Count, l.Source)
		}
	}
	if stateful {
		defer r.mayHaveGained()
		if err := r.opts.Access(request); err != nil {
			return err
		}
	}
	for _, l := range limits {
		r.counts[l]++
	}
	if stateful || len(limits) > 0 {
		r.paid[key] = verdict
	}
	return nil
}

func isCounter(l checker.Limit) bool { return l.Property != "ask-above" }

// refuse remembers a refusal for the report, and returns false.
func (r *rules) refuse(access checker.Access, d checker.Decision) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	refusal := sandbox.Refusal{Access: access, Decision: d}
	if len(r.refused) < maxRefusals && r.ctx.Err() == nil && !slices.Contains(r.refused, refusal) {
		r.refused = append(r.refused, refusal)
	}
	return false
}

func (r *rules) report() sandbox.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	return sandbox.Report{Refused: slices.Clone(r.refused)}
}
