//go:build unix

package notifier

import (
	"os/exec"
	"syscall"
)

// systemPath has the folders of programs that only an administrator changes.
func systemPath() string { return "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin" }

// runWithChildren runs a command so that a timeout also ends what it has started.
func runWithChildren(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}
