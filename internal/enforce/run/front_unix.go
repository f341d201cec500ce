//go:build unix

package run

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A command of a conversation may leave a server running, which needs its
// supervisor, while the harness waits for `umwelt run` to exit. So the process that
// the harness started is only a front. It starts the supervisor, hands it signals,
// and exits with the status that it is told.

const (
	// frontVariable tells a process that it is the supervisor, and frontFD is its socket to the front.
	frontVariable = "UMWELT_BEHIND_FRONT"
	frontFD       = 3
)

// Behind returns the front of this process, or nil if it has none. It must be
// called first. gone is called if the front is killed before it is told a status.
func Behind(gone func()) *Front {
	if os.Getenv(frontVariable) == "" {
		return nil
	}
	_ = os.Unsetenv(frontVariable)
	syscall.CloseOnExec(frontFD)
	f := &Front{socket: os.NewFile(frontFD, "front"), told: make(chan struct{})}
	go func() {
		_, _ = f.socket.Read(make([]byte, 1)) // the front says nothing, so this returns at its end
		select {
		case <-f.told:
		default:
			gone()
		}
	}()
	return f
}

// Front is the process that waits for this one's command.
type Front struct {
	socket *os.File
	told   chan struct{}
}

// Detach lets the front exit with a status, and leaves its streams and its terminal.
func (f *Front) Detach(status int) {
	close(f.told)
	// The harness reads the streams to their end, and may signal the process group afterwards.
	_, _ = syscall.Setsid()
	for _, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
			_ = unix.Dup2(int(null.Fd()), int(stream.Fd()))
			_ = null.Close()
		}
	}
	_, _ = f.socket.Write([]byte{byte(status)}) // a front that has gone needs no status
}

// BeFront runs this program again as the supervisor, and returns its command's status.
func BeFront() (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return 0, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "supervisor"), os.NewFile(uintptr(pair[1]), "front")
	defer ours.Close()
	cmd := &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), frontVariable+"=1"),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: []*os.File{theirs},
	}
	signals := make(chan os.Signal, 16)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	if err := errors.Join(cmd.Start(), theirs.Close()); err != nil {
		return 0, err
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig) // it may just have ended
		}
	}()
	var status [1]byte
	if n, _ := ours.Read(status[:]); n == 1 {
		return int(status[0]), nil
	}
	_ = cmd.Wait() // the state says how it ended
	if ended, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && ended.Signaled() {
		return 128 + int(ended.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// PassInterrupt ends this process as Ctrl-C has ended the command. Only that
// tells a shell at the terminal to give up the rest of its loop or script.
func (c *Command) PassInterrupt(status int) {
	if status == 128+int(syscall.SIGINT) && !signal.Ignored(syscall.SIGINT) && c.isWatched() {
		signal.Reset(syscall.SIGINT)
		_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
		time.Sleep(time.Second) // another thread may be the one to get it
	}
}
