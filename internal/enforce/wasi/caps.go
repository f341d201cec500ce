package wasi

import (
	"cmp"
	"context"
	"time"

	"github.com/tetratelabs/wazero/experimental"
)

const (
	// maxOpen is how many descriptors a module can have, whatever its cap.
	maxOpen = 4096
	// standardFiles are the input and the two outputs.
	standardFiles = 3
	// cpuSample is how often processor time is read.
	cpuSample = 10 * time.Millisecond
)

func (g *guest) maxFiles() int64 { return min(cmp.Or(g.limits.MaxFDs.Count(), maxOpen), maxOpen) }

// watchTime stops the module at its wall time or its processor time, which both start now.
func (g *guest) watchTime() error {
	wall, cpu := g.limits.WallTime, g.limits.CPUTime
	if wall.Set() {
		timer := time.AfterFunc(wall.Duration(), func() { g.stop(exceeded{wall}) })
		context.AfterFunc(g.ctx, func() { timer.Stop() })
	}
	start, err := processTime()
	if err != nil {
		return err
	}
	if cpu.Set() {
		go func() {
			for g.sleep(int64(cpuSample)); g.ctx.Err() == nil; g.sleep(int64(cpuSample)) {
				if now, err := processTime(); err != nil || now-start > cpu.Duration() {
					g.stop(exceeded{cpu})
				}
			}
		}()
	}
	return nil
}

// allocator returns what holds the module to its memory cap, or nil if it has none.
func (g *guest) allocator() experimental.MemoryAllocator {
	if !g.limits.Memory.Set() {
		return nil
	}
	return experimental.MemoryAllocatorFunc(func(_, most uint64) experimental.LinearMemory {
		// Pages count only once they are touched, and growing by copying would double the peak.
		return &memory{g, make([]byte, min(most, uint64(g.limits.Memory.Count())))}
	})
}

type memory struct {
	guest *guest
	all   []byte
}

func (m *memory) Free() {}

func (m *memory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.all)) {
		over := exceeded{m.guest.limits.Memory}
		m.guest.stop(over)
		panic(over) // wazero unwinds the module
	}
	return m.all[:size]
}
