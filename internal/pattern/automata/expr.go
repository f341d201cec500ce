package automata

import (
	"cmp"
	"encoding/binary"
	"slices"
	"unicode/utf8"
)

// Expr is a regular expression. It adds its states to an automaton between
// two given states, with no edge into the first or out of the second.
type Expr func(n *nfa, from, to int32)

// ByteRange and RuneRange include both ends.
type (
	// ByteRange is a range of bytes.
	ByteRange struct{ Lo, Hi byte }
	// RuneRange is a range of characters.
	RuneRange struct{ Lo, Hi rune }
)

type edge struct {
	ByteRange
	to int32
}

type nfa struct {
	edges [][]edge
	free  [][]int32 // moves that read nothing
	cuts  cutSet
}

func (n *nfa) add() int32 {
	n.edges, n.free = append(n.edges, nil), append(n.free, nil)
	return int32(len(n.edges) - 1)
}

// Text matches exactly s.
func Text(s string) Expr {
	parts := make([]Expr, len(s))
	for i := range len(s) {
		parts[i] = Bytes(ByteRange{s[i], s[i]})
	}
	return Seq(parts...)
}

// Bytes matches one byte from any of the ranges.
func Bytes(ranges ...ByteRange) Expr {
	return func(n *nfa, from, to int32) {
		for _, r := range ranges {
			n.cuts.addRange(r.Lo, r.Hi)
			n.edges[from] = append(n.edges[from], edge{r, to})
		}
	}
}

// Except matches one byte that is not in the given ASCII text.
func Except(excluded string) Expr {
	var ranges []ByteRange
	lo := 0
	for _, b := range slices.Sorted(slices.Values([]byte(excluded))) {
		if int(b) > lo {
			ranges = append(ranges, ByteRange{byte(lo), b - 1})
		}
		lo = int(b) + 1
	}
	return Bytes(append(ranges, ByteRange{byte(lo), 255})...)
}

// AnyText matches every string.
func AnyText() Expr { return Star(Except("")) }

// Seq matches its parts one after another.
func Seq(parts ...Expr) Expr {
	return func(n *nfa, from, to int32) {
		for _, part := range parts {
			next := n.add()
			part(n, from, next)
			from = next
		}
		n.free[from] = append(n.free[from], to)
	}
}

// Alt matches any one of its parts.
func Alt(parts ...Expr) Expr {
	return func(n *nfa, from, to int32) {
		for _, part := range parts {
			part(n, from, to)
		}
	}
}

// Star matches e any number of times.
func Star(e Expr) Expr {
	return func(n *nfa, from, to int32) {
		in, out := n.add(), n.add()
		e(n, in, out)
		n.free[from] = append(n.free[from], in, to)
		n.free[out] = append(n.free[out], in, to)
	}
}

// Of matches the strings of a language.
func Of(l *Lang) Expr {
	d := l.rest
	return Seq(Text(l.prefix), func(n *nfa, from, to int32) {
		base := int32(len(n.edges))
		for range d.accept {
			n.add()
		}
		n.free[from] = append(n.free[from], base+1)
		for q := int32(1); int(q) < len(d.accept); q++ {
			for c, target := range d.row(q) {
				if target != 0 {
					Bytes(ByteRange{d.cuts[c], d.last(c)})(n, base+q, base+target)
				}
			}
			if d.accept[q] {
				n.free[base+q] = append(n.free[base+q], to)
			}
		}
	})
}

// Runes matches the UTF-8 of one character that is in the ranges or, if negate
// is set, of one that is not.
func Runes(negate bool, ranges ...RuneRange) Expr {
	if negate {
		ranges = InvertRunes(ranges)
	}
	var parts []Expr
	// Within each of these stretches, all characters are encoded at one length.
	for _, stretch := range []RuneRange{{0, 0x7F}, {0x80, 0x7FF}, {0x800, 0xD7FF}, {0xE000, 0xFFFF}, {0x10000, utf8.MaxRune}} {
		for _, r := range ranges {
			if lo, hi := max(r.Lo, stretch.Lo), min(r.Hi, stretch.Hi); lo <= hi {
				parts = append(parts, between([]byte(string(lo)), []byte(string(hi))))
			}
		}
	}
	return Alt(parts...)
}

// InvertRunes returns the characters that are in none of the ranges.
func InvertRunes(ranges []RuneRange) []RuneRange {
	var out []RuneRange
	var lo rune
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b RuneRange) int { return cmp.Compare(a.Lo, b.Lo) }) {
		if r.Lo > lo {
			out = append(out, RuneRange{lo, r.Lo - 1})
		}
		lo = max(lo, r.Hi+1)
	}
	return append(out, RuneRange{lo, utf8.MaxRune})
}

// between matches the encodings from lo to hi, which have the same length.
func between(lo, hi []byte) Expr {
	if len(lo) == 1 {
		return Bytes(ByteRange{lo[0], hi[0]})
	}
	lead := func(a, b byte, from, to []byte) Expr { return Seq(Bytes(ByteRange{a, b}), between(from, to)) }
	if lo[0] == hi[0] {
		return lead(lo[0], lo[0], lo[1:], hi[1:])
	}
	bottom, top := slices.Repeat([]byte{0x80}, len(lo)-1), slices.Repeat([]byte{0xBF}, len(lo)-1)
	if slices.Equal(lo[1:], bottom) && slices.Equal(hi[1:], top) {
		return lead(lo[0], hi[0], bottom, top)
	}
	parts := []Expr{lead(lo[0], lo[0], lo[1:], top), lead(hi[0], hi[0], bottom, hi[1:])}
	if lo[0]+1 < hi[0] {
		parts = append(parts, lead(lo[0]+1, hi[0]-1, bottom, top))
	}
	return Alt(parts...)
}

// absorbing marks the states from which every string is accepted by a final
// [AnyText]. Beside one of these, the rest of a set makes no difference.
func (n *nfa) absorbing(final int32) []bool {
	marks := make([]bool, len(n.edges))
	for q, edges := range n.edges {
		if len(edges) != 1 || edges[0].ByteRange != (ByteRange{0, 255}) || !slices.Contains(n.free[edges[0].to], int32(q)) {
			continue
		}
		at := n.free[edges[0].to][1]
		for len(n.free[at]) == 1 {
			at = n.free[at][0]
		}
		marks[q] = at == final
	}
	return marks
}

// Build turns an expression into a language.
func Build(e Expr) (*Lang, error) {
	n := &nfa{}
	first, final := n.add(), n.add()
	e(n, first, final)

	d := &dfa{alphabet: n.cuts.alphabet()}
	sets, numbers := [][]int32{nil}, map[string]int32{"": 0}
	seen, round, work := make([]int, len(n.edges)), 0, 0
	var set []int32
	var key []byte
	absorbing := n.absorbing(final)
	// number closes a set under free moves, keeping the states that matter.
	number := func(stack []int32) int32 {
		round++
		set, key = set[:0], key[:0]
		for len(stack) > 0 {
			q := stack[len(stack)-1]
			stack = stack[:len(stack)-1]
			work++
			if seen[q] != round {
				seen[q] = round
				stack = append(stack, n.free[q]...)
				if q == final || len(n.edges[q]) > 0 {
					set = append(set, q)
				}
			}
		}
		if i := slices.IndexFunc(set, func(q int32) bool { return absorbing[q] }); i >= 0 {
			set = append(set[:0], set[i], final)
		}
		slices.Sort(set)
		for _, q := range set {
			key = binary.AppendUvarint(key, uint64(q))
		}
		id, known := numbers[string(key)]
		if !known {
			id = int32(len(sets))
			numbers[string(key)] = id
			sets = append(sets, slices.Clone(set))
		}
		return id
	}
	start := number([]int32{first})
	targets := make([][]int32, len(d.cuts))
	for i := 0; i < len(sets); i++ {
		if len(sets) > MaxStates || work > maxWork/3 {
			return nil, ErrBudget
		}
		for c := range targets {
			targets[c] = targets[c][:0]
		}
		for _, q := range sets[i] {
			for _, e := range n.edges[q] {
				for c := int(d.class[e.Lo]); c <= int(d.class[e.Hi]); c++ {
					targets[c] = append(targets[c], e.to)
				}
			}
		}
		d.accept = append(d.accept, slices.Contains(sets[i], final))
		// Most ranges lead where the first does; the closure is the costly part.
		usual := number(slices.Clone(targets[0]))
		d.next = append(d.next, usual)
		for _, to := range targets[1:] {
			if slices.Equal(to, targets[0]) {
				d.next = append(d.next, usual)
			} else {
				d.next = append(d.next, number(to))
			}
		}
	}
	return minimise(d, start)
}

// MustBuild is [Build] for expressions written in the program.
func MustBuild(e Expr) *Lang {
	l, err := Build(e)
	if err != nil {
		panic(err)
	}
	return l
}
