//go:build linux

package gitview

import (
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file decides the reads of the files in objects/pack.

// A pack is what is known of one.
type pack struct {
	// path lacks the ending, and isMasked says that it holds an object to withhold.
	path     string
	isMasked bool
	// sifted is the folder of its copy without those objects, once that has been asked for.
	sifted string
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

// A packReader is a thread, and the path of a pack without its ending.
type packReader struct {
	pid  int
	pack string
}

// openPacked decides a read of a file in objects/pack.
func (s *store) openPacked(name string, actual *os.File, git *gitCommand, caller Caller, isQuiet bool) (*os.File, error) {
	ending, isObject := path.Ext(name), git.opensAsObject(caller)
	switch {
	case isObject && git.keepsWithin(s.checkout, caller), oneOf(".keep .promisor .mtimes", ending):
		return nil, nil
	case isObject && (leadsToOffsets(name) || ending == ".rev"):
		// These hold no content, but lead git to the true offsets. It does without them.
		if !s.masked.isEmpty() {
			return nil, syscall.ENOENT
		}
		return nil, nil
	case leadsToOffsets(name):
		if s.misleads(name, isQuiet) {
			return nil, errHolds
		}
		return nil, nil
	}
	p, err := s.pack(strings.TrimSuffix(name, ending), isQuiet)
	switch {
	case err != nil:
		return nil, err
	case p == nil && (s.masked.isEmpty() || oneOf("index-pack fast-import", git.name)):
		// These commands read back the pack that they are writing.
		return nil, nil
	case p == nil:
		return nil, errHolds
	case !p.isMasked:
		return nil, nil
	}
	// Git will look for what is missing in the clone, where [View.Missed] is not told.
	if git.name == "clone" {
		s.view.Hint(p.path+".pack", errHolds)
	}
	switch {
	case git.copiesPacks(caller):
		if git.process == "" {
			s.copied[packReader{caller.Pid, p.path}] = true
		}
		return s.openSifted(p, ending)
	case ending == ".idx":
		return s.maskedIndex(p, actual, git.views())
	}
	return nil, nil
}

// describedPack returns the sifted file that a caller would get for one in objects/pack, or nil.
func (s *store) describedPack(name string, caller Caller) *os.File {
	git, ending := s.view.commandOf(caller), path.Ext(name)
	caller.Flags = unix.O_CLOEXEC // as git will open it
	if !git.copiesPacks(caller) || (git.opensAsObject(caller) && git.keepsWithin(s.checkout, caller)) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.readyToLook(git) {
		return nil
	}
	p, err := s.pack(strings.TrimSuffix(name, ending), false)
	if err != nil || p == nil || !p.isMasked {
		return nil
	}
	served, _ := s.openSifted(p, ending) // the opening will say why not
	return served
}

// leadsToOffsets says that a file speaks of the places in packs, and has no sifted copy.
func leadsToOffsets(name string) bool {
	return strings.HasPrefix(name, "multi-pack-index") || path.Ext(name) == ".bitmap"
}

// misleads says that such a file may speak of a pack that is sifted, and so would be wrong beside the copy.
func (s *store) misleads(name string, isQuiet bool) bool {
	packs, err := s.listPacks()
	return err != nil || slices.ContainsFunc(packs, func(each string) bool {
		if !strings.HasPrefix(name, "multi-pack-index") && name != each+".bitmap" {
			return false
		}
		p, err := s.pack(each, isQuiet)
		return err != nil || (p != nil && p.isMasked)
	})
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
