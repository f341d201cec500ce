// Package prove answers questions about every request that could ever be made,
// with a proof or an example. Call [Assertions], or [NewSpace] for other questions.
//
// It states what a compiled program means as a formula for package solve. Each
// example is then put to the program's own table, as `umwelt decide` would.
package prove

import (
	"slices"
	"sync"

	"github.com/umwelt-policy/umwelt/cascade"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
)

// Space is the set of all requests whose parts are all known, with one variable
// for each dimension. Its sides share those, and so can be compared.
type Space struct {
	*solve.Circuit
	Sides []*Side
	// Contexts are the types that a context may name on any side.
	Contexts []string

	vars map[cascade.DimKey]solve.Var
	// keys names each variable, by its number.
	keys []cascade.DimKey
	// bases holds, for a language of programs, the paths whose base name is in it.
	bases map[a.Key]*a.Lang
	files func() []string
	// err is set once a language was too big to build.
	err error
}

// NewSpace returns a space with a side for each compiled project. Examples
// prefer the files of the last.
func NewSpace(projects ...*project.Project) (*Space, error) {
	s := &Space{Circuit: solve.New(), vars: map[cascade.DimKey]solve.Var{}, bases: map[a.Key]*a.Lang{}}
	for _, p := range projects {
		side, err := newSide(s, p)
		if err != nil {
			return nil, err
		}
		s.Sides = append(s.Sides, side)
		for _, t := range p.Sheet.Types {
			if t.Context && t.Name != "task" && !slices.Contains(s.Contexts, t.Name) {
				s.Contexts = append(s.Contexts, t.Name)
			}
		}
	}
	s.files = sync.OnceValue(s.todaysFiles)
	return s, nil
}

func targetKey(entityType string) cascade.DimKey {
	return cascade.DimKey{Kind: cascade.DimID, Name: entityType}
}

func contextKey(entityType string) cascade.DimKey {
	return cascade.DimKey{Of: entityType, Kind: cascade.DimID}
}

func (s *Space) variable(key cascade.DimKey) solve.Var {
	if key.Kind >= cascade.DimAccess {
		// A call has one set of conditions, whichever compound tests them.
		key.Of = ""
	}
	v, known := s.vars[key]
	if !known {
		v = s.Var(domain(key))
		s.vars[key], s.keys = v, append(s.keys, key)
	}
	return v
}

// domain leaves out the spellings that a request never has by the time it
// reaches the table.
func domain(key cascade.DimKey) (values *a.Lang, optional bool) {
	switch {
	case key == targetKey("network"):
		return spellings().hosts, false
	case key == targetKey("exec"):
		return spellings().programs, false
	case key.Kind == cascade.DimID && key.Of == "":
		return glob.IDs(key.Name), false
	case key.Kind == cascade.DimMethod:
		return spellings().methods, false
	case key.Kind == cascade.DimScheme:
		return glob.IDs("recipient"), false
	}
	return key.Domain("file")
}

var spellings = sync.OnceValue(func() (d struct{ hosts, methods, programs *a.Lang }) {
	of := func(pairs string) a.Expr {
		var ranges []a.ByteRange
		for i := 0; i < len(pairs); i += 2 {
			ranges = append(ranges, a.ByteRange{Lo: pairs[i], Hi: pairs[i+1]})
		}
		return a.Bytes(ranges...)
	}
	maybe := func(e a.Expr) a.Expr { return a.Alt(a.Seq(), e) }
	digit, hex, char, dot := of("09"), of("09af"), of("az09--__"), a.Text(".")
	// A last label of digits alone makes the host an address.
	name := a.Seq(a.Star(a.Seq(char, a.Star(char), dot)), a.Star(digit), of("az--__"), a.Star(char))
	octet := a.Alt(a.Seq(maybe(of("19")), digit), a.Seq(a.Text("1"), digit, digit), a.Seq(a.Text("2"), of("04"), digit), a.Seq(a.Text("25"), of("05")))
	group := a.Alt(a.Text("0"), a.Seq(of("19af"), maybe(hex), maybe(hex), maybe(hex)))
	next := a.Seq(a.Text(":"), group)
	groups := maybe(a.Seq(group, a.Star(next)))
	d.hosts = a.MustBuild(a.Alt(name, a.Seq(octet, dot, octet, dot, octet, dot, octet),
		a.Seq(groups, a.Text("::"), groups), a.Seq(group, next, next, next, next, next, next, next)))
	d.methods = a.MustBuild(a.Seq(of("!`{~"), a.Star(of("!`{~"))))
	// A program is a bare name, a path from the world's root, or an absolute path.
	bare := a.Seq(a.Except("/"), a.Star(a.Except("/")))
	programs, err := a.Intersect(glob.IDs("exec"), a.MustBuild(a.Alt(bare, a.Seq(maybe(dot), a.Text("/"), a.Star(a.Seq(bare, a.Text("/"))), bare))))
	if err != nil {
		panic(err) // both are constants, and far below the budget
	}
	d.programs = programs
	return d
})

// Subject is an entity that rules are applied to.
type Subject struct {
	Type string
	// Context says that it is the request's context of this type, not its target.
	Context bool
	// Resolved says that it is an address to which a granted name led.
	Resolved bool

	// read says that a file is read, whatever the request's access.
	read bool
	// base stands for the base name of a program that is given by its path.
	base bool
	// fixed is the id, for the file that a link leads to.
	fixed string
}

// ByBaseName returns the subject that is the base name of a program's path.
func (of Subject) ByBaseName() Subject {
	of.base = true
	return of
}

func (s *Space) id(of Subject) solve.Var {
	if of.Context {
		return s.variable(contextKey(of.Type))
	}
	return s.variable(targetKey(of.Type))
}

// Is says that a subject's id is in a language.
func (s *Space) Is(of Subject, ids *a.Lang) solve.Lit {
	switch {
	case of.fixed != "":
		return solve.Const(ids.Matches(of.fixed))
	case of.base:
		ids = s.paths(ids)
	}
	return s.In(s.id(of), ids)
}

// OneOf says that a subject's id is among some sorted ones.
func (s *Space) OneOf(of Subject, ids []string) solve.Lit {
	if of.fixed == "" && !of.base {
		return s.Among(s.id(of), ids)
	}
	lits := make([]solve.Lit, len(ids))
	for i, id := range ids {
		lits[i] = s.Is(of, a.Literal(id))
	}
	return s.Or(lits...)
}

func (s *Space) paths(names *a.Lang) *a.Lang {
	if l, known := s.bases[names.Key()]; known {
		return l
	}
	l, err := a.Intersect(names, a.MustBuild(a.Seq(a.Except("/"), a.Star(a.Except("/")))))
	if err == nil {
		l, err = a.Build(a.Seq(a.AnyText(), a.Text("/"), a.Of(l)))
	}
	if err != nil {
		s.err, l = solve.ErrBudget, a.None()
	}
	s.bases[names.Key()] = l
	return l
}

// Named says that the request names a context of a type.
func (s *Space) Named(entityType string) solve.Lit {
	return s.Is(Subject{Type: entityType, Context: true}, a.All())
}

// Reading says that the access to a file is a read.
func (s *Space) Reading() solve.Lit {
	return s.In(s.variable(cascade.DimKey{Kind: cascade.DimAccess}), a.Literal("read"))
}

// Needing says that the request's access is one that a property decides.
func (s *Space) Needing(property string) solve.Lit {
	switch property {
	case "visible":
		return s.Reading()
	case "editable":
		return s.Reading().Not()
	}
	return solve.True
}

// Possible reports whether any request satisfies a formula.
func (s *Space) Possible(goal solve.Lit) (bool, error) {
	m, err := s.solve(goal)
	return m != nil, err
}

func (s *Space) solve(goal solve.Lit) (*solve.Model, error) {
	if s.err != nil {
		return nil, s.err
	}
	return s.Solve(goal)
}
