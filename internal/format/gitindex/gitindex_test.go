package gitindex_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/format/gitindex"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

var names = []string{"a", "deep/er/b", "deep/er/bb", "deep/staged/c", "deep/staged/d", "z/" + strings.Repeat("long", 50), "z/ä", "new/e"}

// index returns what git writes after a commit, a staged change and a file that is only announced.
func index(t testing.TB, setup string) []byte {
	testkit.Need(t, "git")
	dir := t.TempDir()
	for _, name := range names {
		testkit.Write(t, dir, map[string]string{name: name})
	}
	cmd := exec.Command("sh", "-ec", setup+`
		git add a deep z; git -c user.name=t -c user.email=t@example.test commit -qm first
		echo more >> deep/staged/c; git add deep/staged/c; git add -N new/e`)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	data, err := os.ReadFile(filepath.Join(dir, ".git", "index"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAgainstGit(t *testing.T) {
	for _, setup := range []string{"git init -q", "git init -q; git config index.version 4", "git init -q --object-format=sha256"} {
		x, err := gitindex.Parse(index(t, setup))
		if err != nil {
			t.Fatal(setup, err)
		}
		got := slices.DeleteFunc(append(slices.Clone(names), "deep/er/absent"), func(name string) bool {
			entry, committed := x.Committed(name)
			return !committed || int(entry.Size) != len(name)
		})
		// The top is above a staged file, so nothing directly in it counts.
		if diff := cmp.Diff([]string{names[1], names[2], names[5], names[6]}, got); diff != "" {
			t.Errorf("%s: %s", setup, diff)
		}
	}
	if _, err := gitindex.Parse(index(t, "git init -q; git config core.splitIndex true")); err == nil {
		t.Error("a split index was taken for a whole one")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(index(f, "git init -q"))
	f.Add(index(f, "git init -q; git config index.version 4"))
	f.Fuzz(func(t *testing.T, data []byte) {
		x, err := gitindex.Parse(data)
		if err != nil {
			return
		}
		for _, name := range names {
			if entry, committed := x.Committed(name); committed && len(entry.Hash) < 20 {
				t.Errorf("%s has no hash", name)
			}
		}
	})
}
