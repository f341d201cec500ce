package engine

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/samyfodil/wazy/api"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

const (
	// heapSlack is what the runtime may hold for a guest outside its memory, on top of
	// as much again as its cap: handles, its call stack, and values on their way.
	heapSlack = 128 << 20
	// sampleEvery is how often processor time and the heap are read.
	sampleEvery = 10 * time.Millisecond
	// aliveEvery is how many samples pass between two looks at whether umwelt is still there.
	aliveEvery = 100
)

// watch holds the process to a guest's caps, or without a guest to the most that any may have.
func watch(client *wire.Client, start *wire.Start) (stop func()) {
	limits := cmp.Or(start, &wire.Start{})
	mostHeap, mostTime := heapSize()+cmp.Or(limits.Memory, wire.MaxMemory)+heapSlack, processTime()+limits.CPUTime
	ticker, stopped := time.NewTicker(sampleEvery), make(chan struct{})
	go func() {
		for sample := 1; ; sample++ {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			if limits.CPUTime > 0 && processTime() > mostTime {
				client.End(wire.End{Exceeded: wire.CPUTime}, nil)
			}
			// Garbage is not the guest's fault.
			if heapSize() > mostHeap {
				runtime.GC()
				if heapSize() > mostHeap {
					client.End(wire.End{Exceeded: wire.Memory}, nil)
				}
			}
			if sample%aliveEvery == 0 {
				client.Tell(wire.Note{Request: &wire.Request{Op: wire.Alive}}, nil)
			}
		}
	}()
	return func() {
		ticker.Stop()
		close(stopped)
	}
}

func heapSize() int64 {
	// Package runtime/metrics is quicker, but would slow the start of every command.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// withMemoryCap holds all a guest's memories together to a size. A component has one for each of its modules.
func withMemoryCap(ctx context.Context, client *wire.Client, size int64) context.Context {
	all := &budget{client: client, left: uint64(min(cmp.Or(size, wire.MaxMemory), wire.MaxMemory))}
	return api.WithMemoryAllocator(ctx, api.MemoryAllocatorFunc(func(_, most uint64) api.LinearMemory {
		// Pages count only once they are touched, and growing by copying would double the peak.
		space, err := reserve(int(max(min(most, all.left), 1)))
		if err != nil {
			panic(err)
		}
		return &memory{budget: all, space: space}
	}))
}

type budget struct {
	client *wire.Client
	left   uint64
}

type memory struct {
	*budget
	space []byte
	size  uint64
}

// Free does nothing, since the process ends with the guest.
func (m *memory) Free() {}

func (m *memory) Reallocate(size uint64) []byte {
	if size-m.size > m.left {
		m.client.End(wire.End{Exceeded: wire.Memory}, nil)
	}
	if size > m.size && commit(m.space[m.size:size]) != nil {
		return nil // the guest is told that its memory cannot grow
	}
	m.left, m.size = m.left-(size-m.size), size
	return m.space[:size:size]
}
