package gate

import (
	"errors"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
)

// Kept holds the state open from one gate to the next, for a process that opens many in
// turn. It holds no decision and no task. The zero Kept is ready; it is not for concurrent use.
type Kept struct {
	state  string
	broker *broker.Broker
}

// open returns a broker of its own for one gate. k may be nil.
func (k *Kept) open(opts broker.Options) (*broker.Broker, error) {
	if k == nil {
		return broker.Open(opts)
	}
	// A person may have moved the state away, or put another in its place.
	if k.broker != nil && (k.state != opts.State || inward.Of(k.broker).IsDisplaced()) {
		if err := k.Close(); err != nil {
			return nil, err
		}
	}
	if k.broker == nil {
		b, err := broker.Open(broker.Options{State: opts.State, Parked: opts.Parked})
		if err != nil {
			return nil, err
		}
		k.state, k.broker = opts.State, b
	}
	borrowed, isBroker := inward.Of(k.broker).Borrow(opts.Calls).(*broker.Broker)
	if !isBroker {
		return nil, errors.ErrUnsupported
	}
	return borrowed, nil
}

// Close closes the state.
func (k *Kept) Close() error {
	if k.broker == nil {
		return nil
	}
	b := k.broker
	k.broker = nil
	return b.Close()
}

// Leave is [Gate.Close] for a process that is about to end. Every record is on the disk
// already, so it spares the database its tidying, unless that is due.
func (g *Gate) Leave() error {
	g.inward.Hurry()
	return g.Close()
}
