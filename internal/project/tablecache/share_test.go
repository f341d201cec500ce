package tablecache_test

import (
	"sync"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestATableIsCompiledByOneOfThoseWhoWait(t *testing.T) {
	root := testkit.Tree(t, map[string]string{"umwelt.world.yml": "tools: [Read]\n", "umwelt.umw": ""})
	state, opts := t.TempDir(), project.Options{Dir: root}
	old, err := tablecache.Open(opts, state)
	if err != nil {
		t.Fatal(err)
	}
	testkit.Write(t, root, map[string]string{"umwelt.umw": "tool { allow: true; }"})
	sources := make([]*tablecache.Source, 8)
	var opening sync.WaitGroup
	for i := range sources {
		opening.Go(func() {
			var err error
			if sources[i], err = tablecache.Open(opts, state); err != nil {
				t.Error(err)
			}
		})
	}
	if opening.Wait(); t.Failed() {
		return
	}
	compiled := 0
	for _, s := range sources {
		if s.Table().Digest() == old.Table().Digest() {
			t.Error("one got the old table")
		}
		if s.Replaced() != "" {
			compiled++
		}
	}
	if compiled != 1 {
		t.Errorf("%d compiled it", compiled)
	}
}
