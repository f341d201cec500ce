package toolcall

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A command whose task has the class [checker.Confined] runs in the sandbox, which
// holds the same table. Its text is still judged, so that a person can be asked
// beforehand, but only on what it certainly shows.

var leftToSandbox = checker.Decision{
	Verdict: checker.Allow, Cause: checker.Initial, Reason: "the sandbox judges all that the command goes on to do",
}

func (t *tracker) inSandbox() bool { return slices.Contains(t.contexts[0].Task, checker.Confined) }

// hidden says whether the sandbox leaves a folder's entry out of its listing.
func (t *tracker) hidden(path string) bool {
	at, err := t.paths.Resolve(filepath.FromSlash(path), false)
	return err == nil && t.hiddenAt(at.Path)
}

// hiddenAt is hidden for a real path. What has no id is judged where it is used.
func (t *tracker) hiddenAt(path string) bool {
	id, ok := t.paths.ID(path)
	return ok && t.check(&checker.Request{Context: t.contexts[0], Access: checker.Read, Type: "file", ID: id}).Verdict == checker.Deny
}

// isProvided says whether the sandbox answers by itself for a real path that the world
// does not govern: it shows a part of the system, and has temporary folders of its own.
func isProvided(access checker.Access, path string) bool {
	folders := []string{"/tmp"}
	if access == checker.Read {
		folders = append(folders, "/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc")
	}
	return slices.ContainsFunc(folders, func(top string) bool { return worldpath.Within(path, top) })
}

// isSystemPath says whether a path lies in the sandbox's /proc or /dev, which are not those of this process.
func (t *tracker) isSystemPath(path string) bool {
	if strings.Contains(path, "..") || worldpath.Within(path, t.root) {
		return false
	}
	return slices.ContainsFunc([]string{"/proc", "/dev"}, func(top string) bool { return worldpath.Within(path, top) })
}

// addAtBest judges a run some of whose words are not known, as if they turned out well.
func (t *tracker) addAtBest(r checker.Request) {
	r.Context = t.contexts[0]
	d := t.check(&r)
	_, best := t.table.Bounds(&r)
	// With several contexts, the plain judgement is the safe one.
	if best <= d.Verdict || len(t.contexts) > 1 {
		t.add(r, counted)
		return
	}
	d = checker.Decision{Verdict: best, Cause: checker.Uncertain, Entity: d.Entity, Reason: checker.StockReason(checker.Uncertain, checker.Ask)}
	if best == checker.Allow {
		d.Cause, d.Reason = leftToSandbox.Cause, leftToSandbox.Reason
	}
	t.record(r, d, incidental)
}

// declareBeneath lists an open write to all beneath a folder, so that an approval
// of the call covers it. It asks only if every file there does.
func (t *tracker) declareBeneath(folder string) {
	at, err := t.paths.Resolve(folder, true)
	id, ok := t.paths.ID(at.Path)
	if err != nil || !ok || (at.Exists && !at.IsDir()) {
		return
	}
	r := checker.Request{Context: t.contexts[0], Access: checker.Write, Type: "file", ID: id, IgnoreCase: t.ignoreCase}
	d := t.folderDecision(r)
	if d.Cause == checker.Absent {
		// No rule speaks of a folder that the world lacks, so there is nothing to approve.
		return
	}
	r.ID, r.Open = strings.TrimSuffix(id, "/")+"/", true
	t.record(r, d, incidental)
}

// Starting decides a program that is about to start in the sandbox, by its real
// words and environment. It judges the run, and what git would print from its history, which no
// open file gives away. The files, hosts and programs that it goes on to use are left out.
func (j *Judge) Starting(who checker.Context, argv, environ []string, cwd string) Result {
	t := j.newTracker(who)
	t.cwd = worldpath.Join(j.root, cwd)
	env := t.env(t.cwd)
	env.Starting, env.Environ, env.Hidden = true, environ, t.hidden
	t.confined = true
	for _, effect := range shell.Argv(argv, env) {
		switch e := effect.(type) {
		case shell.Run:
			t.run(e)
		case *shell.Selection:
			if e.Access == checker.Read {
				t.selection(e)
			}
		case shell.File:
			if e.InHistory {
				t.fileInHistory(e)
			}
		}
	}
	if !t.decided {
		t.keepLowest(leftToSandbox)
	}
	return t.result
}

// fileInHistory judges a file that git is told to print from its history. Outside the
// world lie only the sandbox's private folders, whose repositories are the command's own.
func (t *tracker) fileInHistory(e shell.File) {
	if _, inWorld := t.ID(e.Path.Text); inWorld && !e.Path.Open {
		t.file(e)
	}
}
