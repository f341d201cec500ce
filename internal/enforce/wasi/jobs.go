package wasi

import (
	"bytes"
	"context"
	"time"

	"github.com/samyfodil/wazy/sys"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// maxJobs is how many HTTP requests a guest can have under way or unread.
const maxJobs = 128

// A job is work that may take long: an HTTP request, or a read of the standard input.
type job struct {
	cancel context.CancelFunc
	// reply and data are set before done is closed.
	done  chan struct{}
	reply wire.Reply
	data  []byte
}

func (j *job) isDone() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func (g *guest) onJob(r *wire.Request, data []byte) (wire.Reply, []byte) {
	switch {
	case r.Op == wire.Wait:
		return wire.Reply{Jobs: g.await(r.Jobs, time.Duration(r.A))}, nil
	case r.Op == wire.Take || r.Op == wire.Cancel:
		return g.take(r.Handle, r.Op == wire.Cancel)
	case len(g.jobs) >= maxJobs:
		return wire.Reply{Errno: sys.EAGAIN}, nil
	case r.Op == wire.Stdin:
		return g.begin(r.Later, func(context.Context) (wire.Reply, []byte) { return g.readInput(r.A) })
	case r.Op == wire.Fetch && r.HTTP != nil && g.reach.network:
		g.fetching.Add(1)
		body := bytes.Clone(data) // the next request may overwrite it
		return g.begin(r.Later, func(ctx context.Context) (wire.Reply, []byte) {
			defer g.fetching.Done()
			return g.fetch(ctx, r.HTTP, body)
		})
	}
	return wire.Reply{Errno: sys.ENOSYS}, nil
}

// begin starts a job, and replies with its handle or else with its own reply.
func (g *guest) begin(later bool, work func(context.Context) (wire.Reply, []byte)) (wire.Reply, []byte) {
	ctx, cancel := context.WithCancel(g.ctx)
	j := &job{cancel: cancel, done: make(chan struct{})}
	g.last++
	g.jobs[g.last] = j
	go func() {
		j.reply, j.data = work(ctx)
		close(j.done)
		select {
		case g.finished <- struct{}{}:
		default: // a signal is already waiting
		}
	}()
	if later {
		return wire.Reply{Handle: g.last}, nil
	}
	return g.take(g.last, false)
}

// take waits for a job, also for one that it cancels, so that no more are ever at work than are counted.
func (g *guest) take(handle wire.Handle, cancels bool) (wire.Reply, []byte) {
	j := g.jobs[handle]
	if j == nil {
		return wire.Reply{Errno: sys.EBADF}, nil
	}
	defer j.cancel()
	if cancels {
		j.cancel()
	}
	select {
	case <-j.done:
	case <-g.ctx.Done():
		return wire.Reply{Errno: sys.EINTR}, nil
	}
	delete(g.jobs, handle)
	if cancels {
		return wire.Reply{}, nil
	}
	return j.reply, j.data
}

// await returns those of some jobs that are done, once one is or the time is up.
func (g *guest) await(handles []wire.Handle, most time.Duration) (done []wire.Handle) {
	timer := time.NewTimer(most)
	defer timer.Stop()
	for {
		for _, handle := range handles {
			j := g.jobs[handle]
			if j == nil || j.isDone() {
				done = append(done, handle)
			}
		}
		if len(done) > 0 {
			return done
		}
		select {
		case <-g.finished:
		case <-timer.C:
			return nil
		case <-g.ctx.Done():
			return nil
		}
	}
}
