//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// rename answers rename(2). To the table it is a read and a removal of each file
// that moves, and a write under each new name.
func (s *supervisor) rename(c *notify.Call, from *node) error {
	to, err := s.resolveArgument(c, c.To, asEntry, false)
	if err != nil {
		return err
	}
	defer to.close()
	flags := uint(uint32(c.Args[0]))
	exchanges := flags&unix.RENAME_EXCHANGE != 0
	if err := s.checkRename(from, &to, flags); err != nil {
		return err
	}
	if err := s.gitAllowsMove(c, from, &to, exchanges); err != nil {
		return err
	}
	if done, err := s.saveSettings(from, &to, flags); done || err != nil {
		return err
	}
	switch {
	case s.shows(&to) && inodeOf(&from.info) == inodeOf(&to.info):
		return nil // as in the kernel, both names stay
	case from.origin == held || to.origin == held || (!exchanges && from.is(unix.S_IFREG) && s.shouldHold(&to, false)):
		if exchanges {
			return unix.EINVAL
		}
		return s.renameHeld(from, &to, flags)
	case !s.isChangedOnHost(from):
		if err := s.permit(from.caller, slices.Concat(from.needs(checker.Delete, from.kind()), to.needs(checker.Write, from.kind()))...); err != nil {
			return err
		}
		return s.move(from, &to, flags)
	}

	forth, err := s.permitMove(from, &to, exchanges)
	if err != nil {
		return err
	}
	var back map[string]gate.Kind
	if exchanges {
		back, err = s.permitMove(&to, from, true)
	} else {
		err = s.keep(&to)
	}
	if err == nil && s.git.Concerns(to.path) {
		err = s.gitError(checker.Write, &to, s.git.Replace(from.path, to.path))
	}
	if err != nil {
		return err
	}
	return s.changing.during(unix.LOCK_EX, func() error {
		// A file that came into a folder since it was judged would get a name that was not.
		if !stillHolds(from, forth) || (exchanges && !stillHolds(&to, back)) {
			return errReplaced
		}
		s.run.Moving(s.idOf(from.path), s.idOf(to.path))
		if exchanges {
			s.run.Moving(s.idOf(to.path), s.idOf(from.path))
		}
		if err := s.move(from, &to, flags); err != nil {
			return err
		}
		if to.exists() && (!s.isMade(from) || !s.isMade(&to)) {
			s.disown(&from.info)
			s.disown(&to.info)
		}
		s.followMove(from.path, to.path, from, forth)
		if exchanges {
			s.followMove(to.path, from.path, &to, back)
		} else if to.exists() {
			s.forget(&to.info)
		}
		return nil
	})
}

// checkRename gives, in the kernel's order, the errors that do not depend on the
// table, so that nobody is asked in vain.
func (s *supervisor) checkRename(from, to *node, flags uint) error {
	exchanges, keeps := flags == unix.RENAME_EXCHANGE, flags == unix.RENAME_NOREPLACE
	isFolder, isTaken := from.is(unix.S_IFDIR), s.shows(to) && to.origin != standIn
	// Each is a mount of its own. A program then copies, and the copy is judged as any file is.
	crosses := s.isChangedOnHost(from) != s.isChangedOnHost(to) || (s.isChangedOnHost(from) && s.areaOf(from.path) != s.areaOf(to.path))
	switch {
	case flags != 0 && !exchanges && !keeps:
		return unix.EINVAL
	case from.endsInDots(), to.endsInDots() && !keeps:
		return unix.EBUSY
	case to.endsInDots():
		return unix.EEXIST
	case !s.shows(from), exchanges && !isTaken:
		return unix.ENOENT
	case crosses:
		return unix.EXDEV
	case keeps && isTaken:
		return unix.EEXIST
	case exchanges && to.hasSlash && !to.is(unix.S_IFDIR), !isFolder && (from.hasSlash || (to.hasSlash && !exchanges)):
		return unix.ENOTDIR
	case from.path == to.path:
		return nil
	case worldpath.Within(to.path, from.path), exchanges && worldpath.Within(from.path, to.path):
		return unix.EINVAL
	case worldpath.Within(from.path, to.path):
		return unix.ENOTEMPTY
	case s.checkMovable(from) != nil:
		return s.checkMovable(from)
	case !isTaken && to.origin != standIn:
		return s.checkFree(to)
	case s.isPinned(to.path):
		return unix.EBUSY
	case exchanges:
		return nil
	case isFolder && !to.is(unix.S_IFDIR):
		return unix.ENOTDIR
	case !isFolder && to.is(unix.S_IFDIR):
		return unix.EISDIR
	case isFolder && !isEmpty(to.fd):
		return unix.ENOTEMPTY
	}
	return nil
}

// permitMove asks for one half of a rename, and returns what a folder held when it was judged.
func (s *supervisor) permitMove(from, to *node, exchanges bool) (map[string]gate.Kind, error) {
	if to.exists() && !s.shows(to) {
		return nil, s.permitNew(to, from.kind())
	}
	needs := s.changeNeeds(to, checker.Write, from.kind())
	// In an exchange each name gets another file, and none is removed.
	if !exchanges || from.is(unix.S_IFDIR) {
		needs = append(needs, s.removalNeeds(from)...)
	}
	if to.is(unix.S_IFLNK) && !from.is(unix.S_IFLNK) {
		needs = append(needs, s.changeNeeds(to, checker.Write, gate.Link)...)
	}
	// The bytes can be read under the new name, so the old one's taints and counters apply.
	if from.is(unix.S_IFREG) {
		needs = append(needs, s.readNeeds(from)...)
	}
	held, err := contentsOf(from)
	if err != nil {
		return nil, err
	}
	for _, rest := range slices.Sorted(maps.Keys(held)) {
		old, kind := from.path+rest, held[rest]
		if s.zoneOf(old) == outside || (kind != gate.Folder && !s.run.Sees(s.idOf(old), kind)) {
			return nil, s.refuse(checker.Delete, s.idOf(from.path), "the folder holds something hidden, which must stay where it is")
		}
		removal := checker.Delete
		if s.hasMade(old) {
			removal = checker.Write
		}
		needs = append(needs, need(removal, s.idOf(old), kind), need(checker.Write, s.idOf(to.path+rest), kind))
		if kind == gate.Regular {
			needs = append(needs, need(checker.Read, s.idOf(old), kind))
		}
	}
	return held, s.permit(from.caller, needs...)
}

// contentsOf returns all that lies beneath a folder, by what follows its path. A file holds nothing.
func contentsOf(n *node) (map[string]gate.Kind, error) {
	if !n.is(unix.S_IFDIR) {
		return nil, nil
	}
	held := map[string]gate.Kind{}
	err := filepath.WalkDir(n.path, func(name string, e fs.DirEntry, err error) error {
		if err == nil && name != n.path {
			held[name[len(n.path):]] = gate.KindOf(e.Type())
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errReplaced
	}
	return held, err
}

// stillHolds says that a folder holds nothing but what it was judged with.
func stillHolds(n *node, judged map[string]gate.Kind) bool {
	now, err := contentsOf(n)
	for rest, kind := range now {
		if was, ok := judged[rest]; !ok || was != kind {
			return false
		}
	}
	return err == nil
}

// move renames, if both entries are still what they were.
func (s *supervisor) move(from, to *node, flags uint) error {
	oldParent, oldBase, err := s.openParent(from)
	if err != nil {
		return err
	}
	defer unix.Close(oldParent)
	newParent, newBase, err := s.openParent(to)
	if err != nil {
		return err
	}
	defer unix.Close(newParent)
	if s.isChangedOnHost(from) && (!isStill(oldParent, oldBase, from) || !isStill(newParent, newBase, to)) {
		return errReplaced
	}
	return unix.Renameat2(oldParent, oldBase, newParent, newBase, flags)
}

// followMove brings up to date what is known by path.
func (s *supervisor) followMove(from, to string, moved *node, held map[string]gate.Kind) {
	s.links.add(&moved.info, to)
	if len(held) > 0 {
		s.links.forget()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writers.rename(inodeOf(&moved.info), s.idOf(from), s.idOf(to), len(held) > 0)
	for name, file := range s.held {
		if worldpath.Within(name, from) && moved.is(unix.S_IFDIR) {
			delete(s.held, name)
			s.held[to+name[len(from):]] = file
		}
	}
}
