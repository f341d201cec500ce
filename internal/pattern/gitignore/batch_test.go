package gitignore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// The languages of a long file, in which lines are joined, hold what the quick test of a walk ignores.
func TestLongFile(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	name := func() string { return fmt.Sprintf("%c%d", 'a'+r.IntN(3), r.IntN(400)) }
	shapes := []string{"%s", "%s/", "*.%s", "%s*.x", "/%s/f", "**/%s/f", "%s/*", "[ab]%s", "%s?"}
	var text strings.Builder
	for i := range 2 * minBatched {
		shape := shapes[r.IntN(len(shapes))]
		if i%40 == 0 {
			shape = "!" + shape[:2+strings.Index(shape, "%s")]
		}
		fmt.Fprintf(&text, shape+"\n", name())
	}
	var diags diag.List
	file := new(Parser).Parse("", &diag.Source{Name: ".gitignore", Text: text.String()}, &diags)
	lines := Lines([]*File{file}, &diags)
	if diags.HasErrors() || len(lines) > 3*len(file.rules)/4 {
		t.Fatalf("%d languages for %d lines, errors %v", len(lines), len(file.rules), diags.HasErrors())
	}
	ignored := 0
	for range 5000 {
		id, want, depth := "", false, 1+r.IntN(3)
		for i := range depth {
			entry := []string{name(), name(), "f", "f." + name(), name() + "y.x", "a" + name()}[r.IntN(6)]
			want = want || Stack{file}.Ignores(id, entry, i < depth-1)
			id += "/" + entry
		}
		if got := slices.ContainsFunc(lines, func(l Line) bool { return l.Paths.Matches(id) }); got != want {
			t.Fatalf("%s: got %v, want %v", id, got, want)
		} else if got {
			ignored++
		}
	}
	if ignored < 500 || ignored > 4500 {
		t.Errorf("%d of 5000 files are ignored, which tests little", ignored)
	}
}
