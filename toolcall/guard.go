package toolcall

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/system"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// The table guards files by id. Links let a guarded id lead to a file with
// another id, and this file closes those ways round.

// linkSearchDepth reaches .claude/skills/NAME/SKILL.md.
const linkSearchDepth = 3

// A guardedLink is a name, which may be guarded, that leads elsewhere through links.
type guardedLink struct {
	name string
	to   location
}

// harnessNames returns the first names of the harness files' paths, such as ".claude".
var harnessNames = sync.OnceValue(func() []string {
	var names []string
	for _, pattern := range harness.GuardedFiles() {
		name, _, _ := strings.Cut(strings.TrimPrefix(pattern, "**/"), "/")
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
})

// findGuardedLinks finds the links among the table's inputs and the root's harness files.
func (t *tracker) findGuardedLinks() {
	t.linksSearched = true
	note := func(name string) location {
		to, err := t.paths.Resolve(name, true)
		if err == nil && len(to.Links) > 0 {
			t.guardedLinks = append(t.guardedLinks, guardedLink{name, to})
		}
		return to
	}
	for _, input := range t.table.Inputs() {
		// Git does not follow a .gitignore that is a link.
		if path.Base(input.Path) != ".gitignore" {
			note(worldpath.Join(t.root, filepath.FromSlash(input.Path)))
		}
	}
	var enter func(name string, depth int)
	enter = func(name string, depth int) {
		mode, err := system.ModeOf(name)
		if err != nil {
			return
		}
		isFolder := mode.IsDir() || (worldpath.IsLink(mode) && note(name).IsDir())
		if !isFolder || depth == 0 {
			return
		}
		entries, _ := os.ReadDir(name) // what cannot be listed cannot be loaded by a harness either
		for _, e := range entries {
			if e.Name() != "worktrees" && (e.IsDir() || worldpath.IsLink(e.Type())) {
				enter(filepath.Join(name, e.Name()), depth-1)
			}
		}
	}
	for _, name := range harnessNames() {
		enter(filepath.Join(t.root, name), linkSearchDepth)
	}
}

// guardLinkTargets asks before a change to what a guarded name leads through or to.
func (t *tracker) guardLinkTargets(access checker.Access, at location) {
	if !t.linksSearched {
		t.findGuardedLinks()
	}
	if at.IsLink() {
		t.guardFolderName(access, at)
	}
	for _, d := range t.guardedLinks {
		onTheWay := slices.ContainsFunc(d.to.Links, func(link string) bool {
			return link == at.Path || slices.Contains(at.Names, link)
		})
		if onTheWay {
			t.guard(access, at, "it is a link on the way to the policy or a harness's settings")
			return
		}
		rest, ok := worldpath.Beneath(d.to.Path, at.Path)
		if !ok {
			continue
		}
		id, inWorld := t.paths.ID(d.name + rest)
		r := checker.Request{Context: t.contexts[0], Access: access, Type: "file", ID: id}
		if !inWorld || t.check(&r).Verdict != checker.Allow {
			t.guard(access, at, "the policy or a harness's settings lead to it through a link")
			return
		}
	}
}

// guardFolderName asks before a link, or something not yet known, takes or
// leaves a name beneath which guarded files are looked for.
func (t *tracker) guardFolderName(access checker.Access, at location) {
	names := harnessNames()
	for _, path := range append([]string{at.Path}, at.Names...) {
		id, _ := t.paths.ID(path)
		inHarnessFolder := slices.ContainsFunc(strings.Split(id, "/"), func(segment string) bool {
			return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, segment) })
		})
		holdsInput := slices.ContainsFunc(t.table.Inputs(), func(input checker.Input) bool {
			return strings.HasPrefix("/"+input.Path, id+"/")
		})
		if id != "" && (inHarnessFolder || holdsInput) {
			t.guard(access, at, "a link there could replace the policy or a harness's settings")
			return
		}
	}
}

func (t *tracker) guard(access checker.Access, at location, reason string) {
	id, _ := t.paths.ID(at.Path)
	t.record(checker.Request{Context: t.contexts[0], Access: access, Type: "file", ID: id}, checker.Decision{
		Verdict: checker.Ask, Cause: checker.Guard, Entity: checker.Ref{Type: "file", ID: id}, Reason: reason,
	}, incidental)
}
