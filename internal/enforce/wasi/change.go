package wasi

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/samyfodil/wazy/sys"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxMoved is how many files and folders one rename can move.
const maxMoved = 100_000

// fixed says whether a place is the root or a projection, or leads to one, and so cannot be changed.
func (f *fileSystem) fixed(p *place) bool {
	_, rest, mounted := worldpath.MountOf(f.rules.judge().Table().Mounts(), p.id)
	isMount := mounted && rest == ""
	return p.id == "/" || isMount || len(f.mountsIn(p.id)) > 0
}

// create makes something where nothing is. What is hidden there gives the same answer as a denial.
func (f *fileSystem) create(name string, k gate.Kind, act func(*place) sys.Errno) sys.Errno {
	p, e := f.locate(name, false)
	if e != 0 {
		return e
	}
	defer p.close()
	switch {
	case f.shows(p):
		return sys.EEXIST
	case !f.rules.permit(p.needs(checker.Write, k)...) || p.info != nil:
		return sys.EACCES
	case p.parent == nil:
		return sys.ENOENT
	}
	if e := act(p); e != 0 {
		return e
	}
	// A hard link is another name for what was there before.
	if k != gate.Regular {
		f.rules.run.Created(p.id)
	}
	return 0
}

func (f *fileSystem) Mkdir(name string) sys.Errno {
	return f.create(name, gate.Folder, func(p *place) sys.Errno { return sys.UnwrapOSError(p.parent.Mkdir(p.name, 0o777)) })
}

func (f *fileSystem) Symlink(target, name string) sys.Errno {
	return f.create(name, gate.Link, func(p *place) sys.Errno {
		if !f.mayPoint(p.id, target) {
			return sys.EACCES
		}
		return sys.UnwrapOSError(p.parent.Symlink(filepath.FromSlash(target), p.name))
	})
}

// mayPoint says whether a link may stand at an id. Programs outside will follow
// it too, so it must lead to what the guest could read.
func (f *fileSystem) mayPoint(id, target string) bool {
	dir, ok := f.rules.judge().Path(path.Dir(id))
	// After a name, ".." would lead elsewhere once that name became a link.
	steps := strings.Split(filepath.ToSlash(target), "/")
	for len(steps) > 0 && (steps[0] == ".." || steps[0] == ".") {
		steps = steps[1:]
	}
	target = filepath.FromSlash(target)
	if ok && !slices.Contains(steps, "..") && target != "" && !os.IsPathSeparator(target[0]) && filepath.VolumeName(target) == "" {
		if to, ok := f.rules.judge().ID(dir + string(filepath.Separator) + target); ok {
			if p, e := f.locate(to, true); e == 0 {
				defer p.close()
				if f.rules.shows(p.id, p.kind()) {
					return true
				}
			}
		}
	}
	return f.rules.refuse(checker.Write, id, "a link must lead, by a relative path, to something visible in the world")
}

func (f *fileSystem) Link(existing, name string) sys.Errno {
	from, e := f.find(existing, false)
	if e != 0 {
		return e
	}
	defer from.close()
	if from.kind() != gate.Regular {
		return sys.EPERM
	}
	return f.create(name, gate.Regular, func(to *place) sys.Errno {
		// Whoever can change the new name changes the old one.
		if !f.alone(from) || !f.rules.permit(slices.Concat(from.needs(checker.Read, gate.Regular), from.needs(checker.Write, gate.Regular))...) {
			return sys.EACCES
		}
		st := sys.NewStat_t(from.info)
		f.linked[inode{st.Dev, st.Ino}] = true
		f.rules.run.Moving(from.id, to.id)
		return sys.UnwrapOSError(f.link(from, to))
	})
}

func (f *fileSystem) Unlink(name string) sys.Errno { return f.remove(name, false) }
func (f *fileSystem) Rmdir(name string) sys.Errno  { return f.remove(name, true) }

func (f *fileSystem) remove(name string, wantFolder bool) sys.Errno {
	p, e := f.find(name, false)
	if e != 0 {
		return e
	}
	defer p.close()
	switch {
	case wantFolder && p.kind() != gate.Folder:
		return sys.ENOTDIR
	case !wantFolder && p.kind() == gate.Folder:
		return sys.EISDIR
	case f.fixed(p) || !f.rules.permit(p.needs(checker.Delete, p.kind())...) || !f.rules.keep(p.id, gate.Unlinked):
		return sys.EACCES
	}
	return sys.UnwrapOSError(p.parent.Remove(p.name))
}

func (f *fileSystem) Utimens(name string, accessed, modified int64) sys.Errno {
	p, e := f.find(name, true)
	if e != 0 {
		return e
	}
	defer p.close()
	if p.parent == nil || (p.kind() == gate.Regular && !f.alone(p)) || !f.rules.permit(p.needs(checker.Write, p.kind())...) {
		return sys.EACCES
	}
	when := func(nanoseconds int64) time.Time {
		if nanoseconds == sys.UTIME_OMIT {
			return time.Time{}
		}
		return time.Unix(0, nanoseconds)
	}
	return sys.UnwrapOSError(p.parent.Chtimes(p.name, when(accessed), when(modified)))
}

func (f *fileSystem) Rename(oldName, newName string) sys.Errno {
	from, e := f.find(oldName, false)
	if e != 0 {
		return e
	}
	defer from.close()
	to, e := f.locate(newName, false)
	if e != 0 {
		return e
	}
	defer to.close()
	if from.id == to.id {
		return 0
	}
	var needs []gate.Need
	if f.fixed(from) || f.fixed(to) || !f.moving(from, to, &needs) {
		return sys.EACCES
	}
	if to.info != nil && to.kind() != from.kind() {
		needs = append(needs, to.needs(checker.Delete, to.kind())...)
	}
	switch {
	case !f.rules.permit(needs...) || (to.info != nil && !f.shows(to)):
		return sys.EACCES
	case to.parent == nil:
		return sys.ENOENT
	case to.info != nil && !f.rules.keep(to.id, gate.Unlinked):
		return sys.EACCES
	}
	f.rules.run.Moving(from.id, to.id)
	return sys.UnwrapOSError(f.rename(from, to))
}

// moving gathers what a rename needs: all that it moves is read, deleted, and written under a new id.
func (f *fileSystem) moving(from, to *place, needs *[]gate.Need) bool {
	k := from.kind()
	switch {
	case !f.shows(from):
		// The report does not name it, since the guest's caller may read that.
		return f.rules.refuse(checker.Delete, path.Dir(from.id), "the folder holds something hidden")
	case len(*needs) >= 3*maxMoved:
		return f.rules.refuse(checker.Delete, path.Dir(from.id), "one rename can move only so many files; move them in parts")
	}
	*needs = append(*needs, slices.Concat(from.needs(checker.Read, k), from.needs(checker.Delete, k), to.needs(checker.Write, k))...)
	if k == gate.Link {
		target, err := from.parent.Readlink(from.name)
		return err == nil && f.mayPoint(to.id, target)
	} else if k != gate.Folder {
		return true
	}
	entries, err := from.entries()
	return err == nil && !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		child, e := f.locate(path.Join(from.named, entry.Name()), false)
		if e != 0 {
			return true
		}
		defer child.close()
		return !f.moving(child, &place{named: path.Join(to.named, entry.Name()), id: path.Join(to.id, entry.Name())}, needs)
	})
}
