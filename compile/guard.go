package compile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/world"
)

// guardedPatterns hold for files not yet written, which a search for the
// world, the policy or a harness's settings would pick up.
func guardedPatterns() []string {
	return append([]string{"**/.gitignore", "**/*.umw", "**/*.world.yml", "**/*.umwt"}, harness.GuardedFiles()...)
}

// One automaton for all the patterns is far smaller than their product.
var guardedByPattern = sync.OnceValues(func() (*automata.Lang, error) {
	return glob.Anywhere(guardedPatterns())
})

// Guards returns the files that are never more editable than `ask`: those that
// match the glob patterns, and those with the ids.
func Guards(w *world.World, sheet *cascade.Sheet) (patterns, ids []string) {
	patterns = guardedPatterns()
	disk := worldpath.New(w.Root, w.Mounts, worldpath.Options{})
	_, ids = secretGuards(w, disk)
	for _, in := range slices.Concat(w.Inputs, sheet.Inputs) {
		ids = append(ids, disk.IDsAlong(filepath.Join(w.Root, filepath.FromSlash(in.Path)))...)
	}
	// Harness settings are often links to files that several harnesses share.
	for _, link := range harnessLinks(w.Root) {
		// A loop of links leads nowhere, but those that were met are still guarded.
		end, _ := disk.Resolve(filepath.Join(w.Root, link), true)
		for _, path := range end.Links {
			ids = append(ids, disk.IDs(path)...)
		}
		// The root has no id, but a link may lead to it.
		targets := disk.IDs(end.Path)
		if end.Path == disk.Root() {
			targets = append(targets, "")
		}
		for _, id := range targets {
			patterns = append(patterns, through(filepath.ToSlash(link), id)...)
		}
	}
	slices.Sort(ids)
	return patterns, slices.Compact(ids)
}

func (p *Program) addGuards() error {
	usual, err := guardedByPattern()
	if err != nil {
		return err
	}
	langs := []*automata.Lang{usual}
	patterns, ids := Guards(p.World, p.Sheet)
	for _, pattern := range patterns[len(guardedPatterns()):] {
		l, err := glob.Lang("file", pattern)
		if err != nil {
			return err
		}
		langs = append(langs, l)
	}
	for _, id := range ids {
		if !usual.Matches(id) {
			langs = append(langs, automata.Literal(id))
		}
	}
	ask := &cascade.Declaration{Property: p.property("editable"), Value: cascade.Value{Text: "ask", Level: checker.Ask}}
	for _, l := range langs {
		p.addGuard("file", l, ask)
	}
	return nil
}

// addGuard adds a clamp that no policy wrote.
func (p *Program) addGuard(entityType string, ids *automata.Lang, limit *cascade.Declaration) {
	sample, _ := ids.Witness(glob.IDs(entityType))
	p.Rules = append(p.Rules, &Rule{Cause: checker.Guard, Entry: &cascade.Entry{
		Rule: &cascade.Rule{}, Selector: &cascade.Selector{Target: cascade.Compound{Type: entityType}}, Declaration: limit,
		Shape: &cascade.Shape{Type: entityType, IDs: ids, Positive: ids, Sample: sample},
	}})
}

// harnessLinks returns the links, from the root, in the harnesses' own folders
// there, down to the depth of a skill's definition.
func harnessLinks(root string) []string {
	var links []string
	var visit func(rel string, depth int)
	visit = func(rel string, depth int) {
		switch info, err := os.Lstat(filepath.Join(root, rel)); {
		case err != nil:
		case info.Mode()&os.ModeSymlink != 0:
			links = append(links, rel)
		case info.IsDir() && depth < 3 && len(through(filepath.ToSlash(rel), "")) > 0:
			entries, _ := os.ReadDir(filepath.Join(root, rel))
			for _, e := range entries {
				visit(filepath.Join(rel, e.Name()), depth+1)
			}
		}
	}
	var tops []string
	for _, pattern := range harness.GuardedFiles() {
		top, _, _ := strings.Cut(strings.TrimPrefix(pattern, "**/"), "/")
		if !slices.Contains(tops, top) {
			tops = append(tops, top)
			visit(top, 0)
		}
	}
	return slices.DeleteFunc(links, func(link string) bool { return len(through(filepath.ToSlash(link), "")) == 0 })
}

// through returns the patterns of the harness files that a link reaches, given
// its path from the root and the id that it leads to.
func through(link, id string) []string {
	var out []string
	for _, pattern := range harness.GuardedFiles() {
		rest, names := strings.Split(strings.TrimPrefix(pattern, "**/"), "/"), strings.Split(link, "/")
		for len(rest) > 0 && len(names) > 0 && rest[0] == names[0] {
			rest, names = rest[1:], names[1:]
		}
		beneath := len(rest) > 0 && rest[0] == "**"
		if len(names) == 0 || beneath {
			out = append(out, strings.Join(append([]string{glob.Escape(id)}, rest...), "/"))
		}
		if beneath && len(names) > 0 && id != "" && (len(rest) == 1 || rest[len(rest)-1] == names[len(names)-1]) {
			out = append(out, glob.Escape(id))
		}
	}
	return out
}
