//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	// maxListing is how many bytes of a folder's entries one call gets.
	maxListing = 64 << 10
	// maxXattr is the kernel's limit on an extended attribute.
	maxXattr = 64 << 10
)

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// look answers the calls that only ask about a file.
func (s *supervisor) look(c *notify.Call, n *node) (notify.Reply, error) {
	if n.origin == descriptor && c.Op != notify.Stat && c.Op != notify.Statx {
		// A descriptor that only points at a file may have been had by a race, and so may a folder's.
		reads, writes := openModes(n.fd)
		provesNothing := (!reads && !writes) || n.is(unix.S_IFDIR)
		if provesNothing && !s.byName(n) && c.Op != notify.Access {
			return notify.Reply{}, unix.ENOENT
		}
	}
	if err := s.gitAllowsLook(c, n); err != nil {
		return notify.Reply{}, err
	}
	if !s.shows(n) {
		s.noteMissed(n)
		return notify.Reply{}, unix.ENOENT
	}
	if c.Op == notify.Stat || c.Op == notify.Statx {
		if err := s.describeThroughGit(c, n); err != nil {
			return notify.Reply{}, err
		}
	}
	switch c.Op {
	case notify.Stat:
		if n.origin == held || n.origin == standIn {
			n.info.Nlink = 1
		}
		return notify.Return(0), c.Write(c.Args[0], bytesOf(&n.info))
	case notify.Statx:
		var info unix.Statx_t
		if err := unix.Statx(n.fd, "", unix.AT_EMPTY_PATH|c.Flags&unix.AT_STATX_SYNC_TYPE, int(uint32(c.Args[0])), &info); err != nil {
			return notify.Reply{}, err
		}
		if n.origin == held || n.origin == standIn {
			info.Nlink = 1
		}
		return notify.Return(0), c.Write(c.Args[1], bytesOf(&info))
	case notify.Access:
		return notify.Return(0), s.access(n, uint32(c.Args[0]))
	case notify.ReadLink:
		return s.readLink(c, n)
	case notify.GetXattr:
		return s.getXattr(c, n)
	case notify.Chdir:
		s.noteFolder(c.Thread, n)
	}
	// The kernel finds the path anew. Should it find another, the command has entered
	// or watched a folder in which each file is still judged by its own path.
	return notify.Continue(), nil
}

// noteFolder remembers where the command's own shell has gone.
func (s *supervisor) noteFolder(thread int, n *node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A shell's last command may take its process over, and where that goes is not the shell's doing.
	if thread == s.main && s.mainPrograms == 1 && n.is(unix.S_IFDIR) {
		s.lastDir = n.path
	}
}

func (s *supervisor) access(n *node, mode uint32) error {
	if mode&unix.W_OK == 0 || n.origin != onDisk || !s.isChangedOnHost(n) {
		return unix.Faccessat2(n.fd, "", mode, unix.AT_EMPTY_PATH)
	}
	// The mount is read-only, so the answer is the table's and the host's.
	for _, need := range s.changeNeeds(n, checker.Write, n.kind()) {
		if s.run.Check(need).Verdict == checker.Deny {
			return unix.EACCES
		}
	}
	fd, err := s.reach(n)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Faccessat2(fd, "", mode, unix.AT_EMPTY_PATH)
}

func (s *supervisor) readLink(c *notify.Call, n *node) (notify.Reply, error) {
	size := int(int32(c.Args[1]))
	if size <= 0 || !n.is(unix.S_IFLNK) {
		s.systemFolders.note(n)
		return notify.Reply{}, unix.EINVAL
	}
	target, isSelf := selfTarget(c, n.path)
	if !isSelf {
		var err error
		if target, err = readLink(n.fd); err != nil {
			return notify.Reply{}, err
		}
		if n.zone == processes && s.isConsole(n.path, target) {
			target = consolePath
		}
	}
	target = target[:min(len(target), size)]
	return notify.Return(len(target)), c.Write(c.Args[0], []byte(target))
}

func (s *supervisor) getXattr(c *notify.Call, n *node) (notify.Reply, error) {
	name, err := c.Text(c.Args[0])
	if err != nil {
		return notify.Reply{}, err
	}
	// The supervisor of root could read these, and the command could not.
	if strings.HasPrefix(name, "trusted.") {
		return notify.Reply{}, unix.ENODATA
	}
	value := make([]byte, min(c.Args[2], maxXattr))
	size, err := unix.Getxattr(selfLink(n.fd), name, value)
	if err != nil {
		return notify.Reply{}, err
	}
	return notify.Return(size), c.Write(c.Args[1], value[:min(size, len(value))])
}

// list reads a folder's next entries through the caller's own descriptor, and leaves out those that are hidden.
func (s *supervisor) list(c *notify.Call) (notify.Reply, error) {
	fd, err := c.Descriptor(c.Path.Dir)
	if err != nil {
		return notify.Reply{}, unix.EBADF
	}
	var dir string
	defer func() {
		if dir == "" {
			_ = unix.Close(fd)
		} else {
			s.listed.set(fd, dir)
		}
	}()
	entries := c.Buffer(int(min(uint32(c.Args[1]), maxListing)))
	for {
		size, err := unix.Getdents(fd, entries)
		if err != nil || size == 0 {
			return notify.Return(0), err
		}
		if dir == "" {
			dir = pathOf(fd)
		}
		// To return none would say that the folder has ended.
		if shown := s.filter(fd, dir, entries[:size], s.gitUnlisted(c, dir)); len(shown) > 0 {
			return notify.Return(len(shown)), c.Write(c.Args[0], shown)
		}
	}
}

// eachEntry calls visit for each struct linux_dirent64, with all its bytes.
func eachEntry(entries []byte, visit func(entry []byte, name string, number uint64, kind byte)) {
	const sizeAt, kindAt, nameAt = 16, 18, 19
	for len(entries) > nameAt {
		size := int(binary.NativeEndian.Uint16(entries[sizeAt:]))
		name, _, _ := bytes.Cut(entries[nameAt:size], []byte{0})
		visit(entries[:size], string(name), binary.NativeEndian.Uint64(entries), entries[kindAt])
		entries = entries[size:]
	}
}

// filter moves the entries that are shown to the front, and returns them.
func (s *supervisor) filter(fd int, dir string, entries []byte, isUnlisted func(base string) bool) []byte {
	// Only the harness itself can have opened one of its folders.
	shown, isHarnesses := entries[:0], s.zoneOf(dir) == harnesses
	isFree := s.freeIn(dir)
	eachEntry(entries, func(entry []byte, base string, _ uint64, kind byte) {
		if isUnlisted != nil && isUnlisted(base) {
			return
		}
		name := childOf(dir, base)
		isFreeFile := kind == unix.DT_REG && isFree != nil && isFree(name)
		if isFreeFile || base == "." || base == ".." || isHarnesses || s.showsEntry(fd, name, kind) {
			shown = append(shown, entry...)
		}
	})
	return shown
}

func (s *supervisor) showsEntry(folder int, name string, kind byte) bool {
	if !strings.HasPrefix(name, "/") {
		return false
	}
	z, mode := s.zoneOf(name), uint32(kind)<<12
	// In the project and the private folders the kind says all, which spares a look at each file.
	modeCounts := z != private && (z != governed || !worldpath.Within(name, s.root))
	if kind == unix.DT_UNKNOWN || modeCounts {
		var info unix.Stat_t
		if unix.Fstatat(folder, name[len(strings.TrimSuffix(parentOf(name), "/"))+1:], &info, unix.AT_SYMLINK_NOFOLLOW) != nil {
			return false
		}
		mode = info.Mode
	}
	return isStandIn(name) || s.showsPath(name, z, mode)
}
