package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
	"github.com/umwelt-policy/umwelt/world"
)

// worldCause is an entity, a scope or a line of a .gitignore that differs.
type worldCause struct {
	cause
	entityType string
	// A scope or a line has ids, and an entity an id.
	ids *automata.Lang
	id  string
	// owner is the side that has the scope or the line.
	owner *side
	scope *world.Scope
}

// when says that the cause can be behind a difference in a subject's permission.
func (w *worldCause) when(c *comparison, d direction, of prove.Subject) solve.Lit {
	ids, l := w.ids, solve.False
	if ids == nil {
		ids = automata.Literal(w.id)
	}
	if of.Type == w.entityType {
		l = c.And(c.Is(of, ids), w.bearing(c, d, of))
	}
	if of.Type == "exec" && w.entityType == "exec" {
		l = c.Or(l, c.Is(of.ByBaseName(), ids))
	}
	// A context that only one side has is a change in its own gate.
	if context := (prove.Subject{Type: w.entityType, Context: true}); slices.Contains(c.Contexts, w.entityType) {
		l = c.Or(l, c.And(c.Is(context, ids), d.less.Exists(context)))
	}
	return l
}

// bearing says where the cause can have given a subject its existence, or else
// changed its classes.
func (w *worldCause) bearing(c *comparison, d direction, of prove.Subject) solve.Lit {
	switch {
	case w.owner == nil:
		return solve.True
	case w.scope != nil && w.owner == d.more:
		return d.more.InScope(of, w.scope)
	case w.scope != nil || w.owner == d.more:
		return d.less.Exists(of)
	}
	var held []solve.Lit
	for _, s := range d.less.World.Scopes {
		if s.Ignorable {
			held = append(held, c.Is(of, s.IDs))
		}
	}
	return c.Or(held...)
}

func (c *comparison) worldCauses() []worldCause {
	// A context is blamed only for what no change to the target explains.
	var targets, contexts []worldCause
	for _, w := range slices.Concat(c.entityCauses(), c.ignoreCauses(), c.scopeCauses()) {
		if slices.Contains(c.Contexts, w.entityType) {
			contexts = append(contexts, w)
		} else {
			targets = append(targets, w)
		}
	}
	return append(targets, contexts...)
}

// sameViews reports whether two things have the same facts, counting any number
// of equal views as one.
func sameViews[T any](x, y []T, equal func(a, b T) bool) bool {
	uniform := func(views []T) bool {
		return !slices.ContainsFunc(views, func(v T) bool { return !equal(v, views[0]) })
	}
	return slices.EqualFunc(x, y, equal) || (len(x) > 0 && len(y) > 0 && uniform(x) && uniform(y) && equal(x[0], y[0]))
}

func (c *comparison) entityCauses() []worldCause {
	var causes []worldCause
	add := func(verb string, e *world.Entity, detail string) {
		name := e.Type + "#" + e.ID
		causes = append(causes, worldCause{cause: cause{key: name, verb: verb, text: name + detail, at: e.Span}, entityType: e.Type, id: e.ID})
	}
	for i := range c.after.World.Entities {
		e := &c.after.World.Entities[i]
		if old, listed := c.before.World.Entity(e.Type, e.ID); !listed {
			add(added, e, "")
		} else if old.Link != e.Link || !sameViews(old.Facts, e.Facts, world.Facts.Equal) {
			add(changed, e, classChange(old.Facts[0].Classes, e.Facts[0].Classes))
		}
	}
	for i := range c.before.World.Entities {
		e := &c.before.World.Entities[i]
		if _, listed := c.after.World.Entity(e.Type, e.ID); !listed {
			add(removed, e, "")
		}
	}
	return causes
}

func classChange(before, after []string) string {
	var words []string
	for _, class := range without(after, before) {
		words = append(words, "+"+class)
	}
	for _, class := range without(before, after) {
		words = append(words, "-"+class)
	}
	if words == nil {
		return ""
	}
	return " (classes " + strings.Join(words, " ") + ")"
}

// without returns the items of a list that another lacks.
func without(list, other []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return slices.Contains(other, item) })
}

// paired calls visit with each side and the other, the later side first.
func (c *comparison) paired(visit func(own, other *side, verb string)) {
	visit(c.after, c.before, added)
	visit(c.before, c.after, removed)
}

// merge shows a thing that was added and one that was removed, where they have
// the same key, as the one that is there now.
func merge(causes []worldCause) []worldCause {
	for i := range causes {
		j := slices.IndexFunc(causes, func(w worldCause) bool { return w.key == causes[i].key && w.verb != removed })
		if causes[i].verb == removed && j >= 0 {
			causes[j].verb = changed
			causes[i].cause = causes[j].cause
		}
	}
	return causes
}

func (c *comparison) ignoreCauses() []worldCause {
	var causes []worldCause
	c.paired(func(own, other *side, verb string) {
		theirs := map[automata.Key]bool{}
		for _, line := range other.World.Ignored {
			theirs[line.IDs.Key()] = true
		}
		for _, line := range own.World.Ignored {
			if theirs[line.IDs.Key()] {
				continue
			}
			text, file := line.IDs.Prefix(), ""
			if at := line.Span; at.Source != nil {
				text, file = at.Source.Text[at.Start:at.End], at.Source.Name
			}
			why := cause{key: "ignore " + file + "\x00" + text, verb: verb, text: "ignore " + text, at: line.Span}
			causes = append(causes, worldCause{cause: why, entityType: "file", ids: line.IDs, owner: own})
		}
	})
	return merge(causes)
}

func (c *comparison) scopeCauses() []worldCause {
	var causes []worldCause
	c.paired(func(own, other *side, verb string) {
		mounts := &snapshot.Snapshot{}
		for _, m := range own.World.Mounts {
			mounts.Mounts = append(mounts.Mounts, snapshot.Mount(m))
		}
		theirs := map[automata.Key][]world.Scope{}
		for _, s := range other.World.Scopes {
			theirs[s.IDs.Key()] = append(theirs[s.IDs.Key()], s)
		}
		for i := range own.World.Scopes {
			s := &own.World.Scopes[i]
			if slices.ContainsFunc(theirs[s.IDs.Key()], func(o world.Scope) bool {
				return o.Type == s.Type && o.Ignorable == s.Ignorable && sameViews(o.Classes, s.Classes, slices.Equal)
			}) {
				continue
			}
			// It goes without saying that the tree's scopes leave out what is mounted.
			pattern := s.Pattern
			pattern.Not = slices.DeleteFunc(slices.Clone(pattern.Not), mounts.IsMount)
			why := cause{verb: verb, text: scopeText(s.Type, pattern, s.Classes[0], s.Enumerated && !s.Ignorable), at: s.Span}
			why.key = fmt.Sprintf("scope %s %q %q", s.Type, s.Pattern.Root, s.Pattern.Match)
			causes = append(causes, worldCause{cause: why, entityType: s.Type, ids: s.IDs, scope: s, owner: own})
		}
	})
	return merge(causes)
}

func scopeText(entityType string, p snapshot.Pattern, classes []string, withIgnored bool) string {
	text := "scope " + strings.Join(append([]string{entityType}, classes...), ".") + " " + patternText(entityType, p)
	if withIgnored {
		text += ", ignored files too"
	}
	return text
}

func patternText(entityType string, p snapshot.Pattern) string {
	text := strings.Join(p.Match, ", ")
	if entityType == "file" {
		text = cmp.Or(text, "all") + " in " + strings.TrimSuffix(p.Root, "/") + "/"
	}
	if len(p.Exclude) > 0 {
		text += " except " + strings.Join(p.Exclude, ", ")
	}
	for _, also := range p.And {
		text += " and (" + patternText(entityType, also) + ")"
	}
	for _, not := range p.Not {
		text += " but not (" + patternText(entityType, not) + ")"
	}
	return text
}

// inert names the entities and scopes that came or went and are not shown as a cause.
func (c *comparison) inert() {
	for _, w := range c.world {
		if c.has(true, w.cause) || c.has(false, w.cause) || (w.verb == changed && w.scope == nil) {
			continue
		}
		other := either(w.verb == added, c.before, c.after)
		matters := w.ids == nil && !other.Table.Exists(w.entityType, w.id)
		if w.scope != nil {
			of := prove.Subject{Type: w.entityType}
			other = either(w.owner == c.after, c.before, c.after)
			found, err := c.Possible(c.And(w.owner.InScope(of, w.scope), other.Exists(of).Not()))
			matters = found || err != nil
		}
		if matters {
			c.report.World = append(c.report.World, w.verb+" "+cmp.Or(c.toolSet(w), w.text))
		}
	}
	slices.Sort(c.report.World)
	c.report.World = slices.Compact(c.report.World)
}

// toolSet names the harness with which a tool came or went, if its whole set did.
func (c *comparison) toolSet(w worldCause) string {
	own, other := c.after, c.before
	if w.verb == removed {
		own, other = other, own
	}
	lists := func(s *side, tools []string) bool {
		return !slices.ContainsFunc(tools, func(id string) bool { _, listed := s.World.Entity("tool", id); return !listed })
	}
	for _, name := range harness.Names() {
		if tools := harness.Tools(name); w.entityType == "tool" && slices.Contains(tools, w.id) && lists(own, tools) && !lists(other, tools) {
			return "the tools of " + name
		}
	}
	return ""
}
