package world

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/acc"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

func (n *narrowing) narrowEntities() {
	done := map[[2]string]bool{}
	for _, own := range n.d.entities {
		done[[2]string{own.Type, own.ID}] = true
		own.Origin.From = cmp.Or(own.Origin.From, n.d.source.Name)
		if holders := n.holders(own.Type, own.ID); n.bases == nil || holders != nil {
			n.add(own, holders)
		} else if !own.optional {
			n.refuse(own)
		}
	}
	for _, b := range n.bases {
		for _, e := range b.Entities {
			if key := [2]string{e.Type, e.ID}; !done[key] {
				done[key] = true
				n.inherit(e)
			}
		}
	}
	slices.SortFunc(n.w.Entities, compareEntities)
}

// inherit keeps an included entity, unless this world narrows its type and has
// no scope that holds it.
func (n *narrowing) inherit(e Entity) {
	own := newListing(e.Type, Line{e.ID, e.Span})
	own.Origin = Origin{snapshot.Included, e.Origin.From}
	kept := !n.d.narrows[e.Type]
	for _, s := range n.d.scopes {
		if s.Type == e.Type && n.w.Holds(&s.Scope, e.ID) {
			kept, own.hasClasses = true, own.hasClasses || s.hasClasses
			own.Facts[0].Classes = union(own.Facts[0].Classes, s.Classes[0])
		}
	}
	if kept {
		n.add(own, n.holders(e.Type, e.ID))
	}
}

// holder is an entity as one included world holds it, listed or by a scope.
type holder struct {
	Entity
	first int
}

func (n *narrowing) holders(entityType, id string) []holder {
	var holders []holder
	for _, b := range n.bases {
		h := holder{first: b.first}
		if e, listed := b.Entity(entityType, id); listed {
			h.Entity = *e
		}
		h.Facts = nil
		for view := range b.Views {
			if facts, exists := b.Facts(entityType, id, view); exists {
				h.Facts = append(h.Facts, facts)
			}
		}
		if h.Facts != nil {
			holders = append(holders, h)
		}
	}
	return holders
}

func (n *narrowing) refuse(own *listing) {
	d := n.diags.Errorf(own.Span, "%s#%s is not in the included worlds", own.Type, own.ID).
		Helpf("`include` only narrows; add it to an included world, or remove it here")
	var ids []string
	for _, b := range n.bases {
		for _, e := range b.Listed(own.Type) {
			ids = append(ids, e.ID)
		}
	}
	if near, ok := diag.Suggest(own.ID, ids); ok {
		d.Helpf("did you mean %q? `include` only narrows", near)
	}
	if line, ignored := n.w.IgnoredBy(own.ID); ignored && own.Type == "file" {
		d.Notef(line.Span, "it is ignored here")
	}
}

// add merges what this world says of an entity with what its includes say.
func (n *narrowing) add(own *listing, holders []holder) {
	e, facts := own.Entity, own.Facts[0]
	if holders != nil {
		inherited := holders[0].Facts[0]
		if !own.hasClasses {
			facts.Classes = inherited.Classes
		}
		if !own.hasAttributes {
			facts.Attributes = inherited.Attributes
		}
		facts.Attributes = n.pin(own, facts.Attributes, holders)
		e.Usage = n.usage(own, holders)
		e.Described, e.Args = mergeArgs(own.Entity, holders)
	}
	// A server's tool named "sql" or "edit" is not Copilot's, and must not get its grants.
	isServers := facts.Attributes["digest"] != "" && harness.HasPlainName(e.ID)
	if e.Type == "tool" && !isServers {
		facts.Classes = union(facts.Classes, harness.Classes(e.ID))
	}
	e.Facts = slices.Repeat([]Facts{facts}, n.w.Views)
	for _, h := range holders {
		copy(e.Facts[h.first:], h.Facts)
		e.Link, e.replayed = cmp.Or(e.Link, h.Link), e.replayed || h.replayed
	}
	n.w.Entities = append(n.w.Entities, e)
}

// pinned names the attributes that enforcers act on, rather than match. Views
// cannot make restating those harmless, so they may not change.
func pinned(own *listing, inherited Facts) []string {
	_, capable := inherited.Attributes[acc.AttrCapabilities]
	switch {
	case own.Type == "secret":
		return []string{"source", "hosts", "env", "header", "query", "format", "user"}
	case own.Type == "tool":
		return []string{"digest", "server"}
	case own.Origin.Provenance != snapshot.Explicit || own.declared:
		// Capabilities are intersected once the whole world is known.
		return nil
	case own.Type == "skill":
		return []string{acc.AttrRequired}
	case capable && (own.Type == "principal" || own.Type == "role"):
		return []string{acc.AttrCapabilities, acc.AttrDenied, acc.AttrRole, acc.AttrParent}
	case own.Type == "principal" || own.Type == "role":
		return []string{acc.AttrCapabilities}
	}
	return nil
}

func (n *narrowing) pin(own *listing, attributes map[string]string, holders []holder) map[string]string {
	for _, name := range pinned(own, holders[0].Facts[0]) {
		value, set := own.Facts[0].Attributes[name]
		for _, h := range holders {
			theirs, has := h.Facts[0].Attributes[name]
			switch {
			case !has && own.Type == "tool":
				// To pin a tool only narrows it.
			case has && !set:
				value, set = theirs, true
			case set && !slices.Equal(sortedSet(strings.Fields(value)), sortedSet(strings.Fields(theirs))):
				n.differs(own, h, name)
			}
		}
		if set {
			attributes = withAttribute(attributes, name, value)
		}
	}
	return attributes
}

func withAttribute(attributes map[string]string, name, value string) map[string]string {
	changed := map[string]string{}
	maps.Copy(changed, attributes)
	changed[name] = value
	return changed
}

func (n *narrowing) usage(own *listing, holders []holder) []Line {
	lines := own.Usage
	for _, h := range holders {
		if lines == nil {
			lines = h.Usage
		} else if (own.Usage != nil || h.Usage != nil) && !slices.Equal(texts(lines), texts(h.Usage)) {
			n.differs(own, h, "usage")
		}
	}
	return lines
}

func (n *narrowing) differs(own *listing, h holder, what string) {
	d := n.diags.Errorf(own.Span, "%s#%s has another `%s` here than in an included world", own.Type, own.ID, what).
		Helpf("that could widen it; state `%s` in one included world only", what)
	if h.Span.Source != nil {
		d.Notef(h.Span, "the included one is here")
	}
}

// mergeArgs keeps every effect that any description gives, and marks the
// arguments that some description leaves out.
func mergeArgs(own Entity, holders []holder) (described bool, merged []Arg) {
	var descriptions [][]Arg
	if own.Described {
		descriptions = append(descriptions, own.Args)
	}
	for _, h := range holders {
		if h.Described {
			descriptions = append(descriptions, h.Args)
		}
	}
	merged = slices.Concat(descriptions...)
	for _, description := range descriptions {
		listed := map[string]bool{}
		for _, arg := range description {
			listed[arg.Name] = true
		}
		for _, arg := range slices.Concat(descriptions...) {
			if !listed[arg.Name] {
				merged = append(merged, Arg{arg.Name, Unlisted, arg.Span})
			}
		}
	}
	order := func(a, b Arg) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Effect, b.Effect))
	}
	slices.SortStableFunc(merged, order)
	return descriptions != nil, slices.CompactFunc(merged, func(a, b Arg) bool { return order(a, b) == 0 })
}
