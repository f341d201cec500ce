//go:build linux

package stage

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Item is what is to stand at a path.
type Item struct {
	Stamp
	// Host is the file whose bytes it has, unless it has Data.
	Host string
	Data []byte
	// Target is where a link leads.
	Target string
}

// Source decides what the sandbox holds. Paths are absolute and free of links.
type Source interface {
	// Find returns what is to stand at a path now.
	Find(path string) (Item, bool)
	// Names returns the names worth trying in a folder.
	Names(path string) []string
	// Mounted says that the path is the host's own, read-only, and not in the stage.
	Mounted(path string) bool
}

// An entry is something that was put in the stage.
type entry struct {
	Item
	copy Stamp
	// hollow: only the size and the times are there.
	hollow bool
	// touched: a process may have changed it, so it no longer follows the host.
	touched bool
	// unseen: the host changed it during the run, and no process has read it since.
	unseen bool
	moved  bool
	pinned bool
}

// Stage is not safe for concurrent use.
type Stage struct {
	disk    disk
	spare   string
	source  Source
	entries map[string]*entry
	// links remembers the mounted paths: "" for what is no link.
	links map[string]string
	// settled holds the new files that were refused, so each is reported once.
	settled map[string]Stamp
	// unlinked holds the versions that have lost a name to Apply, which moves the change time of their other names.
	unlinked map[Stamp]bool
	since    time.Time
}

// New makes a stage in the empty folder root. Spare is a free name on the same
// file system, outside it.
func New(root, spare string, source Source) (*Stage, error) {
	fd, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: root, Err: err}
	}
	return &Stage{
		disk: disk(fd), spare: spare, source: source, since: time.Now(),
		entries: map[string]*entry{"/": {Item: Item{Stamp: Stamp{Kind: Folder}}, pinned: true}},
		links:   map[string]string{}, settled: map[string]Stamp{}, unlinked: map[Stamp]bool{},
	}, nil
}

// Close releases the folder and leaves its files.
func (s *Stage) Close() error { return unix.Close(int(s.disk)) }

// Pin makes a folder and its parents, which are there whatever the source says.
func (s *Stage) Pin(name string) error {
	if s.entries[name] != nil {
		return nil
	}
	if err := s.Pin(path.Dir(name)); err != nil {
		return err
	}
	if err := s.disk.in(name, func(dir int, base string) error { return unix.Mkdirat(dir, base, 0o755) }); err != nil && !errors.Is(err, unix.EEXIST) {
		return &os.PathError{Op: "staging", Path: name, Err: err}
	}
	s.entries[name] = &entry{Item: Item{Stamp: Stamp{Kind: Folder}}, pinned: true}
	return nil
}

// Strip removes the files that were put beneath a read-only folder, and says
// whether only pinned folders are left.
func (s *Stage) Strip(dir string) bool {
	for name, e := range s.entries {
		if !e.pinned && strings.HasPrefix(name, dir+"/") && s.remove(name, 0) != nil {
			return false
		}
	}
	return true
}

// Pinned says whether a folder was made by [Stage.Pin].
func (s *Stage) Pinned(name string) bool { return s.entries[name] != nil && s.entries[name].pinned }

// Original returns the kind of what the source put at a path.
func (s *Stage) Original(name string) Kind {
	if e := s.entries[name]; e != nil {
		return e.Kind
	}
	return Missing
}

// Holds says that a file, named by a link in /proc, is the unchanged one that the source put at a path.
func (s *Stage) Holds(name, link string) bool {
	fd, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	now, err := stampOf(fd)
	e := s.entries[name]
	return err == nil && e != nil && !e.touched && now == e.copy
}

func (s *Stage) unchanged(name string, e *entry) bool {
	now, _, _ := s.disk.look(name)
	return now == e.copy
}

// lookup brings one path up to date. A folder that is only passed through is trusted.
func (s *Stage) lookup(name string, last bool) (Kind, string, error) {
	e := s.entries[name]
	if e != nil && !e.touched && e.Kind == Folder && (e.pinned || !last) {
		return Folder, "", nil
	}
	if e == nil || !e.touched {
		item, found := s.source.Find(name)
		if e != nil && found && (e.Stamp == item.Stamp || e.Kind == Folder && item.Kind == Folder) {
			return e.Kind, e.Target, nil
		}
		if err := s.refresh(name, e, item, found); err != nil {
			return Missing, "", err
		}
		if e := s.entries[name]; e != nil && !e.touched {
			return e.Kind, e.Target, nil
		}
	}
	now, target, err := s.disk.look(name)
	return now.Kind, target, err
}

// refresh replaces an entry, if there is one, with what the source has now.
func (s *Stage) refresh(name string, old *entry, item Item, found bool) error {
	switch {
	case old == nil:
	case old.Kind == Folder:
		if err := s.List(name); err != nil {
			return err
		}
		if s.remove(name, unix.AT_REMOVEDIR) != nil {
			return nil //nolint:nilerr // it holds the processes' own files, so it stays
		}
	case !s.unchanged(name, old):
		old.touched = true
		return nil
	case found && item.Kind == File && old.Kind == File && !old.hollow:
		return s.replace(name, item)
	default:
		if err := s.remove(name, 0); err != nil {
			return err
		}
	}
	if !found {
		return nil
	}
	err := s.create(name, item)
	if errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil // a process has put its own file there
	}
	return err
}

func (s *Stage) remove(name string, flags int) error {
	err := s.disk.in(name, func(dir int, base string) error { return unix.Unlinkat(dir, base, flags) })
	if err == nil {
		delete(s.entries, name)
	}
	return err
}

func (s *Stage) create(name string, item Item) (err error) {
	e := &entry{Item: item, unseen: item.Kind != Folder && item.changed.Nano() > s.since.UnixNano()}
	switch item.Kind {
	case Folder:
		err = s.disk.mkdir(name, item.Perm)
	case Link:
		if err = s.disk.in(name, func(dir int, base string) error { return unix.Symlinkat(item.Target, dir, base) }); err == nil {
			e.copy, _, err = s.disk.look(name)
		}
	default:
		err = s.createFile(name, e)
	}
	if err == nil {
		s.entries[name] = e
	}
	return err
}

func (s *Stage) createFile(name string, e *entry) error {
	// A child forked while the file is open for writing would make it unrunnable.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := s.disk.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if e.Data != nil {
		e.Size = int64(len(e.Data))
	}
	if e.hollow, err = true, unix.Ftruncate(fd, e.Size); err == nil {
		err = e.finish(fd)
	}
	if err != nil {
		_ = s.remove(name, 0)
	}
	return err
}

// finish gives the copy the original's mode and time.
func (e *entry) finish(fd int) (err error) {
	if err = errors.Join(unix.Fchmod(fd, e.Perm), setModified(fd, e.modified)); err == nil {
		e.copy, err = stampOf(fd)
	}
	return err
}

// load writes the original's bytes into an empty or hollow file.
func (e *entry) load(to *os.File) error {
	if e.Data != nil {
		if _, err := to.Write(e.Data); err != nil {
			return err
		}
		return e.finish(int(to.Fd()))
	}
	from, stamp, err := host.file(e.Host, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := Copy(to, from); err != nil {
		return err
	}
	e.Stamp = stamp
	return e.finish(int(to.Fd()))
}

// replace swaps in a full copy, since a process may be on its way to open the old one.
func (s *Stage) replace(name string, item Item) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	to, err := os.OpenFile(s.spare, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(s.spare)
	defer to.Close()
	e := &entry{Item: item, unseen: true}
	if err := e.load(to); err != nil {
		return err
	}
	if err := s.disk.in(name, func(dir int, base string) error { return unix.Renameat(unix.AT_FDCWD, s.spare, dir, base) }); err != nil {
		return err
	}
	s.entries[name] = e
	e.copy, err = stampOf(int(to.Fd()))
	return err
}

// Fill gives a file its bytes. Read says that a process is going to see them.
func (s *Stage) Fill(name string, read bool) error {
	e := s.entries[name]
	if e == nil {
		return nil
	}
	e.unseen = e.unseen && (!read || e.touched)
	if !e.hollow {
		return nil
	}
	if now, _, err := s.disk.look(name); err != nil {
		return err
	} else if now != e.copy {
		e.hollow, e.touched = false, true // a process has put its own file there
		return nil
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	to, err := s.force(name, unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer to.Close()
	if err := e.load(to); err != nil {
		_ = e.finish(int(to.Fd())) // so that it still counts as hollow, and not as a change
		return err
	}
	e.hollow = false
	return nil
}

// force opens a file of the stage even if its mode shuts out its owner.
func (s *Stage) force(name string, flags int) (*os.File, error) {
	f, _, err := s.disk.file(name, flags)
	if errors.Is(err, unix.EACCES) {
		err = s.unlocked(name, func() (err error) {
			f, _, err = s.disk.file(name, flags)
			return err
		})
	}
	return f, err
}

// unlocked runs f while the owner has every right to a file or folder.
func (s *Stage) unlocked(name string, f func() error) error {
	fd, err := s.disk.open(name, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	stamp, err := stampOf(fd)
	if err != nil || stamp.Kind != File && stamp.Kind != Folder {
		return errors.Join(err, unix.EACCES)
	}
	if err := unix.Chmod(fdPath(fd), stamp.Perm|0o700); err != nil {
		return err
	}
	if stamp.Kind == File {
		defer unix.Chmod(fdPath(fd), stamp.Perm) //nolint:errcheck // it has just worked
	}
	return f()
}

// Open opens a file of the stage for reading.
func (s *Stage) Open(name string) (*os.File, error) { return s.force(name, unix.O_RDONLY) }

// List brings all the names in a folder up to date.
func (s *Stage) List(name string) error {
	names := s.source.Names(name)
	if own, err := s.disk.names(name); err == nil {
		names = append(names, slices.DeleteFunc(own, func(base string) bool { return s.entries[path.Join(name, base)] == nil })...)
	}
	slices.Sort(names)
	for _, base := range slices.Compact(names) {
		if _, _, err := s.lookup(path.Join(name, base), true); err != nil {
			return err
		}
	}
	return nil
}

// Touch notes that a process is about to change a path.
func (s *Stage) Touch(name string) {
	if e := s.entries[name]; e != nil && !e.pinned {
		e.touched = true
	}
}

// Carry readies a file or a whole folder to be renamed: what is not there by
// then would be left behind. It stops if movable refuses one of the source's files.
func (s *Stage) Carry(name string, movable func(name string, kind Kind) error) error {
	var all []string
	var gather func(name string) error
	gather = func(name string) error {
		now, _, err := s.disk.look(name)
		if err != nil {
			return err
		}
		all = append(all, name)
		if now.Kind != Folder {
			if s.entries[name] == nil {
				return nil
			}
			return movable(name, now.Kind)
		}
		if err := s.List(name); err != nil {
			return err
		}
		names, err := s.disk.names(name)
		for i := 0; i < len(names) && err == nil; i++ {
			err = gather(path.Join(name, names[i]))
		}
		return err
	}
	if err := gather(name); err != nil {
		return err
	}
	for _, name := range all {
		if err := s.Fill(name, true); err != nil {
			return err
		}
		if e := s.entries[name]; e != nil {
			e.touched, e.moved = true, true
		}
	}
	return nil
}
