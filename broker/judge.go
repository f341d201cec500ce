package broker

import (
	"context"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/controls"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// question is a call, or some bare accesses, put to the broker.
type question struct {
	lineage *lineage
	call    toolcall.Call
	// requests, if set, are judged in the call's context instead of the call.
	requests []checker.Request
	// digest is that of the call, and shown is what a person is shown of it.
	digest string
	shown  func() (Call, error)
	// within is the running call that makes the requests, if any.
	within *Run
}

// ruling is the answer to a question. It starts as that of the tables, and the
// task's state can only lower it or, with a person's approval, lift an Ask.
type ruling struct {
	toolcall.Result
	control Control
	table   *checker.Table
	// asks are the accesses, of any table, that need a person.
	asks    []toolcall.Access
	charges []charge
	taints  []string
	sources []source
	views   []view
	skills  []audit.SkillUse
	// approval is the id under which the call is parked, or was answered.
	approval string
	// parked is what a person would be shown, and fingerprint its digest.
	parked      Approval
	fingerprint string
}

// view is a question as one table sees it. owner is the task whose grants that is, if any.
type view struct {
	judge    *toolcall.Judge
	owner    string
	accesses []toolcall.Access
}

// off reports whether a test has turned a control off.
func off(ctx context.Context, c Control) bool { return controls.Off(ctx) == string(c) }

func (r *ruling) allowed() bool { return r.Decision.Verdict == checker.Allow }
func (r *ruling) denied() bool  { return r.Decision.Verdict == checker.Deny }

func (r *ruling) deny(why *Refusal) { r.Decision, r.control = why.Decision, why.Control }

func (r *ruling) err() error {
	if r.allowed() {
		return nil
	}
	return &Refusal{Decision: r.Decision, Control: r.control, Approval: r.approval}
}

// rule answers by the table and by every ancestor's grants. It reads the disk,
// so it runs before the store is locked.
func (p *policy) rule(ctx context.Context, q *question, taints []string) *ruling {
	if q.within != nil && q.within.declared(&q.requests[0]) {
		// A call was judged before its own taints, and so is doing what it declared.
		taints = without(taints, q.within.gained)
	}
	if off(ctx, Provenance) {
		taints = nil
	}
	r := p.intersect(q, taints, "")
	if !r.allowed() && len(taints) > 0 && p.intersect(q, nil, "").Decision.Verdict > r.Decision.Verdict {
		// An approval is bound to its reasons, so those of an Ask must not change with every class.
		if r.control = Provenance; r.denied() {
			r.Decision.Reason += "; the task is tainted as " + strings.Join(classNames(taints), ", ")
		}
	}
	if r.denied() && off(ctx, r.control) {
		r = p.intersect(q, taints, r.control)
	}
	for _, v := range r.views {
		if len(r.sources) > 0 && q.requests == nil && !r.denied() && !off(ctx, Provenance) {
			r.carry(v)
		}
	}
	if r.Decision.Verdict == checker.Ask && off(ctx, Elevation) {
		r.Decision.Verdict, r.control = checker.Allow, ""
	}
	return r
}

// intersect takes the lowest answer of all the tables, less the denials of a
// control that is skipped.
func (p *policy) intersect(q *question, taints []string, skip Control) *ruling {
	l := q.lineage
	r := &ruling{Result: q.ask(p.judge, taintsSeenBy("", taints), skip), table: p.judge.Table()}
	r.gather(view{p.judge, "", r.Accesses}, l.task().family(), "")
	for i, judge := range l.grants {
		if judge == nil || r.denied() {
			continue
		}
		owner := &l.rows[i]
		own := q.ask(judge, taintsSeenBy(owner.ID, taints), skip)
		private := ""
		if len(owner.Parents) > 0 {
			private = owner.ID
		}
		r.gather(view{judge, owner.ID, own.Accesses}, owner.ID+"/grants", private)
		if own.Decision.Verdict < r.Decision.Verdict {
			if r.Decision = own.Decision; r.Decision.Reason == noGrant {
				r.Decision.Source = "" // its line is that of no grant
			}
			r.Decision.Reason = "by the task's grants, " + r.Decision.Reason
		}
	}
	p.judgeSkills(q, r, skip)
	r.control = controlOf(r.Decision)
	return r
}

// ask puts the question to one table.
func (q *question) ask(judge *toolcall.Judge, taints []string, skip Control) toolcall.Result {
	call := q.call
	call.Context.Task = union(call.Context.Task, taints)
	call.Context.Enforces |= checker.Counters | checker.Taints
	call.Requested = q.lineage.requested
	if q.requests == nil {
		result := judge.Decide(call)
		if skip != "" && controlOf(result.Decision) == skip {
			result.Decision = lowest(result.Accesses, skip)
		}
		return result
	}
	var result toolcall.Result
	for _, request := range q.requests {
		// Only whoever starts a program knows whether it is confined.
		call.Context.Enforces |= request.Enforces & checker.ProcessCaps
		request.Context, request.Requested = call.Context, !request.Open && call.Requested(request.Type, request.ID)
		access := toolcall.Access{Request: request, Decision: judge.Check(&request)}
		if q.within != nil && q.within.approved(access) {
			access.Decision.Verdict = checker.Allow
		}
		result.Accesses = append(result.Accesses, access)
	}
	result.Decision = lowest(result.Accesses, skip)
	return result
}

// lowest returns the lowest decision among the accesses, and the first of equals.
func lowest(accesses []toolcall.Access, skip Control) checker.Decision {
	var low checker.Decision
	for i, a := range accesses {
		if controlOf(a.Decision) == skip {
			a.Decision.Verdict = checker.Allow
		}
		if i == 0 || a.Decision.Verdict < low.Verdict {
			low = a.Decision
		}
	}
	return low
}

// gather notes what the call would cost and cause under one table, whose counters
// are owner's and whose taints may be private to a sub-task. A counter counts
// calls, so it is charged once however many of the accesses it matches.
func (r *ruling) gather(v view, owner, private string) {
	table := v.judge.Table()
	r.views = append(r.views, v)
	for i := range v.accesses {
		a := &v.accesses[i]
		if a.Decision.Verdict == checker.Ask {
			r.asks = append(r.asks, *a)
		}
		for _, class := range table.Taints(&a.Request) {
			if private != "" {
				class = privateTaint(private, class)
			}
			r.gain(class, &a.Request)
		}
		if a.Incidental {
			continue
		}
		for _, limit := range table.Limits(&a.Request) {
			c := charge{counterPrefix + owner + "/" + limit.Counter, limit, refOf(&a.Request)}
			if limit.Scope() == checker.PerTask && !slices.ContainsFunc(r.charges, func(o charge) bool { return o.key == c.key }) {
				r.charges = append(r.charges, c)
			}
		}
	}
}
