//go:build !js

package gitrepo

import (
	"context"
	"errors"
	"os/exec"
	"time"
)

func findProgram(path string) (string, bool) {
	found, err := exec.LookPath(path)
	return found, err == nil
}

// output runs a program until the deadline, and returns what it printed.
func output(deadline time.Time, dir string, env []string, program string, args []string) ([]byte, error) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, env, time.Second
	out, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return nil, ErrRefused
	}
	return out, err
}
