package toolcall

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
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
	folder, name := filepath.Split(filepath.FromSlash(path))
	if folder != t.listed.typed {
		at, err := t.paths.Resolve(folder, true)
		if err != nil {
			return false
		}
		t.listed.typed, t.listed.resolved = folder, at.Path
	}
	return t.hiddenAt(worldpath.Join(t.listed.resolved, name))
}

// hiddenAt is hidden for a real path. What has no id is judged where it is used.
func (t *tracker) hiddenAt(path string) bool {
	id, ok := t.paths.ID(path)
	r := checker.Request{Context: t.contexts[0], Access: checker.Read, Type: "file", ID: id}
	// Whose the file is matters only if the answer without that is no plain yes.
	return ok && (t.ignoreCase || t.table.Check(&r).Verdict != checker.Allow) && t.check(&r).Verdict == checker.Deny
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
