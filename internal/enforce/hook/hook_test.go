package hook

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/enforce/voucher"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const testWorld = `harnesses: [claude-code, codex, gemini, cursor]
tools: [search]
modes: [review, plan]
principals: [lead, intern, Explore]
discover: [{matcher: filesystem, root: "."}]
projections: [{type: exec, match: "*"}, {type: network, match: "*"}]
`

const testPolicy = `tool { allow: true; }
file { editable: true; }
file:glob("/ci/") { editable: false; reason: "CI is reviewed by people"; }
file#/ask.txt { editable: ask; }
mode#review file, principal#Explore file, principal#intern file { editable: false; }
exec#git:command(status), exec#ls, exec#echo { allow: true; }
exec#make { allow: ask; }
`

var (
	claudeCode, _ = harness.Find("claude-code")
	codex, _      = harness.Find("codex")
	gemini, _     = harness.Find("gemini")
	cursor, _     = harness.Find("cursor")
)

// output holds the fields of every harness's answer.
type output struct {
	Decision, Permission string
	Specific             *struct {
		Decision string            `json:"permissionDecision"`
		Reason   string            `json:"permissionDecisionReason"`
		Input    harness.Arguments `json:"updatedInput"`
	} `json:"hookSpecificOutput"`
	Input harness.Arguments `json:"updated_input"`
}

type fixture struct {
	t    *testing.T
	root string
	opts Options
}

func newFixture(t *testing.T, h *harness.Harness, policy string) *fixture {
	t.Helper()
	for _, name := range []string{ModeVariable, PrincipalVariable, "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "CURSOR_PROJECT_DIR"} {
		t.Setenv(name, "")
	}
	t.Chdir(t.TempDir()) // away from this repository's own policy
	root := testkit.Tree(t, map[string]string{"umwelt.world.yml": testWorld, "umwelt.umw": policy, "src/a.go": "", "ci/run.yml": ""})
	return &fixture{t, root, Options{Harness: h, State: t.TempDir()}}
}

func (f *fixture) raw(event string) (string, error) {
	var out strings.Builder
	err := Run(f.opts, strings.NewReader(strings.ReplaceAll(event, "$ROOT", f.root)), &out)
	return strings.TrimSpace(out.String()), err
}

// call sends a tool call with some more fields, which come first and may hold "cwd".
func (f *fixture) call(tool, input, more string) (output, error) {
	f.t.Helper()
	if !strings.Contains(more, `"cwd"`) {
		more += `"cwd":"$ROOT",`
	}
	text, err := f.raw(`{` + more + `"tool_name":"` + tool + `","tool_input":` + input + `}`)
	var out output
	if text != "" && json.Unmarshal([]byte(text), &out) != nil {
		f.t.Fatalf("not JSON: %s", text)
	}
	return out, err
}

func (f *fixture) expect(want, tool, input, more string) output {
	f.t.Helper()
	out, err := f.call(tool, input, more)
	got := out.Decision + out.Permission
	if out.Specific != nil {
		got += out.Specific.Decision
	}
	if err != nil {
		got = "error"
	}
	if got != want {
		f.t.Errorf("%s %s %s: got %q (%v), want %q", tool, input, more, got, err, want)
	}
	return out
}

func TestProtocols(t *testing.T) {
	t.Setenv("CI", "true") // Gemini then has nobody to ask, even if the tests run on a terminal
	shell := func(event, tool, command string) string {
		return `{"hook_event_name":"` + event + `","cwd":"$ROOT","tool_name":"` + tool + `","tool_input":{"command":` + command + `}}`
	}
	const (
		allowed = `"umwelt allows run exec#ls: a rule allows it (R)."`
		asked   = `"umwelt wants a person to approve run exec#make: a rule asks for a person's approval (R).`
		instead = ` You may run: git status, ls, echo. If the task needs this, tell the user, who can do it or change the policy; other tools are held to the same rules."`
		cannot  = asked + " This harness cannot ask here, so the call is denied for now. Once the user has run `umwelt approvals approve ID`, " +
			`make the very same call again. You may run: git status, ls, echo."`
		denied = `"umwelt denies run exec#id: no rule grants it.` + instead
		claude = `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":`
	)
	for _, c := range []struct {
		harness     *harness.Harness
		event, want string
	}{
		{claudeCode, shell("PreToolUse", "Bash", `"ls"`), claude + `"allow","permissionDecisionReason":` + allowed + `}}`},
		{claudeCode, shell("PreToolUse", "Bash", `"make"`), claude + `"ask","permissionDecisionReason":` + asked + `"}}`},
		{claudeCode, shell("PreToolUse", "Bash", `"id"`), claude + `"deny","permissionDecisionReason":` + denied + `}}`},
		{claudeCode, shell("PostToolUse", "Bash", `"id"`), ``},
		{claudeCode, `{"cwd":"$ROOT","tool_name":"ExitPlanMode","tool_input":{"plan":""}}`, ``},
		{claudeCode, shell("PreToolUse", "Bash", `"ls","dangerouslyDisableSandbox":true`), ``},
		{codex, shell("PreToolUse", "Bash", `["bash","-lc","ls"]`), ``},
		{codex, shell("PreToolUse", "Bash", `"make"`), claude + `"deny","permissionDecisionReason":` + cannot + `}}`},
		{gemini, shell("BeforeTool", "run_shell_command", `"ls"`), `{"decision":"allow","reason":` + allowed + `}`},
		{gemini, shell("BeforeTool", "run_shell_command", `"make"`), `{"decision":"deny","reason":` + cannot + `}`},
		{gemini, shell("BeforeTool", "run_shell_command", `"id"`), `{"decision":"deny","reason":` + denied + `}`},
		{gemini, shell("AfterTool", "run_shell_command", `"id"`), `{}`},
		{cursor, shell("preToolUse", "Shell", `"ls"`), `{"permission":"allow"}`},
		{cursor, shell("preToolUse", "Shell", `"make"`), `{"permission":"deny","user_message":` + cannot + `,"agent_message":` + cannot + `}`},
		{cursor, `{"hook_event_name":"beforeShellExecution","command":"make","cwd":"","workspace_roots":["$ROOT"]}`,
			`{"permission":"deny","user_message":` + cannot + `,"agent_message":` + cannot + `}`},
		{cursor, `{"hook_event_name":"beforeReadFile","file_path":"$ROOT/src/a.go","workspace_roots":["$ROOT"]}`, `{"permission":"allow"}`},
		{cursor, `{"hook_event_name":"beforeMCPExecution","tool_name":"search","tool_input":"{\"q\":1}","workspace_roots":["$ROOT"]}`, `{"permission":"allow"}`},
		{claudeCode, `{"cursor_version":"2",` + shell("preToolUse", "Shell", `"make"`)[1:], `{"permission":"deny","user_message":` + cannot + `,"agent_message":` + cannot + `}`},
	} {
		got, err := newFixture(t, c.harness, testPolicy).raw(c.event)
		for strings.Contains(got, "(umwelt.umw:") {
			from := strings.Index(got, "(umwelt.umw:")
			got = got[:from] + "(R" + got[from+strings.Index(got[from:], ")."):]
		}
		got = regexp.MustCompile("approve [0-9a-f]{16} --state [^`]+").ReplaceAllString(got, "approve ID")
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Errorf("%s %s: %v\n%s", c.harness, c.event, err, diff)
		}
	}
}

type panicking struct{}

func (panicking) Read([]byte) (int, error) { panic("broken") }

func TestFailuresAreErrors(t *testing.T) {
	f := newFixture(t, claudeCode, testPolicy)
	for _, event := range []string{
		``, `null`, `[]`, `{`, `{"cwd":"$ROOT"}`, `{"cwd":7,"tool_name":"TodoWrite"}`, `{"cwd":"$ROOT","tool_name":"Read","tool_input":"x"}`,
		`{"cwd":"$ROOT","tool_name":"TodoWrite","hook_event_name":"BeforeTool"}`, `{"cwd":"/","tool_name":"TodoWrite"}`,
		`{"cwd":"$ROOT","tool_name":"Bash","tool_input":{"command":"id","command":"ls"}}`,
		`{"cwd":"$ROOT","tool_name":"TodoWrite"}` + strings.Repeat(" ", MaxEvent),
	} {
		if out, err := f.raw(event); err == nil || !strings.HasPrefix(out, `{"decision":"block","reason":"umwelt: `) {
			t.Errorf("%.80s: got %q, %v", event, out, err)
		}
	}
	if err := Run(f.opts, panicking{}, io.Discard); err == nil {
		t.Error("a panic is no error")
	}
	silent, writer := io.Pipe()
	defer writer.Close()
	if err := Run(Options{Harness: gemini, Deadline: time.Millisecond}, silent, io.Discard); err == nil || !strings.Contains(err.Error(), "no answer within") {
		t.Errorf("past the deadline: %v", err)
	}
	f.opts.State = filepath.Join(f.root, "src", "a.go")
	f.expect("error", "TodoWrite", `{}`, "")
}

func TestReasonSaysWhatToDoInstead(t *testing.T) {
	out := newFixture(t, claudeCode, testPolicy).expect("deny", "Write", `{"file_path":"ci/run.yml"}`, "")
	for _, want := range []string{"write file#/ci/run.yml", "CI is reviewed by people", "umwelt.umw:3", "You may read it.", "change files in: src/."} {
		if !strings.Contains(out.Specific.Reason, want) {
			t.Errorf("%q is not in %q", want, out.Specific.Reason)
		}
	}
}

func TestModeAndPrincipal(t *testing.T) {
	const write = `{"file_path":"src/a.go"}`
	f := newFixture(t, claudeCode, testPolicy)
	f.expect("allow", "Write", write, `"permission_mode":"acceptEdits","agent_type":"unnamed",`)
	f.expect("deny", "Write", write, `"permission_mode":"review",`)
	f.expect("deny", "Write", write, `"agent_type":"Explore",`)
	t.Setenv(ModeVariable, "review")
	f.expect("deny", "Write", write, `"permission_mode":"plan",`)
	f.opts.Mode = "plan"
	f.expect("allow", "Write", write, "")
	f.opts.Principal = "intern"
	f.expect("deny", "Write", write, `"agent_type":"lead",`)
	f.opts.Mode = "mistyped"
	f.expect("deny", "Read", write, "")

	// An allow would lift Claude Code's plan mode, of which this world knows nothing.
	f.opts.Mode, f.opts.Principal = "review", ""
	f.expect("", "Read", write, `"permission_mode":"plan",`)
}

func TestTableStaysFresh(t *testing.T) {
	const read = `{"file_path":"src/gen/a.go"}`
	f := newFixture(t, claudeCode, testPolicy)
	step := func(want, name, text string) {
		t.Helper()
		testkit.Write(t, f.root, map[string]string{name: text})
		f.expect(want, "Read", read, "")
	}
	step("allow", "src/gen/a.go", "")
	cached, _ := filepath.Glob(filepath.Join(f.opts.State, "tables", "*"))
	before, _ := os.Stat(cached[0])
	step("allow", "elsewhere/.gitignore", "*.go\n")
	if after, _ := os.Stat(cached[0]); !os.SameFile(before, after) {
		t.Error("a change that the call does not touch was compiled")
	}
	step("deny", ".gitignore", "*.go\n")
	step("allow", "src/gen/.gitignore", "!a.go\n")
	step("deny", "src/gen/.gitignore", "!b.go\n")
	step("allow", ".gitignore", "*.py\n")
	step("deny", "src/.gitignore", "gen/\n")
	if err := os.Remove(filepath.Join(f.root, "src", ".gitignore")); err != nil {
		t.Fatal(err)
	}
	step("allow", "more.umw", "")
	step("allow", "umwelt.umw", `@import "more.umw";`+testPolicy)
	step("deny", "more.umw", "file { visible: false; }")
	step("error", "more.umw", "file { visibel: false; }")
	if _, err := f.call("Read", read, ""); !strings.Contains(err.Error(), "more.umw:1") || !strings.Contains(err.Error(), "umwelt check") {
		t.Errorf("the error does not say how to repair the policy: %v", err)
	}
	step("allow", "more.umw", "")
	if err := os.WriteFile(cached[0], []byte("{\"Version\":1}\n\ndamaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	f.expect("allow", "Read", read, "")
	f.expect("deny", "Read", `{"file_path":"elsewhere/a.go"}`, "")
}

func TestRolesAreFound(t *testing.T) {
	f := newFixture(t, claudeCode, "tool, skill { allow: true; }")
	testkit.Write(t, f.root, map[string]string{"umwelt.world.yml": "tools: [Skill]\ndiscover: [{matcher: acc, root: .}]\n", "skills/a/SKILL.md": "Notes.\n"})
	f.expect("allow", "Skill", `{"skill":"a"}`, "")
	f.expect("deny", "Skill", `{"skill":"b"}`, "")
	testkit.Write(t, f.root, map[string]string{"skills/b/SKILL.md": "Notes.\n", "skills/a/SKILL.md": "---\nacc: {required: [social:write]}\n---\n"})
	f.expect("deny", "Skill", `{"skill":"a"}`, "")
	testkit.Write(t, f.root, map[string]string{"more/c/SKILL.md": "Notes.\n"})
	f.expect("allow", "Skill", `{"skill":"b"}`, "")

	// Neither a miss nor a new policy makes the hook search the tree. A new world does.
	testkit.Write(t, f.root, map[string]string{"umwelt.umw": "tool { allow: true; } skill { allow: true; }"})
	f.expect("deny", "Skill", `{"skill":"c"}`, "")
	testkit.Write(t, f.root, map[string]string{"umwelt.world.yml": "tools: [Skill, Read]\ndiscover: [{matcher: acc, root: .}]\n"})
	f.expect("allow", "Skill", `{"skill":"c"}`, "")
	testkit.Write(t, f.root, map[string]string{"more/d/SKILL.md": "Notes.\n"})
	f.expect("allow", "Skill", `{"skill":"d"}`, "")
}

func TestNewRolesNarrow(t *testing.T) {
	for _, file := range []string{"RBAC.md", "agents/RBAC.md", "agents/ada/RBAC.md"} {
		f := newFixture(t, claudeCode, "tool, skill { allow: true; }")
		f.opts.Principal = "ada"
		testkit.Write(t, f.root, map[string]string{
			"umwelt.world.yml":     "tools: [Skill]\ndiscover: [{matcher: acc, root: .}]\n",
			"agents/ada/SOUL.md":   "---\nacc: {role: agent}\n---\n",
			"skills/post/SKILL.md": "---\nacc: {required: [social:write]}\n---\n",
		})
		f.expect("allow", "Skill", `{"skill":"post"}`, "")
		testkit.Write(t, f.root, map[string]string{file: "---\nacc: {roles: {agent: {capabilities: [data:read]}}}\n---\n"})
		f.expect("deny", "Skill", `{"skill":"post"}`, "")
	}
}

func TestRolesBoundASubAgent(t *testing.T) {
	const unnamed, scout, task = `"agent_id":"1","agent_type":"general-purpose",`, `"agent_id":"2","agent_type":"scout",`, `{"prompt":"look"}`
	f := newFixture(t, claudeCode, "tool, skill { allow: true; }")
	testkit.Write(t, f.root, map[string]string{
		"umwelt.world.yml": "harnesses: [claude-code]\ndiscover: [{matcher: acc, root: .}]\n",
		"RBAC.md": "| Role | Capabilities | Can Spawn | Max Delegation |\n|-|-|-|-|\n" +
			"| lead | data:* | Any role | worker |\n| clerk | data:* | worker | worker |\n| worker | data:read | Any role | worker |\n",
		"free/SOUL.md":   "---\nacc: {role: lead}\n---\n",
		"one/SOUL.md":    "---\nacc: {role: lead, constraints: {max_spawn_depth: 1}}\n---\n",
		"two/SOUL.md":    "---\nacc: {role: lead, constraints: {max_spawn_depth: 2}}\n---\n",
		"clerk/SOUL.md":  "---\nacc: {role: clerk}\n---\n",
		"scout/SOUL.md":  "---\nacc: {role: worker}\n---\n",
		"read/SKILL.md":  "---\nacc: {required: [data:read]}\n---\n",
		"write/SKILL.md": "---\nacc: {required: [data:write]}\n---\n",
	})
	for _, c := range []struct{ want, principal, caller, tool, input string }{
		{"allow", "free", unnamed, "Agent", task},
		{"allow", "one", "", "Agent", task},
		{"allow", "one", `"agent_type":"one",`, "Agent", task},
		{"deny", "one", unnamed, "Agent", task},
		{"deny", "one", scout, "Agent", task},
		{"ask", "two", unnamed, "Agent", task},
		{"allow", "free", "", "Skill", `{"skill":"write"}`},
		{"deny", "free", unnamed, "Skill", `{"skill":"write"}`},
		{"allow", "free", unnamed, "Skill", `{"skill":"read"}`},
		{"allow", "clerk", scout, "Skill", `{"skill":"read"}`},
		{"deny", "clerk", unnamed, "Skill", `{"skill":"read"}`},
	} {
		f.opts.Principal = c.principal
		f.expect(c.want, c.tool, c.input, c.caller)
	}
}

func TestAgentCannotChooseThePolicy(t *testing.T) {
	f := newFixture(t, claudeCode, testPolicy)
	lax := map[string]string{"umwelt.world.yml": testWorld, "umwelt.umw": "tool, exec { allow: true; }"}
	testkit.Write(t, filepath.Join(f.root, "nested"), lax)
	f.expect("deny", "Write", `{"file_path":"../ci/run.yml"}`, `"cwd":"$ROOT/src",`)
	t.Setenv("CLAUDE_PROJECT_DIR", f.root)
	f.expect("deny", "Bash", `{"command":"id"}`, `"cwd":"$ROOT/nested",`)
	f.expect("deny", "Bash", `{"command":"id"}`, `"cwd":"`+testkit.Tree(t, lax)+`",`)
	f.opts.Project.Policies = []string{"umwelt.umw"}
	f.expect("deny", "Bash", `{"command":"id"}`, `"cwd":"$ROOT/nested",`)

	f.opts.State = filepath.Join(f.root, "state")
	f.expect("deny", "Write", `{"file_path":"state/tables/x"}`, "")
}

func TestWorktrees(t *testing.T) {
	git := testkit.Need(t, "git")
	f := newFixture(t, claudeCode, testPolicy)
	beside := filepath.Join(testkit.Tree(t, nil), "beside")
	for _, args := range []string{"init -q", "add ci src", "commit -qm first", "worktree add -q " + beside, "worktree add -q .claude/worktrees/inside"} {
		cmd := exec.Command(git, strings.Fields("-c user.name=t -c user.email=t@example.com "+args)...)
		cmd.Dir, cmd.Env = f.root, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	for _, project := range []string{"", f.root} {
		t.Setenv("CLAUDE_PROJECT_DIR", project)
		for _, top := range []string{beside, "$ROOT/.claude/worktrees/inside"} {
			f.expect("allow", "Write", `{"file_path":"a.go"}`, `"cwd":"`+top+`/src",`)
			f.expect("deny", "Write", `{"file_path":"../ci/run.yml"}`, `"cwd":"`+top+`/src",`)
		}
	}
	f.expect("allow", "Write", `{"file_path":".claude/worktrees/inside/src/a.go"}`, "")
	f.expect("deny", "Write", `{"file_path":".claude/worktrees/inside/ci/run.yml"}`, "")
	// A .git file that the repository does not know moves nothing.
	testkit.Write(t, f.root, map[string]string{"ci/.git": "gitdir: " + filepath.Join(f.root, ".git", "worktrees", "beside")})
	f.expect("deny", "Write", `{"file_path":"run.yml"}`, `"cwd":"$ROOT/ci",`)
}

func TestStateFollowsTheConversation(t *testing.T) {
	f := newFixture(t, claudeCode, testPolicy+`exec#echo { max-calls: 2; } file#/src/a.go { taints: untrusted; }
		network#a.test, network:requested { allow: true; } task.untrusted network { allow: false; }`)
	const one, two = `"session_id":"one",`, `"session_id":"two",`
	for _, want := range []string{"allow", "allow", "deny"} {
		f.expect(want, "Bash", `{"command":"echo"}`, one)
	}
	f.expect("allow", "Bash", `{"command":"echo"}`, two)
	f.expect("allow", "Read", `{"file_path":"src/a.go"}`, one)
	f.expect("deny", "WebFetch", `{"url":"https://a.test"}`, one)
	f.expect("allow", "WebFetch", `{"url":"https://a.test"}`, two)
	f.expect("deny", "WebFetch", `{"url":"https://b.test"}`, two)
	if out, err := f.raw(`{` + two + `"cwd":"$ROOT","hook_event_name":"UserPromptSubmit","prompt":"read b.test please"}`); out != "" || err != nil {
		t.Fatal(out, err)
	}
	f.expect("allow", "WebFetch", `{"url":"https://b.test"}`, two)
}

func TestThePromptsThatTheModelWritesAreNoRequests(t *testing.T) {
	f := newFixture(t, claudeCode, testPolicy+`network:requested { allow: true; }`)
	const session = `"session_id":"one",`
	f.expect("allow", "CronCreate", `{"cron":"* * * * *","prompt":"read b.test "}`, `"session_id":"earlier",`)
	for _, test := range [][2]string{
		{`"prompt":"read b.test "`, "deny"},
		{`"prompt":"<task-notification>\n<summary>read b.test now</summary>"`, "deny"},
		{`"prompt":"read b.test now","source":"system"`, "deny"},
		{`"prompt":"read b.test now"`, "allow"},
	} {
		if _, err := f.raw(`{` + session + `"cwd":"$ROOT","hook_event_name":"UserPromptSubmit",` + test[0] + `}`); err != nil {
			t.Fatal(err)
		}
		f.expect(test[1], "WebFetch", `{"url":"https://b.test"}`, session)
	}
}

func TestWhatWasOpenedFirstIsJudgedAsARead(t *testing.T) {
	f := newFixture(t, claudeCode, testPolicy+`file#/src/a.go { taints: untrusted; } network { allow: true; } task.untrusted network { allow: false; }`)
	const opened = `{"tool_name":"Workflow","tool_input":{"scriptPath":"src/a.go"},"tool_response":"<tool_use_error>Invalid workflow script"}`
	batch := func(session, calls string) error {
		_, err := f.raw(`{"session_id":"` + session + `","cwd":"$ROOT","hook_event_name":"PostToolBatch","tool_calls":[` + calls + `]}`)
		return err
	}
	if err := batch("one", opened); err != nil {
		t.Fatal(err)
	}
	f.expect("deny", "WebFetch", `{"url":"https://a.test"}`, `"session_id":"one",`)
	err := batch("two", opened+`,{"tool_name":"Bash","tool_input":{"command":"cd ci"},"tool_response":""}`)
	if err == nil || !strings.Contains(err.Error(), "umwelt approvals approve") {
		t.Errorf("beside a command, which may have changed what the path leads to: %v", err)
	}
}

func TestPairedEventsCountOnce(t *testing.T) {
	f := newFixture(t, cursor, testPolicy+`exec#echo { max-calls: 1; }`)
	f.opts.Paired = true
	const general, particular = `"hook_event_name":"preToolUse",`, `"hook_event_name":"beforeShellExecution",`
	f.expect("deny", "Shell", `{"command":"id"}`, general)
	f.expect("deny", "Write", `{"path":"ask.txt"}`, general)
	// The general event decides, since the particular one may never come, or its "ask" be ignored.
	f.expect("deny", "Shell", `{"command":"make"}`, general)
	f.expect("deny", "", `{}`, particular+`"command":"id",`)
	f.expect("allow", "Shell", `{"command":"echo"}`, general)
	f.expect("allow", "", `{}`, particular+`"command":"echo",`)
	f.expect("deny", "Shell", `{"command":"echo"}`, general)
}

func TestSandboxRewrites(t *testing.T) {
	const command, input = `echo 'it'"'"'s'`, `{"command":"echo 'it'\"'\"'s'","timeout":5}`
	f := newFixture(t, claudeCode, testPolicy+`resource { memory: 1GB; }`)
	testkit.Write(t, f.root, map[string]string{"umwelt.world.yml": testWorld + "entities: [{type: resource, id: process}]\n"})
	f.expect("ask", "Bash", input, "")
	f.expect("allow", "Read", `{"file_path":"src/a.go"}`, "")

	f.opts.Sandbox = Always
	updated := f.expect("allow", "Bash", input, "").Specific.Input
	rewritten, _ := (&harness.Event{Tool: "Bash", Args: updated}).BashCommand()
	outline, rewritten, _ := strings.Cut(rewritten, outlineEnd)
	if want := "if false; then " + command; outline != want {
		t.Errorf("the outline is %s, want %s", outline, want)
	}
	words, err := exec.Command(testkit.Need(t, "sh"), "-c", `printf '%s\n' `+rewritten).Output()
	if err != nil || !strings.Contains(string(words), "\nrun\n") || !strings.HasSuffix(string(words), "--\nbash\n-c\n"+command+"\n") || string(updated["timeout"]) != "5" {
		t.Errorf("rewritten to %s (%v)", words, err)
	}
	if f.expect("ask", "Bash", `{"command":"make"}`, "").Specific.Input == nil {
		t.Error("an approved command would run unconfined")
	}
	f.expect("deny", "PowerShell", input, "")

	f.opts.Harness = codex
	t.Setenv("UMWELT_STATE", f.opts.State)
	t.Setenv("CODEX_HOME", t.TempDir())
	vouched := harness.CommandOf(f.expect("allow", "Bash", input, "").Specific.Input)
	words, _ = exec.Command("sh", "-c", `printf '%s\n' `+vouched).Output() // a failure leaves no words
	args := strings.Split(strings.TrimSuffix(string(words), "\n"), "\n")[1:]
	if voucher.Use(f.opts.State, append(args, "more")) == nil || voucher.Use(f.opts.State, args) != nil || voucher.Use(f.opts.State, args) == nil {
		t.Errorf("the voucher is not good for just this, and just once: %s", vouched)
	}
	f.opts.Harness, f.opts.Paired = cursor, true
	again := string(f.expect("allow", "Shell", input, "").Input["command"])
	const particular = `"hook_event_name":"beforeShellExecution","command":`
	f.expect("allow", "", `{}`, particular+again+",")
	f.expect("deny", "", `{}`, particular+`"ls",`)
	f.expect("deny", "", `{}`, particular+strings.TrimSuffix(again, `"`)+`; ls ''",`)
}

func FuzzParseEvent(f *testing.F) {
	f.Add(uint8(0), `{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":["ls"]}}`)
	f.Add(uint8(3), `{"hook_event_name":"beforeMCPExecution","tool_name":"a","tool_input":"{}","workspace_roots":["/"]}`)
	f.Fuzz(func(t *testing.T, which uint8, input string) {
		hooked := harness.Hooked()
		e, err := hooked[int(which)%len(hooked)].ReadEvent([]byte(input), toolcall.ParseArgs)
		if err != nil || e.Kind != harness.ToolCall {
			return
		}
		out, err := e.Render(harness.Answer{Reason: "why"})
		reason, denied := e.Harness.Protocol.Denial(out)
		if err != nil || e.Tool == "" || !denied || reason != "why" {
			t.Errorf("a call of %q cannot be denied", e.Tool)
		}
	})
}
