package gate

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A person who approves a call has approved what it was shown to do. This file
// says which of a running call's accesses that is.

// covers says whether the approval of a call, or of one that a server is busy
// with, answers an `ask` about a file.
func (r *Run) covers(need Need, asked checker.Decision) bool {
	if need.Type != "file" {
		return false
	}
	return slices.ContainsFunc(r.calls(), func(call *Run) bool {
		wasApproved := slices.ContainsFunc(call.Accesses, func(a toolcall.Access) bool { return a.Decision.Verdict == checker.Ask })
		return wasApproved && slices.ContainsFunc(call.Accesses, func(a toolcall.Access) bool { return r.answers(&a, need, asked) })
	})
}

func (r *Run) calls() []*Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]*Run{r}, r.serving...)
}

// answers says whether approving one of a call's accesses has approved a need.
func (r *Run) answers(declared *toolcall.Access, need Need, asked checker.Decision) bool {
	shown := &declared.Request
	// A path of which nothing was known has shown the person nothing.
	if shown.Type != "file" || !strings.HasPrefix(shown.ID, "/") {
		return false
	}
	wasAsked := declared.Decision.Verdict == checker.Ask
	// A file is never more editable than visible, so a question about writing it was about both.
	if shown.Access == checker.Write && !shown.Open && shown.ID == need.ID && need.Access == checker.Read {
		return wasAsked
	}
	// Programs replace a file by deleting it first, and list a folder to change it.
	sameAccess := shown.Access == need.Access || (shown.Access == checker.Write && need.Access == checker.Delete) ||
		(need.Kind == Folder && need.Access == checker.Read)
	if !sameAccess {
		return false
	}
	if !shown.Open && shown.ID == need.ID {
		return wasAsked
	}
	if _, leadsThere := worldpath.BeneathID(need.ID, shown.ID); leadsThere && need.Kind == Folder {
		return need.Access != checker.Delete && (wasAsked || asked.Cause != checker.Guard)
	}
	// A guard protects the policy itself, so the person must have seen the very file.
	if asked.Cause == checker.Guard {
		return false
	}
	// A purpose, such as filling node_modules, is approved with the command. A
	// folder is approved only if it was what the person was asked about.
	folder := strings.TrimSuffix(shown.ID, "/")
	isWholeFolder := (shown.Open && strings.HasSuffix(shown.ID, "/")) || (!shown.Open && wasAsked)
	if _, beneath := worldpath.BeneathID(folder, need.ID); !isWholeFolder || !beneath {
		return false
	}
	// The id of the root is above every projection, but stands for the project alone.
	mounts := r.gate.Judge().Table().Mounts()
	shownIn, _, _ := worldpath.MountOf(mounts, folder+"/x")
	neededIn, _, _ := worldpath.MountOf(mounts, need.ID)
	return shownIn == neededIn || neededIn.At == "/"
}

// CoversStart says whether the start of a program, about which a rule asks, was
// settled when the call was let through. byItself says that the program starts itself.
func (r *Run) CoversStart(start checker.Request, asks checker.Decision, byItself bool) bool {
	table := r.gate.Judge().Table()
	// How a program divides its work is its own affair, unless the rule is about these very arguments.
	bare := start
	bare.Command = &checker.Command{}
	always, isAsked := table.Denial(&bare)
	isOwnAffair := byItself && isAsked && always.Source == asks.Source
	wasShown := func(a toolcall.Access) bool {
		isSame := a.Request.ID == start.ID && (isOwnAffair || hasArguments(start.Command, a.Request.Command))
		return a.Request.Type == "exec" && (a.Request.Open || isSame)
	}
	return slices.ContainsFunc(r.calls(), func(call *Run) bool {
		// A call was judged before its own taints, and so is doing what it declared.
		before, gained := start, call.inward.Gained()
		before.Task = slices.DeleteFunc(slices.Clone(start.Task), func(class string) bool { return slices.Contains(gained, class) })
		if _, objects := table.Denial(&before); !objects && call.Declares(start) && slices.ContainsFunc(call.Accesses, wasShown) {
			return true
		}
		return slices.ContainsFunc(call.Accesses, func(a toolcall.Access) bool {
			if !wasShown(a) || a.Decision.Verdict != checker.Ask {
				return false
			}
			// The person was asked under this very rule, and not before a taint brought it in.
			shown, named := table.Denial(&a.Request)
			return a.Decision.Source == asks.Source || (named && shown.Source == asks.Source)
		})
	})
}

// hasArguments says whether a command has the arguments that a call showed, as far as those were known.
func hasArguments(started, shown *checker.Command) bool {
	switch {
	case shown == nil:
		return true
	case started == nil:
		return false
	case shown.MoreArgs:
		return len(started.Args) >= len(shown.Args) && slices.Equal(started.Args[:len(shown.Args)], shown.Args)
	}
	return !started.MoreArgs && slices.Equal(started.Args, shown.Args)
}

// Sees says whether what stands at a file's id exists for the run. For a link it
// speaks only of the name.
func (r *Run) Sees(id string, kind Kind) bool {
	view, err := r.View()
	if err != nil {
		return false
	}
	need := Need{Request: File(checker.Read, id), Kind: kind}
	if kind == Folder {
		// One that the call came with, or that is on the way there, is shown whatever it holds.
		return view.Shows(id, Folder) || r.leadsToDeclared(id) || (r.covers(need, checker.Decision{}) && view.asking().Shows(id, Folder))
	}
	need.Kind = Regular
	verdict := r.Check(need).Verdict
	// To approve deleting a file is to say that it is there. To read it is still another question.
	return verdict >= view.least || (verdict == checker.Ask && r.Check(Need{Request: File(checker.Delete, id)}).Verdict == checker.Allow)
}

func (r *Run) leadsToDeclared(folder string) bool {
	return slices.ContainsFunc(r.calls(), func(call *Run) bool {
		return slices.ContainsFunc(call.Accesses, func(a toolcall.Access) bool {
			rest, beneath := worldpath.BeneathID(folder, a.Request.ID)
			// A confined call may name a hidden folder in passing, and is left to find it missing.
			return a.Request.Type == "file" && beneath && (len(rest) > 1 || a.Decision.Verdict == checker.Ask)
		})
	})
}

// asking returns the view in which what needs approval is shown too.
func (v *View) asking() *View {
	other := v.gate.newView(v.Context, true)
	other.resolved = v.resolved
	return other
}
