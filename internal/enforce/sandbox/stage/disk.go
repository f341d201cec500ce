//go:build linux

package stage

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Kind is a kind of file.
type Kind uint8

// The kinds. Devices, pipes and sockets are Special, and never cross over.
const (
	Missing Kind = iota
	File
	Folder
	Link
	Special
)

// Stamp tells one version of a file from another.
type Stamp struct {
	Kind              Kind
	Perm              uint32
	Size              int64
	inode             uint64
	modified, changed unix.Timespec
}

func stampOf(fd int) (Stamp, error) {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return Stamp{}, err
	}
	s := Stamp{Kind: Special, Perm: st.Mode & 0o777, Size: st.Size, inode: st.Ino, modified: st.Mtim, changed: st.Ctim}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		s.Kind = File
	case unix.S_IFLNK:
		s.Kind = Link
	case unix.S_IFDIR:
		s = Stamp{Kind: Folder, Perm: st.Mode & (0o777 | unix.S_ISVTX), modified: s.modified}
	}
	return s, nil
}

// moved returns the stamp without the time that a rename or a new link changes.
func (s Stamp) moved() Stamp {
	s.changed = unix.Timespec{}
	return s
}

// A disk opens absolute paths, free of links, beneath an open folder.
type disk int

const host = disk(unix.AT_FDCWD)

func (d disk) open(name string, flags int, perm uint32) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NOFOLLOW), Mode: uint64(perm), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if d != host {
		name, how.Resolve = "."+name, how.Resolve|unix.RESOLVE_BENEATH
	}
	for {
		fd, err := unix.Openat2(int(d), name, &how)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// look returns a file's stamp and, for a link, its target.
func (d disk) look(name string) (Stamp, string, error) {
	fd, err := d.open(name, unix.O_PATH, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return Stamp{}, "", nil
	} else if err != nil {
		return Stamp{}, "", err
	}
	defer unix.Close(fd)
	s, err := stampOf(fd)
	if s.Kind != Link {
		return s, "", err
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	return s, string(target[:max(n, 0)]), err
}

// in runs f with the folder of a path open.
func (d disk) in(name string, f func(dir int, base string) error) error {
	dir, err := d.open(path.Dir(name), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return f(dir, path.Base(name))
}

// file opens a regular file. It does not wait on a pipe that took its place.
func (d disk) file(name string, flags int) (*os.File, Stamp, error) {
	fd, err := d.open(name, flags|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, Stamp{}, err
	}
	s, err := stampOf(fd)
	if err == nil && s.Kind != File {
		err = unix.ENOENT
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, s, err
	}
	return os.NewFile(uintptr(fd), name), s, nil
}

func (d disk) names(name string) ([]string, error) {
	fd, err := d.open(name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	return dir.Readdirnames(-1)
}

// mkdir makes a folder with a mode, whatever the umask.
func (d disk) mkdir(name string, perm uint32) error {
	if err := d.in(name, func(dir int, base string) error { return unix.Mkdirat(dir, base, perm|0o700) }); err != nil {
		return err
	}
	_ = d.setFolderMode(name, perm) // a file system without modes still takes the folder
	return nil
}

// setFolderMode keeps the set-id bits, and the owner's rights, without which nothing could be put there.
func (d disk) setFolderMode(name string, perm uint32) error {
	fd, err := d.open(name, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Mode&0o1777 == perm|0o700 {
		return err
	}
	return unix.Chmod(fdPath(fd), st.Mode&0o6000|perm|0o700)
}

// Copy gives a file that holds no data the bytes and the holes of another. Both stand at their start.
func Copy(to, from *os.File) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(from.Fd()), &st); err != nil {
		return err
	}
	if st.Blocks*512 >= st.Size {
		size, err := io.Copy(to, from)
		return errors.Join(err, to.Truncate(size))
	}
	for end := int64(0); ; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return to.Truncate(st.Size)
		} else if err == nil {
			end, err = from.Seek(start, unix.SEEK_HOLE)
		}
		if err == nil {
			_, err = io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start))
		}
		if err != nil {
			return err
		}
	}
}

// Stat returns a file of the host, if its path is free of links up to its name.
func Stat(name string) (Item, bool) {
	s, target, err := host.look(name)
	return Item{Stamp: s, Host: name, Target: target}, err == nil && s.Kind != Missing && s.Kind != Special
}

// Names lists a folder of the host whose path is free of links.
func Names(name string) []string {
	names, _ := host.names(name) // what the user cannot list, the sandbox does not list
	return names
}

func setModified(fd int, when unix.Timespec) error {
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, when}
	return unix.UtimesNanoAt(fd, "", times, unix.AT_EMPTY_PATH)
}

// SameBytes says whether two readers hold the same bytes.
func SameBytes(a, b io.Reader) bool {
	x, y := make([]byte, 32<<10), make([]byte, 32<<10)
	for {
		n, errA := io.ReadFull(a, x)
		m, errB := io.ReadFull(b, y)
		if !bytes.Equal(x[:n], y[:m]) {
			return false
		}
		if errA != nil || errB != nil {
			ended := func(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }
			return ended(errA) && ended(errB)
		}
	}
}

// Discard removes a folder that no process uses any more, whatever its modes.
func Discard(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() {
			_ = os.Chmod(name, 0o700) // RemoveAll reports what still stands
		}
		return nil
	})
	return os.RemoveAll(dir)
}
