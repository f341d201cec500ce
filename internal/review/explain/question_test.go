package explain

import (
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
)

func FuzzParse(f *testing.F) {
	for _, text := range []string{`mode#review file[id="/my file"]`, `exec#git:command(push):flag(--force)`, `network#a.test[method="GET"][port="80"]`, `task.a tool#Read[arg-x="1"]`, `file, tool`} {
		f.Add(text)
	}
	sheet := projecttest.FromText(f, "tools: [Read]\nmodes: [review]\n", "").Sheet
	f.Fuzz(func(t *testing.T, text string) {
		q, diags := Parse(sheet, text)
		if !diags.HasErrors() && !strings.Contains(q.Entity, "#") {
			t.Errorf("%q is accepted, and is about %q", text, q.Entity)
		}
		for _, d := range diags {
			if d.Span.Start > d.Span.End || d.Span.End > len(text) {
				t.Errorf("%q has an error outside it: %s", text, d.Message)
			}
		}
	})
}
