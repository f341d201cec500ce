package hook

import (
	"fmt"
	"sync"

	"github.com/umwelt-policy/umwelt/broker"
)

// A state is a broker that is being opened in the background.
type state struct {
	root string
	wait func() (*broker.Broker, error)
}

func openState(dir, root string) *state {
	s := &state{root, sync.OnceValues(func() (*broker.Broker, error) { return broker.Open(broker.Options{Root: root, State: dir}) })}
	go s.wait() //nolint:errcheck // each later call gets the same result
	return s
}

func (s *state) close() error {
	if s == nil {
		return nil
	}
	// A failure to open has been reported to whoever needed the broker.
	if b, _ := s.wait(); b != nil {
		return b.Close()
	}
	return nil
}

// broker returns the broker, with the table as it now is.
func (s *session) broker() (*broker.Broker, error) {
	// The root is usually the world file's folder, for which the state was opened early.
	if s.state == nil || s.state.root != s.root {
		err := s.state.close()
		if s.state = openState(s.opts.State, s.root); err != nil {
			return nil, err
		}
	}
	b, err := s.state.wait()
	if err != nil {
		return nil, fmt.Errorf("cannot open the state folder, so the call is denied: %w", err)
	}
	return b, b.Reload(s.source.Table(), nil)
}
