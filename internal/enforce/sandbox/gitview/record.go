//go:build linux

package gitview

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
)

// Each repository has a folder in [Options.State], with these files.
const (
	// recordName holds the record: a line of JSON, and then each path, a NUL, a length and its ids.
	recordName = "/record"
	// masksName holds the ids that were last masked, end to end.
	masksName = "/masks"
	// seenName holds the tags of all objects that have been surveyed, and madeName
	// those of the objects that confined commands have made. They only grow.
	seenName, madeName = "/seen", "/made"
)

// recordVersion is that of a record's file.
const recordVersion = 1

// These stand in a record for what has no file's path.
const (
	// nameless are the blobs that no commit or index names, such as that of a file
	// which was staged by mistake. Nothing says that they may be seen.
	nameless = "/nameless"
	// links are the blobs of symbolic links, which hold only a name.
	links = "/links"
	// provenPrefix stands before the path of a visible file that was seen on the disk with the content of a withheld blob.
	provenPrefix = "/proven/"
)

// A record is what is known of a repository's history, whatever the policy. It lasts between
// runs, so that the history is read once, and so that to rewrite it uncovers nothing.
type record struct {
	Version int `json:"version"`
	// Top is the checkout.
	Top string `json:"top"`
	// Packs and Loose are what was there at the last survey: names, and tags end to end.
	Packs []string `json:"packs"`
	Loose []byte   `json:"loose"`
	// Large has the id of each LFS pointer, and after it as much of its file's.
	Large []byte `json:"large"`

	// files has the ids of each file's versions, end to end, by its path from the top.
	files map[string][]byte
	// grown holds the paths whose ids have to be sorted.
	grown map[string]bool
	loose map[tag]bool
}

// A tag is the start of an object's id, which tells it from any that is made by chance.
type tag uint64

func tagOf(id string) tag { return tag(be.Uint64([]byte(id[:8]))) }

func appendTags(tags []byte, ids []string) []byte {
	for _, id := range ids {
		tags = append(tags, id[:8]...)
	}
	return tags
}

func parseTags(content []byte) (tags []tag) {
	for ; len(content) >= 8; content = content[8:] {
		tags = append(tags, tag(be.Uint64(content)))
	}
	slices.Sort(tags)
	return tags
}

func holdsTag(tags []tag, id string) bool {
	_, found := slices.BinarySearch(tags, tagOf(id))
	return found
}

func (r *record) add(name, id string) {
	r.files[name], r.grown[name] = append(r.files[name], id...), true
}

func (r *record) setLoose(tags []byte) {
	r.Loose, r.loose = tags, map[tag]bool{}
	for _, each := range parseTags(tags) {
		r.loose[each] = true
	}
}

// dropKnown takes the ids that the record has, under whatever name, out of a map.
func dropKnown[V any](s *store, ids map[string]V) {
	for _, versions := range s.record.files {
		for id := range slices.Chunk(versions, int(s.hash)) {
			delete(ids, string(id))
		}
	}
}

func (s *store) folder() string {
	return fmt.Sprintf("%s/%x", s.view.State, sha256.Sum256([]byte(s.dir)))
}

// kept returns one of the store's files in the state folder. At first there is none.
func (s *store) kept(name string) ([]byte, error) {
	content, err := os.ReadFile(s.folder() + name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

func (s *store) keep(name string, content []byte) error {
	if err := os.MkdirAll(s.folder(), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(s.folder()+name, content, 0o600)
}

func (s *store) keepTags(name string, ids []string) error {
	file, err := os.OpenFile(s.folder()+name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(appendTags(nil, ids))
	return errors.Join(err, file.Close())
}

func parseRecord(content []byte) (*record, bool) {
	r := &record{Version: recordVersion, files: map[string][]byte{}, grown: map[string]bool{}}
	head, rest, _ := bytes.Cut(content, []byte("\n"))
	if len(content) > 0 && (json.Unmarshal(head, r) != nil || r.Version != recordVersion) {
		return nil, false
	}
	for len(rest) > 0 {
		name, after, _ := bytes.Cut(rest, []byte{0})
		length, size := binary.Uvarint(after)
		if size <= 0 || length > uint64(len(after)-size) {
			return nil, false
		}
		end := size + int(length)
		r.files[string(name)], rest = after[size:end:end], after[end:]
	}
	r.setLoose(r.Loose)
	return r, true
}

func (s *store) load() error {
	content, err := s.kept(recordName)
	r, ok := parseRecord(content)
	if err != nil || !ok {
		return fmt.Errorf("cannot read what is in %s; delete that folder, and git's history will be surveyed again", s.folder())
	}
	// A checkout that can no longer be found hides what it hid before.
	if s.top == "" && r.Top != "" {
		s.checkout = checkout{r.Top, s.dir}
	}
	r.Top, s.record = s.top, r
	return nil
}

func (s *store) save() error {
	r := s.record
	content, err := json.Marshal(r)
	if err != nil {
		return err
	}
	content = append(content, '\n')
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		if r.grown[name] {
			r.files[name] = []byte(newIDSet(r.files[name], s.hash).ids)
		}
		content = binary.AppendUvarint(append(append(content, name...), 0), uint64(len(r.files[name])))
		content = append(content, r.files[name]...)
	}
	clear(r.grown)
	return s.keep(recordName, content)
}

// An idSet holds ids of one size, in order and end to end.
type idSet struct {
	ids  string
	size int
}

func newIDSet(ids []byte, size hashSize) idSet {
	return idSet{strings.Join(slices.Compact(slices.Sorted(idSet{string(ids), int(size)}.all)), ""), int(size)}
}

func (set idSet) all(yield func(string) bool) {
	for at := 0; set.size > 0 && at+set.size <= len(set.ids); at += set.size {
		if !yield(set.ids[at : at+set.size]) {
			return
		}
	}
}

func (set idSet) has(id string) bool {
	for low, high := 0, len(set.ids)/max(set.size, 1); low < high; {
		middle := (low + high) / 2
		switch order := strings.Compare(set.ids[middle*set.size:][:set.size], id); {
		case order == 0:
			return true
		case order < 0:
			low = middle + 1
		default:
			high = middle
		}
	}
	return false
}
