//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// overflowID is what fstat(2) says inside of any owner but the user. A program
// that copies a file passes it back, and means the owner that is there.
const overflowID = 65534

// setAttribute answers the calls that change a file's size, mode, owner, times or extended attributes.
func (s *supervisor) setAttribute(c *notify.Call, n *node) error {
	change, err := attributeChange(c)
	if err != nil {
		return err
	}
	if n.origin == descriptor {
		_, writes := openModes(n.fd)
		// One that was opened for writing has been judged then, and one without a name is nobody's.
		isJudged := writes && (s.isWriter(&n.info) || n.info.Nlink == 0)
		if isJudged || isNameless(n.fd) {
			return change(n.fd, &n.info)
		}
		if !s.byName(n) {
			return unix.EPERM
		}
	}
	switch {
	case !s.shows(n):
		return unix.ENOENT
	case n.origin == held || (n.origin == onDisk && (n.zone == private || n.forHarness) && len(n.aliases) == 0):
		return change(n.fd, &n.info)
	case n.zone == devices && !worldpath.Within(parentOf(n.path), "/dev/pts"):
		// These are the host's own nodes.
		if c.Op == notify.SetTimes {
			return nil
		}
		return unix.EPERM
	case n.origin == standIn || (n.zone != private && !n.forHarness && n.zone != devices && !s.isChangedOnHost(n)):
		return unix.EROFS
	case c.Op == notify.SetMode && modeFor(c, &n.info) == n.info.Mode&^unix.S_IFMT:
		return nil // installers do this to each file, which may be another's too
	}
	if err := s.permitAttribute(c, n); err != nil {
		return err
	}
	reach := s.reachAlone
	if c.Op == notify.SetTimes {
		reach = s.reach // times harm no other name
	}
	fd, err := reach(n)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return change(fd, &n.info)
}

func (s *supervisor) permitAttribute(c *notify.Call, n *node) error {
	if err := s.permit(n.caller, s.changeNeeds(n, checker.Write, n.kind())...); err != nil || !s.isChangedOnHost(n) {
		return err
	}
	if c.Op == notify.Truncate {
		if err := s.gitAllowsChange(c, n); err != nil {
			return err
		}
	}
	if c.Op == notify.Truncate && n.is(unix.S_IFREG) && s.keepForUndo(n, gate.Overwritten) != nil {
		return unix.EACCES
	}
	// A folder's rights are also those of all that it holds, for the host's other users.
	if !n.is(unix.S_IFDIR) || c.Op == notify.SetTimes || s.isMade(n) {
		return nil
	}
	for _, name := range namesIn(n.path) {
		inner := childOf(n.path, name)
		if s.hides(inner) && realFolder(inner) == "" {
			return s.refuse(checker.Write, s.idOf(n.path), "the folder holds something hidden, so its rights must stay as they are")
		}
	}
	return nil
}

// modeFor leaves a folder its set-gid bit, which only passes on its group.
func modeFor(c *notify.Call, info *unix.Stat_t) uint32 {
	if kindOf(info.Mode) == gate.Folder {
		return uint32(c.Args[0]) & (plainModes | unix.S_ISGID)
	}
	return uint32(c.Args[0]) & plainModes
}

// attributeChange reads a call's arguments, and returns what makes its change to an open file.
func attributeChange(c *notify.Call) (func(fd int, info *unix.Stat_t) error, error) {
	switch c.Op {
	case notify.Truncate:
		return func(fd int, _ *unix.Stat_t) error { return unix.Truncate(selfLink(fd), int64(c.Args[0])) }, nil
	case notify.SetMode:
		return func(fd int, info *unix.Stat_t) error {
			if kindOf(info.Mode) == gate.Link {
				return unix.EOPNOTSUPP
			}
			// A descriptor that only points at its file cannot do this.
			if err := unix.Fchmod(fd, modeFor(c, info)); !errors.Is(err, unix.EBADF) {
				return err
			}
			return unix.Fchmodat(ownDescriptors(), strconv.Itoa(fd), modeFor(c, info), 0)
		}, nil
	case notify.SetOwner:
		return func(fd int, _ *unix.Stat_t) error {
			return unix.Fchownat(fd, "", ownerOf(c.Args[0]), ownerOf(c.Args[1]), unix.AT_EMPTY_PATH)
		}, nil
	case notify.SetTimes:
		times, err := timesOf(c)
		return func(fd int, _ *unix.Stat_t) error { return unix.UtimesNanoAt(fd, "", times, unix.AT_EMPTY_PATH) }, err
	}
	return xattrChange(c)
}

func ownerOf(register uint64) int {
	if id := int(int32(register)); id != overflowID {
		return id
	}
	return -1
}

// timesOf returns nil for the present.
func timesOf(c *notify.Call) ([]unix.Timespec, error) {
	address, unit := c.Args[0], int64(c.Args[1])
	if address == 0 {
		return nil, nil
	}
	if unit == 0 {
		var seconds [2]int64
		err := c.Read(address, bytesOf(&seconds))
		return []unix.Timespec{{Sec: seconds[0]}, {Sec: seconds[1]}}, err
	}
	var times [2]unix.Timespec
	err := c.Read(address, bytesOf(&times))
	times[0].Nsec, times[1].Nsec = times[0].Nsec*unit, times[1].Nsec*unit
	return times[:], err
}

func xattrChange(c *notify.Call) (func(fd int, info *unix.Stat_t) error, error) {
	name, err := c.Text(c.Args[0])
	if err != nil {
		return nil, err
	}
	// The others give a program powers, or a file a label, and root's supervisor could set them.
	if !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_") {
		return nil, unix.EOPNOTSUPP
	}
	if c.Op == notify.RemoveXattr {
		return func(fd int, _ *unix.Stat_t) error { return unix.Removexattr(selfLink(fd), name) }, nil
	}
	if c.Args[2] > maxXattr {
		return nil, unix.E2BIG
	}
	value := make([]byte, c.Args[2])
	return func(fd int, _ *unix.Stat_t) error {
		return unix.Setxattr(selfLink(fd), name, value, int(int32(c.Args[3])))
	}, c.Read(c.Args[1], value)
}
