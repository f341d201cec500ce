package broker

import (
	"context"
	"sync"
)

// errands is work that no call waits for. The zero value is ready.
type errands struct {
	mu      sync.Mutex
	ctx     context.Context
	cancel  context.CancelFunc
	closed  bool
	running sync.WaitGroup
}

// start runs do aside, with a context that ends with [errands.close].
func (e *errands) start(do func(context.Context)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return
	}
	if e.ctx == nil {
		e.ctx, e.cancel = context.WithCancel(context.Background())
	}
	e.running.Go(func() { do(e.ctx) })
}

// close asks the work to stop, and waits until it has.
func (e *errands) close() {
	e.mu.Lock()
	e.closed = true
	if e.cancel != nil {
		e.cancel()
	}
	e.mu.Unlock()
	e.running.Wait()
}
