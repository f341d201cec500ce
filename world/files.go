package world

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/walk"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// File is a file that is listed, or that a discovery finds today.
type File struct {
	ID string
	// Link is the id of the file that a symbolic link leads to.
	Link string
	// Listed is its entity, if it has one.
	Listed *Entity
	// Scopes are those that hold it. The slice is reused for the next file.
	Scopes []*Scope
}

// Facts returns the file's classes and attributes in one view.
func (f File) Facts(view int) Facts {
	var facts Facts
	if f.Listed != nil {
		facts = f.Listed.Facts[view]
	}
	for _, s := range f.Scopes {
		facts.Classes = union(facts.Classes, s.Classes[view])
	}
	return facts
}

// Files yields the world's files, sorted by id. A link is among them only if it
// leads to a file of the world. Projections are not enumerated. However often
// this is called, the tree is walked once.
func (w *World) Files() iter.Seq[File] {
	return func(yield func(File) bool) {
		listed := w.Listed("file")
		var held []*Scope
		// flush yields the listed files up to an id, and says if one has that id.
		flush := func(id string, all bool) (same, more bool) {
			for ; len(listed) > 0 && (all || listed[0].ID <= id); listed = listed[1:] {
				same = listed[0].ID == id
				if f, ok := w.listedFile(&listed[0]); ok && !yield(f) {
					return same, false
				}
			}
			return same, true
		}
		if w.entries(func(in *folder, e *walk.Entry) bool {
			if e.Kind == walk.Folder {
				return true
			}
			held = in.holding(held[:0], e)
			if len(held) == 0 {
				return true
			}
			id := in.prefix + e.Name
			if !utf8.ValidString(id) {
				return true
			}
			if same, more := flush(id, false); same || !more {
				return more
			}
			f := File{ID: id, Scopes: held}
			if e.Kind == walk.Link {
				f.Link, _ = w.follow(id)
				if f.Link == "" {
					return true
				}
			}
			return yield(f)
		}) {
			flush("", true)
		}
	}
}

// folder is a folder's id with its slash, and the scopes that could hold
// something in it, each with its automaton's state after that id.
type folder struct {
	prefix string
	scopes []*Scope
	states []automata.State
}

func (f *folder) enter(name string) *folder {
	inner := &folder{prefix: f.prefix + name + "/"}
	for i, s := range f.scopes {
		if state := s.IDs.Run(f.states[i], inner.prefix[len(f.prefix):]); state != 0 {
			inner.scopes, inner.states = append(inner.scopes, s), append(inner.states, state)
		}
	}
	return inner
}

// holding appends the scopes that hold a file, if a discovery is among them.
func (f *folder) holding(held []*Scope, e *walk.Entry) []*Scope {
	enumerated := false
	for i, s := range f.scopes {
		if (!e.Ignored || !s.Ignorable) && s.IDs.Accepts(s.IDs.Run(f.states[i], e.Name)) {
			held, enumerated = append(held, s), enumerated || s.Enumerated
		}
	}
	if !enumerated {
		return held[:0]
	}
	return held
}

func (w *World) listedFile(e *Entity) (File, bool) {
	f := File{ID: e.ID, Link: e.Link, Listed: e}
	for i := range w.Scopes {
		if s := &w.Scopes[i]; s.Type == "file" && w.Holds(s, e.ID) {
			f.Scopes = append(f.Scopes, s)
		}
	}
	if e.replayed {
		return f, true
	}
	if _, err := os.Lstat(w.PathOf(e.ID)); err != nil {
		return f, true
	}
	leads, _ := w.follow(e.ID)
	if leads != e.ID {
		f.Link = leads
	}
	return f, leads != ""
}

// follow returns the file of the world that an id leads to, or "".
func (w *World) follow(id string) (string, error) {
	path, err := filepath.EvalSymlinks(w.PathOf(id))
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); err != nil || info.IsDir() {
		return "", err
	}
	disk := worldpath.New(w.Root, w.Mounts, worldpath.Options{})
	leads, inside := disk.ID(path)
	// A mount hides what the root has at the same id.
	if shown, _ := disk.Path(leads); shown != path {
		return "", nil
	}
	if _, exists := w.Facts("file", leads, 0); !inside || !exists {
		return "", nil
	}
	return leads, nil
}

// Folders yields the ids of today's folders in which a discovery looks.
func (w *World) Folders() iter.Seq[string] {
	return func(yield func(string) bool) {
		w.entries(func(in *folder, e *walk.Entry) bool {
			return e.Dir == nil || !utf8.ValidString(in.prefix+e.Name) || yield(in.prefix+e.Name)
		})
	}
}

// HasName reports whether some file, or some folder, beneath the root has a name,
// be it in the world or not. It lists only the folders that the walk passed by.
func (w *World) HasName(name string, wantFolder bool) bool {
	var search func(id string, dir *walk.Dir) bool
	search = func(id string, dir *walk.Dir) bool {
		if dir == nil {
			dir = w.listBeyond(id)
		}
		return slices.ContainsFunc(dir.Entries, func(e walk.Entry) bool {
			isFolder := e.Kind == walk.Folder
			return (e.Name == name && isFolder == wantFolder) || (isFolder && e.Name != ".git" && search(id+"/"+e.Name, e.Dir))
		})
	}
	if w.tree == nil {
		return w.Root != "" && search("", nil)
	}
	return search("", w.tree())
}

func (w *World) listBeyond(id string) *walk.Dir {
	dir, known := w.beyond.Load(id)
	if !known {
		dir = walk.Tree(filepath.Join(w.Root, filepath.FromSlash(id)), true, func(_ string, dir *walk.Dir, _ bool, enter func(*walk.Entry, bool)) {
			for i, e := range dir.Entries {
				if e.Kind == walk.Folder && e.Name != ".git" {
					enter(&dir.Entries[i], true)
				}
			}
		})
		w.beyond.Store(id, dir)
	}
	return dir.(*walk.Dir)
}

// Skipped returns a warning for each thing that [World.Files] cannot list:
// a folder that cannot be read, a loop of links, a name that is not UTF-8.
func (w *World) Skipped() diag.List {
	var diags diag.List
	if w.tree != nil && w.tree().Err != nil {
		unreadable(&diags, "", w.tree().Err)
	}
	w.entries(func(in *folder, e *walk.Entry) bool {
		if e.Kind == walk.File && utf8.ValidString(e.Name) {
			return true
		}
		switch id := in.prefix + e.Name; {
		case e.Dir != nil && e.Dir.Err != nil:
			unreadable(&diags, id, e.Dir.Err)
		case e.Kind != walk.Link && utf8.ValidString(e.Name):
		case e.Dir == nil && len(in.holding(nil, e)) == 0:
		case !utf8.ValidString(e.Name):
			diags.Warnf("invalid-name", diag.Span{}, "the name %q is not valid UTF-8, so it is left out", id).Helpf("rename it, or exclude it")
		default:
			if _, err := os.Stat(w.PathOf(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				diags.Warnf("broken-link", diag.Span{}, "cannot follow the link %q (%v), so it is left out", id, diag.WithoutPath(err)).Helpf("repair it, or exclude it")
			}
		}
		return true
	})
	return diags
}

// entries visits, in order of id, the folders in which a scope could hold
// something. It returns false if the visitor stopped it.
func (w *World) entries(visit func(in *folder, e *walk.Entry) bool) bool {
	if w.tree == nil {
		return true
	}
	var descend func(in *folder, dir *walk.Dir) bool
	descend = func(in *folder, dir *walk.Dir) bool {
		for i := 0; i < len(dir.Entries) && len(in.scopes) > 0; i++ {
			if e := &dir.Entries[i]; !visit(in, e) || (e.Dir != nil && !descend(in.enter(e.Name), e.Dir)) {
				return false
			}
		}
		return true
	}
	start := &folder{}
	for i := range w.Scopes {
		if s := &w.Scopes[i]; s.Type == "file" {
			start.scopes, start.states = append(start.scopes, s), append(start.states, s.IDs.Start())
		}
	}
	return descend(start.enter(""), w.tree())
}
