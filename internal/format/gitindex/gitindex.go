// Package gitindex reads git's index, to tell whether a file is as it was committed
// without starting git. The format is described in gitformat-index(5).
package gitindex

import (
	"bytes"
	"encoding/binary"
	"errors"
	"path"
	"slices"
	"strconv"
	"time"
)

// ErrFormat is for an index that is damaged, or split over several files.
var ErrFormat = errors.New("this is not an index that can be read")

const (
	headerSize = 12
	// statSize is the length of the ten numbers with which an entry starts.
	statSize = 40
	// These are in an entry's flags.
	extendedFlag = 0x4000
	stageBits    = 0x3000
	// maxName is the length of the longest path. It bounds what version 4 can unpack to.
	maxName = 4096
)

// Index is a parsed index. It refers to the data that it was parsed from.
type Index struct {
	hashSize int
	entries  []entry
	// settled holds the folders in which nothing has been staged since git last
	// made a tree of them, as it does for a commit. The top is ".".
	settled map[string]bool
}

type entry struct{ name, fields []byte }

// Entry is what the index knows of one file.
type Entry struct {
	Modified time.Time
	// Size is cut to 32 bits.
	Size uint32
	// Mode is git's: 0o100644, 0o100755 or 0o120000 for a link.
	Mode uint32
	// Hash names the content, by SHA-1 or SHA-256.
	Hash []byte
}

// Parse reads an index of version 2, 3 or 4.
func Parse(data []byte) (*Index, error) {
	// The index does not say which hash it uses, but its parts add up with only one.
	for _, hashSize := range []int{20, 32} {
		x := &Index{hashSize: hashSize, settled: map[string]bool{}}
		if x.parse(data) {
			return x, nil
		}
	}
	return nil, ErrFormat
}

func (x *Index) parse(data []byte) bool {
	if len(data) < headerSize+x.hashSize || string(data[:4]) != "DIRC" {
		return false
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	rest := data[headerSize : len(data)-x.hashSize]
	if version < 2 || version > 4 || uint64(count) > uint64(len(rest)/statSize) {
		return false
	}
	x.entries = make([]entry, count)
	var previous []byte
	for i := range x.entries {
		var ok bool
		if x.entries[i], rest, ok = x.entry(rest, version, previous); !ok {
			return false
		}
		previous = x.entries[i].name
	}
	return x.extensions(rest)
}

func (x *Index) entry(data []byte, version uint32, previous []byte) (e entry, rest []byte, ok bool) {
	size := statSize + x.hashSize + 2
	if len(data) < size+2 {
		return e, nil, false
	}
	e.fields = data[:size]
	if binary.BigEndian.Uint16(data[size-2:])&extendedFlag != 0 {
		size += 2
	}
	if version == 4 {
		// A name is the one before it, less some bytes at the end, and then a new end.
		dropped, after := offset(data[size:])
		end, rest, ended := bytes.Cut(after, []byte{0})
		if !ended || dropped > len(previous) || len(previous)-dropped+len(end) > maxName {
			return e, nil, false
		}
		e.name = slices.Concat(previous[:len(previous)-dropped], end)
		return e, rest, true
	}
	e.name, _, ok = bytes.Cut(data[size:], []byte{0})
	// One to eight NULs bring the entry to a multiple of eight bytes.
	size = (size + len(e.name) + 8) &^ 7
	if !ok || size > len(data) {
		return e, nil, false
	}
	return e, data[size:], true
}

// offset reads a number in git's own form of variable length.
func offset(data []byte) (n int, rest []byte) {
	for i, b := range data {
		n = n<<7 | int(b&0x7f)
		if b < 0x80 || n > maxName {
			return n, data[i+1:]
		}
		n++
	}
	return 0, nil
}

func (x *Index) extensions(data []byte) bool {
	for len(data) >= 8 {
		name, size := string(data[:4]), binary.BigEndian.Uint32(data[4:])
		// With "link", most of the entries are in another file.
		if uint64(size) > uint64(len(data)-8) || name == "link" {
			return false
		}
		if name == "TREE" && !x.trees(data[8:][:size]) {
			return false
		}
		data = data[8:][size:]
	}
	return len(data) == 0
}

// trees reads the cache of trees, in which each folder is followed by those in it.
func (x *Index) trees(data []byte) bool {
	type parent struct {
		path string
		left int
	}
	parents := []parent{{".", 1}}
	for len(data) > 0 {
		for len(parents) > 0 && parents[len(parents)-1].left <= 0 {
			parents = parents[:len(parents)-1]
		}
		name, rest, _ := bytes.Cut(data, []byte{0})
		counts, rest, _ := bytes.Cut(rest, []byte{'\n'})
		files, folders, _ := bytes.Cut(counts, []byte{' '})
		inner, err := strconv.Atoi(string(folders))
		if err != nil || len(parents) == 0 {
			return false
		}
		above := &parents[len(parents)-1]
		above.left--
		folder := path.Join(above.path, string(name))
		// Staging a file makes the count of each folder above it negative, and drops its hash.
		isSettled := !bytes.HasPrefix(files, []byte("-"))
		if len(folder) > maxName || (isSettled && len(rest) < x.hashSize) {
			return false
		}
		if isSettled {
			x.settled[folder], rest = true, rest[x.hashSize:]
		}
		parents, data = append(parents, parent{folder, inner}), rest
	}
	return true
}

// Committed returns the entry of a path from the top of the checkout, unless the
// file is in conflict or something in its folder has been staged since the last commit.
func (x *Index) Committed(name string) (Entry, bool) {
	i, found := slices.BinarySearchFunc(x.entries, []byte(name), func(e entry, name []byte) int { return bytes.Compare(e.name, name) })
	if !found || !x.settled[path.Dir(name)] {
		return Entry{}, false
	}
	fields := x.entries[i].fields
	number := func(i int) uint32 { return binary.BigEndian.Uint32(fields[4*i:]) }
	e := Entry{Modified: time.Unix(int64(number(2)), int64(number(3))), Mode: number(6), Size: number(9), Hash: fields[statSize:][:x.hashSize]}
	return e, binary.BigEndian.Uint16(fields[len(fields)-2:])&stageBits == 0
}
