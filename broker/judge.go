package broker

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// The broker decides a call in two parts.
//
// [policy.evaluate], here, asks the policy's table and the grants of the task and
// of each of its ancestors. The lowest verdict wins (deny < ask < allow), so grants
// can only narrow. It reads the disk and changes nothing, so it needs no lock.
//
// [Broker.decide], in decide.go, then locks the store and applies what depends on
// the task's state: revocation, expiry, caps and a person's answer. It commits the
// counts, the taints and the audit record together.

// question is what the broker is asked to decide: a whole call, or some single
// accesses that are made in a call's context.
type question struct {
	// lineage is the task that asks, with its ancestors.
	lineage *lineage
	call    toolcall.Call
	// requests are the single accesses. If there are any, only the context of call is used.
	requests []checker.Request
	// digest identifies the call in the log and in a credential. Single accesses have none.
	digest string
	// shown returns the call as a person is to see it. It is nil where the caller
	// asks the person itself, so that nothing is parked.
	shown func() (Call, error)
	// within is the running call that makes the requests, if any.
	within *Run
	// handed is what a hook has left for this very call, if anything.
	handed *handover
	// parent is the principal beneath which a harness has started the caller, if any.
	// It must be allowed the call too, and may be the call's own.
	parent string
	// ignoresRoles is set where only ceilings bind.
	ignoresRoles bool
	// sandbox and repeat are for the log; see [LoggedCall].
	sandbox string
	repeat  bool
	// judged, if set, is what the only table has already said of the call, in the only context.
	judged *toolcall.Result
	// refresh, if set, brings the table up to date for a result, and says whether it changed.
	refresh func(*toolcall.Result) (bool, error)
	// narrow, if set, returns a decision that the answer is no higher than.
	narrow func(*toolcall.Result) checker.Decision
	// keep, if set, saves what the call would lose, and returns an access for which that failed.
	keep func(*toolcall.Result) *toolcall.Access
}

// judgement is the answer to a question, with all that follows if the call runs.
// It starts as the answer of the tables. The task's state can lower it, and only
// a person's approval can raise it, from Ask to Allow.
type judgement struct {
	// Result holds the verdict, and the accesses as the policy's table saw them.
	toolcall.Result
	// control names the check behind a verdict other than Allow.
	control Control
	// table is the policy's table that was in force.
	table *checker.Table
	// answers has the policy's answer first, then that of each set of grants.
	answers []tableAnswer
	// asks are the accesses, of any table, that need a person.
	asks []toolcall.Access
	// charges are the caps that the call counts towards.
	charges []charge
	// taints are the classes that the task gains, and sources the data that gives them.
	taints  []string
	sources []source
	// skills are the skills that the call uses, for the log.
	skills []audit.SkillUse
	// observed is the answer of a table that is only logged, if the call runs without a person.
	observed *judgement
	// text is what the log keeps beside the decision.
	text []byte
	// mask is set if the call held a secret.
	mask func(string) string
	// approval is the id under which the call is parked, or was answered.
	approval string
	// parked is what a person would be shown, and fingerprint its digest.
	parked      Approval
	fingerprint string
}

// tableAnswer is what one table says of each access of a question.
type tableAnswer struct {
	judge *toolcall.Judge
	// owner is the task whose grants the table holds, and empty for the policy's.
	owner    string
	accesses []toolcall.Access
}

func (j *judgement) allowed() bool     { return j.Decision.Verdict == checker.Allow }
func (j *judgement) needsPerson() bool { return j.Decision.Verdict == checker.Ask }
func (j *judgement) denied() bool      { return j.Decision.Verdict == checker.Deny }

func (j *judgement) deny(why *Refusal) { j.Decision, j.control = why.Decision, why.Control }

// ask adds an access that needs a person, though no table says so. It may be nil.
func (j *judgement) ask(access *toolcall.Access) {
	if access == nil {
		return
	}
	j.asks = append(j.asks, *access)
	if j.allowed() {
		j.Decision, j.control = access.Decision, controlOf(access.Decision)
	} else {
		// The person is asked anyway, and must know what a yes means.
		j.Decision.Reason += "; for " + access.Request.ID + ", " + access.Decision.Reason
	}
}

// evaluate answers a question for a task that has the given taints.
func (p *policy) evaluate(q *question, taints []string) *judgement {
	if q.within != nil && q.within.declared(&q.requests[0]) {
		// A call is judged before its own taints. Doing what it declared is that
		// same act, so a fetch that taints does not forbid its own connection.
		taints = without(taints, q.within.gained)
	}
	if q.handed != nil {
		// Nor is a call judged by the taints that it gave the task when a hook saw it.
		taints = without(taints, q.handed.Gained)
	}
	j := p.intersect(q, taints)
	if !j.allowed() && len(taints) > 0 {
		p.blameTaints(q, j, taints)
	}
	// Data can flow inside a whole call, from one of its accesses to another.
	wholeCall := q.requests == nil
	if wholeCall && len(j.sources) > 0 {
		for _, answer := range j.answers {
			if !j.denied() {
				j.judgeFlows(answer)
			}
		}
	}
	return j
}

// blameTaints names the taints as the cause of a refusal, if the call would have
// fared better without them. It never changes the verdict.
func (p *policy) blameTaints(q *question, j *judgement, taints []string) {
	untainted := p.intersect(q, nil)
	if untainted.Decision.Verdict <= j.Decision.Verdict {
		return
	}
	j.control = Provenance
	// An approval is bound to its reasons, so those of an Ask must not change with
	// every class that the task gains while it waits.
	if j.denied() {
		j.Decision.Reason += "; the task is tainted as " + strings.Join(classNames(taints), ", ")
	}
}

// intersect takes the lowest answer of the policy, the grants and the roles.
func (p *policy) intersect(q *question, taints []string) *judgement {
	l := q.lineage
	j := &judgement{Result: q.putTo(p.judge, taintsSeenBy("", taints)), table: p.judge.Table()}
	// The policy's caps are shared by the whole family, so a sub-task brings no new budget.
	j.add(tableAnswer{p.judge, "", j.Accesses}, l.task().family(), "")

	for i, grants := range l.grants {
		if j.denied() {
			break // no table can raise a denial
		}
		if grants == nil {
			continue // this task narrows nothing
		}
		owner := &l.rows[i]
		result := q.putTo(grants, taintsSeenBy(owner.ID, taints))
		// An agent writes a sub-task's grants, so the classes that they give stay its own.
		privateTo := ""
		if len(owner.Parents) > 0 {
			privateTo = owner.ID
		}
		j.add(tableAnswer{grants, owner.ID, result.Accesses}, owner.ID+grantsBudget, privateTo)
		if result.Decision.Verdict < j.Decision.Verdict {
			j.Decision = byGrants(result.Decision)
		}
	}
	if !q.ignoresRoles {
		p.judgeSkills(q, j)
		p.judgeSpawn(q, j)
	}
	j.control = controlOf(j.Decision)
	return j
}

// byGrants words a decision as that of a task's grants, not of the policy.
func byGrants(d checker.Decision) checker.Decision {
	if d.Reason == noGrant {
		d.Source = "" // the line is that of a generated rule, which nobody wrote
	}
	d.Reason = "by the task's grants, " + d.Reason
	return d
}

// putTo puts the question to one table.
func (q *question) putTo(judge *toolcall.Judge, taints []string) toolcall.Result {
	call := q.call
	call.Context.Task = union(call.Context.Task, taints)
	// A table denies what has a cap or a taint, unless its caller says that it enforces them.
	call.Context.Enforces |= checker.Counters | checker.Sums | checker.Taints
	call.Requested = q.lineage.requested
	result := q.putAs(call, judge)
	if q.otherParent() == "" || result.Decision.Verdict == checker.Deny {
		return result
	}
	// A sub-agent has no more than the agent that started it, and shares its caps and taints.
	call.Context.Principal = q.parent
	parents := q.putAs(call, judge)
	if parents.Decision.Verdict < result.Decision.Verdict {
		result.Decision = parents.Decision
	}
	for _, access := range parents.Accesses {
		if access.Decision.Verdict == checker.Ask || hasState(judge.Table(), &access.Request) {
			result.Accesses = append(result.Accesses, access)
		}
	}
	return result
}

// otherParent returns the parent, unless a sub-agent acts in that same name.
func (q *question) otherParent() string {
	if q.parent == q.call.Context.Principal {
		return ""
	}
	return q.parent
}

// hasState says whether an access is counted, or taints.
func hasState(table *checker.Table, request *checker.Request) bool {
	return len(table.Taints(request)) > 0 || len(table.Limits(request)) > 0
}

// putAs puts the question to one table in the context of call.
func (q *question) putAs(call toolcall.Call, judge *toolcall.Judge) toolcall.Result {
	if q.judged != nil {
		return *q.judged
	}
	if q.requests == nil {
		return judge.Decide(call)
	}
	var result toolcall.Result
	for i, request := range q.requests {
		// Only whoever starts a program knows whether it is confined.
		confined := request.Enforces & checker.ProcessCaps
		// The context and `:requested` are the task's, whatever the caller put there.
		// An id that is known only in part is never one that the person named.
		request.Context = call.Context
		request.Enforces |= confined
		request.Requested = !request.Open && call.Requested(request.Type, request.ID)
		// Nor is it for the caller to say whose a file is.
		request.Own = checker.OwnershipUnknown
		request.Own = judge.Ownership(&request)
		access := toolcall.Access{Request: request, Decision: judge.Check(&request)}
		if call.Ceiling != nil && call.Ceiling.Verdict < access.Decision.Verdict {
			// The caller knows more than one access shows, such as how many came before it.
			access.Decision = *call.Ceiling
		}
		if q.within != nil && q.within.approved(access) {
			// The person saw this access when they approved the call.
			access.Decision.Verdict = checker.Allow
		}
		result.Accesses = append(result.Accesses, access)
		// A link must not be a way round the caps and taints of the file that it leads to.
		if target, isLink := judge.Target(&request); isLink && hasState(judge.Table(), &target) {
			result.Accesses = append(result.Accesses, toolcall.Access{Request: target, Decision: access.Decision})
		}
		if i == 0 || access.Decision.Verdict < result.Decision.Verdict {
			result.Decision = access.Decision
		}
	}
	return result
}

// add notes what the call needs, gives and costs under one table. The table's
// counters are kept under budget, and its classes are private to the sub-task
// privateTo, unless that is empty.
func (j *judgement) add(answer tableAnswer, budget, privateTo string) {
	table := answer.judge.Table()
	j.answers = append(j.answers, answer)
	for i := range answer.accesses {
		access := &answer.accesses[i]
		if access.Decision.Verdict == checker.Ask {
			j.asks = append(j.asks, *access)
		}
		for _, class := range table.Taints(&access.Request) {
			if privateTo != "" {
				class = privateTaint(privateTo, class)
			}
			j.gain(class, &access.Request)
		}
		// What a call touches only in passing can taint it, but uses up no budget.
		if !access.Incidental {
			j.addCharges(table, &access.Request, budget)
		}
	}
}

// addCharges notes the counted caps that an access falls under.
func (j *judgement) addCharges(table *checker.Table, request *checker.Request, budget string) {
	for _, limit := range table.Limits(request) {
		if limit.Scope() != checker.PerTask {
			continue // it bounds one call, so it has no counter in the store
		}
		// A counter counts calls, so it is charged once however many accesses it matches.
		c := charge{limit: limit, entity: refOf(request), context: &request.Context, amount: amountOf(limit, request)}
		c.key = counterPrefix + budget + "/" + limit.Counter
		// An agent may have written a task's grants, so they never reach another's counters.
		if !strings.HasSuffix(budget, grantsBudget) {
			c.budgets = budgetsOf(limit, &request.Context, budget)
			c.key = counterPrefix + c.budgets[0] + "/" + limit.Counter
		}
		i := slices.IndexFunc(j.charges, func(other charge) bool { return other.key == c.key })
		if i < 0 {
			i, j.charges = len(j.charges), append(j.charges, c)
		}
		j.charges[i].note(request)
	}
}
