//go:build linux

package stage

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrConflict says that the host's file is no longer the one that was changed.
var ErrConflict = errors.New("it was changed outside the sandbox during the run")

// Apply makes a change on the host, at the same path. It follows no link, replaces
// a file in one step where it can, and leaves the file's other hard links as they were.
func (s *Stage) Apply(c Change) error {
	e := s.entries[c.Path]
	if e != nil && !c.Delete && e.Kind != c.Kind {
		return unix.EEXIST // what stood there was not deleted
	}
	onHost, target, err := host.look(c.Path)
	if err != nil {
		return err
	}
	var base Stamp
	if e != nil {
		base = e.Stamp
	}
	switch {
	case c.ModeOnly:
		e.Perm = c.now.Perm
		return host.setFolderMode(c.Path, c.now.Perm)
	case c.Delete && onHost.Kind == Missing:
	case c.Delete && c.Kind == Folder:
		err = host.in(c.Path, func(dir int, name string) error { return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) })
		if errors.Is(err, unix.ENOTEMPTY) {
			err = nil // it holds hidden files, or ones that were not deleted
		}
	case c.Kind == Folder:
		return s.makeFolders(c.Path)
	case !c.Delete && onHost.Kind == Folder:
		return errors.New("a folder stands there, with files that the command could not see or remove")
	case e != nil && e.unseen, onHost != base && (!s.unlinked[base] || onHost.moved() != base.moved()):
		if c.Delete || onHost.Kind != c.Kind || target != c.Target || c.Kind == File && !s.matchesHost(c.Path, c.now) {
			return ErrConflict
		}
	case c.Delete:
		err = host.in(c.Path, func(dir int, name string) error { return deleteIf(dir, name, base) })
	default:
		if err = s.makeFolders(path.Dir(c.Path)); err == nil {
			onHost, err = s.write(c, base)
		}
		if (errors.Is(err, os.ErrPermission) || errors.Is(err, unix.EBUSY)) && c.Kind == File && base.Kind == File {
			onHost, err = s.overwrite(c, base)
		}
	}
	if err != nil {
		return err
	}
	s.unlinked[base] = true
	if delete(s.entries, c.Path); !c.Delete {
		onHost.Kind = c.Kind
		e := &entry{Item: Item{Stamp: onHost, Host: c.Path, Target: c.Target}, touched: true}
		s.entries[c.Path] = e
		s.follow(c.Path, e, c.now)
	}
	return nil
}

func (s *Stage) makeFolders(name string) error {
	onHost, _, err := host.look(name)
	if err != nil {
		return err
	}
	staged, _, err := s.disk.look(name)
	switch {
	case err != nil:
		return err
	case onHost.Kind == Missing:
		if err := s.makeFolders(path.Dir(name)); err != nil {
			return err
		}
		if err := host.mkdir(name, staged.Perm); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
	case onHost.Kind != Folder:
		return ErrConflict
	}
	if s.entries[name] == nil {
		s.entries[name] = &entry{Item: Item{Stamp: Stamp{Kind: Folder, Perm: staged.Perm}}}
	}
	return nil
}

func spareName() string { return ".umwelt-" + rand.Text()[:12] }

// write returns the stamp of the host's new file.
func (s *Stage) write(c Change, base Stamp) (written Stamp, err error) {
	err = host.in(c.Path, func(dir int, name string) error {
		spare := spareName()
		var err error
		if c.Kind == Link {
			err = unix.Symlinkat(c.Target, dir, spare)
		} else {
			err = s.copyOut(c, dir, spare, base)
		}
		if err == nil {
			written, _, err = disk(dir).look("/" + spare)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, spare, 0)
			return err
		}
		if err := replaceIf(dir, spare, name, base); err != nil {
			return err
		}
		if now, _, _ := disk(dir).look("/" + name); now.moved() == written.moved() {
			written = now
		}
		return nil
	})
	return written, err
}

// overwrite writes in place a file that cannot be replaced: its folder is closed
// to this user, or it is a mount point.
func (s *Stage) overwrite(c Change, base Stamp) (Stamp, error) {
	to, now, err := host.file(c.Path, unix.O_WRONLY)
	if err != nil {
		return now, err
	}
	defer to.Close()
	fd := int(to.Fd())
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Nlink != 1 {
		return now, errors.New("it cannot be replaced, and a write in place would change its other hard links")
	}
	if now.moved() != base.moved() {
		return now, ErrConflict
	}
	from, err := s.Open(c.Path)
	if err != nil {
		return now, err
	}
	defer from.Close()
	size, err := io.Copy(to, from)
	if err != nil {
		return now, err
	}
	if err := to.Truncate(size); err != nil {
		return now, err
	}
	_, _ = unix.Fchmod(fd, c.now.Perm), setModified(fd, c.now.modified) // only its owner may
	return stampOf(fd)
}

func (s *Stage) copyOut(c Change, dir int, spare string, base Stamp) error {
	fd, err := disk(dir).open("/"+spare, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	to := os.NewFile(uintptr(fd), spare)
	defer to.Close()
	if err := s.copyTo(to, c.Path); err != nil {
		return err
	}
	old := c.movedFrom
	if base.Kind == File {
		old = cmp.Or(old, c.Path)
	}
	if old != "" {
		inherit(fd, old)
		// The old bytes are about to go, so a crash must not leave an empty file.
		if err := to.Sync(); err != nil {
			return err
		}
	}
	// A file system without modes or times still takes the bytes.
	_, _ = unix.Fchmod(fd, c.now.Perm), setModified(fd, c.now.modified)
	return to.Close()
}

func (s *Stage) copyTo(to *os.File, name string) error {
	from, err := s.Open(name)
	if err != nil {
		return err
	}
	defer from.Close()
	return Copy(to, from)
}

// inherit gives a new file the owner, access lists and user attributes of the
// one that it replaces, as far as this user may.
func inherit(fd int, name string) {
	old, _, err := host.file(name, unix.O_RDONLY)
	if err != nil {
		return
	}
	defer old.Close()
	var st unix.Stat_t
	if unix.Fstat(int(old.Fd()), &st) == nil && unix.Fchown(fd, int(st.Uid), int(st.Gid)) != nil {
		_ = unix.Fchown(fd, -1, int(st.Gid))
	}
	buf := make([]byte, 64<<10)
	n, _ := unix.Flistxattr(int(old.Fd()), buf)
	for key := range strings.SplitSeq(string(buf[:max(n, 0)]), "\x00") {
		if strings.HasPrefix(key, "user.") || key == "system.posix_acl_access" {
			if n, err := unix.Fgetxattr(int(old.Fd()), key, buf); err == nil {
				_ = unix.Fsetxattr(fd, key, buf[:n], 0)
			}
		}
	}
}

// replaceIf puts spare in the place of name if that is still the version base.
// It swaps first and looks afterwards, so no edit slips in between the two.
func replaceIf(dir int, spare, name string, base Stamp) error {
	defer unix.Unlinkat(dir, spare, 0) //nolint:errcheck // after a plain rename it is gone
	how := uint(unix.RENAME_EXCHANGE)
	if base.Kind == Missing {
		how = unix.RENAME_NOREPLACE
	}
	switch err := unix.Renameat2(dir, spare, dir, name, how); {
	case errors.Is(err, unix.EINVAL): // NFS and others have only the plain rename
		if !still(dir, name, base) {
			return ErrConflict
		}
		return unix.Renameat(dir, spare, dir, name)
	case errors.Is(err, unix.EEXIST) || errors.Is(err, unix.ENOENT):
		return ErrConflict
	case err != nil || base.Kind == Missing || still(dir, spare, base):
		return err
	}
	return errors.Join(ErrConflict, unix.Renameat(dir, spare, dir, name))
}

// deleteIf deletes name if it is still the version base.
func deleteIf(dir int, name string, base Stamp) error {
	spare := spareName()
	if err := unix.Renameat(dir, name, dir, spare); err != nil {
		return err
	}
	if still(dir, spare, base) {
		return unix.Unlinkat(dir, spare, 0)
	}
	return errors.Join(ErrConflict, unix.Renameat(dir, spare, dir, name))
}

func still(dir int, name string, base Stamp) bool {
	now, _, err := disk(dir).look("/" + name)
	return err == nil && now.moved() == base.moved()
}

// Keep saves what a change wrote, at a path in a folder that only umwelt
// writes to. A link is saved as a text file that holds its target.
func (s *Stage) Keep(c Change, at string) error {
	if err := os.MkdirAll(filepath.Dir(at), 0o700); err != nil {
		return err
	}
	to, err := os.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, os.FileMode(c.now.Perm|0o600))
	if err != nil {
		return err
	}
	if c.Kind == Link {
		_, err = to.WriteString(c.Target + "\n")
	} else {
		err = s.copyTo(to, c.Path)
	}
	return errors.Join(err, to.Close())
}
