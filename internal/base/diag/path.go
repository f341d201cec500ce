package diag

import (
	"errors"
	"io/fs"
)

// WithoutPath keeps the machine's own folders out of a message about a file.
func WithoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}
