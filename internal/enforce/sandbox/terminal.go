//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/trace"
)

const (
	// echoWithin is how near in time two signals must be to count as one that was
	// sent to the whole process group.
	echoWithin = 50 * time.Millisecond
	// quietAfter is how long a terminal may take to answer a query that the command had sent it.
	quietAfter = 50 * time.Millisecond
)

func forwarded() []os.Signal {
	return []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH}
}

// stopping are caught, so that this process stops only when it has stopped the sandbox.
func stopping() []os.Signal { return []os.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} }

// withBlocked runs f with signals blocked on this thread.
func withBlocked(signals []os.Signal, f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var set, old unix.Sigset_t
	for _, sig := range signals {
		set.Val[0] |= 1 << (sig.(unix.Signal) - 1)
	}
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &set, &old); err != nil {
		return err
	}
	return errors.Join(f(), unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil))
}

// terminal hands this process's signals to the command. A command with a sandbox
// of its own stays in this process group, so that job control, pipelines and a
// signal to the group work as without one. A nil terminal does nothing.
type terminal struct {
	tty     int // or -1
	modes   *unix.Termios
	signals chan os.Signal
	// apart says that the command is in another session, as in a shared sandbox.
	apart bool
	// asking lets one question at a time have the terminal, and keeps it open meanwhile.
	asking sync.Mutex
}

func openTerminal(apart bool) *terminal {
	tty, _ := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	modes, _ := unix.IoctlGetTermios(tty, unix.TCGETS)
	return &terminal{tty: tty, modes: modes, signals: make(chan os.Signal, 16), apart: apart}
}

func (t *terminal) controlsJob() bool { return t.tty >= 0 && !t.apart }

// catch holds this process's signals until attend hands them on.
func (t *terminal) catch() {
	if t == nil {
		return
	}
	for _, sig := range forwarded() {
		if !signal.Ignored(sig) {
			signal.Notify(t.signals, sig)
		}
	}
	if t.controlsJob() {
		signal.Notify(t.signals, stopping()...)
	} else if t.tty >= 0 {
		signal.Notify(t.signals, unix.SIGTSTP)
	}
}

// stopSelf returns when this process has been stopped and continued.
func stopSelf() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Sent to this thread, it stops the process before the call returns.
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGSTOP)
}

// attend starts handing signals on. stop stops this process, once the command has been stopped.
func (t *terminal) attend(tracer *trace.Tracer, stop func()) {
	if t == nil {
		return
	}
	if t.controlsJob() {
		tracer.Suspend = stop
	}
	go func() {
		handed := map[unix.Signal]time.Time{}
		for each := range t.signals {
			sig, since := each.(unix.Signal), time.Now().Add(-echoWithin)
			if t.apart && sig == unix.SIGTSTP {
				// In a session of its own, the command would take no notice.
				tracer.SignalAll(unix.SIGSTOP)
				stop()
				tracer.SignalAll(unix.SIGCONT)
			} else if !t.apart {
				time.AfterFunc(echoWithin, func() {
					if tracer.Received(sig).Before(since) {
						_ = tracer.Signal(sig) // it may just have ended
					}
				})
			} else if handed[sig].Before(since) {
				// It stands for one to the whole group, which the command is not in.
				handed[sig] = time.Now()
				tracer.SignalAll(sig)
			}
		}
	}()
}

func (t *terminal) foreground() int {
	group, _ := unix.IoctlGetUint32(t.tty, unix.TIOCGPGRP)
	return int(group)
}

func (t *terminal) setForeground(group int) {
	_ = withBlocked([]os.Signal{unix.SIGTTOU}, func() error { return unix.IoctlSetPointerInt(t.tty, unix.TIOCSPGRP, group) })
}

// borrow is [Process.BorrowTerminal].
func (t *terminal) borrow(tracer *trace.Tracer) (giveBack func(), ok bool) {
	if t == nil {
		return nil, false
	}
	t.asking.Lock()
	resume := tracer.Pause()
	theirs, _ := unix.IoctlGetTermios(t.tty, unix.TCGETS)
	group := t.foreground()
	// A shell in the sandbox gives the terminal to process groups of its own.
	isCommands := slices.ContainsFunc(tracer.Threads(), func(thread int) bool {
		its, _ := unix.Getpgid(thread)
		return its == group
	})
	if t.modes == nil || (group != unix.Getpgrp() && !isCommands) {
		resume()
		t.asking.Unlock()
		return nil, false
	}
	t.setForeground(unix.Getpgrp())
	time.Sleep(quietAfter)
	_ = unix.IoctlSetTermios(t.tty, unix.TCSETSF, t.modes)
	return func() {
		defer t.asking.Unlock()
		_ = unix.IoctlSetTermios(t.tty, unix.TCSETS, theirs)
		t.setForeground(group)
		resume()
	}, true
}

// release takes the terminal back from a process group that died with the sandbox, and stops handing signals on.
func (t *terminal) release() {
	if t == nil {
		return
	}
	signal.Stop(t.signals)
	close(t.signals)
	t.asking.Lock()
	defer t.asking.Unlock()
	if t.tty < 0 {
		return
	}
	if group := t.foreground(); group > 0 && errors.Is(unix.Kill(-group, 0), unix.ESRCH) {
		t.setForeground(unix.Getpgrp())
	}
	_ = unix.Close(t.tty)
	t.tty, t.modes = -1, nil
}
