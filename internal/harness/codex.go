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
		{names{"shell_command"}, Shell, []Effect{
			{Does: RunsBash, Args: names{"command"}, Folders: names{"cwd", "working_directory", "workdir", "dir_path", "directory"}},
			harmless("timeout_ms", "login", "justification", "prefix_rule", "sandbox_permissions"),
		}},
		{names{"shell", "local_shell", "exec_command"}, Shell, []Effect{
			{Does: RunsBash, Args: names{"command", "cmd"}, List: true, Folders: names{"workdir", "working_directory"}},
			harmless("timeout_ms", "login", "justification", "prefix_rule", "sandbox_permissions", "max_output_tokens", "tty", "yield_time_ms"),
		}},
		{names{"view_image"}, Read, []Effect{{Does: Reads, Args: names{"path"}}, harmless("detail")}},
		{names{"apply_patch"}, Write, []Effect{{Does: Patches, Args: names{"command", "input", "patch", "patchText"}, List: true}}},
		{names{"web_search"}, Web, []Effect{harmless("query")}},
		{names{"read_mcp_resource"}, Remote, []Effect{{Does: ReadsURI, Args: names{"uri"}, Optional: true}, harmless("server")}},

		// A hook is told of a tool in a namespace by the two names, with nothing between them.
		{names{"spawn_agent"}, Agent, []Effect{harmless("message", "task_name", "agent_type", "model", "reasoning_effort", "fork_turns", "fork_context")}},
		{names{
			"collaborationsend_message", "collaborationfollowup_task", "collaborationinterrupt_agent",
			"multi_agent_v1send_input", "multi_agent_v1resume_agent", "multi_agent_v1close_agent",
		}, Agent, []Effect{harmless("target", "id", "message", "interrupt")}},
		{names{"collaborationwait_agent", "collaborationlist_agents", "multi_agent_v1wait_agent", "list_agent_models"}, Bookkeeping, []Effect{
			harmless("targets", "timeout_ms", "path_prefix"),
		}},
		{names{"clockcurr_time", "clocksleep"}, Bookkeeping, []Effect{harmless("duration_ms")}},
		{names{"create_goal", "get_goal", "update_goal"}, Bookkeeping, []Effect{harmless("objective", "token_budget", "status")}},
		{names{"list_mcp_resources", "list_mcp_resource_templates"}, Bookkeeping, []Effect{harmless("server", "cursor")}},
		{names{"request_user_input", "request_user_input_async", "send_message_to_user_async"}, Bookkeeping, []Effect{harmless("questions", "message")}},
		{names{"update_plan"}, Bookkeeping, []Effect{harmless("explanation", "plan")}},
	},
	MCPNames: Spelling{"mcp__", "__"},

	Guarded: names{
		"**/.codex/config.toml", "**/.codex/hooks.json", "**/.codex/hooks/**", "**/.codex/rules/**",
		"**/.codex/agents/**", "**/.codex/skills/**/SKILL.md", "**/.codex-plugin/**", "**/.agents/skills/**/SKILL.md",
		"**/.codex/plugins/**", "**/.codex/shell_snapshots/**",
	},
	Credentials: names{"auth.json", ".credentials.json", ".env"},
	Imports:     &Imports{Files: names{"AGENTS.md", "AGENTS.override.md"}, OnlyLinks: true},
	RoleFolders: names{".agents/skills", ".codex/skills"},

	Settings: Settings{
		File: ".codex/hooks.json", PlainJSON: true, OnlyKeys: names{"description", "hooks"},
		UserFolder: UserFolder{Variable: "CODEX_HOME", Default: ".codex"}, UserFile: "hooks.json", Form: ForShAndCmd,
		Matcher: ".*", TimeoutUnit: time.Second,
		AfterInstall: "Codex skips it until you trust it in /hooks.",
		Companion:    Companion{Path: "rules/umwelt.rules", Text: codexRule, ToConfine: true},
		WriteCall:    codexWriteCall,
	},
	// Its events and its denial are Claude Code's.
	Protocol: Protocol{
		CallEvents: names{claudeToolEvent}, PromptEvent: "UserPromptSubmit", EndEvent: "SessionEnd",
		CallChoosesFolder:   true,
		PermissionModes:     names{"default", "plan", "acceptEdits", "dontAsk", "bypassPermissions"},
		powerShellOnWindows: "Bash", HasOwnSandbox: true,
		readCall: codexReadCall, render: codexRender, Denial: claudeDenial,
	},
}

func codexWriteCall(path string) (string, map[string]string) {
	return "apply_patch", map[string]string{"command": "*** Begin Patch\n*** Add File: " + path + "\n+\n*** End Patch"}
}

// codexReadCall leaves CanAsk unset. Codex takes "ask" for a failure of the hook, and runs the call.
func codexReadCall(e *Event, f *fields) error {
	e.CanRewrite, e.transcript = true, f.text("transcript_path")
	if err := e.readToolInput(f, f.all["tool_input"]); err != nil {
		return err
	}
	e.Tool = CodexName(e.Tool)
	// Some versions send a command's words, where Claude Code's Bash takes text.
	var words []string
	if e.Tool == "Bash" && json.Unmarshal(e.Args["command"], &words) == nil && len(words) > 0 {
		e.Args = WithCommand(e.Args, Quote(words...))
	}
	return nil
}

// CodexName returns the one name that a tool of Codex's has in a policy, whichever
// namespace a model is offered it in.
func CodexName(tool string) string {
	switch tool {
	case "collaborationspawn_agent", "multi_agent_v1spawn_agent":
		return "spawn_agent"
	case "message_userrequest_user_input":
		return "request_user_input"
	}
	return tool
}

func codexRender(e *Event, a Answer) ([]byte, error) {
	// To Codex, a bare "allow" is a failure of the hook.
	if a.Verdict == checker.Allow && a.Input == nil {
		return nil, nil
	}
	// It takes a changed input only with "allow", which skips none of its prompts.
	a.Abstain = false
	return claudeRender(e, a)
}
