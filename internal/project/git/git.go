// Package git runs the git command.
package git

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Command returns a command that runs git in a folder.
func Command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("git", args...)
	cmd.Dir = dir
	// A hook has GIT_DIR alone, with which git would take any folder for the top.
	if os.Getenv("GIT_WORK_TREE") == "" {
		cmd.Env = slices.DeleteFunc(cmd.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "GIT_DIR=") })
	}
	return cmd
}

// Output returns what git prints, less a final line break. The error is git's own message.
func Output(dir string, args ...string) (string, error) { return Run(Command(dir, args...)) }

// Run is [Output] for a command that is already made.
func Run(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if _, failed := errors.AsType[*exec.ExitError](err); failed && stderr.Len() > 0 {
		err = errors.New(strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSuffix(string(out), "\n"), err
}
