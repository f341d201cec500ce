//go:build unix

package undo

import (
	"io/fs"
	"syscall"
)

// hasOneName says that a file has no other hard link.
func hasOneName(info fs.FileInfo) bool {
	s, ok := info.Sys().(*syscall.Stat_t)
	return ok && s.Nlink == 1
}

// onOneDisk says that a hard link can lead from one file's place to the other's.
func onOneDisk(a, b fs.FileInfo) bool {
	x, xKnown := a.Sys().(*syscall.Stat_t)
	y, yKnown := b.Sys().(*syscall.Stat_t)
	return xKnown && yKnown && x.Dev == y.Dev
}
