package detach

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// apart gives the process no console, and keeps the parent's interrupts from it.
func apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
}
