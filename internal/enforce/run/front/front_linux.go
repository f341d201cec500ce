package front

import (
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// variable tells a process that it is the supervisor, and socketFD is its socket to the front.
	variable = "UMWELT_BEHIND_FRONT"
	socketFD = 3
	// notConfined is the status of `umwelt run` if it could not start the command.
	notConfined = 125
)

// isBehind says that this process is a supervisor.
var isBehind bool

func init() {
	isBehind = os.Getenv(variable) != ""
	if isBehind {
		_ = os.Unsetenv(variable)
		syscall.CloseOnExec(socketFD)
		return
	}
	if !runsInConversation(os.Args) || syscall.Access(HarnessMarker, syscall.F_OK) == nil {
		return
	}
	status, err := beFront()
	if err != nil {
		_, _ = os.Stderr.WriteString("umwelt: cannot start the supervisor, so the command was not run: " + err.Error() + "\n")
		status = notConfined
	}
	os.Exit(status)
}

// runsInConversation may say yes to another command line, to which a front makes no difference.
func runsInConversation(args []string) bool {
	isRun := false
	for _, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		switch {
		case arg == "--":
			return false
		case isRun && name == "--conversation":
			return true
		}
		isRun = isRun || arg == "run"
	}
	return false
}

// Front is the process that waits for this one's command.
type Front struct {
	socket *os.File
	told   chan struct{}
	once   sync.Once
}

// Behind returns the front of this process, or nil if it has none. gone is called
// if the front is killed before it is told a status.
func Behind(gone func()) *Front {
	if !isBehind {
		return nil
	}
	f := &Front{socket: os.NewFile(socketFD, "front"), told: make(chan struct{})}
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

// Detach lets the front exit with a status, or by [Interrupt], and leaves its streams and its terminal.
func (f *Front) Detach(status int, interrupts bool) {
	f.once.Do(func() {
		close(f.told)
		// The harness reads the streams to their end, and may signal the process group afterwards.
		_, _ = syscall.Setsid()
		if null, err := syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0); err == nil {
			for stream := range 3 {
				_ = syscall.Dup3(null, stream, 0)
			}
			_ = syscall.Close(null)
		}
		message := []byte{byte(status), 0}
		if interrupts {
			message[1] = 1
		}
		_, _ = f.socket.Write(message) // a front that has gone needs no status
	})
}

// beFront runs this program again as the supervisor, and returns its command's status.
func beFront() (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	pid, err := syscall.ForkExec(self, os.Args, &syscall.ProcAttr{Env: append(os.Environ(), variable+"=1"), Files: []uintptr{0, 1, 2, uintptr(pair[1])}})
	if err != nil {
		return 0, err
	}
	_ = syscall.Close(pair[1])
	// A signal that comes sooner ends the front, which the supervisor notices.
	forwardSignals(pid)
	var message [2]byte
	if n, _ := os.NewFile(uintptr(pair[0]), "supervisor").Read(message[:]); n == len(message) {
		if message[1] != 0 {
			Interrupt()
		}
		return int(message[0]), nil
	}
	var ended syscall.WaitStatus
	for err = syscall.EINTR; err == syscall.EINTR; { //nolint:errorlint // it is never wrapped
		_, err = syscall.Wait4(pid, &ended, 0, nil)
	}
	if ended.Signaled() {
		return 128 + int(ended.Signal()), err
	}
	return ended.ExitStatus(), err
}

func forwardSignals(pid int) {
	signals := make(chan os.Signal, 16)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	go func() {
		for sig := range signals {
			_ = syscall.Kill(pid, sig.(syscall.Signal)) // it may just have ended
		}
	}()
}

// Interrupt ends this process as Ctrl-C has ended the command. Only that
// tells a shell at the terminal to give up the rest of its loop or script.
func Interrupt() {
	if !signal.Ignored(syscall.SIGINT) {
		signal.Reset(syscall.SIGINT)
		_ = syscall.Kill(os.Getpid(), syscall.SIGINT)
		time.Sleep(time.Second) // another thread may be the one to get it
	}
}
