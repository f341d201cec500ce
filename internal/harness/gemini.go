package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
)

const geminiName = "gemini"

var gemini = Harness{
	Name: geminiName,
	Tools: []Tool{
		{names{"run_shell_command"}, Shell, []Effect{
			{Does: RunsBash, Args: names{"command"}, Folders: names{"cwd", "working_directory", "workdir", "dir_path", "directory"}},
			harmless("description", "is_background", "delay_ms"),
		}},

		{names{"read_file"}, Read, []Effect{
			{Does: Reads, Args: names{"file_path", "path", "absolute_path"}}, harmless("start_line", "end_line", "offset", "limit"),
			{Does: LoadsImports, Of: geminiName},
		}},
		{names{"read_many_files"}, Read, []Effect{
			{
				Does: ReadsGlobs, Args: names{"include", "paths"}, List: true, Exclude: names{"exclude"},
				IgnoredIfFalse: names{"file_filtering_options.respect_git_ignore", "respect_git_ignore"}, GitIfFalse: names{"useDefaultExcludes"},
			},
			harmless("recursive", "file_filtering_options.respect_gemini_ignore"), {Does: LoadsImports, Of: geminiName},
		}},
		{names{"list_directory"}, Read, []Effect{
			{Does: Lists, Args: names{"path", "dir_path"}}, harmless("ignore", "file_filtering_options"), {Does: LoadsImports, Of: geminiName},
		}},
		{names{"glob"}, Read, []Effect{
			{Does: Globs, Args: names{"pattern", "glob_pattern"}, Folders: names{"path", "dir_path", "file_path", "target_directory"}},
			harmless("case_sensitive", "respect_git_ignore", "respect_gemini_ignore"),
		}},
		{names{"grep_search", "search_file_content"}, Read, []Effect{
			{
				Does: Greps, Args: names{"pattern"}, Folders: names{"path", "dir_path", "file_path", "target_directory"},
				Include: names{"include_pattern", "include"}, IgnoredIfTrue: names{"no_ignore"},
			},
			harmless("exclude_pattern", "names_only", "case_sensitive", "fixed_strings", "context", "after", "before", "max_matches_per_file", "total_max_matches"),
		}},

		{names{"write_file"}, Write, []Effect{{Does: Writes, Args: names{"file_path"}}, {Does: LoadsImports, Of: geminiName, Text: names{"content"}}}},
		{names{"replace"}, Write, []Effect{
			{Does: Edits, Args: names{"file_path"}}, {Does: GuessesFile, Args: names{"file_path"}, Replaced: names{"old_string"}},
			harmless("instruction", "allow_multiple", "expected_replacements"),
			{Does: LoadsImports, Of: geminiName, Text: names{"new_string"}, Replaced: names{"old_string"}},
		}},

		{names{"web_fetch"}, Web, []Effect{
			{Does: Fetches, Args: names{"url"}, Optional: true},
			{Does: FetchesInText, Args: names{"prompt"}, Unless: "url"},
		}},
		{names{"google_web_search"}, Web, []Effect{harmless("query")}},
		{names{"read_mcp_resource"}, Remote, []Effect{{Does: ReadsURI, Args: names{"uri"}, Optional: true}}},
		{names{"activate_skill"}, Skill, []Effect{{Does: LoadsSkill, Args: names{"name"}}}},
		{names{"invoke_agent"}, Agent, []Effect{harmless("agent_name", "prompt")}},
		{names{"save_memory"}, Agent, []Effect{{Does: Mentions, Args: names{"fact"}}, harmless("scope")}},

		{names{"list_background_processes", "read_background_output"}, Bookkeeping, []Effect{harmless("pid", "lines", "delay_ms")}},
		{names{"enter_plan_mode", "exit_plan_mode"}, Bookkeeping, []Effect{harmless("reason", "plan_filename", "plan_path")}},
		{names{
			"tracker_create_task", "tracker_update_task", "tracker_get_task", "tracker_list_tasks", "tracker_add_dependency", "tracker_visualize",
		}, Bookkeeping, []Effect{harmless("id", "title", "description", "type", "status", "dependencies", "parentId", "taskId", "dependencyId")}},
		{names{"ask_user"}, Bookkeeping, []Effect{harmless("questions")}},
		{names{"write_todos"}, Bookkeeping, []Effect{harmless("todos")}},
		{names{"update_topic"}, Bookkeeping, []Effect{harmless("title", "summary", "strategic_intent")}},
		{names{"list_mcp_resources"}, Bookkeeping, []Effect{harmless("serverName")}},
		// The path is one in its own manual.
		{names{"get_internal_docs"}, Bookkeeping, []Effect{harmless("path")}},
		{names{"complete_task"}, Bookkeeping, []Effect{harmless("result", "report")}},
	},
	MCPNames: Spelling{"mcp_", "_"},

	Guarded: names{
		"**/.gemini/settings.json", "**/.gemini/.env", "**/.gemini/hooks/**", "**/.gemini/agents/**", "**/.gemini/commands/**",
		"**/.gemini/extensions/**", "**/.gemini/policies/**", "**/.gemini/skills/**/SKILL.md",
		"**/.gemini/trustedFolders.json", "**/.gemini/trusted_hooks.json", "**/.gemini/projects.json", "**/.gemini/tmp/bin/**",
	},
	Credentials: names{".env", "oauth_creds.json", "gemini-credentials.json", "mcp-oauth-tokens.json", "a2a-oauth-tokens.json"},
	Imports:     &Imports{Files: names{"GEMINI.md"}, Setting: "/context/fileName"},
	RoleFolders: names{".gemini/skills"},
	OwnFolders: []Folder{{
		Root: geminiTemporary, At: "/.harness/gemini", Match: "/{tool-outputs,memory,plans,*/plans}/",
		Why: "Gemini CLI's saved output, memory and plans for this project.",
	}},

	Settings: Settings{
		File: ".gemini/settings.json", OnlyWhereStarted: true, Form: ForNativeShell,
		UserFolder: UserFolder{Variable: "GEMINI_CLI_HOME"}, UserFile: ".gemini/settings.json",
		Matcher: ".*", NamesHandlers: true, MergesEqualHooks: true, TimeoutUnit: time.Millisecond,
		OffSwitches:  []Setting{{"/hooksConfig/enabled", "false"}, {"/hooks/enabled", "false"}, {"/tools/enableHooks", "false"}},
		DisabledList: "/hooksConfig/disabled", SkipsDotenv: "/advanced/ignoreLocalEnv",
		WriteCall: geminiWriteCall,
	},
	Protocol: Protocol{
		CallEvents: names{"BeforeTool"}, PromptEvent: "BeforeAgent", EndEvent: "SessionEnd",
		MatchesRewritten: true, BeforeOutline: "false && ", asksIn: geminiAsksIn,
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
	// Any tool takes this, and only the order of the calls depends on it.
	delete(e.Args, "wait_for_previous")
	geminiPin(e)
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

// geminiPin writes out where a call acts, if Gemini might not take that from the project's folder.
// It tells a hook neither of its further folders, nor of plan mode, nor of an editor's open file.
func geminiPin(e *Event) {
	f := fields{all: e.Args}
	pin := func(name, path string) {
		e.Pinned = maps.Clone(e.Args)
		e.Pinned[name] = jsonValue(path)
	}
	path := f.text("file_path")
	isRelative := path != "" && !filepath.IsAbs(path)
	switch e.Tool {
	case "glob", "grep_search", "search_file_content":
		// It would also search the folders that were included, and those of its skills and plans.
		if f.text("dir_path") == "" && filepath.IsAbs(e.Cwd) {
			pin("dir_path", e.Cwd)
			e.Args = e.Pinned
		}
	case "read_file":
		if isRelative && os.Getenv("GEMINI_CLI_IDE_WORKSPACE_PATH") != "" {
			pin("file_path", geminiPath(e, path))
		}
	case "write_file", "replace":
		if !isRelative || !filepath.IsAbs(e.Cwd) {
			return
		}
		// In plan mode it goes from the folder of plans. Given a path of the project's there,
		// it refuses, and names that folder.
		plans := os.Getenv("GEMINI_PLANS_DIR")
		if plan := filepath.Join(plans, path); e.Tool == "replace" && plans != "" && exists(plan) && !exists(e.fromCwd(path)) {
			pin("file_path", plan)
			e.Args = e.Pinned
		} else {
			pin("file_path", geminiPath(e, path))
		}
	}
}

// geminiPath returns the file in the project that Gemini takes a relative path for.
// That is one of the readings by which the call is judged.
func geminiPath(e *Event, path string) string {
	path = strings.ReplaceAll(path, "\x00", "")
	first, _, _ := strings.Cut(filepath.ToSlash(path), "/")
	if rest, marked := strings.CutPrefix(path, "@"); marked && !exists(e.fromCwd(first)) {
		path = strings.TrimLeft(rest, `/\`)
	}
	return e.fromCwd(path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// geminiAsksIn says whether an "ask" reaches a person, and takes nothing from their own rules.
func geminiAsksIn(e *Event, describe func() Client) bool {
	// It starts a sub-agent, and keeps its books, whatever a hook wants asked.
	if t := e.Harness.tool(e.Tool); t != nil && (t.Class == Agent || t.Class == Bookkeeping) {
		return false
	}
	client := describe()
	attended := client.OnTerminal && os.Getenv("CI") != "true" && os.Getenv("GITHUB_ACTIONS") != "true"
	for _, word := range client.Argv {
		flag, _, _ := strings.Cut(word, "=")
		isShort := strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "--")
		switch {
		case flag == "--acp", flag == "--experimental-acp": // an editor shows the prompts
			attended = true
		case flag == "--prompt", isShort && strings.Contains(flag, "p"), flag == "--policy", flag == "--admin-policy":
			return false
		}
	}
	return attended && !geminiHasDenials(e)
}

// geminiHasDenials says whether the user may have a rule that denies a call. Gemini
// would put a hook's "ask" in the place of that denial.
func geminiHasDenials(e *Event) bool {
	home, _ := os.UserHomeDir() // without one there are no such rules
	folders := names{e.Harness.HomeFolder(home), filepath.Join(e.Cwd, ".gemini"), "/etc/gemini-cli", "/Library/Application Support/GeminiCli"}
	holds := func(path string, words ...string) bool {
		text, _ := os.ReadFile(path) // Gemini cannot read it either
		return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(text, []byte(word)) })
	}
	return slices.ContainsFunc(folders, func(folder string) bool {
		policies, _ := os.ReadDir(filepath.Join(folder, "policies"))
		return holds(filepath.Join(folder, "settings.json"), `"exclude"`, `"core"`, `"policyPaths"`, `"adminPolicyPaths"`) ||
			slices.ContainsFunc(policies, func(p os.DirEntry) bool { return holds(filepath.Join(folder, "policies", p.Name()), "deny") })
	})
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
