package automata

import (
	"slices"
	"strings"
)

const capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

// LowerCaseSuffices reports whether each of the language's strings is still in it
// once its ASCII capitals are made small. Past the budget it says no.
func (l *Lang) LowerCaseSuffices() bool {
	d := l.rest
	d.lowerOnce.Do(func() { d.lower = d.lowerCaseSuffices() })
	return d.lower && !strings.ContainsAny(l.prefix, capitals)
}

// lowerCaseSuffices reads every string beside its lower case.
func (d *dfa) lowerCaseSuffices() bool {
	// "[" follows "Z", and stands for the rest of a range that starts among the capitals.
	letters := slices.Concat(d.cuts, []byte(capitals+"["))
	states := newPairs(len(d.accept))
	states.number(1, 1)
	for i := 0; i < len(states.list); i++ {
		written, lowered := states.list[i][0], states.list[i][1]
		if (d.accept[written] && !d.accept[lowered]) || i > MaxStates {
			return false
		}
		for _, c := range letters {
			small := c
			if 'A' <= c && c <= 'Z' {
				small += 'a' - 'A'
			}
			to := d.step(written, c)
			if to != 0 {
				states.number(to, d.step(lowered, small))
			}
		}
	}
	return true
}
