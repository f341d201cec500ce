package prove

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
	"github.com/umwelt-policy/umwelt/toolcall"
	"github.com/umwelt-policy/umwelt/world"
)

// Side is one project, as formulas about the requests of a space.
type Side struct {
	*project.Project
	Judge *toolcall.Judge

	space *Space
	rules map[[2]string][]*compile.Rule
	links []world.Entity
	// byPath says that the world holds programs that are given by their path.
	byPath bool
	// keep, if set, picks the rules that count.
	keep func(*compile.Rule) bool

	ignored solve.Lit
	exists  map[Subject]solve.Lit
	facts   map[factKey]solve.Lit
	matches map[matchKey]solve.Lit
	parts   map[partKey]*Part
	widened map[*cascade.Shape]*cascade.Shape
	// regions holds, by type, the numbers of the rules in each [Region].
	regions map[string]*prefixMap[*prefixMap[[]int]]
	// indexes finds, by type, the numbers of the rules that match an id.
	indexes map[string]*automata.Index
	// selection is set on the side of a region, and names its rules for each type and property.
	// Most regions have the same for most properties, so they share those parts.
	selection map[[2]string][]byte
	shared    map[sharedKey]*Part
}

type sharedKey struct {
	partKey
	selection string
}

type factKey struct {
	of     Subject
	dim    cascade.DimKey
	values automata.Key
	absent bool
	view   int
}

type matchKey struct {
	of    Subject
	shape *cascade.Shape
	view  int
}

func newSide(space *Space, p *project.Project) (*Side, error) {
	judge, err := toolcall.New(p.Table, p.World.Root, toolcall.Options{})
	if err != nil {
		return nil, err
	}
	s := &Side{
		Project: p, Judge: judge, space: space, rules: map[[2]string][]*compile.Rule{},
		exists: map[Subject]solve.Lit{}, facts: map[factKey]solve.Lit{}, matches: map[matchKey]solve.Lit{}, parts: map[partKey]*Part{},
		widened: map[*cascade.Shape]*cascade.Shape{},
		regions: map[string]*prefixMap[*prefixMap[[]int]]{}, shared: map[sharedKey]*Part{}, indexes: map[string]*automata.Index{},
	}
	for _, r := range p.Program.Rules {
		key := [2]string{r.Shape.Type, r.Declaration.Property.Name}
		s.rules[key] = append(s.rules[key], r)
	}
	for _, e := range p.World.Entities {
		if e.Link != "" {
			s.links = append(s.links, e)
		}
		s.byPath = s.byPath || (e.Type == "exec" && strings.Contains(e.ID, "/"))
	}
	s.byPath = s.byPath || slices.ContainsFunc(p.World.Scopes, func(sc world.Scope) bool { return sc.Type == "exec" })
	s.ignored = s.ignoring(Subject{Type: "file"})
	return s, nil
}

// only returns the side as it would be with just some of its rules.
func (s *Side) only(keep func(*compile.Rule) bool) *Side {
	less := *s
	less.keep, less.parts, less.selection = keep, map[partKey]*Part{}, nil
	if s.keep != nil {
		less.keep = func(r *compile.Rule) bool { return s.keep(r) && keep(r) }
	}
	return &less
}

// Around returns a side that leaves out rules which cannot overlap some shapes,
// all for one type. It is the same wherever one of them matches.
func (s *Side) Around(shapes ...*cascade.Shape) *Side {
	t := shapes[0].Type
	// A rule can also reach an entity by a base name, a link or as a context.
	if slices.Contains(s.space.Contexts, t) || slices.ContainsFunc(s.space.Sides, func(side *Side) bool { return (t == "exec" && side.byPath) || len(side.links) > 0 }) {
		return s
	}
	return s.only(func(r *compile.Rule) bool {
		return r.Shape.Type != t || slices.ContainsFunc(shapes, func(shape *cascade.Shape) bool { return !automata.Disjoint(r.Shape.IDs, shape.IDs) })
	})
}

// Rules returns the rules and clamps for one property of one type.
func (s *Side) Rules(entityType, property string) []*compile.Rule {
	rules := s.rules[[2]string{entityType, property}]
	if s.keep != nil {
		rules = slices.DeleteFunc(slices.Clone(rules), func(r *compile.Rule) bool { return !s.keep(r) })
	}
	return rules
}

// tests reports whether some rule about a host has a condition of one kind.
func (s *Side) tests(host string, kind cascade.DimKind) bool {
	return slices.ContainsFunc(s.Program.Rules, func(r *compile.Rule) bool {
		_, has := r.Shape.Dim(cascade.DimKey{Kind: kind})
		return has && r.Shape.IDs.Matches(host)
	})
}

// Property returns a property that a type has on this side, or nil.
func (s *Side) Property(entityType, name string) *cascade.Property {
	if p := s.Sheet.Property(name); p != nil && p.On(entityType) && s.Sheet.Type(entityType) != nil {
		return p
	}
	return nil
}

func (s *Side) views() int { return max(s.World.Views, 1) }

func (s *Side) ignoring(of Subject) solve.Lit {
	var lines []solve.Lit
	for _, line := range s.World.Ignored {
		lines = append(lines, s.space.Is(of, line.IDs))
	}
	return s.space.Or(lines...)
}

// gitIgnores says that `:ignored` matches a file. Git has no say in a mount.
func (s *Side) gitIgnores(of Subject) solve.Lit {
	l := s.ignored
	if of.fixed != "" {
		l = s.ignoring(of)
	}
	return s.space.And(l, s.unmounted(of))
}

// InIgnoredFolder says that a file lies where a .gitignore has no effect.
func (s *Side) InIgnoredFolder(of Subject) solve.Lit {
	var lines []solve.Lit
	for _, line := range s.World.Ignored {
		if line.Beneath != nil {
			lines = append(lines, s.space.Is(of, line.Beneath))
		}
	}
	return s.space.And(s.space.Or(lines...), s.unmounted(of))
}

func (s *Side) unmounted(of Subject) solve.Lit {
	l := solve.True
	for _, mount := range s.World.Mounts {
		l = s.space.And(l, s.space.Is(of, automata.Literal(mount.At)).Not(), s.space.Is(of, automata.All().Prepend(mount.At+"/")).Not())
	}
	return l
}

// InScope says that one of the world's scopes holds a subject.
func (s *Side) InScope(of Subject, scope *world.Scope) solve.Lit {
	in := s.space.Is(of, scope.IDs)
	switch {
	case !scope.Ignorable || of.Type != "file":
		return in
	case of.fixed != "":
		return s.space.And(in, s.ignoring(of).Not())
	}
	return s.space.And(in, s.ignored.Not())
}

// holding says that a subject is one of some listed entities, or in one of some scopes.
func (s *Side) holding(of Subject, listed func(*world.Entity) bool, scoped func(*world.Scope) bool) solve.Lit {
	var ids []string
	entities := s.World.Listed(of.Type)
	for i := range entities {
		if listed(&entities[i]) {
			ids = append(ids, entities[i].ID)
		}
	}
	ways := []solve.Lit{s.space.OneOf(of, ids)}
	for i := range s.World.Scopes {
		if scope := &s.World.Scopes[i]; scope.Type == of.Type && scoped(scope) {
			ways = append(ways, s.InScope(of, scope))
		}
	}
	return s.space.Or(ways...)
}

// Exists says that the world holds a subject.
func (s *Side) Exists(of Subject) solve.Lit {
	of.read = false
	l, known := s.exists[of]
	if t := s.Sheet.Type(of.Type); !known && t != nil && (t.Context || !of.Context) {
		l = s.holding(of, func(*world.Entity) bool { return true }, func(*world.Scope) bool { return true })
		s.exists[of] = l
	}
	return l
}

// Situated says that each context that the request names exists.
func (s *Side) Situated() solve.Lit {
	all := solve.True
	for _, t := range s.space.Contexts {
		all = s.space.And(all, s.space.Or(s.space.Named(t).Not(), s.Exists(Subject{Type: t, Context: true})))
	}
	return all
}

// fact tests a class or an attribute. Facts add up over an entity's scopes, so
// a test that accepts absence is the negation of the fact that fails it.
func (s *Side) fact(of Subject, d cascade.Dim, view int) solve.Lit {
	of.read = false
	key := factKey{of, d.DimKey, d.Values.Key(), d.Absent, view}
	l, known := s.facts[key]
	if known {
		return l
	}
	has := func(facts world.Facts) bool {
		value, present := facts.Attributes[d.Name]
		if d.Kind == cascade.DimClass {
			value, present = "", slices.Contains(facts.Classes, d.Name)
		}
		return present && d.Values.Matches(value) != d.Absent
	}
	l = s.holding(of,
		func(e *world.Entity) bool { return has(e.Facts[view]) },
		func(scope *world.Scope) bool { return has(world.Facts{Classes: scope.Classes[view]}) })
	if d.Absent {
		l = l.Not()
	}
	s.facts[key] = l
	return l
}

func (s *Side) test(of Subject, d cascade.Dim, view int) solve.Lit {
	switch {
	case d.Of != "task" && (d.Kind == cascade.DimClass || d.Kind == cascade.DimAttr):
		if d.Of != "" {
			of = Subject{Type: d.Of, Context: true}
		}
		return s.fact(of, d, view)
	case d.Kind == cascade.DimIgnored && d.Absent:
		return s.gitIgnores(of).Not()
	case d.Kind == cascade.DimIgnored:
		return s.gitIgnores(of)
	case d.Kind == cascade.DimInIgnoredFolder:
		// Only the guard on .gitignore files has it, and holds where it is absent.
		return s.InIgnoredFolder(of).Not()
	case d.Kind == cascade.DimAccess && (of.read || of.Type != "file"):
		return solve.Const(d.Values.Matches(checker.AccessTo(of.Type).String()))
	}
	v := s.space.variable(d.DimKey)
	if d.Absent {
		return s.space.Or(s.space.In(v, automata.All()).Not(), s.space.In(v, d.Values))
	}
	return s.space.In(v, d.Values)
}

func (s *Side) match(of Subject, shape *cascade.Shape, view int) solve.Lit {
	if of.read && !slices.ContainsFunc(shape.Dims, func(d cascade.Dim) bool { return d.Kind == cascade.DimAccess }) {
		of.read = false
	}
	key := matchKey{of, shape, view}
	l, known := s.matches[key]
	if !known {
		l = solve.True
		for _, d := range shape.Dims {
			l = s.space.And(l, s.test(of, d, view))
		}
		l = s.space.And(s.space.Is(of, shape.IDs), l)
		s.matches[key] = l
	}
	return l
}

// orMight returns a shape that also matches where it only might, because an argument
// that it compares is no number.
func (s *Side) orMight(shape *cascade.Shape) *cascade.Shape {
	if known := s.widened[shape]; known != nil {
		return known
	}
	wide := shape
	for i, d := range shape.Dims {
		if d.Doubtful == nil {
			continue
		}
		values, err := automata.Union(d.Values, d.Doubtful)
		if err != nil {
			s.space.err, values = solve.ErrBudget, automata.All()
		}
		wide = new(*wide)
		wide.Dims = slices.Clone(wide.Dims)
		wide.Dims[i].Values = values
	}
	s.widened[shape] = wide
	return wide
}

// limits is match for a rule that keeps a call below a level. It also holds under a
// base name. A rule that only might match asks, so it keeps a call only from Allow.
func (s *Side) limits(of Subject, shape *cascade.Shape, view int, level checker.Verdict) solve.Lit {
	if level == checker.Allow {
		shape = s.orMight(shape)
	}
	l := s.match(of, shape, view)
	if of.Type == "exec" && slices.ContainsFunc(s.space.Sides, func(side *Side) bool { return side.byPath }) {
		l = s.space.Or(l, s.match(of.ByBaseName(), shape, view))
	}
	return l
}

// inSomeView is the disjunction of a formula over the world's views.
func (s *Side) inSomeView(in func(view int) solve.Lit) solve.Lit {
	l := solve.False
	for view := range s.views() {
		l = s.space.Or(l, in(view))
	}
	return l
}

// Matches says that a selector matches the request in some view.
func (s *Side) Matches(shape *cascade.Shape) solve.Lit {
	return s.inSomeView(func(view int) solve.Lit { return s.match(Subject{Type: shape.Type}, shape, view) })
}
