package hook

import (
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
)

func TestCodexsOwnRules(t *testing.T) {
	const rules = `
# prefix_rule(pattern = ["ls"], decision = "forbidden")
prefix_rule(pattern = ["ls"])
prefix_rule(
    pattern = ["git", ["push", 'reset'],],  # why (not)
    decision = "prompt",
    justification = "say decision = \"allow\", or ) more",
    match = [["git", "push"]],
)
prefix_rule(["rm"], "forbidden")
prefix_rule(pattern = ["npm", VERB], decision = "forbidden")
`
	for script, want := range map[string]checker.Verdict{
		"ls -l": checker.Allow, "git status": checker.Allow, "git": checker.Allow, "echo rm": checker.Allow,
		"git reset x": checker.Ask, `ls && git "push"`: checker.Ask, "npm anything": checker.Ask, "if": checker.Ask,
		"rm x": checker.Deny, "git push; /bin/rm x": checker.Deny, "echo $(X=1 rm x)": checker.Deny,
	} {
		if got := strictestRule(rules, script); got != want {
			t.Errorf("%s: got %v, want %v", script, got, want)
		}
	}
}

func FuzzCodexsOwnRules(f *testing.F) {
	f.Add(`prefix_rule(pattern = ["a", ["b"]], decision = "prompt")`, "a b")
	f.Fuzz(func(t *testing.T, rules, script string) {
		if strictestRule("prefix_rule([], 'forbidden')\n"+rules, "a\n"+script) == checker.Allow {
			t.Error("a later rule has lifted a denial")
		}
	})
}
