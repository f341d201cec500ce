//go:build linux && (amd64 || arm64)

package notify

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pairAfter is how many files in a row one thread is handed before it is paired.
const pairAfter = 3

// A pairing keeps a caller and the thread that answers it on one core, for as long
// as that caller alone is busy opening files.
//
// Other answers wake the caller on the supervisor's core. To hand over a file, the
// kernel wakes each of the two on an idle core instead, which takes five times as long.
//
// The command never finds out. A call that asks for a thread's cores ends the
// pairing first, and a thread that inherits the one core gets them all back.
type pairing struct {
	// caller and streak, which is how many files it has been handed, belong to the thread with the turn.
	caller, streak atomic.Int64
	// isPaired is set under mu.
	isPaired atomic.Bool

	mu sync.Mutex
	// theirs and ours are the cores that the command and this process started with.
	theirs, ours unix.CPUSet
	// paired holds the ids of the two threads.
	paired [2]int
	// wasUsed says that a thread may have inherited one core. isOff is set for good once
	// the command has chosen cores itself, since its choice could not be told from ours.
	wasUsed, isOff bool
}

// heard is told of each call before it is answered.
func (p *pairing) heard(thread int) {
	if p.caller.Load() != int64(thread) {
		p.caller.Store(int64(thread))
		p.end()
	}
}

// handing is called, on the thread that answers, before a file is handed over.
func (p *pairing) handing(thread int) {
	if p.caller.Load() != int64(thread) || p.streak.Add(1) != pairAfter {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.wasUsed && !p.isOff {
		// With one core there is nothing to gain.
		p.isOff = unix.SchedGetaffinity(thread, &p.theirs) != nil || unix.SchedGetaffinity(0, &p.ours) != nil || p.theirs.Count() < 2
	}
	var core uint32
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0)
	if p.isOff || p.isPaired.Load() || errno != 0 || !p.theirs.IsSet(int(core)) {
		return
	}
	var one unix.CPUSet
	one.Set(int(core))
	p.paired, p.wasUsed = [2]int{thread, unix.Gettid()}, true
	p.isPaired.Store(true)
	// If either fails, the two are only slower.
	_, _ = unix.SchedSetaffinity(p.paired[0], &one), unix.SchedSetaffinity(p.paired[1], &one)
}

// end lets both threads run anywhere again.
func (p *pairing) end() {
	p.streak.Store(0)
	if !p.isPaired.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isPaired.Swap(false) {
		// A thread that has ended needs nothing.
		_, _ = unix.SchedSetaffinity(p.paired[0], &p.theirs), unix.SchedSetaffinity(p.paired[1], &p.ours)
	}
}

// beforeCores is called before the command reads or sets the cores of a thread.
func (p *pairing) beforeCores(sets bool) {
	p.mu.Lock()
	p.isOff = p.isOff || sets
	p.mu.Unlock()
	p.end()
}

// Born must be told of each new thread or process before it runs.
func (l *Listener) Born(thread int) {
	p := &l.pairing
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wasUsed && !p.isOff {
		_ = unix.SchedSetaffinity(thread, &p.theirs) // it may have been killed
	}
}
