//go:build unix

package reserved

import (
	"os"

	"golang.org/x/sys/unix"
)

// share takes a lock that others may share, until the file is closed.
func share(file *os.File) error { return unix.Flock(int(file.Fd()), unix.LOCK_SH) }

// isFree says that nobody else has a lock.
func isFree(file *os.File) bool { return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil }
