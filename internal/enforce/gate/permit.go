package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
)

// Need is one access that an operation makes.
type Need struct {
	checker.Request
	Kind Kind
	// Class is one that the enforcer gives the task for this access alone, or "".
	Class string
}

// Access decides an access with the task's state, and has it in the log before it
// returns. For the many small operations of a process, use [Run.Permit].
func (r *Run) Access(ctx context.Context, request checker.Request) error {
	view, err := r.View()
	if err == nil {
		_, err = view.judgeFor(&request, Regular)
	}
	if err != nil {
		return err
	}
	return r.partOf(request).commit(ctx, request, nil)
}

// commit puts an access to the broker, and to a person if it is parked.
func (r *Run) commit(ctx context.Context, request checker.Request, ceiling *checker.Decision) error {
	defer r.mayHaveGained()
	return r.gate.withApproval(ctx, r.person, func() error { return r.inward.Access(ctx, request, ceiling) })
}

// Variable says whether a variable of umwelt's environment is passed on to the
// run, and counts that. Nobody is asked, and the many that are not are no refusals.
func (r *Run) Variable(ctx context.Context, name string) bool {
	need := Need{Request: checker.Request{Access: checker.Use, Type: "env", ID: name}}
	return r.Check(need).Verdict == checker.Allow && r.Permit(ctx, need) == nil
}

// Permit allows an operation of a running call, or fails with a [*broker.Refusal].
// It counts, taints, asks a person where it must, and logs changes and refusals.
// What the table simply allows costs no more than its check.
func (r *Run) Permit(ctx context.Context, needs ...Need) error {
	// Nothing is counted, and nobody is asked, until the table has passed it all.
	decisions := make([]checker.Decision, len(needs))
	for i := range needs {
		decisions[i] = r.Check(needs[i])
		if decisions[i].Verdict == checker.Deny {
			r.Refuse(needs[i].Access, decisions[i])
			return &broker.Refusal{Decision: decisions[i], Control: broker.Control(r.gate.inward.Control(decisions[i]))}
		}
	}
	for i := range needs {
		owner := r.partOf(needs[i].Request)
		err := owner.account(ctx, needs[i], decisions[i])
		if owner != r {
			r.mayHaveGained()
		}
		if err == nil {
			continue
		}
		refusal, refused := errors.AsType[*broker.Refusal](err)
		if ctx.Err() != nil {
			refusal = &broker.Refusal{Decision: Denial(needs[i].Request, "the program was ended while it waited for an answer"), Control: broker.Unavailable}
		} else if !refused {
			refusal = &broker.Refusal{Decision: Denial(needs[i].Request, err.Error()), Control: broker.Unavailable}
		}
		// The broker has logged it, so it is kept only for the report.
		r.journal.remember(Refused{needs[i].Access, refusal.Decision})
		return refusal
	}
	return nil
}

// Check decides an access of the run by the table alone. It counts and logs nothing.
func (r *Run) Check(need Need) checker.Decision {
	owner := r.partOf(need.Request)
	view, err := owner.View()
	if err != nil {
		return Denial(need.Request, err.Error())
	}
	// A call was judged before its own taints, and so is doing what it declared.
	if gained := owner.inward.Gained(); len(gained) > 0 && owner.Declares(need.Request) {
		view = view.With(func(who *checker.Context) {
			who.Task = slices.DeleteFunc(who.Task, func(class string) bool { return slices.Contains(gained, class) })
		})
	}
	d := view.forNeed(&need).Check(need.Request, need.Kind)
	if d.Verdict == checker.Ask && r.covers(need, d) {
		d.Verdict = checker.Allow
	}
	return d
}

// forNeed returns the view with a need's class.
func (v *View) forNeed(need *Need) *View {
	if need.Class == "" {
		return v
	}
	class := need.Class
	return v.With(func(who *checker.Context) { who.Task = append(who.Task, class) })
}

// account applies the task's state to an access that the table has not denied.
func (r *Run) account(ctx context.Context, need Need, decision checker.Decision) error {
	view, err := r.View()
	if err != nil {
		return err
	}
	view = view.forNeed(&need)
	request, table := need.Request, view.Table()
	request.Context = view.Context
	byTable := decision.Verdict
	// A folder is no entity, so it is neither counted nor a source of taints.
	isEntity := need.Kind != Folder
	key := accessOf(&request)
	if !isEntity {
		key.entity.ID += "/" // a file may take the name later
	}
	if r.isAccounted(key, byTable) {
		return nil
	}
	tally := r.currentTally()
	if isEntity {
		if above := tally.add(table, &request); above.Verdict < decision.Verdict {
			decision = above
		}
	}
	asks := decision.Verdict == checker.Ask
	needsState := isEntity && view.needsState(request, need.Kind)
	isChange := request.Access == checker.Write || request.Access == checker.Delete

	switch {
	case asks || needsState:
		var ceiling *checker.Decision
		if asks {
			ceiling = &decision
		}
		if err := r.commit(ctx, request, ceiling); err != nil {
			return err
		}
		tally.approve(decision)
	case isChange || request.Type == "env":
		r.journal.add(inward.Entry{Access: request.Access, Decision: checker.Decision{Verdict: checker.Allow, Entity: accessOf(&request).entity}})
	default:
		// A plain read leaves nothing to remember, and there can be millions.
		return nil
	}
	r.markAccounted(key, byTable)
	return nil
}

// NeedsState says whether an access to anything but a file taints or has a counter.
func (v *View) NeedsState(request checker.Request) bool {
	request.Context = v.Context
	return v.needsState(request, Special)
}

// StillAllows says that an access which the run has been permitted would be so
// again without a new question, as the task and the policy now stand.
func (r *Run) StillAllows(need Need) bool {
	d := r.Check(need)
	return d.Verdict == checker.Allow || (d.Verdict == checker.Ask && r.isAccounted(accessOf(&need.Request), d.Verdict))
}

// needsState says whether an access taints or has a counter: under its own name or
// that of a link's target, for the agent or for its parent.
func (v *View) needsState(request checker.Request, kind Kind) bool {
	table := v.Table()
	applies := func(r checker.Request) bool {
		for _, r.Principal = range []string{r.Principal, cmp.Or(v.gate.parentOf(v.Context), r.Principal)} {
			counted := slices.ContainsFunc(table.Limits(&r), func(l checker.Limit) bool { return l.Scope() == checker.PerTask })
			if counted || len(table.Taints(&r)) > 0 {
				return true
			}
		}
		return false
	}
	if applies(request) {
		return true
	}
	if kind != Regular || v.resolved {
		return false
	}
	target, isLink := v.Judge().Target(&request)
	return isLink && applies(target)
}

// isAccounted says that an access has been counted, logged and approved already. A
// verdict that has fallen since, as through a taint, is accounted for anew.
func (r *Run) isAccounted(key access, verdict checker.Verdict) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	was, known := r.accounted[key]
	return known && was <= verdict
}

func (r *Run) markAccounted(key access, verdict checker.Verdict) {
	// Each start of a program, and each request to a host, counts by itself.
	if key.entity.Type != "file" && key.entity.Type != "env" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.accounted[key] = verdict
}

func (r *Run) currentTally() *tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	// What a server does undeclared counts towards the call that it took on last.
	if len(r.serving) > 0 {
		return r.serving[len(r.serving)-1].tally
	}
	return r.tally
}

// tally applies `ask-above` to what one call goes on to do.
type tally struct {
	mu    sync.Mutex
	count *checker.Tally
	// approved holds the positions of the rules that a person has let the call pass.
	approved []string
}

func (t *tally) add(table *checker.Table, request *checker.Request) checker.Decision {
	t.mu.Lock()
	defer t.mu.Unlock()
	d := t.count.Add(table, request)
	// A person who has let a call pass a threshold is not asked again for each file.
	if slices.Contains(t.approved, d.Source+d.Rule) {
		return checker.Decision{Verdict: checker.Allow}
	}
	return d
}

func (t *tally) approve(d checker.Decision) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if d.Verdict == checker.Ask && !slices.Contains(t.approved, d.Source+d.Rule) {
		t.approved = append(t.approved, d.Source+d.Rule)
	}
}
