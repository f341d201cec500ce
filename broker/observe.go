package broker

import (
	"context"
	"slices"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A broker that observes has two tables. Its own is lifted: it grants everything, under
// the ceilings. That one decides whether a call runs, and counts and taints it. The
// project's real table is only asked, and the log says what it would have done.

// observedPrefix sets apart the counters of the real table, so that they bind nothing later.
const observedPrefix = "observed/"

// observer is the real table of a broker that observes.
type observer struct {
	inward.Watch
	// holder has the table, and shares the store.
	holder *Broker
}

func (g gateSide) Observe(watch inward.Watch) inward.Broker {
	b := g.b
	b.observer = &observer{watch, b.borrow(b.opts.Calls)}
	return gateSide{b.observer.holder}
}

// projectPolicy returns the project's own table, whether or not it is enforced. It may be nil.
func (b *Broker) projectPolicy() *policy {
	if b.observer != nil {
		return b.observer.holder.policy.Load()
	}
	return b.policy.Load()
}

// judgeObserved returns the answer that binds, with the real table's beside it.
func (b *Broker) judgeObserved(q *question, taints []string) (*judgement, error) {
	j, err := b.judge(q.asItRuns(b.table()), taints)
	if err != nil {
		return nil, err
	}
	j.Decision = binding(&j.Result, b.table().HasCeilings())
	j.control, j.skills = controlOf(j.Decision), nil
	j.asks = slices.DeleteFunc(j.asks, func(a toolcall.Access) bool { return !binds(a.Decision, b.table().HasCeilings()) })
	if !j.allowed() {
		return j, nil
	}

	asked := *q
	asked.refresh, asked.keep = b.observer.Refresh, nil
	asked.narrow = func(result *toolcall.Result) checker.Decision { return b.observer.Narrow(q.call.Cwd, result) }
	if err = b.observer.Err(); err == nil {
		j.observed, err = b.observer.holder.judge(&asked, taints)
	}
	if err != nil {
		// A policy that does not compile would deny the call, and that too is only logged.
		j.observed = &judgement{table: j.table}
		j.observed.deny(refusal(b.Scrubber().Error(err)))
	}
	return j, nil
}

// asItRuns returns a question without what the enforcer would have done about it.
func (q *question) asItRuns(table *checker.Table) *question {
	bare := *q
	who := &bare.call.Context
	who.Task, who.Enforces = without(who.Task, []string{checker.Confined}), who.Enforces&^checker.ProcessCaps
	if bare.requests == nil {
		bare.call.Ceiling = nil
	}
	// A name that the world lacks would end the judging before any ceiling was asked.
	if table != nil && !table.Exists("mode", who.Mode) {
		who.Mode = ""
	}
	if table != nil && !table.Exists("principal", who.Principal) {
		who.Principal = ""
	}
	if table != nil && !table.Exists("principal", bare.parent) {
		bare.parent = ""
	}
	bare.narrow, bare.keep, bare.ignoresRoles = nil, nil, true
	return &bare
}

func (g gateSide) Binding(result *toolcall.Result) checker.Decision {
	return binding(result, g.b.table().HasCeilings())
}

// binding returns the lowest of a lifted table's decisions that is to be enforced.
func binding(result *toolcall.Result, hasCeilings bool) checker.Decision {
	lowest := checker.Decision{Verdict: checker.Allow}
	keep := func(d checker.Decision) {
		if d.Verdict < lowest.Verdict && binds(d, hasCeilings) {
			lowest = d
		}
	}
	keep(result.Decision)
	for i := range result.Accesses {
		keep(result.Accesses[i].Decision)
	}
	return lowest
}

// binds tells a lifted table's own decisions from mere doubts about a call.
func binds(d checker.Decision, hasCeilings bool) bool {
	if !hasCeilings {
		// That is the state folder, with the keys and the log.
		return d.Cause == checker.Guard && d.Verdict == checker.Deny
	}
	// Only a ceiling's rule has a source. After any denial the rest of the call
	// was not judged, and it might have met a ceiling.
	return d.Source != "" || d.Cause == checker.Guard || d.Verdict == checker.Deny
}

// observedRecord returns what the real table would have made of a call that runs.
func (t *transaction) observedRecord(enforced audit.Record) audit.Record {
	seen := &transaction{t.observed, t.question, t.tx, t.family}
	isCounted := t.repeat || t.handed != nil || (t.within != nil && t.within.declared(&t.requests[0]))
	if !isCounted {
		t.tx.Within(observedPrefix, func() error {
			pay, err := seen.count(context.Background(), t.tx, nil)
			if err == nil && !seen.denied() {
				pay()
			}
			return err
		})
	}
	r := seen.decision()
	r.Observed, r.Taints, t.skills = true, enforced.Taints, seen.skills
	return r
}
