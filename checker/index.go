package checker

import (
	"slices"
	"strings"
)

// machine is a deterministic automaton over bytes, laid out for speed.
//
// A state is the offset of its row in next, and the row has one cell for each
// class of bytes, which holds the state that follows. The two cells before a row
// are indexes into lists: what is output on entering the state, and what is
// output if the text ends there.
type machine struct {
	class [256]uint8
	next  []int32
	lists [][]int32
	start int32
	// all is the state that accepts whatever follows, if there is one.
	all int32
}

const (
	// dead is the first state, from which nothing is accepted.
	dead = 2
	// passCell and finalCell are the places of the two cells before a row.
	passCell  = -1
	finalCell = -2
	// slowPath is set in a cell that leads to the dead state, or to one with output
	// on entering. Offsets are even, so the bit is free. It spares most steps a second load.
	slowPath = 1
)

// node is a place in a tree of path segments. All but the root are kept in one
// hash table, by parent and segment, so that a step is one memory access.
type node struct {
	segment string
	// id is zero for a free node, and negative for one without children.
	id, parent int32
	// matchers run on the rest of the id.
	matchers []matcher
	// atoms hold every id that reaches this node.
	atoms []int32
}

// tree is the hash table. Its size is a power of two, and it is never full.
type tree []node

// place returns a child, or the free node where it would be.
func (t tree) place(parent int32, segment string, hash uint32) *node {
	// This is Fibonacci hashing, with linear probing.
	for at := int((uint64(hash) | uint64(parent)<<32) * 0x9E3779B97F4A7C15 >> 33); ; at++ {
		n := &t[at&(len(t)-1)]
		if n.id == 0 || (n.parent == parent && n.segment == segment) {
			return n
		}
	}
}

// firstSegment returns the text up to and with the first slash, and its hash.
func firstSegment(s string) (string, uint32) {
	var hash uint32
	for i := 0; i < len(s); i++ {
		if s[i] == '/' {
			return s[:i+1], hash + 1
		}
		hash = hash*31 + uint32(s[i])
	}
	return s, hash
}

// matcher is a machine, and the atom for which each of its outputs stands.
type matcher struct {
	*machine
	atoms []int32
}

// match is an atom that holds an entity, or for an Open id might.
type match struct {
	atom  int32
	maybe bool
}

func (m match) certainty() certainty {
	if m.maybe {
		return maybe
	}
	return yes
}

// find appends the atoms that hold an id.
func (et *entityType) find(found []match, id string) []match {
	for n := &et.root; n.id != 0; {
		for _, a := range n.atoms {
			found = append(found, match{atom: a})
		}
		for i := range n.matchers {
			found = n.matchers[i].run(found, id)
		}
		if n.id < 0 || id == "" {
			break
		}
		segment, hash := firstSegment(id)
		n, id = et.tree.place(n.id, segment, hash), id[len(segment):]
	}
	return found
}

// run appends the atoms that the machine outputs for a text.
func (m *matcher) run(found []match, s string) []match {
	state, next, class, before := int(m.start), m.next, &m.class, len(found)
	for i := 0; i < len(s); i++ {
		state = int(next[state+int(class[s[i]])])
		if state&slowPath == 0 {
			continue
		}
		state -= slowPath
		if state == dead {
			return found
		}
		for _, out := range m.lists[next[state+passCell]] {
			// A path can enter the same folder name again and again.
			entered := match{atom: m.atoms[out]}
			if !slices.Contains(found[before:], entered) {
				found = append(found, entered)
			}
		}
	}
	for _, out := range m.lists[next[state+finalCell]] {
		found = append(found, match{atom: m.atoms[out]})
	}
	return found
}

// findOpen appends the atoms that hold all or some of the ids with a prefix.
func (et *entityType) findOpen(found []match, prefix string) []match {
	for i := range et.atoms {
		held := et.atoms[i].ids.holds(prefix, true)
		if held != no {
			found = append(found, match{atom: int32(i), maybe: held == maybe})
		}
	}
	return found
}

// language is a set of strings: a literal prefix, then what a machine accepts.
// A state inside the prefix is negative: -n means that n of its bytes are still to come.
type language struct {
	prefix string
	*machine
}

func (l *language) begin() int32 {
	if l.prefix == "" {
		return l.start
	}
	return int32(-len(l.prefix))
}

// step returns the state after one more byte.
func (l *language) step(q int32, b byte) int32 {
	switch {
	case q >= 0:
		return l.next[q+int32(l.class[b])] &^ slowPath
	case l.prefix[len(l.prefix)+int(q)] != b:
		return dead
	case q == -1:
		// That was the last byte of the prefix.
		return l.start
	}
	return q + 1
}

// run returns the state after a text. It stops early where no byte can change the answer.
func (l *language) run(q int32, s string) int32 {
	if q < 0 && strings.HasPrefix(s, l.prefix[len(l.prefix)+int(q):]) {
		q, s = l.start, s[-q:]
	}
	for i := 0; i < len(s) && q != dead && q != l.all; i++ {
		q = l.step(q, s[i])
	}
	return q
}

// accepts says whether the text that led to q is in the set. If it is open,
// more text may follow.
func (l *language) accepts(q int32, open bool) certainty {
	switch {
	case q == l.all:
		return yes
	case open && q != dead:
		return maybe
	case q > 0 && l.next[q+finalCell] != 0:
		return yes
	}
	return no
}

// holds says whether a text is in the set. If it is open, more text may follow.
func (l *language) holds(s string, open bool) certainty { return l.accepts(l.run(l.begin(), s), open) }

// holdsInSomeCase reports whether some ASCII spelling of s is in the set, or
// if s is open, might be.
func (l *language) holdsInSomeCase(s string, open bool) bool {
	// Follow every spelling at once, by keeping the set of states that they lead to.
	const caseBit = 0x20
	var a, b [8]int32
	states, spare := append(a[:0], l.begin()), b[:0]
	for i := 0; i < len(s) && len(states) > 0; i++ {
		spellings := [2]byte{s[i], s[i]}
		lower := s[i] | caseBit
		if 'a' <= lower && lower <= 'z' {
			spellings[1] ^= caseBit
		}
		spare = spare[:0]
		for _, q := range states {
			for _, c := range spellings {
				to := l.step(q, c)
				if to != dead && !slices.Contains(spare, to) {
					spare = append(spare, to)
				}
			}
		}
		states, spare = spare, states
	}
	return slices.ContainsFunc(states, func(q int32) bool { return l.accepts(q, open) != no })
}
