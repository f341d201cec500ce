// Package testkit holds what tests in several packages need.
package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Skip skips a test for lack of something, or fails it where skips are forbidden.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("UMWELT_NO_SKIPS") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Need returns the path of a program, or skips the test.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Skip(t, "needs "+program+" on PATH")
	}
	return path
}

// A test starts in its package's folder, and may then leave it.
var startDir, _ = os.Getwd()

// Repo returns the root of this repository.
func Repo() string {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "umwelt")); err == nil {
			return dir
		}
	}
	return startDir
}

// Shared returns a path in the folder of outside data, or skips the test. The
// folder is `shared` beside the repository, or $UMWELT_SHARED.
func Shared(t testing.TB, rel string) string {
	t.Helper()
	dir := os.Getenv("UMWELT_SHARED")
	if dir == "" {
		dir = filepath.Join(Repo(), "..", "shared")
	}
	path := filepath.Join(dir, rel)
	if _, err := os.Stat(path); err != nil {
		Skip(t, "needs ../shared/"+rel)
	}
	return path
}

// Tree writes files into a new folder and returns its path, free of links.
func Tree(t testing.TB, files map[string]string) string {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	Write(t, root, files)
	return root
}

// Write writes files beneath a folder.
func Write(t testing.TB, root string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(root, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
