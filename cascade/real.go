package cascade

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/world"
)

// realNames looks up what exists today. It reads only the folders that are named.
type realNames struct {
	world *world.World
	// ids holds the listed entities' ids by type and lower-case id.
	ids map[[2]string][]string
	// spelt holds the tools that harnesses know by other names.
	spelt []*world.Entity
	// listed holds what a world lists of files, and read what the disk has, by
	// folder id and then by lower-case name. The root's id is empty here.
	listed, read map[string]map[string][]realEntry
	// searched holds the answers of anywhere.
	searched map[realEntry]bool
}

type realEntry struct {
	name         string
	folder, link bool
}

func newRealNames(w *world.World) *realNames {
	n := &realNames{world: w, ids: map[[2]string][]string{}, listed: map[string]map[string][]realEntry{}, read: map[string]map[string][]realEntry{}}
	for i := range w.Entities {
		e := &w.Entities[i]
		if e.Type == "file" {
			n.list(e.ID, false)
			continue
		}
		if len(e.Spellings) > 0 {
			n.spelt = append(n.spelt, e)
		}
		key := [2]string{e.Type, strings.ToLower(e.ID)}
		n.ids[key] = append(n.ids[key], e.ID)
	}
	for _, m := range w.Mounts {
		info, err := os.Stat(n.onDisk(m.At))
		n.list(m.At, err == nil && info.IsDir())
	}
	return n
}

func (n *realNames) list(id string, folder bool) {
	for slash := strings.LastIndexByte(id, '/'); slash >= 0; slash = strings.LastIndexByte(id, '/') {
		entry := realEntry{name: id[slash+1:], folder: folder}
		id, folder = id[:slash], true
		if n.listed[id] == nil {
			n.listed[id] = map[string][]realEntry{}
		}
		key := strings.ToLower(entry.name)
		if slices.Contains(n.listed[id][key], entry) {
			return
		}
		n.listed[id][key] = append(n.listed[id][key], entry)
	}
}

// onDisk returns the path that a file's id stands for, or "" if there is none.
func (n *realNames) onDisk(id string) string {
	if n.world.Root == "" {
		return ""
	}
	return n.world.PathOf(id)
}

// entries returns what a folder holds under a name, in any case.
func (n *realNames) entries(folder, name string) []realEntry {
	names, known := n.read[folder]
	if !known {
		names = map[string][]realEntry{}
		// A folder that cannot be read has nothing to compare a selector with.
		found, _ := os.ReadDir(n.onDisk(folder))
		for _, e := range found {
			key := strings.ToLower(e.Name())
			names[key] = append(names[key], realEntry{e.Name(), e.IsDir(), e.Type()&fs.ModeSymlink != 0})
		}
		n.read[folder] = names
	}
	key := strings.ToLower(name)
	return slices.Concat(names[key], n.listed[folder][key])
}

// find returns the real spelling of a file's or folder's id, or "" if it has none.
func (n *realNames) find(id string) (spelt string, folder bool) {
	for name := range strings.SplitSeq(strings.TrimPrefix(id, "/"), "/") {
		entries := n.entries(spelt, name)
		if len(entries) == 0 {
			return "", false
		}
		e := entries[max(slices.IndexFunc(entries, func(e realEntry) bool { return e.name == name }), 0)]
		spelt, folder = spelt+"/"+e.name, e.folder
		if e.link {
			info, err := os.Stat(n.onDisk(spelt))
			folder = err == nil && info.IsDir()
		}
	}
	return spelt, folder
}

// names returns all that a folder holds, once [realNames.entries] has read it.
func (n *realNames) names(folder string) []string {
	var all []string
	for _, byName := range []map[string][]realEntry{n.read[folder], n.listed[folder]} {
		for _, entries := range byName {
			for _, e := range entries {
				all = append(all, e.name)
			}
		}
	}
	return all
}

// throughLink returns the first symbolic link on the way to an id, or "".
func (n *realNames) throughLink(id string) string {
	at := ""
	for name := range strings.SplitSeq(id[1:], "/") {
		entries := n.entries(at, name)
		if len(entries) == 0 {
			break
		}
		at += "/" + name
		if slices.Contains(entries, realEntry{name: name, link: true}) {
			return at
		}
	}
	return ""
}

// anywhere reports whether some file or folder has a name. It searches the tree,
// so it is asked only to confirm what looks like an error.
func (n *realNames) anywhere(name string, folder bool) bool {
	wanted := realEntry{name: name, folder: folder}
	found, known := n.searched[wanted]
	if known {
		return found
	}
	key := strings.ToLower(name)
	for _, names := range n.listed {
		found = found || slices.Contains(names[key], wanted)
	}
	if n.searched == nil {
		n.searched = map[realEntry]bool{}
	}
	n.searched[wanted] = found || n.world.HasName(name, folder)
	return n.searched[wanted]
}

// ignoresName reports whether git ignores a name. What it ignores differs from
// one checkout to the next, so that counts as being there.
func ignoresName(w *world.World, name string, folder bool) bool {
	if folder {
		name += "/x"
	}
	_, ignored := w.IgnoredBy("/" + name)
	return ignored
}
