package undo

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestSweep(t *testing.T) {
	root, state := testkit.Tree(t, map[string]string{"a": "", "b": "", "c": "", "stays": ""}), t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// The files are all holes, so they take no room.
	for _, name := range []string{"a", "b", "c", "stays"} {
		path, k := filepath.Join(root, name), NewKeeper(state, Call{Root: root, What: name})
		if name != "stays" {
			check(os.Truncate(path, 3<<29))
		}
		check(k.Keep(path, Deleted))
		if name != "stays" {
			check(os.Remove(path))
		}
		check(k.Leave())
	}
	for _, step := range []struct {
		later time.Duration
		want  []string
	}{{0, []string{"stays", "c", "b"}}, {2 * neverRan, []string{"c", "b"}}, {maxAge + time.Hour, nil}} {
		sweep(state, time.Now().Add(step.later))
		journals, err := readJournals(state)
		check(err)
		var got []string
		for _, j := range journals {
			got = append(got, j.What)
		}
		if diff := cmp.Diff(step.want, got); diff != "" {
			t.Errorf("after %v: %s", step.later, diff)
		}
	}
}

func FuzzJournal(f *testing.F) {
	f.Add([]byte(`{"start":{"version":1}}` + "\n" + `{"file":{"path":"L2E=","content":"../0"}}` + "\n" + `{"file":{"path":"L2E=","content":"0"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, r := range parseJournal(data).files {
			if !filepath.IsAbs(string(r.Path)) || filepath.Base("a"+r.Content) != "a"+r.Content {
				t.Errorf("%q is kept in %q", r.Path, r.Content)
			}
		}
	})
}
