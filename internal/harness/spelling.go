package harness

import (
	"slices"
	"strings"
)

// Spelling is how a harness names an MCP tool: Prefix, the server's name,
// Separator, the tool's name. With no Separator, the server is left out.
type Spelling struct{ Prefix, Separator string }

func (s Spelling) spell(server, tool string) string {
	if s.Separator == "" {
		return s.Prefix + tool
	}
	return s.Prefix + Identifier(server) + s.Separator + Identifier(tool)
}

// Spellings returns the names that the harnesses give to a tool of a server.
func Spellings(server, tool string) []string {
	var spelt []string
	for _, h := range all {
		name := h.MCPNames.spell(server, tool)
		if h.MCPNames.Separator != "" && !slices.Contains(spelt, name) {
			spelt = append(spelt, name)
		}
	}
	return spelt
}

// ServerlessSpellings returns the names that harnesses give to a tool of any server.
func ServerlessSpellings(tool string) []string {
	var spelt []string
	for _, h := range all {
		if s := h.MCPNames; s.Prefix != "" && s.Separator == "" {
			spelt = append(spelt, s.spell("", tool))
		}
	}
	return spelt
}

// CutServerless returns the tool in one of the [ServerlessSpellings].
func CutServerless(name string) (tool string, ok bool) {
	for _, h := range all {
		if s := h.MCPNames; s.Separator == "" && s.Prefix != "" && strings.HasPrefix(name, s.Prefix) {
			return name[len(s.Prefix):], true
		}
	}
	return "", false
}

// MaySpell says whether a name is how a harness spells a tool of some server.
func MaySpell(name, tool string) bool {
	return slices.ContainsFunc(all[:], func(h *Harness) bool {
		s := h.MCPNames
		if s.Separator == "" {
			return s.Prefix != "" && name == s.Prefix+tool
		}
		rest, prefixed := strings.CutPrefix(name, s.Prefix)
		// A longer separator that starts the same way belongs to another harness.
		return prefixed && !strings.HasPrefix(rest, "_") && strings.HasSuffix(s.Separator+rest, s.Separator+Identifier(tool))
	})
}

// Identifier returns a name as it stands in a tool's name, where model APIs take
// only letters, digits, "_" and "-". So the server "plugin:notes:db" is "plugin_notes_db".
func Identifier(name string) string {
	return strings.Map(func(r rune) rune {
		letter := ('a' <= r && r <= 'z') || ('A' <= r && r <= 'Z')
		if letter || ('0' <= r && r <= '9') || r == '-' {
			return r
		}
		return '_'
	}, name)
}
