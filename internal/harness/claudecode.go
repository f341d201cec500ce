package harness

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

const (
	claudeName        = "claude-code"
	claudeToolEvent   = "PreToolUse"
	claudePromptEvent = "UserPromptSubmit"
	claudeProject     = "CLAUDE_PROJECT_DIR"
)

var claudeCode = Harness{
	Name: claudeName,
	Tools: []Tool{
		{names{"Bash"}, Shell, []Effect{
			{Does: RunsBash, Args: names{"command"}}, harmless("description", "timeout", "run_in_background", "dangerouslyDisableSandbox"),
			{Does: LoadsImports, Of: claudeName},
		}},
		{names{"PowerShell"}, Shell, []Effect{
			{Does: RunsPowerShell, Args: names{"command"}}, harmless("description", "timeout", "run_in_background", "dangerouslyDisableSandbox"),
		}},
		{names{"Monitor"}, Shell, []Effect{
			{Does: Fetches, Args: names{"ws.url"}, Optional: true},
			{Does: RunsBash, Args: names{"command"}, Unless: "ws.url"},
			harmless("description", "timeout_ms", "persistent", "ws.protocols"),
		}},

		{names{"Read"}, Read, []Effect{
			{Does: Reads, Args: names{"file_path"}}, harmless("offset", "limit", "pages", "allow_large"), {Does: LoadsImports, Of: claudeName},
		}},
		{names{"NotebookRead"}, Read, []Effect{{Does: Reads, Args: names{"notebook_path"}}, harmless("cell_id")}},
		{names{"LSP"}, Read, []Effect{{Does: Reads, Args: names{"filePath", "file_path"}}, harmless("operation", "line", "character", "query")}},
		{names{"LS"}, Read, []Effect{{Does: Lists, Args: names{"path", "dir_path", "file_path", "target_directory"}}, harmless("ignore")}},
		{names{"Glob"}, Read, []Effect{{Does: Globs, Args: names{"pattern"}, Folders: names{"path"}}}},
		{names{"Grep"}, Read, []Effect{
			{Does: Ripgreps, Args: names{"pattern"}, Folders: names{"path"}, Include: names{"glob"}, Types: names{"type"}},
			harmless("output_mode", "-A", "-B", "-C", "context", "-n", "-i", "-o", "head_limit", "offset", "multiline"),
		}},

		{names{"Write"}, Write, []Effect{{Does: Writes, Args: names{"file_path"}}, {Does: LoadsImports, Of: claudeName, Text: names{"content"}}}},
		{names{"Edit"}, Write, []Effect{
			{Does: Edits, Args: names{"file_path"}}, harmless("replace_all"),
			{Does: LoadsImports, Of: claudeName, Text: names{"new_string"}, Replaced: names{"old_string"}},
		}},
		{names{"MultiEdit"}, Write, []Effect{{Does: Edits, Args: names{"file_path"}}, harmless("edits"), {Does: LoadsImports, Of: claudeName}}},
		{names{"NotebookEdit"}, Write, []Effect{
			{Does: Edits, Args: names{"notebook_path"}}, harmless("cell_id", "new_source", "cell_type", "edit_mode"), {Does: LoadsImports, Of: claudeName},
		}},

		{names{"WebFetch"}, Web, []Effect{{Does: Fetches, Args: names{"url"}}, harmless("prompt", "offset")}},
		{names{"WebSearch"}, Web, []Effect{harmless("query", "allowed_domains", "blocked_domains")}},
		{names{"Skill"}, Skill, []Effect{
			{Does: LoadsSkill, Args: names{"skill", "command"}},
			{Does: ExpandsSkill, Of: claudeName, Args: names{"skill", "command"}, Text: names{"args"}},
		}},

		{names{"Workflow"}, Agent, []Effect{
			{Does: Reads, Args: names{"scriptPath"}, Optional: true}, harmless("script", "name", "description", "title", "args", "resumeFromRunId"),
		}},
		{names{"EnterWorktree"}, Agent, []Effect{{Does: Lists, Args: names{"path"}, Optional: true}, harmless("name")}},
		{names{"ExitWorktree"}, Agent, []Effect{harmless("action", "discard_changes")}},
		{names{"Agent", "Task"}, Agent, []Effect{harmless(
			"description", "prompt", "subagent_type", "model", "effort", "run_in_background", "isolation", "name", "team_name", "mode", "resume", "max_turns",
		)}},
		{names{"SendMessage"}, Agent, []Effect{harmless("to", "summary", "message", "notify_when_idle")}},
		// The prompt comes back later as if a person had typed it.
		{names{"CronCreate", "ScheduleWakeup"}, Agent, []Effect{
			{Does: Mentions, Args: names{"prompt"}}, harmless("cron", "recurring", "durable", "delaySeconds", "reason", "stop", "noop"),
		}},
		{names{"CronDelete"}, Agent, []Effect{harmless("id")}},

		{names{"Artifact", "SendUserFile"}, Remote, []Effect{
			{Does: Reads, Args: names{"file_path", "file_paths", "path", "files"}, List: true, Optional: true},
			harmless("action", "favicon", "icon", "limit", "page_token", "search", "scope", "title", "description", "label", "url", "caption", "status"),
		}},
		{names{"ReadMcpResourceTool"}, Remote, []Effect{{Does: ReadsURI, Args: names{"uri"}, Optional: true}, harmless("server")}},
		{names{"PushNotification"}, Remote, []Effect{harmless("message", "status")}},
		{names{"RemoteTrigger"}, Remote, []Effect{harmless("action", "trigger_id", "session_id", "cursor", "body")}},
		{names{"ShareOnboardingGuide"}, Remote, nil},

		{names{"AskUserQuestion"}, Bookkeeping, []Effect{harmless("questions", "answers", "annotations", "metadata")}},
		{names{"ExitPlanMode"}, Bookkeeping, []Effect{harmless("plan", "planFilePath", "allowedPrompts")}},
		{names{"BashOutput", "KillShell", "TaskOutput", "TaskStop"}, Bookkeeping, []Effect{harmless("bash_id", "shell_id", "task_id", "filter", "block", "timeout")}},
		{names{"TaskCreate", "TaskGet", "TaskList", "TaskUpdate"}, Bookkeeping, []Effect{harmless(
			"taskId", "subject", "description", "activeForm", "status", "addBlocks", "addBlockedBy", "owner", "metadata",
		)}},
		{names{"ListAgents"}, Bookkeeping, []Effect{harmless("channel", "q", "cursor")}},
		{names{"ListMcpResourcesTool", "WaitForMcpServers"}, Bookkeeping, []Effect{harmless("server", "servers")}},
		{names{"ReportFindings"}, Bookkeeping, []Effect{harmless("level", "findings")}},
		{names{"TodoWrite"}, Bookkeeping, []Effect{harmless("todos")}},
		{names{"ToolSearch"}, Bookkeeping, []Effect{harmless("query", "max_results")}},
		{names{"CronList", "DeferredToolPlaceholder", "EnterPlanMode"}, Bookkeeping, nil},
	},
	// A plugin's server is named plugin:PLUGIN:SERVER.
	MCPNames: Spelling{"mcp__", "__"},

	Guarded: names{
		"**/.claude/settings.json", "**/.claude/settings.local.json", "**/.claude.json", "**/.mcp.json",
		"**/.claude/hooks/**", "**/.claude/agents/**", "**/.claude/commands/**", "**/.claude/plugins/**",
		"**/.claude/skills/**/SKILL.md", "**/.claude/skills/**/hooks/hooks.json", "**/.claude-plugin/**",
		"**/.claude/scheduled_tasks.json", "**/.claude/shell-snapshots/**", "**/.claude/session-env/**",
	},
	Credentials: names{".credentials.json", ".claude.json", "../.claude.json", "backups", "ide"},
	Imports: &Imports{
		Files: names{"CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md"}, Folders: names{".claude/rules"},
	},
	RoleFolders: names{".claude/agents", ".claude/skills"},
	OwnFolders: []Folder{
		{Root: "~/.claude/plans", At: "/.plans", Why: "Claude Code's plans, and its memory, saved output and background tasks for this project."},
		{Root: claudeMemory, At: "/.harness/claude-memory"},
		{Root: claudeSessions, At: "/.harness/claude-sessions", Match: "/*/{tool-results,subagents,workflows}/"},
		{Root: claudeTemporary, At: "/.harness/claude-temporary", Match: "/*/{tasks,scratchpad}/"},
	},

	Settings: Settings{
		File: ".claude/settings.json", LocalFiles: names{".claude/settings.local.json"}, PlainJSON: true, TakesByteOrderMark: true,
		UserFolder: UserFolder{Variable: "CLAUDE_CONFIG_DIR", Default: ".claude"}, UserFile: "settings.json", OnlyWhereStarted: true,
		Matcher: "*", TimeoutUnit: time.Second, DeniesReads: true, MergesEqualHooks: true,
		OffSwitches:  []Setting{{"/disableAllHooks", "true"}},
		OffVariables: names{"CLAUDE_CODE_SIMPLE"},
		WriteCall:    claudeWriteCall,
	},
	Protocol: Protocol{
		CallEvents: names{claudeToolEvent}, PromptEvent: claudePromptEvent, EndEvent: "SessionEnd",
		BatchEvent: "PostToolBatch", CompactEvent: "PreCompact", opened: claudeOpened, readHead: claudeReadHead,
		OtherEvents: names{
			"PostToolUse", "PostToolUseFailure", "PostToolBatch", "PermissionRequest", "PermissionDenied", "Notification", "Stop",
			"SubagentStart", "SubagentStop", "SessionStart", "SessionEnd", "PreCompact", "PostCompact",
		},
		ProjectVariable: claudeProject, KeepsFolder: true, MatchesRewritten: true, asksIn: claudeAsksIn,
		PermissionModes: names{"default", "plan", "acceptEdits", "auto", "dontAsk", "bypassPermissions"},
		readCall:        claudeReadCall, leavesToItself: claudeLeavesToItself, render: claudeRender, Denial: claudeDenial, Failure: claudeFailure,
	},
}

func claudeWriteCall(path string) (string, map[string]string) {
	return "Write", map[string]string{"file_path": path, "content": ""}
}

// claudeReadHead tells a person's prompt from one that it has made itself, of words that the model chose.
func claudeReadHead(e *Event, f *fields) {
	if e.Name == claudePromptEvent {
		isTyped := slices.Contains(names{"", "user", "sdk"}, f.text("source"))
		e.Injected = !isTyped || strings.HasPrefix(f.text("prompt"), "<task-notification>")
	}
}

// Schedules returns the prompt that the call has the harness send later, or "".
func (e *Event) Schedules() string {
	if e.Tool != "CronCreate" && e.Tool != "ScheduleWakeup" {
		return ""
	}
	f := fields{all: e.Args}
	return f.text("prompt")
}

func claudeReadCall(e *Event, f *fields) error {
	e.CanAsk, e.CanRewrite = true, true
	return e.readToolInput(f, f.all["tool_input"])
}

// claudeAsksIn says whether an "ask" reaches a person. Where Claude Code has a doubt of its
// own about a call, as about any change to its settings, that takes the place of the hook's.
// Two modes then settle it with no person: one lets the call run, and one asks a model.
func claudeAsksIn(e *Event, describe func() Client) bool {
	switch e.PermissionMode {
	case "bypassPermissions":
		return false
	case "auto":
		return !claudeMayDoubt(e)
	case "plan":
		// The agent can enter this mode itself, and it goes on skipping what the last one did.
		skips := func(word string) bool {
			return strings.Contains(word, "dangerously-skip-permissions") || strings.Contains(word, "bypassPermissions")
		}
		return !claudeMayDoubt(e) && !slices.ContainsFunc(describe().Argv, skips)
	}
	return true
}

// claudeMayDoubt says whether a call is of a kind that its own checks watch: one that may
// change a file whose path has a name with a leading dot, or delete or redirect.
func claudeMayDoubt(e *Event) bool {
	t := e.Harness.tool(e.Tool)
	if t == nil || (t.Class != Write && t.Class != Shell) {
		return false
	}
	f := fields{all: e.Args}
	words := strings.FieldsFunc(f.text("command", "file_path", "notebook_path"), func(r rune) bool { return strings.ContainsRune(" \t\n/'\"=;&|(", r) })
	return slices.ContainsFunc(words, func(word string) bool {
		hidden := word[0] == '.' && strings.Trim(word, ".") != ""
		return hidden || strings.ContainsAny(word, "$`>~*?\\") || slices.Contains(names{"rm", "rmdir", "mv", "cp", "ln", "tee", "sed"}, word)
	})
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
	if a.Abstain && a.Input == nil {
		return nil, nil
	}
	var out claudeOutput
	out.Specific.Event, out.Specific.Input = claudeToolEvent, a.Input
	out.Specific.Decision, out.Specific.Reason = a.words()
	return jsonLine(out)
}

// claudeFailure is needed because it puts the hook's whole command before standard error, and
// the command says that umwelt is not installed. One answer serves for a call and for a prompt.
func claudeFailure(reason string) []byte {
	return jsonValue(struct {
		Decision string `json:"decision"`
		Reason   string `json:"reason"`
	}{"block", reason})
}

func claudeDenial(output []byte) (string, bool) {
	var out claudeOutput
	_ = json.Unmarshal(output, &out) // what is not JSON denies nothing
	return out.Specific.Reason, out.Specific.Decision == "deny"
}
