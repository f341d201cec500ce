package sqlite

import (
	"os"
)

// maxLeftWAL is how much of a write-ahead log a process in a hurry leaves. The next one reads all of it.
const maxLeftWAL = 256 << 10

// Close implements [store.Store].
func (s *Store) Close() error {
	// The last to close copies the write-ahead log into the database and removes it, and the
	// next to write makes a new one. That is four syncs, where a commit is one.
	if s.hurries {
		if wal, err := os.Stat(s.path + "-wal"); err == nil && wal.Size() < maxLeftWAL {
			return nil
		}
	}
	return s.db.Close()
}

// Hurry says that the process ends after [Store.Close], which may then leave the files open.
func (s *Store) Hurry() { s.hurries = true }

// IsDisplaced says that the database or its write-ahead log is no longer the file that was
// opened, so that what is written here would be lost.
func (s *Store) IsDisplaced() bool {
	for suffix, opened := range s.files {
		if now, err := os.Stat(s.path + suffix); err != nil || !os.SameFile(now, opened) {
			return true
		}
	}
	return false
}

// openedFiles returns a database's files, by the ends of their names.
func openedFiles(path string) map[string]os.FileInfo {
	files := map[string]os.FileInfo{}
	for _, suffix := range [...]string{"", "-wal", "-shm"} {
		if info, err := os.Stat(path + suffix); err == nil {
			files[suffix] = info
		}
	}
	return files
}
