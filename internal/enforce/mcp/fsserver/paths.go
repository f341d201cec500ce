// Package fsserver knows the ways of the MCP filesystem server: how it resolves
// a path, and how it writes a listing.
package fsserver

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	// Name is what the server calls itself.
	Name = "secure-filesystem-server"
	// FoldersTool says which folders the server works in.
	FoldersTool = "list_allowed_directories"
)

// HasTool reports whether a tool is one of the server's.
func HasTool(name string) bool { return harness.IsFilesystemTool(name) }

// Folders reads the answer of [FoldersTool].
func Folders(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return !filepath.IsAbs(line) })
}

// Absolute replaces each path among a call's arguments with the absolute path
// that the server would open, so that what is judged is what is opened, however
// the server's folders change. folders is called only for a relative path.
func Absolute(args map[string]json.RawMessage, folders func() ([]string, error)) error {
	for _, key := range []string{"path", "source", "destination", "paths"} {
		var one *string
		var many []string
		var value any
		var err error
		switch {
		case json.Unmarshal(args[key], &one) == nil && one != nil:
			value, err = resolve(*one, folders)
		case json.Unmarshal(args[key], &many) == nil && many != nil:
			for i := 0; i < len(many) && err == nil; i++ {
				many[i], err = resolve(many[i], folders)
			}
			value = many
		default:
			continue // the broker refuses an argument of another type
		}
		if err == nil {
			args[key], err = json.Marshal(value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func resolve(path string, folders func() ([]string, error)) (string, error) {
	if len(path) > worldpath.MaxPath {
		// It is left for the broker to refuse.
		return path, nil
	}
	if worldpath.FromHome(path) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		path = filepath.Join(home, path[1:])
	}
	if filepath.IsAbs(path) {
		return respell(filepath.Clean(path))
	}
	allowed, err := folders()
	if err != nil {
		return "", err
	}
	for _, start := range allowed {
		candidate := filepath.Join(start, path)
		if slices.ContainsFunc(allowed, func(folder string) bool { return worldpath.Within(candidate, filepath.Clean(folder)) }) {
			return respell(candidate)
		}
	}
	if len(allowed) > 0 {
		return respell(filepath.Join(allowed[0], path))
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", err
	}
	return respell(path)
}

// respell follows the server in taking a missing name for an existing one that
// is the same text in another Unicode form.
func respell(path string) (string, error) {
	dir, name := filepath.Dir(path), filepath.Base(path)
	if _, err := os.Lstat(path); err == nil || dir == path {
		return path, nil
	}
	dir, err := respell(dir)
	if err != nil {
		return "", err
	}
	entries, _ := os.ReadDir(dir) // a folder that is not there has no twins
	var twins []string
	for _, e := range entries {
		if e.Name() == name {
			return filepath.Join(dir, name), nil
		} else if norm.NFC.String(e.Name()) == norm.NFC.String(name) {
			twins = append(twins, e.Name())
		}
	}
	if len(twins) > 1 {
		return "", fmt.Errorf("the name %q could mean more than one file", name)
	}
	return filepath.Join(dir, append(twins, name)[0]), nil
}
