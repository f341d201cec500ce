package reserved

import (
	"os"

	"golang.org/x/sys/windows"
)

func lock(file *os.File, flags uint32) error {
	return windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
}

// share takes a lock that others may share, until the file is closed.
func share(file *os.File) error { return lock(file, 0) }

// isFree says that nobody else has a lock.
func isFree(file *os.File) bool {
	return lock(file, windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY) == nil
}
