package suggest_test

import (
	"fmt"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
	"github.com/umwelt-policy/umwelt/internal/review/suggest"
)

// No two of the calls are alike, so each is judged.
func BenchmarkRulesFor100000Calls(b *testing.B) {
	p := tree(b, "tool { allow: true; } exec { allow: ask; } file { editable: ask; }")
	past := func(add func(*logged.Call) error) (err error) {
		for n := 0; n < 100_000/4 && err == nil; n++ {
			err = replay.List(calls{
				boxed(fmt.Sprintf("go test -run Test%d ./... 2>&1 | tail -20", n)), bash(fmt.Sprintf("grep -n name%d src/a.go | head", n)),
				read(fmt.Sprintf("src/%d.go", n)), write(fmt.Sprintf("docs/%d/%d.md", n%50, n)),
			})(add)
		}
		return err
	}
	for b.Loop() {
		if report, _ := suggestedFrom(b, p, past, suggest.DefaultMost); report.Removed != report.Prompts {
			b.Fatalf("%d of %d prompts are spared", report.Removed, report.Prompts)
		}
	}
}
