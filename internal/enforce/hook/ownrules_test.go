package hook

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// A model that copies a rewritten command cannot shed its outline, or bring another.
func TestARewrittenCommandKeepsItsOutline(t *testing.T) {
	f := newFixture(t, claudeCode, testPolicy)
	f.opts.Sandbox = Always
	send := func(want, command string) string {
		t.Helper()
		text, _ := json.Marshal(command)
		return harness.CommandOf(f.expect(want, "Bash", `{"command":`+string(text)+`}`, `"session_id":"a",`).Specific.Input)
	}
	whole := send("allow", "ls src")
	outline, wrapped, _ := strings.Cut(whole, outlineEnd)
	if outline != "if false; then ls src" {
		t.Fatalf("rewritten to %s", whole)
	}
	for _, copied := range []string{whole, wrapped} {
		if again := send("allow", copied); again != whole {
			t.Errorf("%s\nwould run as %q", copied, again)
		}
	}
	send("deny", "if false; then echo"+outlineEnd+wrapped)
	send("ask", "ls\n)")
	if approved := send("ask", "make"); !strings.HasPrefix(approved, "if false; then make"+outlineEnd) {
		t.Errorf("an approved command runs as %s", approved)
	}
}

func TestASkillThatRunsCodeAsksWhereCommandsAreConfined(t *testing.T) {
	f := newFixture(t, claudeCode, "tool, skill, exec { allow: true; }")
	testkit.Write(t, f.root, map[string]string{
		"umwelt.world.yml":              "harnesses: [claude-code]\ndiscover: [{matcher: filesystem, root: .}]\nprojections: [{type: exec, match: '*'}, {type: skill, match: '*'}]\n",
		".claude/skills/build/SKILL.md": "!`make`",
		".claude/skills/look/SKILL.md":  "!`ls src`",
	})
	f.expect("", "Skill", `{"skill":"build"}`, "")
	f.opts.Sandbox = Always
	f.expect("ask", "Skill", `{"skill":"build"}`, "")
	f.expect("allow", "Skill", `{"skill":"look"}`, "")
}
