package world

import (
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// The sets of ids in which a world and a cascade are described.
type (
	// IDSet is a set of ids, perhaps without end.
	IDSet = automata.Lang
	// IDSetKey is equal for equal sets.
	IDSetKey = automata.Key
	// IDSetMachine is the automaton that matches a set.
	IDSetMachine = automata.Machine
	// IDSetState is a state of that automaton.
	IDSetState = automata.State
)

// StoredIDs returns the ids that a scope of a snapshot holds, before any .gitignore.
func StoredIDs(s snapshot.Scope) (*IDSet, error) { return language(s.Type, s.Pattern) }
