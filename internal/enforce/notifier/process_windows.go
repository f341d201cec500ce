package notifier

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// systemPath has the folders of programs that only an administrator changes.
func systemPath() string { return `C:\Windows\System32;C:\Windows\System32\WindowsPowerShell\v1.0` }

// detached keeps a process from ending with the group or the console of its parent.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}

// runWithChildren runs a command. A timeout ends only the command itself here.
func runWithChildren(cmd *exec.Cmd) error { return cmd.Run() }
