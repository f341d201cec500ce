package checkout

import (
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/world"
)

// Tracked is a world's root as git's index has it, which is the same on every
// machine. The world and the policy are still read from the disk.
type Tracked struct {
	repo  *Repository
	index []Entry
	// root is the world's root, and prefix its path from the top, with a final slash.
	root, prefix string
	opts         project.Options
}

// Track reads the index of the repository that holds a project's root. It returns
// nil if there is none, or if git ignores the root.
func Track(opts project.Options) (*Tracked, error) {
	files, err := project.Find(opts)
	if files.World == "" {
		return nil, err
	}
	opts.Reading.NoWalk = true
	w, _, err := world.Load(files.World, opts.Reading)
	if err != nil {
		return nil, err
	}
	if !inRepository(w.Root) {
		return nil, nil
	}
	// If git refuses the repository, listing the disk instead would be silently wrong.
	repo, err := Open(w.Root)
	if err != nil {
		return nil, err
	}
	t := &Tracked{repo: repo, root: w.Root, opts: opts}
	if rel, _ := worldpath.Rel(repo.Top, w.Root); w.Root != repo.Top {
		t.prefix = filepath.ToSlash(rel) + "/"
	}
	if t.index, err = repo.Index(); err != nil {
		return nil, err
	}
	if t.prefix != "" && t.IsEmpty() && repo.Ignores(t.prefix) {
		return nil, nil
	}
	for _, e := range t.index {
		if !IsTreeFile(e.Name) {
			continue
		}
		if rel, err := filepath.Rel(w.Root, repo.path(e.Name)); err == nil {
			t.opts.Reading.TreeFiles = append(t.opts.Reading.TreeFiles, filepath.ToSlash(rel))
		}
	}
	return t, nil
}

func inRepository(dir string) bool {
	for ; !isTop(dir); dir = filepath.Dir(dir) {
		if filepath.Dir(dir) == dir {
			return false
		}
	}
	return true
}

// IsEmpty reports whether git tracks nothing beneath the root.
func (t *Tracked) IsEmpty() bool {
	return !slices.ContainsFunc(t.index, func(e Entry) bool { return strings.HasPrefix(e.Name, t.prefix) })
}

// Load is [project.Load], with only the .gitignore files, skills and roles that git tracks.
func (t *Tracked) Load() (p *project.Project, diags diag.List, err error) {
	if !slices.ContainsFunc(t.index, func(e Entry) bool { return e.Sparse }) {
		return project.Load(t.opts)
	}
	entries, err := t.repo.Working(t.index)
	if err != nil {
		return nil, nil, err
	}
	opts := t.opts
	files, _ := project.Find(opts) // Track has found the world, and the load reports a missing policy
	named := append([]string{files.World}, files.Policies...)
	for i, file := range named {
		if dir, err := filepath.EvalSymlinks(filepath.Dir(file)); err == nil {
			named[i] = filepath.Join(dir, filepath.Base(file))
		}
	}
	opts.Dir, opts.World, opts.Policies = filepath.Dir(named[0]), named[0], named[1:]
	err = InScratch(func(scratch string) error {
		c, err := t.repo.Copy(entries, scratch, func(name string) bool { return slices.Contains(named, t.repo.path(name)) })
		if err == nil {
			p, diags, err = c.Load(c.MovedOptions(opts))
		}
		return err
	})
	if p != nil {
		// The copy is gone.
		p.Files, p.World.Root = files, t.root
	}
	return p, diags, err
}

// Files yields the tracked files that a world holds, and those that it lists, sorted by id.
func (t *Tracked) Files(w *world.World) (iter.Seq[world.File], error) {
	links := map[string]string{}
	stored := slices.DeleteFunc(slices.Clone(t.index), func(e Entry) bool { return e.Kind != Link })
	if err := t.repo.Read(stored, func(e Entry, target []byte) error { links[e.Name] = string(target); return nil }); err != nil {
		return nil, err
	}
	var ids []string
	for _, e := range t.index {
		if rest, beneath := strings.CutPrefix(e.Name, t.prefix); beneath && e.Kind != Submodule && utf8.ValidString(rest) {
			ids = append(ids, "/"+rest)
		}
	}
	for _, e := range w.Listed("file") {
		ids = append(ids, e.ID)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	holding := holder(w)
	return func(yield func(world.File) bool) {
		for _, id := range ids {
			f, held := holding(id)
			if _, isLink := links[t.prefix+id[1:]]; isLink && held {
				// As on the disk, a link counts only if it leads to a file of the world.
				rest, beneath := strings.CutPrefix(follow(t.prefix+id[1:], links), t.prefix)
				f.Link = "/" + rest
				_, isFile := slices.BinarySearch(ids, f.Link)
				_, held = holding(f.Link)
				held = held && beneath && isFile
			}
			if held && !yield(f) {
				return
			}
		}
	}, nil
}

// holder returns a function that finds a file in a world without the disk.
func holder(w *world.World) func(id string) (world.File, bool) {
	lines := make([]*automata.Lang, len(w.Ignored))
	for i, line := range w.Ignored {
		lines[i] = line.IDs
	}
	ignored := automata.NewIndex(lines)
	var hits []int32
	return func(id string) (world.File, bool) {
		f := world.File{ID: id}
		f.Listed, _ = w.Entity("file", id)
		// A mount hides what the root has at the same id.
		if _, _, mounted := worldpath.MountOf(w.Mounts, id); mounted && f.Listed == nil {
			return f, false
		}
		hits = ignored.Match(id, hits[:0])
		for i := range w.Scopes {
			if s := &w.Scopes[i]; s.Type == "file" && (!s.Ignorable || len(hits) == 0) && s.IDs.Matches(id) {
				f.Scopes = append(f.Scopes, s)
			}
		}
		return f, f.Listed != nil || len(f.Scopes) > 0
	}
}

// follow resolves a name through the tracked links. It returns "" if that leaves the repository or loops.
func follow(name string, links map[string]string) string {
	const maxLinks = 40
	done, rest := ".", strings.Split(name, "/")
	for followed := 0; len(rest) > 0; {
		next := path.Join(done, rest[0])
		target, isLink := links[next]
		rest = rest[1:]
		switch {
		case next == ".." || path.IsAbs(target) || followed > maxLinks:
			return ""
		case isLink:
			rest, followed = append(strings.Split(target, "/"), rest...), followed+1
		default:
			done = next
		}
	}
	return done
}
