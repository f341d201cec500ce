package toolcall

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A word of which nothing says what a program does with it may be a path, a host or
// plain text. So it never denies a call, and asks only where it names something
// that the policy sets apart.

const mentioned = "a word of the command names it, and "

// mention judges a word that may name a file.
func (t *tracker) mention(e shell.Mention) {
	if e.Purpose && t.confined {
		e.MayWrite = true
	} else if e.Purpose && !e.MayWrite {
		return // outside the sandbox, the command's own rule decides
	}
	at, err := t.paths.Resolve(e.Path, true)
	if err != nil || at.Path == "/dev/null" || (!at.Exists && !t.mayBeMade(e, at)) {
		return
	}
	if at.Exists {
		t.mentionAs(checker.Read, e, at)
	}
	// The sandbox refuses a write by itself, and most such words are only read.
	if e.MayWrite && (!t.confined || e.Purpose) {
		t.mentionAs(checker.Write, e, at)
	}
}

// mayBeMade says whether a word that names nothing today may name a file to come.
func (t *tracker) mayBeMade(e shell.Mention, at location) bool {
	if !e.MayWrite || (t.confined && !e.Purpose) {
		return false
	}
	if worldpath.Within(at.Path, t.root) {
		return true
	}
	// "/api/users" is no path unless there is a folder /api.
	top, _, nested := strings.Cut(strings.TrimPrefix(at.Path, separator), separator)
	_, err := os.Stat(separator + top)
	return nested && err == nil
}

func (t *tracker) mentionAs(access checker.Access, e shell.Mention, at location) {
	found := t.apart(func() {
		if at.IsDir() {
			t.folder(access, at)
			t.othersFolder(access, at)
		} else {
			t.fileAt(access, at, incidental)
		}
		if access == checker.Write && at.IsDir() && slices.Contains(harnessNames(), filepath.Base(at.Path)) {
			t.guard(access, at, "it holds a harness's settings")
		}
	})
	inRoot := worldpath.Within(at.Path, t.root)
	for _, a := range found {
		d := a.Decision
		switch {
		case d.Verdict == checker.Allow:
			// A read may taint, and tells the sandbox to show the file. A write is only a guess.
			if access == checker.Read {
				t.record(a.Request, d, incidental)
			}
			continue
		case t.confined && d.Verdict == checker.Deny:
			continue // the program will not find it
		case d.Cause == checker.Absent && inRoot && (!at.Exists || (e.Bare && !e.Output)):
			continue // git ignores it, as it does the output of "make build"
		case access == checker.Write && !e.Output && t.holdsForAnyFile(d):
			continue // where little can be edited, every word would ask
		}
		d.Verdict, d.Reason = checker.Ask, mentioned+d.Reason
		t.record(a.Request, d, incidental)
	}
}

// othersFolder judges a folder outside the root by what it holds already. That the task
// could make files of its own there, as in any beneath /tmp, says nothing of those.
func (t *tracker) othersFolder(access checker.Access, at location) {
	id, ok := t.paths.ID(at.Path)
	isMount := slices.ContainsFunc(t.table.Mounts(), func(m checker.Mount) bool { return m.At == id })
	if !ok || t.confined || isMount || worldpath.Within(at.Path, t.root) {
		return
	}
	r := checker.Request{Context: t.contexts[0], Access: access, Type: "file", ID: id}
	t.recallOwner(&r)
	r.Own = t.Ownership(&r)
	if r.Own == checker.NotOwn {
		inside := r
		inside.ID += "/file"
		d := t.check(&inside)
		d.Entity = checker.Ref{Type: "file", ID: id}
		t.record(r, d, incidental)
	}
}

// holdsForAnyFile says whether a decision on a write is no more than what a new file in the root gets.
func (t *tracker) holdsForAnyFile(d checker.Decision) bool {
	plain := t.check(&checker.Request{Context: t.contexts[0], Access: checker.Write, Type: "file", ID: "/file"})
	return plain.Verdict == d.Verdict && plain.Source == d.Source && plain.Cause == d.Cause
}

// mentionHost judges a word that looks like a URL or a host.
func (t *tracker) mentionHost(e shell.Fetch) {
	if _, err := ParseURL("", e.URL); err != nil {
		t.unknown("a word of the command is a URL whose host cannot be told")
		return
	}
	for _, a := range t.apart(func() { t.connect(e, true) }) {
		d := a.Decision
		if d.Verdict == checker.Deny && t.confined {
			continue // the program will not reach it
		}
		if d.Verdict != checker.Allow {
			d.Verdict, d.Reason = checker.Ask, mentioned+d.Reason
		}
		t.record(a.Request, d, incidental)
	}
}

// apart returns the accesses that judge makes, and leaves no trace of them in the call.
// The list is good until the next use.
func (t *tracker) apart(judge func()) []Access {
	result, decided, seen, written := t.result, t.decided, t.seen, t.written
	t.result, t.decided, t.seen = Result{Accesses: t.spare[:0]}, false, nil
	t.spare = nil
	judge()
	found := t.result.Accesses
	t.spare = found
	t.result, t.decided, t.seen, t.written = result, decided, seen, written
	return found
}
