package automata

import "slices"

// Machine is an automaton with outputs. State 0 is dead and state 1 the start.
type Machine struct {
	// Cuts holds the first byte of each range; Next has a row for each state
	// and a column for each range.
	Cuts []byte
	Next []int32
	// Pass holds the outputs given on entering each state, and Final those
	// given if the string ends there.
	Pass, Final [][]int32

	class [256]uint8
}

const (
	maxMachineStates = 1 << 15
	// Two machines are merged only while the result stays near the size of its
	// members, so that patterns which multiply cost time and not memory.
	growth, slack = 4, 256
	mergeAttempts = 3
)

// part is a machine for some of the languages at one node.
type part struct {
	*Machine
	members []int32
	weight  int
}

func newPart(l *Lang, member int32) *part {
	d := l.whole()
	m := &Machine{Cuts: d.cuts, class: d.class, Next: d.next}
	m.Pass, m.Final = make([][]int32, len(d.accept)), make([][]int32, len(d.accept))
	only := []int32{0}
	for q, accepts := range d.accept {
		if int32(q) == d.all {
			m.Pass[q] = only
		} else if accepts {
			m.Final[q] = only
		}
	}
	if d.all > 0 {
		// Once the output is given, any way on is right. Going on as if it had
		// not been saves a product from remembering each subset of its members.
		way := slices.Index(d.next, d.all) % len(d.cuts)
		like := d.row(1)[way]
		if like == d.all {
			like = 1
		}
		m.Next = slices.Clone(d.next)
		copy(m.Next[int(d.all)*len(d.cuts):], d.row(like))
	}
	return &part{m, []int32{member}, len(d.accept)}
}

func mergeAll(parts []*part) []*part {
	if len(parts) < 2 {
		return parts
	}
	out := slices.Clone(mergeAll(parts[:len(parts)/2]))
	left := len(out)
	for _, p := range mergeAll(parts[len(parts)/2:]) {
		placed := false
		for i := left - 1; i >= max(0, left-mergeAttempts) && !placed; i-- {
			if merged := merge(out[i], p); merged != nil {
				out[i], placed = merged, true
			}
		}
		if !placed {
			out = append(out, p)
		}
	}
	return out
}

// merge returns one machine that does the work of two, or nil if it is too big.
func merge(a, b *part) *part {
	size := len(a.Pass) + len(b.Pass)
	if size > maxMachineStates {
		return nil
	}
	weight := a.weight + b.weight
	limit := min(growth*weight+slack, maxMachineStates)
	var cuts cutSet
	cuts.addCuts(a.Cuts)
	cuts.addCuts(b.Cuts)
	letters := cuts.alphabet()
	m := &Machine{Cuts: letters.cuts, class: letters.class, Next: make([]int32, 0, size*len(letters.cuts))}
	m.Pass, m.Final = make([][]int32, 0, size), make([][]int32, 0, size)
	join := func(x, y []int32) []int32 {
		x = slices.Clip(x)
		for _, out := range y {
			x = append(x, out+int32(len(a.members)))
		}
		return x
	}
	states := newPairs(size)
	states.number(0, 0)
	states.number(1, 1)
	for i := 0; i < len(states.list); i++ {
		if len(states.list) > limit {
			return nil
		}
		p, q := states.list[i][0], states.list[i][1]
		m.Pass, m.Final = append(m.Pass, join(a.Pass[p], b.Pass[q])), append(m.Final, join(a.Final[p], b.Final[q]))
		rowA, rowB := a.Next[int(p)*len(a.Cuts):], b.Next[int(q)*len(b.Cuts):]
		last, number := [2]int32{}, int32(0)
		for _, c := range m.Cuts {
			if to := [2]int32{rowA[a.class[c]], rowB[b.class[c]]}; to != last {
				last, number = to, states.number(to[0], to[1])
			}
			m.Next = append(m.Next, number)
		}
	}
	return &part{m, slices.Concat(a.members, b.members), weight}
}
