//go:build linux

package gitview

import (
	"bytes"
	"compress/zlib"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A store is the objects of one repository.
type store struct {
	view *View
	// dir is the repository's git folder, and checkout the one whose hidden files count.
	dir string
	checkout

	mu sync.Mutex
	// hash, record and scanned are zero until they are needed.
	hash    hashSize
	record  *record
	scanned *scan
	// judgedBy is the stamp of the rules by which masked was worked out in this run, if it was.
	judgedBy string
	masked   masks
	// withheld holds the paths in the record that may not be read, in order.
	withheld []string
	// made holds the objects that this run has made.
	made map[string]bool
	// packs holds, by file name without its ending, what is known of each pack.
	packs map[string]*pack
	// copied holds the packs of which a program other than git has read a sifted copy.
	copied map[packReader]bool
}

// storeOf returns the store in which a path lies, and the path from its git folder.
func (v *View) storeOf(name string) (*store, string) {
	top := v.gitTop(name)
	if top == "" {
		return nil, ""
	}
	// A submodule's name may itself have "objects" in it.
	for at := len(top); ; at++ {
		next := strings.Index(name[at:]+"/", "/objects/")
		if next < 0 {
			return nil, ""
		}
		at += next
		dir := strings.TrimSuffix(name[:at], "/lfs")
		if dir == top || isRepository(dir) {
			return v.store(dir), name[len(dir)+1:]
		}
	}
}

// isRepository goes by the settings, since a confined command could delete anything else.
func isRepository(dir string) bool {
	_, err := os.Lstat(dir + "/config")
	return err == nil
}

func (v *View) store(dir string) *store {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.stores[dir] == nil {
		v.stores[dir] = &store{view: v, dir: dir, checkout: v.checkoutOfStore(dir), made: map[string]bool{}, copied: map[packReader]bool{}}
	}
	return v.stores[dir]
}

// checkoutOfStore returns the checkout that holds the root, if it is of a
// repository, and else the repository's main one. In any other, every file may be
// outside the world, which says nothing about what is secret.
func (v *View) checkoutOfStore(dir string) checkout {
	if top, gitDir, ok := worldpath.EnclosingCheckout(v.Root); ok && repositoryOf(gitDir) == dir {
		return checkout{top, gitDir}
	}
	if top, ok := worldpath.CheckoutOf(dir); ok {
		return checkout{top, dir}
	}
	// A submodule that is no longer checked out keeps its history, under a name that was its path.
	if outer, name, ok := strings.Cut(dir, "/.git/modules/"); ok {
		return checkout{outer + "/" + strings.ReplaceAll(name, "/modules/", "/"), dir}
	}
	return checkout{}
}

func (s *store) locked(do func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return do()
}

// learn brings the masks up to date with the policy and the index, and at first with the history.
func (s *store) learn() error {
	if s.record == nil {
		s.hash = checkout{gitDir: s.dir}.hashSize()
		if err := s.load(); err != nil {
			return err
		}
	}
	// Without a checkout, its files have no paths to be judged by.
	if s.top == "" {
		return nil
	}
	if s.judgedBy != s.view.Rules.Stamp() {
		return s.catchUp()
	}
	return s.readIndex()
}

// catchUp surveys what is new, and works out the masks again.
func (s *store) catchUp() error {
	s.judgedBy = ""
	stamp := s.view.Rules.Stamp()
	if err := s.survey(); err != nil {
		return err
	}
	if err := s.maskHistory(); err != nil {
		return err
	}
	s.judgedBy = stamp
	return s.readIndex()
}

func (s *store) readIndex() error {
	name := s.gitDir + "/index"
	var info unix.Stat_t
	err := unix.Lstat(name, &info)
	if errors.Is(err, unix.ENOENT) || (s.scanned != nil && s.scanned.stamp == stampFrom(&info)) {
		return nil
	}
	file, err := openExactly(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	scanned, err := s.view.scan(name, file)
	if err != nil {
		return err
	}
	return s.maskIndex(scanned)
}

// ready readies the masks for a caller. A quiet git prints no blob, so it makes do with those of an earlier run.
func (s *store) ready(git *gitCommand) (isQuiet bool, err error) {
	// A note is a blob. To make one is to survey the history, after which a ref can have any blob stand for it.
	mayPrintForged := git.isQuiet && git.mayShowNotes() && s.hasRecord()
	if !git.isQuiet || mayPrintForged || repositoryOf(git.checkout().gitDir) != s.dir {
		return false, s.learn()
	}
	if s.packs == nil {
		var ids []byte
		if ids, err = s.kept(masksName); err != nil {
			return true, err
		}
		s.hash = checkout{gitDir: s.dir}.hashSize()
		s.masked, s.packs = masks{ofHistory: idSet{string(ids), int(s.hash)}}, map[string]*pack{}
	}
	return true, nil
}

// open decides a read of a file, given by its path from the git folder.
func (s *store) open(name string, actual *os.File, caller Caller) (*os.File, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id, isLoose := looseID(name)
	if !isLoose && path.Dir(name) != "objects/pack" {
		return nil, nil
	}
	git := s.view.commandOf(caller)
	switch isQuiet, err := s.ready(git); {
	case err != nil || s.top == "":
		return nil, err
	case !isLoose:
		return s.openPacked(path.Base(name), actual, git, caller, isQuiet)
	case !isQuiet:
		if err := s.meet(name, id); err != nil {
			return nil, err
		}
	}
	return s.openLoose(id, git, caller)
}

// looseID returns the id of the object that a file holds by itself, be it git's or LFS's.
func looseID(name string) (string, bool) {
	dir, digits := path.Split(name)
	if !strings.HasPrefix(name, "lfs/") {
		digits = path.Base(dir) + digits
	}
	id, err := hex.DecodeString(digits)
	return string(id), err == nil && (len(id) == 20 || len(id) == 32)
}

// meet surveys a loose object that is new since the last survey, as the commit that names it may be.
func (s *store) meet(name, id string) error {
	if strings.HasPrefix(name, "lfs/") || len(id) != int(s.hash) || s.made[id] || s.record.loose[tagOf(id)] {
		return nil
	}
	return s.catchUp()
}

func (s *store) openLoose(id string, git *gitCommand, caller Caller) (*os.File, error) {
	switch {
	case !s.masked.has(id):
		return nil, nil
	case !git.opensAsObject(caller):
		return nil, errHolds
	case git.keepsWithin(s.checkout, caller):
		return nil, nil
	case !git.views():
		return nil, errHolds
	}
	// With a NUL in it, git says no more than that two binary files differ.
	text := fmt.Sprintf("hidden\x00%x", id)
	var object bytes.Buffer
	packer := zlib.NewWriter(&object)
	fmt.Fprintf(packer, "blob %d\x00%s", len(text), text)
	if err := packer.Close(); err != nil {
		return nil, err
	}
	return standIn(object.Bytes(), nil)
}

func (s *store) holds(name string) bool {
	_, err := os.Lstat(s.dir + "/" + name)
	return err == nil
}

// withholds says whether the history has a withheld file at a path, and whether it has one beneath it.
func (s *store) withholds(name string) (isFile, isFolder bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// This is asked about every tracked file, so what is known will do.
	if s.judgedBy == "" && s.learn() != nil {
		return false, false // git will fail at its first object
	}
	next, _ := slices.BinarySearch(s.withheld, name+"/")
	return s.isWithheld(name), next < len(s.withheld) && strings.HasPrefix(s.withheld[next], name+"/")
}
