package solve

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// need says that a variable must, or must not, satisfy an atom.
type need struct {
	atom *atom
	want bool
	lit  Lit
}

func (n need) met(v Value) bool { return n.atom.holds(v) == n.want }

const (
	// A conflict of up to this many needs is worth making smaller.
	maxShrunk = 12
	// stateCost is what a state of a product costs, for its memory.
	stateCost = 200
)

// pick returns a shortest value that meets all the needs, or else the literals
// of some that no value meets. It starts with none of them, and adds only those
// that its last answer failed.
func (s *solver) pick(v variable, needs []need) (Value, []Lit) {
	var active []need
	var among, longest *need
	for i := range needs {
		switch n := &needs[i]; {
		case !n.want:
		case n.atom.lang == nil:
			if among == nil || len(n.atom.set) < len(among.atom.set) {
				among = n
			}
		case longest == nil || len(n.atom.lang.Prefix()) > len(longest.atom.lang.Prefix()):
			longest = n
		}
	}
	switch {
	case among != nil:
		return s.pickAmong(v, among, longest, needs)
	case longest != nil:
		active = append(active, *longest)
	case v.optional:
		return Value{}, nil
	}
	for {
		text, found := s.search(v.domain, active)
		if !found {
			return Value{}, s.shrink(v, active)
		}
		s.left -= 3 * int64(len(needs))
		i := slices.IndexFunc(needs, func(n need) bool { return !n.met(Text(text)) })
		if i < 0 {
			return Text(text), nil
		}
		failed := needs[i]
		if failed.atom.lang == nil {
			failed.atom = &atom{lang: automata.Literal(text)}
		}
		active = append(active, failed)
	}
}

func (s *solver) pickAmong(v variable, among, longest *need, needs []need) (Value, []Lit) {
	conflict, prefix := []Lit{among.lit}, ""
	if longest != nil {
		conflict, prefix = append(conflict, longest.lit), longest.atom.lang.Prefix()
	}
	var blamed []need
	from, _ := slices.BinarySearch(among.atom.set, prefix)
	for _, text := range among.atom.set[from:] {
		s.left -= 10 * int64(1+len(blamed))
		if !strings.HasPrefix(text, prefix) || s.left < 0 {
			break
		}
		fails := func(n need) bool { return !n.met(Text(text)) }
		if slices.ContainsFunc(blamed, fails) || !v.domain.Matches(text) {
			continue
		}
		i := slices.IndexFunc(needs, fails)
		if i < 0 {
			return Text(text), nil
		}
		blamed, conflict = append(blamed, needs[i]), append(conflict, needs[i].lit)
	}
	return Value{}, conflict
}

// shrink drops from a conflict the needs that it does not depend on, so that
// what is learnt from it holds more widely.
func (s *solver) shrink(v variable, active []need) []Lit {
	// The last one added is needed, as the others had an answer.
	for i := len(active) - 2; i >= 0 && len(active) <= maxShrunk; i-- {
		rest := slices.Delete(slices.Clone(active), i, i+1)
		if v.optional && !slices.ContainsFunc(rest, func(n need) bool { return n.want }) {
			continue
		}
		if _, found := s.search(v.domain, rest); !found {
			active = rest
		}
	}
	conflict := []Lit{True}
	for _, n := range active {
		conflict = append(conflict, n.lit)
	}
	return conflict
}

// product runs some automata side by side.
type product struct {
	langs []*automata.Lang
	wants []bool
}

func (p *product) hopeless(states []automata.State) bool {
	for i, q := range states {
		if (p.wants[i] && q == 0) || (!p.wants[i] && p.langs[i].Certain(q)) {
			return true
		}
	}
	return false
}

func (p *product) accepts(states []automata.State) bool {
	for i, q := range states {
		if p.langs[i].Accepts(q) != p.wants[i] {
			return false
		}
	}
	return true
}

// search returns a shortest string of the domain that meets some needs.
func (s *solver) search(domain *automata.Lang, needs []need) (string, bool) {
	p, prefix := product{[]*automata.Lang{domain}, []bool{true}}, domain.Prefix()
	for _, n := range needs {
		p.langs, p.wants = append(p.langs, n.atom.lang), append(p.wants, n.want)
		if n.want && len(n.atom.lang.Prefix()) > len(prefix) {
			prefix = n.atom.lang.Prefix()
		}
	}
	width := len(p.langs)
	states, next := make([]automata.State, width, 16*width), make([]automata.State, width)
	for i, l := range p.langs {
		states[i] = l.Run(l.Start(), prefix)
	}
	if p.hopeless(states) || p.accepts(states) {
		return prefix, p.accepts(states)
	}
	type edge struct {
		from int32
		by   byte
	}
	edges, seen := []edge{{}}, map[string]bool{}
	var cuts [][]byte
	var key []byte
	for at := 0; at < len(edges) && s.left >= 0; at++ {
		from := states[at*width:][:width]
		cuts = cuts[:0]
		for i, q := range from {
			if q != 0 {
				cuts = append(cuts, p.langs[i].Cuts(q))
			}
		}
		letters := automata.Samples(cuts...)
		s.left -= stateCost + int64(len(letters)*width)
		for _, b := range letters {
			key = key[:0]
			for i, q := range from {
				next[i] = p.langs[i].Step(q, b)
				key = binary.AppendVarint(key, int64(next[i]))
			}
			if p.hopeless(next) || seen[string(key)] {
				continue
			}
			if p.accepts(next) {
				text := []byte{b}
				for j := int32(at); j > 0; j = edges[j].from {
					text = append(text, edges[j].by)
				}
				slices.Reverse(text)
				return prefix + string(text), true
			}
			seen[string(key)], states, edges = true, append(states, next...), append(edges, edge{int32(at), b})
			s.left -= stateCost
		}
	}
	return "", false
}
