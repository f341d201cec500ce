package cascade

import (
	"cmp"
	"maps"
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

// checkUnits refuses a resource whose `limit` is given in two units, since
// neither value is the stricter and one would go unenforced.
func (l *loader) checkUnits() {
	limit := l.vocab.properties["limit"]
	var limits []Entry
	mixed := false
	for _, rule := range slices.Concat(l.sheet.Fixed, l.sheet.Rules) { // so the fault is the policy's
		for _, d := range rule.Declarations {
			for i := 0; d.Property == limit && i < len(rule.Selectors); i++ {
				limits = append(limits, Entry{Selector: rule.Selectors[i], Declaration: d})
				mixed = mixed || d.Value.Unit != limits[0].Declaration.Value.Unit
			}
		}
	}
	if !mixed {
		return
	}
	for _, e := range l.world.Listed("resource") {
		l.refuseMixed(e.ID, limits, func(s *Selector) bool { return l.mayBeAbout(s, e.ID) })
	}
	for _, scope := range l.world.Scopes {
		if scope.Type != "resource" {
			continue
		}
		id, err := inTwoUnits(scope.IDs, limits)
		if err != nil {
			l.diags.Errorf(scope.Span, "cannot tell whether the limits of these resources can be compared: %v", err).Helpf(oneUnit)
		} else if id != "" {
			// Patterns may overlap, so one id's classes say nothing of another's.
			l.refuseMixed(id, limits, func(s *Selector) bool {
				shape, err := ShapeOf(s)
				return err != nil || shape.IDs.Matches(id)
			})
		}
	}
}

const oneUnit = "give a resource's limits all as sizes, all as times or all as numbers"

func (l *loader) refuseMixed(id string, limits []Entry, about func(*Selector) bool) {
	var first *Declaration
	for _, e := range limits {
		if !about(e.Selector) {
			continue
		}
		first = cmp.Or(first, e.Declaration)
		if first.Value.Unit != e.Declaration.Value.Unit {
			l.diags.Errorf(e.Declaration.Span, "the limit of resource#%s is both %s and %s, which cannot be compared", id, e.Declaration.Value.Text, first.Value.Text).
				Notef(first.Span, "the other limit").Helpf(oneUnit)
			return
		}
	}
}

// inTwoUnits returns one of ids that limits in two units both name, or "".
func inTwoUnits(ids *automata.Lang, limits []Entry) (string, error) {
	named := map[string]*automata.Lang{}
	for _, e := range limits {
		shape, err := ShapeOf(e.Selector)
		if err != nil {
			return "", err
		}
		unit := e.Declaration.Value.Unit
		if named[unit], err = automata.Union(cmp.Or(named[unit], automata.None()), shape.IDs); err != nil {
			return "", err
		}
	}
	units := slices.Sorted(maps.Keys(named))
	for i, unit := range units {
		for _, other := range units[:i] {
			both, err := automata.Intersect(named[unit], named[other])
			if err == nil {
				both, err = automata.Intersect(both, ids)
			}
			if err != nil {
				return "", err
			}
			if id, found := both.Witness(glob.IDs("resource")); found {
				return id, nil
			}
		}
	}
	return "", nil
}

// mayBeAbout reports whether a selector's target matches a resource in some view.
func (l *loader) mayBeAbout(s *Selector, id string) bool {
	conds := slices.DeleteFunc(slices.Clone(s.Target.Conds), func(c Cond) bool { return c.Kind == CondRequested })
	for view := range l.world.Views {
		facts, _ := l.world.Facts("resource", id, view)
		if certainty, err := newElement("resource", id, facts, &checker.Request{}, checker.Use).meets(conds); err != nil || certainty != NoMatch {
			return true
		}
	}
	return false
}
