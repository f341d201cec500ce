package harness

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
)

// Cursor has a general event for every call, and these for particular kinds. They
// come later, and cloud agents leave some out, so the general one decides.
const (
	cursorShellEvent = "beforeShellExecution"
	cursorMCPEvent   = "beforeMCPExecution"
	cursorReadEvent  = "beforeReadFile"
)

var cursor = Harness{
	Name: "cursor",
	Tools: []Tool{
		{names{"Shell"}, Shell, []Effect{{Does: RunsBash, Args: names{"command"}, Folders: names{"cwd", "working_directory", "workdir", "dir_path", "directory"}}, harmless(
			"description", "explanation", "timeout", "is_background", "block_until_ms", "required_permissions",
		)}},

		{names{"Read"}, Read, []Effect{{Does: Reads, Args: names{"file_path"}}, {Does: Reads, Args: names{"path"}, Optional: true}}},
		{names{"List"}, Read, []Effect{{Does: Lists, Args: names{"path", "dir_path", "file_path", "target_directory"}}, harmless("ignore_globs")}},
		{names{"Glob"}, Read, []Effect{{Does: Globs, Args: names{"pattern", "glob_pattern"}, Folders: names{"path", "dir_path", "file_path", "target_directory"}}}},
		{names{"Grep"}, Read, []Effect{{
			Does: Ripgreps, Args: names{"pattern"}, Folders: names{"path", "dir_path", "file_path", "target_directory"},
			Include: names{"glob"}, Types: names{"type"},
		}}},

		{names{"Write"}, Write, []Effect{{Does: Writes, Args: names{"file_path"}}, {Does: Writes, Args: names{"path"}, Optional: true}, harmless("contents")}},
		{names{"StrReplace"}, Write, []Effect{{Does: Edits, Args: names{"path", "file_path"}}, harmless("old_string", "new_string", "replace_all")}},
		{names{"Delete"}, Write, []Effect{{Does: Deletes, Args: names{"file_path", "path"}}}},

		{names{"WebFetch"}, Web, []Effect{{Does: Fetches, Args: names{"url"}}}},
		{names{"WebSearch"}, Web, []Effect{harmless("search_term", "explanation")}},
		{names{"Task"}, Agent, []Effect{harmless("readonly")}},
		{names{"TodoWrite"}, Bookkeeping, []Effect{harmless("merge")}},
	},
	MCPNames: Spelling{Prefix: "MCP:"},

	Guarded: names{
		"**/.cursor/hooks.json", "**/.cursor/mcp.json", "**/.cursor/cli.json", "**/.cursor/hooks/**",
		"**/.cursor/agents/**", "**/.cursor/commands/**", "**/.cursor/skills/**/SKILL.md", "**/.cursor-plugin/**",
		"**/.cursor/sandbox.json", "**/.cursor/permissions.json", "**/.cursor/worktrees.json", "**/.cursor/environment.json",
	},
	RoleFolders: names{".cursor/skills"},

	Settings: Settings{
		File: ".cursor/hooks.json", UserFolder: UserFolder{Default: ".cursor"}, UserFile: "hooks.json",
		Version: "1", PlainJSON: true, SkipsLinks: true, TimeoutUnit: time.Second, Form: ForAnyShell,
		WriteCall: claudeWriteCall,
	},
	Protocol: Protocol{
		KeepsFolder: true,
		CallEvents:  names{"preToolUse", cursorShellEvent, cursorMCPEvent, cursorReadEvent}, PromptEvent: "beforeSubmitPrompt",
		OtherEvents: names{
			"postToolUse", "postToolUseFailure", "afterShellExecution", "afterMCPExecution", "afterFileEdit", "afterAgentResponse",
			"afterAgentThought", "sessionStart", "sessionEnd", "subagentStart", "subagentStop", "preCompact", "stop",
		},
		ProjectVariable: "CURSOR_PROJECT_DIR",
		runsHooksOf:     &claudeCode, isSender: cursorIsSender,
		powerShellOnWindows: "Shell", pipedByPowerShell: true,
		readCall: cursorReadCall, render: cursorRender, Denial: cursorDenial, Failure: cursorFailure,
	},
}

func cursorIsSender(event Arguments) bool {
	_, versioned := event["cursor_version"]
	return versioned
}

// cursorReadCall leaves CanAsk unset. Cursor ignores "ask" at the general event, and
// its automatic review may answer one at the others.
func cursorReadCall(e *Event, f *fields) error {
	e.Repeats = e.Name == cursorShellEvent || e.Name == cursorMCPEvent
	e.CameBefore = e.Repeats || e.Name == cursorReadEvent // a file that a person attaches has only this
	e.CanRewrite = e.Name != cursorShellEvent
	switch e.Name {
	case cursorShellEvent:
		e.setCall("Shell", Arguments{"command": f.all["command"]})
		return nil
	case cursorReadEvent, "beforeTabFileRead":
		e.setCall("Read", Arguments{"file_path": f.all["file_path"]})
		return nil
	}

	input := f.all["tool_input"]
	var text string
	if json.Unmarshal(input, &text) == nil {
		input = []byte(text) // an MCP call's arguments come as JSON in a string
	}
	if err := e.readToolInput(f, input, cursorMCPEvent, claudeToolEvent); err != nil {
		return err
	}
	mcpPrefix := e.Harness.MCPNames.Prefix
	if e.Name == cursorMCPEvent {
		// This event has the bare name, and an MCP tool may well be named Read.
		e.Tool, e.Server = mcpPrefix+strings.TrimPrefix(e.Tool, mcpPrefix), f.text("mcp_server_name")
	}

	// A tool that Claude Code has too gets the arguments that are required there.
	supply := func(name string, value json.RawMessage) {
		if _, given := e.Args[name]; !given && value != nil {
			e.Args[name] = value
		}
	}
	switch e.Tool {
	case "Read", "Write", "Edit", "MultiEdit":
		supply("file_path", e.Args["path"])
	case "Grep":
		supply("pattern", json.RawMessage(`""`))
	}
	return nil
}

type cursorOutput struct {
	Permission   string    `json:"permission,omitempty"`
	UserMessage  string    `json:"user_message,omitempty"`
	AgentMessage string    `json:"agent_message,omitempty"`
	Input        Arguments `json:"updated_input,omitempty"`
	Continue     bool      `json:"continue,omitempty"`
}

// cursorRender never abstains: under failClosed, Cursor takes silence for a failure.
func cursorRender(e *Event, a Answer) ([]byte, error) {
	if e.Kind != ToolCall {
		return jsonLine(cursorOutput{Continue: e.Kind == Prompt})
	}
	out := cursorOutput{Permission: a.Verdict.String(), Input: a.Input}
	if a.Verdict != checker.Allow {
		out.UserMessage, out.AgentMessage = a.Reason, a.Reason
	}
	return jsonLine(out)
}

func cursorDenial(output []byte) (string, bool) {
	var out cursorOutput
	_ = json.Unmarshal(output, &out) // what is not JSON denies nothing
	return out.AgentMessage, out.Permission == "deny"
}

// cursorFailure is needed because on Windows the exit status does not reach it.
func cursorFailure(reason string) []byte {
	return jsonValue(cursorOutput{Permission: checker.Deny.String(), UserMessage: reason, AgentMessage: reason})
}
