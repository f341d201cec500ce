package harness

import (
	"slices"
	"strings"
	"testing"
)

// Whatever stands around it, a path after a space and an "@" is found.
func FuzzMentioned(f *testing.F) {
	f.Add("See", "../.env", "\nmore")
	f.Add("**", `a\`, "@b")
	f.Fuzz(func(t *testing.T, before, path, after string) {
		isOneWord := path != "" && len(path) < 1000 && !strings.ContainsFunc(path, isSpace) && !strings.Contains(path, "\x00")
		if found := Mentioned(before + " @" + path + "\n" + after); isOneWord && !slices.Contains(found, path) {
			t.Errorf("%q is not among %q", path, found)
		}
	})
}

func TestWhenAnAskReachesAPerson(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("CI", "")
	t.Setenv("GITHUB_ACTIONS", "")
	for _, c := range []struct {
		harness                   *Harness
		mode, tool, command, argv string
		terminal, want            bool
	}{
		{&gemini, "", "write_file", "", "node gemini.js --yolo", true, true},
		{&gemini, "", "write_file", "", "node gemini.js", false, false},
		{&gemini, "", "write_file", "", "node gemini.js -yp go", true, false},
		{&gemini, "", "write_file", "", "node gemini.js --prompt=go", true, false},
		{&gemini, "", "write_file", "", "node gemini.js --prompt-interactive go", true, true},
		{&gemini, "", "write_file", "", "node gemini.js --acp", false, true},
		{&gemini, "", "invoke_agent", "", "node gemini.js", true, false},
		{&claudeCode, "default", "Bash", "rm .mcp.json", "claude", false, true},
		{&claudeCode, "bypassPermissions", "Bash", "git push", "claude", true, false},
		{&claudeCode, "auto", "Bash", "git add . && git push", "claude", true, true},
		{&claudeCode, "auto", "Bash", "git push; mkdir a/.claude", "claude", true, false},
		{&claudeCode, "plan", "Bash", "git push", "claude --dangerously-skip-permissions", true, false},
	} {
		e := &Event{Harness: c.harness, CanAsk: true, Cwd: t.TempDir(), PermissionMode: c.mode, Tool: c.tool, Args: WithCommand(Arguments{}, c.command)}
		e.SettleAsking(func() Client { return Client{Argv: strings.Fields(c.argv), OnTerminal: c.terminal} })
		if e.CanAsk != c.want {
			t.Errorf("%+v: got %v", c, e.CanAsk)
		}
	}
}
