package toolcall

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// A program is one that a command runs.
type program struct {
	request checker.Request
	reach   shell.Reach
	// through is [shell.Run.Through].
	through string
}

func (t *tracker) noteProgram(r checker.Request, e *shell.Run) {
	// Another spelling of a program only meets denials of `allow`.
	if e.Respelt {
		return
	}
	r.Context = t.contexts[0]
	t.result.programs = append(t.result.programs, program{r, e.Reach, e.Through})
	t.result.RunsUnseenCode = t.result.RunsUnseenCode || e.Reach == shell.Unseen
}

// RunsUnseen is [Result.RunsUnseenCode] for the one program that an access starts.
func (r *Result) RunsUnseen(a *Access) bool {
	isUnderstood := func(p program) bool { return p.request.Command == a.Request.Command && p.reach != shell.Unseen }
	return a.Request.Access == checker.Run && !slices.ContainsFunc(r.programs, isUnderstood)
}

// Placement says where a command runs that a hook would confine.
type Placement struct {
	// Decision is the command's `unconfined`. With Deny it runs in the sandbox. With
	// Ask or Allow it runs outside, and must be decided again without the class
	// [checker.Confined], with this as the [Call.Ceiling].
	Decision checker.Decision
	// Conflict is set, with Deny, if a program that may leave the sandbox is held
	// in it by another. It tells the agent how to split the command.
	Conflict string
}

// Placement returns the lowest `unconfined` over the programs of a decided command.
//
// Programs of which no rule speaks go along with one that may leave, as far as
// they are understood. A builtin, a wrapper or a filter that opens nothing does so
// freely, as in `cd x && git push | tail`. Any other described program needs a person.
// Code that cannot be seen keeps the whole command inside, unless it is what a sudo
// that may leave is told to run. That cannot be a call of its own, so it needs a person too.
func (j *Judge) Placement(result *Result) Placement {
	var leaves, stays *checker.Decision
	lowest := checker.Decision{Verdict: checker.Allow}
	companion := ""
	var leaving []string
	for i := range result.programs {
		p := &result.programs[i]
		d := j.table.RunsOutside(&p.request)
		switch {
		case d.Verdict > checker.Deny && !p.request.Open:
			if leaves == nil || d.Verdict < lowest.Verdict {
				leaves, lowest = &d, d
			}
			leaving = append(leaving, p.request.ID)
		case d.Source == "" && !p.request.Open && slices.Contains(leaving, p.through):
			companion = cmp.Or(companion, p.request.ID)
		case d.Source != "" || p.reach == shell.Unseen:
			d.Verdict = checker.Deny
			stays = cmp.Or(stays, &d)
		case p.reach == shell.Described && !j.goesAlong(p.request):
			companion = cmp.Or(companion, p.request.ID)
		}
	}
	switch {
	case leaves == nil:
		return Placement{Decision: checker.Decision{Cause: checker.Initial, Reason: "no rule lets it leave the sandbox"}}
	case stays != nil:
		return Placement{Decision: *stays, Conflict: fmt.Sprintf(
			"%s has to run outside the sandbox, and %s inside it; run them in separate calls, or if one starts the other, ask the user to run it",
			leaves.Entity.ID, cmp.Or(stays.Entity.ID, "a program that is not known beforehand"))}
	case companion != "" && lowest.Verdict == checker.Allow:
		lowest.Verdict, lowest.Cause = checker.Ask, checker.Uncertain
		lowest.Reason = fmt.Sprintf("%s would run outside the sandbox together with %s", companion, leaves.Entity.ID)
	}
	return Placement{Decision: lowest}
}

// goesAlong says that a rule lets a program out only where the command leaves
// anyway, as `task:not(.confined) exec#ls { unconfined: true; }` does.
func (j *Judge) goesAlong(r checker.Request) bool {
	r.Task = slices.DeleteFunc(slices.Clone(r.Task), func(class string) bool { return class == checker.Confined })
	return j.table.RunsOutside(&r).Verdict == checker.Allow
}
