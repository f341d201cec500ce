//go:build linux

package gitview

import (
	"os"
	"path"
	"strings"
)

// maxAwaited is the size in bytes of the pack indexes, for some 75,000 objects, whose survey a mere listing waits for.
const maxAwaited = 2 << 20

// unlisted leaves out the withheld blobs that nothing refers to. Most repositories have
// some, and a copy that tried to read one would fail, though it needs none.
// A clone is shown nothing that it cannot read. Others may mean to delete the folder.
func (s *store) unlisted(folder string, caller Caller) func(base string) bool {
	git := s.view.commandOf(caller)
	if git.process != "" && git.name != "clone" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.readyToLook(git) {
		return nil
	}
	return func(base string) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		name := folder + "/" + base
		return s.record != nil && (s.isUnreachable(name) || (git.name == "clone" && s.isSparedAClone(name)))
	}
}

// readyToLook readies the masks for a listing or a stat(2), unless that would keep a program
// such as find waiting long. After a failure it is the opening of each file that fails, and says why.
func (s *store) readyToLook(git *gitCommand) bool {
	willRead := git.process != "" && !git.isQuiet
	return (willRead || s.hasRecord() || s.packIndexSize() <= maxAwaited) && s.learn() == nil && s.top != ""
}

func (s *store) isSparedAClone(name string) bool {
	if id, isLoose := looseID(name); isLoose && s.masked.has(id) {
		s.view.Hint(s.dir+"/"+name, errHolds)
		return true
	}
	return path.Dir(name) == "objects/pack" && leadsToOffsets(path.Base(name)) && s.misleads(path.Base(name), false)
}

func (s *store) isUnreachable(name string) bool {
	if id, isLoose := looseID(name); isLoose {
		return s.meet(name, id) == nil && s.masked.has(id) && idSet{string(s.record.files[nameless]), int(s.hash)}.has(id)
	}
	// Git gathers such objects in a pack that has a file of their times.
	stem := strings.TrimSuffix(name, path.Ext(name))
	if !strings.HasPrefix(name, "objects/pack/") || !s.holds(stem+".mtimes") {
		return false
	}
	p, err := s.pack(path.Base(stem), false)
	return err == nil && p != nil && p.isMasked
}

func (s *store) hasRecord() bool {
	if s.record != nil && s.judgedBy != "" {
		return true
	}
	_, err := os.Lstat(s.folder() + recordName)
	return err == nil
}

func (s *store) packIndexSize() (size int64) {
	files, _ := s.entriesOf("objects/pack") // the survey will say what is wrong
	for _, file := range files {
		if info, err := file.Info(); err == nil && path.Ext(file.Name()) == ".idx" {
			size += info.Size()
		}
	}
	return size
}
