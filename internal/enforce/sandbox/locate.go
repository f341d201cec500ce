//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// trust lets a program that the operator chose start whatever the table says, and its interpreter too.
func (p *programs) trust(name string, depth int) {
	if strings.Contains(name, "/") && !path.IsAbs(name) {
		name = path.Join(p.dir, name)
	}
	file, err := exec.LookPath(name)
	if err != nil || depth == 0 {
		return
	}
	// A link may lead through another program's name. The chain ends, since the program was found.
	for next := file; err == nil; next, err = os.Readlink(file) {
		if !path.IsAbs(next) {
			next = path.Dir(file) + "/" + next
		}
		dir, base := path.Split(next)
		file = path.Join(realFolder(dir), base)
		p.starts.trusted = append(p.starts.trusted, p.programID(file))
	}
	words := slices.DeleteFunc(interpreter(file), func(word string) bool { return word[0] == '-' || strings.Contains(word, "=") })
	if len(words) > 1 && path.Base(words[0]) == "env" {
		p.trust(words[1], depth-1)
	}
	if len(words) > 0 {
		p.trust(words[0], depth-1)
	}
}

// interpreter returns the words of a script's first line.
func interpreter(file string) []string {
	f, err := os.Open(file)
	if err != nil {
		return nil
	}
	defer f.Close()
	const longest = 256 // as in the kernel
	line, _ := bufio.NewReaderSize(io.LimitReader(f, longest), longest).ReadString('\n')
	if rest, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(rest)
	}
	return nil
}

// lookPath finds the command as a shell inside would.
func (s *supervisor) lookPath(name string) (string, error) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		candidates = nil
		for _, dir := range s.path {
			candidates = append(candidates, path.Join(dir, name))
		}
	}
	for _, file := range candidates {
		start := s.dir
		if path.IsAbs(file) {
			start = "/"
		}
		n, err := s.resolve(nil, start, file, followLink)
		// One that is named by its path but cannot be run is for the kernel to refuse.
		isProgram := err == nil && n.is(unix.S_IFREG) && (n.info.Mode&0o111 != 0 || file == name)
		isShown := isProgram && s.shows(&n)
		if isProgram && !isShown {
			s.noteMissed(&n)
		}
		n.close()
		if isShown {
			return file, nil
		}
	}
	if len(s.hints) > 0 {
		return "", fmt.Errorf("%s %w: refused to %s", diag.Printable(name), gate.ErrNotStartable, s.hints[0])
	}
	return "", fmt.Errorf("%s: %w; if it lies outside the world, add a projection of its folder", diag.Printable(name), ErrNotFound)
}
