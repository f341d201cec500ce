//go:build linux

package gitview

import (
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
	// ofIndex has the index's word on some ids: true for a hidden entry, and false
	// where a visible file has the same content, which anyone can then read anyway.
	ofIndex map[string]bool
}

func (m *masks) has(id string) bool {
	// LFS's ids may be longer than git's.
	id = id[:min(len(id), m.ofHistory.size)]
	if masked, said := m.ofIndex[id]; said {
		return masked
	}
	return m.ofHistory.has(id)
}

func (m *masks) isEmpty() bool { return m.ofHistory.ids == "" && len(m.ofIndex) == 0 }

func (m *masks) all(yield func(string) bool) {
	for id := range m.ofHistory.all {
		if _, said := m.ofIndex[id]; !said && !yield(id) {
			return
		}
	}
	for id, masked := range m.ofIndex {
		if masked && !yield(id) {
			return
		}
	}
}

// maskHistory works out, from the record and the policy, which objects to withhold.
func (s *store) maskHistory() error {
	files := s.record.files
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return name == nameless || name == links })
	var hidden []byte
	// What lies outside the root, or has no name, is no secret if it is also a version of a visible file.
	beyond := map[string]bool{}
	addBeyond := func(ids []byte) {
		for id := range (idSet{string(ids), int(s.hash)}).all {
			beyond[id] = true
		}
	}
	addBeyond(files[nameless])
	s.withheld = nil
	for _, i := range s.view.sieve(s.top, names, "history") {
		name := s.top + "/" + names[i]
		if !s.view.Rules.Hides(name, false) {
			continue
		}
		if s.withheld = append(s.withheld, names[i]); worldpath.Within(name, s.view.Root) {
			hidden = append(hidden, files[names[i]]...)
		} else {
			addBeyond(files[names[i]])
		}
	}
	for name, versions := range files {
		if _, isWithheld := slices.BinarySearch(s.withheld, name); len(beyond) > 0 && name != nameless && !isWithheld {
			for id := range slices.Chunk(versions, int(s.hash)) {
				delete(beyond, string(id))
			}
		}
	}
	for id := range beyond {
		hidden = append(hidden, id...)
	}
	set := newIDSet(hidden, s.hash)
	hidden = nil
	empty := s.blobID(nil)
	for id := range set.all {
		if id != empty {
			hidden = append(hidden, id...)
		}
	}
	set.ids = string(hidden)
	for pair := range slices.Chunk(s.record.Large, 2*int(s.hash)) {
		if pointer := pair[:len(pair)/2]; set.has(string(pointer)) {
			hidden = append(hidden, pair[len(pointer):]...)
		}
	}
	if len(hidden) > len(set.ids) {
		set = newIDSet(hidden, s.hash)
	}
	s.masked, s.packs, s.scanned = masks{ofHistory: set}, map[string]*pack{}, nil
	if last, err := s.kept(masksName); err != nil || string(last) == set.ids {
		return err
	}
	return s.keep(masksName, []byte(set.ids))
}

// maskIndex adds what a version of the index says.
func (s *store) maskIndex(scanned *scan) error {
	said, empty := map[string]bool{}, s.blobID(nil)
	for _, i := range scanned.hidden {
		// The record has all that lies outside the root. A link's blob holds only a name.
		e := &scanned.entries[i]
		if e.isBlob() && !e.isLink() && e.id() != empty && worldpath.Within(s.top+"/"+e.name, s.view.Root) {
			said[e.id()] = true
		}
	}
	s.masked.ofIndex, s.packs, s.scanned = said, map[string]*pack{}, scanned
	if s.masked.isEmpty() {
		return nil
	}
	proven := map[string]string{}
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
		if content, err := readExactly(name); err == nil && s.blobID(content) == e.id() {
			said[e.id()], proven[e.id()] = false, name[len(s.top)+1:]
		}
	}
	// The file may change, and this version of it must stay within reach.
	maps.DeleteFunc(proven, func(id, name string) bool { return strings.Contains(string(s.record.files[name]), id) })
	if len(proven) == 0 {
		return nil
	}
	err := s.update(func() error {
		for id, name := range proven {
			s.record.add(name, id)
		}
		return s.save()
	})
	if err != nil {
		return err
	}
	// The record now also has what other runs have found.
	return s.catchUp()
}

func (s *store) blobID(content []byte) string {
	return string(s.hash.sum(append(fmt.Appendf(nil, "blob %d\x00", len(content)), content...)))
}
