//go:build unix

package own

import (
	"os"
	"syscall"
)

// isUsers says that a file belongs to the account that the agent runs under.
func isUsers(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	s, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(s.Uid) == os.Geteuid()
}
