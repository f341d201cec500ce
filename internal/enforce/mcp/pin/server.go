package pin

import (
	"encoding/json"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
)

// settingsFiles are where harnesses keep a project's servers.
var settingsFiles = [...]string{".mcp.json", ".cursor/mcp.json"}

// ServerName returns the name by which a harness is likely to know a server: the
// one in the settings of the project in dir, or else a guess from its command or
// URL. What a server calls itself is never used, since it could claim another's
// name. It returns "" if nothing gives a hint.
func ServerName(dir string, target upstream.Target) string {
	words := target.Argv
	if target.URL != "" {
		words = []string{target.URL}
	}
	for _, file := range settingsFiles {
		if name := configuredName(filepath.Join(dir, file), words); name != "" {
			return name
		}
	}
	if address, err := url.Parse(target.URL); err == nil && address.Host != "" {
		labels := strings.Split(address.Hostname(), ".")
		return plainName(labels[max(len(labels)-2, 0)])
	}
	for _, word := range words {
		if name := programName(word); !strings.HasPrefix(word, "-") && !isRunner(name) {
			return plainName(name)
		}
	}
	return ""
}

// configuredName returns the name of the entry whose command line ends in words.
func configuredName(file string, words []string) string {
	var settings struct {
		Servers map[string]struct {
			Command, URL string
			Args         []string
		} `json:"mcpServers"`
	}
	// The file is only a hint, and the name that results is shown to the person.
	raw, err := textfile.Bytes(file, maxWorld)
	if err != nil || json.Unmarshal([]byte(strings.TrimPrefix(string(raw), "\ufeff")), &settings) != nil {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Servers)) {
		server := settings.Servers[name]
		line := append([]string{server.Command, server.URL}, server.Args...)
		line = slices.DeleteFunc(line, func(word string) bool { return word == "" })
		if len(line) >= len(words) && slices.Equal(line[len(line)-len(words):], words) {
			return name
		}
	}
	return ""
}

// programName returns a program or a package without its folder, scope, version and extension.
func programName(word string) string {
	name := path.Base(filepath.ToSlash(word))
	if end := strings.IndexAny(name, "@.=:"); end >= 0 {
		name = name[:end]
	}
	return name
}

// isRunner says whether a word of a command line only leads up to the server.
func isRunner(name string) bool {
	return slices.Contains(strings.Fields("bash bun bunx deno dlx docker env exec go node npm npx pipx pnpm python python3 run sh uv uvx"), name)
}

// plainName drops the words that every server's name has.
func plainName(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '-' || r == '_' })
	words = slices.DeleteFunc(words, func(word string) bool { return word == "mcp" || word == "server" || word == "index" })
	return strings.Join(words, "-")
}
