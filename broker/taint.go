package broker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A class can also unlock a grant, so one that a sub-task's own sheet gives must
// not reach the tables above it. It is stored after the sub-task's id and a space.
func privateTaint(task, class string) string { return task + " " + class }

// taintsSeenBy returns the classes that a task's own grants are judged with.
func taintsSeenBy(task string, stored []string) []string {
	var classes []string
	for _, class := range stored {
		class = strings.TrimPrefix(class, privateTaint(task, ""))
		privateToAnother := strings.Contains(class, " ")
		// An older policy may have stored a class that only an enforcer can set now.
		if !privateToAnother && !slices.Contains(checker.EnforcersClasses(), class) {
			classes = append(classes, class)
		}
	}
	return classes
}

// classNames returns stored classes without their sub-tasks.
func classNames(stored []string) (classes []string) {
	for _, class := range stored {
		classes = union(classes, []string{class[strings.IndexByte(class, ' ')+1:]})
	}
	return classes
}

// source is something that a call takes in, and a class that it gives, as stored.
type source struct {
	class string
	from  checker.Ref
}

// takesIn says whether an access gives the call data while it runs. A tool or a
// program taints by its result, and so only the calls that follow.
func takesIn(r *checker.Request) bool {
	usesResource := r.Access == checker.Use && !acts(r)
	return r.Access == checker.Read || r.Access == checker.Connect || usesResource
}

// acts says whether an access is to what does the work: a tool, a skill or a program.
func acts(r *checker.Request) bool {
	return r.Type == "tool" || r.Type == "skill" || r.Access == checker.Run
}

func refOf(r *checker.Request) checker.Ref { return checker.Ref{Type: r.Type, ID: r.ID} }

// gain notes a class that an access gives.
func (j *judgement) gain(class string, by *checker.Request) {
	if !slices.Contains(j.taints, class) {
		j.taints = append(j.taints, class)
	}
	found := source{class, refOf(by)}
	if !takesIn(by) || slices.Contains(j.sources, found) {
		return
	}
	// All that matters is whether a class has a source other than a given destination.
	// Of two sources one is sure to be, so a walk of many files keeps only two.
	kept := 0
	for _, s := range j.sources {
		if s.class == class {
			kept++
		}
	}
	if kept < 2 {
		j.sources = append(j.sources, found)
	}
}

// flowsTo returns the classes that the call's sources could newly carry into an
// access, as the table of owner sees them, and one of those sources.
func (j *judgement) flowsTo(to *checker.Request, owner string) (classes []string, from checker.Ref) {
	for _, s := range j.sources {
		if s.from == refOf(to) {
			continue // data that returns to where it came from goes nowhere new
		}
		added := without(taintsSeenBy(owner, []string{s.class}), to.Task)
		if len(added) > 0 {
			classes, from = union(classes, added), s.from
		}
	}
	return classes, from
}

// judgeFlows judges where a call puts data by the classes of what else it takes
// in, so that `cat secret | curl …` fares no better than the two calls would.
func (j *judgement) judgeFlows(answer tableAnswer) {
	sendsOut := slices.ContainsFunc(answer.accesses, func(a toolcall.Access) bool {
		if a.Request.Access != checker.Connect && a.Request.Access != checker.Send {
			return false
		}
		classes, _ := j.flowsTo(&a.Request, answer.owner)
		return len(classes) > 0
	})
	afterSource := false
	for i := range answer.accesses {
		access := &answer.accesses[i]
		request := &access.Request
		if slices.ContainsFunc(j.sources, func(s source) bool { return s.from == refOf(request) }) {
			afterSource = true
		}
		switch {
		case request.Access == checker.Read:
			// A read carries nothing off.
		case acts(request) && !afterSource && !sendsOut:
			// This is the tool or program that does the reading, and the data stays
			// on the machine. `cat secret` is not `cat` run by a tainted task.
		default:
			j.judgeTainted(answer, access)
		}
	}
}

// judgeTainted lowers an access to what its table would say if the task already
// had the classes that flow into it.
func (j *judgement) judgeTainted(answer tableAnswer, access *toolcall.Access) {
	classes, from := j.flowsTo(&access.Request, answer.owner)
	if len(classes) == 0 {
		return
	}
	tainted := access.Request
	tainted.Task = union(tainted.Task, classes)
	d := answer.judge.Check(&tainted)
	if d.Verdict >= access.Decision.Verdict {
		return // a class that the task does not have yet can never raise a verdict
	}
	if d.Verdict >= answer.judge.Check(&access.Request).Verdict {
		return // the access gets this verdict when it is checked alone, so the classes are not the cause
	}
	d.Reason += fmt.Sprintf(" (the same call takes in %s)", refText(from))
	access.Decision = d
	if d.Verdict == checker.Ask {
		j.asks = append(j.asks, *access)
	}
	if d.Verdict < j.Decision.Verdict {
		j.Decision, j.control = d, Provenance
	}
}

// taint gives the task the call's classes, and returns those that are new.
func (t *transaction) taint() []string {
	gained := without(t.taints, t.family.Taints)
	if len(gained) == 0 {
		return gained
	}
	all := union(t.family.Taints, gained)
	t.family.Taints = all
	ledger.Put(t.tx, familyPrefix+t.lineage.task().family(), t.family)
	// This only spares the next call a retry. If the commit fails, the store corrects it.
	t.lineage.taints.Store(&all)
	return gained
}
