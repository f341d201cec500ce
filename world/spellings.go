package world

import (
	"maps"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/harness"
)

// joinSpellings makes one entity of a pinned MCP tool and the names that
// harnesses give it. What the world says under any of them holds for the tool.
func (l *loader) joinSpellings(w *World) {
	tools := w.Listed("tool")
	spelt := map[string]*Entity{}
	for i := range tools {
		tool := &tools[i]
		tool.Spellings = w.spellingsOf(tool)
		for _, name := range tool.Spellings {
			other := spelt[name]
			if listed, ok := w.Entity("tool", name); ok && listed.isPinned() {
				other = listed
			}
			// A call of this name could be either tool's, so no rule could be relied on.
			if other != nil {
				l.diags.Errorf(tool.Span, "a harness calls both tool#%s and tool#%s %q", other.ID, tool.ID, name).
					Notef(other.Span, "the other tool").
					Helpf("give one of their servers another name, here and in the harness's settings, or remove its `server`")
				continue
			}
			spelt[name] = tool
			l.absorb(w, tool, name)
		}
	}
}

func (e *Entity) isPinned() bool { return e.Facts[0].Attributes["digest"] != "" }

// spellingsOf returns the other names of a tool that is pinned with its server.
func (w *World) spellingsOf(tool *Entity) []string {
	server := tool.Facts[0].Attributes["server"]
	// A world could escape the clamps of one that it includes by naming a server of its choice.
	disputed := slices.ContainsFunc(tool.Facts, func(f Facts) bool { return f.Attributes["server"] != server })
	// A grant to a server's tool must not reach a harness's own tool of the same name.
	// Where that name is an everyday word, the hook refuses the harness's own tool instead.
	isOwn := harness.IsOwnTool(tool.ID) && !harness.HasPlainName(tool.ID)
	if server == "" || disputed || !tool.isPinned() || isOwn {
		return nil
	}
	names := harness.Spellings(server, tool.ID)
	for _, name := range harness.ServerlessSpellings(tool.ID) {
		// Unless the world lists such a name, a hook takes it for the bare one.
		if _, listed := w.Entity("tool", name); listed {
			names = append(names, name)
		}
	}
	return names
}

// absorb gives a tool the classes, attributes and `args` that one of its other names has.
func (l *loader) absorb(w *World, tool *Entity, name string) {
	tool.Facts = slices.Clone(tool.Facts) // an included world may share them
	for view := range tool.Facts {
		own := &tool.Facts[view]
		theirs, _ := w.Facts("tool", name, view)
		own.Classes = union(own.Classes, theirs.Classes)
		for _, attribute := range slices.Sorted(maps.Keys(theirs.Attributes)) {
			value, given := own.Attributes[attribute]
			if given && value != theirs.Attributes[attribute] {
				l.diags.Errorf(tool.Span, "tool#%s and %q are one tool, but differ in the attribute %q", tool.ID, name, attribute).
					Helpf("set it on tool#%s alone", tool.ID)
				return
			}
			own.Attributes = withAttribute(own.Attributes, attribute, theirs.Attributes[attribute])
		}
	}
	if listed, ok := w.Entity("tool", name); ok {
		tool.Described, tool.Args = mergeArgs(*tool, []holder{{Entity: *listed}})
	}
}
