package ledger

import (
	"context"
	"time"

	"github.com/umwelt-policy/umwelt/broker/store"
)

// Scratch is state that lives only in memory, and has no log. The zero value is
// empty. It is not safe for concurrent use.
type Scratch struct{ values map[string][]byte }

// Update is [Ledger.Update] at a given time.
func (s *Scratch) Update(now time.Time, do func(*Tx) error) error {
	if s.values == nil {
		s.values = map[string][]byte{}
	}
	b := &batch{ctx: context.Background(), from: emptyStore{}, stored: map[string][]byte{}, values: s.values}
	return b.run(now, do)
}

type emptyStore struct{}

func (emptyStore) Get(context.Context, string) ([]byte, error) { return nil, nil }

func (emptyStore) Scan(context.Context, string, string) ([]store.Pair, error) { return nil, nil }
