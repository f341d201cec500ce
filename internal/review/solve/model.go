package solve

import "slices"

// Model is a value for each variable of a formula.
type Model struct {
	c *Circuit
	// nodes holds the formula's own nodes, each after those it is made of.
	nodes []node
	goal  Lit
	truth []bool
	// atoms and values are by variable.
	atoms  [][]int32
	values []Value
	// needs holds what the solver had settled about each variable.
	needs [][]need
}

func (c *Circuit) newModel(goal Lit) *Model {
	m := &Model{c: c, nodes: make([]node, 1, 64), atoms: make([][]int32, len(c.vars)), values: make([]Value, len(c.vars))}
	c.local = append(c.local, make([]int32, len(c.nodes)-len(c.local))...)
	var visited []int32
	var visit func(l Lit) Lit
	visit = func(l Lit) Lit {
		if at := l.node(); at != 0 && c.local[at] == 0 {
			n := c.nodes[at]
			if n.atom == nil {
				n.a, n.b = visit(n.a), visit(n.b)
			} else {
				m.atoms[n.atom.v] = append(m.atoms[n.atom.v], int32(len(m.nodes)))
			}
			c.local[at], m.nodes, visited = int32(len(m.nodes)), append(m.nodes, n), append(visited, at)
		}
		return Lit(2*c.local[l.node()]) | l&1
	}
	m.goal = visit(goal)
	for _, at := range visited {
		c.local[at] = 0
	}
	m.truth = make([]bool, len(m.nodes))
	return m
}

func (m *Model) holds(l Lit) bool { return m.truth[l.node()] != l.negated() }

func (m *Model) set(v Var, value Value) {
	m.values[v] = value
	for _, at := range m.atoms[v] {
		m.truth[at] = m.nodes[at].atom.holds(value)
	}
}

func (m *Model) evaluate() {
	for at := 1; at < len(m.nodes); at++ {
		if n := &m.nodes[at]; n.atom == nil {
			m.truth[at] = m.holds(n.a) && m.holds(n.b)
		}
	}
}

// Get returns a variable's value. One that the formula does not mention has
// none until [Model.Try] gives it one.
func (m *Model) Get(v Var) Value {
	if int(v) >= len(m.values) {
		return Value{}
	}
	return m.values[v]
}

// Present returns the variables that have a value.
func (m *Model) Present() []Var {
	var vars []Var
	for v := range m.values {
		if m.values[v].Present {
			vars = append(vars, Var(v))
		}
	}
	return vars
}

// Chosen says that some variables are in all the languages that the solver chose for them.
func (m *Model) Chosen(vars ...Var) Lit {
	all := True
	for _, v := range vars {
		if int(v) >= len(m.needs) {
			continue
		}
		for _, n := range m.needs[v] {
			if n.want && n.atom.lang != nil {
				all = m.c.and(all, m.c.In(v, n.atom.lang))
			}
		}
	}
	return all
}

// Change is a new value for a variable.
type Change struct {
	Var   Var
	Value Value
}

// Try makes some changes if the formula still holds after them.
func (m *Model) Try(changes ...Change) bool {
	for len(m.values) < len(m.c.vars) {
		m.values, m.atoms, m.needs = append(m.values, Value{}), append(m.atoms, nil), append(m.needs, nil)
	}
	for _, ch := range changes {
		if v := m.c.vars[ch.Var]; (ch.Value.Present && !v.domain.Matches(ch.Value.Text)) || (!ch.Value.Present && !v.optional) {
			return false
		}
	}
	if !slices.ContainsFunc(changes, func(ch Change) bool { return m.values[ch.Var] != ch.Value }) {
		return true
	}
	var before []Change
	for _, ch := range changes {
		before = append(before, Change{ch.Var, m.values[ch.Var]})
		m.set(ch.Var, ch.Value)
	}
	m.evaluate()
	if m.holds(m.goal) {
		return true
	}
	for _, ch := range slices.Backward(before) {
		m.set(ch.Var, ch.Value)
	}
	return false
}

// Pinned reports whether the solver chose a language of one string for a variable.
func (m *Model) Pinned(v Var) bool {
	return int(v) < len(m.needs) && slices.ContainsFunc(m.needs[v], func(n need) bool {
		if !n.want || n.atom.lang == nil {
			return false
		}
		_, single := n.atom.lang.Single()
		return single
	})
}

// Near is a quick test of whether a value is worth a [Model.Try]: it is in each
// language that the solver chose for the variable.
func (m *Model) Near(v Var, text string) bool {
	return int(v) >= len(m.needs) || !slices.ContainsFunc(m.needs[v], func(n need) bool { return n.want && !n.atom.holds(Text(text)) })
}
