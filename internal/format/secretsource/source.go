// Package secretsource reads a secret's `source` attribute, for the compiler,
// which guards what it names, and for the broker, which fetches the value.
package secretsource

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"mvdan.cc/sh/v3/shell"
)

// Source is "KIND:TEXT", where a valid kind is "env", "file" or "command".
type Source struct{ Kind, Text string }

// Parse splits the attribute, and does not check it.
func Parse(attribute string) Source {
	kind, text, _ := strings.Cut(attribute, ":")
	return Source{kind, strings.TrimSpace(text)}
}

// Argv returns the words of a `command:` source.
func (s Source) Argv() ([]string, error) {
	argv, err := shell.Fields(s.Text, os.Getenv)
	if err != nil || len(argv) == 0 {
		return nil, errors.New("its command must be one program with its arguments; for more, write command:sh -c '…'")
	}
	return argv, nil
}

// File returns the path of a `file:` source, which an agent must not read, or "".
func (s Source) File(root string) string {
	if s.Kind != "file" || s.Text == "" {
		return ""
	}
	return locate(root, s.Text)
}

// Scripts returns the files that a `command:` source names, which an agent must not change.
func (s Source) Scripts(root string) (paths []string) {
	if s.Kind != "command" {
		return nil
	}
	argv, _ := s.Argv() // a command that does not parse is never run
	for i, word := range argv {
		path := locate(root, word)
		info, err := os.Stat(path)
		isFile := err == nil && !info.IsDir()
		// Whoever creates a script that is missing chooses what the broker runs.
		writtenAsPath := strings.HasPrefix(word, "./") || (i == 0 && strings.Contains(word, "/"))
		if isFile || (err != nil && writtenAsPath) {
			paths = append(paths, path)
		}
	}
	return paths
}

func locate(root, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(root, path)
}
