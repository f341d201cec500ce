//go:build unix

package detach

import (
	"os"
	"strconv"
	"syscall"
)

// apart gives the process a session of its own, and none of the files that this one inherited.
func apart() *syscall.SysProcAttr {
	open, _ := os.ReadDir("/dev/fd") // without it, only a parent that leaks files is held up
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return &syscall.SysProcAttr{Setsid: true}
}
