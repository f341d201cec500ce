package harness

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
)

var gemini = Harness{
	Name: "gemini",
	Tools: []Tool{
		{names{"run_shell_command"}, Shell, []Effect{{Does: RunsBash, Args: names{"command"}, Folders: names{"cwd", "working_directory", "workdir", "dir_path", "directory"}}}},

		{names{"read_file"}, Read, []Effect{{Does: Reads, Args: names{"file_path", "path", "absolute_path"}}}},
		{names{"read_many_files"}, Read, []Effect{{
			Does: ReadsGlobs, Args: names{"include", "paths"}, List: true, Exclude: names{"exclude"},
			IgnoredIfFalse: names{"file_filtering_options.respect_git_ignore", "respect_git_ignore"}, GitIfFalse: names{"useDefaultExcludes"},
		}}},
		{names{"list_directory"}, Read, []Effect{{Does: Lists, Args: names{"path", "dir_path"}}}},
		{names{"glob"}, Read, []Effect{{Does: Globs, Args: names{"pattern", "glob_pattern"}, Folders: names{"path", "dir_path", "file_path", "target_directory"}}}},
		{names{"grep_search", "search_file_content"}, Read, []Effect{{
			Does: Greps, Args: names{"pattern"}, Folders: names{"path", "dir_path", "file_path", "target_directory"},
			Include: names{"include_pattern", "include"}, IgnoredIfTrue: names{"no_ignore"},
		}}},

		{names{"write_file"}, Write, []Effect{{Does: Writes, Args: names{"file_path"}}}},
		{names{"replace"}, Write, []Effect{{Does: Edits, Args: names{"file_path"}}}},

		{names{"web_fetch"}, Web, []Effect{
			{Does: Fetches, Args: names{"url"}, Optional: true},
			{Does: FetchesInText, Args: names{"prompt"}, Unless: "url"},
		}},
		{names{"google_web_search"}, Web, nil},
		{names{"activate_skill"}, Skill, []Effect{{Does: LoadsSkill, Args: names{"name"}}}},
		{names{"invoke_agent", "save_memory"}, Agent, nil},
		{names{"ask_user", "write_todos", "enter_plan_mode", "exit_plan_mode", "get_internal_docs", "complete_task", "update_topic"}, Bookkeeping, nil},
	},
	MCPNames: Spelling{"mcp_", "_"},

	Guarded: names{
		"**/.gemini/settings.json", "**/.gemini/.env", "**/.gemini/hooks/**", "**/.gemini/agents/**", "**/.gemini/commands/**",
		"**/.gemini/extensions/**", "**/.gemini/policies/**", "**/.gemini/skills/**/SKILL.md",
	},
	RoleFolders: names{".gemini/skills"},

	Settings: Settings{
		File: ".gemini/settings.json", OnlyWhereStarted: true, Form: ForNativeShell,
		UserFolder: UserFolder{Variable: "GEMINI_CLI_HOME"}, UserFile: ".gemini/settings.json",
		Matcher: ".*", NamesHandlers: true, TimeoutUnit: time.Millisecond,
		OffSwitches:  []Setting{{"/hooksConfig/enabled", "false"}, {"/hooks/enabled", "false"}, {"/tools/enableHooks", "false"}},
		DisabledList: "/hooksConfig/disabled",
		WriteCall:    geminiWriteCall,
	},
	Protocol: Protocol{
		CallEvents: names{"BeforeTool"}, PromptEvent: "BeforeAgent",
		OtherEvents:     names{"AfterTool", "AfterAgent", "BeforeModel", "AfterModel", "BeforeToolSelection", "PreCompress"},
		ProjectVariable: "GEMINI_PROJECT_DIR", powerShellOnWindows: "run_shell_command",
		readCall: geminiReadCall, render: geminiRender, Denial: geminiDenial,
	},
}

func geminiWriteCall(path string) (string, map[string]string) {
	return "write_file", map[string]string{"file_path": path, "content": ""}
}

func geminiReadCall(e *Event, f *fields) error {
	e.CanAsk, e.CanRewrite = true, true
	if err := e.readToolInput(f, f.all["tool_input"]); err != nil {
		return err
	}
	// mcp_a_b_c may be of the server a or a_b, and only this says which.
	var context struct {
		Server string `json:"server_name"`
	}
	if raw, given := f.all["mcp_context"]; given {
		if err := json.Unmarshal(raw, &context); err != nil {
			return fmt.Errorf(`"mcp_context": %w`, err)
		}
	}
	e.Server = context.Server
	return nil
}

type geminiOutput struct {
	Decision string        `json:"decision,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Message  string        `json:"systemMessage,omitempty"`
	Specific *geminiChange `json:"hookSpecificOutput,omitempty"`
}

type geminiChange struct {
	Event string    `json:"hookEventName"`
	Input Arguments `json:"tool_input,omitempty"`
}

func geminiRender(e *Event, a Answer) ([]byte, error) {
	var out geminiOutput
	out.Decision, out.Reason = a.words()
	if a.Verdict == checker.Ask {
		out.Message = out.Reason // this is what the prompt shows
	}
	if a.Input != nil {
		out.Specific = &geminiChange{Event: e.Harness.Protocol.ToolEvent(), Input: a.Input}
	}
	return jsonLine(out)
}

func geminiDenial(output []byte) (string, bool) {
	var out geminiOutput
	_ = json.Unmarshal(output, &out) // what is not JSON denies nothing
	return out.Reason, out.Decision == "deny"
}
