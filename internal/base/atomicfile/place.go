package atomicfile

import (
	"errors"
	"io/fs"
	"os"
)

// Place moves a finished file to path, unless there is one already. Either way the
// name aside is gone afterwards.
func Place(aside, path string) error {
	err := os.Link(aside, path)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		// FAT, and many shared folders and network mounts, have no hard links.
		if err = renameNew(aside, path); err == nil {
			return nil
		}
	}
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return errors.Join(err, os.Remove(aside))
}
