//go:build linux

package gitview

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"slices"
	"sort"
)

// This file reads the pack indexes of gitformat-pack(5), version 2.

var errPackIndex = errors.New("a pack index of git's is damaged, or older than version 2; `git gc` outside the sandbox writes it anew")

// A packIndex lists a pack's objects in the order of their ids.
type packIndex struct {
	// ids, offsets and large are parts of the file's bytes.
	ids, offsets, large []byte
	hash                int
}

// largeOffset marks an offset that is a place in the table of large ones.
const largeOffset = 1 << 31

func parsePackIndex(content []byte, hash hashSize) (packIndex, error) {
	const idsAt = 8 + 256*4
	if len(content) < idsAt || !bytes.HasPrefix(content, []byte("\xfftOc\x00\x00\x00\x02")) {
		return packIndex{}, errPackIndex
	}
	count := int(be.Uint32(content[idsAt-4:]))
	idsEnd := idsAt + count*int(hash)
	// A checksum for each object stands between the ids and the offsets.
	offsetsAt, offsetsEnd := idsEnd+4*count, idsEnd+8*count
	if offsetsEnd > len(content) {
		return packIndex{}, errPackIndex
	}
	return packIndex{content[idsAt:idsEnd], content[offsetsAt:offsetsEnd], content[offsetsEnd:], int(hash)}, nil
}

func (x packIndex) count() int      { return len(x.offsets) / 4 }
func (x packIndex) id(i int) []byte { return x.ids[i*x.hash : (i+1)*x.hash] }

func (x packIndex) offset(i int) int64 {
	offset := int64(be.Uint32(x.offsets[4*i:]))
	if at := 8 * int(offset-largeOffset); offset >= largeOffset && at+8 <= len(x.large) {
		return int64(be.Uint64(x.large[at:]))
	}
	return offset
}

// places returns where some ids stand. A pack may hold an object twice.
func (x packIndex) places(ids *masks) (found []int) {
	for id := range ids.all {
		i := sort.Search(x.count(), func(i int) bool { return string(x.id(i)) >= id })
		for ; i < x.count() && string(x.id(i)) == id; i++ {
			found = append(found, i)
		}
	}
	return found
}

// inPackOrder returns the ids in the order in which git reads them fastest.
func (x packIndex) inPackOrder() []string {
	order := make([]int, x.count())
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(x.offset(a), x.offset(b)) })
	ids := make([]string, len(order))
	for i, at := range order {
		ids[i] = string(x.id(at))
	}
	return ids
}

// A pack is what is known of one.
type pack struct {
	// path lacks the ending, and isMasked says that it holds an object to withhold.
	path     string
	isMasked bool
}

// pack returns what is known of a pack, or nil if it has no index.
func (s *store) pack(name string, isQuiet bool) (*pack, error) {
	p := &pack{path: s.dir + "/objects/pack/" + name}
	if !s.holds("objects/pack/" + name + ".idx") {
		return nil, nil
	}
	if !isQuiet && !slices.Contains(s.record.Packs, name) {
		if err := s.catchUp(); err != nil {
			return nil, err
		}
	}
	if known := s.packs[name]; known != nil {
		return known, nil
	} else if s.masked.isEmpty() {
		return p, nil
	}
	x, err := s.readPackIndex(name)
	if err != nil {
		return nil, err
	}
	p.isMasked, s.packs[name] = len(x.places(&s.masked)) > 0, p
	return p, nil
}

func (s *store) readPackIndex(name string) (packIndex, error) {
	content, err := readExactly(s.dir + "/objects/pack/" + name + ".idx")
	if err != nil {
		return packIndex{}, err
	}
	return parsePackIndex(content, s.hash)
}

// nowhere is an offset in a pack's header. To git, an object there exists but cannot be read.
const nowhere = 4

// maskedIndex returns a pack's index in which no hidden object leads to its bytes.
// Other objects that are stored as changes to one go by offset, and can still be read.
func (s *store) maskedIndex(p *pack, actual *os.File, forViewing bool) (*os.File, error) {
	content, err := readAll(actual)
	if err != nil {
		return nil, err
	}
	x, err := parsePackIndex(content, s.hash)
	if err != nil {
		return nil, err
	}
	offset := uint32(nowhere)
	if forViewing {
		offset = p.someTree(x)
	}
	for _, i := range x.places(&s.masked) {
		be.PutUint32(x.offsets[4*i:], offset)
	}
	return standIn(content, nil)
}

// someTree returns the offset of a tree. It is the one binary object that nearly
// every pack has, so a diff that is given it prints no lines, and goes on.
func (p *pack) someTree(x packIndex) uint32 {
	const treeType = 2
	file, err := openExactly(p.path+".pack", os.O_RDONLY)
	if err != nil {
		return nowhere
	}
	defer file.Close()
	header := make([]byte, 1)
	for i := range x.count() {
		offset := x.offset(i)
		// An empty tree has no NUL to make it binary.
		if _, err := file.ReadAt(header, offset); err == nil && offset < largeOffset && header[0]>>4&7 == treeType && header[0]&0x8f != 0 {
			return uint32(offset)
		}
	}
	return nowhere
}
