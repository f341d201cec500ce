package whole

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

const (
	// servedFor is how long after a call a later event ends it. No event says that a
	// call is over, and several may wait for a person together.
	servedFor = time.Minute
	maxServed = 32
)

// calls tells the harness's sandbox of the calls that the hook has let through. What
// a file or fetch tool then does has that call's tool and approval, and is not counted again.
type calls struct {
	mu sync.Mutex
	// harness is the sandbox's run.
	harness *gate.Run
	open    []servedCall
}

type servedCall struct {
	began time.Time
	end   func()
}

func (c *calls) add(call gate.Call) error {
	call.Counted, call.Asking, call.SeenAgain, call.ToProxy = true, gate.HarnessAsks, nil, false
	run, err := c.harness.Gate().Begin(context.Background(), call)
	if err != nil {
		return err
	}
	done := c.harness.Serve(run)
	c.endWhere(func(at int, old servedCall) bool {
		return time.Since(old.began) > servedFor || len(c.open)-at >= maxServed
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open = append(c.open, servedCall{time.Now(), func() {
		done()
		_ = run.End() // a failure to log also stops the harness's own run
	}})
	return nil
}

// endOld is for a prompt, by which time the calls of earlier turns are over.
func (c *calls) endOld() {
	c.endWhere(func(_ int, old servedCall) bool { return time.Since(old.began) > servedFor })
}

func (c *calls) endAll() { c.endWhere(func(int, servedCall) bool { return true }) }

// endWhere ends the oldest calls, as long as they are over.
func (c *calls) endWhere(isOver func(at int, call servedCall) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	over := 0
	for ; over < len(c.open) && isOver(over, c.open[over]); over++ {
		c.open[over].end()
	}
	c.open = slices.Delete(c.open, 0, over)
}
