//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/inside"
)

// drainFor is how long the copying of a standard stream may outlast the command.
const drainFor = 2 * time.Second

// Available says why a sandbox cannot be started here, as far as that is known without trying.
func Available() error {
	_, err := findBubblewrap()
	return err
}

func findBubblewrap() (string, error) {
	found, err := exec.LookPath("bwrap")
	if err != nil {
		return "", errors.New("the sandbox needs bubblewrap, and `bwrap` is not on PATH; install it with `apt install bubblewrap`, `dnf install bubblewrap` or the like")
	}
	return found, nil
}

// launcher is bubblewrap, with the socket to the first process inside it.
type launcher struct {
	cmd     *exec.Cmd
	control int
}

// launch must be called on a locked thread that outlives the sandbox.
func launch(b *box, root string, stdin io.Reader) (*launcher, error) {
	bwrap, err := findBubblewrap()
	if err != nil {
		return nil, err
	}
	if _, governed := b.id(bwrap); governed {
		return nil, fmt.Errorf("%s lies in the world, where a command could have written it; put the system's bubblewrap first on PATH", bwrap)
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	defer self.Close()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "control")
	defer theirs.Close()

	l := &launcher{control: pair[0], cmd: exec.Command(bwrap, append(b.arguments(root), "--", "/proc/self/fd/"+strconv.Itoa(inside.BinaryFD), inside.Marker)...)}
	l.cmd.Env, l.cmd.Dir = []string{}, "/"
	l.cmd.Stdin, l.cmd.Stdout, l.cmd.Stderr = stdin, b.opts.Stdout, b.opts.Stderr
	l.cmd.ExtraFiles, l.cmd.WaitDelay = []*os.File{theirs, self}, drainFor
	l.cmd.SysProcAttr = &unix.SysProcAttr{Setsid: !b.opts.Foreground}

	if err = unix.SetsockoptInt(l.control, unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err == nil {
		// Bubblewrap inherits the mask, and so lives through what is meant for the command.
		err = withBlocked(append(forwarded(), stopping()...), l.cmd.Start)
	}
	if err != nil {
		_ = unix.Close(l.control)
		return nil, fmt.Errorf("starting bubblewrap: %w", err)
	}
	return l, nil
}

// withBlocked runs f with signals blocked on this thread, which must be locked.
func withBlocked(signals []os.Signal, f func() error) error {
	var set, old unix.Sigset_t
	for _, sig := range signals {
		set.Val[0] |= 1 << (sig.(unix.Signal) - 1)
	}
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &set, &old); err != nil {
		return err
	}
	return errors.Join(f(), unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil))
}

// message is one from the process inside. Its kind is zero once that has become the command.
type message struct {
	kind     byte
	pid      int
	listener *os.File
}

func (l *launcher) receive() (m message, err error) {
	var kind [1]byte
	extra := make([]byte, 128)
	size := 0
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, size, _, _, err = unix.Recvmsg(l.control, kind[:], extra, unix.MSG_CMSG_CLOEXEC)
	}
	if err != nil {
		return m, err
	}
	parts, err := unix.ParseSocketControlMessage(extra[:size])
	for _, part := range parts {
		if who, err := unix.ParseUnixCredentials(&part); err == nil {
			m.pid = int(who.Pid)
		} else if fds, err := unix.ParseUnixRights(&part); err == nil {
			m.listener = os.NewFile(uintptr(fds[0]), "proxy")
		}
	}
	if m.kind = kind[0]; m.kind == inside.Failed {
		return m, fmt.Errorf("cannot confine the command: %s", l.rest())
	}
	return m, err
}

// rest returns what follows a message's first byte. It was sent in one piece with it.
func (l *launcher) rest() []byte {
	text := make([]byte, 512)
	n, _, _ := unix.Recvfrom(l.control, text, unix.MSG_DONTWAIT)
	return text[:max(n, 0)]
}

func (l *launcher) send(spec *inside.Spec) error {
	data, err := spec.Encode()
	if err != nil {
		return err
	}
	for len(data) > 0 {
		n, err := unix.SendmsgN(l.control, data, nil, nil, unix.MSG_NOSIGNAL)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		data = data[max(n, 0):]
	}
	return nil
}

// wait returns once bubblewrap has gone and the standard streams are drained.
func (l *launcher) wait() error {
	err := l.cmd.Wait()
	var exit *exec.ExitError
	if errors.As(err, &exit) || errors.Is(err, exec.ErrWaitDelay) || errors.Is(err, io.ErrClosedPipe) {
		return nil // the tracer has the command's own status
	}
	return err
}
