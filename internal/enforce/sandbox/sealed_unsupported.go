//go:build !linux || !(amd64 || arm64)

package sandbox

import (
	"context"
	"os"
	"os/exec"
)

// Self returns a command that runs this binary again, with no variables. Its Cancel kills it.
func Self(args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	cmd := exec.CommandContext(context.Background(), self, args...)
	cmd.Env = []string{}
	return cmd, err
}

// Empty is [Self], since this system has no sandbox.
func Empty(_, _ string, args ...string) (*exec.Cmd, error) { return Self(args...) }

// Seal does nothing on this system.
func Seal() error { return nil }
