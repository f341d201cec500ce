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
	"github.com/umwelt-policy/umwelt/world"
)

// policyPatterns hold for files not yet written, which a search for the world or
// the policy would pick up.
func policyPatterns() []string { return []string{"**/*.umw", "**/*.world.yml", "**/*.umwt"} }

// One automaton for all the patterns is far smaller than their product.
var guardedByPattern = sync.OnceValues(func() (*automata.Lang, error) {
	policies, err := glob.Anywhere(policyPatterns())
	if err != nil {
		return nil, err
	}
	settings, err := glob.Anywhere(harness.GuardedFiles(), harness.DependencyFolders()...)
	if err != nil {
		return nil, err
	}
	return automata.Union(policies, settings)
})

// Guards returns the files that are never more editable than `ask`: those that
// match the glob patterns, and those with the ids. The harnesses' files and the
// .gitignore files that have an effect are guarded as well.
func Guards(w *world.World, sheet *cascade.Sheet) (patterns, ids []string) {
	patterns = policyPatterns()
	disk := newPlaces(w)
	_, ids = secretGuards(w, disk)
	for _, in := range slices.Concat(w.Inputs, sheet.Inputs) {
		ids = append(ids, disk.idsAlong(filepath.FromSlash(in.Path))...)
	}
	// Harness settings are often links to files that several harnesses share.
	for _, link := range harnessLinks(w.Root) {
		// A loop of links leads nowhere, but those that were met are still guarded.
		end, _ := disk.Resolve(filepath.Join(w.Root, link), true)
		for _, path := range end.Links {
			ids = append(ids, disk.ids(path)...)
		}
		// The root has no id, but a link may lead to it.
		targets := disk.ids(end.Path)
		if end.Path == disk.Root() {
			targets = append(targets, "")
		}
		for _, id := range targets {
			patterns = append(patterns, through(filepath.ToSlash(link), id)...)
		}
	}
	// A projection of ~/.claude shows a harness's files without the folder's own name.
	for _, mount := range w.Mounts {
		names := strings.Split(strings.TrimSuffix(filepath.ToSlash(mount.Root), "/"), "/")
		for i := range names {
			patterns = append(patterns, through(strings.Join(names[i:], "/"), mount.At)...)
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
	ask := &cascade.Declaration{Property: p.property("editable"), Value: cascade.Value{Text: "ask", Level: checker.Ask}}
	p.addGuard("file", usual, ask)
	ignoreFiles, err := p.guardIgnoreFiles(ask)
	if err != nil {
		return err
	}
	patterns, ids := Guards(p.World, p.Sheet)
	for _, pattern := range patterns[len(policyPatterns()):] {
		l, err := glob.Lang("file", pattern)
		if err != nil {
			return err
		}
		p.addGuard("file", l, ask)
	}
	for _, id := range ids {
		isGuarded := usual.Matches(id) || (ignoreFiles.Matches(id) && !p.World.InIgnoredFolder(id))
		if !isGuarded {
			p.addGuard("file", automata.Literal(id), ask)
		}
	}
	return nil
}

// guardIgnoreFiles guards each .gitignore that can change the world. One beneath an
// ignored folder cannot, nor one among the temporary files. It returns the guard's ids.
func (p *Program) guardIgnoreFiles(ask *cascade.Declaration) (*automata.Lang, error) {
	all, err := glob.Lang("file", "**/.gitignore")
	ids := all
	for _, folder := range p.World.TemporaryFolders() {
		if err == nil {
			ids, err = automata.Minus(ids, automata.All().Prepend(folder+"/"))
		}
	}
	if err != nil {
		return nil, err
	}
	shape := p.addGuard("file", ids, ask)
	shape.Positive = all
	shape.Dims = []cascade.Dim{{DimKey: cascade.DimKey{Kind: cascade.DimInIgnoredFolder}, Values: automata.None(), Absent: true}}
	return ids, nil
}

// addGuard adds a clamp that no policy wrote.
func (p *Program) addGuard(entityType string, ids *automata.Lang, limit *cascade.Declaration) *cascade.Shape {
	sample, _ := ids.Witness(glob.IDs(entityType))
	shape := &cascade.Shape{Type: entityType, IDs: ids, Positive: ids, Sample: sample}
	p.Rules = append(p.Rules, &Rule{Cause: checker.Guard, Entry: &cascade.Entry{
		Rule: &cascade.Rule{}, Selector: &cascade.Selector{Target: cascade.Compound{Type: entityType}}, Declaration: limit, Shape: shape,
	}})
	return shape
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
