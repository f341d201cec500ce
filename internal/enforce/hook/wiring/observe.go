package wiring

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// ObserveFlag makes a hook or a proxy log what the policy says, and enforce only the ceilings.
const ObserveFlag = "--observe"

// observes says whether some words of umwelt's turn observing on.
func observes(words []string) (on bool) {
	for _, word := range words {
		if word == ObserveFlag {
			on = true
		} else if value, ok := strings.CutPrefix(word, ObserveFlag+"="); ok {
			on, _ = strconv.ParseBool(value) // with a bad value the command does not run at all
		}
	}
	return on
}

func isObserving(command string) bool { return observes(wordsOf(undressed(command))) }

// withObserve returns a bare command that observes, or one that does not.
func withObserve(h *harness.Harness, bare string, on bool) string {
	if isObserving(bare) == on {
		return bare
	}
	words := slices.DeleteFunc(strings.Split(bare, " "), func(word string) bool {
		word = strings.Trim(word, `'"`)
		return word == ObserveFlag || strings.HasPrefix(word, ObserveFlag+"=")
	})
	if bare = strings.Join(words, " "); !on {
		return bare
	}
	start := " hook " + h.Name
	return strings.Replace(bare, start, start+" "+ObserveFlag, 1)
}

// Observes says whether the hook in a settings file only observes.
func Observes(path string, h *harness.Harness) bool {
	s, err := readSettings(h, path)
	return err == nil && s.observes(h)
}

func (s *settings) observes(h *harness.Harness) bool {
	have := s.entries(h, h.Protocol.ToolEvent())
	return len(have) > 0 && !slices.ContainsFunc(have, func(e entry) bool { return !isObserving(e.line()) })
}

// RemoveOwnRules takes what [WriteOwnRules] wrote out of a file, and says whether there was any.
func RemoveOwnRules(h *harness.Harness, path string) (bool, error) {
	s, err := readSettings(h, path)
	if err != nil || h.Settings.Form == harness.Plugin || !s.removeOwnRules(h) {
		return false, err
	}
	return writeIfChanged(path, s.text, string(s.root.Pack()))
}

// observing tells of a hook that only observes. The findings from first on are about it.
func (d *doctor) observing(h *harness.Harness, files []*settings, first int) {
	// Plain `hook install` would start enforcing, which is not what a repair should do.
	for i := first; i < len(d.findings); i++ {
		install := "`umwelt hook install " + h.Name
		d.findings[i].Text = strings.ReplaceAll(d.findings[i].Text, install+"`", install+" "+ObserveFlag+"`")
	}
	d.say(Note, "%s: the hook only observes (--observe): it logs what the policy would do, and enforces nothing but ceilings; to enforce the policy, run `umwelt hook install %s`", h, h)
	for _, s := range files {
		if s.denials().hasBlock {
			d.say(Note, "%s: the deny rules that umwelt wrote into %s still stop reads; run `umwelt hook install %s %s`", h, d.name(s.path), h, ObserveFlag)
		}
	}
}

// serverFiles are the files, from a project's folder or the home folder, in which harnesses name MCP servers.
var serverFiles = [...]string{
	".mcp.json", ".cursor/mcp.json", ".github/mcp.json", ".vscode/mcp.json", ".gemini/settings.json", ".codex/config.toml", "opencode.json", "opencode.jsonc",
}

var homeServerFiles = [...]string{".claude.json", ".cursor/mcp.json", ".gemini/settings.json", ".codex/config.toml", ".copilot/mcp-config.json", ".config/opencode/opencode.json"}

// server is how a harness starts an MCP server. Its command is one word, or all of them.
type server struct {
	Command json.RawMessage `json:"command"`
	Args    []string        `json:"args"`
}

// serverLists holds each name that a harness has for its servers.
type serverLists struct {
	Usual    map[string]server `json:"mcpServers"`
	Codex    map[string]server `json:"mcp_servers"`
	Opencode map[string]server `json:"mcp"`
	Editor   map[string]server `json:"servers"`
}

// proxiesIn maps the servers in a file that stand behind `umwelt mcp` to whether it only observes.
func proxiesIn(path string) map[string]bool {
	source, _, err := textfile.Read(path, path, jsonc.MaxSize)
	if err != nil || !strings.Contains(source.Text, "umwelt") {
		return nil
	}
	data, err := hujson.Standardize([]byte(source.Text))
	if filepath.Ext(path) == ".toml" {
		var document map[string]any
		if err = toml.Unmarshal([]byte(source.Text), &document); err == nil {
			data, err = json.Marshal(document)
		}
	}
	if err != nil {
		return nil // nor can the harness start a server from it
	}
	var lists serverLists
	_ = json.Unmarshal(data, &lists) // a member of another shape is skipped, and the rest is read
	proxies := map[string]bool{}
	for _, list := range []map[string]server{lists.Usual, lists.Codex, lists.Opencode, lists.Editor} {
		for name, s := range list {
			if flags, isProxy := s.proxyFlags(); isProxy {
				proxies[name] = observes(flags)
			}
		}
	}
	return proxies
}

// proxyFlags returns the words between `umwelt mcp` and the server's own command.
func (s server) proxyFlags() ([]string, bool) {
	var words []string
	if one := ""; json.Unmarshal(s.Command, &one) == nil {
		words = []string{one}
	} else if json.Unmarshal(s.Command, &words) != nil {
		return nil, false
	}
	// A shell may stand in front, with the whole command in one word.
	words = wordsOf(strings.Join(append(words, s.Args...), " "))
	program := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(filepath.Base(word), "umwelt") })
	if program < 0 {
		return nil, false
	}
	if words = words[program:]; slices.Contains(words, "--") {
		words = words[:slices.Index(words, "--")]
	}
	return words, slices.Contains(words, "mcp")
}

// installedProxies is [Installed] for the proxies.
func installedProxies(dir string, names []string) (proxies []Hook) {
	for _, name := range names {
		if !slices.Contains(serverFiles[:], name) {
			continue
		}
		for server, isObserver := range proxiesIn(filepath.Join(dir, filepath.FromSlash(name))) {
			proxies = append(proxies, Hook{Server: server, File: name, Observes: isObserver})
		}
	}
	return proxies
}

// proxies tells of each MCP proxy that only observes.
func (d *doctor) proxies() {
	var paths []string
	for _, name := range serverFiles {
		paths = append(paths, filepath.Join(d.dir, filepath.FromSlash(name)))
	}
	if home, err := os.UserHomeDir(); err == nil && home != d.dir {
		for _, name := range homeServerFiles {
			paths = append(paths, filepath.Join(home, filepath.FromSlash(name)))
		}
	}
	for _, path := range paths {
		proxies := proxiesIn(path)
		for _, name := range slices.Sorted(maps.Keys(proxies)) {
			if proxies[name] {
				d.say(Note, "the proxy for the MCP server %q in %s only observes (--observe): it logs what the policy would do, and enforces nothing but ceilings", name, d.name(path))
			}
		}
	}
}
