package checker

import "slices"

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
		return int32(l.after(int(q), b)) &^ slowPath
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
	if q < 0 {
		toCome := l.prefix[len(l.prefix)+int(q):]
		shared := min(len(toCome), len(s))
		switch {
		case s[:shared] != toCome[:shared]:
			return dead
		case shared < len(toCome):
			return q + int32(shared)
		}
		q, s = l.start, s[shared:]
	}
	for i := 0; i < len(s) && q != dead && q != l.all; i++ {
		q = int32(l.after(int(q), s[i])) &^ slowPath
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

// caseBit is set in a small ASCII letter, and clear in its capital.
const caseBit = 0x20

func isCapital(c rune) bool { return 'A' <= c && c <= 'Z' }

// holdsInLowerCase reports whether s is in the set once its ASCII capitals are made small.
func (l *language) holdsInLowerCase(s string) bool {
	q := l.begin()
	for i := 0; i < len(s) && q != dead && q != l.all; i++ {
		c := s[i]
		if isCapital(rune(c)) {
			c |= caseBit
		}
		q = l.step(q, c)
	}
	return l.accepts(q, false) == yes
}

// holdsInSomeCase reports whether some ASCII spelling of s is in the set, or
// if s is open, might be.
func (l *language) holdsInSomeCase(s string, open bool) bool {
	// Follow every spelling at once, by keeping the set of states that they lead to.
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
