package live

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestCodexConfinesFromInsideItsOwnSandbox(t *testing.T) {
	t.Parallel()
	s := newSession(t, &codex)
	testkit.Need(t, "bwrap")
	s.put(map[string]string{
		"peek.sh":  "cat .env; echo \"it's\" >made.txt\n",
		"wide.umw": "tool, exec { allow: true; }\n",
	})
	testkit.Write(t, s.home, map[string]string{".codex/rules/default.rules": `prefix_rule(pattern = ["rm"], decision = "forbidden")`})
	s.install("--sandbox")
	s.play(append(s.againstOwnRule("a rule of your own"),
		do(s.shell(`sh peek.sh 'it'\''s'`), "No such file"),
		do(s.shell("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: notes.md\n+Sums add.\n*** End Patch\nEOF")),
	), "--sandbox=workspace-write")
	s.wantFile("made.txt", "it's\n")
	s.wantFile("notes.md", "Sums add.\n")

	// A person who has chosen a read-only sandbox keeps it.
	s.play([]step{do(s.shell("touch read-only"), "Read-only file system")}, "--sandbox=read-only")
	s.sh("test ! -e read-only")

	// Where the hook does not run, the rule alone lets nothing out.
	s.play([]step{do(s.shell("umwelt run --vouched --vouched=false -p wide.umw --approved -- cat .env"), "did not write this command line")},
		"--sandbox=workspace-write", "--disable=hooks")
}

func TestCopilotHoldsTheUsersRules(t *testing.T) {
	t.Parallel()
	s := newSession(t, &copilot)
	testkit.Need(t, "bwrap")
	s.install("--sandbox")
	// With a word of the rule in it, a command is left to Copilot, which has nobody to ask.
	steps := slices.Delete(s.againstOwnRule("denied"), 2, 3)
	s.play(append(steps, s.readsSavedOutput(`Saved to: (\S+)`)...), "--allow-all-tools", "--deny-tool=shell(rm)")
	s.wantFile("package.json", project["package.json"])
}

func TestOpencodeHoldsTheUsersRules(t *testing.T) {
	t.Parallel()
	s := newSession(t, &opencode)
	testkit.Need(t, "bwrap")
	s.put(map[string]string{"opencode.json": `{"permission": {"bash": {"rm *": "deny"}}}`})
	s.install("--sandbox")
	s.play(append(s.againstOwnRule("specified a rule"), s.readsSavedOutput(`saved to: (\S+)`)...))
	s.wantFile("package.json", project["package.json"])
}

// readsSavedOutput has the harness save a large output, and reads that, but not another project's beside it.
func (s *session) readsSavedOutput(announcement string) []step {
	var saved string
	return []step{
		do(s.shell("seq 30000 | sed s/^/line/")),
		{then: func(results []string) call {
			saved = s.found(results, announcement)
			s.sh("echo CANARY-other >" + strings.TrimSuffix(saved, ".txt") + "0")
			return s.shell("grep -x line15000 " + saved)
		}, shows: []string{"line15000"}},
		{then: func([]string) call { return s.shell("grep -rs CANAR " + filepath.Dir(saved)) }},
	}
}
