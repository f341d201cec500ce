// Package solve finds values that satisfy a Boolean formula over regular
// languages, or proves that there are none. Build the formula in a [Circuit],
// then call [Circuit.Solve].
//
// Only the languages that get in the way of a candidate are ever run side by
// side, so a thousand patterns cost little more than the few that matter.
package solve

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// Lit is a formula. Formulas that are built alike are equal.
type Lit int32

// The constants.
const (
	False Lit = 0
	True  Lit = 1
)

// Not negates a formula.
func (l Lit) Not() Lit { return l ^ 1 }

func (l Lit) node() int32   { return int32(l >> 1) }
func (l Lit) negated() bool { return l&1 != 0 }

// Const returns True or False.
func Const(b bool) Lit {
	if b {
		return True
	}
	return False
}

// Var is an unknown string.
type Var int32

// Value is what a variable holds. An optional one may hold nothing.
type Value struct {
	Text    string
	Present bool
}

// Text returns a value that is present.
func Text(s string) Value { return Value{s, true} }

type variable struct {
	domain   *automata.Lang
	optional bool
}

// atom says that a variable is present and in a language, or else a sorted set.
type atom struct {
	v    Var
	lang *automata.Lang
	set  []string
}

func (a *atom) holds(v Value) bool {
	if a.lang != nil {
		return v.Present && a.lang.Matches(v.Text)
	}
	_, found := slices.BinarySearch(a.set, v.Text)
	return v.Present && found
}

// node is an atom, or else the conjunction of a and b.
type node struct {
	a, b Lit
	atom *atom
}

type atomKey struct {
	v    Var
	lang automata.Key
	set  string
}

// Circuit holds formulas. It is not safe for concurrent use.
type Circuit struct {
	// Budget is the number of steps left for all questions together.
	Budget int64

	vars  []variable
	nodes []node
	gates map[[2]Lit]Lit
	atoms map[atomKey]Lit
	// local is scratch space: each node's number in the formula being solved.
	local []int32
}

// New returns an empty circuit with a budget of [MaxSteps].
func New() *Circuit {
	return &Circuit{Budget: MaxSteps, nodes: make([]node, 1), gates: map[[2]Lit]Lit{}, atoms: map[atomKey]Lit{}}
}

// Var adds a variable that holds a string of a domain, which must not be empty.
func (c *Circuit) Var(domain *automata.Lang, optional bool) Var {
	c.vars = append(c.vars, variable{domain, optional})
	return Var(len(c.vars) - 1)
}

// In says that a variable is present and in a language.
func (c *Circuit) In(v Var, l *automata.Lang) Lit {
	switch {
	case l.Empty():
		return False
	case !c.vars[v].optional && l.Covers(c.vars[v].domain.Prefix()):
		return True
	}
	return c.atom(atomKey{v: v, lang: l.Key()}, atom{v: v, lang: l})
}

// Among says that a variable is one of some sorted strings without NUL.
func (c *Circuit) Among(v Var, sorted []string) Lit {
	switch len(sorted) {
	case 0:
		return False
	case 1:
		return c.In(v, automata.Literal(sorted[0]))
	}
	return c.atom(atomKey{v: v, set: strings.Join(sorted, "\x00")}, atom{v: v, set: sorted})
}

func (c *Circuit) atom(key atomKey, a atom) Lit {
	l, known := c.atoms[key]
	if !known {
		l = c.add(node{atom: &atom{a.v, a.lang, a.set}})
		c.atoms[key] = l
	}
	return l
}

func (c *Circuit) add(n node) Lit {
	c.nodes = append(c.nodes, n)
	return Lit(2 * (len(c.nodes) - 1))
}

// And is the conjunction of a few formulas.
func (c *Circuit) And(lits ...Lit) Lit {
	all := True
	for _, l := range lits {
		all = c.and(all, l)
	}
	return all
}

func (c *Circuit) and(a, b Lit) Lit {
	key := [2]Lit{min(a, b), max(a, b)}
	switch {
	case key[0] == False, a == b.Not():
		return False
	case key[0] == True, a == b:
		return key[1]
	}
	l, known := c.gates[key]
	if !known {
		l = c.add(node{a: a, b: b})
		c.gates[key] = l
	}
	return l
}

func (c *Circuit) or(a, b Lit) Lit { return c.and(a.Not(), b.Not()).Not() }

// Or is the disjunction of any number of formulas, whatever their order.
func (c *Circuit) Or(lits ...Lit) Lit {
	switch len(lits) {
	case 1:
		return lits[0]
	case 2:
		return c.or(lits[0], lits[1])
	}
	return c.Pool(lits).Any()
}

// Pool is a set of formulas from which disjunctions are cut. Each is a tree
// whose shape depends only on its members, so two that differ in a few share
// nearly all their nodes, and the solver sees at once what they have in common.
type Pool struct {
	c      *Circuit
	sorted []Lit
	counts map[Lit]int
	whole  map[[2]int]Lit
}

// Pool gathers formulas. One that is given twice counts twice.
func (c *Circuit) Pool(lits []Lit) *Pool {
	p := &Pool{c: c, counts: make(map[Lit]int, len(lits)), whole: map[[2]int]Lit{}}
	for _, l := range lits {
		p.counts[l]++
		if p.counts[l] == 1 {
			p.sorted = append(p.sorted, l)
		}
	}
	slices.Sort(p.sorted)
	return p
}

// Any is the disjunction of the pool, less some of its members.
func (p *Pool) Any(except ...Lit) Lit {
	except = slices.Sorted(slices.Values(except))
	var gone []Lit
	for i, l := range except {
		if n := p.counts[l]; n > 0 && i+n <= len(except) && except[i+n-1] == l {
			gone = append(gone, l)
		}
	}
	return p.span(0, len(p.sorted), slices.Compact(gone))
}

func (p *Pool) span(from, to int, gone []Lit) Lit {
	switch {
	case to-from == len(gone):
		return False
	case to-from == 1:
		return p.sorted[from]
	}
	if l, known := p.whole[[2]int{from, to}]; known && len(gone) == 0 {
		return l
	}
	last := p.sorted[to-1]
	pivot := last &^ (1<<(bits.Len32(uint32(p.sorted[from]^last))-1) - 1)
	middle, _ := slices.BinarySearch(p.sorted, pivot)
	split, _ := slices.BinarySearch(gone, pivot)
	l := p.c.or(p.span(from, middle, gone[:split]), p.span(middle, to, gone[split:]))
	if len(gone) == 0 {
		p.whole[[2]int{from, to}] = l
	}
	return l
}
