//go:build linux && (amd64 || arm64)

package notify

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// patience is how long one call may hold up the others before another thread takes over.
	patience = 2 * time.Millisecond
	// pairedTicks is how many times that a [pairing] lasts at most.
	pairedTicks = 16
	// maxWaiting is how many calls may wait at once, each on a thread of its own.
	maxWaiting = 2048
	// wakeUp is a signal that Go's runtime catches and ignores.
	wakeUp = unix.Signal(63)
)

// notification is struct seccomp_notif.
type notification struct {
	id            uint64
	thread, flags uint32
	number, arch  uint32
	instruction   uint64
	registers     registers
}

// Listener receives the calls of all processes under one filter.
//
// One thread answers them in turn. The kernel can then run it on the caller's
// own core, which is several times faster than waking another, whereas several
// waiting threads would all be woken for each call.
type Listener struct {
	fd       int
	decoders map[uint32]decoder
	// turn goes up as a call is taken and as it is answered, so it is odd during one.
	turn atomic.Uint64
	// receiver is the thread that has the turn.
	receiver atomic.Int64
	// current is the call of the thread that has the turn.
	current atomic.Pointer[Call]
	// handing is held for reading while a file is handed over.
	handing sync.RWMutex
	pairing pairing
	// resting is set while the watcher waits to be woken through active.
	resting atomic.Bool
	active  chan struct{}
	waiting atomic.Int64
	closed  chan struct{}
	threads sync.WaitGroup
}

// NewListener takes over a listener's descriptor.
func NewListener(fd int) *Listener {
	// Older kernels lack this, and are only slower.
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return &Listener{fd: fd, decoders: decoders(), active: make(chan struct{}, 1), closed: make(chan struct{})}
}

// Supervises says whether a system call's number is one that goes to the listener.
func (l *Listener) Supervises(number uint32) bool { return l.decoders[number] != nil }

func (l *Listener) ioctl(request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

// receive waits for a call. It fails once no process is left, or the listener is closed.
func (l *Listener) receive(c *Call) error {
	for {
		var n notification
		err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n))
		if err == nil {
			c.listener, c.id, c.Thread, c.Request = l, n.id, int(n.thread), l.decoders[n.number](n.registers)
			return nil
		}
		withdrawn := errors.Is(err, unix.ENOENT) && !l.hasHungUp()
		if !withdrawn && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (l *Listener) hasHungUp() bool {
	state := []unix.PollFd{{Fd: int32(l.fd)}}
	_, err := unix.Poll(state, 0)
	return err == nil && state[0].Revents&unix.POLLHUP != 0
}

// First returns the first call, or nil if the descriptor other becomes readable before there is one.
func (l *Listener) First(other int) (*Call, error) {
	for {
		ready := []unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}, {Fd: int32(other), Events: unix.POLLIN}}
		switch _, err := unix.Poll(ready, -1); {
		case errors.Is(err, unix.EINTR):
		case err != nil || ready[0].Revents&unix.POLLIN == 0:
			return nil, err
		default:
			c := new(Call)
			return c, l.receive(c)
		}
	}
}

// Serve answers calls in the background, starting with first, until [Listener.Close].
// handle may wait. It runs on a thread that has a umask and a working folder of its own.
func (l *Listener) Serve(ctx context.Context, first *Call, handle func(*Call) Reply) {
	l.threads.Go(func() { l.answerInTurn(ctx, first, handle) })
	l.threads.Go(func() { l.watch(ctx, handle) })
}

func (l *Listener) answerInTurn(ctx context.Context, c *Call, handle func(*Call) Reply) {
	// It is never unlocked, so the changed thread ends with this goroutine.
	runtime.LockOSThread()
	if err := errors.Join(unix.Unshare(unix.CLONE_FS), blockSignals()); err != nil {
		handle = func(*Call) Reply { return Fail(err) }
	}
	l.receiver.Store(int64(unix.Gettid()))
	if c == nil {
		c = new(Call)
		if l.receive(c) != nil {
			return
		}
	}
	defer c.release()
	// One context serves all this thread's calls, since one that waits is its last.
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	defer c.cancel(nil)
	l.current.Store(c)
	for {
		mine := l.turn.Add(1)
		if l.resting.Load() && l.resting.CompareAndSwap(true, false) {
			l.active <- struct{}{}
		}
		l.pairing.heard(c.Thread)
		reply := Continue()
		if c.Op == getCores || c.Op == setCores {
			l.pairing.beforeCores(c.Op == setCores)
		} else {
			reply = handle(c)
		}
		if reply.errno != 0 && c.ctx.Err() != nil {
			reply = Fail(context.Cause(c.ctx)) // it was not refused, but cut short
		}
		c.answer(reply)
		if !l.turn.CompareAndSwap(mine, mine+1) {
			// It took long, and another thread has taken over.
			l.waiting.Add(-1)
			return
		}
		if l.receive(c) != nil {
			return
		}
	}
}

// blockSignals leaves signals to the other threads. One that interrupted the handing over
// of a file would withdraw the file but leave the call answered, so that open(2) would return zero.
func blockSignals() error {
	blocked := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}
	for _, needed := range []unix.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGILL, wakeUp} {
		blocked.Val[0] &^= 1 << (needed - 1)
	}
	return unix.PthreadSigmask(unix.SIG_SETMASK, &blocked, nil)
}

// watch starts another thread whenever a call waits: for a person, a pipe, a server or a slow disk.
func (l *Listener) watch(ctx context.Context, handle func(*Call) Reply) {
	tick := time.NewTicker(patience)
	defer tick.Stop()
	for ticks, before := 1, l.turn.Load(); ; ticks, before = ticks+1, l.turn.Load() {
		select {
		case <-l.closed:
			return
		case <-tick.C:
		}
		isBusy := l.turn.Load() != before
		// The kernel must have a chance to move a busy pair off a crowded core.
		if !isBusy || ticks%pairedTicks == 0 {
			l.pairing.end()
		}
		switch {
		case isBusy:
		case before%2 == 0:
			tick.Stop()
			l.rest(before)
			tick.Reset(patience)
		case l.waiting.Load() < maxWaiting && l.turn.CompareAndSwap(before, before+1):
			l.waiting.Add(1)
			l.threads.Go(l.current.Load().endWithCaller)
			l.threads.Go(func() { l.answerInTurn(ctx, nil, handle) })
		}
	}
}

// rest returns at the next call, so that an idle sandbox costs nothing.
func (l *Listener) rest(turn uint64) {
	l.resting.Store(true)
	if l.turn.Load() != turn && l.resting.CompareAndSwap(true, false) {
		return
	}
	select {
	case <-l.active:
	case <-l.closed:
	}
}

// Hold keeps files from being handed over until release is called. This process must not
// be stopped otherwise: as a signal would, that makes the caller's open(2) return zero.
func (l *Listener) Hold() (release func()) {
	l.handing.Lock()
	return l.handing.Unlock
}

// Settle returns when this process has let go of the files that it has handed over. A caller
// has its descriptor before the thread that gave it has closed its own.
func (l *Listener) Settle() {
	l.Hold()()
	// A child that is being made has a copy of each until it loads its program.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
}

// Close fails every call from now on, and waits for the handlers that still run.
func (l *Listener) Close() {
	close(l.closed)
	// The number stays taken meanwhile, so that no thread can use it for another file.
	if null, err := unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.Dup3(null, l.fd, unix.O_CLOEXEC)
		_ = unix.Close(null)
	}
	// Before Linux 6.11 the receiver sleeps on.
	if thread := l.receiver.Load(); thread != 0 {
		_ = unix.Tgkill(unix.Getpid(), int(thread), wakeUp)
	}
	l.threads.Wait()
	_ = unix.Close(l.fd)
}
