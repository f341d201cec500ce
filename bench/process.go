package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// build builds a command as a release is built, without cgo.
func build(dir, pkg string) (string, error) {
	path := filepath.Join(dir, filepath.Base(pkg))
	cmd := exec.Command("go", "build", "-o", path, pkg)
	if pkg == umweltCommand {
		cmd.Dir = ".." // with its own versions of its dependencies, not the peers'
	}
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return path, cmd.Run()
}

const umweltCommand = "./cmd/umwelt"

// process is a whole run of a program, whose output must hold some text.
type process struct {
	dir, stdin, want string
	argv             []string
	// env is added to this process's.
	env []string
}

func (p process) command() (*exec.Cmd, func(), error) {
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Dir = p.dir
	if p.env != nil {
		cmd.Env = append(os.Environ(), p.env...)
	}
	if p.stdin == "" {
		return cmd, func() {}, nil
	}
	in, err := os.Open(p.stdin)
	cmd.Stdin = in
	return cmd, func() { _ = in.Close() }, err
}

// contender checks the output once, which also warms every cache, and then
// times runs whose output is discarded.
func (p process) contender(name string) contender {
	checked := false
	return each(name, func() error {
		cmd, done, err := p.command()
		if err != nil {
			return err
		}
		defer done()
		if checked {
			return cmd.Run()
		}
		out, err := cmd.CombinedOutput()
		checked = true
		if err != nil || !strings.Contains(string(out), p.want) {
			return fmt.Errorf("want %q, got %v and %.300s", p.want, cmd.ProcessState, out)
		}
		return nil
	})
}
