package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Create makes a file unless there is one, and survives a crash. Of several
// processes that race, all then see the whole file of the one that won.
func Create(path string, data []byte, perm fs.FileMode) error {
	aside := filepath.Join(filepath.Dir(path), ".new-"+rand.Text())
	if err := Write(aside, data, perm); err != nil {
		return err
	}
	return errors.Join(Place(aside, path), SyncFolder(filepath.Dir(path)))
}

// SyncFolder keeps a crash from losing the names in a folder.
func SyncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
