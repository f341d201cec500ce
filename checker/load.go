package checker

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
)

// A table's file is Magic, the version as four bytes (big-endian), a body, and
// the SHA-256 of all that comes before it.
const (
	Magic         = "umwelt table\x00"
	FormatVersion = 2
	// MaxSize is the size of the largest table, in bytes.
	MaxSize = 1 << 30
)

// The reasons for which a table is refused.
var (
	ErrNotTable = errors.New("this is not an umwelt table; make one with `umwelt compile -o FILE`")
	ErrDamaged  = errors.New("the table is truncated or altered; make it again with `umwelt compile`")
	ErrNewer    = errors.New("the table is from a newer umwelt; upgrade, or compile it again with this one")
)

// Open loads the table in a file.
func Open(path string) (*Table, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > MaxSize {
		return nil, fmt.Errorf("%s: %w", path, ErrNotTable)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	t, err := Load(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// Load reads a table, and keeps no reference to data. The checksum shows
// damage; it is no signature, so keep the file where an agent cannot write.
func Load(data []byte) (*Table, error) {
	const header = len(Magic) + 4
	// A file that ends inside the magic is a truncated table, not some other file.
	startsLikeTable := bytes.HasPrefix(data, []byte(Magic[:min(len(Magic), len(data))]))
	switch {
	case len(data) > MaxSize || !startsLikeTable:
		return nil, ErrNotTable
	case len(data) < header+sha256.Size:
		return nil, ErrDamaged
	}
	version := binary.BigEndian.Uint32(data[len(Magic):])
	if version > FormatVersion {
		// It may hold a kind of restriction that this checker would overlook.
		return nil, fmt.Errorf("%w (format %d; this one reads %d)", ErrNewer, version, FormatVersion)
	}
	end := len(data) - sha256.Size
	sum := sha256.Sum256(data[:end])
	if version == 0 || !bytes.Equal(sum[:], data[end:]) {
		return nil, ErrDamaged
	}
	d := decoder{reader: reader{data: data[header:end]}, t: Table{version: version}}
	t := d.table()
	if d.failed || len(d.data) > 0 {
		return nil, ErrDamaged
	}
	if version == 1 {
		t.migrateVersion1()
	}
	t.digest = hex.EncodeToString(sum[:])
	return t, nil
}

// reader reads varints. After its first failure it reads only zeros, so that
// its callers need to check once, at the end.
type reader struct {
	data    []byte
	failed  bool
	strings []string
}

func (r *reader) require(ok bool) {
	if !ok {
		r.failed, r.data = true, nil
	}
}

func (r *reader) uint64() uint64 {
	if len(r.data) > 0 && r.data[0] < 0x80 {
		n := r.data[0]
		r.data = r.data[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(r.data)
	r.require(size > 0)
	if r.failed {
		return 0
	}
	r.data = r.data[size:]
	return n
}

// below reads a number that must be less than limit.
func (r *reader) below(limit int) int {
	n := r.uint64()
	if n >= uint64(max(limit, 0)) {
		r.require(false)
		return 0
	}
	return int(n)
}

func (r *reader) int32() int32 { return int32(r.below(1<<31 - 1)) }
func (r *reader) bool() bool   { return r.below(2) == 1 }

// count reads a length. Each element takes a byte or more, which bounds memory.
func (r *reader) count() int { return r.below(len(r.data)) }

func (r *reader) bytes() []byte {
	n := r.count()
	r.require(n <= len(r.data))
	if r.failed {
		return nil
	}
	b := r.data[:n]
	r.data = r.data[n:]
	return b
}

func (r *reader) string() string { return *pick(r, r.strings) }

// pick reads an index, and returns that element, or a zero one after a failure.
func pick[T any](r *reader, from []T) *T {
	i := r.below(len(from))
	if !r.failed {
		return &from[i]
	}
	return new(T)
}

// list reads a length and that many elements. An empty list is nil.
func list[T any](r *reader, element func() T) []T {
	n := r.count()
	if n == 0 {
		return nil
	}
	out := make([]T, 0, min(n, 1<<16))
	for len(out) < n && !r.failed {
		out = append(out, element())
	}
	return out
}
