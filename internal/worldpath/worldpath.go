// Package worldpath is the one mapping between a path on the disk and a file's
// id in a world. Call [New], then [Map.Resolve] to follow a path's links and
// [Map.ID] to name the file that it leads to. [Map.Path] goes the other way.
//
// A real path is absolute, clean and free of links. An id has forward slashes
// and starts with one; the id of the root itself is "/".
package worldpath

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// Options describe the machine and the world. The zero value is fine for most.
type Options struct {
	// Home is what "~" stands for, by default this user's home folder.
	Home string
	// IgnoreCase says that the disk ignores case, so that [Map.Resolve] must
	// spell each name as its folder does.
	IgnoreCase bool
	// Absent reports whether the world lacks the file with an id. See [Map.ID].
	Absent func(id string) bool
}

// An area is a part of the disk that has ids: the world's root, or a mount.
type area struct {
	// At is the id of the area's top, and Root is its real path. A mount may be one file.
	At, Root string
}

// Map maps between paths and ids. It is safe for concurrent use.
type Map struct {
	opts Options
	// areas start with the root.
	areas []area
	// git gives [Map.GitFolder]. Few calls need it, so it is found on first use.
	git func() string
	// realHome follows the home folder's path, once.
	realHome func() (Location, error)
}

// New returns the map of a world whose root has the given real path.
func New[M Mount](root string, mounts []M, opts Options) *Map {
	if opts.Home == "" {
		// Without a home, no path that starts with "~" leads anywhere.
		opts.Home, _ = os.UserHomeDir()
	}
	m := &Map{opts: opts, areas: []area{{At: "/", Root: root}}}
	m.git = sync.OnceValue(func() string { return gitFolder(root, opts.Home) })
	m.realHome = sync.OnceValues(func() (Location, error) { return m.Resolve(opts.Home, true) })
	project := harnessProject(root, opts.Home)
	for _, each := range mounts {
		mount := area(each)
		// Nothing can be reached in a folder that cannot be found.
		folder, ok := mountFolder(project, mount.Root)
		if !ok {
			continue
		}
		if at, err := m.ResolveInHome(folder); err == nil {
			m.areas = append(m.areas, area{At: mount.At, Root: at.Path})
		}
	}
	return m
}

// Root returns the real path of the world's root.
func (m *Map) Root() string { return m.areas[0].Root }

// GitFolder returns the real path of the root's git folder if that lies outside
// it, as that of a linked worktree, a submodule or one folder of a repository does, and
// else "". Its id is /.git, so that a policy says the same of git's files in every checkout.
func (m *Map) GitFolder() string { return m.git() }

// gitID returns the id of a path in that folder, if the world has git's files.
func (m *Map) gitID(realPath string) (string, bool) {
	if m.git() == "" || (m.opts.Absent != nil && m.opts.Absent(gitFolderID+"/HEAD")) {
		return "", false
	}
	return area{At: gitFolderID, Root: m.git()}.id(realPath)
}

// Home returns what "~" stands for, or "" if that is not known.
func (m *Map) Home() string { return m.opts.Home }

// id returns the id that a real path has in the area, if it lies there.
func (a area) id(realPath string) (string, bool) {
	rest, ok := Beneath(a.Root, realPath)
	switch {
	case !ok:
		return "", false
	case rest == "":
		return a.At, true
	}
	return strings.TrimSuffix(a.At, "/") + filepath.ToSlash(rest), true
}

// ID returns the id by which an access to a real path is judged: the one that
// it has beneath the root, or else the one in the deepest mount that holds it.
func (m *Map) ID(realPath string) (string, bool) {
	id, inRoot := m.areas[0].id(realPath)
	own, depth := id, 0
	if inRoot {
		depth = len(m.Root())
	} else if inGit, ok := m.gitID(realPath); ok {
		// A mount of that very folder still gives it its own name.
		id, depth = inGit, len(m.git())-1
	}
	for _, mount := range m.areas[1:] {
		if len(mount.Root) <= depth {
			continue
		}
		mounted, ok := mount.id(realPath)
		if !ok {
			continue
		}
		// A mount of a folder inside the root serves only what the world lacks
		// there, or a second name would escape the rules about the first.
		if !inRoot || (m.opts.Absent != nil && m.opts.Absent(own)) {
			id, depth = mounted, len(mount.Root)
		}
	}
	return id, id != ""
}

// IDs returns every id that a real path has, since a mount may show a folder a
// second time. The root itself has none.
func (m *Map) IDs(realPath string) []string {
	var ids []string
	for _, area := range m.areas {
		if id, ok := area.id(realPath); ok && id != "/" {
			ids = append(ids, id)
		}
	}
	if id, ok := m.gitID(realPath); ok {
		ids = append(ids, id)
	}
	return ids
}

// MountsWithin returns the ids of the mounts whose folders lie at or beneath a real path.
func (m *Map) MountsWithin(realPath string) (ids []string) {
	for _, mount := range m.areas[1:] {
		if Within(mount.Root, realPath) {
			ids = append(ids, mount.At)
		}
	}
	return ids
}

// IDsAlong returns every id of each link on the way to a path, and then every id
// of the file. Whoever may change one of them decides what the path leads to.
// A relative path starts from the root.
func (m *Map) IDsAlong(path string) []string {
	// A path that cannot be followed to its end still has the links before the fault.
	at, _ := m.Resolve(Join(m.Root(), path), true)
	var ids []string
	for _, step := range append(at.Links, at.Path) {
		ids = append(ids, m.IDs(step)...)
	}
	return ids
}

// Path returns the place on the disk that an id names, without following the
// links beneath its area. It fails if the id is malformed.
func (m *Map) Path(id string) (string, bool) {
	wellFormed := isCleanID(id)
	if !wellFormed || (windows && strings.Contains(id, `\`)) {
		return "", false
	}
	top, rest := m.Root(), id
	if mount, inMount, ok := MountOf(m.areas[1:], id); ok {
		top, rest = mount.Root, inMount
	}
	// The id /.git itself stays that of the file which points there.
	if inGit, ok := strings.CutPrefix(id, gitFolderID+"/"); ok && Within(top, m.Root()) && m.git() != "" {
		top, rest = m.git(), inGit
	}
	rest = strings.TrimPrefix(rest, "/")
	if rest == "" {
		return top, true
	}
	return strings.TrimSuffix(top, separator) + separator + filepath.FromSlash(rest), true
}
