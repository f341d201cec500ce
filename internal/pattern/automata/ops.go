package automata

import (
	"slices"
	"strings"
)

// Intersect returns the strings that are in both languages.
func Intersect(a, b *Lang) (*Lang, error) {
	if len(a.prefix) < len(b.prefix) {
		a, b = b, a
	}
	return restrict(a, b, true)
}

// Minus returns the strings of a that are not in b.
func Minus(a, b *Lang) (*Lang, error) { return restrict(a, b, false) }

// restrict keeps the strings of a whose membership of b is as wanted.
func restrict(a, b *Lang, want bool) (*Lang, error) {
	keepIf := func(keep bool) (*Lang, error) {
		if keep {
			return a, nil
		}
		return nothing, nil
	}
	if s, ok := a.Single(); ok {
		return keepIf(b.Matches(s) == want)
	}
	if q := b.Run(b.Start(), a.prefix); q == 0 || b.Certain(q) || a == nothing {
		return keepIf((q != 0) == want)
	}
	rest := b.After(a.prefix)
	if want && a.rest.all == 1 {
		return rest.Prepend(a.prefix), nil
	}
	rest, err := product(a.After(a.prefix), rest, func(x, y bool) bool { return x && y == want })
	if err != nil {
		return nil, err
	}
	return rest.Prepend(a.prefix), nil
}

// Union returns the strings that are in either language.
func Union(a, b *Lang) (*Lang, error) {
	switch {
	case a == nothing || b.Covers(a.prefix):
		return b, nil
	case b == nothing || a.Covers(b.prefix):
		return a, nil
	}
	n := 0
	for n < len(a.prefix) && n < len(b.prefix) && a.prefix[n] == b.prefix[n] {
		n++
	}
	shared := a.prefix[:n]
	rest, err := product(a.After(shared), b.After(shared), func(x, y bool) bool { return x || y })
	if err != nil {
		return nil, err
	}
	return rest.Prepend(shared), nil
}

// Complement returns the strings that are not in the language.
func Complement(l *Lang) *Lang {
	if l == nothing {
		return anything
	}
	whole := l.whole()
	// Flipping keeps an automaton minimal; only the dead state has to move to 0.
	n := int32(len(whole.accept))
	number := func(q int32) int32 {
		if q == whole.all {
			return 0
		}
		return q + 1
	}
	d := &dfa{alphabet: whole.alphabet, next: make([]int32, len(whole.cuts)), accept: []bool{false}}
	for q := range n {
		d.accept = append(d.accept, !whole.accept[q])
		for _, to := range whole.row(q) {
			d.next = append(d.next, number(to))
		}
	}
	return rooted(d, number(1))
}

// whole returns the automaton of the language with its prefix spelt out.
func (l *Lang) whole() *dfa {
	if l.prefix == "" {
		return l.rest
	}
	var cuts cutSet
	l.addCuts(&cuts)
	size := int32(len(l.prefix))
	number := func(q State) int32 {
		switch {
		case q < 0:
			return int32(q) + size + 1
		case q == 0:
			return 0
		}
		return int32(q) + size
	}
	d := &dfa{alphabet: cuts.alphabet(), all: -1, accept: []bool{false}}
	d.next = make([]int32, len(d.cuts), len(d.cuts)*(len(l.rest.accept)+len(l.prefix)))
	for q := l.Start(); int(q) < len(l.rest.accept); q++ {
		if q == 0 {
			continue
		}
		if l.Certain(q) {
			d.all = number(q)
		}
		d.accept = append(d.accept, l.Accepts(q))
		for _, b := range d.cuts {
			d.next = append(d.next, number(l.Step(q, b)))
		}
	}
	return d
}

// product runs two automata side by side. keep(false, false) must be false.
func product(a, b *Lang, keep func(x, y bool) bool) (*Lang, error) {
	var cuts cutSet
	a.addCuts(&cuts)
	b.addCuts(&cuts)
	d := &dfa{alphabet: cuts.alphabet()}
	states := newPairs(16)
	states.number(0, 0)
	start := states.number(int32(a.Start()), int32(b.Start()))
	needsA, needsB := !keep(false, true), !keep(true, false)
	for i := 0; i < len(states.list); i++ {
		if i > MaxStates {
			return nil, ErrBudget
		}
		p, q := State(states.list[i][0]), State(states.list[i][1])
		d.accept = append(d.accept, keep(a.Accepts(p), b.Accepts(q)))
		for _, c := range d.cuts {
			x, y := a.Step(p, c), b.Step(q, c)
			if (x == 0 && needsA) || (y == 0 && needsB) {
				x, y = 0, 0
			}
			d.next = append(d.next, states.number(int32(x), int32(y)))
		}
	}
	return minimise(d, start)
}

// Subset reports whether each string of a that is in domain is also in b.
func Subset(a, b, domain *Lang) (bool, error) {
	if a == b || (a.prefix == b.prefix && a.rest == b.rest) || b.Covers(a.prefix) {
		return true, nil
	}
	// The domain multiplies the states, and seldom changes a yes.
	if _, found, err := Difference(a, b, anything); err != nil || !found {
		return err == nil, err
	}
	_, found, err := Difference(a, b, domain)
	return err == nil && !found, err
}

// Witness returns a shortest string that is in both l and domain, made of
// letters where it has the choice.
func (l *Lang) Witness(domain *Lang) (string, bool) {
	// The search is over the pairs of two automata that were each within budget.
	s, found, _ := search(l, nothing, domain, int(^uint(0)>>1))
	return s, found
}

// Difference returns a shortest string that is in a and domain but not in b.
func Difference(a, b, domain *Lang) (string, bool, error) {
	return search(a, b, domain, MaxStates)
}

func search(a, b, domain *Lang, budget int) (string, bool, error) {
	type visit struct {
		at   [3]State
		from int32
		by   byte
	}
	first := [3]State{a.Run(a.Start(), a.prefix), b.Run(b.Start(), a.prefix), domain.Run(domain.Start(), a.prefix)}
	hopeless := func(at [3]State) bool { return at[0] == 0 || at[2] == 0 || b.Certain(at[1]) }
	found := func(at [3]State) bool { return a.Accepts(at[0]) && !b.Accepts(at[1]) && domain.Accepts(at[2]) }
	if hopeless(first) {
		return "", false, nil
	}
	if found(first) {
		return a.prefix, true, nil
	}
	var cuts cutSet
	cuts.addCuts(a.rest.cuts)
	b.addCuts(&cuts)
	domain.addCuts(&cuts)
	letters := cuts.samples()
	queue := append(make([]visit, 0, 8), visit{at: first})
	seen := map[[3]State]bool{first: true}
	for i := 0; i < len(queue); i++ {
		if i > budget {
			return "", false, ErrBudget
		}
		from := queue[i].at
		for _, c := range letters {
			at := [3]State{a.Step(from[0], c), b.Step(from[1], c), domain.Step(from[2], c)}
			if hopeless(at) || seen[at] {
				continue
			}
			if found(at) {
				text := []byte{c}
				for j := int32(i); j > 0; j = queue[j].from {
					text = append(text, queue[j].by)
				}
				slices.Reverse(text)
				return a.prefix + string(text), true, nil
			}
			seen[at] = true
			queue = append(queue, visit{at, int32(i), c})
		}
	}
	return "", false, nil
}

const readable = "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_-./@+=,:~!#$%&()*;<>?[]^{|} "

// samples returns one byte of each range, the most readable first.
func (c *cutSet) samples() []byte {
	a := c.alphabet()
	var taken [256]bool
	out := make([]byte, 0, len(a.cuts))
	for _, b := range []byte(readable) {
		if class := a.class[b]; !taken[class] {
			taken[class] = true
			out = append(out, b)
		}
	}
	for class := range a.cuts {
		if !taken[class] {
			out = append(out, a.last(class))
		}
	}
	return out
}

// Samples returns one byte of each range between the given cuts, the most
// readable first.
func Samples(cuts ...[]byte) []byte {
	var all cutSet
	for _, c := range cuts {
		all.addCuts(c)
	}
	return all.samples()
}

// Disjoint reports whether the prefixes alone show that a and b share no string.
func Disjoint(a, b *Lang) bool {
	return !strings.HasPrefix(a.prefix, b.prefix) && !strings.HasPrefix(b.prefix, a.prefix)
}

// pairs numbers pairs of states in the order in which they are first seen. It
// is several times faster than a map, and products spend their time here.
type pairs struct {
	list  [][2]int32
	slots []int32
}

func newPairs(expected int) *pairs {
	size := 16
	for size < 2*expected {
		size *= 2
	}
	return &pairs{list: make([][2]int32, 0, expected), slots: make([]int32, size)}
}

func (p *pairs) slot(pair [2]int32) *int32 {
	h := (uint64(uint32(pair[0]))<<32 | uint64(uint32(pair[1]))) * 0x9E3779B97F4A7C15
	for at := int(h >> 36); ; at++ {
		if s := &p.slots[at&(len(p.slots)-1)]; *s == 0 || p.list[*s-1] == pair {
			return s
		}
	}
}

func (p *pairs) number(x, y int32) int32 {
	s := p.slot([2]int32{x, y})
	if *s != 0 {
		return *s - 1
	}
	p.list = append(p.list, [2]int32{x, y})
	*s = int32(len(p.list))
	if 2*len(p.list) > len(p.slots) {
		p.slots = make([]int32, 4*len(p.slots))
		for i, pair := range p.list {
			*p.slot(pair) = int32(i + 1)
		}
	}
	return int32(len(p.list) - 1)
}
