package world

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Types returns the names of the built-in types. A world may use others, which
// its policy must declare.
func Types() []string {
	return []string{"file", "tool", "mode", "principal", "skill", "exec", "network", "recipient", "env", "secret", "resource", "role"}
}

// Entity returns the listed entity with this type and id.
func (w *World) Entity(entityType, id string) (*Entity, bool) {
	i, found := w.search(entityType, id)
	if !found {
		return nil, false
	}
	return &w.Entities[i], true
}

// Listed returns the listed entities of a type, sorted by id.
func (w *World) Listed(entityType string) []Entity {
	start, _ := w.search(entityType, "")
	end, _ := w.search(entityType+"\x00", "")
	return w.Entities[start:end]
}

func (w *World) search(entityType, id string) (int, bool) {
	return slices.BinarySearchFunc(w.Entities, Entity{Type: entityType, ID: id}, compareEntities)
}

func compareEntities(a, b Entity) int {
	return cmp.Or(strings.Compare(a.Type, b.Type), strings.Compare(a.ID, b.ID))
}

// Facts returns an entity's classes and attributes in one view, and whether it
// exists. The caller must not change them.
func (w *World) Facts(entityType, id string, view int) (facts Facts, exists bool) {
	if e, listed := w.Entity(entityType, id); listed {
		facts, exists = e.Facts[view], true
	}
	for i := range w.Scopes {
		if s := &w.Scopes[i]; s.Type == entityType && w.Holds(s, id) {
			facts.Classes, exists = union(facts.Classes, s.Classes[view]), true
		}
	}
	return facts, exists
}

// Holds reports whether one of the world's scopes holds an id.
func (w *World) Holds(s *Scope, id string) bool {
	if !s.IDs.Matches(id) || !glob.IDs(s.Type).Matches(id) {
		return false
	}
	if !s.Ignorable {
		return true
	}
	_, ignored := w.IgnoredBy(id)
	return !ignored
}

// IgnoredBy returns the first line that ignores a file.
func (w *World) IgnoredBy(id string) (Ignore, bool) {
	for _, line := range w.Ignored {
		if line.IDs.Matches(id) {
			return line, true
		}
	}
	return Ignore{}, false
}

// GitIgnores says whether `:ignored` matches a file. Git has no say in a mount.
func (w *World) GitIgnores(id string) bool {
	_, ignored := w.IgnoredBy(id)
	_, _, mounted := worldpath.MountOf(w.Mounts, id)
	return ignored && !mounted
}

// IsFolder reports whether an id names a folder of today's tree, or one that
// holds a listed file.
func (w *World) IsFolder(id string) bool {
	prefix := strings.TrimSuffix(id, "/") + "/"
	if i, _ := w.search("file", prefix); i < len(w.Entities) && w.Entities[i].Type == "file" && strings.HasPrefix(w.Entities[i].ID, prefix) {
		return true
	}
	info, err := os.Stat(w.PathOf(id))
	return err == nil && info.IsDir()
}

// PathOf returns where a file's id leads on disk.
func (w *World) PathOf(id string) string {
	if m, rest, ok := worldpath.MountOf(w.Mounts, id); ok {
		return filepath.Join(m.Folder(w.Root), filepath.FromSlash(rest))
	}
	return filepath.Join(w.Root, filepath.FromSlash(id))
}

// Folder returns where a mount leads on disk, given the world's root.
func (m Mount) Folder(root string) string {
	home, _ := os.UserHomeDir()
	if folder, ok := worldpath.MountFolder(root, m.Root, home); ok {
		return filepath.Clean(folder)
	}
	// Without a home, "~" is a name like any other.
	return join(root, m.Root)
}

// Local returns the id that a file has in the frame's own world, if it has one.
func (f Frame) Local(id string) (string, bool) {
	switch {
	case underAny(f.Mounts, id):
		return id, true
	case f.Apart:
		return "", false
	case f.Down != "":
		rest, ok := worldpath.BeneathID(f.Down, id)
		return rest, ok && rest != ""
	}
	return f.Up + id, true
}

// outer is the inverse of Local.
func (f Frame) outer(local string) (string, bool) {
	return Frame{Down: f.Up, Up: f.Down, Apart: f.Apart, Mounts: f.Mounts}.Local(local)
}

func underAny(folders []string, path string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool {
		_, ok := worldpath.BeneathID(folder, path)
		return ok
	})
}

// union merges two sorted sets. It may return one of them.
func union(a, b []string) []string {
	switch {
	case len(b) == 0:
		return a
	case len(a) == 0:
		return b
	}
	return sortedSet(slices.Concat(a, b))
}

func sortedSet(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}

// TreeNames returns the names of the files that change this world wherever one
// appears in the tree.
func (w *World) TreeNames() []string {
	var names []string
	if w.readsIgnores {
		names = []string{ignoreName}
	}
	for _, found := range w.Discoveries {
		if found.Matcher == "acc" {
			names = union(names, roleFileNames())
		}
	}
	return names
}
