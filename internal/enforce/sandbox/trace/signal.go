//go:build linux && (amd64 || arm64)

package trace

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Signal sends a signal to the first process.
func (t *Tracer) Signal(sig unix.Signal) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.main == 0 {
		return os.ErrProcessDone
	}
	t.sent[sig] = true
	return unix.Kill(t.main, sig)
}

// SignalAll sends a signal to every process.
func (t *Tracer) SignalAll(sig unix.Signal) { t.signalIf(sig, func(int) bool { return true }) }

func (t *Tracer) signalIf(sig unix.Signal, wanted func(pid int) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for pid := range t.threads {
		isProcess := unix.Tgkill(pid, pid, 0) == nil
		if isProcess && wanted(pid) {
			_ = unix.Kill(pid, sig)
		}
	}
}

// Kill ends every process, and any that one is just starting.
func (t *Tracer) Kill() {
	t.ending.Store(true)
	t.SignalAll(unix.SIGKILL)
}

// Received returns when the first process last got a signal that was not from [Tracer.Signal].
func (t *Tracer) Received(sig unix.Signal) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.received[sig]
}

// arrived notes a signal to a thread, and returns the one to deliver.
func (t *Tracer) arrived(thread int, sig unix.Signal) unix.Signal {
	// Go's runtime sends itself this all the time, and nobody forwards it.
	if sig == unix.SIGURG {
		return sig
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if sig == unix.SIGSTOP && t.pausing[thread] {
		delete(t.pausing, thread)
		return 0
	}
	if unix.Tgkill(t.main, thread, 0) == nil {
		if !t.sent[sig] {
			t.received[sig] = time.Now()
		}
		delete(t.sent, sig)
	}
	return sig
}

// Pause holds every thread until resume is called. No signal can continue them,
// and they do not learn of it.
func (t *Tracer) Pause() (resume func()) {
	t.paused.Lock()
	t.mu.Lock()
	defer t.mu.Unlock()
	for thread := range t.threads {
		// The signal never arrives: it only brings the thread to the tracer, which is waiting.
		_, _, errno := unix.RawSyscall(unix.SYS_TKILL, uintptr(thread), uintptr(unix.SIGSTOP), 0)
		t.pausing[thread] = errno == 0
	}
	return t.paused.Unlock
}

// suspend stops every process first, since nothing samples them meanwhile.
func (t *Tracer) suspend() {
	if t.Suspend != nil {
		t.SignalAll(unix.SIGSTOP)
		t.Suspend()
		t.SignalAll(unix.SIGCONT)
	}
}

// signalGroup does the work of kill(0, sig), for the traced members of the group alone.
func (t *Tracer) signalGroup(caller int, sig unix.Signal) error {
	group, err := unix.Getpgid(caller)
	if err == nil {
		err = skip(caller)
	}
	if err == nil {
		t.signalIf(sig, func(pid int) bool {
			other, _ := unix.Getpgid(pid)
			return other == group
		})
	}
	return err
}
