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

const maxLinks = 40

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
	places := placesOf(w.Root, w.Mounts)
	for _, in := range slices.Concat(w.Inputs, sheet.Inputs) {
		ids = append(ids, places.along(filepath.Join(w.Root, filepath.FromSlash(in.Path)))...)
	}
	// Harness settings are often links to files that several harnesses share.
	for _, link := range harnessLinks(w.Root) {
		steps := trail(filepath.Join(w.Root, link))
		for i, path := range steps {
			for _, id := range places.ids(path) {
				if i == len(steps)-1 {
					patterns = append(patterns, through(filepath.ToSlash(link), id)...)
				} else {
					ids = append(ids, id)
				}
			}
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
		sample, _ := l.Witness(glob.IDs("file"))
		p.Rules = append(p.Rules, &Rule{Cause: checker.Guard, Entry: &cascade.Entry{
			Rule: &cascade.Rule{}, Selector: &cascade.Selector{Target: cascade.Compound{Type: "file"}}, Declaration: ask,
			Shape: &cascade.Shape{Type: "file", IDs: l, Positive: l, Sample: sample},
		}})
	}
	return nil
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

// trail returns each link on the way to a file, and then the file.
func trail(path string) []string {
	var steps []string
	separator := string(filepath.Separator)
	volume := filepath.VolumeName(path)
	at, todo := volume+separator, strings.Split(path[len(volume):], separator)
	for len(todo) > 0 && len(steps) < maxLinks {
		next := filepath.Join(at, todo[0])
		todo = todo[1:]
		to, err := os.Readlink(next)
		if err != nil {
			at = next
			continue
		}
		steps = append(steps, next)
		if filepath.IsAbs(to) {
			volume = filepath.VolumeName(to)
			at, to = volume+separator, to[len(volume):]
		}
		todo = append(strings.Split(to, separator), todo...)
	}
	return append(steps, at)
}

// places are the real folders that hold a world's files, the root first.
type places []world.Mount

// IDs returns the ids by which a world reaches the file at an absolute path,
// and those of the links on the way to it.
func IDs(root string, mounts []world.Mount, path string) []string {
	return placesOf(root, mounts).along(path)
}

func (all places) along(path string) []string {
	var ids []string
	for _, step := range trail(path) {
		ids = append(ids, all.ids(step)...)
	}
	return ids
}

func placesOf(root string, mounts []world.Mount) places {
	all := places{{Root: root}}
	for _, m := range mounts {
		steps := trail(m.Folder(root))
		all = append(all, world.Mount{At: strings.TrimSuffix(m.At, "/"), Root: steps[len(steps)-1]})
	}
	return all
}

// ids returns the ids of a real path. Inside the root it has only one.
func (all places) ids(path string) []string {
	var ids []string
	for i, place := range all {
		rel, err := filepath.Rel(place.Root, path)
		if err != nil || !filepath.IsLocal(rel) {
			continue
		}
		ids = append(ids, strings.TrimSuffix(place.At+"/"+filepath.ToSlash(rel), "/."))
		if i == 0 {
			break
		}
	}
	return ids
}
