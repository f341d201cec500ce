package lsp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/world"
)

// maxListed is how many entities or rules one list of a hover names.
const maxListed = 8

func holds(at diag.Span, offset int) bool { return at.Start <= offset && offset <= at.End }

// describe says what the rule at an offset matches, and how it stands to the others.
func (a *analysis) describe(doc *document, offset int) string {
	rules := a.rulesAt(doc, offset)
	if len(rules) == 0 {
		if doc.isWorld() {
			return describeKey(doc.source.Text, offset)
		}
		return ""
	}
	var text strings.Builder
	list := func(title string, items []string) {
		items = slices.Compact(slices.Sorted(slices.Values(items)))
		if len(items) == 0 {
			return
		}
		fmt.Fprintf(&text, "%s (%d):\n", title, len(items))
		for _, item := range items[:min(len(items), maxListed)] {
			fmt.Fprintf(&text, "  %s\n", diag.Printable(item))
		}
		if len(items) > maxListed {
			fmt.Fprintf(&text, "  and %d more\n", len(items)-maxListed)
		}
	}
	list("Matches today", a.matched(rules))
	if text.Len() == 0 {
		fmt.Fprintf(&text, "Matches nothing that the world lists today. It speaks of ids such as %s.\n", diag.Printable(rules[0].Shape.Sample))
	}
	var overriddenBy, limitedBy, overridden []string
	for _, r := range rules {
		for _, other := range a.Program.Rules {
			if other == r || other.Declaration.Property != r.Declaration.Property || other.Shape.Type != r.Shape.Type {
				continue
			}
			name := other.Declaration.Span.String() + "  " + other.Text()
			if other.Text() == "" {
				name = "the guard on umwelt's own files and secrets"
			}
			switch {
			case overrides(other, r):
				overriddenBy = append(overriddenBy, name)
			case overrides(r, other):
				overridden = append(overridden, name)
			case isStricter(other, r) && overlap(r.Shape, other.Shape):
				limitedBy = append(limitedBy, name)
			}
		}
	}
	list("Overridden by", overriddenBy)
	list("Held back, where both match, by", limitedBy)
	list("Overrides", overridden)
	return strings.TrimSuffix(text.String(), "\n")
}

// rulesAt returns the compiled rules whose selector or declaration is written at an offset.
func (a *analysis) rulesAt(doc *document, offset int) []*compile.Rule {
	if a.Program == nil {
		return nil
	}
	l := a.locator()
	return slices.DeleteFunc(slices.Clone(a.Program.Rules), func(r *compile.Rule) bool {
		if r.Rule.Generated || (!holds(r.Selector.Span, offset) && !holds(r.Declaration.Span, offset)) {
			return true
		}
		at, _ := l.locate(r.Selector.Span)
		return at.URI != doc.uri
	})
}

func isStricter(r, than *compile.Rule) bool {
	return r.Declaration.Property.Kind == cascade.Permission && r.Declaration.Value.Level < than.Declaration.Value.Level
}

// overrides adds the ground of importance, which the compiler does not list.
func overrides(g, d *compile.Rule) bool {
	contend := g.Cause == checker.Rule && d.Cause == checker.Rule && (isStricter(d, g) || g.Declaration.Property.Kind == cascade.Cap)
	byImportance := contend && g.Declaration.Important && !d.Declaration.Important
	return slices.Contains(g.Overrides, d) || (byImportance && overlap(g.Shape, d.Shape))
}

// overlap reports whether some call may match both shapes.
func overlap(x, y *cascade.Shape) bool {
	meet := func(a, b, domain *automata.Lang) bool {
		both, err := automata.Intersect(a, b)
		if err != nil {
			return true
		}
		_, found := both.Witness(domain)
		return found
	}
	for _, d := range x.Dims {
		other, restricted := y.Dim(d.DimKey)
		if restricted && (!d.Absent || !other.Absent) && !meet(d.Values, other.Values, automata.All()) {
			return false
		}
	}
	return meet(x.IDs, y.IDs, glob.IDs(x.Type))
}

// matched returns today's entities that are the target of one of some rules, in some call.
func (a *analysis) matched(rules []*compile.Rule) []string {
	var ids []string
	for _, r := range rules {
		shape := r.Shape
		if shape.Type == "file" {
			for f := range a.World.Files() {
				if shape.IDs.Matches(f.ID) && a.fits(shape, f.ID, f.Facts(0)) {
					ids = append(ids, f.ID)
				}
			}
			continue
		}
		candidates := []string{}
		// What exists by a pattern is not listed, but a rule may name it.
		if id, isOne := shape.IDs.Single(); isOne {
			candidates = append(candidates, id)
		}
		for _, e := range a.World.Listed(shape.Type) {
			candidates = append(candidates, e.ID)
		}
		for _, id := range candidates {
			if facts, exists := a.World.Facts(shape.Type, id, 0); exists && shape.IDs.Matches(id) && a.fits(shape, id, facts) {
				ids = append(ids, shape.Type+"#"+id)
			}
		}
	}
	return ids
}

// fits tests a shape's conditions on the target itself. Those on the call are left open.
func (a *analysis) fits(shape *cascade.Shape, id string, facts world.Facts) bool {
	for _, d := range shape.Dims {
		var value string
		var has bool
		switch {
		case d.Of != "":
			continue
		case d.Kind == cascade.DimClass:
			has = slices.Contains(facts.Classes, d.Name)
		case d.Kind == cascade.DimAttr:
			value, has = facts.Attributes[d.Name]
		case d.Kind == cascade.DimIgnored:
			has = a.World.GitIgnores(id)
		default:
			continue
		}
		if (has && !d.Values.Matches(value)) || (!has && !d.Absent) {
			return false
		}
	}
	return true
}
