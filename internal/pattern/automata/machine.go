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
	// Window, unless it is zero, is how many of a string's last bytes settle the outputs.
	Window int

	class [256]uint8
}

const (
	maxMachineStates = 1 << 15
	// Two machines are merged only while the result stays near the size of its
	// members, so that patterns which multiply cost time and not memory.
	growth, slack = 4, 256
	mergeAttempts = 3
	// maxWindowStates bounds the search for a window, which is cubic.
	maxWindowStates = 128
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
		m.Next = slices.Clone(d.next)
		copy(m.Next[int(d.all)*len(d.cuts):], d.row(d.afterOutput()))
	}
	if d.all <= 0 {
		m.Window = d.window()
	}
	return &part{m, []int32{member}, len(d.accept)}
}

// window returns the least k such that any k bytes lead to one state, wherever they
// start. It is zero if there is none, or the automaton is too large to try.
func (d *dfa) window() int {
	states := int32(len(d.accept))
	if states > maxWindowStates || slices.Contains(d.next[len(d.cuts):], 0) {
		return 0
	}
	// After round k, two states have the same leader if any k bytes lead them to one state.
	leaders := make([]int32, states)
	for q := range states {
		leaders[q] = q
	}
	for k := 1; ; k++ {
		next := make([]int32, states)
		for q := int32(1); q < states; q++ {
			next[q] = 1
			for !slices.EqualFunc(d.row(next[q]), d.row(q), func(a, b int32) bool { return leaders[a] == leaders[b] }) {
				next[q]++
			}
		}
		switch {
		case slices.Max(next) == 1:
			return k
		case slices.Equal(next, leaders):
			return 0
		}
		leaders = next
	}
}

// afterOutput returns the state whose row to follow from the one that accepts whatever
// comes. The output has been given by then, so any way on is right.
func (d *dfa) afterOutput() int32 {
	floats := false
	for q := int32(1); int(q) < len(d.accept); q++ {
		floats = floats || (q != d.all && slices.Contains(d.row(q), q))
	}
	if !floats {
		// The first bytes settle it. To start again would give the output at byte after byte.
		return 0
	}
	// Going on as if there had been no output saves a product from remembering each subset of its members.
	way := slices.Index(d.next, d.all) % len(d.cuts)
	like := d.row(1)[way]
	if like == d.all {
		return 1
	}
	return like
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
	if a.Window > 0 && b.Window > 0 {
		m.Window = max(a.Window, b.Window)
	}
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
