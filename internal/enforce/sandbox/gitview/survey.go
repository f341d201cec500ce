//go:build linux

package gitview

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// commitsAtOnce bounds the memory for a walk.
	commitsAtOnce = 10_000
	// saveEvery is how much of a long survey is lost if the command is killed.
	saveEvery = 10 * time.Second
	// maxPointer is the size in bytes that an LFS pointer stays below.
	maxPointer = 1024
)

// update changes the record as it now is on the disk, while no other run does.
func (s *store) update(change func() error) error {
	if err := os.MkdirAll(s.folder(), 0o700); err != nil {
		return err
	}
	lock, err := os.Open(s.folder())
	if err != nil {
		return err
	}
	defer lock.Close()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX)
	}
	if err == nil {
		err = s.load()
	}
	if err == nil {
		err = change()
	}
	if err != nil {
		s.record, s.judgedBy = nil, "" // it may be half changed
	}
	return err
}

// survey records the paths of the blobs in the objects that are new.
func (s *store) survey() error {
	// Git moves objects from loose files into packs, so in this order none is missed.
	loose, err := s.listLoose()
	if err != nil {
		return err
	}
	packs, err := s.listPacks()
	isNew := func(id string) bool { return !s.record.loose[tagOf(id)] && !s.made[id] }
	isNewPack := func(name string) bool { return !slices.Contains(s.record.Packs, name) }
	if err != nil || (!slices.ContainsFunc(loose, isNew) && !slices.ContainsFunc(packs, isNewPack)) {
		return err
	}
	err = s.update(func() error {
		fresh, err := s.unseenIn(slices.DeleteFunc(slices.Clone(packs), func(name string) bool { return !isNewPack(name) }))
		fresh = append(fresh, slices.DeleteFunc(slices.Clone(loose), func(id string) bool { return s.record.loose[tagOf(id)] })...)
		if err == nil && len(fresh) > 0 {
			err = s.findVersions(fresh)
		}
		if err != nil {
			return err
		}
		s.record.Packs = packs
		s.record.setLoose(appendTags(nil, loose))
		if err := s.save(); err != nil {
			return err
		}
		return s.keepTags(seenName, fresh)
	})
	if err != nil {
		return fmt.Errorf("cannot find the hidden files in git's history: %w", err)
	}
	return nil
}

// entriesOf lists a folder of the store. A new repository lacks some.
func (s *store) entriesOf(name string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(s.dir + "/" + name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

func (s *store) listLoose() (ids []string, err error) {
	folders, err := s.entriesOf("objects")
	for _, folder := range folders {
		if err != nil || len(folder.Name()) != 2 || !folder.IsDir() {
			continue
		}
		var files []fs.DirEntry
		files, err = s.entriesOf("objects/" + folder.Name())
		for _, file := range files {
			if id, ok := looseID(folder.Name() + "/" + file.Name()); ok && len(id) == int(s.hash) && file.Type().IsRegular() {
				ids = append(ids, id)
			}
		}
	}
	return ids, err
}

func (s *store) listPacks() (names []string, err error) {
	files, err := s.entriesOf("objects/pack")
	for _, file := range files {
		if name, isIndex := strings.CutSuffix(file.Name(), ".idx"); isIndex {
			names = append(names, name)
		}
	}
	return names, err
}

// unseenIn returns the objects in some packs that no survey has had. After `git gc` there are none.
func (s *store) unseenIn(packs []string) (fresh []string, err error) {
	if len(packs) == 0 {
		return nil, nil
	}
	content, err := s.kept(seenName)
	if err != nil {
		return nil, err
	}
	seen := parseTags(content)
	for _, name := range packs {
		x, err := s.readPackIndex(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // the host has just packed it anew
		} else if err != nil {
			return nil, err
		}
		fresh = append(fresh, slices.DeleteFunc(x.inPackOrder(), func(id string) bool { return holdsTag(seen, id) })...)
	}
	return fresh, nil
}

// findVersions takes every commit, also one that no branch leads to, since git prints those too.
//
// A confined command can put any blob in the index or in a commit, under a name that is
// visible. So what those say counts only for a blob of which nothing else is known.
func (s *store) findVersions(objects []string) error {
	isMade, err := s.madeSoFar()
	if err != nil {
		return err
	}
	r, err := s.newReader()
	if err != nil {
		return err
	}
	defer r.close()

	var commits, madeCommits, small []string
	blobs := map[string]bool{}
	err = r.describe(objects, func(id, kind string, size int) {
		switch {
		case kind == "commit" && isMade(id):
			madeCommits = append(madeCommits, id)
		case kind == "commit":
			commits = append(commits, id)
		case kind != "tree" && kind != "tag":
			// One that cannot be read now may be a blob too.
			blobs[id] = true
			if size < maxPointer {
				small = append(small, id)
			}
		}
	})
	if err == nil {
		err = s.recordCommits(r, commits)
	}
	claimed := map[string][]string{}
	claim := func(name, id string) { claimed[id] = append(claimed[id], name) }
	for some := range slices.Chunk(madeCommits, commitsAtOnce) {
		err = errors.Join(err, s.walk(r, some, claim))
	}
	if err != nil {
		return err
	}
	dropKnown(s, blobs)
	if len(blobs) > 0 {
		s.eachStaged(claim)
	}
	dropKnown(s, claimed)
	for id, names := range claimed {
		for _, name := range names {
			s.record.add(name, id)
		}
	}
	for id := range blobs {
		if claimed[id] == nil && !isMade(id) {
			s.record.add(nameless, id)
		}
	}
	return s.recordPointers(r, small)
}

func (s *store) recordCommits(r *reader, commits []string) error {
	saved, since := 0, time.Now()
	for done := 0; done < len(commits); {
		some := commits[done:min(done+commitsAtOnce, len(commits))]
		if err := s.walk(r, some, s.record.add); err != nil {
			return err
		}
		done += len(some)
		if time.Since(since) < saveEvery {
			continue
		}
		if err := s.save(); err != nil {
			return err
		}
		if err := s.keepTags(seenName, commits[saved:done]); err != nil {
			return err
		}
		saved, since = done, time.Now()
	}
	return nil
}

// eachStaged calls found for each blob in the index of any of the repository's checkouts.
func (s *store) eachStaged(found func(name, id string)) {
	gitDirs := []string{s.dir}
	// What is missed here is left without a name, and so is withheld.
	worktrees, _ := s.entriesOf("worktrees")
	for _, worktree := range worktrees {
		gitDirs = append(gitDirs, s.dir+"/worktrees/"+worktree.Name())
	}
	for _, gitDir := range gitDirs {
		x, _, err := checkout{gitDir: gitDir}.current()
		for i := 0; err == nil && i < len(x.entries); i++ {
			if e := &x.entries[i]; e.isLink() {
				found(links, e.id())
			} else if e.isBlob() {
				found(e.name, e.id())
			}
		}
	}
}

// recordPointers records the large files for which some small blobs stand.
func (s *store) recordPointers(r *reader, blobs []string) error {
	if !s.holds("lfs") {
		return nil
	}
	return r.read(blobs, func(i int, content []byte) {
		_, rest, _ := bytes.Cut(content, []byte("\noid sha256:"))
		if large, err := hex.AppendDecode(nil, rest[:min(len(rest), 2*sha256.Size)]); err == nil && len(large) == sha256.Size {
			s.record.Large = append(append(s.record.Large, blobs[i]...), large[:s.hash]...)
		}
	})
}
