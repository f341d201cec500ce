// Package textfile reads the text files that people write.
package textfile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// Read returns a file's text under the given name, and the digest of its bytes.
// A byte order mark is dropped and says which encoding follows. Bytes that are
// not UTF-8 are kept, so that a parser can point at them.
func Read(path, name string, limit int64) (*diag.Source, [32]byte, error) {
	raw, err := Bytes(path, limit)
	if err != nil {
		return nil, [32]byte{}, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, [32]byte{}, fmt.Errorf("%s: %w; save it as UTF-8", name, err)
	}
	return &diag.Source{Name: name, Text: string(text)}, sha256.Sum256(raw), nil
}

// Bytes reads a regular file of at most limit bytes.
func Bytes(path string, limit int64) ([]byte, error) {
	// Opening a pipe would wait for ever, so look first.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if info.Size() > limit {
		return nil, fmt.Errorf("%s: the file is too large (%d bytes, and the limit is %d); split it", path, info.Size(), limit)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	raw := make([]byte, info.Size()+1)
	n, err := io.ReadFull(f, raw)
	switch {
	case err == nil:
		return nil, fmt.Errorf("%s grew while it was read; try again", path)
	case !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, io.EOF):
		return nil, err
	}
	return raw[:n], nil
}

// Decode is [Read] for a stream.
func Decode(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }
