package wasi

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/samyfodil/wazy/sys"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A place is where a guest's path leads.
type place struct {
	// named is the id as the guest gave it, and id the one with links resolved.
	named, id string
	// parent is the open folder that holds it under name. It is nil if there is no such folder.
	parent *os.Root
	name   string
	// info is nil if nothing is there.
	info fs.FileInfo
}

func (p *place) close() {
	if p.parent != nil {
		_ = p.parent.Close() // nothing was written through it
	}
}

func (p *place) kind() gate.Kind {
	if p.info == nil {
		return gate.Regular
	}
	return gate.KindOf(p.info.Mode())
}

// needs returns an access to the place under both its ids.
func (p *place) needs(access checker.Access, k gate.Kind) []gate.Need {
	if p.named == p.id {
		return []gate.Need{need(access, k, p.id)}
	}
	return []gate.Need{need(access, k, p.id), need(access, k, p.named)}
}

// locate resolves a path. Close the place afterwards. What lies outside the world does not exist.
func (f *fileSystem) locate(name string, follow bool) (*place, sys.Errno) {
	p := &place{named: path.Clean("/" + name)}
	if _, err := f.rules.view(); err != nil {
		return nil, sys.EIO
	}
	start, last := p.named, ""
	if !follow {
		start, last = path.Dir(p.named), path.Base(p.named)
	}
	host, ok := f.rules.judge().Path(start)
	if ok {
		p.id, ok = f.rules.judge().ID(host)
	}
	if ok {
		p.id = path.Join(p.id, last)
		host, ok = f.rules.judge().Path(p.id)
	}
	if !ok {
		return nil, sys.ENOENT
	}
	p.parent, p.name = f.openParent(host)
	if p.parent != nil {
		p.info, _ = p.parent.Lstat(p.name) // what cannot be seen is not there
	}
	if p.info == nil && len(f.mountsIn(p.id)) > 0 {
		// A folder that only leads to a projection looks like the root, and has no place on the disk.
		p.close()
		p.parent = nil
		p.info, _ = os.Stat(f.rules.judge().Root())
	}
	if strings.HasSuffix(name, "/") && p.info != nil && p.kind() != gate.Folder {
		defer p.close()
		if f.shows(p) {
			return nil, sys.ENOTDIR
		}
		return nil, sys.ENOENT
	}
	return p, 0
}

// find is locate for what must be there, and be visible.
func (f *fileSystem) find(name string, follow bool) (*place, sys.Errno) {
	p, e := f.locate(name, follow)
	if e == 0 && !f.shows(p) {
		p.close()
		return nil, sys.ENOENT
	}
	return p, e
}

func (f *fileSystem) shows(p *place) bool {
	return p.info != nil && f.rules.shows(p.id, p.kind()) && (p.named == p.id || f.rules.shows(p.named, p.kind()))
}

// openParent opens the folder of a path that is free of links. An os.Root would
// follow a link that another process has put on the way since the path was
// judged, so each step is checked to be the folder itself.
func (f *fileSystem) openParent(host string) (*os.Root, string) {
	top, rel := f.area(host)
	dir, err := os.OpenRoot(top)
	if err != nil {
		return nil, ""
	}
	steps := strings.Split(rel, string(filepath.Separator))
	for _, step := range steps[:len(steps)-1] {
		next, err := descend(dir, step)
		if err = errors.Join(err, dir.Close()); err != nil {
			return nil, ""
		}
		dir = next
	}
	return dir, steps[len(steps)-1]
}

func descend(dir *os.Root, name string) (*os.Root, error) {
	before, err := dir.Lstat(name)
	if err != nil || !before.IsDir() {
		return nil, fs.ErrNotExist
	}
	next, err := dir.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	if after, err := next.Stat("."); err != nil || !os.SameFile(before, after) {
		return nil, errors.Join(fs.ErrNotExist, next.Close())
	}
	return next, nil
}

// area splits a path into the world's root or a projection's, and the rest.
func (f *fileSystem) area(host string) (top, rel string) {
	judge := f.rules.judge()
	if rel, ok := worldpath.Rel(judge.Root(), host); ok {
		return judge.Root(), rel
	}
	for _, m := range judge.Table().Mounts() {
		top, _ := judge.Path(m.At)
		if rel, ok := worldpath.Rel(top, host); ok {
			if info, err := os.Stat(top); err == nil && !info.IsDir() {
				return filepath.Split(host)
			}
			return top, rel
		}
	}
	return "", ""
}

// mountsIn returns the names in a folder that are, or lead to, projections.
func (f *fileSystem) mountsIn(id string) []string {
	return worldpath.MountsIn(f.rules.judge().Table().Mounts(), id)
}

// openSame opens what was found at a place, and nothing that has replaced it.
func (p *place) openSame(flags int) (*os.File, error) {
	if p.parent == nil {
		return nil, fs.ErrNotExist
	}
	file, err := p.parent.OpenFile(p.name, flags, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !os.SameFile(info, p.info) {
		_ = file.Close() // it has not been used
		return nil, fs.ErrNotExist
	}
	return file, nil
}

// entries returns all that a folder holds on the disk.
func (p *place) entries() ([]fs.DirEntry, error) {
	if p.parent == nil {
		return nil, nil
	}
	dir, err := p.openSame(os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}
