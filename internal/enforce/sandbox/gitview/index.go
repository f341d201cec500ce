//go:build linux

package gitview

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"unsafe"
)

// This file reads and writes gitformat-index(5), versions 2 to 4.

const (
	indexMagic = "DIRC"
	// statSize is the length of the stat data with which an entry starts.
	statSize = 40
	// Where some of its fields are.
	modifiedAt, modeAt, sizeAt = 8, 24, 36

	flagExtended, stageMask, nameMask = 0x4000, 0x3000, 0x0fff
	// skipWorktree is among the extended flags.
	skipWorktree = 0x4000
)

var errIndex = errors.New("git's index is damaged, or of a version that umwelt does not know")

var be = binary.BigEndian

// A hashSize is the length of a repository's object ids, which also names their algorithm.
type hashSize int

func (h hashSize) sum(content []byte) []byte {
	if h == sha256.Size {
		sum := sha256.Sum256(content)
		return sum[:]
	}
	sum := sha1.Sum(content)
	return sum[:]
}

type entry struct {
	// head is the stat data and then the object id.
	head            []byte
	flags, extended uint16
	name            string
}

func (e *entry) id() string    { return string(e.head[statSize:]) }
func (e *entry) skipped() bool { return e.extended&skipWorktree != 0 }

func (e *entry) isLink() bool { return be.Uint32(e.head[modeAt:])>>12 == 0o12 }

// isBlob tells a file or link from a submodule, and from a folder of a sparse index.
func (e *entry) isBlob() bool {
	kind := be.Uint32(e.head[modeAt:]) >> 12
	return kind == 0o10 || kind == 0o12
}

func compareEntries(a, b entry) int {
	if a.name == b.name {
		return int(a.flags&stageMask) - int(b.flags&stageMask)
	}
	if a.name < b.name {
		return -1
	}
	return 1
}

type index struct {
	version uint32
	hash    hashSize
	entries []entry
	// extensions are those that stay true when entries are rewritten, each with its header.
	extensions []byte
	// link is the extension of a split index, and untracked says that it has a cache of untracked files.
	link      []byte
	untracked bool
}

// find returns the merged entry with a name, or nil.
func (x *index) find(name string) *entry {
	if i, ok := slices.BinarySearchFunc(x.entries, entry{name: name}, compareEntries); ok {
		return &x.entries[i]
	}
	return nil
}

// parseIndex reads an index. If it is split, shared returns its other half, given that one's file name.
func parseIndex(content []byte, hash hashSize, shared func(name string) ([]byte, error)) (*index, error) {
	x, err := parseIndexFile(content, hash)
	if err != nil || x.link == nil {
		return x, err
	}
	if len(x.link) < int(hash) {
		return nil, errIndex
	}
	id := x.link[:hash]
	if bytes.Count(id, []byte{0}) == len(id) {
		return x, nil
	}
	if content, err = shared("sharedindex." + hex.EncodeToString(id)); err != nil {
		return nil, err
	}
	base, err := parseIndexFile(content, hash)
	if err != nil {
		return nil, err
	}
	return x, x.merge(base.entries, x.link[hash:])
}

func parseIndexFile(content []byte, hash hashSize) (*index, error) {
	const headerSize = 12
	if len(content) < headerSize+int(hash) || !bytes.HasPrefix(content, []byte(indexMagic)) {
		return nil, errIndex
	}
	x := &index{version: be.Uint32(content[4:]), hash: hash}
	count, rest := int(be.Uint32(content[8:])), content[headerSize:len(content)-int(hash)]
	if x.version < 2 || x.version > 4 || count > len(rest)/statSize {
		return nil, errIndex
	}
	x.entries = make([]entry, count)
	previous := ""
	for i := range x.entries {
		size := x.parseEntry(&x.entries[i], rest, previous)
		if size == 0 {
			return nil, errIndex
		}
		rest, previous = rest[size:], x.entries[i].name
	}
	for len(rest) > 0 {
		if len(rest) < 8 || int(be.Uint32(rest[4:])) > len(rest)-8 {
			return nil, errIndex
		}
		extension := rest[:8+be.Uint32(rest[4:])]
		switch string(extension[:4]) {
		case "link":
			x.link = extension[8:]
		case "UNTR":
			x.untracked = true
		case "EOIE", "IEOT", "FSMN":
			// These hold offsets and positions, and git does without them.
		default:
			x.extensions = append(x.extensions, extension...)
		}
		rest = rest[len(extension):]
	}
	return x, nil
}

// maxName is the length in bytes of the longest path that an entry may have.
const maxName = 1 << 13

// parseEntry returns the length of the entry with which data starts, or 0 if it is damaged.
func (x *index) parseEntry(e *entry, data []byte, previous string) int {
	at := statSize + int(x.hash)
	if len(data) < at+4 {
		return 0
	}
	e.head, e.flags = data[:at:at], be.Uint16(data[at:])
	at += 2
	if e.flags&flagExtended != 0 {
		e.extended = be.Uint16(data[at:])
		at += 2
	}
	kept := 0
	if x.version == 4 {
		dropped, size := readVarint(data[at:])
		if size == 0 || dropped > len(previous) {
			return 0
		}
		kept, at = len(previous)-dropped, at+size
	}
	length := bytes.IndexByte(data[at:], 0)
	if length < 0 || kept+length > maxName {
		return 0
	}
	// Nothing writes to a name's bytes, and to copy each is most of the work.
	e.name = previous[:kept] + unsafe.String(&data[at], length)
	size := at + length + 1
	if x.version < 4 {
		size = (size + 7) &^ 7
	}
	if size > len(data) {
		return 0
	}
	return size
}

// readVarint reads git's kind of number, in which each further byte also adds one.
func readVarint(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 4)] {
		value = value<<7 | int(b&0x7f)
		if b < 0x80 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

func appendVarint(out []byte, value int) []byte {
	digits := []byte{byte(value & 0x7f)}
	for value >>= 7; value > 0; value >>= 7 {
		value--
		digits = append(digits, 0x80|byte(value&0x7f))
	}
	slices.Reverse(digits)
	return append(out, digits...)
}

// merge makes a split index whole. Two bitmaps say which of the shared entries
// are deleted, and which are replaced by this index's first entries.
func (x *index) merge(shared []entry, bitmaps []byte) error {
	var deleted, replaced []bool
	if len(bitmaps) > 0 {
		deleted, bitmaps = readBitmap(bitmaps, len(shared))
		replaced, _ = readBitmap(bitmaps, len(shared))
		if deleted == nil || replaced == nil {
			return errIndex
		}
	}
	var merged []entry
	for i, e := range shared {
		if replaced != nil && replaced[i] {
			if len(x.entries) == 0 {
				return errIndex
			}
			x.entries[0].name = e.name
			e, x.entries = x.entries[0], x.entries[1:]
		}
		if deleted == nil || !deleted[i] {
			merged = append(merged, e)
		}
	}
	// Of two entries for one name, this index's own comes first and stays.
	x.entries = slices.Concat(x.entries, merged)
	slices.SortStableFunc(x.entries, compareEntries)
	x.entries = slices.CompactFunc(x.entries, func(a, b entry) bool { return compareEntries(a, b) == 0 })
	return nil
}

// readBitmap returns the first n bits of an EWAH bitmap, or nil if it is damaged.
func readBitmap(data []byte, n int) (bits []bool, rest []byte) {
	if len(data) < 12 || int(be.Uint32(data[4:])) > (len(data)-12)/8 {
		return nil, nil
	}
	end := 8 + 8*int(be.Uint32(data[4:]))
	bits = make([]bool, n)
	at, literals := 0, uint64(0)
	for words := data[8:end]; len(words) > 0 && at < n; words = words[8:] {
		word := be.Uint64(words)
		if literals > 0 {
			for i := 0; i < 64 && at < n; i, at = i+1, at+1 {
				bits[at] = word>>i&1 == 1
			}
			literals--
			continue
		}
		// A marker: a bit, how many words are full of it, and how many literal words follow.
		for stop := min(n, at+64*int(uint32(word>>1))); at < stop; at++ {
			bits[at] = word&1 == 1
		}
		literals = word >> 33
	}
	return bits, data[end+4:]
}

// format returns the index as one file.
func (x *index) format() []byte {
	version := x.version
	if version < 4 {
		version = 2
		if slices.ContainsFunc(x.entries, func(e entry) bool { return e.extended != 0 }) {
			version = 3
		}
	}
	out := append(make([]byte, 0, 128*len(x.entries)), indexMagic...)
	out = be.AppendUint32(be.AppendUint32(out, version), uint32(len(x.entries)))
	previous := ""
	for _, e := range x.entries {
		start := len(out)
		flags := e.flags&^(flagExtended|nameMask) | uint16(min(len(e.name), nameMask))
		out = append(out, e.head...)
		if e.extended == 0 {
			out = be.AppendUint16(out, flags)
		} else {
			out = be.AppendUint16(be.AppendUint16(out, flags|flagExtended), e.extended)
		}
		kept := 0
		if version == 4 {
			for kept < min(len(previous), len(e.name)) && previous[kept] == e.name[kept] {
				kept++
			}
			out, previous = appendVarint(out, len(previous)-kept), e.name
		}
		out = append(append(out, e.name[kept:]...), 0)
		for version < 4 && (len(out)-start)%8 != 0 {
			out = append(out, 0)
		}
	}
	out = append(out, x.extensions...)
	return append(out, x.hash.sum(out)...)
}
