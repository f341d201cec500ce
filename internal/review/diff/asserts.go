package diff

import (
	"fmt"
	"slices"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
)

// assertions shows each `@assert` that promises less than it did. No answer
// changes yet, but the next change would pass where it was stopped before.
func (c *comparison) assertions(names namer) {
	// Both sheets compiled, and `umwelt check` reports an assertion that cannot be read.
	before, _ := cascade.Flatten(c.before.Sheet.Asserts)
	after, _ := cascade.Flatten(c.after.Sheet.Asserts)
	type topic struct{ entityType, property string }
	kept, shapes := map[topic][]*cascade.Entry{}, map[*cascade.Entry]string{}
	for _, e := range after {
		key := topic{e.Shape.Type, e.Declaration.Property.Name}
		kept[key], shapes[e] = append(kept[key], e), names.shape(e.Shape)
	}
	for _, old := range before {
		d, of := old.Declaration, prove.Subject{Type: old.Shape.Type}
		if old.Shape.Empty || d.Property.Name == "reason" {
			continue
		}
		var still []solve.Lit
		shape, isRestated := names.shape(old.Shape), false
		for _, e := range kept[topic{of.Type, d.Property.Name}] {
			if promisesAsMuch(e.Declaration, d) {
				still, isRestated = append(still, c.after.Matches(e.Shape)), isRestated || shapes[e] == shape
			}
		}
		lost := c.And(c.before.Matches(old.Shape), c.before.Situated(), c.Needing(d.Property.Name), c.Or(still...).Not())
		why := cause{key: fmt.Sprintf("assert %s %d", d.Span, d.Span.Start), verb: removed, text: "@assert { " + old.Text() + " }", reason: old.Rule.Reason, at: d.Span}
		if isRestated {
			// The words are the same, so only a class that the world took away can weaken them.
			lost, why.verb = c.And(lost, c.after.Exists(of), c.after.Situated()), lapsed
		}
		if !c.has(true, why) {
			c.showAt(true, why, of.Type, lost, d.Property.Name, "not all that it promised is still asserted")
		}
	}
}

// promisesAsMuch reports whether one asserted value is the same as another, or stricter.
func promisesAsMuch(now, old *cascade.Declaration) bool {
	x, y := now.Value, old.Value
	switch kind := old.Property.Kind; {
	case kind != now.Property.Kind:
		return false
	case kind == cascade.Permission:
		return x.Level <= y.Level
	case kind == cascade.Cap:
		return x.Unit == y.Unit && !prove.Stricter(old.Property, y, x)
	case kind == cascade.List:
		return !slices.ContainsFunc(y.Items, func(item string) bool { return !slices.Contains(x.Items, item) })
	}
	return x.Text == y.Text
}
