package diff

import (
	"testing"

	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
)

func TestNumbersAndBudgets(t *testing.T) {
	const world, vocabulary = "tools: [pay]\nprincipals: [ana]\nentities: [{type: tenant, id: a}]", "@entity tenant { context: true; } tool { allow: true; }\n"
	rule := func(text string) string { return "tool#pay { " + text + "; }" }
	for _, c := range []struct {
		before, after   string
		widens, narrows bool
	}{
		{`tool[arg-n>100] { allow: ask; }`, `tool[arg-n>100.01] { allow: ask; }`, true, false},
		{`tool[arg-n>100] { allow: ask; }`, `tool[arg-n>=100] { allow: ask; }`, false, true},
		{`tool[arg-n>100] { allow: ask; }`, `tool[arg-n]:not([arg-n<=100.00]) { allow: ask; }`, false, false},
		// Only what is no number tells these apart.
		{`tool[arg-n] { allow: false; }`, `tool[arg-n>0], tool[arg-n<=0] { allow: false; }`, true, false},
		{`tool[arg-env="prod" i] { allow: false; }`, `tool[arg-env="prod"] { allow: false; }`, true, false},
		{rule("max-sum: n 500/d"), rule("max-sum: n 500.00/24h"), false, false},
		{rule("max-sum: n 500/d"), rule("max-sum: n 500.01/d"), true, false},
		{rule("max-sum: n 500"), rule("max-sum: n 500/d"), true, false},
		{rule("max-sum: n 500/d"), rule("max-sum: n 9000"), true, true},
		// A rule that is shown as widened is not shown again.
		{rule("max-sum: n 500"), rule("max-sum: m 500"), true, false},
		{rule("max-sum: n 5; max-sum: m 500"), rule("max-sum: n 5; max-sum: m 600"), true, false},
		{rule("max-sum: n 500; counted-per: tenant"), rule("max-sum: n 500"), true, false},
		{rule("max-sum: n 500; counted-per: tenant"), rule("max-sum: n 500; counted-per: principal"), true, false},
		{rule("max-sum: n 500; counted-per: tenant"), rule("max-sum: n 500; counted-per: all"), false, true},
		{rule("max-calls: 5; counted-per: all"), rule("max-calls: 4"), true, true},
		{rule("max-calls: 5; counted-per: task"), rule("max-calls: 5"), false, false},
	} {
		r, err := Compare(projecttest.FromText(t, world, vocabulary+c.before), projecttest.FromText(t, world, vocabulary+c.after))
		if err != nil {
			t.Fatal(err)
		}
		if len(r.Widened) > 0 != c.widens || len(r.Narrowed) > 0 != c.narrows || len(r.Incomplete) > 0 {
			t.Errorf("%s to %s: %d widened, %d narrowed, open: %v", c.before, c.after, len(r.Widened), len(r.Narrowed), r.Incomplete)
		}
	}
}
