// Package walk lists a tree in parallel, from folder entries alone. It follows
// no link and calls lstat on nothing.
package walk

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// Kind is the type of an entry.
type Kind uint8

// File stands for all that is neither a folder nor a symbolic link.
const (
	File Kind = iota
	Folder
	Link
)

// Entry is one name in a folder.
type Entry struct {
	Name string
	// Dir is a folder's content, or nil if it was not entered.
	Dir  *Dir
	Kind Kind
	// Ignored is for the visitor to set.
	Ignored bool
}

// Dir is a folder's content, sorted so that the paths of a depth-first
// traversal are in byte order.
type Dir struct {
	Entries []Entry
	// Err says why the folder could not be listed.
	Err error
}

// Visitor sees each folder once it is listed, and calls enter for each of its
// subfolders that should be listed too. Path is "" for the top, else like
// "/src/auth". Visitors run concurrently.
type Visitor[State any] func(path string, dir *Dir, state State, enter func(*Entry, State))

// Tree lists the folder top, and those beneath it that the visitor enters.
func Tree[State any](top string, state State, visit Visitor[State]) *Dir {
	var group sync.WaitGroup
	spare := make(chan struct{}, 2*runtime.GOMAXPROCS(0))
	var list func(path string, dir *Dir, state State)
	list = func(path string, dir *Dir, state State) {
		dir.Entries, dir.Err = read(top + filepath.FromSlash(path))
		slices.SortFunc(dir.Entries, compare)
		visit(path, dir, state, func(e *Entry, state State) {
			e.Dir = &Dir{}
			select {
			case spare <- struct{}{}:
				group.Go(func() {
					list(path+"/"+e.Name, e.Dir, state)
					<-spare
				})
			default:
				list(path+"/"+e.Name, e.Dir, state)
			}
		})
	}
	root := &Dir{}
	list("", root, state)
	group.Wait()
	return root
}

func read(path string) ([]Entry, error) {
	found, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(found))
	for i, e := range found {
		entries[i].Name = e.Name()
		if e.IsDir() {
			entries[i].Kind = Folder
		} else if e.Type()&fs.ModeSymlink != 0 {
			entries[i].Kind = Link
		}
	}
	return entries, nil
}

// compare orders entries as if each folder's name ended in a slash.
func compare(a, b Entry) int {
	n := min(len(a.Name), len(b.Name))
	if c := strings.Compare(a.Name[:n], b.Name[:n]); c != 0 {
		return c
	}
	return a.byteAt(n) - b.byteAt(n)
}

func (e *Entry) byteAt(i int) int {
	switch {
	case i < len(e.Name):
		return int(e.Name[i])
	case e.Kind == Folder:
		return '/'
	}
	return -1
}
