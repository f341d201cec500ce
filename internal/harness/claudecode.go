package harness

import (
	"encoding/json"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
)

const claudeToolEvent = "PreToolUse"

var claudeCode = Harness{
	Name: "claude-code",
	Tools: []Tool{
		{names{"Bash"}, Shell, []Effect{{Does: RunsBash, Args: names{"command"}}}},
		{names{"PowerShell"}, Shell, []Effect{{Does: RunsPowerShell, Args: names{"command"}}}},
		{names{"Monitor"}, Shell, []Effect{
			{Does: Fetches, Args: names{"ws.url"}, Optional: true},
			{Does: RunsBash, Args: names{"command"}, Unless: "ws.url"},
		}},

		{names{"Read"}, Read, []Effect{{Does: Reads, Args: names{"file_path"}}}},
		{names{"NotebookRead"}, Read, []Effect{{Does: Reads, Args: names{"notebook_path"}}}},
		{names{"LSP"}, Read, []Effect{{Does: Reads, Args: names{"filePath", "file_path"}}}},
		{names{"LS"}, Read, []Effect{{Does: Lists, Args: names{"path", "dir_path", "file_path", "target_directory"}}}},
		{names{"Glob"}, Read, []Effect{{Does: Globs, Args: names{"pattern"}, Folders: names{"path"}}}},
		{names{"Grep"}, Read, []Effect{{Does: Ripgreps, Args: names{"pattern"}, Folders: names{"path"}, Include: names{"glob"}, Types: names{"type"}}}},

		{names{"Write"}, Write, []Effect{{Does: Writes, Args: names{"file_path"}}}},
		{names{"Edit", "MultiEdit"}, Write, []Effect{{Does: Edits, Args: names{"file_path"}}}},
		{names{"NotebookEdit"}, Write, []Effect{{Does: Edits, Args: names{"notebook_path"}}}},

		{names{"WebFetch"}, Web, []Effect{{Does: Fetches, Args: names{"url"}}}},
		{names{"WebSearch"}, Web, nil},
		{names{"Skill"}, Skill, []Effect{{Does: LoadsSkill, Args: names{"skill", "command"}}}},

		{names{"Workflow"}, Agent, []Effect{{Does: Reads, Args: names{"scriptPath"}, Optional: true}}},
		{names{"EnterWorktree"}, Agent, []Effect{{Does: Lists, Args: names{"path"}, Optional: true}}},
		{names{"Agent", "Task", "SendMessage", "ExitWorktree", "CronCreate", "CronDelete", "ScheduleWakeup"}, Agent, nil},

		{names{"Artifact", "SendUserFile"}, Remote, []Effect{{Does: Reads, Args: names{"file_path", "path", "files"}, List: true, Optional: true}}},
		{names{"ReadMcpResourceTool"}, Remote, []Effect{{Does: ReadsURI, Args: names{"uri"}, Optional: true}}},
		{names{"PushNotification", "RemoteTrigger", "ShareOnboardingGuide"}, Remote, nil},

		{names{
			"AskUserQuestion", "BashOutput", "CronList", "EnterPlanMode", "ExitPlanMode", "KillShell", "ListAgents",
			"ListMcpResourcesTool", "ReportFindings", "TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop",
			"TaskUpdate", "TodoWrite", "ToolSearch", "WaitForMcpServers",
		}, Bookkeeping, nil},
	},
	// A plugin's server is named plugin:PLUGIN:SERVER.
	MCPNames: Spelling{"mcp__", "__"},

	Guarded: names{
		"**/.claude/settings.json", "**/.claude/settings.local.json", "**/.claude.json", "**/.mcp.json",
		"**/.claude/hooks/**", "**/.claude/agents/**", "**/.claude/commands/**", "**/.claude/plugins/**",
		"**/.claude/skills/**/SKILL.md", "**/.claude/skills/**/hooks/hooks.json", "**/.claude-plugin/**",
	},
	RoleFolders: names{".claude/agents", ".claude/skills"},
	OwnFolders:  []Folder{{"~/.claude/plans", "/.plans", "Claude Code writes its plans here."}},

	Settings: Settings{
		File: ".claude/settings.json", LocalFiles: names{".claude/settings.local.json"}, PlainJSON: true,
		UserFolder: UserFolder{Variable: "CLAUDE_CONFIG_DIR", Default: ".claude"}, UserFile: "settings.json", OnlyWhereStarted: true,
		Matcher: "*", TimeoutUnit: time.Second,
		OffSwitches:  []Setting{{"/disableAllHooks", "true"}},
		OffVariables: names{"CLAUDE_CODE_SIMPLE"},
		WriteCall:    claudeWriteCall,
	},
	Protocol: Protocol{
		CallEvents: names{claudeToolEvent}, PromptEvent: "UserPromptSubmit",
		OtherEvents: names{
			"PostToolUse", "PostToolUseFailure", "PermissionRequest", "PermissionDenied", "Notification", "Stop",
			"SubagentStart", "SubagentStop", "SessionStart", "SessionEnd", "PreCompact", "PostCompact",
		},
		ProjectVariable: "CLAUDE_PROJECT_DIR",
		PermissionModes: names{"default", "plan", "acceptEdits", "auto", "dontAsk", "bypassPermissions"},
		readCall:        claudeReadCall, leavesToItself: claudeLeavesToItself, render: claudeRender, Denial: claudeDenial,
	},
}

func claudeWriteCall(path string) (string, map[string]string) {
	return "Write", map[string]string{"file_path": path, "content": ""}
}

func claudeReadCall(e *Event, f *fields) error {
	e.CanAsk, e.CanRewrite = true, true
	return e.readToolInput(f, f.all["tool_input"])
}

func claudeLeavesToItself(e *Event, mode string) bool {
	isItselfAPrompt := e.Tool == "AskUserQuestion" || e.Tool == "ExitPlanMode"
	// The policy was not told of plan mode, so it cannot speak for it.
	unjudgedPlanMode := e.PermissionMode == "plan" && mode != "plan"
	unconfined := e.Args["dangerouslyDisableSandbox"]
	leavesItsSandbox := unconfined != nil && string(unconfined) != "false"
	return isItselfAPrompt || unjudgedPlanMode || leavesItsSandbox
}

type claudeOutput struct {
	Specific struct {
		Event    string    `json:"hookEventName"`
		Decision string    `json:"permissionDecision,omitempty"`
		Reason   string    `json:"permissionDecisionReason,omitempty"`
		Input    Arguments `json:"updatedInput,omitempty"`
	} `json:"hookSpecificOutput"`
}

func claudeRender(_ *Event, a Answer) ([]byte, error) {
	if a.Abstain {
		if a.Input == nil {
			return nil, nil
		}
		// Claude Code promises to take a changed input only with a decision.
		a.Verdict = checker.Ask
	}
	var out claudeOutput
	out.Specific.Event, out.Specific.Input = claudeToolEvent, a.Input
	out.Specific.Decision, out.Specific.Reason = a.Verdict.String(), a.Reason
	return jsonLine(out)
}

func claudeDenial(output []byte) (string, bool) {
	var out claudeOutput
	_ = json.Unmarshal(output, &out) // what is not JSON denies nothing
	return out.Specific.Reason, out.Specific.Decision == "deny"
}
