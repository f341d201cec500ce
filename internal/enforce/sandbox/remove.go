//go:build linux && (amd64 || arm64)

package sandbox

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// checkMovable fails unless a node is an entry that the command could remove or rename.
func (s *supervisor) checkMovable(n *node) error {
	switch {
	case s.isPinned(n.path):
		return unix.EBUSY
	case n.origin == standIn || (n.zone != private && !n.forHarness && !s.isChangedOnHost(n)):
		return unix.EROFS
	}
	return nil
}

// isPinned says that a region starts at or beneath a path, which must therefore stay where it is.
func (s *supervisor) isPinned(name string) bool {
	return slices.ContainsFunc(s.regions, func(r region) bool {
		// A single file is replaced in its folder on the host, and a lent folder in the project is the project's.
		isFree := r.path == name && slices.Contains(s.singles, name)
		return worldpath.Within(r.path, name) && !isFree && (r.zone != lent || !worldpath.Within(r.path, s.root))
	})
}

// removalNeeds returns what it takes to remove a node. What a run has made itself it may take away again.
func (s *supervisor) removalNeeds(n *node) []gate.Need {
	if s.isMade(n) {
		return s.changeNeeds(n, checker.Write, n.kind())
	}
	return s.changeNeeds(n, checker.Delete, n.kind())
}

// remove answers unlink(2) and rmdir(2).
func (s *supervisor) remove(c *notify.Call, n *node) error {
	flags := c.Flags & unix.AT_REMOVEDIR
	switch isFolder := n.is(unix.S_IFDIR); {
	case !s.shows(n):
		return unix.ENOENT
	case isFolder && flags == 0:
		return unix.EISDIR
	case !isFolder && (flags != 0 || n.hasSlash):
		return unix.ENOTDIR
	case n.last == ".":
		return unix.EINVAL
	case n.last == "..":
		return unix.ENOTEMPTY
	case s.checkMovable(n) != nil:
		return s.checkMovable(n)
	case n.origin == held:
		s.dropHeld(n.path)
		return nil
	case isFolder && s.isChangedOnHost(n) && !isEmpty(n.fd):
		// Programs try this on each folder above a file, and nobody is to be asked about that.
		return unix.ENOTEMPTY
	}
	if err := s.gitAllowsRemoval(n); err != nil {
		return err
	}
	if err := s.permit(n.caller, s.removalNeeds(n)...); err != nil {
		return err
	}
	if err := s.keep(n); err != nil {
		return err
	}
	return s.atEntry(n, func(parent int, base string) error {
		if !isStill(parent, base, n) {
			return errReplaced
		}
		if err := unix.Unlinkat(parent, base, flags); err != nil {
			return err
		}
		s.forget(&n.info)
		s.parent.Store(nil)
		return nil
	})
}

// keep lets `umwelt undo` bring back a file that is about to lose its name.
func (s *supervisor) keep(n *node) error {
	if n.origin == onDisk && s.isChangedOnHost(n) && s.keepForUndo(n, gate.Unlinked) != nil {
		return unix.EACCES
	}
	return nil
}

// isStill says whether an entry is what a node found there, be that nothing.
func isStill(parent int, base string, n *node) bool {
	var info unix.Stat_t
	if err := unix.Fstatat(parent, base, &info, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return n.origin != onDisk
	}
	return n.origin == onDisk && inodeOf(&info) == inodeOf(&n.info)
}

// isEmpty says whether a folder has no entry, hidden or not. One that cannot be read is left to the kernel.
func isEmpty(folder int) bool {
	fd, err := openingOf(unix.O_RDONLY).again(folder)
	if err != nil {
		return true
	}
	defer unix.Close(fd)
	var entries [1024]byte
	size, _ := unix.Getdents(fd, entries[:])
	empty := true
	eachEntry(entries[:max(size, 0)], func(_ []byte, name string, _ uint64, _ byte) { empty = empty && (name == "." || name == "..") })
	return empty
}
