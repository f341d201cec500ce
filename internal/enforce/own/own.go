// Package own remembers which files a task has made, for `:own`. Call [Open].
//
// A file is known by its identity on the disk and not by its path. So the task's
// file stays its own when it is renamed, while one that is put in its place is not.
// Every process of a task appends to one file in the state folder. Nothing there
// is synced, since a lost entry only makes a file somebody else's.
package own

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	// maxIdle is how long the record of a task that makes nothing more is kept.
	maxIdle = 30 * 24 * time.Hour
	// entrySize is the length of an entry: an identity, and whether it is the task's.
	entrySize = 4 * 8
)

// identity tells a file from all others. The number of a deleted file is soon
// used again, so the time of birth is part of it.
type identity struct {
	device, number uint64
	// born is in nanoseconds since 1970.
	born int64
}

// Record is what one task has made. It is safe for concurrent use.
type Record struct {
	// path is that of the file of entries.
	path string

	mu   sync.Mutex
	file *os.File
	// owned has the entries that have been read, which take up the first size bytes.
	owned map[identity]bool
	size  int64
}

func folder(state string) string { return filepath.Join(state, "own") }

// Open returns the record of a task. It does not touch the disk.
func Open(state, task string) *Record {
	return &Record{path: filepath.Join(folder(state), task), owned: map[identity]bool{}}
}

// Forget removes the record of a task that has ended.
func Forget(state, task string) error {
	r := Open(state, task)
	return errors.Join(os.RemoveAll(r.path), os.RemoveAll(r.claimsFolder()))
}

// Close releases the record's file.
func (r *Record) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file != nil {
		_ = r.file.Close() // nothing is buffered
		r.file = nil
	}
}

// Has says whether the task made what is at a real path, or a folder above it.
func (r *Record) Has(path string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.catchUp() != nil || len(r.owned) == 0 {
		return false
	}
	oldest := int64(1<<63 - 1)
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		id, ok := identify(path)
		if !ok {
			return false
		}
		if owned, known := r.owned[id]; known {
			// What is older than the task's folder was moved there from elsewhere.
			return owned && id.born <= oldest
		}
		oldest = min(oldest, id.born)
	}
	return false
}

// Add notes that the task has just made what is at a path.
func (r *Record) Add(path string) { r.Mark(path, true) }

// Mark notes whether what is at a path is the task's, wherever it is moved later.
func (r *Record) Mark(path string, owned bool) {
	if id, ok := identify(path); ok {
		r.write(id, owned)
	}
}

func (r *Record) write(id identity, owned bool) {
	var flag uint64
	if owned {
		flag = 1
	}
	entry := make([]byte, 0, entrySize)
	for _, n := range [...]uint64{id.device, id.number, uint64(id.born), flag} {
		entry = binary.LittleEndian.AppendUint64(entry, n)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open(true) == nil {
		// One short write to the end is atomic. If it fails, the file is not the task's.
		_, _ = r.file.Write(entry)
	}
}

func (r *Record) open(create bool) (err error) {
	if r.file != nil {
		return nil
	}
	const flags = os.O_RDWR | os.O_APPEND
	r.file, err = os.OpenFile(r.path, flags, 0)
	if !create || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// A task's first entry is a rare enough moment to tidy up.
	sweep(filepath.Dir(r.path))
	if err := os.MkdirAll(filepath.Dir(r.path), 0o700); err != nil {
		return err
	}
	r.file, err = os.OpenFile(r.path, flags|os.O_CREATE, 0o600)
	return err
}

// catchUp reads the entries that any process has added since the last time.
func (r *Record) catchUp() error {
	if err := r.open(false); err != nil {
		return err
	}
	var buffer [256 * entrySize]byte
	for {
		n, _ := r.file.ReadAt(buffer[:], r.size) // it fails at the end
		for entry := buffer[:n-n%entrySize]; len(entry) > 0; entry = entry[entrySize:] {
			word := func(i int) uint64 { return binary.LittleEndian.Uint64(entry[8*i:]) }
			r.owned[identity{word(0), word(1), int64(word(2))}] = word(3) == 1
			r.size += entrySize
		}
		if n < len(buffer) {
			return nil
		}
	}
}

// sweep removes what has been idle for long. A conversation never says that it is over.
func sweep(folder string) {
	entries, _ := os.ReadDir(folder) // there is none at first
	for _, e := range entries {
		if info, err := e.Info(); err == nil && time.Since(info.ModTime()) > maxIdle {
			_ = os.RemoveAll(filepath.Join(folder, e.Name())) // the next sweep tries again
		}
	}
}
