//go:build linux

package gitview

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A program that could give out a pack's bytes, as `git clone` and cp do, is served a
// copy without the withheld objects. The host's git makes it, and it is kept between runs.

const (
	// siftedName is the folder, among a store's in the state, with a folder for each copy.
	siftedName = "/sifted"
	// siftedEndings are those of the files that a copy has.
	siftedEndings = ".pack .idx .rev"
	// maxSifted is the size in bytes of the largest pack that is copied.
	maxSifted = 256 << 20
	// siftedFor is how long a copy stays once another has been made of its pack, as under another policy.
	siftedFor = time.Hour
)

// openSifted opens one of the files of a masked pack's copy.
func (s *store) openSifted(p *pack, ending string) (*os.File, error) {
	if !oneOf(siftedEndings, ending) {
		return nil, errHolds
	}
	if p.sifted == "" {
		folder, err := s.sift(p)
		if err != nil {
			return nil, err
		}
		p.sifted = folder
	}
	file, err := os.Open(p.sifted + "/pack" + ending)
	if err != nil {
		p.sifted = "" // it has been deleted, and is made again next time
	}
	return file, err
}

// sift returns the folder with a pack's copy, which it makes unless an earlier run has.
func (s *store) sift(p *pack) (string, error) {
	actual, err := openExactly(p.path+".pack", os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer actual.Close()
	if info, err := actual.Stat(); err != nil || info.Size() > maxSifted {
		return "", errHolds
	}
	content, err := readExactly(p.path + ".idx")
	if err != nil {
		return "", err
	}
	x, err := parsePackIndex(content, s.hash)
	if err != nil {
		return "", err
	}
	var wanted []byte
	for _, id := range slices.DeleteFunc(x.inPackOrder(), s.masked.has) {
		wanted = fmt.Appendf(wanted, "%x\n", id)
	}
	name, all := filepath.Base(p.path), s.folder()+siftedName
	folder := fmt.Sprintf("%s/%s.%x", all, name, sha256.Sum256(wanted))
	if _, err := os.Lstat(folder); err == nil {
		return folder, nil
	}
	s.dropSifted(name)
	if err := os.MkdirAll(all, 0o700); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(all, name+".")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	if err := s.packAnew(scratch, actual, content, wanted); err != nil {
		return "", fmt.Errorf("cannot copy a pack without the versions of hidden files: %w", err)
	}
	// Another run may have been quicker.
	if err := os.Rename(scratch+"/copy", folder); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return folder, nil
}

// packAnew writes some objects of an open pack to scratch/copy. Git gets a store with that pack
// alone, since one of a command's making could borrow from any repository of the host's.
func (s *store) packAnew(scratch string, actual *os.File, index, wanted []byte) error {
	r, err := s.newReader()
	if err != nil {
		return err
	}
	r.objects = scratch
	err = errors.Join(
		os.Mkdir(scratch+"/pack", 0o700), os.Mkdir(scratch+"/copy", 0o700),
		os.Symlink(selfLink(3), scratch+"/pack/pack-real.pack"), os.WriteFile(scratch+"/pack/pack-real.idx", index, 0o600),
	)
	if err != nil {
		return err
	}
	// With no window it searches for no deltas, and keeps those whose base stays.
	cmd := r.command("-c", "pack.writeReverseIndex=true", "pack-objects", "-q", "--window=0", "--delta-base-offset", scratch+"/copy/new")
	cmd.Stdin, cmd.ExtraFiles = bytes.NewReader(wanted), []*os.File{actual}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("git pack-objects: %w: %s", err, bytes.TrimSpace(out))
	}
	files, err := os.ReadDir(scratch + "/copy")
	for _, file := range files {
		err = errors.Join(err, os.Rename(scratch+"/copy/"+file.Name(), scratch+"/copy/pack"+filepath.Ext(file.Name())))
	}
	return err
}

// dropSifted deletes the copies of packs that are gone, and the old ones of a pack that gets a new one.
func (s *store) dropSifted(renewed string) {
	all := s.folder() + siftedName
	copies, _ := os.ReadDir(all) // at first there is none
	for _, each := range copies {
		name := strings.TrimSuffix(each.Name(), filepath.Ext(each.Name()))
		info, err := each.Info()
		isOld := name == renewed && err == nil && time.Since(info.ModTime()) > siftedFor
		if isOld || !s.holds("objects/pack/"+name+".idx") {
			_ = os.RemoveAll(all + "/" + each.Name()) // it only takes room
		}
	}
}
