//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"errors"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
)

// unnamed is the part of O_TMPFILE that is not O_DIRECTORY.
const unnamed = unix.O_TMPFILE &^ unix.O_DIRECTORY

// opening is what a call to open(2) asks for.
type opening struct {
	flags         int
	reads, writes bool
}

func openingOf(flags int) opening {
	mode := flags & unix.O_ACCMODE
	return opening{flags: flags, reads: mode != unix.O_WRONLY, writes: mode != unix.O_RDONLY || flags&unix.O_TRUNC != 0}
}

func (o opening) has(flag int) bool { return o.flags&flag != 0 }

// again opens the very file that a descriptor points at.
func (o opening) again(fd int) (int, error) {
	flags := o.flags&^(unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW) | unix.O_CLOEXEC | unix.O_NOCTTY
	for {
		if opened, err := unix.Openat(ownDescriptors(), strconv.Itoa(fd), flags, 0); !errors.Is(err, unix.EINTR) {
			return opened, err
		}
	}
}

// ownDescriptors saves three steps in each of many lookups.
var ownDescriptors = sync.OnceValue(func() int {
	fd, _ := unix.Open("/proc/self/fd", unix.O_PATH|unix.O_CLOEXEC, 0) // each use then fails
	return fd
})

func (s *supervisor) open(c *notify.Call, n *node) (notify.Reply, error) {
	o := openingOf(c.Flags)
	if o.has(unix.O_PATH) {
		if !s.shows(n) {
			return notify.Reply{}, unix.ENOENT
		}
		// Such a descriptor cannot be handed over. It gives no bytes, and each use of it is judged.
		if n.origin == onDisk || n.origin == descriptor {
			return notify.Continue(), nil
		}
		o = openingOf(c.Flags & (unix.O_CLOEXEC | unix.O_DIRECTORY))
	}
	if s.leavesFolderToKernel(n, o) || s.leavesSystemFileToKernel(c, n, o) {
		return notify.Continue(), nil
	}
	fd, err := s.openNode(c, n, o)
	return notify.Give(fd, o.has(unix.O_CLOEXEC)), err
}

func (s *supervisor) openNode(c *notify.Call, n *node, o opening) (int, error) {
	if n.origin == descriptor && !n.is(unix.S_IFDIR) {
		// /dev/stdout and its kin give again what the caller has, wherever that file is.
		reads, writes := openModes(n.fd)
		isPipe := n.is(unix.S_IFIFO) && isNameless(n.fd)
		if isPipe || ((!o.reads || (reads && !s.isGitsOwn(n))) && (!o.writes || writes)) {
			return s.openWaiting(c, n, n.fd, o)
		}
	}
	if !s.byName(n) {
		return -1, unix.EACCES
	}
	switch isShown := s.shows(n); {
	case o.has(unix.O_CREAT) && n.hasSlash && !n.endsInDots():
		return -1, unix.EISDIR
	case !isShown && o.has(unix.O_CREAT):
		return s.create(c, n, o)
	case !isShown:
		s.noteAbsent(n)
		s.noteMissedObject(n)
		return -1, unix.ENOENT
	case o.has(unix.O_CREAT) && o.has(unix.O_EXCL):
		return -1, unix.EEXIST
	case n.is(unix.S_IFLNK) && !o.has(unix.O_DIRECTORY):
		return -1, unix.ELOOP
	case o.has(unix.O_DIRECTORY) && !n.is(unix.S_IFDIR):
		return -1, unix.ENOTDIR
	case o.has(unnamed):
		return s.createUnnamed(c, n, o)
	case n.is(unix.S_IFDIR) && (o.writes || o.has(unix.O_CREAT)):
		return -1, unix.EISDIR
	case n.is(unix.S_IFDIR), n.origin == held:
		return o.again(n.fd)
	case !n.is(unix.S_IFREG):
		return s.openSpecial(c, n, o)
	case o.writes:
		return s.openToWrite(c, n, o)
	}
	return s.openToRead(c, n, o)
}

// openToRead opens through the read-only mount.
func (s *supervisor) openToRead(c *notify.Call, n *node, o opening) (int, error) {
	if n.origin == standIn {
		return o.again(n.fd)
	}
	if isFree := len(n.aliases) == 0 && n.zone == governed && s.isFree(n.path, false); !isFree {
		if err := s.permit(n.caller, s.readNeeds(n)...); err != nil {
			return -1, err
		}
	}
	if n.zone != governed && n.zone != private && !n.forHarness && s.mustNotBeCopied(c, n) {
		return -1, unix.EACCES
	}
	if err := s.checkOtherNames(n); err != nil {
		return -1, err
	}
	if err := s.maskGitSettings(n); err != nil {
		return -1, err
	}
	fd, err := o.again(n.fd)
	if err != nil || n.origin == standIn {
		return fd, err
	}
	return s.throughGit(c, n, fd)
}

func (s *supervisor) openToWrite(c *notify.Call, n *node, o opening) (int, error) {
	if n.origin == standIn && n.zone == private {
		// The command takes one of the user's settings over, as it is.
		return s.adoptSetting(n, o)
	}
	if err := s.gitAllowsChange(c, n); err != nil {
		return -1, err
	}
	needs := s.changeNeeds(n, checker.Write, gate.Regular)
	if o.reads {
		needs = append(needs, s.readNeeds(n)...)
	}
	if err := s.permit(n.caller, needs...); err != nil {
		return -1, err
	}
	if o.reads {
		if err := s.keepGitLogin(n); err != nil {
			return -1, err
		}
	}
	if n.origin != onDisk || !s.isChangedOnHost(n) {
		return o.again(n.fd) // the mount decides
	}
	if s.keepForUndo(n, gate.Overwritten) != nil {
		return -1, unix.EACCES
	}
	target, err := s.reachAlone(n)
	if err != nil {
		return -1, err
	}
	defer unix.Close(target)
	fd, err := o.again(target)
	if err == nil {
		s.noteWriter(fd, s.idOf(n.path))
	}
	return fd, err
}

func (s *supervisor) adoptSetting(n *node, o opening) (int, error) {
	parent, base, err := s.openParent(n)
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	fd, err := unix.Openat(parent, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return -1, errReplaced
	}
	defer unix.Close(fd)
	if err := copyContents(fd, n.fd); err != nil {
		return -1, err
	}
	return o.again(fd)
}

// openSpecial opens a device or a pipe. One that the host put in the world would be a way out.
func (s *supervisor) openSpecial(c *notify.Call, n *node, o opening) (int, error) {
	switch {
	case n.path == "/dev/tty":
		return s.openTerminal(c, o)
	case n.zone == devices || n.zone == private:
		return s.openWaiting(c, n, n.fd, o)
	case n.is(unix.S_IFSOCK):
		return -1, unix.ENXIO
	case !n.is(unix.S_IFIFO) || !s.isOwnSpecial(n):
		return -1, s.refuse(checker.Read, cmp.Or(n.id, n.path), "it is a device or a pipe of the host's")
	}
	return s.openWaiting(c, n, n.fd, o)
}

// openTerminal opens the caller's terminal, where the kernel would give this process's.
func (s *supervisor) openTerminal(c *notify.Call, o opening) (int, error) {
	name, isInside, err := terminalOf(c)
	if err != nil {
		return -1, err
	}
	root := s.host
	if isInside {
		root = s.holder.root
	}
	fd, err := openBeneath(root, name, unix.O_PATH)
	if err != nil {
		return -1, unix.ENXIO
	}
	defer unix.Close(fd)
	return o.again(fd)
}

// openWaiting is [opening.again] for what may be a pipe, whose opening waits for the other end.
func (s *supervisor) openWaiting(c *notify.Call, n *node, fd int, o opening) (opened int, err error) {
	if !n.is(unix.S_IFIFO) || o.has(unix.O_NONBLOCK) || isNameless(fd) {
		return o.again(fd)
	}
	interrupted := c.Wait(func() { opened, err = o.again(fd) }, func() {
		// To be the other end for a moment is the only way to end the wait.
		if both, err := openingOf(unix.O_RDWR | unix.O_NONBLOCK).again(fd); err == nil {
			_ = unix.Close(both)
		}
	})
	if interrupted != nil && err == nil {
		_ = unix.Close(opened)
	}
	return opened, cmp.Or(interrupted, err)
}

// create makes a file where the command sees none.
func (s *supervisor) create(c *notify.Call, n *node, o opening) (fd int, err error) {
	if err := s.checkFree(n); err != nil {
		return -1, err
	}
	mode := uint32(c.Args[0]) & plainModes
	if n.zone == governed && !s.view().MayWrite(n.id) && (s.shouldHold(n, o.has(unix.O_EXCL)) || s.mayIgnoreAll(n)) {
		return s.createHeld(c, n, o, mode)
	}
	err = s.makeEntry(c, n, gate.Regular, func(parent int, base string) (err error) {
		fd, err = unix.Openat(parent, base, o.flags|unix.O_EXCL|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
		return err
	})
	if errors.Is(err, unix.EEXIST) && !o.has(unix.O_EXCL) {
		return -1, errReplaced
	} else if err == nil && s.isChangedOnHost(n) {
		s.noteWriter(fd, s.changedID(n))
	}
	return fd, err
}

// createUnnamed makes a file for O_TMPFILE. It is judged when it gets a name.
func (s *supervisor) createUnnamed(c *notify.Call, folder *node, o opening) (fd int, err error) {
	if s.isChangedOnHost(folder) && !s.mayWriteIn(s.idOf(folder.path)) {
		return -1, unix.EACCES
	}
	dir, err := s.reach(folder)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	err = s.withUmaskOf(c, func() (err error) {
		fd, err = unix.Openat(dir, ".", o.flags|unix.O_CLOEXEC, uint32(c.Args[0])&plainModes)
		return err
	})
	return fd, err
}
