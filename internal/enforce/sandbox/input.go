//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
)

// privateInput returns the command's standard input, and what to call once it has
// ended. A file is copied to a free name first, since its descriptor would let
// the command change the file's mode.
func privateInput(stdin io.Reader, free string) (private io.Reader, done func(), err error) {
	file, ok := stdin.(*os.File)
	if !ok {
		return stdin, func() {}, nil
	}
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, nil, errors.New("standard input is a folder, which would lead out of the sandbox")
	} else if err != nil || !info.Mode().IsRegular() {
		return stdin, func() {}, nil //nolint:nilerr // the command meets the same error
	}
	twin, err := copyInput(file, free)
	if err != nil {
		return nil, nil, fmt.Errorf("copying standard input: %w", err)
	}
	return twin, func() {
		// Whoever reads the file next goes on from there, as a shell's `while read` does.
		if at, err := twin.Seek(0, io.SeekCurrent); err == nil {
			_, _ = file.Seek(at, io.SeekStart)
		}
		_ = twin.Close()
	}, nil
}

// copyInput returns a copy that stands at the same place, and is open only for reading.
func copyInput(file *os.File, free string) (*os.File, error) {
	at, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	to, err := os.OpenFile(free, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	defer os.Remove(free)
	if _, err = file.Seek(0, io.SeekStart); err == nil {
		err = stage.Copy(to, file)
	}
	_, moved := file.Seek(at, io.SeekStart)
	if err := errors.Join(err, moved, to.Close()); err != nil {
		return nil, err
	}
	twin, err := os.Open(free)
	if err == nil {
		_, err = twin.Seek(at, io.SeekStart)
	}
	return twin, err
}
