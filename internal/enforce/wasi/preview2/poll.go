package preview2

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// An event is something for which umwelt works while the guest goes on.
type event interface {
	// progress says that it has happened, or else gives its job, which is zero while it waits for the guest itself.
	progress() (happened bool, job wire.Handle)
	// hurry says that the guest waits for nothing else, and so will add nothing.
	hurry()
}

// A pollable waits for an event, or else for a time. The zero one is ready.
type pollable struct {
	event event
	at    time.Time
}

func (*pollable) kind() string { return "pollable" }

const forever = time.Duration(math.MaxInt64)

func (h *host) polling() functions {
	return functions{
		"[method]pollable.ready": method(func(p *pollable, _ tuple) value {
			ready, _ := h.check([]*pollable{p}, 0)
			return len(ready) > 0
		}),
		"[method]pollable.block": method(func(p *pollable, _ tuple) value { return h.poll([]*pollable{p}) }),
		"poll": func(args tuple) value {
			var list []*pollable
			for _, handle := range args[0].(tuple) {
				list = append(list, borrowed[*pollable](h, handle))
			}
			return h.poll(list)
		},
	}
}

// poll waits until some of a list are ready, and returns their places.
func (h *host) poll(list []*pollable) []uint32 {
	if len(list) == 0 {
		panic(errors.New("poll was given nothing to wait for"))
	}
	for {
		ready, stuck := h.check(list, forever)
		if len(ready) > 0 {
			return ready
		}
		for _, p := range list {
			if stuck {
				p.event.hurry()
			}
		}
	}
}

// check returns the places of those that are ready, and waits at most so long for one. It
// is stuck if only the guest could make one ready.
func (h *host) check(list []*pollable, most time.Duration) (ready []uint32, stuck bool) {
	jobs := map[uint32]wire.Handle{}
	var awaited []wire.Handle
	for i, p := range list {
		place, happened := uint32(i), false
		if p.event == nil {
			left := time.Until(p.at)
			happened, most = left <= 0, min(most, left)
		} else {
			happened, jobs[place] = p.event.progress()
		}
		if jobs[place] != 0 {
			awaited = append(awaited, jobs[place])
		}
		if happened {
			ready, most = append(ready, place), 0
		}
	}
	if len(awaited) == 0 {
		if most != forever {
			time.Sleep(most)
		}
		return ready, most == forever
	}
	done := h.client.Wait(slices.Compact(slices.Sorted(slices.Values(awaited))), most)
	for place, job := range jobs {
		if slices.Contains(done, job) {
			ready = append(ready, place)
		}
	}
	slices.Sort(ready)
	return ready, false
}
