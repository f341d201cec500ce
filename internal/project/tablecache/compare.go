package tablecache

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
)

// An enforcer that lasts compares the inputs before each call. To compare a long one
// with a copy is ten times cheaper than to hash it again.
const (
	longInput = 16 << 10
	maxCopies = 16
)

// copies holds the text of long inputs by their hashes.
var copies struct {
	sync.Mutex
	texts map[[sha256.Size]byte][]byte
	// piece is where a file is read to.
	piece []byte
}

func (s *Source) unchanged(input checker.Input) bool {
	copies.Lock()
	defer copies.Unlock()
	if text, copied := copies.texts[input.SHA256]; copied {
		return holds(s.path(input.Path), text)
	}
	text, err := textfile.Bytes(s.path(input.Path), maxInput)
	if err != nil || sha256.Sum256(text) != input.SHA256 {
		return false
	}
	if len(text) > longInput {
		if copies.texts == nil || len(copies.texts) == maxCopies {
			copies.texts = map[[sha256.Size]byte][]byte{}
		}
		copies.texts[input.SHA256] = text
	}
	return true
}

// holds says whether a file has exactly a text. The caller holds the lock of copies.
func holds(path string, text []byte) bool {
	// To open a pipe would wait for ever.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	if copies.piece == nil {
		copies.piece = make([]byte, 4*longInput)
	}
	for {
		n, err := file.Read(copies.piece)
		rest, same := bytes.CutPrefix(text, copies.piece[:n])
		text = rest
		if err != nil || !same {
			return same && len(text) == 0 && errors.Is(err, io.EOF)
		}
	}
}
