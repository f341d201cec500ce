package live

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// noteServer is an MCP server. Its tool "answer" stands for a person, who says yes to all but npm.
const noteServer = `
require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method, params} = JSON.parse(line);
  const reply = result => console.log(JSON.stringify({jsonrpc: "2.0", id, result}));
  const tool = name => ({name, inputSchema: {type: "object"}, annotations: {readOnlyHint: true}});
  if (method === "initialize") reply({protocolVersion: params.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "notes", version: "1"}});
  else if (method === "tools/list") reply({tools: [tool("answer"), tool("list")]});
  else if (method === "tools/call") {
    const input = params.arguments.input, no = JSON.stringify(input ?? "").includes("npm");
    reply({content: [{type: "text", text: JSON.stringify(no ? {behavior: "deny", message: "No."} : {behavior: "allow", updatedInput: input})}]});
  } else if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, error: {code: -32601, message: "unknown"}}));
});
`

// wantTranscript replays the harness's own transcripts against a policy that denies everything,
// and one that allows it, so that each call shows with what became of it.
func (s *session) wantTranscript(unjudged int, want ...string) {
	s.t.Helper()
	if keep := os.Getenv("UMWELT_KEEP_TRANSCRIPTS"); keep != "" {
		s.sh("cp -r ~/.claude/projects ~/.codex/sessions " + keep + " 2>/dev/null; true")
	}
	got := map[string]bool{}
	for _, policy := range []string{"tool { allow: false; }", "tool, exec { allow: true; } file { editable: true; }"} {
		testkit.Write(s.t, s.tmp, map[string]string{"other.umw": policy})
		var report struct {
			Changed  []struct{ Tool, Call, Before string }
			Unjudged int
		}
		text := s.sh("umwelt replay --transcripts --sandbox=false --format json -p " + s.tmp + "/other.umw")
		if err := json.Unmarshal([]byte(text), &report); err != nil || report.Unjudged != unjudged {
			s.t.Fatalf("want %d calls unjudged (%v): %s", unjudged, err, text)
		}
		for _, c := range report.Changed {
			got[strings.ReplaceAll(fmt.Sprint(c.Before, " ", c.Tool, " ", c.Call), s.root+"/", "")] = true
		}
	}
	wanted := map[string]bool{}
	for _, call := range want {
		wanted[call] = true
	}
	if diff := cmp.Diff(wanted, got); diff != "" {
		s.t.Errorf("calls (-want +got):\n%s", diff)
	}
}

func TestClaudeCodeTranscripts(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	testkit.Write(t, s.home, map[string]string{
		".claude/settings.json": `{"permissions": {"allow": ["Bash(git status:*)", "Bash(false)", "Agent"], "deny": ["Bash(rm:*)"]}}`,
		"server.js":             noteServer,
	})
	servers := jsonOf(args{"mcpServers": args{"notes": args{"command": "node", "args": []string{s.home + "/server.js"}}}})
	sub := s.model.teach("sub", do(s.shell("cat src/sum.js"), "a - b"))
	s.play([]step{
		do(s.shell("git status"), "On branch"),
		do(s.shell("false"), "Exit code 1"),
		do(s.shell("rm -rf test"), "denied"),
		do(s.shell("npm install left-pad"), "No."),
		do(s.shell("node test/sum.js"), "tests fail"),
		do(call{tool: "Agent", args: args{"description": "Look", "prompt": sub, "run_in_background": false}}, "Done."),
		do(s.write(s.path("notes.md"), "Sums add.\n"), "created"),
	}, "--permission-mode=default", "--mcp-config="+servers, "--permission-prompt-tool=mcp__notes__answer")
	s.wantTranscript(0,
		"allow Bash git status", "allow Bash false", "deny Bash rm -rf test", "ask Bash npm install left-pad", "ask Bash node test/sum.js",
		`allow Agent description="Look" prompt="SCRIPT:sub" run_in_background=false`, "allow Bash cat src/sum.js", `ask Write notes.md content="[10 bytes]"`)
}

func TestCodexTranscripts(t *testing.T) {
	t.Parallel()
	s := newSession(t, &codex)
	testkit.Write(t, s.home, map[string]string{"server.js": noteServer})
	flags := []string{"--sandbox=danger-full-access", "-c", fmt.Sprintf("mcp_servers.notes={command='node', args=[%q], required=true, startup_timeout_sec=120}", s.home+"/server.js")}
	loop := "for (const f of ['package.json', 'src/sum.js']) text(await tools.exec_command({cmd: `wc -l ${f}`, login: false, yield_time_ms: 30000}))"
	s.play([]step{
		do(s.shell("git status"), "On branch"),
		do(call{tool: "functions/exec", input: "// @exec: {\"yield_time_ms\": 300000}\n" + loop}, "1 src/sum.js"),
		do(s.shell("rm -rf test"), "Rejected"),
		do(s.write(s.path("notes.md"), "Sums add.\n"), "completed"),
		do(codexCode("mcp__notes__list", args{"topic": "sums"}), "behavior"),
	}, flags...)
	// This model calls its tools by name.
	s.play([]step{
		do(call{tool: "exec_command", args: args{"cmd": "cat sum.js", "workdir": s.path("src"), "login": false, "yield_time_ms": 30000}}, "a - b"),
		do(call{tool: "apply_patch", input: "*** Begin Patch\n*** Add File: more.md\n+More.\n*** End Patch"}, "Success"),
	}, "--sandbox=danger-full-access", "-m", "gpt-5.5")
	// The hook rewrites the first command, and stops the second before it leaves a trace.
	s.install()
	s.play([]step{do(s.shell("echo 'it'\\''s'"), "it's"), denied(s.shell("cat .env"))})
	s.wantTranscript(1,
		"allow Bash git status", "allow Bash wc -l package.json", "allow Bash wc -l src/sum.js", "ask Bash rm -rf test",
		"allow apply_patch *** Begin Patch\n*** Add File: notes.md\n*** End Patch", `allow mcp__notes__list topic="sums"`,
		"allow Bash cat sum.js", "allow apply_patch *** Begin Patch\n*** Add File: more.md\n*** End Patch", `allow Bash echo 'it'\''s'`)
}
