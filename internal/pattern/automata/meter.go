package automata

import (
	"errors"
	"sync"
)

const (
	// MaxCostlyStates bounds the states of all the costly patterns of one world
	// or policy. A pattern is costly past plainStates.
	MaxCostlyStates = 500_000
	plainStates     = 128
)

// ErrSpent is for the pattern that passes [MaxCostlyStates], and ErrSkipped for
// each one after it, which is not worth reporting.
var (
	ErrSpent   = errors.New("the patterns up to here are too complex together (their automata pass 500,000 states); each ? or […] after a * doubles a pattern's size")
	ErrSkipped = errors.New("the pattern was not read")
)

// Meter bounds the work on many patterns, each of which is within budget by
// itself. The zero Meter is ready, and safe for concurrent use.
type Meter struct {
	mu     sync.Mutex
	states int
	seen   map[*dfa]bool
}

// Charge builds a language unless the meter has run out.
func (m *Meter) Charge(build func() (*Lang, error)) (*Lang, error) {
	m.mu.Lock()
	spent := m.states > MaxCostlyStates
	m.mu.Unlock()
	if spent {
		return nil, ErrSkipped
	}
	l, err := build()

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case errors.Is(err, ErrBudget):
		m.states += 2 * MaxStates
	case err == nil && len(l.rest.accept) > plainStates && !m.seen[l.rest]:
		if m.seen == nil {
			m.seen = map[*dfa]bool{}
		}
		m.seen[l.rest] = true
		m.states += len(l.rest.accept)
	default:
		return l, err
	}
	if m.states > MaxCostlyStates {
		return nil, ErrSpent
	}
	return l, err
}
