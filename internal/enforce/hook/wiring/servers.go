package wiring

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// serverFiles are the files, from a project's folder or the home folder, in which harnesses name MCP servers.
var serverFiles = [...]string{
	".mcp.json", ".cursor/mcp.json", ".github/mcp.json", ".vscode/mcp.json", ".gemini/settings.json", ".codex/config.toml", "opencode.json", "opencode.jsonc",
	".opencode/opencode.json", ".opencode/opencode.jsonc",
}

var homeServerFiles = [...]string{".claude.json", ".cursor/mcp.json", ".gemini/settings.json", ".codex/config.toml", ".copilot/mcp-config.json", ".config/opencode/opencode.json"}

// installedServers is [Installed] for the MCP servers.
func installedServers(dir string, names []string) (servers []Hook) {
	for _, file := range names {
		if !slices.Contains(serverFiles[:], file) {
			continue
		}
		for name, server := range serversIn(filepath.Join(dir, filepath.FromSlash(file))) {
			server.Server, server.File = name, file
			servers = append(servers, server)
		}
	}
	return servers
}

// serversIn returns the proxy of each server in a file. One with no proxy has no Commands.
func serversIn(path string) map[string]Hook {
	proxies := map[string]Hook{}
	for _, list := range serverLists(path) {
		for name, entry := range list {
			// Gemini CLI keeps settings that are no servers under "mcp".
			if entry[0] == '{' {
				proxies[name] = proxyOf(entry)
			}
		}
	}
	return proxies
}

// serverLists returns nothing for a file that cannot be read, since no server starts from that.
func serverLists(path string) (lists []harness.Arguments) {
	source, _, err := textfile.Read(path, path, jsonc.MaxSize)
	if err != nil {
		return nil
	}
	var plain []byte
	if filepath.Ext(path) == ".toml" {
		var tree map[string]any // TOML of any shape
		if toml.Unmarshal([]byte(source.Text), &tree) == nil {
			plain, _ = json.Marshal(tree["mcp_servers"])
		}
		lists = append(lists, nil)
		_ = json.Unmarshal(plain, &lists[0])
		return lists
	}
	root, err := jsonc.Parse(source.Text)
	if err != nil {
		return nil
	}
	for _, pointer := range []string{"/mcpServers", "/servers", "/mcp"} {
		var list harness.Arguments
		if value := root.Find(pointer); value != nil && json.Unmarshal(jsonc.Plain(value), &list) == nil {
			lists = append(lists, list)
		}
	}
	return lists
}

// proxyOf reads the variables and the words, up to the server's own, that start the proxy for an entry.
func proxyOf(text json.RawMessage) Hook {
	var entry struct {
		Command          json.RawMessage
		Args             []string
		Cwd, URL         string
		HTTPURL          string
		Env, Environment harness.Arguments
	}
	_ = json.Unmarshal(text, &entry) // the members that have their usual form are read
	var words []string
	if json.Unmarshal(entry.Command, &words) != nil {
		words = []string{""}
		_ = json.Unmarshal(entry.Command, &words[0])
	}
	words = throughShell(append(words, entry.Args...))
	if end := slices.Index(words, "--"); end >= 0 {
		words = words[:end]
	}
	at := slices.Index(words, "mcp")
	// With an address, a harness need not start the command at all.
	if at < 0 || !slices.ContainsFunc(words[:at], isProgram) || entry.URL+entry.HTTPURL != "" {
		return Hook{}
	}
	isObserver := observes(words[at:])
	words = slices.DeleteFunc(words, func(word string) bool { return word == ObserveFlag || strings.HasPrefix(word, ObserveFlag+"=") })
	line := steeringOf(entry.Env) + steeringOf(entry.Environment) + harness.Quote(words...)
	if entry.Cwd != "" {
		line += " in " + entry.Cwd
	}
	return Hook{Commands: []string{line}, Observes: isObserver}
}

// throughShell splits the word that holds a proxy's whole command, if a shell stands in front.
// The others are no shell's text, so a quote in one must not swallow those after it.
func throughShell(words []string) []string {
	for i, word := range words {
		if word == "mcp" {
			break
		}
		inner := wordsOf(word)
		if slices.Contains(inner, "mcp") {
			return slices.Concat(words[:i], inner, words[i+1:])
		}
	}
	return words
}
