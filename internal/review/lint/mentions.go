package lint

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
)

// mention is one condition as it was written, in the compound that holds it.
type mention struct {
	cascade.Cond
	in cascade.Compound
	// entityType is "dir" for a condition on a folder.
	entityType string
}

// isID reports whether the condition names one entity, of a type other than file.
func (m mention) isID() bool { return m.Exactly() && m.Name == "id" }

// mentions finds the conditions that no call can meet as they are spelt, and
// returns their places. A denial with such a condition is a hole.
func (l *linter) mentions(rules []*cascade.Rule) []diag.Span {
	var all []mention
	var gather func(in cascade.Compound, entityType string, conds []cascade.Cond, denies bool)
	gather = func(in cascade.Compound, entityType string, conds []cascade.Cond, denies bool) {
		for _, c := range conds {
			gather(in, "dir", c.Folder, denies && !c.Negated)
			all = append(all, mention{c, in, entityType})
			// A nested rule shares the conditions of the one around it.
			so, seen := l.onlyDenies[c.Span]
			l.onlyDenies[c.Span] = denies && !c.Negated && (so || !seen)
		}
	}
	for _, rule := range rules {
		// The paths of an included world's clamp start from another root.
		for _, s := range rule.Selectors {
			if inPack(s.Span) || s.Frame.Down != "" || s.Frame.Up != "" || s.Frame.Apart {
				continue
			}
			for _, c := range append(slices.Clip(s.Context), s.Target) {
				gather(c, c.Type, c.Conds, onlyDenies(rule))
			}
		}
	}
	first := len(l.diags)
	for _, m := range all {
		switch m.entityType {
		case "file", "dir":
			l.realPath(m)
		case "exec":
			l.programPath(m)
			l.misspeltCommand(m)
		case "tool":
			l.misspeltTool(m)
		}
	}
	var places []diag.Span
	for _, d := range l.diags[first:] {
		places = append(places, d.Span)
	}
	return places
}

func onlyDenies(rule *cascade.Rule) bool {
	return !slices.ContainsFunc(rule.Declarations, func(d *cascade.Declaration) bool {
		denies := d.Property.Kind == cascade.Permission && d.Value.Level == checker.Deny
		return !denies && d.Property.Kind != cascade.Fact
	})
}

// swapped reports whether two words differ only in the order of two neighbouring
// letters. Real names are often one letter apart, and hardly ever so.
func swapped(a, b string) bool {
	sorted := func(s string) []byte { return slices.Sorted(slices.Values([]byte(s))) }
	return a != b && diag.OneSlipApart(a, b) && slices.Equal(sorted(a), sorted(b))
}

// settleRespellings makes certain the fixes that put swapped letters right in a denial.
func (l *linter) settleRespellings(diags diag.List) {
	for _, d := range diags {
		for i, fix := range d.Fixes {
			at := fix.Edits[0].Span
			if l.onlyDenies[d.Span] && swapped(at.Source.Text[at.Start:at.End], fix.Edits[0].Text) {
				d.Fixes[i].Certain = true
			}
		}
	}
}

// inPack reports whether a place is in one of the built-in packs.
func inPack(at diag.Span) bool {
	return at.Source != nil && strings.HasPrefix(at.Source.Name, packs.Prefix)
}
