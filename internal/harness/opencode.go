package harness

import (
	_ "embed"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// opencode has no hooks that run a command, so umwelt installs a plugin that does.
// The events and the answers are the plugin's own.
var (
	//go:embed opencode/plugin.js
	opencodePlugin string
	//go:embed opencode/sentry.js
	opencodeSentry string
)

var opencode = Harness{
	Name: "opencode", PlainNames: true,
	Tools: []Tool{
		{names{"bash"}, Shell, []Effect{{Does: RunsBash, Args: names{"command"}, Folders: names{"workdir"}}, harmless("description", "timeout")}},

		{names{"read"}, Read, []Effect{{Does: Reads, Args: names{"filePath"}}, harmless("offset", "limit"), {Does: LoadsImports, Of: "opencode"}}},
		{names{"lsp"}, Read, []Effect{{Does: Reads, Args: names{"filePath"}}, harmless("operation", "line", "character", "query")}},
		{names{"glob"}, Read, []Effect{{Does: Globs, Args: names{"pattern"}, Folders: names{"path"}}}},
		{names{"grep"}, Read, []Effect{{Does: Ripgreps, Args: names{"pattern"}, Folders: names{"path"}, Include: names{"include"}}}},

		{names{"write"}, Write, []Effect{{Does: Writes, Args: names{"filePath"}}, harmless("content")}},
		{names{"edit"}, Write, []Effect{{Does: Edits, Args: names{"filePath"}}, harmless("oldString", "newString", "replaceAll")}},
		{names{"apply_patch"}, Write, []Effect{{Does: Patches, Args: names{"patchText"}}}},

		{names{"webfetch"}, Web, []Effect{{Does: Fetches, Args: names{"url"}}, harmless("format", "timeout")}},
		{names{"websearch"}, Web, []Effect{harmless("query", "numResults", "livecrawl", "type", "contextMaxCharacters")}},
		{names{"skill"}, Skill, []Effect{{Does: LoadsSkill, Args: names{"name"}}}},
		{names{"task"}, Agent, []Effect{
			{Does: Reads, Args: names{opencodeMentioned}, List: true, Optional: true},
			harmless("description", "prompt", "subagent_type", "task_id", "command", "background"),
		}},

		{names{"read_mcp_resource"}, Remote, []Effect{{Does: ReadsURI, Args: names{"uri"}, Optional: true}, harmless("server")}},
		{names{"list_mcp_resources", "list_mcp_resource_templates"}, Bookkeeping, []Effect{harmless("server")}},
		// A call that it cannot read comes as one of "invalid", which only says so.
		{names{"todowrite", "question", "plan_exit", "invalid"}, Bookkeeping, []Effect{harmless("todos", "questions", "tool", "error")}},
	},
	// It says SERVER_TOOL, which only the names of its servers can split; see [Event.nameServer].
	MCPNames: Spelling{"mcp__", "__"},

	Guarded: names{
		"**/opencode.json", "**/opencode.jsonc", "**/.opencode/package.json", "**/.opencode/tui.json", "**/.opencode/node_modules/**",
		"**/.config/opencode/**", "**/.opencode/plugin/**", "**/.opencode/plugins/**", "**/.opencode/tool/**", "**/.opencode/tools/**",
		"**/.opencode/agent/**", "**/.opencode/agents/**", "**/.opencode/mode/**", "**/.opencode/modes/**",
		"**/.opencode/command/**", "**/.opencode/commands/**", "**/.opencode/skill/**/SKILL.md", "**/.opencode/skills/**/SKILL.md",
	},
	Credentials: names{"../.local/share/opencode/auth.json", "../.local/share/opencode/mcp-auth.json"},
	Imports:     &Imports{Files: names{"AGENTS.md", "CLAUDE.md", "CONTEXT.md"}, OnlyLinks: true},
	RoleFolders: names{".opencode/skills"},

	Settings: Settings{
		File: ".opencode/plugins/umwelt.js", UserFolder: UserFolder{Variable: "XDG_CONFIG_HOME", Default: ".config"}, UserFile: "opencode/plugins/umwelt.js",
		Form: Plugin, Script: &opencodePlugin,
		Companion:    Companion{Path: "../tools/umwelt.js", Text: func(string) string { return opencodeSentry }},
		OffVariables: names{"OPENCODE_PURE", "OPENCODE_DISABLE_PROJECT_CONFIG"},
		WriteCall:    opencodeWriteCall,
	},
	Protocol: Protocol{
		CallEvents: names{"tool.execute.before"}, PromptEvent: "chat.message",
		ProjectVariable: "OPENCODE_PROJECT_DIR", powerShellOnWindows: "bash",
		MatchesRewritten: true, savedOutput: `/opencode/tool-output/tool_[0-9A-Za-z]{26}\b`,
		servers: opencodeServers, afterServer: "_",
		readCall: opencodeReadCall, render: geminiRender, Denial: geminiDenial,
	},
}

func opencodeWriteCall(path string) (string, map[string]string) {
	return "write", map[string]string{"filePath": path, "content": ""}
}

// opencodeReadCall leaves CanAsk unset: a plugin has no way to ask.
func opencodeReadCall(e *Event, f *fields) error {
	// The plugin gives a type only to a sub-agent.
	e.CanRewrite, e.InSubAgent = true, e.Agent != ""
	if err := e.readToolInput(f, f.all["tool_input"]); err != nil {
		return err
	}
	args := fields{all: e.Args}
	switch e.Tool {
	case "grep":
		e.keepGlobWhole("include")
		// Given anything but a folder, it searches the whole folder above.
		if path := args.text("path"); path != "" {
			if info, err := os.Stat(e.fromCwd(path)); err != nil || !info.IsDir() {
				e.Args["path"] = jsonValue(filepath.Dir(e.fromCwd(path)))
			}
		}
	case "task":
		e.Args[opencodeMentioned] = jsonValue(opencodeMentions(args.text("prompt"), f.text("worktree", "cwd")))
	}
	return args.err
}

func opencodeServers(_ *Event, f *fields) (servers []string) {
	_ = json.Unmarshal(f.all["mcp_servers"], &servers) // without them, the tool keeps a name that no world has
	return servers
}

// opencodeMentioned is no argument of the harness's. It is filled in from the prompt.
const opencodeMentioned = "mentioned files"

// opencodeMentions returns the files that a sub-agent is handed because its prompt has "@path".
func opencodeMentions(prompt, worktree string) []string {
	// A name ends at a space, a comma, a backquote or a sentence's full stop.
	const inName = "[^\\s\\v\\p{Z}\\x{FEFF}`,.]"
	mention := regexp.MustCompile(`@(\.?` + inName + `*(?:\.` + inName + `+)*)`)
	home, _ := os.UserHomeDir() // without one, "~" leads nowhere
	paths := []string{}
	// It skips an "@" that follows a letter, but may find another inside what comes after.
	for at := 0; at < len(prompt); {
		found := mention.FindStringSubmatchIndex(prompt[at:])
		if found == nil {
			break
		}
		path := prompt[at+found[2] : at+found[3]]
		at += found[2]
		if path == "" {
			continue
		}
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(home, rest)
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(worktree, path)
		}
		if _, err := os.Stat(filepath.Clean(path)); err == nil {
			paths = append(paths, filepath.Clean(path))
		}
	}
	return paths
}
