//go:build linux && (amd64 || arm64)

package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
)

// provide puts in the command's own file, if that lies outside the world. If the
// operator chose it, it can start whatever the table says, and its interpreter too.
func (b *box) provide(name string, depth int) {
	if strings.Contains(name, "/") && !path.IsAbs(name) {
		name = path.Join(b.dir, name)
	}
	if !b.opts.Trusted && !path.IsAbs(name) {
		return
	}
	file, err := exec.LookPath(name)
	if err != nil || depth == 0 {
		return
	}
	file = path.Join(realFolder(path.Dir(file)), path.Base(file))
	target, _ := filepath.EvalSymlinks(file)
	if _, governed := b.id(target); !governed && !b.Mounted(target) && !slices.Contains(b.layout.programs, path.Dir(file)) &&
		(b.opts.Trusted || b.programs.may(file) && b.programs.may(target)) {
		b.lone = append(b.lone, file, target)
	}
	if !b.opts.Trusted {
		return
	}
	b.programs.trusted = append(b.programs.trusted, b.programs.idOf(file), b.programs.idOf(target))
	// A link may lead through another program's name. The chain ends, since the program was found.
	for next, err := os.Readlink(file); err == nil; next, err = os.Readlink(file) {
		if !path.IsAbs(next) {
			next = path.Dir(file) + "/" + next
		}
		dir, base := path.Split(next)
		file = path.Join(realFolder(dir), base)
		b.programs.trusted = append(b.programs.trusted, b.programs.idOf(file))
	}
	f, err := os.Open(file)
	if err != nil {
		return
	}
	defer f.Close()
	words := slices.DeleteFunc(interpreter(f), func(word string) bool { return word[0] == '-' || strings.Contains(word, "=") })
	if len(words) > 1 && path.Base(words[0]) == "env" {
		b.provide(words[1], depth-1)
	}
	if len(words) > 0 {
		b.provide(words[0], depth-1)
	}
}

// lookPath finds the command as a shell inside would.
func (s *supervisor) lookPath(name string) (string, error) {
	var candidates []string
	switch {
	case path.IsAbs(name):
		candidates = []string{name}
	case strings.Contains(name, "/"):
		candidates = []string{s.dir + "/" + name}
	default:
		for _, dir := range s.path {
			candidates = append(candidates, path.Join(dir, name))
		}
	}
	for _, file := range candidates {
		at, err := s.stage.Resolve(0, file, true)
		if err != nil {
			return "", fmt.Errorf("%s %w: %w", diag.Printable(name), gate.ErrNotStartable, err)
		}
		if _, err := os.Stat(at.Path); at.Mounted && err == nil || at.Kind == stage.File {
			return file, nil
		}
		s.noteMissed(at)
	}
	if len(s.missed) > 0 {
		return "", fmt.Errorf("%s %w: refused to %s", diag.Printable(name), gate.ErrNotStartable, s.missed[0])
	}
	return "", fmt.Errorf("%s: %w; if it lies outside the world, add a projection of its folder", diag.Printable(name), ErrNotFound)
}
