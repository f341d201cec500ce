package toolcall

import "github.com/umwelt-policy/umwelt/checker"

// Harnesses make git worktrees inside the project, such as .claude/worktrees/NAME.
// A rule about /ci/ does not match the copy of that folder there, yet a change
// to the copy is merged back. So a copy must also pass under its original's id.

// originalID returns the id of the file or folder of which a worktree holds a copy.
func (t *tracker) originalID(id string, isFolder bool) (string, bool) {
	if t.worktrees == nil {
		t.worktrees = t.paths.Worktrees()
	}
	original, isCopy := t.worktrees.Original(id, isFolder)
	if !isCopy {
		return "", false
	}
	// The root may be only a part of the repository, and no rule speaks of the rest.
	return t.paths.ID(original)
}

// judgeOriginal judges an access to a worktree's file as one to the main checkout's.
func (t *tracker) judgeOriginal(access checker.Access, id string) {
	original, ok := t.originalID(id, false)
	if !ok {
		return
	}
	r := checker.Request{Access: access, Type: "file", ID: original, IgnoreCase: t.ignoreCase}
	r.Requested = t.requested != nil && (t.requested("file", id) || t.requested("file", original))
	if t.TestsOwn(original) {
		// It is the copy that the call touches, and that the task may have made.
		r.Own = t.ownershipOf(id)
	}
	for _, r.Context = range t.contexts {
		// The call does not touch the original, so it is listed only where it has an effect.
		d := t.check(&r)
		if d.Verdict != checker.Allow || len(t.table.Taints(&r)) > 0 {
			t.record(r, d, incidental)
		}
	}
}
