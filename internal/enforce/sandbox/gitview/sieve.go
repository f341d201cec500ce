//go:build linux

package gitview

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// minSieved is the number of names below which to keep an answer costs more than to work it out.
const minSieved = 500

// sieve returns the places of those among a checkout's names that may be hidden. The
// rest may certainly be read. What the table says is kept between runs, in a file for
// each purpose. What else bears on a file is the same for all in its folder, and is looked at anew.
func (v *View) sieve(top string, names []string, purpose string) (doubtful []int) {
	plain, folder, isPlain := map[string]bool{}, "\x00", false
	for i, name := range names {
		if next := name[:strings.LastIndexByte(name, '/')+1]; next != folder {
			var known bool
			folder = next
			isPlain, known = plain[folder]
			if !known {
				dir := strings.TrimSuffix(top+"/"+folder, "/")
				isPlain = worldpath.Within(dir, v.Root) && v.Rules.IsPlain(dir)
				plain[folder] = isPlain
			}
		}
		if !isPlain {
			doubtful = append(doubtful, i)
		}
	}
	// The table is taken only now, since a folder may have brought it up to date.
	doubtful = append(doubtful, v.doubtedByTable(top, names, purpose)...)
	slices.Sort(doubtful)
	return slices.Compact(doubtful)
}

func (v *View) doubtedByTable(top string, names []string, purpose string) (doubtful []int) {
	identity, allows := v.Rules.Table()
	var key []byte
	file := fmt.Sprintf("%s/%x.sieve", v.State, sha256.Sum256([]byte(top+"\x00"+purpose)))
	if len(names) >= minSieved {
		key = keyOf(v.Root+"\x00"+identity, names)
		if kept, ok := readSieve(file, key); ok {
			return kept
		}
	}
	for i, name := range names {
		// A name outside the root is in doubt already.
		name = top + "/" + name
		if worldpath.Within(name, v.Root) && !allows(name) {
			doubtful = append(doubtful, i)
		}
	}
	if key != nil {
		writeSieve(file, key, doubtful)
	}
	return doubtful
}

// keyOf goes by the names themselves. An index's own checksum could be forged, and changes with every edit.
func keyOf(identity string, names []string) []byte {
	hash := sha256.New()
	buffer := bufio.NewWriter(hash)
	for _, name := range append([]string{identity}, names...) {
		_, _ = buffer.WriteString(name) // a hash takes all
		_ = buffer.WriteByte(0)
	}
	_ = buffer.Flush()
	return hash.Sum(nil)
}

// A sieve's file has the places, and then a checksum of them and the key. So one that
// is torn or out of date is not believed, and it needs no care in writing.
func sealOf(key, places []byte) []byte {
	seal := sha256.Sum256(slices.Concat(key, places))
	return seal[:]
}

func readSieve(file string, key []byte) (doubtful []int, ok bool) {
	content, _ := os.ReadFile(file) // at first there is none
	places := content[:max(len(content)-sha256.Size, 0)]
	if !bytes.Equal(content[len(places):], sealOf(key, places)) {
		return nil, false
	}
	for place := range slices.Chunk(places, 4) {
		doubtful = append(doubtful, int(be.Uint32(place)))
	}
	return doubtful, true
}

func writeSieve(file string, key []byte, doubtful []int) {
	var places []byte
	for _, place := range doubtful {
		places = be.AppendUint32(places, uint32(place))
	}
	// After a failure, the next run only asks again.
	_ = os.MkdirAll(file[:strings.LastIndexByte(file, '/')], 0o700)
	_ = os.WriteFile(file, append(places, sealOf(key, places)...), 0o600)
}
