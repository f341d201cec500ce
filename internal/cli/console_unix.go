//go:build unix

package cli

import (
	"os/signal"
	"syscall"
)

// ignoreBackgroundReads makes a read of the terminal from the background fail, and not stop the process.
func ignoreBackgroundReads() { signal.Ignore(syscall.SIGTTIN) }
