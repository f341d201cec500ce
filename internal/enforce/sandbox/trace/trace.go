//go:build linux && (amd64 || arm64)

package trace

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Handler is told what the processes do. Each waits for its answer.
type Handler interface {
	// Started says whether a program that was just loaded may run. Thread
	// is the id under which the process asked for it.
	Started(pid, thread int) bool
	// Supervises says whether a system call waits for a supervisor.
	Supervises(number uint32) bool
	// Born is told of each new thread or process, before it runs.
	Born(thread int)
}

// End is how the first process ended.
type End struct {
	Status unix.WaitStatus
	// Exceeded names the cap that ended it, if one did.
	Exceeded string
}

// Tracer follows a process and all that it starts.
type Tracer struct {
	handler Handler
	caps    Caps
	main    int
	// ending makes every process that is heard of from now on be killed.
	ending atomic.Bool
	// paused is locked while no process may go on.
	paused sync.RWMutex

	// Suspend, if set, is called when the first process is stopped by job
	// control, and returns when the job is continued.
	Suspend func()
	// Outlived, if set, is called when the first process has ended and others are
	// left. Without it they are killed.
	Outlived func(End)
	// Ended, if set, is told of each thread that has ended.
	Ended func(thread int)

	mu sync.Mutex
	// threads has each thread's process, or zero where no cap needs it. An id
	// cannot be given to another process while it is here.
	threads map[int]int
	// alone holds the processes that have started no thread or child since their program was loaded.
	alone map[int]bool
	// pausing holds the threads that have a SIGSTOP of ours to come.
	pausing  map[int]bool
	spent    time.Duration
	received map[unix.Signal]time.Time
	sent     map[unix.Signal]bool
	exceeded string
}

// Attach starts tracing a process. If this thread ends, the process is killed.
func Attach(pid int, handler Handler, caps Caps) (*Tracer, error) {
	const options = unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACEEXEC |
		unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
	if err := ptrace(unix.PTRACE_SEIZE, pid, options); err != nil {
		return nil, err
	}
	return &Tracer{
		handler: handler, caps: caps, main: pid, threads: map[int]int{pid: pid},
		alone: map[int]bool{}, pausing: map[int]bool{}, received: map[unix.Signal]time.Time{}, sent: map[unix.Signal]bool{},
	}, nil
}

func ptrace(request, pid int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Threads returns the ids of the threads that live.
func (t *Tracer) Threads() []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.threads))
}

// IsAlone says that a thread shares its memory and its descriptors with no other.
// Loading a program ends all sharing, and the tracer hears of each clone before
// the thread that made it goes on.
func (t *Tracer) IsAlone(thread int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.alone[thread]
}

func (t *Tracer) setAlone(pid int, is bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.alone[pid] = is
}

// Run returns when no process is left.
func (t *Tracer) Run() (end End, err error) {
	defer t.watch()()
	for {
		pid, event, err := t.next()
		if err == nil && !event.Stopped() && t.Ended != nil {
			t.Ended(pid)
		}
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.ECHILD):
			return end, nil
		case err != nil:
			return end, fmt.Errorf("waiting for the command: %w", err)
		case event.Stopped():
			t.stopped(pid, event)
		case pid == t.main:
			t.mu.Lock()
			end, t.main = End{event, t.exceeded}, 0
			othersLive := len(t.threads) > 0
			t.mu.Unlock()
			if t.Outlived == nil {
				t.Kill()
			} else if othersLive && !t.ending.Load() {
				t.Outlived(end)
			}
		}
	}
}

// next waits for a tracee. With these flags the kernel leaves alone the
// ordinary children of this program, which others wait for.
func (t *Tracer) next() (pid int, status unix.WaitStatus, err error) {
	const tracees = unix.WCLONE | unix.WNOTHREAD
	pid = -1
	var spent time.Duration
	if t.caps.CPU > 0 {
		// A process's clock can be read until it is reaped, however short its life.
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOWAIT|tracees, nil); err != nil {
			return 0, 0, err
		}
		pid = int((*[5]int32)(unsafe.Pointer(&info))[4])
		spent = cpuTime(pid)
	}
	if pid, err = unix.Wait4(pid, &status, tracees, nil); err != nil {
		return 0, 0, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if status.Stopped() {
		t.note(pid)
	} else {
		delete(t.threads, pid)
		delete(t.pausing, pid)
		delete(t.alone, pid)
		t.spent += spent
	}
	return pid, status, nil
}

// note adds a thread, if it is new. The lock is held.
func (t *Tracer) note(thread int) {
	if _, known := t.threads[thread]; known {
		return
	}
	t.threads[thread] = 0
	if t.caps.sampled() {
		t.threads[thread] = int(sum(thread, "/status", "Tgid:"))
	}
}

// stopped ignores errors from ptrace: they mean that the thread was killed meanwhile.
func (t *Tracer) stopped(pid int, status unix.WaitStatus) {
	t.paused.RLock()
	t.paused.RUnlock() //nolint:staticcheck // it only waits for a pause to end
	if t.ending.Load() {
		_ = unix.Kill(pid, unix.SIGKILL)
		return
	}
	var deliver unix.Signal
	switch sig := status.StopSignal(); int(status) >> 16 {
	case unix.PTRACE_EVENT_SECCOMP:
		t.syscall(pid)
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK:
		t.setAlone(pid, false)
		t.noteChild(pid)
	case unix.PTRACE_EVENT_CLONE:
		t.setAlone(pid, false)
	case unix.PTRACE_EVENT_EXEC:
		former, err := unix.PtraceGetEventMsg(pid)
		if err == nil && int(former) != pid {
			t.mu.Lock()
			delete(t.threads, int(former))
			t.mu.Unlock()
		}
		if err != nil || !t.handler.Started(pid, int(former)) {
			_ = unix.Kill(pid, unix.SIGKILL)
			return
		}
		t.setAlone(pid, true)
	case unix.PTRACE_EVENT_STOP:
		if sig != unix.SIGTRAP {
			_ = ptrace(unix.PTRACE_LISTEN, pid, 0)
			if pid == t.main && sig != unix.SIGSTOP {
				t.suspend()
			}
			return
		}
		t.handler.Born(pid)
	case 0:
		repeatIfCutShort(pid, t.handler.Supervises)
		deliver = t.arrived(pid, sig)
	}
	_ = unix.PtraceCont(pid, int(deliver))
}

// noteChild learns of a child from its parent, which may end before the child is heard of.
func (t *Tracer) noteChild(parent int) {
	child, err := unix.PtraceGetEventMsg(parent)
	// It may as well have been heard of already, and have ended.
	var info unix.Siginfo
	if err != nil || unix.Waitid(unix.P_PID, int(child), &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.note(int(child))
}

// syscallInfo is struct ptrace_syscall_info at a seccomp stop.
type syscallInfo struct {
	_      [24]byte
	number uint64
	args   [6]uint64
}

// syscall deals with the few calls that the filter sends here. Their arguments
// are in registers, which no other thread can change. A thread whose call cannot
// be put right is killed.
func (t *Tracer) syscall(pid int) {
	var call syscallInfo
	var err error
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(pid), unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
	switch first := int32(call.args[0]); {
	case errno != 0:
		err = errno
	case call.number == unix.SYS_KILL && first == 0:
		err = t.signalGroup(pid, unix.Signal(int32(call.args[1])))
	case (call.number == unix.SYS_SOCKET || call.number == unix.SYS_SOCKETPAIR) && first == unix.AF_UNIX:
		// It keeps the bounds of messages as a datagram socket does, but must connect.
		err = setSecondArgument(pid, call.args[1]&(unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)|unix.SOCK_SEQPACKET)
	}
	if err != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}
