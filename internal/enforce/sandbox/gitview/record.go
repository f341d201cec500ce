//go:build linux

package gitview

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
)

// recordVersion is that of a record's file.
const recordVersion = 1

// A record is what is known of the hidden files in a repository's history. It
// lasts between runs, so that the history is read once, and so that a command
// which stops tracking a file does not thereby uncover it.
type record struct {
	Version int `json:"version"`
	// Top is the checkout.
	Top string `json:"top"`
	// Files has the ids of each hidden file's versions, in hex, by its path from the top.
	Files map[string][]string `json:"files"`
	// Packs and Loose are what has been surveyed: names, and ids end to end.
	Packs []string `json:"packs"`
	Loose []byte   `json:"loose"`

	loose   map[string]bool
	changed bool
}

func (r *record) add(name, id string) {
	digits := hex.EncodeToString([]byte(id))
	if !slices.Contains(r.Files[name], digits) {
		r.Files[name], r.changed = append(r.Files[name], digits), true
	}
}

func (s *store) recordFile() string {
	return fmt.Sprintf("%s/%x.json", s.view.State, sha256.Sum256([]byte(s.dir)))
}

func (s *store) load() error {
	r := &record{Version: recordVersion, Files: map[string][]string{}, loose: map[string]bool{}}
	text, err := os.ReadFile(s.recordFile())
	if err == nil {
		err = json.Unmarshal(text, r)
	}
	if (err != nil && !errors.Is(err, fs.ErrNotExist)) || r.Version != recordVersion || r.Files == nil {
		return fmt.Errorf("cannot read %s; delete it, and git's history will be surveyed again", s.recordFile())
	}
	// A checkout that can no longer be found hides what it hid before.
	if s.top == "" {
		s.checkout = checkout{r.Top, s.dir}
	}
	r.Top, s.hash, s.record = s.top, s.hashSize(), r
	for id := range slices.Chunk(r.Loose, int(s.hash)) {
		r.loose[string(id)] = true
	}
	return nil
}

func (s *store) save() error {
	if !s.record.changed {
		return nil
	}
	text, err := json.Marshal(s.record)
	if err == nil {
		err = os.MkdirAll(s.view.State, 0o700)
	}
	if err == nil {
		err = atomicfile.Write(s.recordFile(), text, 0o600)
	}
	s.record.changed = err != nil
	return err
}

func (s *store) hides(name string) bool { return s.view.Hidden(s.top+"/"+name, false) }

// readIndex adds the hidden files that the index has now to the record.
func (s *store) readIndex() error {
	if s.record == nil {
		if err := s.load(); err != nil {
			return err
		}
		s.protected = slices.ContainsFunc(slices.Collect(maps.Keys(s.record.Files)), s.hides)
	}
	file, err := openExactly(s.gitDir+"/index", os.O_RDONLY)
	if s.top == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	scanned, err := s.view.scan(file.Name(), file)
	if err != nil || scanned == s.scanned {
		return err
	}
	s.scanned = scanned
	for _, e := range scanned.hidden {
		// A link's blob holds only a name.
		if !e.isBlob() || e.isLink() {
			continue
		}
		// The history must be read again for a file that was not looked for.
		if s.record.Files[e.name] == nil {
			s.record.Packs, s.record.Loose, s.record.loose = nil, nil, map[string]bool{}
		}
		s.record.add(e.name, e.id())
		s.protected = true
	}
	if s.record.changed {
		s.masked = nil
	}
	return s.save()
}

// survey finds the hidden files' versions in the objects that are new, and works out what to mask.
func (s *store) survey() error {
	var packs, fresh []string
	names, _ := os.ReadDir(s.dir + "/objects/pack") // a new repository has none
	for _, file := range names {
		name, isIndex := strings.CutSuffix(file.Name(), ".idx")
		if isIndex && !slices.Contains(s.record.Packs, name) {
			x, err := s.readPackIndex(name)
			if err != nil {
				return err
			}
			fresh = append(fresh, x.inPackOrder()...)
		}
		if isIndex {
			packs = append(packs, name)
		}
	}
	loose := s.listLoose()
	for _, id := range loose {
		if !s.record.loose[id] {
			fresh = append(fresh, id)
		}
	}
	if len(fresh) > 0 {
		if err := s.findVersions(fresh); err != nil {
			return fmt.Errorf("cannot find the hidden files in git's history: %w", err)
		}
		s.record.Packs, s.record.Loose, s.record.changed = packs, []byte(strings.Join(loose, "")), true
		for _, id := range loose {
			s.record.loose[id] = true
		}
	}
	s.mask()
	return s.save()
}

// mask works out which objects to withhold.
func (s *store) mask() {
	s.masked, s.packs = map[string]bool{}, map[string]*pack{}
	for name, versions := range s.record.Files {
		if !s.hides(name) {
			continue
		}
		for _, digits := range versions {
			id, _ := hex.DecodeString(digits) // a damaged id matches no object
			s.masked[string(id)] = true
		}
	}
	// What anyone can read anyway stays, or git could not restore the visible file.
	delete(s.masked, s.blobID(nil))
	if s.scanned == nil {
		return
	}
	for _, twin := range s.scanned.twins {
		// The index alone proves nothing, since a command can put any id in it.
		name := path.Join(s.top, twin.name)
		if content, err := readExactly(name); err == nil && !s.view.Hidden(name, false) {
			delete(s.masked, s.blobID(content))
		}
	}
}

func (s *store) blobID(content []byte) string {
	return string(s.hash.sum(append(fmt.Appendf(nil, "blob %d\x00", len(content)), content...)))
}
