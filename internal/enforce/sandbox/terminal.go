//go:build linux && (amd64 || arm64)

package sandbox

import (
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/trace"
)

// echoWithin is how near in time two signals must be to count as one that was
// sent to the whole process group.
const echoWithin = 50 * time.Millisecond

func forwarded() []os.Signal {
	return []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH}
}

// stopping are caught, so that this process stops only when it has stopped the sandbox.
func stopping() []os.Signal { return []os.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} }

// terminal hands this process's signals to the command. The command stays in
// this process group, so that job control, pipelines and a signal to the group
// work as without a sandbox. A nil terminal does nothing.
type terminal struct {
	tty     int // or -1
	modes   *unix.Termios
	signals chan os.Signal
}

func openTerminal() *terminal {
	tty, _ := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	modes, _ := unix.IoctlGetTermios(tty, unix.TCGETS)
	return &terminal{tty: tty, modes: modes, signals: make(chan os.Signal, 16)}
}

func (t *terminal) shared() bool { return t != nil && t.tty >= 0 }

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
	if t.shared() {
		signal.Notify(t.signals, stopping()...)
	}
}

func (t *terminal) attend(tracer *trace.Tracer) {
	if t == nil {
		return
	}
	if t.shared() {
		// Sent to this thread, it stops the process before the call returns.
		tracer.Suspend = func() { _ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGSTOP) }
	}
	go func() {
		for sig := range t.signals {
			since := time.Now().Add(-echoWithin)
			time.AfterFunc(echoWithin, func() {
				if tracer.Received(sig.(unix.Signal)).Before(since) {
					_ = tracer.Signal(sig) // it may just have ended
				}
			})
		}
	}()
}

// reclaim takes the terminal back from a process group that died with the sandbox.
func (t *terminal) reclaim() {
	if !t.shared() {
		return
	}
	if group, err := unix.IoctlGetUint32(t.tty, unix.TIOCGPGRP); err == nil && group > 0 && unix.Kill(-int(group), 0) == unix.ESRCH { //nolint:errorlint // a bare errno
		_ = withBlocked([]os.Signal{unix.SIGTTOU}, func() error { return unix.IoctlSetPointerInt(t.tty, unix.TIOCSPGRP, unix.Getpgrp()) })
	}
}

// reset drops what was typed and restores the modes. It fails in the background.
func (t *terminal) reset() bool {
	if !t.shared() {
		return true
	}
	group, err := unix.IoctlGetUint32(t.tty, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp() && unix.IoctlSetTermios(t.tty, unix.TCSETSF, t.modes) == nil
}

// release comes after the changes are applied, so that a second Ctrl-C does not cut that short.
func (t *terminal) release() {
	if t == nil {
		return
	}
	signal.Stop(t.signals)
	close(t.signals)
	if t.shared() {
		_ = unix.Close(t.tty)
	}
}
