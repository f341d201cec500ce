//go:build linux

package gitview

import (
	"bytes"
	"compress/zlib"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A store is the objects of one repository.
type store struct {
	view *View
	// dir is the repository's git folder, and checkout the one whose hidden files count.
	dir string
	checkout

	mu sync.Mutex
	// hash, record and scanned are zero until the first look.
	hash    hashSize
	record  *record
	scanned *scan
	// protected says that the repository tracks a hidden file, or once did.
	protected bool
	// passed is the last caller for which [store.probe] had nothing to do.
	passed int
	// masked holds the ids of the objects to withhold, or is nil before the history is surveyed.
	masked map[string]bool
	// packs holds, by file name without its ending, what is known of each pack.
	packs map[string]*pack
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
		v.stores[dir] = &store{view: v, dir: dir, checkout: v.checkoutOfStore(dir)}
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
	return checkout{}
}

// locked calls do if the repository has hidden files, once their objects are known.
func (s *store) locked(do func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.readIndex(); err != nil || !s.protected {
		return err
	}
	if s.masked == nil {
		if err := s.survey(); err != nil {
			return err
		}
	}
	return do()
}

func (s *store) learn() error { return s.locked(func() error { return nil }) }

// maxProbed is the size in bytes of the pack indexes, for some 500,000 objects, past which [store.probe] does not look.
const maxProbed = 16 << 20

// probe looks for a file such as .env that was once committed at the top, and that the
// index no longer tells of. Few repositories have one, so only a git that prints history pays for the look.
func (s *store) probe(caller Caller) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.protected || s.masked != nil || s.passed == caller.Pid {
		return nil
	}
	if s.passed = caller.Pid; !s.view.commandOf(caller).printsHistory() {
		return nil
	}
	if err := s.readIndex(); err != nil || s.protected || s.top == "" || s.packIndexSize() > maxProbed {
		return err
	}
	if err := s.survey(); err != nil {
		s.passed = 0
		return err
	}
	s.protected = len(s.masked) > 0
	return nil
}

func (s *store) packIndexSize() (size int64) {
	files, _ := os.ReadDir(s.dir + "/objects/pack") // a new repository has none
	for _, file := range files {
		if info, err := file.Info(); err == nil && path.Ext(file.Name()) == ".idx" {
			size += info.Size()
		}
	}
	return size
}

// open decides a read of a file, given by its path from the git folder.
func (s *store) open(name string, actual *os.File, caller Caller) (served *os.File, err error) {
	if err := s.probe(caller); err != nil {
		return nil, err
	}
	err = s.locked(func() (err error) {
		if id, ok := looseID(name); ok {
			served, err = s.openLoose(id, actual, caller)
		} else if path.Dir(name) == "objects/pack" {
			served, err = s.openPacked(path.Base(name), actual, caller)
		}
		return err
	})
	return served, err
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

// masks reports whether a loose object is withheld.
func (s *store) masks(id string, file *os.File) (bool, error) {
	// It may be new since the survey, and so may the commit that names it.
	if !s.masked[id] && !s.record.loose[id] && isLooseBlob(file) {
		if err := s.survey(); err != nil {
			return true, err
		}
	}
	return s.masked[id], nil
}

func isLooseBlob(file *os.File) bool {
	object, err := zlib.NewReader(io.NewSectionReader(file, 0, maxFile))
	if err != nil {
		return false
	}
	kind := make([]byte, len("blob"))
	_, err = io.ReadFull(object, kind)
	return err == nil && string(kind) == "blob"
}

func (s *store) openLoose(id string, actual *os.File, caller Caller) (*os.File, error) {
	if masked, err := s.masks(id, actual); err != nil || !masked {
		return nil, err
	}
	git := s.view.commandOf(caller)
	switch {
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

// openPacked decides a read of a file in objects/pack.
func (s *store) openPacked(name string, actual *os.File, caller Caller) (*os.File, error) {
	git := s.view.commandOf(caller)
	if git.opensAsObject(caller) && git.keepsWithin(s.checkout, caller) {
		return nil, nil
	}
	ending := path.Ext(name)
	switch {
	case strings.HasPrefix(name, "multi-pack-index"), ending == ".rev", ending == ".bitmap":
		// These go by the true offsets. Git does without them.
		return nil, syscall.ENOENT
	case oneOf(".keep .promisor .mtimes", ending), ending == ".idx" && git.process == "":
		return nil, nil
	}
	p, err := s.pack(strings.TrimSuffix(name, ending))
	switch {
	case err != nil:
		return nil, err
	case p == nil && oneOf("index-pack fast-import", git.name):
		// They read back the pack that they are writing.
		return nil, nil
	case p == nil:
		return nil, Refusal{"it may hold a version of a hidden file"}
	case len(p.masked) == 0:
		return nil, nil
	case ending == ".idx":
		return s.maskedIndex(p, actual, git.views())
	case !git.opensAsObject(caller) || git.name == "pack-objects":
		// pack-objects copies each object's bytes up to the next that it knows of.
		return nil, errHolds
	}
	return nil, nil
}

// change decides a write to a file, given by its path from the git folder.
func (s *store) change(name string, caller Caller) error {
	return s.locked(func() error {
		// A file that is open for writing may be open for reading too.
		if id, ok := looseID(name); ok && s.masked[id] && s.holds(name) {
			return errHolds
		}
		if !strings.HasPrefix(name, "objects/pack/") {
			return nil
		}
		// A forged pack index would name a hidden object's bytes anew.
		git := s.view.commandOf(caller)
		reopens := caller.Flags&syscall.O_RDWR != 0 && caller.Flags&syscall.O_EXCL == 0 && path.Ext(name) == ".pack"
		if reopens || !oneOf(keepers+" "+packers, git.name) {
			return Refusal{"only git may change the packs of a repository that has hidden files"}
		}
		return nil
	})
}

func (s *store) holds(name string) bool {
	_, err := os.Lstat(s.dir + "/" + name)
	return err == nil
}

// leave decides whether a file or folder of the store may get another name.
func (s *store) leave(name, to string) error {
	return s.locked(func() error {
		from := s.dir + "/" + name
		if path.Dir(name) == "objects/pack" {
			if path.Dir(to) != path.Dir(from) {
				return Refusal{"it may hold a version of a hidden file"}
			}
			return nil
		}
		file, err := openExactly(from, os.O_RDONLY)
		if err != nil {
			return Refusal{"it may hold a version of a hidden file"}
		}
		defer file.Close()
		if id, ok := looseID(name); ok {
			if masked, err := s.masks(id, file); err != nil || masked {
				return errHolds
			}
		}
		return nil
	})
}

// listLoose returns the ids of the store's loose objects.
func (s *store) listLoose() []string {
	var ids []string
	folders, _ := os.ReadDir(s.dir + "/objects") // a store that cannot be listed cannot be read by git either
	for _, folder := range folders {
		if len(folder.Name()) != 2 {
			continue
		}
		files, _ := os.ReadDir(filepath.Join(s.dir, "objects", folder.Name()))
		for _, file := range files {
			if id, ok := looseID(folder.Name() + "/" + file.Name()); ok && len(id) == int(s.hash) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
