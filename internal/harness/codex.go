package harness

import (
	"encoding/json"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
)

var codex = Harness{
	Name: "codex",
	Tools: []Tool{
		// Claude Code's Bash has no workdir, and would ignore one.
		{names{"Bash"}, Shell, []Effect{{Does: RunsBash, Args: names{"command"}, Folders: names{"workdir"}, MayIgnoreFolders: true}}},
		{names{"shell_command"}, Shell, []Effect{{Does: RunsBash, Args: names{"command"}, Folders: names{"cwd", "working_directory", "workdir", "dir_path", "directory"}}}},
		{names{"shell", "local_shell", "exec_command"}, Shell, []Effect{{Does: RunsBash, Args: names{"command", "cmd"}, List: true, Folders: names{"workdir", "working_directory"}}}},
		{names{"view_image"}, Read, []Effect{{Does: Reads, Args: names{"path"}}}},
		{names{"apply_patch"}, Write, []Effect{{Does: Patches, Args: names{"command", "input", "patch", "patchText"}, List: true}}},
		{names{"web_search"}, Web, nil},
		{names{"spawn_agent"}, Agent, nil},
		{names{"update_plan", "request_user_input"}, Bookkeeping, nil},
	},
	MCPNames: Spelling{"mcp__", "__"},

	Guarded: names{
		"**/.codex/config.toml", "**/.codex/hooks.json", "**/.codex/hooks/**", "**/.codex/rules/**",
		"**/.codex/agents/**", "**/.codex/skills/**/SKILL.md", "**/.codex-plugin/**", "**/.agents/skills/**/SKILL.md",
	},
	RoleFolders: names{".agents/skills", ".codex/skills"},

	Settings: Settings{
		File: ".codex/hooks.json", PlainJSON: true, OnlyKeys: names{"description", "hooks"},
		UserFolder: UserFolder{Variable: "CODEX_HOME", Default: ".codex"}, UserFile: "hooks.json", Form: ForShAndCmd,
		Matcher: ".*", TimeoutUnit: time.Second,
		AfterInstall: "Codex skips it until you trust it in /hooks.",
		WriteCall:    codexWriteCall,
	},
	// Its events and its denial are Claude Code's.
	Protocol: Protocol{
		CallEvents: names{claudeToolEvent}, PromptEvent: "UserPromptSubmit",
		PermissionModes:     names{"default", "plan", "acceptEdits", "dontAsk", "bypassPermissions"},
		powerShellOnWindows: "Bash",
		readCall:            codexReadCall, render: codexRender, Denial: claudeDenial,
	},
}

func codexWriteCall(path string) (string, map[string]string) {
	return "apply_patch", map[string]string{"command": "*** Begin Patch\n*** Add File: " + path + "\n+\n*** End Patch"}
}

// codexReadCall sets neither CanAsk nor CanRewrite. Codex takes "ask" for a failure
// of the hook, and some versions a changed input too, and then runs the call.
func codexReadCall(e *Event, f *fields) error {
	if err := e.readToolInput(f, f.all["tool_input"]); err != nil {
		return err
	}
	// Some versions send a command's words, where Claude Code's Bash takes text.
	var words []string
	if e.Tool == "Bash" && json.Unmarshal(e.Args["command"], &words) == nil && len(words) > 0 {
		e.Args = WithCommand(e.Args, Quote(words...))
	}
	return nil
}

func codexRender(e *Event, a Answer) ([]byte, error) {
	// To Codex, a bare "allow" is a failure of the hook.
	if a.Verdict == checker.Allow && a.Input == nil {
		return nil, nil
	}
	return claudeRender(e, a)
}
