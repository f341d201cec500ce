package wasi

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/samyfodil/wazy/sys"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// fileSystem is the world as a guest sees it. This file opens and looks; change.go has the rest.
type fileSystem struct {
	rules *rules
	// linked holds the files whose other hard links are all the guest's own.
	linked map[inode]bool
}

type inode struct{ device, number uint64 }

func (f *fileSystem) stat(name string, follow bool) (sys.Stat_t, sys.Errno) {
	p, e := f.find(name, follow || strings.HasSuffix(name, "/"))
	if e != 0 {
		return sys.Stat_t{}, e
	}
	defer p.close()
	return sys.NewStat_t(p.info), 0
}

func (f *fileSystem) Readlink(name string) (string, sys.Errno) {
	p, e := f.find(name, false)
	if e != 0 {
		return "", e
	}
	defer p.close()
	if p.kind() != gate.Link {
		return "", sys.EINVAL
	}
	target, err := p.parent.Readlink(p.name)
	if filepath.IsAbs(target) {
		target, _ = f.rules.judge().ID(target) // the host's paths mean nothing inside
	}
	return filepath.ToSlash(target), sys.UnwrapOSError(err)
}

func (f *fileSystem) OpenFile(name string, flag sys.Oflag) (sys.File, sys.Errno) {
	has := func(bits sys.Oflag) bool { return flag&bits != 0 }
	exclusive := has(sys.O_CREAT) && has(sys.O_EXCL)
	p, e := f.locate(name, !has(sys.O_NOFOLLOW) && !exclusive)
	if e != 0 {
		return nil, e
	}
	defer p.close()
	reads, writes, shown := !has(sys.O_WRONLY), has(sys.O_WRONLY|sys.O_RDWR), f.shows(p)
	// O_TRUNC changes a file also where it is opened only for reading.
	changes := writes || has(sys.O_TRUNC) || !shown
	switch {
	case !shown && (!has(sys.O_CREAT) || strings.HasSuffix(name, "/")):
		return nil, sys.ENOENT
	case !shown:
	case exclusive:
		return nil, sys.EEXIST
	case p.kind() == gate.Link:
		return nil, sys.ELOOP
	case p.kind() == gate.Folder && changes:
		return nil, sys.EISDIR
	case p.kind() == gate.Folder:
		return &openFolder{handle: handle{f, p.named, sys.NewStat_t(p.info)}}, 0
	case has(sys.O_DIRECTORY):
		return nil, sys.ENOTDIR
	}

	file := &openFile{reads: reads, writes: writes, appends: has(sys.O_APPEND)}
	if changes {
		file.needs = p.needs(checker.Write, gate.Regular)
	}
	if reads && shown {
		file.needs = append(file.needs, p.needs(checker.Read, gate.Regular)...)
	}
	if (shown && changes && !f.alone(p)) || !f.rules.permit(file.needs...) || (!shown && p.info != nil) {
		return nil, sys.EACCES
	}
	// Also a file that is opened for appending can be cut short later.
	if shown && changes && !f.rules.keep(p.id, gate.Overwritten) {
		return nil, sys.EACCES
	}
	if e := file.open(p, flag, changes); e != 0 {
		return nil, e
	}
	if p.info == nil {
		f.rules.run.Created(p.id)
	}
	file.files, file.id = f, p.named
	// What it may do is judged again once the task has gained a class, other than by this opening.
	file.judgedIn, _ = f.rules.view() // a failure shows at the first use
	return file, 0
}

// alone says whether a change to a file stays with the names that were judged.
func (f *fileSystem) alone(p *place) bool {
	st := sys.NewStat_t(p.info)
	return st.Nlink <= 1 || f.linked[inode{st.Dev, st.Ino}] ||
		f.rules.refuse(checker.Write, p.id, "it has other hard links, which would change with it; replace it by a rename")
}

func (o *openFile) open(p *place, flag sys.Oflag, changes bool) sys.Errno {
	flags := os.O_RDONLY
	if changes && o.reads {
		flags = os.O_RDWR
	} else if changes {
		flags = os.O_WRONLY
	}
	o.atomicAppend = o.appends
	if o.appends {
		flags |= os.O_APPEND
	}
	if flag&(sys.O_SYNC|sys.O_DSYNC|sys.O_RSYNC) != 0 {
		flags |= os.O_SYNC
	}
	var err error
	switch {
	case p.parent == nil:
		return sys.ENOENT
	case p.info == nil:
		o.file, err = p.parent.OpenFile(p.name, flags|os.O_CREATE|os.O_EXCL, 0o666)
	default:
		// It is emptied only once it is known to be the file that was judged.
		if o.file, err = p.openSame(flags); err == nil && flag&sys.O_TRUNC != 0 {
			if err = o.file.Truncate(0); err != nil {
				_ = o.file.Close() // the first error tells more
			}
		}
	}
	return sys.UnwrapOSError(err)
}

// list returns what the guest can see in a folder, by name.
func (f *fileSystem) list(id string) ([]sys.Dirent, sys.Errno) {
	p, e := f.find(id+"/", true)
	if e != 0 {
		return nil, e
	}
	defer p.close()
	entries, err := p.entries()
	if err != nil {
		return nil, sys.UnwrapOSError(err)
	}
	var list []sys.Dirent
	add := func(name string, info fs.FileInfo) {
		if f.shows(&place{named: path.Join(p.named, name), id: path.Join(p.id, name), info: info}) {
			list = append(list, sys.Dirent{Name: name, Type: info.Mode().Type(), Ino: sys.NewStat_t(info).Ino})
		}
	}
	mounts := slices.Compact(slices.Sorted(slices.Values(f.mountsIn(p.id))))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !slices.Contains(mounts, entry.Name()) {
			add(entry.Name(), info)
		}
	}
	for _, name := range mounts {
		if mount, e := f.find(path.Join(p.id, name), false); e == 0 {
			mount.close()
			add(name, mount.info)
		}
	}
	slices.SortFunc(list, func(a, b sys.Dirent) int { return strings.Compare(a.Name, b.Name) })
	return list, 0
}
