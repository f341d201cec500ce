package materialize

import (
	"bytes"
	"errors"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/world"
)

// Difference is the first line at which a stored snapshot is out of date. Stored
// or Fresh is empty where that one has ended.
type Difference struct {
	Line          int
	Stored, Fresh string
}

var errDiffers = errors.New("the snapshots differ")

// Stale compares a stored snapshot with what [Write] would write now, and
// returns nil if they agree. Line endings do not count, since git may change them.
func Stale(path string, w *world.World, opts Options) (*Difference, error) {
	source, _, err := textfile.Read(path, path, snapshot.MaxSize)
	if err != nil {
		return nil, err
	}
	c := &comparer{stored: strings.ReplaceAll(source.Text, "\r\n", "\n")}
	switch err := Write(c, w, opts); {
	case err != nil && !errors.Is(err, errDiffers):
		return nil, err
	case err == nil && len(c.fresh) == 0 && c.offset == len(c.stored):
		return nil, nil
	}
	stored, _, _ := strings.Cut(c.stored[c.offset:], "\n")
	fresh, _, _ := strings.Cut(string(c.fresh), "\n")
	return &Difference{1 + strings.Count(c.stored[:c.offset], "\n"), diag.Printable(stored), diag.Printable(fresh)}, nil
}

// comparer matches what is written to it against a text, line by line.
type comparer struct {
	stored string
	// offset is the start of the first line not yet matched, and fresh what has
	// been written since.
	offset int
	fresh  []byte
}

func (c *comparer) Write(p []byte) (int, error) {
	c.fresh = append(c.fresh, p...)
	for {
		end := 1 + bytes.IndexByte(c.fresh, '\n')
		if end == 0 {
			return len(p), nil
		}
		if rest := c.stored[c.offset:]; len(rest) < end || rest[:end] != string(c.fresh[:end]) {
			return 0, errDiffers
		}
		c.offset, c.fresh = c.offset+end, c.fresh[end:]
	}
}
