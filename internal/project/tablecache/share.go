package tablecache

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/umwelt-policy/umwelt/checker"
)

// This file keeps work from being done twice: a cache file is decoded once in a process,
// and a table is compiled by one process while the others wait for it.

// maxDecoded is how many cache files a process keeps decoded.
const maxDecoded = 8

// contents is a cache file, decoded.
type contents struct {
	file   os.FileInfo
	head   header
	offers []byte
	table  *checker.Table
}

// decoded holds contents by their paths. Whether a table is current is asked anew each time.
var decoded struct {
	sync.Mutex
	files map[string]*contents
}

// isUnchanged relies on a cache file being replaced, and never written over.
func isUnchanged(was, is os.FileInfo) bool {
	return was != nil && os.SameFile(was, is) && was.Size() == is.Size() && was.ModTime().Equal(is.ModTime())
}

// read loads the cache file. One that is missing, damaged or of another version is compiled anew.
func (s *Source) read() bool {
	c := decode(s.file)
	if c == nil {
		return false
	}
	s.head, s.offers, s.table, s.inputs, s.cached = c.head, c.offers, c.table, nil, c.file
	s.head.TreeFiles = slices.Clone(c.head.TreeFiles)
	return true
}

func decode(path string) *contents {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close() //nolint:errcheck // it is only read
	c := new(contents)
	if c.file, err = f.Stat(); err != nil || c.file.Size() > 2*checker.MaxSize-1 {
		return nil
	}
	decoded.Lock()
	defer decoded.Unlock()
	if known := decoded.files[path]; known != nil && isUnchanged(known.file, c.file) {
		return known
	}
	data := make([]byte, c.file.Size())
	_, err = io.ReadFull(f, data)
	parts := bytes.SplitN(data, []byte("\n"), 3)
	if err != nil || len(parts) < 3 || json.Unmarshal(parts[0], &c.head) != nil || c.head.Version != cacheVersion {
		return nil
	}
	c.offers = bytes.Clone(parts[1])
	if c.table, err = checker.Load(parts[2]); err != nil {
		return nil
	}
	if decoded.files == nil || len(decoded.files) >= maxDecoded {
		decoded.files = map[string]*contents{}
	}
	decoded.files[path] = c
	return c
}

// compiling counts this process's compilations, and awaiting those of other processes that it waits for.
var compiling, awaiting atomic.Int32

// Busy says whether this process is now compiling a table, and whether it is waiting for another to.
func Busy() (compiles, waits bool) { return compiling.Load() > 0, awaiting.Load() > 0 }

// compileOnce compiles the table, unless another process does so first. isEnough says
// whether what that one has left will do.
func (s *Source) compileOnce(walk bool, isEnough func(theirs *Source) bool) (isOwn bool, err error) {
	if err := os.MkdirAll(filepath.Dir(s.file), 0o700); err != nil {
		return false, cannotKeep(err)
	}
	awaiting.Add(1)
	unlock, err := lockedfile.MutexAt(s.file + ".lock").Lock()
	awaiting.Add(-1)
	// On a disk without locks each process compiles for itself.
	if err == nil {
		defer unlock()
	}
	if now, err := os.Stat(s.file); err == nil && !isUnchanged(s.cached, now) {
		theirs := *s
		theirs.checked = map[string]bool{}
		if theirs.read() && theirs.isFresh(s.head.Program) && isEnough(&theirs) {
			*s = theirs
			return false, nil
		}
	}
	compiling.Add(1)
	defer compiling.Add(-1)
	return true, s.compile(walk)
}

// isFresh says whether a table that has been read is this build's, and current for every call.
func (s *Source) isFresh(program string) bool {
	return !s.takeNewFiles() && s.head.Program == program && s.current()
}

func cannotKeep(err error) error {
	return fmt.Errorf("cannot keep the compiled table: %w; give a folder that can be written with --state", err)
}
