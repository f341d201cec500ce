// Package automata decides questions about regular languages over bytes,
// exactly or not at all: past its budget it returns [ErrBudget].
package automata

import (
	"errors"
	"strings"
)

const (
	// MaxStates bounds the states that one operation may explore.
	MaxStates = 50_000
	maxWork   = 60_000_000
)

// ErrBudget says that an operation needs more than [MaxStates] states.
var ErrBudget = errors.New("the pattern is too complex (its automaton passes 50,000 states)")

// Lang is an immutable regular language. It is kept as a literal prefix and an
// automaton for the rest, since most rules differ only in the folder they name.
type Lang struct {
	prefix string
	rest   *dfa
}

var (
	oneRange = alphabet{cuts: []byte{0}}
	nothing  = &Lang{rest: &dfa{alphabet: oneRange, next: []int32{0, 0}, accept: []bool{false, false}, all: -1}}
	anything = &Lang{rest: &dfa{alphabet: oneRange, next: []int32{0, 1}, accept: []bool{false, true}, all: 1}}
	end      = &dfa{alphabet: oneRange, next: []int32{0, 0}, accept: []bool{false, true}, all: -1}
)

// None is the language with no strings.
func None() *Lang { return nothing }

// All is the language of all strings.
func All() *Lang { return anything }

// Literal is the language of one string.
func Literal(s string) *Lang { return &Lang{s, end} }

// State is a position in a language's automaton. The zero State is dead: no
// string that reaches it can be completed.
type State int32

// Start returns the state before any byte. Those inside the prefix are negative.
func (l *Lang) Start() State {
	switch {
	case l == nothing:
		return 0
	case l.prefix == "":
		return 1
	}
	return State(-len(l.prefix))
}

// Step returns the state after one more byte.
func (l *Lang) Step(q State, b byte) State {
	switch {
	case q >= 0:
		return State(l.rest.step(int32(q), b))
	case l.prefix[len(l.prefix)+int(q)] != b:
		return 0
	case q == -1:
		return 1
	}
	return q + 1
}

// Run returns the state after some more bytes.
func (l *Lang) Run(q State, s string) State {
	for i := 0; i < len(s) && q != 0 && !l.Certain(q); i++ {
		q = l.Step(q, s[i])
	}
	return q
}

// Accepts reports whether a string that ends in q is in the language.
func (l *Lang) Accepts(q State) bool { return q > 0 && l.rest.accept[q] }

// Certain reports whether every string that passes through q is in the language.
func (l *Lang) Certain(q State) bool { return q > 0 && int32(q) == l.rest.all }

// Cuts returns bytes at which [Lang.Step] from q may give another state than
// for the byte before. The caller must not change them.
func (l *Lang) Cuts(q State) []byte {
	if q >= 0 {
		return l.rest.cuts
	}
	b := l.prefix[len(l.prefix)+int(q)]
	return []byte{b, b + 1}
}

// Matches reports whether s is in the language.
func (l *Lang) Matches(s string) bool { return l.Accepts(l.Run(l.Start(), s)) }

// Viable reports whether some string of the language starts with prefix.
func (l *Lang) Viable(prefix string) bool { return l.Run(l.Start(), prefix) != 0 }

// Covers reports whether all strings that start with prefix are in the language.
func (l *Lang) Covers(prefix string) bool { return l.Certain(l.Run(l.Start(), prefix)) }

// Empty reports whether the language has no strings.
func (l *Lang) Empty() bool { return l == nothing }

// Prefix returns the longest text that all the language's strings start with.
func (l *Lang) Prefix() string { return l.prefix }

// Single returns the language's string if it has exactly one.
func (l *Lang) Single() (string, bool) {
	d := l.rest
	return l.prefix, len(d.next) == 2 && d.accept[1] && d.next[1] == 0
}

// Key is equal for two languages exactly when they hold the same strings.
type Key struct{ Prefix, Rest string }

// Key returns the language's identity, for use in a map.
func (l *Lang) Key() Key { return Key{l.prefix, l.rest.identity()} }

// Prepend returns the language with s before each of its strings.
func (l *Lang) Prepend(s string) *Lang {
	if l == nothing || s == "" {
		return l
	}
	return &Lang{s + l.prefix, l.rest}
}

// After returns the language of what can follow s.
func (l *Lang) After(s string) *Lang {
	if s == "" {
		return l
	}
	if rest, ok := strings.CutPrefix(l.prefix, s); ok {
		return &Lang{rest, l.rest}
	}
	switch q := l.Run(l.Start(), s); {
	case l.Certain(q):
		return anything
	case q == 1:
		return &Lang{"", l.rest}
	default:
		return rooted(l.rest, int32(q))
	}
}

// Tail returns the automaton for what follows [Lang.Prefix], which starts in
// state 1. Its accepting states have the one final output 0.
func (l *Lang) Tail() *Machine {
	m := &Machine{Cuts: l.rest.cuts, Next: l.rest.next}
	m.Pass, m.Final = make([][]int32, len(l.rest.accept)), make([][]int32, len(l.rest.accept))
	for q, accepts := range l.rest.accept {
		if accepts {
			m.Final[q] = []int32{0}
		}
	}
	return m
}

func (l *Lang) addCuts(c *cutSet) {
	c.addCuts(l.rest.cuts)
	for i := range len(l.prefix) {
		c.addRange(l.prefix[i], l.prefix[i])
	}
}
