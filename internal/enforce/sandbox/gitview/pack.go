//go:build linux

package gitview

import (
	"bytes"
	"cmp"
	"errors"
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
