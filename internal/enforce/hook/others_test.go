package hook

import (
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// The live tests run Copilot and opencode. These send what those cannot provoke.

var (
	copilot, _  = harness.Find("copilot")
	opencode, _ = harness.Find("opencode")
)

func withAllHarnesses(t *testing.T, h *harness.Harness, rules string) *fixture {
	t.Helper()
	f := newFixture(t, h, testPolicy+rules)
	t.Setenv("COPILOT_HOME", t.TempDir())
	t.Setenv("COPILOT_PROJECT_DIR", f.root)
	world := strings.Replace(testWorld, "cursor]", "cursor, copilot, opencode]", 1)
	world = strings.Replace(world, "projections: [", `projections: [{type: tool, match: "mcp__*"}, `, 1)
	testkit.Write(t, f.root, map[string]string{"umwelt.world.yml": world, ".mcp.json": `{"mcpServers": {"my-db": {}, "a": {}, "a-b": {}}}`})
	return f
}

func (f *fixture) wantOutput(event, want string) {
	f.t.Helper()
	got, err := f.raw(event)
	if err != nil {
		got += err.Error()
	}
	if !strings.Contains(got, want) || (want == "" && got != "") {
		f.t.Errorf("%s:\n got %s\nwant %s", event, got, want)
	}
}

func TestCopilotsEvents(t *testing.T) {
	f := withAllHarnesses(t, copilot, `tool#mcp__my-db__drop-table { allow: false; }`)
	for call, want := range map[string]string{
		`"bash","toolArgs":"{\"command\":\"make\"}"`:                                       `"ask"`,
		`"bash","toolArgs":{"command":"ls","workdir":"src"}`:                               `has no argument "workdir"`,
		`"grep","toolArgs":{"pattern":"x","path":"src"}`:                                   `{"permissionDecision":"deny"`,
		`"powershell","toolArgs":{"command":"ls"}`:                                         `"deny"`,
		`"str_replace_editor","toolArgs":{"command":"view","path":"ci/a"}`:                 `"allow"`,
		`"str_replace_editor","toolArgs":{"command":"insert","path":"ci/a"}`:               `denies write file#/ci/a`,
		`"apply_patch","toolArgs":"*** Begin Patch\n*** Add File: ci/a\n+\n*** End Patch"`: `denies write file#/ci/a`,
		`"create","toolArgs":{"path":".github/hooks/x.json","file_text":""}`:               `"ask"`,
		`"my-db-list-tables","toolArgs":{}`:                                                `"allow"`,
		`"my-db-drop-table","toolArgs":{}`:                                                 `denies use tool#mcp__my-db__drop-table`,
		`"a-b-c","toolArgs":{}`:                                                            `not in the world`,
	} {
		f.wantOutput(`{"sessionId":"s","timestamp":1,"cwd":"$ROOT","toolName":`+call+`}`, want)
	}
}

func TestOnlyAPersonsPromptIsARequestInCopilot(t *testing.T) {
	f := withAllHarnesses(t, copilot, `network:requested { allow: true; }`)
	const fetch = `{"sessionId":"s","cwd":"$ROOT","toolName":"web_fetch","toolArgs":{"url":"https://example.com/"}}`
	f.wantOutput(fetch, `"deny"`)
	f.wantOutput(`{"sessionId":"t","parentAgentId":"s","cwd":"$ROOT","prompt":"see example.com"}`, "")
	f.wantOutput(fetch, `"deny"`)
	f.wantOutput(`{"sessionId":"s","cwd":"$ROOT","prompt":"see example.com"}`, "")
	f.wantOutput(fetch, `"allow"`)
}

func TestABorrowedHookYieldsOnlyToOneThatLoads(t *testing.T) {
	f := withAllHarnesses(t, claudeCode, "")
	const event = `{"hook_event_name":"PreToolUse","timestamp":"","cwd":"$ROOT","tool_name":"Write","tool_input":{"path":"ci/a","file_text":""}}`
	const own = `"hooks":{"preToolUse":[{"bash":"umwelt hook copilot"}]}}`
	for text, want := range map[string]string{`{"version":1,` + own: "", `{` + own: "denies write", `{"version":1,,` + own: "denies write"} {
		testkit.Write(t, f.root, map[string]string{".github/hooks/umwelt.json": text})
		f.wantOutput(event, want)
	}
}

func TestPowerShellIsNeverReadAsBash(t *testing.T) {
	// In bash this is one harmless echo. PowerShell has no such escape, and runs what follows it.
	const command = `"echo \\; Remove-Item ci"`
	for h, tool := range map[*harness.Harness]string{cursor: "Shell", gemini: "run_shell_command", codex: "Bash", opencode: "bash"} {
		f := withAllHarnesses(t, h, "exec { allow: true; }")
		f.opts.Project.World = f.root + "/umwelt.world.yml"
		f.opts.Project.Policies = []string{f.root + "/umwelt.umw"}
		call := `"cwd":"$ROOT","tool_name":"` + tool + `","tool_input":{"command":` + command + `}}`
		if got, err := f.raw(`{` + call); err != nil || strings.Contains(got, "PowerShell") {
			t.Errorf("%s, not on Windows: %s, %v", h, got, err)
		}
		f.wantOutput(`{"workspace_roots":["/c:/shop"],`+call, "umwelt wants a person to approve")
	}
}

func TestAPinnedToolWithAPlainNameIsNoBuiltInOne(t *testing.T) {
	const world = "harnesses: [copilot]\nentities: [{type: tool, id: sql, attributes: {digest: d, server: db}}]"
	withWorld(t, world, "tool.bookkeeping { allow: true; }").expect("deny", "mcp__db__sql", `{}`, "")
	f := withWorld(t, world, "tool#sql { allow: true; }")
	f.expect("allow", "mcp__db__sql", `{}`, "")
	f.opts.Harness = copilot
	f.wantOutput(`{"cwd":"$ROOT","toolName":"sql","toolArgs":{}}`, `"deny"`)
}
