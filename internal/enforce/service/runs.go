package service

import (
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
)

// runs holds the calls that executors are running. Each is a lease, so that an
// executor that dies leaves nothing behind.
type runs struct {
	mu     sync.Mutex
	open   map[string]*lease
	places int // open runs, and spends in progress
	closed bool
	idle   sync.WaitGroup
}

type lease struct {
	run   *broker.Run
	timer *time.Timer
	// users counts the requests in progress, during which it does not run out.
	users int
}

func errDraining() *problem {
	return problemf(http.StatusServiceUnavailable, "the service is stopping: try another replica, or try again")
}

// start takes a place before it spends, so that no credential is lost for want of one.
func (rs *runs) start(term time.Duration, spend func() (*broker.Run, error)) (string, *broker.Run, error) {
	if err := rs.reserve(); err != nil {
		return "", nil, err
	}
	run, err := spend()
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if err != nil {
		rs.places--
		rs.idle.Done()
		return "", nil, err
	}
	if rs.open == nil {
		rs.open = map[string]*lease{}
	}
	id := rand.Text()
	rs.open[id] = &lease{run: run, timer: time.AfterFunc(term, func() { rs.end(id) })}
	return id, run, nil
}

func (rs *runs) reserve() error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	switch {
	case rs.closed:
		return errDraining()
	case rs.places >= MaxRuns:
		return problemf(http.StatusTooManyRequests, "%d runs are open: report their results", MaxRuns)
	}
	rs.places++
	rs.idle.Add(1)
	return nil
}

// use returns a run, whose lease starts anew at release.
func (rs *runs) use(id string, term time.Duration) (_ *broker.Run, release func(), _ error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	l := rs.open[id]
	if l == nil {
		return nil, nil, errNoRun()
	}
	l.users++
	l.timer.Stop()
	return l.run, func() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		l.users--
		if l.users == 0 && rs.open[id] == l {
			l.timer.Reset(term)
		}
	}, nil
}

func errNoRun() *problem {
	return problemf(http.StatusNotFound, "there is no such run: it has ended, its lease ran out, or another replica holds it; stop the tool")
}

// end reports whether the run was open.
func (rs *runs) end(id string) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	l := rs.open[id]
	if l == nil {
		return false
	}
	delete(rs.open, id)
	l.timer.Stop()
	l.run.End()
	rs.places--
	rs.idle.Done()
	return true
}

func (rs *runs) draining() bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.closed
}

// drain refuses new runs, waits for the open ones, and returns how many it had to cancel.
func (rs *runs) drain(grace time.Duration) int {
	rs.mu.Lock()
	rs.closed = true
	rs.mu.Unlock()
	done := make(chan struct{})
	go func() {
		rs.idle.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(grace):
	}
	rs.mu.Lock()
	left := slices.Collect(maps.Keys(rs.open))
	rs.mu.Unlock()
	for _, id := range left {
		rs.end(id)
	}
	return len(left)
}
