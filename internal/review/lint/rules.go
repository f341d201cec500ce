package lint

import (
	"cmp"
	"slices"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

// maxNotes is how many other rules one finding points at.
const maxNotes = 3

// group holds the rules for one property of one type. A rule that says `ask`,
// and every cap, is both a grant and a denial.
type group struct{ grants, denials, clamps ruleSet }

type groupKey struct{ entityType, property string }

// ruleLinter judges each permission and cap against the others.
type ruleLinter struct {
	*linter
	groups map[groupKey]*group
}

// written is one declaration under one selector as the user sees it. Through
// braces and :flag() it may stand for several rules.
type written struct {
	declaration *cascade.Declaration
	span        diag.Span
	text        string
}

// A fault adds the finding about one rule. It is called only if the same holds
// for all that was written with it.
type fault func()

func (l *linter) rules() {
	r := &ruleLinter{linter: l, groups: map[groupKey]*group{}}
	var order []written
	alternatives := map[written][]*compile.Rule{}
	for _, rule := range l.Program.Rules {
		p := rule.Declaration.Property
		if p.Kind != cascade.Permission && p.Kind != cascade.Cap {
			continue
		}
		g := r.group(rule.Shape.Type, p.Name)
		if rule.Cause != checker.Rule {
			g.clamps.rules = append(g.clamps.rules, rule)
			r.grantingClamp(rule)
			continue
		}
		if isCap(rule) || level(rule) != checker.Deny {
			g.grants.rules = append(g.grants.rules, rule)
		}
		if isCap(rule) || level(rule) != checker.Allow {
			g.denials.rules = append(g.denials.rules, rule)
		}
		if rule.Rule.Pack {
			// Nobody can mend a pack, and a policy is meant to set parts of one aside.
			continue
		}
		key := written{rule.Declaration, rule.Selector.Span, rule.Selector.Text}
		if alternatives[key] == nil {
			order = append(order, key)
		}
		alternatives[key] = append(alternatives[key], rule)
	}
	for _, key := range order {
		rules := alternatives[key]
		if !report(rules, r.defeated) && !report(rules, r.idle) && !report(rules, r.uncounted) {
			r.lifts(rules)
			r.excepts(rules)
		}
	}
}

// report adds the first rule's fault if every one of the rules has one.
func report(rules []*compile.Rule, judge func(*compile.Rule) fault) bool {
	first := judge(rules[0])
	if first == nil || slices.ContainsFunc(rules[1:], func(r *compile.Rule) bool { return judge(r) == nil }) {
		return false
	}
	first()
	return true
}

func (r *ruleLinter) group(entityType, property string) *group {
	key := groupKey{entityType, property}
	if r.groups[key] == nil {
		r.groups[key] = &group{}
	}
	return r.groups[key]
}

func (r *ruleLinter) groupOf(rule *compile.Rule) *group {
	return r.group(rule.Shape.Type, rule.Declaration.Property.Name)
}

func level(r *compile.Rule) checker.Verdict { return r.Declaration.Value.Level }
func isCap(r *compile.Rule) bool            { return r.Declaration.Property.Kind == cascade.Cap }

// overrides looks up what the compiler settled.
func overrides(g, d *compile.Rule) bool {
	return (g.Declaration.Important && !d.Declaration.Important) || slices.Contains(g.Overrides, d)
}

// stricter reports whether d always binds before g does.
func stricter(d, g *compile.Rule) bool {
	x, y := d.Declaration.Value, g.Declaration.Value
	switch {
	case !isCap(g):
		return x.Level < y.Level
	case x.Unit != y.Unit || !x.Shares(y):
		return false
	case g.Declaration.Property.Rising:
		return x.Amount > y.Amount
	}
	return (x.Amount < y.Amount && x.Window() >= y.Window()) || (x.Amount == y.Amount && x.Window() > y.Window())
}

// needs returns the other permissions that a rule's own can never pass.
func needs(g *compile.Rule) []string {
	switch name := g.Declaration.Property.Name; {
	case isCap(g) || name == "available":
		return nil
	case name == "editable":
		return []string{"visible", "available"}
	}
	return []string{"available"}
}

// defeated finds the clamps or denials that hold a rule down wherever it matches.
func (r *ruleLinter) defeated(g *compile.Rule) fault {
	if !isCap(g) && level(g) == checker.Deny {
		return nil
	}
	same := r.groupOf(g)
	below := func(d *compile.Rule) bool { return stricter(d, g) }
	if cover := r.covering(&same.clamps, g, below); cover != nil {
		return func() { r.reportClamped(g, cover) }
	}
	cover := r.covering(&same.denials, g, func(d *compile.Rule) bool {
		return below(d) && !overrides(g, d) && ((!isCap(g) && level(g) == checker.Allow) || r.stands(d, g))
	})
	if cover != nil && isCap(g) {
		return func() { r.reportLooserCap(g, cover) }
	} else if cover != nil {
		return func() { r.reportTie(g, cover) }
	}
	for _, name := range needs(g) {
		other := r.group(g.Shape.Type, name)
		if cover := r.covering(&other.clamps, g, below); cover != nil {
			return func() { r.reportClamped(g, cover) }
		}
		if cover := r.covering(&other.denials, g, func(d *compile.Rule) bool { return below(d) && r.stands(d, g) }); cover != nil {
			return func() { r.reportHidden(g, cover) }
		}
	}
	return nil
}

// stands reports whether nothing overrides d where g matches. Where something
// does, an `ask` or a cap in g may be what limits it.
func (r *ruleLinter) stands(d, g *compile.Rule) bool {
	return r.alone(&r.groupOf(d).grants, g.Shape, func(other *compile.Rule) bool {
		return other != g && other != d && (isCap(d) || level(other) > level(d)) && overrides(other, d)
	})
}

// idle finds out whether a rule could be deleted with no change. A denial that
// restates the default is not idle: it stands guard against later grants.
func (r *ruleLinter) idle(g *compile.Rule) fault {
	if isCap(g) {
		return nil
	}
	same := r.groupOf(g)
	if initial := g.Declaration.Property.Initial; level(g) == checker.Allow && initial != nil && initial.Level == checker.Allow {
		lifted := func(d *compile.Rule) bool { return overrides(g, d) }
		if !everything(g.Shape) && onlyRestates(g.Rule) && r.alone(&same.denials, g.Shape, lifted) {
			return func() { r.reportDefault(g) }
		}
	}
	set := &same.grants
	if level(g) == checker.Deny {
		set = &same.denials
	}
	near := set.around(g.Shape)
	for _, other := range near[:min(len(near), r.budget())] {
		if repeats(g, other) {
			return func() { r.reportRepeat(g, other) }
		}
	}
	return nil
}

// everything reports whether a shape is a bare type, as in an explicit base rule.
func everything(s *cascade.Shape) bool {
	return len(s.Dims) == 0 && (s.IDs.Covers("") || (s.Type == "file" && s.IDs.Covers("/")))
}

// onlyRestates reports whether a block says nothing but what holds by default.
// In `{ visible: true; editable: true; }` the first is only spelt out.
func onlyRestates(rule *cascade.Rule) bool {
	return !slices.ContainsFunc(rule.Declarations, func(d *cascade.Declaration) bool {
		p := d.Property
		return p.Kind != cascade.Fact && (p.Kind != cascade.Permission || p.Initial == nil || p.Initial.Level != d.Value.Level)
	})
}

// repeats reports whether another rule of the same file and layer already does
// all that g does, in any world. Of two equal rules, it is the later that repeats.
func repeats(g, other *compile.Rule) bool {
	if g.Rule.Reason != "" || other.Rule == g.Rule || level(other) != level(g) || other.Rule.Layer != g.Rule.Layer || other.Selector.Span.Source != g.Selector.Span.Source ||
		other.Declaration.Important != g.Declaration.Important || other.Selector.Handle != g.Selector.Handle || other.Selector.Span == g.Selector.Span {
		return false
	}
	// Only a rule that names a private address can grant it.
	if level(g) != checker.Deny && g.Shape.NamesAddress() && !other.Shape.NamesAddress() {
		return false
	}
	if inside, _ := g.Shape.Inside(other.Shape); !inside || doubtsMore(g.Shape, other.Shape) {
		return false
	}
	if equal, _ := other.Shape.Inside(g.Shape); equal {
		return other.Selector.Span.Start < g.Selector.Span.Start
	}
	spelt := g.Declaration.Property.Initial != nil && g.Declaration.Property.Initial.Level == level(g) && !onlyRestates(g.Rule)
	return level(g) == checker.Allow && !spelt && !slices.ContainsFunc(g.Overrides, func(d *compile.Rule) bool { return !overrides(other, d) })
}

// doubtsMore reports whether a shape might match an argument that is no number where another cannot.
func doubtsMore(s, other *cascade.Shape) bool {
	return slices.ContainsFunc(s.Dims, func(d cascade.Dim) bool {
		theirs, _ := other.Dim(d.DimKey)
		if d.Doubtful == nil {
			return false
		}
		covered, _ := automata.Subset(d.Doubtful, cmp.Or(theirs.Doubtful, theirs.Values), glob.Texts())
		return !covered
	})
}

// lifts reports the denials that a grant overrides without being their exception.
func (r *ruleLinter) lifts(alternatives []*compile.Rule) {
	for _, g := range alternatives {
		if isCap(g) || level(g) == checker.Deny {
			return
		}
		var lifted []*compile.Rule
		how := cascade.ByImportance
		if g.Declaration.Important {
			plain, declaration := *g.Entry, *g.Declaration
			plain.Declaration, declaration.Important = &declaration, false
			lifted, _ = r.meeting(&r.groupOf(g).denials, g.Shape, maxNotes, func(d *compile.Rule) bool {
				if d.Declaration.Important || !stricter(d, g) {
					return false
				}
				relation, _ := cascade.Relate(&plain, d.Entry)
				return relation != cascade.ByException
			})
		} else if g.Rule.Layer.Position > 0 || g.Selector.Handle {
			for _, d := range g.Overrides[:min(len(g.Overrides), r.budget())] {
				relation, _ := cascade.Relate(g.Entry, d.Entry)
				if relation != cascade.ByException && !d.Rule.Pack && (lifted == nil || relation == how) && r.model.overlap(g.Shape, d.Shape) {
					lifted, how = append(lifted, d), relation
				}
			}
		}
		if lifted != nil {
			r.reportLift(g, lifted, how)
			return
		}
	}
}
