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

// ServerFiles returns the files, from a project's folder, in which harnesses and editors keep its MCP servers.
func ServerFiles() []string {
	return []string{
		".mcp.json", ".codex/config.toml", ".gemini/settings.json", ".cursor/mcp.json", ".github/mcp.json", ".vscode/mcp.json",
		"opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc",
	}
}

// Servers reads one of the [ServerFiles], for `umwelt diff`. For each server's name it gives
// how `umwelt mcp` is started in front of it, or "" if it is not. It runs nothing.
func Servers(path string) map[string]string {
	proxies := map[string]string{}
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
	root, err := jsonc.Parse(source.Text + "\n") // a last comment may have no line end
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

// proxyOf returns the variables and the words, up to the server's own, that start the proxy for an entry.
func proxyOf(text json.RawMessage) string {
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
	words = append(words, entry.Args...)
	if end := slices.Index(words, "--"); end >= 0 {
		words = words[:end]
	}
	// A shell or a launcher may stand before it.
	spelt := wordsOf(strings.Join(words, " "))
	at := slices.Index(spelt, "mcp")
	// With an address, a harness need not start the command at all.
	if at < 0 || !slices.ContainsFunc(spelt[:at], isProgram) || entry.URL+entry.HTTPURL != "" {
		return ""
	}
	line := steeringOf(entry.Env) + steeringOf(entry.Environment) + harness.Quote(words...)
	if entry.Cwd != "" {
		line += " in " + entry.Cwd
	}
	return line
}
