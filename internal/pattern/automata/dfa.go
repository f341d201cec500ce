package automata

import (
	"encoding/binary"
	"slices"
	"sync"
)

// dfa is a minimal automaton in canonical form: state 0 is dead, state 1 is
// the start, and the others are numbered in breadth-first order.
type dfa struct {
	alphabet
	next   []int32
	accept []bool
	// all is the state that accepts whatever follows, or -1.
	all int32

	once sync.Once
	key  string

	lowerOnce sync.Once
	lower     bool
}

// alphabet splits the bytes into ranges that an automaton treats alike.
type alphabet struct {
	cuts  []byte // the first byte of each range
	class [256]uint8
}

// cutSet marks the bytes at which a range starts.
type cutSet [257]bool

func (c *cutSet) addRange(lo, hi byte) { c[lo], c[int(hi)+1] = true, true }

func (c *cutSet) addCuts(cuts []byte) {
	for _, b := range cuts {
		c[b] = true
	}
}

func (c *cutSet) alphabet() alphabet {
	a := alphabet{cuts: make([]byte, 1, 16)}
	for b := 1; b < 256; b++ {
		if c[b] {
			a.cuts = append(a.cuts, byte(b))
		}
		a.class[b] = uint8(len(a.cuts) - 1)
	}
	return a
}

func (d *dfa) step(q int32, b byte) int32 {
	return d.next[int(q)*len(d.cuts)+int(d.class[b])]
}

func (d *dfa) row(q int32) []int32 {
	return d.next[int(q)*len(d.cuts):][:len(d.cuts)]
}

// identity is equal for two automata exactly when their languages are.
func (d *dfa) identity() string {
	d.once.Do(func() {
		key := append([]byte{byte(len(d.cuts) - 1)}, d.cuts...)
		for q, accepts := range d.accept {
			if accepts {
				key = append(key, 1)
			} else {
				key = append(key, 0)
			}
			for _, to := range d.row(int32(q)) {
				key = binary.AppendUvarint(key, uint64(to))
			}
		}
		d.key = string(key)
	})
	return d.key
}

// minimise merges equivalent states by refining a partition until it is
// stable. State 0 of d must be dead.
func minimise(d *dfa, start int32) (*Lang, error) {
	n, width := len(d.accept), len(d.cuts)
	block, fresh := d.distances(), make([]int32, n)
	same := func(p, q int32) bool {
		if block[p] != block[q] {
			return false
		}
		other := d.row(q)
		for c, to := range d.row(p) {
			if block[to] != block[other[c]] {
				return false
			}
		}
		return true
	}
	size := 4
	for size < 2*n {
		size *= 2
	}
	slots := make([]int32, size)
	var leaders []int32
	for count, work := int(slices.Max(block))+1, 0; ; count = len(leaders) {
		work += n * width
		if work > maxWork {
			return nil, ErrBudget
		}
		clear(slots)
		leaders = leaders[:0]
		for q := range int32(n) {
			h := uint64(block[q])
			for _, to := range d.row(q) {
				h = (h ^ uint64(block[to])) * 0x9E3779B97F4A7C15
				h ^= h >> 29
			}
			at := int(h>>32) & (size - 1)
			for slots[at] != 0 && !same(leaders[slots[at]-1], q) {
				at = (at + 1) & (size - 1)
			}
			if slots[at] == 0 {
				leaders = append(leaders, q)
				slots[at] = int32(len(leaders))
			}
			fresh[q] = slots[at] - 1
		}
		block, fresh = fresh, block
		if len(leaders) == count {
			break
		}
	}
	merged := &dfa{alphabet: d.alphabet, next: make([]int32, 0, len(leaders)*width)}
	for _, q := range leaders {
		merged.accept = append(merged.accept, d.accept[q])
		for _, to := range d.row(q) {
			merged.next = append(merged.next, block[to])
		}
	}
	return rooted(merged, block[start]), nil
}

// distances returns, for each state, one more than the length of the shortest
// string that it accepts, or zero if there is none. As a first partition it
// tells a long chain of states apart at once, and not one in each round.
func (d *dfa) distances() []int32 {
	type source struct{ state, next int32 }
	first, sources := make([]int32, len(d.accept)), make([]source, 1, 4*len(d.accept))
	distance, queue := make([]int32, len(d.accept)), make([]int32, 0, len(d.accept))
	for q := range int32(len(d.accept)) {
		for _, to := range d.row(q) {
			if to != 0 && (first[to] == 0 || sources[first[to]].state != q) {
				sources = append(sources, source{q, first[to]})
				first[to] = int32(len(sources) - 1)
			}
		}
		if d.accept[q] {
			distance[q], queue = 1, append(queue, q)
		}
	}
	for i := 0; i < len(queue); i++ {
		for at := first[queue[i]]; at != 0; at = sources[at].next {
			if q := sources[at].state; distance[q] == 0 {
				distance[q], queue = distance[queue[i]]+1, append(queue, q)
			}
		}
	}
	return distance
}

// rooted returns the language of a minimal automaton from one of its states,
// with the text that all its strings start with split off.
func rooted(d *dfa, start int32) *Lang {
	if start == 0 {
		return None()
	}
	var prefix []byte
	for !d.accept[start] {
		b, to, forced := d.onlyWay(start)
		if !forced {
			break
		}
		prefix, start = append(prefix, b), to
	}

	order := []int32{0, start}
	number := make([]int32, len(d.accept))
	number[start] = 1
	var cuts cutSet
	for i := 1; i < len(order); i++ {
		row := d.row(order[i])
		for c, to := range row {
			if to != 0 && number[to] == 0 {
				number[to] = int32(len(order))
				order = append(order, to)
			}
			if c > 0 && to != row[c-1] {
				cuts[d.cuts[c]] = true
			}
		}
	}
	out := &dfa{alphabet: cuts.alphabet(), all: -1, accept: make([]bool, len(order))}
	out.next = make([]int32, 0, len(order)*len(out.cuts))
	for i, q := range order {
		for _, b := range out.cuts {
			out.next = append(out.next, number[d.step(q, b)])
		}
		out.accept[i] = d.accept[q]
		if d.accept[q] && !slices.ContainsFunc(out.row(int32(i)), func(to int32) bool { return to != int32(i) }) {
			out.all = int32(i)
		}
	}
	return &Lang{string(prefix), out}
}

// onlyWay reports whether exactly one byte leads on from q.
func (d *dfa) onlyWay(q int32) (b byte, to int32, ok bool) {
	for c, target := range d.row(q) {
		if target == 0 {
			continue
		}
		if ok || d.last(c) != d.cuts[c] {
			return 0, 0, false
		}
		b, to, ok = d.cuts[c], target, true
	}
	return b, to, ok
}

// last returns the last byte of a range.
func (a *alphabet) last(c int) byte {
	if c+1 == len(a.cuts) {
		return 255
	}
	return a.cuts[c+1] - 1
}
