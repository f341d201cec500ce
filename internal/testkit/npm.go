package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// NodeProject returns a new folder in which Node finds the npm package, as installed from its
// packed archive, and the libraries that it is tested with. Without them it skips the test.
func NodeProject(t testing.TB) string {
	t.Helper()
	Need(t, "node")
	installed := os.Getenv("UMWELT_TEST_NPM")
	if installed == "" {
		Skip(t, "needs $UMWELT_TEST_NPM, a folder that packages/npm/scripts/scratch.sh has made")
	}
	dir := Tree(t, map[string]string{"package.json": `{"type": "module"}`})
	if err := os.Symlink(filepath.Join(installed, "node_modules"), filepath.Join(dir, "node_modules")); err != nil {
		t.Fatal(err)
	}
	return dir
}
