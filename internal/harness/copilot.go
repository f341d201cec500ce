package harness

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/umwelt-policy/umwelt/checker"
)

const (
	copilotName        = "copilot"
	copilotToolEvent   = "preToolUse"
	copilotPromptEvent = "userPromptSubmitted"
	copilotProject     = "COPILOT_PROJECT_DIR"
)

var copilotHome = UserFolder{Variable: "COPILOT_HOME", Default: ".copilot"}

var copilot = Harness{
	Name: copilotName, PlainNames: true,
	Tools: []Tool{
		{names{"bash"}, Shell, []Effect{{Does: RunsBash, Args: names{"command"}}, harmless("description", "shellId", "mode", "detach", "initial_wait")}},
		{names{"powershell"}, Shell, []Effect{{Does: RunsPowerShell, Args: names{"command"}}, harmless("description", "shellId", "mode", "detach", "initial_wait")}},

		{names{"view"}, Read, []Effect{
			{Does: Reads, Args: names{"path"}}, harmless("view_range", "forceReadLargeFiles"), {Does: LoadsImports, Of: copilotName},
		}},
		{names{"glob"}, Read, []Effect{{Does: Globs, Args: names{"pattern"}, Folders: names{"paths"}}}},
		{names{"grep", "rg"}, Read, []Effect{
			{Does: Ripgreps, Args: names{"pattern"}, Folders: names{"paths"}, Include: names{"glob"}, Types: names{"type"}},
			harmless("output_mode", "-i", "-A", "-B", "-C", "-n", "head_limit", "multiline"),
		}},

		{names{"create"}, Write, []Effect{{Does: Writes, Args: names{"path"}}, {Does: LoadsImports, Of: copilotName, Text: names{"file_text"}}}},
		{names{"edit"}, Write, []Effect{
			{Does: Edits, Args: names{"path"}}, harmless("insert_line"),
			{Does: LoadsImports, Of: copilotName, Text: names{"new_str"}, Replaced: names{"old_str"}},
		}},
		{names{"apply_patch"}, Write, []Effect{{Does: Patches, Args: names{"input"}}}},

		{names{"web_fetch"}, Web, []Effect{{Does: Fetches, Args: names{"url"}, Optional: true}, harmless("max_length", "start_index", "raw")}},
		{names{"web_search"}, Web, []Effect{harmless("query")}},
		{names{"skill"}, Skill, []Effect{{Does: LoadsSkill, Args: names{"skill"}}}},

		{names{"task"}, Agent, []Effect{harmless("description", "prompt", "agent_type", "name", "model", "reasoning_effort", "context_tier", "mode")}},
		{names{"write_agent"}, Agent, []Effect{harmless("agent_id", "agent_ids", "scope", "message")}},
		// It searches all of the user's earlier conversations, those of other projects too.
		{names{"session_store_sql"}, Remote, []Effect{harmless("description", "query", "source")}},
		{names{"store_memory"}, Remote, []Effect{harmless("subject", "fact", "citations", "reason", "category", "scope")}},

		{names{"read_bash", "stop_bash", "list_bash", "read_powershell", "stop_powershell", "list_powershell"}, Bookkeeping, []Effect{harmless("shellId", "delay")}},
		{names{"read_agent"}, Bookkeeping, []Effect{harmless("agent_id", "wait", "timeout", "since_turn")}},
		{names{"list_agents"}, Bookkeeping, []Effect{harmless("include_completed", "scope")}},
		// The database is the conversation's own, and refuses ATTACH.
		{names{"sql"}, Bookkeeping, []Effect{harmless("description", "query")}},
		{names{"ask_user"}, Bookkeeping, []Effect{harmless("question", "choices", "allow_freeform", "message", "requestedSchema")}},
		{names{"exit_plan_mode"}, Bookkeeping, []Effect{harmless("summary", "actions", "recommendedAction")}},
		{names{"fetch_copilot_cli_documentation", "report_intent", "update_todo", "task_complete"}, Bookkeeping, []Effect{harmless("intent", "todos", "summary")}},
	},
	// It says SERVER-TOOL, which only the names of its servers can split; see [Event.nameServer].
	MCPNames: Spelling{"mcp__", "__"},

	Guarded: names{
		"**/.github/hooks/**", "**/.github/copilot/settings.json", "**/.github/copilot/settings.local.json", "**/.github/mcp.json",
		"**/.github/lsp.json", "**/.github/agents/**", "**/.github/extensions/**", "**/.github/skills/**/SKILL.md",
		"**/.copilot/*.json", "**/.copilot/hooks/**", "**/.copilot/agents/**", "**/.copilot/extensions/**",
		"**/.copilot/installed-plugins/**", "**/.copilot/skills/**/SKILL.md",
	},
	Credentials: names{"config.json", "mcp-oauth-config", "mcp-secrets"},
	Imports: &Imports{
		Files:   names{"AGENTS.md", "CLAUDE.md", "GEMINI.md", ".claude/CLAUDE.md", ".github/copilot-instructions.md"},
		Folders: names{".claude/rules", ".github/instructions"},
	},
	RoleFolders: names{".github/skills"},

	Settings: Settings{
		File: ".github/hooks/umwelt.json", UserFolder: copilotHome, UserFile: "hooks/umwelt.json",
		SwitchFiles:     names{".github/copilot/settings.json", ".github/copilot/settings.local.json", ".claude/settings.json", ".claude/settings.local.json"},
		UserSwitchFiles: names{"settings.json", "config.json"},
		PlainJSON:       true, Version: "1", TimeoutUnit: time.Second, Form: PerShell,
		OffSwitches:  []Setting{{"/disableAllHooks", "true"}},
		AfterInstall: "Copilot skips it until you trust this folder.",
		WriteCall:    copilotWriteCall,
	},
	Protocol: Protocol{
		CallEvents: names{copilotToolEvent}, PromptEvent: copilotPromptEvent, ProjectVariable: copilotProject,
		MatchesRewritten: true, savedOutput: `-copilot-tool-output-\d+-[0-9a-f-]{36}\.txt`,
		runsHooksOf: &claudeCode, isSender: copilotIsSender,
		readHead: copilotReadHead, readCall: copilotReadCall, leavesToItself: copilotLeavesToItself, allowOverridesUser: copilotMayDeny,
		servers: copilotServers, afterServer: "-",
		render: copilotRender, Denial: copilotDenial, Failure: copilotFailure,
	},
}

func copilotWriteCall(path string) (string, map[string]string) {
	return "create", map[string]string{"path": path, "file_text": ""}
}

// copilotIsSender tells its events from Claude Code's, whose form they take in that one's hook.
func copilotIsSender(event Arguments) bool {
	_, hasTime := event["timestamp"]
	_, hasTranscript := event["transcript_path"]
	return hasTime && !hasTranscript
}

// copilotReadHead reads its own form, in which an event has no name.
func copilotReadHead(e *Event, f *fields) {
	e.Conversation, e.Agent, e.Tool = cmp.Or(e.Conversation, f.text("sessionId")), cmp.Or(e.Agent, f.text("agentType")), cmp.Or(e.Tool, f.text("toolName"))
	if e.Name == "" && e.Tool == "" && f.all["prompt"] != nil {
		e.Name = copilotPromptEvent
	}
	if f.text("parentAgentId", "parent_agent_id") == "" {
		return
	}
	// A sub-agent has an id of its own and names only its parent, which may be another
	// sub-agent. With no id it is in the task of the process, and so sheds no taint.
	e.Conversation, e.InSubAgent = "", true
	if e.Tool == "" {
		e.Kind = Other // its prompt was written by the model, and is no person's request
	}
}

func copilotReadCall(e *Event, f *fields) error {
	e.CanAsk, e.CanRewrite = true, true
	input := f.all["toolArgs"]
	if input == nil {
		input = f.all["tool_input"]
	}
	// A patch is bare text, and older versions send all arguments as JSON in a string.
	var text string
	if strings.HasPrefix(string(input), `"`) && json.Unmarshal(input, &text) == nil {
		input = []byte(text)
		if !strings.HasPrefix(strings.TrimSpace(text), "{") {
			input = jsonValue(map[string]string{"input": text})
		}
	}
	if err := e.readToolInput(f, input, claudeToolEvent); err != nil {
		return err
	}
	switch e.Tool {
	case "str_replace_editor":
		return copilotSplitEditor(e)
	case "grep", "rg", "glob", "Grep", "Glob":
		if err := copilotSearch(e); err != nil {
			return err
		}
	}
	if e.Name == claudeToolEvent {
		copilotAsClaude(e)
	}
	return nil
}

// copilotSplitEditor names the tool that stands for what its all-in-one editor is to do.
func copilotSplitEditor(e *Event) error {
	f := fields{all: e.Args}
	switch action := f.text("command"); action {
	case "view", "create":
		e.Tool = action
	case "str_replace", "insert":
		e.Tool = "edit"
	default:
		return fmt.Errorf("str_replace_editor has no command %.80q", action)
	}
	delete(e.Args, "command")
	return nil
}

// copilotSearch gives a search the paths and the glob that ripgrep will get.
func copilotSearch(e *Event) error {
	if e.Args["path"] != nil {
		return errors.New(`this tool ignores "path", and would search everywhere; use "paths"`)
	}
	e.keepGlobWhole("glob")
	var given []string
	if raw := e.Args["paths"]; raw != nil && json.Unmarshal(raw, &given) != nil {
		f := fields{all: e.Args}
		given = []string{f.text("paths")}
		if f.err != nil {
			return f.err
		}
	}
	var paths []string
	for _, path := range given {
		paths = append(paths, path)
		// It takes a text that names nothing for several paths.
		if _, err := os.Stat(e.fromCwd(path)); err != nil {
			paths = append(paths, strings.Fields(path)...)
			paths = append(paths, strings.FieldsFunc(path, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
		}
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.TrimSpace(path) == "" })
	if len(paths) > 0 {
		e.Args["paths"] = jsonValue(slices.Compact(paths))
	} else {
		delete(e.Args, "paths")
	}
	return nil
}

// copilotAsClaude translates the arguments that it sends under Claude Code's names for tools.
func copilotAsClaude(e *Event) {
	own := map[string]string{
		"Bash": "bash", "Read": "view", "Write": "create", "Edit": "edit", "Grep": "grep", "Glob": "glob", "Agent": "task",
		"WebFetch": "web_fetch", "AskUserQuestion": "ask_user", "TodoWrite": "update_todo",
	}[e.Tool]
	if e.Tool == "Edit" && e.Args["input"] != nil {
		e.Tool = "apply_patch"
		return
	}
	tool := e.Harness.tool(own)
	if tool == nil {
		return
	}
	for _, effect := range tool.Effects {
		if effect.Does == Nothing {
			maps.DeleteFunc(e.Args, func(name string, _ json.RawMessage) bool { return slices.Contains(effect.Args, name) })
		}
	}
	// In this order, since Claude Code's searches have a "path" too.
	for _, rename := range [][2]string{{"path", "file_path"}, {"paths", "path"}, {"file_text", "content"}, {"old_str", "old_string"}, {"new_str", "new_string"}} {
		if value, given := e.Args[rename[0]]; given {
			e.Args[rename[1]] = value
			delete(e.Args, rename[0])
		}
	}
}

// copilotServers returns the names of the MCP servers in its settings.
func copilotServers(e *Event, _ *fields) []string {
	servers := []string{"github-mcp-server"}
	project := cmp.Or(os.Getenv(copilotProject), e.Cwd)
	for _, path := range []string{filepath.Join(copilotHome.Path(), "mcp-config.json"), filepath.Join(project, ".mcp.json"), filepath.Join(project, ".github", "mcp.json")} {
		var file struct{ MCPServers, Servers Arguments }
		// The tools of a server that is missed keep names that no world has.
		if text, err := os.ReadFile(path); err == nil && json.Unmarshal(text, &file) == nil {
			servers = slices.AppendSeq(slices.AppendSeq(servers, maps.Keys(file.MCPServers)), maps.Keys(file.Servers))
		}
	}
	return servers
}

func copilotLeavesToItself(e *Event, _ string) bool {
	return slices.Contains(names{"ask_user", "AskUserQuestion", "exit_plan_mode"}, e.Tool)
}

// copilotMayDeny says whether a rule of the user's own may deny the call, or ask
// about it. After a hook's "allow", Copilot does not look at them.
func copilotMayDeny(e *Event, client Client) bool {
	if len(client.Argv) == 0 {
		return true
	}
	rules := ""
	if at := slices.IndexFunc(client.Argv, func(word string) bool { return strings.HasPrefix(word, "--deny-") }); at >= 0 {
		rules = strings.Join(client.Argv[at:], " ")
	}
	user, project := copilotHome.Path(), filepath.Join(cmp.Or(os.Getenv(copilotProject), e.Cwd), ".github", "copilot")
	for _, path := range []string{
		filepath.Join(user, "settings.json"), filepath.Join(user, "config.json"), filepath.Join(user, "permissions-config.json"),
		filepath.Join(project, "settings.json"), filepath.Join(project, "settings.local.json"), "/etc/github-copilot/managed-settings.json",
	} {
		text, _ := os.ReadFile(path) // most are missing
		if slices.ContainsFunc(names{`"deny"`, `"denied`, `"ask"`}, func(key string) bool { return strings.Contains(string(text), key) }) {
			rules += string(text)
		}
	}
	command := CommandOf(e.Args)
	if rules == "" || !strings.EqualFold(e.Tool, "bash") {
		return rules != ""
	}
	// Left to itself, it asks about every rewritten command, which names paths outside the
	// project. So only one that has a word of some rule is left to it.
	kinds := regexp.MustCompile(`(?i)\b(shell|bash|write|url|deniedUrls)\b(?:\(\s*([^\s:)*]*))?`)
	return slices.ContainsFunc(kinds.FindAllStringSubmatch(rules, -1), func(rule []string) bool {
		switch strings.ToLower(rule[1]) {
		case "shell", "bash":
			return regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(rule[2])).MatchString(command)
		case "write":
			return strings.Contains(command, ">")
		}
		return strings.Contains(command, "://") || strings.Contains(command, "curl") || strings.Contains(command, "wget")
	})
}

type copilotOutput struct {
	Decision string    `json:"permissionDecision,omitempty"`
	Reason   string    `json:"permissionDecisionReason,omitempty"`
	Args     Arguments `json:"modifiedArgs,omitempty"`
}

func copilotRender(_ *Event, a Answer) ([]byte, error) {
	if a.Abstain && a.Input == nil {
		return nil, nil
	}
	out := copilotOutput{Args: a.Input}
	out.Decision, out.Reason = a.words()
	return jsonLine(out)
}

func copilotDenial(output []byte) (string, bool) {
	var out copilotOutput
	_ = json.Unmarshal(output, &out) // what is not JSON denies nothing
	return out.Reason, out.Decision == "deny"
}

// copilotFailure is needed because it shows nothing of standard error, and sends a
// prompt whatever the status. One answer serves for a call and for a prompt.
func copilotFailure(reason string) []byte {
	return jsonValue(struct {
		copilotOutput
		Prompt string `json:"decision"`
		Why    string `json:"reason"`
	}{copilotOutput{Decision: checker.Deny.String(), Reason: reason}, "block", reason})
}
