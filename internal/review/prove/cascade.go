package prove

import (
	"slices"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
)

// Term is a rule and the requests in which it has some effect. A nil Rule
// stands for the property's initial value.
type Term struct {
	Rule *compile.Rule
	When solve.Lit
}

// Part is the cascade of one permission, cut at one level.
type Part struct {
	Property string
	// Holds says that the permission reaches the level in every view.
	Holds solve.Lit
	// Grants are the rules that reach the level, each where it overrides all the
	// denials that match. Denials are the other rules and clamps, each where it matches.
	Grants, Denials []Term
}

type partKey struct {
	of       Subject
	property string
	level    checker.Verdict
	// namingGrantsOnly says that a rule grants only if it names an address.
	namingGrantsOnly bool
}

func (s *Side) part(of Subject, property string, level checker.Verdict) *Part {
	key := partKey{of: of, property: property, level: level}
	if s.parts[key] != nil {
		return s.parts[key]
	}
	isShared := s.selection != nil && s.keep == nil
	alike := sharedKey{key, string(s.selection[[2]string{of.Type, property}])}
	if isShared && s.shared[alike] != nil {
		return s.shared[alike]
	}
	p := s.Property(of.Type, property)
	s.parts[key] = s.cut(key, p != nil && p.Initial != nil && p.Initial.Level >= level)
	if isShared {
		s.shared[alike] = s.parts[key]
	}
	return s.parts[key]
}

func (s *Side) cut(key partKey, initially bool) *Part {
	c, part := s.space, &Part{Property: key.property, Holds: solve.True}
	if initially {
		part.Grants = append(part.Grants, Term{})
	}
	for _, r := range s.Rules(key.of.Type, key.property) {
		if r.Declaration.Value.Level < key.level {
			part.Denials = append(part.Denials, Term{Rule: r})
		} else if r.Cause == checker.Rule && (!key.namingGrantsOnly || r.Shape.NamesAddress()) {
			part.Grants = append(part.Grants, Term{Rule: r})
		}
	}
	for view := range s.views() {
		var all, important, clamps, granted []solve.Lit
		denials := make(map[*compile.Rule]solve.Lit, len(part.Denials))
		for i := range part.Denials {
			d := &part.Denials[i]
			l := s.limits(key.of, d.Rule.Shape, view, key.level)
			d.When = c.Or(d.When, l)
			if d.Rule.Cause != checker.Rule {
				clamps = append(clamps, l)
				continue
			}
			denials[d.Rule], all = l, append(all, l)
			if d.Rule.Declaration.Important {
				important = append(important, l)
			}
		}
		pools := map[bool]*solve.Pool{false: c.Pool(all), true: c.Pool(important)}
		for i := range part.Grants {
			g := &part.Grants[i]
			l := pools[false].Any().Not()
			if g.Rule != nil {
				var overridden []solve.Lit
				for _, d := range g.Rule.Overrides {
					if l, denies := denials[d]; denies {
						overridden = append(overridden, l)
					}
				}
				l = c.And(s.match(key.of, g.Rule.Shape, view), pools[g.Rule.Declaration.Important].Any(overridden...).Not())
			}
			g.When, granted = c.Or(g.When, l), append(granted, l)
		}
		part.Holds = c.And(part.Holds, c.Or(granted...), c.Or(clamps...).Not())
	}
	return part
}

// Form says that a subject exists and that a permission reaches a level, with
// all that the permission depends on.
type Form struct {
	Holds solve.Lit
	// Parts are in the same order on every side.
	Parts []*Part
}

// Permits returns where a permission is at least a level, apart from the gates.
func (s *Side) Permits(of Subject, property string, level checker.Verdict) Form {
	of.read = property == "visible"
	read := of
	read.read = true
	f := Form{Holds: s.Exists(of), Parts: []*Part{s.part(of, property, level)}}
	if property != "available" {
		f.Parts = append(f.Parts, s.part(of, "available", level))
	}
	if property == "editable" {
		f.Parts = append(f.Parts, s.part(of, "visible", level), s.part(read, "visible", level), s.part(read, "available", level))
	}
	if of.Type == "network" && property == "allow" {
		f.Parts = append(f.Parts, s.namingPart(of, level))
	}
	for _, part := range f.Parts {
		f.Holds = s.space.And(f.Holds, part.Holds)
	}
	if of.Type == "file" && of.fixed == "" {
		for _, link := range s.links {
			behind := s.Permits(Subject{Type: "file", fixed: link.Link}, property, level)
			f.Holds = s.space.And(f.Holds, s.space.Or(s.space.Is(of, automata.Literal(link.ID)).Not(), behind.Holds))
		}
	}
	return f
}

// Passes returns where a wrapper, which needs no grant, meets no denial that names it.
func (s *Side) Passes(level checker.Verdict) Form {
	named := s.only((*compile.Rule).Names)
	f := Form{Holds: solve.True}
	for _, property := range []string{"allow", "available"} {
		part := named.cut(partKey{of: Subject{Type: "exec"}, property: property, level: level}, true)
		f.Holds, f.Parts = s.space.And(f.Holds, part.Holds), append(f.Parts, part)
	}
	return f
}

// Gate returns where the context of one type, once named, lets a call reach a level.
func (s *Side) Gate(entityType string, level checker.Verdict) Form {
	of := Subject{Type: entityType, Context: true}
	if entityType != "tool" {
		return s.Permits(of, "available", level)
	}
	f := s.Permits(of, "allow", level)
	f.Holds = s.space.And(f.Holds, s.Spent(of, level).Not())
	return f
}

// Gates says that every context lets a call reach a level.
func (s *Side) Gates(level checker.Verdict) solve.Lit {
	all := solve.True
	for _, t := range s.space.Contexts {
		all = s.space.And(all, s.space.Or(s.space.Named(t).Not(), s.Gate(t, level).Holds))
	}
	return all
}

// Spent says that a cap keeps a subject below a level with nothing counted yet: it is
// zero, or it does not admit the call's own amount.
func (s *Side) Spent(of Subject, level checker.Verdict) solve.Lit {
	c := s.space
	var spent []solve.Lit
	for _, property := range checker.CapNames(checker.PerTask, checker.PerCall) {
		canRefuse := func(r *compile.Rule) bool { return r != nil && (r.Admitted != nil || r.Declaration.Value.Amount == 0) }
		onlyAsks := checker.ScopeOf(property) == checker.PerCall
		if (onlyAsks && level != checker.Allow) || !slices.ContainsFunc(s.Rules(of.Type, property), canRefuse) {
			continue
		}
		for _, t := range s.Standing(of, property) {
			if !canRefuse(t.Rule) {
				continue
			}
			l := c.And(t.When, s.inSomeView(func(view int) solve.Lit { return s.limits(of, t.Rule.Shape, view, level) }))
			if t.Rule.Admitted != nil {
				amount := c.variable(cascade.DimKey{Kind: cascade.DimArg, Name: t.Rule.Declaration.Value.Argument})
				l = c.And(l, c.In(amount, t.Rule.Admitted).Not())
			}
			spent = append(spent, l)
		}
	}
	return c.Or(spent...)
}

// Standing returns where each rule for a cap or a list applies, and where the
// initial value does.
func (s *Side) Standing(of Subject, property string) []Term {
	p := s.Property(of.Type, property)
	if p == nil {
		return nil
	}
	c, rules := s.space, s.Rules(of.Type, property)
	overriders := map[*compile.Rule][]*compile.Rule{}
	var important []*compile.Rule
	for _, r := range rules {
		for _, d := range r.Overrides {
			overriders[d] = append(overriders[d], r)
		}
		if r.Declaration.Important && r.Cause == checker.Rule {
			important = append(important, r)
		}
	}
	anyOf := func(rules []*compile.Rule, view int) solve.Lit {
		lits := make([]solve.Lit, len(rules))
		for i, r := range rules {
			lits[i] = s.match(of, r.Shape, view)
		}
		return c.Or(lits...)
	}
	outranked := make([]solve.Lit, s.views())
	for view := range outranked {
		outranked[view] = anyOf(important, view)
	}
	terms, all := make([]Term, len(rules)), make([]solve.Lit, len(rules))
	for i, r := range rules {
		all[i] = s.inSomeView(func(view int) solve.Lit {
			l := s.limits(of, r.Shape, view, checker.Allow)
			if p.Kind == cascade.Cap && r.Cause == checker.Rule && !r.Declaration.Important {
				l = c.And(l, outranked[view].Not())
			}
			return c.And(l, anyOf(overriders[r], view).Not())
		})
		terms[i] = Term{r, all[i]}
		if s.orMight(r.Shape) != r.Shape {
			// A rule that only might match stands beside the initial value.
			all[i] = c.And(all[i], s.inSomeView(func(view int) solve.Lit { return s.limits(of, r.Shape, view, checker.Ask) }))
		}
	}
	if p.Initial != nil {
		terms = append(terms, Term{When: c.Or(all...).Not()})
	}
	return terms
}

// Value returns the value that a term gives a property.
func (t Term) Value(p *cascade.Property) cascade.Value {
	if t.Rule == nil {
		return *p.Initial
	}
	return t.Rule.Declaration.Value
}

// Where is the disjunction of the terms whose value passes a test.
func (s *Space) Where(p *cascade.Property, terms []Term, test func(cascade.Value) bool) solve.Lit {
	var lits []solve.Lit
	for _, t := range terms {
		if test(t.Value(p)) {
			lits = append(lits, t.When)
		}
	}
	return s.Or(lits...)
}

// Stricter reports whether one value of a cap is stricter than another.
func Stricter(p *cascade.Property, x, y cascade.Value) bool {
	return x.Unit == y.Unit && x.Rank() != y.Rank() && x.Rank() > y.Rank() == p.Rising
}

// prevailing returns where each rule for a fact gives the value: importance
// comes first, then the layer, then the program's order.
func (s *Side) prevailing(of Subject, p *cascade.Property) []Term {
	c, rules := s.space, s.Rules(of.Type, p.Name)
	var terms []Term
	taken := solve.False
	for _, r := range slices.Backward(rules) {
		var beaten []solve.Lit
		for _, o := range rules {
			mine, theirs := r.Declaration.Important, o.Declaration.Important
			isOutranked := (theirs && !mine) || (theirs == mine && r.Rule.Layer.Before(o.Rule.Layer))
			if isOutranked {
				beaten = append(beaten, s.match(of, o.Shape, 0))
			}
		}
		stands := c.And(s.match(of, r.Shape, 0), c.Or(beaten...).Not())
		terms, taken = append(terms, Term{r, c.And(stands, taken.Not())}), c.Or(taken, stands)
	}
	if p.Initial != nil {
		terms = append(terms, Term{When: taken.Not()})
	}
	return terms
}
