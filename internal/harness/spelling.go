package harness

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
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

// SpellingsAttribute holds a pinned tool's other names in a table, one on each line.
const SpellingsAttribute = "spelt by harnesses"

// Pinned returns the tool for which a name is a harness's spelling, if the table has one.
func Pinned(table *checker.Table, name string) (*checker.Entity, bool) {
	hasPrefix := func(h *Harness) bool { return h.Server == "" && strings.HasPrefix(name, h.MCPNames.Prefix) }
	// Most calls are of built-in tools, and need no search.
	if !slices.ContainsFunc(all[:], hasPrefix) {
		return nil, false
	}
	tools := table.Entities("tool")
	for i := range tools {
		spellings, _ := tools[i].Attribute(SpellingsAttribute)
		for spelling := range strings.Lines(spellings) {
			if strings.TrimSuffix(spelling, "\n") == name {
				return &tools[i], true
			}
		}
	}
	return nil, false
}

// ToolID returns the id under which a table judges the calls of a tool.
func ToolID(table *checker.Table, name string) string {
	if tool, ok := Pinned(table, name); ok {
		return tool.ID
	}
	return name
}

// ToolID returns the id under which a table judges the event's call.
func (e *Event) ToolID(table *checker.Table) string {
	bare, serverless := cutServerless(e.Tool)
	tool, pinned := Pinned(table, e.Tool)
	if pinned {
		return tool.ID
	}
	if _, listed := table.Entity("tool", e.Tool); serverless && !listed {
		return bare
	}
	return e.Tool
}

// MistakenServer says that the call's name spells a pinned tool, though the
// harness says that it goes to another server: mcp_a_b_c may be a's or a_b's.
// So does a call of the harness's own tool, where a server's is pinned under that name.
func (e *Event) MistakenServer(table *checker.Table) bool {
	if own, listed := table.Entity("tool", e.Tool); listed && e.Harness.PlainNames && HasPlainName(e.Tool) {
		_, isServers := own.Attribute("digest")
		return isServers
	}
	tool, pinned := Pinned(table, e.Tool)
	if !pinned || e.Server == "" || e.Harness.MCPNames.Separator == "" {
		return false
	}
	server, _ := tool.Attribute("server")
	return Identifier(server) != Identifier(e.Server)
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

// cutServerless returns the tool in one of the [ServerlessSpellings].
func cutServerless(name string) (tool string, ok bool) {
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
