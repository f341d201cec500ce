//go:build linux && (amd64 || arm64)

package sandbox

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// This file remembers which files a run has made, since it may take those away again.

func (s *supervisor) noteMade(n *node, info *unix.Statx_t) {
	s.mu.Lock()
	s.made[inode{unix.Mkdev(info.Dev_major, info.Dev_minor), info.Ino}] = birthIn(info)
	s.mu.Unlock()
	s.run.Created(s.changedID(n))
	if kindOf(uint32(info.Mode)) == gate.Special {
		s.noteOwnSpecial(n.path)
	}
}

// identityOf returns a file's kind, number and time of birth, or zeroes if the host has
// been quick to remove it. With no name, dir is the file.
func identityOf(dir int, name string) (info unix.Statx_t) {
	_ = unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_BTIME, &info)
	return info
}

// birthIn returns when a file was made, or zero where that is not kept.
func birthIn(info *unix.Statx_t) int64 {
	return time.Unix(info.Btime.Sec, int64(info.Btime.Nsec)).UnixNano()
}

func birthOf(dir int, name string) int64 {
	info := identityOf(dir, name)
	return birthIn(&info)
}

func (s *supervisor) madeAt(info *unix.Stat_t) (born int64, isMade bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	born, isMade = s.made[inodeOf(info)]
	return born, isMade
}

// isMade says whether this run has created a node's file.
func (s *supervisor) isMade(n *node) bool {
	born, isMade := s.madeAt(&n.info)
	return isMade && born == birthOf(n.fd, "")
}

// hasMade says whether this run has created what is at a path.
func (s *supervisor) hasMade(name string) bool {
	var info unix.Stat_t
	if unix.Lstat(name, &info) != nil {
		return false
	}
	born, isMade := s.madeAt(&info)
	return isMade && born == birthOf(unix.AT_FDCWD, name)
}

// forget is for a file that has lost a name, which may have been its last.
func (s *supervisor) forget(info *unix.Stat_t) {
	if info.Nlink == 1 || kindOf(info.Mode) == gate.Folder {
		s.disown(info)
	}
}

// disown is also for a file that takes the place of the user's: to remove it is then to remove theirs.
func (s *supervisor) disown(info *unix.Stat_t) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.made, inodeOf(info))
}
