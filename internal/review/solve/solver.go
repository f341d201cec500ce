package solve

import (
	"errors"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// A step is about ten nanoseconds of work.
const (
	// MaxSteps bounds all the questions that one circuit answers.
	MaxSteps = 6_000_000_000
	// maxQuestionSteps bounds each of them.
	maxQuestionSteps = 300_000_000
)

// ErrBudget says that a question was left open.
var ErrBudget = errors.New("the analysis ran out of budget")

// Solve returns values under which a formula holds, or nil if there are none.
//
// It keeps a candidate that fits all it has settled, follows the formula down to
// a choice that the candidate gets wrong, makes that choice, and learns from
// each contradiction.
func (c *Circuit) Solve(goal Lit) (*Model, error) {
	if goal == False {
		return nil, nil
	}
	if c.Budget <= 0 {
		return nil, ErrBudget
	}
	s := newSolver(c.newModel(goal))
	granted := min(c.Budget, maxQuestionSteps)
	s.left = granted - 8*int64(len(s.nodes))
	found := s.run()
	c.Budget -= granted - s.left
	switch {
	case s.left < 0:
		return nil, ErrBudget
	case !found:
		return nil, nil
	}
	// The candidate may still bear the marks of choices that were taken back.
	for v, atoms := range s.atoms {
		s.needs[v] = s.settled(Var(v), nil)
		if len(atoms) > 0 {
			if value, conflict := s.pick(c.vars[v], s.needs[v]); conflict == nil {
				s.Try(Change{Var(v), value})
			}
		}
	}
	return s.Model, nil
}

// cause is why a literal is true: two others are, or all the rest of a nogood.
type cause struct {
	a, b   Lit
	nogood int32
	// implied marks what follows from another atom of the same variable.
	implied bool
}

type solver struct {
	*Model
	left int64

	// users lists the gates that each node feeds, from firstUser[node] on.
	firstUser, users []int32

	isTrue []bool // by literal
	level  []int32
	causes []cause
	trail  []Lit
	// choices holds where each choice stands in trail; head is how far
	// consequences have been drawn.
	choices []int
	head    int

	// A nogood is a set of literals that cannot all be true.
	nogoods  [][]Lit
	within   map[Lit][]int32
	conflict []Lit
	// stale marks the variables whose candidate contradicts what is settled.
	stale []bool
	seen  []bool
	spare []need
}

func newSolver(m *Model) *solver {
	n := len(m.nodes)
	s := &solver{
		Model: m, firstUser: make([]int32, n+2), isTrue: make([]bool, 2*n), level: make([]int32, n), causes: make([]cause, n),
		trail: make([]Lit, 0, n), nogoods: make([][]Lit, 1), within: map[Lit][]int32{}, stale: make([]bool, len(m.values)), seen: make([]bool, n),
	}
	m.needs, s.isTrue[True] = make([][]need, len(m.values)), true
	for _, gate := range m.nodes[1:] {
		if gate.atom == nil {
			s.firstUser[gate.a.node()+2]++
			s.firstUser[gate.b.node()+2]++
		}
	}
	for i := 2; i < len(s.firstUser); i++ {
		s.firstUser[i] += s.firstUser[i-1]
	}
	s.users = make([]int32, s.firstUser[n+1])
	for at, gate := range m.nodes {
		if at > 0 && gate.atom == nil {
			for _, input := range [2]int32{gate.a.node(), gate.b.node()} {
				s.users[s.firstUser[input+1]] = int32(at)
				s.firstUser[input+1]++
			}
		}
	}
	for v, atoms := range m.atoms {
		s.stale[v] = len(atoms) > 0 && !m.c.vars[v].optional
	}
	return s
}

func (s *solver) run() bool {
	s.assign(s.goal, cause{})
	for s.evaluate(); s.left >= 0; {
		s.propagate()
		if s.conflict == nil {
			s.refit()
		}
		switch {
		case s.conflict != nil:
			if !s.learn() {
				return false
			}
		case s.holds(s.goal):
			return true
		default:
			s.choose()
		}
	}
	return false
}

// choose makes one choice. The goal is settled as true and is false of the
// candidate, so some conjunction beneath it must fail and has no failing half yet.
func (s *solver) choose() {
	for l := s.goal; ; s.left-- {
		n := &s.nodes[l.node()]
		switch {
		case !l.negated() && s.holds(n.a):
			l = n.b
		case !l.negated():
			l = n.a
		case s.isTrue[n.a.Not()]:
			l = n.a.Not()
		case s.isTrue[n.b.Not()]:
			l = n.b.Not()
		default:
			s.choices = append(s.choices, len(s.trail))
			s.assign(n.a.Not(), cause{})
			return
		}
	}
}

func (s *solver) assign(l Lit, why cause) {
	switch {
	case s.isTrue[l] || s.conflict != nil:
	case s.isTrue[l.Not()]:
		s.conflict = append(s.grounds(l, why), l.Not())
	default:
		s.isTrue[l], s.level[l.node()], s.causes[l.node()] = true, int32(len(s.choices)), why
		s.trail = append(s.trail, l)
	}
}

// grounds returns the true literals from which l follows.
func (s *solver) grounds(l Lit, why cause) []Lit {
	if why.nogood == 0 {
		return []Lit{why.a, why.b}
	}
	return slices.DeleteFunc(slices.Clone(s.nogoods[why.nogood]), func(other Lit) bool { return other == l.Not() })
}

func (s *solver) propagate() {
	for ; s.head < len(s.trail) && s.conflict == nil; s.head++ {
		l := s.trail[s.head]
		at := l.node()
		if a := s.nodes[at].atom; a == nil {
			s.gate(at)
		} else {
			s.stale[a.v] = s.stale[a.v] || !s.holds(l)
			if !l.negated() && !s.causes[at].implied && a.lang != nil {
				s.siblings(l, a)
			}
		}
		users := s.users[s.firstUser[at]:s.firstUser[at+1]]
		for _, user := range users {
			s.gate(user)
		}
		for _, number := range s.within[l] {
			s.enforce(number)
		}
		s.left -= int64(2 + len(users))
	}
}

func (s *solver) gate(at int32) {
	out, a, b := Lit(2*at), s.nodes[at].a, s.nodes[at].b
	switch {
	case s.isTrue[a.Not()]:
		s.assign(out.Not(), cause{a: a.Not(), b: True})
	case s.isTrue[b.Not()]:
		s.assign(out.Not(), cause{a: b.Not(), b: True})
	case s.isTrue[a] && s.isTrue[b]:
		s.assign(out, cause{a: a, b: b})
	case s.isTrue[out]:
		s.assign(a, cause{a: out, b: True})
		s.assign(b, cause{a: out, b: True})
	case s.isTrue[out.Not()] && s.isTrue[a]:
		s.assign(b.Not(), cause{a: out.Not(), b: a})
	case s.isTrue[out.Not()] && s.isTrue[b]:
		s.assign(a.Not(), cause{a: out.Not(), b: b})
	}
}

// siblings settles what a true atom's literal prefix says of its variable's other atoms.
func (s *solver) siblings(l Lit, a *atom) {
	prefix, single := a.lang.Single()
	why := cause{a: l, b: True, implied: true}
	s.left -= 3 * int64(len(s.atoms[a.v]))
	for _, at := range s.atoms[a.v] {
		other, lit := s.nodes[at].atom, Lit(2*at)
		switch {
		case single && other.holds(Text(prefix)):
			s.assign(lit, why)
		case single, other.lang != nil && automata.Disjoint(a.lang, other.lang):
			s.assign(lit.Not(), why)
		case other.lang != nil && other.lang.Covers(prefix):
			s.assign(lit, why)
		}
	}
}

func (s *solver) enforce(number int32) {
	nogood, open := s.nogoods[number], False
	for _, l := range nogood {
		s.left--
		if s.isTrue[l] {
			continue
		}
		if s.isTrue[l.Not()] || open != False {
			return
		}
		open = l
	}
	if open == False {
		open = nogood[0]
	}
	s.assign(open.Not(), cause{nogood: number})
}

func (s *solver) settled(v Var, needs []need) []need {
	for _, at := range s.atoms[v] {
		if l := Lit(2 * at); s.isTrue[l] {
			needs = append(needs, need{s.nodes[at].atom, true, l})
		} else if s.isTrue[l.Not()] {
			needs = append(needs, need{s.nodes[at].atom, false, l.Not()})
		}
	}
	return needs
}

// refit gives each stale variable a value that fits, or finds a conflict.
func (s *solver) refit() {
	changed := false
	for v := range Var(len(s.stale)) {
		if !s.stale[v] {
			continue
		}
		s.spare = s.settled(v, s.spare[:0])
		value, conflict := s.pick(s.c.vars[v], s.spare)
		s.conflict = conflict
		if conflict != nil {
			break
		}
		s.set(v, value)
		s.stale[v], changed = false, true
		s.left -= 3 * int64(len(s.atoms[v]))
	}
	if changed {
		s.evaluate()
		s.left -= int64(len(s.nodes))
	}
}

// learn traces a conflict back to one literal of its latest choice, takes back
// what depended on that, and remembers why. It fails if no choice was involved.
func (s *solver) learn() bool {
	var latest int32
	for _, l := range s.conflict {
		latest = max(latest, s.level[l.node()])
	}
	if latest == 0 {
		return false
	}
	var nogood []Lit
	var back int32
	pending, grounds := 0, s.conflict
	for i := len(s.trail) - 1; ; i-- {
		for _, l := range grounds {
			switch at := l.node(); {
			case s.seen[at] || s.level[at] == 0:
			case s.level[at] == latest:
				s.seen[at], pending = true, pending+1
			default:
				s.seen[at], nogood, back = true, append(nogood, l), max(back, s.level[at])
			}
		}
		for !s.seen[s.trail[i].node()] {
			i--
		}
		l := s.trail[i]
		s.seen[l.node()] = false
		pending--
		if pending == 0 {
			nogood = append(nogood, l)
			break
		}
		grounds = s.grounds(l, s.causes[l.node()])
		s.left -= int64(len(grounds))
	}
	s.head = s.choices[back]
	for _, l := range s.trail[s.head:] {
		s.isTrue[l] = false
	}
	s.trail, s.choices, s.conflict = s.trail[:s.head], s.choices[:back], nil
	number := int32(len(s.nogoods))
	s.nogoods = append(s.nogoods, nogood)
	for _, l := range nogood {
		s.seen[l.node()], s.within[l] = false, append(s.within[l], number)
	}
	s.assign(nogood[len(nogood)-1].Not(), cause{nogood: number})
	return true
}
