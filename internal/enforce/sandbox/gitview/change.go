//go:build linux

package gitview

import (
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// This file decides the changes to a store.

// change decides a write to a file, given by its path from the git folder.
func (s *store) change(name string, caller Caller) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.learn(); err != nil || s.top == "" {
		return err
	}
	if id, isLoose := looseID(name); isLoose {
		if !s.holds(name) {
			return s.noteMade(id)
		}
		// A file that is open for writing may be open for reading too.
		if err := s.meet(name, id); err != nil || !s.masked.has(id) {
			return err
		}
		return errHolds
	}
	if !strings.HasPrefix(name, "objects/pack/") || s.masked.isEmpty() {
		return nil
	}
	// A forged pack index would name a hidden object's bytes anew.
	reopens := caller.Flags&syscall.O_RDWR != 0 && caller.Flags&syscall.O_EXCL == 0 && path.Ext(name) == ".pack"
	if reopens || !oneOf(keepers+" "+packers, s.view.commandOf(caller).name) {
		return Refusal{"only git may change the packs of a repository that has hidden files"}
	}
	return nil
}

// noteMade is told of objects before a confined command puts them in the store.
func (s *store) noteMade(ids ...string) error {
	ids = slices.DeleteFunc(ids, func(id string) bool { return s.made[id] })
	// A repository with no history has nothing to protect, and tests make many such.
	if len(ids) > 0 && len(s.record.files) > 0 {
		if err := s.keepTags(madeName, ids); err != nil {
			return err
		}
	}
	for _, id := range ids {
		s.made[id] = true
	}
	return nil
}

// madeSoFar returns a test for what this run and earlier ones have made.
func (s *store) madeSoFar() (isMade func(id string) bool, err error) {
	content, err := s.kept(madeName)
	earlier := parseTags(content)
	return func(id string) bool { return s.made[id] || holdsTag(earlier, id) }, err
}

// enter decides whether a file or folder may get a name in the store.
func (s *store) enter(from, name string, caller Caller) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if info, err := os.Lstat(from); err == nil && info.IsDir() && !s.masked.isEmpty() {
		return Refusal{"objects are added one by one to a repository that has hidden files"}
	}
	git := s.view.commandOf(caller)
	// To pack a store's own objects anew makes none.
	if s.top == "" || path.Dir(name) != "objects/pack" || path.Ext(name) != ".idx" || oneOf(keepers+" pack-objects", git.name) {
		return nil
	}
	content, err := readExactly(from)
	if err != nil {
		return err
	}
	x, err := parsePackIndex(content, s.hash)
	if err != nil {
		return err
	}
	return s.noteMade(x.inPackOrder()...)
}

// leave decides whether a file or folder of the store may get another name. [store.change] has been asked.
func (s *store) leave(name, to string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	from := s.dir + "/" + name
	if s.masked.isEmpty() || (path.Dir(name) == "objects/pack" && path.Dir(to) == path.Dir(from)) {
		return nil
	}
	if info, err := os.Lstat(from); err != nil || !info.Mode().IsRegular() || path.Dir(name) == "objects/pack" {
		return errHolds
	}
	return nil
}

// remove decides whether a file of the store may be deleted.
func (s *store) remove(name string, caller Caller) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// To move a folder to another mount, a program copies it and then deletes it.
	if s.copied[packReader{caller.Pid, strings.TrimSuffix(s.dir+"/"+name, path.Ext(name))}] {
		return Refusal{"the copy that this program has read lacks the versions of hidden files, so the pack must stay"}
	}
	return s.learn()
}
