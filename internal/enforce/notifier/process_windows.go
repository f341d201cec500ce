package notifier

import (
	"os/exec"
)

// systemPath has the folders of programs that only an administrator changes.
func systemPath() string { return `C:\Windows\System32;C:\Windows\System32\WindowsPowerShell\v1.0` }

// runWithChildren runs a command. A timeout ends only the command itself here.
func runWithChildren(cmd *exec.Cmd) error { return cmd.Run() }
