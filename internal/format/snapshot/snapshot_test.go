package snapshot

import (
	"slices"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	f.Add("snapshot: 1\nlevel: full\nentities:\n  - {type: tool, id: Read, classes: [a]}\n")
	f.Add(`{"snapshot": 1, "level": "summary", "counts": [{"type": "file", "count": 2}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse(text)
		if err != nil {
			return
		}
		if s.Version < 1 || s.Version > Version {
			t.Errorf("version %d is accepted", s.Version)
		}
		for _, asJSON := range []bool{false, true} {
			var out strings.Builder
			if err := Write(&out, s, slices.Values(s.Entities), asJSON); err != nil {
				t.Fatal(err)
			}
			if again, err := Parse(out.String()); err != nil || again.Version != s.Version || again.Level != s.Level {
				t.Errorf("%q is written as %q, which is read otherwise: %v", text, &out, err)
			}
		}
	})
}
