package cascade

import (
	"errors"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/pattern/spelling"
)

// Entry is one declaration under one selector, which is what the cascade ranks.
type Entry struct {
	Rule        *Rule
	Selector    *Selector
	Declaration *Declaration
	Shape       *Shape
}

// Text returns the entry as a policy would write it, or "" for a built-in guard.
// A clamp that was made from a `deny` list is written as that list.
func (e *Entry) Text() string {
	if e.Selector.Text == "" {
		return ""
	}
	d := e.Declaration
	for _, own := range e.Rule.Declarations {
		if own.Span == d.Span && own.Property.Name == "deny" && !slices.Contains(e.Rule.Declarations, d) {
			d = own
		}
	}
	return e.Selector.Text + " { " + d.String() + "; }"
}

// Flatten returns the entries of some rules, in source order. A selector whose
// meaning passes the budget is an error, and has no entries.
func Flatten(rules []*Rule) ([]*Entry, diag.List) {
	var entries []*Entry
	var diags diag.List
	var meter a.Meter
	for _, r := range rules {
		for _, sel := range r.Selectors {
			// Patterns that are each cheap can be costly in one selector.
			var shape *Shape
			_, err := meter.Charge(func() (ids *a.Lang, err error) {
				if shape, err = ShapeOf(sel); err == nil {
					ids = shape.IDs
				}
				return ids, err
			})
			if errors.Is(err, a.ErrSkipped) {
				return entries, diags
			} else if err != nil {
				diags.Errorf(sel.Span, "%s: %v", sel.Text, err).Helpf("split it into simpler rules")
				continue
			}
			for _, d := range r.Declarations {
				entries = append(entries, &Entry{r, sel, d, shape.under(d)})
			}
		}
	}
	return entries, diags
}

// Relation is the ground on which one declaration overrides another.
type Relation uint8

// The relations. Tie means that there is no override.
const (
	Tie Relation = iota
	ByException
	ByLayer
	ByHandle
	ByImportance
)

// String returns the relation's name in the language reference.
func (r Relation) String() string {
	return [...]string{"tie", "exception", "layer", "handle", "importance"}[r]
}

// Relate says whether g overrides d, which has the same permission or cap. It
// fails only where comparing their selectors passes the budget.
func Relate(g, d *Entry) (Relation, error) {
	important, isCap := g.Declaration.Important, g.Declaration.Property.Kind == Cap
	inEarlierLayer, inLaterLayer := g.Rule.Layer.Before(d.Rule.Layer), d.Rule.Layer.Before(g.Rule.Layer)
	inSameLayer := g.Rule.Layer.Name == d.Rule.Layer.Name
	// These cases are settled without comparing the selectors, which is costly.
	switch {
	case g.Shape.Type != d.Shape.Type:
		return Tie, nil
	case important && !d.Declaration.Important:
		return ByImportance, nil
	case d.Declaration.Important && (!important || isCap || !inSameLayer):
		// Only an important exception in its own layer overrides an important rule.
		return Tie, nil
	case inEarlierLayer:
		// However narrow it is, a rule does not lift what a later layer says.
		return Tie, nil
	case isCap && !inLaterLayer:
		// Caps have no exceptions, so only a later layer is left.
		return Tie, nil
	}
	mayReplaceHandle := g.Selector.Handle && d.Selector.Handle && !important && !isCap
	c := comparison{anySpelling: g.spellsUnicode() || d.spellsUnicode()}
	c.g, c.d = g.Shape.ranked(c.anySpelling), d.Shape.ranked(c.anySpelling)
	relation := Tie
	switch {
	case !c.within(isContext):
		// Every remaining ground needs the context of g to lie inside that of d.
	case c.within(isTarget) && !isCap && c.strictlyNarrower(theTarget):
		relation = ByException
	case inLaterLayer && c.within(isTarget):
		relation = ByLayer
	case mayReplaceHandle && c.strictlyNarrower("mode"):
		// A handle held in a mode replaces the default one, whatever their targets.
		relation = ByHandle
	}
	if c.err != nil {
		// An override that could not be proved is none.
		return Tie, c.err
	}
	return relation, nil
}

// TooCostly reports that two selectors could not be compared.
func TooCostly(diags *diag.List, g, d *Entry) {
	diags.Errorf(g.Selector.Span, "%s (%s) and %s (%s) are too costly to compare", g.Selector.Text, g.Selector.Span, d.Selector.Text, d.Selector.Span).
		Notef(d.Selector.Span, "the other selector").
		Helpf("simplify one of them: each run of ? or [...] after a * doubles the work")
}

// Inside reports whether s's context and target are each the same as other's
// or narrower.
func (s *Shape) Inside(other *Shape) (bool, error) {
	context, target, err := s.Within(other)
	return context && target, err
}

// Within is [Shape.Inside] for the context and the target apart.
func (s *Shape) Within(other *Shape) (context, target bool, err error) {
	c := comparison{g: s, d: other}
	context, target = c.within(isContext), s.Type == other.Type && c.within(isTarget)
	return context && c.err == nil, target && c.err == nil, c.err
}

// theTarget is the [DimKey.Of] of the target's dimensions. A context's is its type.
const theTarget = ""

func isTarget(k DimKey) bool  { return k.Of == theTarget }
func isContext(k DimKey) bool { return k.Of != theTarget }

// comparison keeps the first failure, after which its answers mean nothing.
type comparison struct {
	// anySpelling says that paths are compared as meant; see [Shape.ranked].
	anySpelling bool
	g, d        *Shape
	err         error
}

func (c *comparison) subset(x, y, domain *a.Lang) bool {
	if c.err != nil {
		return false
	}
	ok, err := a.Subset(x, y, domain)
	c.err = err
	return ok
}

// within reports whether d accepts all that g does, in the chosen dimensions.
func (c *comparison) within(chosen func(DimKey) bool) bool { return c.covers(c.d, c.g, chosen) }

// covers reports whether outer accepts all that inner does, in the chosen dimensions.
func (c *comparison) covers(outer, inner *Shape, chosen func(DimKey) bool) bool {
	for _, o := range outer.Dims {
		if !chosen(o.DimKey) {
			continue
		}
		// A shape keeps only the dimensions in which it refuses something.
		i, restricted := inner.Dim(o.DimKey)
		if !restricted {
			return false
		}
		if i.Absent && !o.Absent {
			// Only inner accepts an entity or a call that has no value here.
			return false
		}
		if !i.HasValues {
			continue
		}
		// One sample settles most pairs, and spares comparing the automata.
		if !o.Values.Matches(i.Sample) {
			return false
		}
		domain, _ := o.Domain(outer.Type)
		if !c.subset(i.Values, o.Values, domain) {
			return false
		}
	}
	if !chosen(DimKey{Kind: DimID}) {
		return true
	}
	return (inner.Empty || outer.IDs.Matches(inner.Sample)) && c.subset(inner.IDs, outer.IDs, glob.IDs(outer.Type))
}

// strictlyNarrower reports whether g, which is within d, accepts less in its
// target or in one context. Between two selectors that name the same one
// entity, its classes and attributes do not count.
func (c *comparison) strictlyNarrower(of string) bool {
	own := func(k DimKey) bool { return k.Kind == DimClass || k.Kind == DimAttr }
	if !c.covers(c.g, c.d, func(k DimKey) bool { return k.Of == of && !own(k) }) {
		// It accepts fewer ids, or fewer calls.
		return true
	}
	if c.covers(c.g, c.d, func(k DimKey) bool { return k.Of == of && own(k) }) {
		// The two accept exactly the same.
		return false
	}
	// They differ only in classes or attributes, which count if d names more than one entity.
	if of == theTarget {
		one := a.Literal(c.d.Sample)
		if c.anySpelling {
			// All the spellings of a path name one entity. Failing that, nothing is narrower.
			var err error
			if one, err = spelling.Prepend(c.d.Sample, a.Literal("")); err != nil {
				return false
			}
		}
		return !c.subset(c.d.IDs, one, glob.IDs(c.d.Type))
	}
	id, _ := c.d.Dim(DimKey{Of: of, Kind: DimID})
	return id.HasValues && (id.Absent || !c.subset(id.Values, a.Literal(id.Sample), glob.IDs(of)))
}
