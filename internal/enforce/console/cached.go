package console

import (
	"fmt"
	"sync"
	"time"
)

const (
	// patience is how long a request waits for work that it has started.
	patience = 150 * time.Millisecond
	// restFactor keeps slow work to a small share of a core: it rests so many times as long as it took.
	restFactor = 20
)

// cached is the result of slow work, which is done aside so that no page waits for it.
// Nothing is done while nobody asks.
type cached[T any] struct {
	mu   sync.Mutex
	last result[T]
	// stale is when last is no longer good enough.
	stale time.Time
	// running is closed when the work that is under way ends, and is nil without any.
	running chan struct{}
	// outdated says that something changed while it ran.
	outdated bool
}

type result[T any] struct {
	value T
	err   error
	// ready is false until the work has been done once.
	ready bool
}

// get returns the latest result, and starts the work again if that is older than lasts.
func (c *cached[T]) get(lasts time.Duration, work func() (T, error)) result[T] {
	c.mu.Lock()
	if c.running == nil && !time.Now().Before(c.stale) {
		c.running, c.outdated = make(chan struct{}), false
		go c.run(lasts, work)
	}
	running := c.running
	c.mu.Unlock()
	if running != nil {
		select {
		case <-running:
		case <-time.After(patience):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

func (c *cached[T]) run(lasts time.Duration, work func() (T, error)) {
	const longestRest = 30 * time.Second
	began := time.Now()
	value, err := survive(work)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = result[T]{value, err, true}
	if !c.outdated {
		c.stale = time.Now().Add(max(lasts, min(restFactor*time.Since(began), longestRest)))
	}
	close(c.running)
	c.running = nil
}

// survive turns a panic into an error, since no server is there to do so, and the
// process may be a service that other people depend on.
func survive[T any](work func() (T, error)) (value T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error: %v; please report it", p)
		}
	}()
	return work()
}

// forget has the next get start the work again.
func (c *cached[T]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stale, c.outdated = time.Time{}, true
}
