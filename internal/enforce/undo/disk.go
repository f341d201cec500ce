package undo

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// An agent may swap a folder for a link at any moment. So files are reached through
// open folders, and a link on the way is an error. Otherwise a secret could be kept
// under a harmless name, or a file be restored to where the agent cannot write.

var errNoFolder = errors.New("is a link or a file now, and was a folder")

// disk opens folders by their real paths. It holds the last one's chain open, since
// files come folder by folder.
type disk struct {
	paths []string
	open  []*os.Root
}

func (d *disk) close() { d.keepOpen(0) }

func (d *disk) keepOpen(n int) {
	for _, folder := range d.open[n:] {
		closeRead(folder)
	}
	d.paths, d.open = d.paths[:n], d.open[:n]
}

// folder opens the folder at a real path. If create is not nil, it makes one that is missing.
func (d *disk) folder(path string, create func(parent *os.Root, path string) error) (*os.Root, error) {
	for i, held := range d.paths {
		if held == path && d.isStill(i) {
			d.keepOpen(i + 1)
			return d.open[i], nil
		}
	}
	var opened *os.Root
	var err error
	if path == filepath.Dir(path) {
		d.close()
		opened, err = os.OpenRoot(path)
	} else {
		opened, err = d.enter(path, create)
	}
	if err != nil {
		return nil, err
	}
	d.paths, d.open = append(d.paths, path), append(d.open, opened)
	return opened, nil
}

// isStill says that an open folder has not been moved or removed.
func (d *disk) isStill(i int) bool {
	held, err := d.open[i].Lstat(".")
	if err != nil {
		return false
	}
	now, err := os.Lstat(d.paths[i])
	return err == nil && os.SameFile(held, now)
}

func (d *disk) enter(path string, create func(*os.Root, string) error) (*os.Root, error) {
	parent, err := d.folder(filepath.Dir(path), create)
	if errors.Is(err, fs.ErrPermission) {
		// A folder that can only be passed through, as /home may be, is not the agent's to change.
		d.close()
		return openUnlinked(path)
	}
	if err != nil {
		return nil, err
	}
	name := filepath.Base(path)
	info, err := parent.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) && create != nil {
		if err = create(parent, path); err == nil {
			info, err = parent.Lstat(name)
		}
	}
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s %w", path, errNoFolder)
	}
	opened, err := parent.OpenRoot(name)
	return sameFolder(opened, err, info, path)
}

func openUnlinked(path string) (*os.Root, error) {
	realPath, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(realPath, path) {
		return nil, fmt.Errorf("%s %w", path, errNoFolder)
	}
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	opened, err := os.OpenRoot(path)
	return sameFolder(opened, err, info, path)
}

// sameFolder passes on a folder that has just been opened, if it is the one that was looked at.
func sameFolder(opened *os.Root, err error, want fs.FileInfo, path string) (*os.Root, error) {
	if err != nil {
		return nil, err
	}
	if got, err := opened.Lstat("."); err != nil || !os.SameFile(got, want) {
		closeRead(opened)
		return nil, fmt.Errorf("%s %w", path, errNoFolder)
	}
	return opened, nil
}

// found is a file, a link or a folder. It can be used until the disk finds the next.
type found struct {
	fs.FileInfo
	folder *os.Root
}

func (d *disk) find(path string) (found, error) {
	folder, err := d.folder(filepath.Dir(path), nil)
	if err != nil {
		return found{}, err
	}
	info, err := folder.Lstat(filepath.Base(path))
	return found{info, folder}, err
}

var errReplaced = errors.New("it was replaced meanwhile")

func (f found) open() (*os.File, error) {
	// Without waiting, in case a pipe has taken its place.
	file, err := f.folder.OpenFile(f.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !os.SameFile(info, f.FileInfo) {
		closeRead(file)
		return nil, errReplaced
	}
	return file, nil
}

// closeRead closes what was only read, where a failure loses nothing.
func closeRead(file io.Closer) { _ = file.Close() }
