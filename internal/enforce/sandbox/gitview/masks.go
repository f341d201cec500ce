//go:build linux

package gitview

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// masks are the objects to withhold.
type masks struct {
	// ofHistory are the versions of hidden files, and the blobs without a name.
	ofHistory idSet
	// ofIndex are the hidden entries of the index.
	ofIndex map[string]bool
	// proven are in neither, since a visible file has had the same content, which anyone could then read.
	proven map[string]bool
}

func (m *masks) has(id string) bool {
	// LFS's ids may be longer than git's.
	id = id[:min(len(id), m.ofHistory.size)]
	return m.ofIndex[id] || m.ofHistory.has(id)
}

func (m *masks) isEmpty() bool { return m.ofHistory.ids == "" && len(m.ofIndex) == 0 }

func (m *masks) all(yield func(string) bool) {
	for id := range m.ofHistory.all {
		if !m.ofIndex[id] && !yield(id) {
			return
		}
	}
	for id := range m.ofIndex {
		if !yield(id) {
			return
		}
	}
}

// maskHistory works out, from the record and the policy, which objects to withhold.
func (s *store) maskHistory() error {
	proven := s.provenVersions()
	hidden := s.without(s.hiddenVersions(), proven)
	set := newIDSet(hidden, s.hash)
	for pair := range slices.Chunk(s.record.Large, 2*int(s.hash)) {
		if pointer := pair[:len(pair)/2]; set.has(string(pointer)) {
			hidden = append(hidden, pair[len(pointer):]...)
		}
	}
	if len(s.record.Large) > 0 {
		set = newIDSet(hidden, s.hash)
	}
	s.masked, s.packs, s.scanned = masks{ofHistory: set, proven: proven}, map[string]*pack{}, nil
	if last, err := s.kept(masksName); err != nil || string(last) == set.ids {
		return err
	}
	return s.keep(masksName, []byte(set.ids))
}

// hiddenVersions finds the withheld paths, and returns their ids and the nameless ones, end to end.
func (s *store) hiddenVersions() (hidden []byte) {
	files := s.record.files
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return strings.HasPrefix(name, "/") })
	// What lies outside the root, or has no name, is no secret if it is also a version of a visible file.
	beyond := map[string]bool{}
	s.addIDs(beyond, files[nameless])
	s.withheld = nil
	for _, i := range s.view.sieve(s.top, names, "history") {
		name := s.top + "/" + names[i]
		if !s.view.Rules.Hides(name, false) {
			continue
		}
		s.withheld = append(s.withheld, names[i])
		if worldpath.Within(name, s.view.Root) {
			hidden = append(hidden, files[names[i]]...)
		} else {
			s.addIDs(beyond, files[names[i]])
		}
	}
	for _, name := range append(names, links) {
		if len(beyond) > 0 && !s.isWithheld(name) {
			for id := range slices.Chunk(files[name], int(s.hash)) {
				delete(beyond, string(id))
			}
		}
	}
	for id := range beyond {
		hidden = append(hidden, id...)
	}
	return hidden
}

// provenVersions returns the blobs that are no secret whatever their names. A proof lasts while its file's path is visible.
func (s *store) provenVersions() map[string]bool {
	proven := map[string]bool{s.blobID(nil): true}
	for key, ids := range s.record.files {
		if name, isProof := strings.CutPrefix(key, provenPrefix); isProof && !s.view.Rules.Hides(s.top+"/"+name, false) {
			s.addIDs(proven, ids)
		}
	}
	return proven
}

func (s *store) addIDs(set map[string]bool, ids []byte) {
	for id := range slices.Chunk(ids, int(s.hash)) {
		set[string(id)] = true
	}
}

func (s *store) without(ids []byte, set map[string]bool) (rest []byte) {
	for id := range slices.Chunk(ids, int(s.hash)) {
		if !set[string(id)] {
			rest = append(rest, id...)
		}
	}
	return rest
}

// isWithheld says that the history has a file at a path which may not be read.
func (s *store) isWithheld(name string) bool {
	_, found := slices.BinarySearch(s.withheld, name)
	return found
}

// maskIndex adds what a version of the index says.
func (s *store) maskIndex(scanned *scan) error {
	s.masked.ofIndex, s.packs, s.scanned = map[string]bool{}, map[string]*pack{}, scanned
	for _, i := range scanned.hidden {
		// The record has all that lies outside the root. A link's blob holds only a name.
		e := &scanned.entries[i]
		if e.isBlob() && !e.isLink() && !s.masked.proven[e.id()] && worldpath.Within(s.top+"/"+e.name, s.view.Root) {
			s.masked.ofIndex[e.id()] = true
		}
	}
	proofs := s.findProofs(scanned)
	if len(proofs) == 0 {
		return nil
	}
	// The file may change, and this version of it must stay within reach.
	err := s.update(func() error {
		for id, name := range proofs {
			s.record.add(provenPrefix+name, id)
		}
		return s.save()
	})
	if err != nil {
		return err
	}
	// The record now also has what other runs have found.
	return s.catchUp()
}

// findProofs returns, by id, a visible file on the disk for each masked blob that has one in the index.
func (s *store) findProofs(scanned *scan) map[string]string {
	if s.masked.isEmpty() {
		return nil
	}
	proofs := map[string]string{}
	for i := range scanned.entries {
		e := &scanned.entries[i]
		if _, isHidden := slices.BinarySearch(scanned.hidden, i); isHidden || !s.masked.has(e.id()) {
			continue
		}
		// The index alone proves nothing, since a command can put any id in it.
		name := path.Join(s.top, e.name)
		if s.view.Rules.Hides(name, false) || !worldpath.Within(name, s.view.Root) {
			continue
		}
		name = name[len(s.top)+1:]
		if content, err := readExactly(s.top + "/" + name); err == nil && s.blobID(content) == e.id() && !bytes.Contains(s.record.files[provenPrefix+name], []byte(e.id())) {
			proofs[e.id()] = name
		}
	}
	return proofs
}

func (s *store) blobID(content []byte) string {
	return string(s.hash.sum(append(fmt.Appendf(nil, "blob %d\x00", len(content)), content...)))
}
