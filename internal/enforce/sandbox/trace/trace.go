//go:build linux && (amd64 || arm64)

package trace

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Handler is told what the processes are about to do. Each waits for its answer.
type Handler interface {
	// Before returns the error with which the call is to fail, or zero.
	Before(Use) unix.Errno
	// Started says whether a program that was just loaded may run. Thread
	// is the id under which the process asked for it.
	Started(pid, thread int) bool
}

// Tracer follows a process and all that it starts.
type Tracer struct {
	handler Handler
	caps    Caps
	calls   map[uint64][]operand
	buf     [unix.PathMax]byte
	main    *os.Process
	ending  bool
	// Suspend, if set, is called when the first process is stopped by job
	// control, and returns when the job is continued.
	Suspend func()

	mu       sync.Mutex
	threads  map[int]int // each thread's process; zero where no cap needs it
	spent    time.Duration
	received map[unix.Signal]time.Time
	sent     map[os.Signal]bool
	exceeded string
}

// Attach starts tracing a process. If this thread ends, the process is killed.
func Attach(pid int, handler Handler, caps Caps) (*Tracer, error) {
	const options = unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACEEXEC |
		unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
	if err := ptrace(unix.PTRACE_SEIZE, pid, options); err != nil {
		return nil, err
	}
	main, err := os.FindProcess(pid)
	if err != nil {
		return nil, err
	}
	return &Tracer{
		handler: handler, caps: caps, calls: paths(), main: main,
		threads: map[int]int{pid: pid}, received: map[unix.Signal]time.Time{}, sent: map[os.Signal]bool{},
	}, nil
}

func ptrace(request, pid int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(pid), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// Signal sends a signal to the first process.
func (t *Tracer) Signal(sig os.Signal) error {
	t.mu.Lock()
	t.sent[sig] = true
	t.mu.Unlock()
	return t.main.Signal(sig)
}

// Received returns when the first process last got a signal that was not from [Tracer.Signal].
func (t *Tracer) Received(sig unix.Signal) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.received[sig]
}

// Run returns when the first process has ended and the rest have been killed.
// It names the cap that ended them, if one did.
func (t *Tracer) Run() (status unix.WaitStatus, exceeded string, err error) {
	defer t.watch()()
	for {
		pid, event, err := t.next()
		switch {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.ECHILD):
			t.mu.Lock()
			defer t.mu.Unlock()
			return status, t.exceeded, nil
		case err != nil:
			return 0, "", fmt.Errorf("waiting for the command: %w", err)
		case event.Stopped():
			t.stopped(pid, event)
		case pid == t.main.Pid:
			status, t.ending = event, true
			t.signalAll(unix.SIGKILL)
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
	if _, known := t.threads[pid]; !status.Stopped() {
		delete(t.threads, pid)
		t.spent += spent
	} else if !known {
		t.threads[pid] = 0
		if t.caps.sampled() {
			t.threads[pid] = int(sum(pid, "/status", "Tgid:"))
		}
	}
	return pid, status, nil
}

// stopped ignores errors from ptrace: they mean that the thread was killed meanwhile.
func (t *Tracer) stopped(pid int, status unix.WaitStatus) {
	if t.ending {
		_ = unix.Kill(pid, unix.SIGKILL)
		return
	}
	var deliver unix.Signal
	switch sig := status.StopSignal(); int(status) >> 16 {
	case unix.PTRACE_EVENT_SECCOMP:
		t.syscall(pid)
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
	case unix.PTRACE_EVENT_STOP:
		if sig != unix.SIGTRAP {
			_ = ptrace(unix.PTRACE_LISTEN, pid, 0)
			if pid == t.main.Pid && sig != unix.SIGSTOP {
				t.suspend()
			}
			return
		}
	case 0:
		deliver = sig
		// Go's runtime sends itself SIGURG all the time, and nobody forwards that.
		if sig != unix.SIGURG && unix.Tgkill(t.main.Pid, pid, 0) == nil {
			t.mu.Lock()
			if !t.sent[sig] {
				t.received[sig] = time.Now()
			}
			delete(t.sent, sig)
			t.mu.Unlock()
		}
	}
	_ = unix.PtraceCont(pid, int(deliver))
}

// suspend stops every process first, since nothing samples them meanwhile.
func (t *Tracer) suspend() {
	if t.Suspend != nil {
		t.signalAll(unix.SIGSTOP)
		t.Suspend()
		t.signalAll(unix.SIGCONT)
	}
}

// signalAll runs on the tracing thread, so no id in the map can have been reused.
func (t *Tracer) signalAll(sig unix.Signal) {
	for pid := range t.threads {
		_ = unix.Kill(pid, sig)
	}
}

// syscallInfo is struct ptrace_syscall_info at a seccomp stop.
type syscallInfo struct {
	_    [24]byte
	nr   uint64
	args [6]uint64
}

func (t *Tracer) syscall(pid int) {
	var call syscallInfo
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(pid), unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0); errno != 0 {
		return
	}
	if call.nr == unix.SYS_KILL && int32(call.args[0]) == 0 {
		t.signalGroup(pid, unix.Signal(int32(call.args[1])))
	}
	for _, operand := range t.calls[call.nr] {
		if use, ok := operand.read(pid, &call, t.buf[:]); ok {
			if errno := t.handler.Before(use); errno != 0 {
				_ = skip(pid, errno)
				return
			}
		}
	}
}

// signalGroup does the work of kill(0, sig), for the traced members of the group alone.
func (t *Tracer) signalGroup(caller int, sig unix.Signal) {
	group, err := unix.Getpgid(caller)
	if skip(caller, 0) != nil || err != nil {
		_ = unix.Kill(caller, unix.SIGKILL)
		return
	}
	for pid := range t.threads {
		if other, _ := unix.Getpgid(pid); other == group && unix.Tgkill(pid, pid, 0) == nil {
			_ = unix.Kill(pid, sig)
		}
	}
}
