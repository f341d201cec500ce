//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/diagnose"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/inside"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// socketSuffix ends the name of the socket on which a shared sandbox listens.
const socketSuffix = ".socket"

// A holder is the first process of a sandbox, as its supervisor sees it.
type holder struct {
	control int
	// root is the sandbox's root folder, and network stands for its network namespace.
	root    int
	network uint64
	// complaints is bubblewrap's standard error, if this run has started it.
	complaints *os.File

	// asking keeps to one request at a time. Start is the first, and lasts until started is known.
	asking  sync.Mutex
	started func() error
}

func findBubblewrap(l *layout) (string, error) {
	found, err := exec.LookPath("bwrap")
	if err != nil {
		return "", diagnose.Explain("", err)
	}
	if l != nil && worldpath.Within(found, l.root) {
		return "", fmt.Errorf("%s lies in the world, where a command could have written it; put the system's bubblewrap first on PATH", found)
	}
	return found, nil
}

// launch starts bubblewrap. It returns at once; [holder.greet] waits for it.
func (h *holder) launch(bwrap string, args []string, control int, shared, ownSession bool) error {
	theirs := os.NewFile(uintptr(control), "control")
	defer theirs.Close()
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	complaints, stderr, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stderr.Close()
	h.complaints = complaints

	args = append(args, "--", "/proc/self/fd/"+strconv.Itoa(inside.BinaryFD), inside.Marker)
	if shared {
		// It outlives this process, and must not keep a pipe of the caller's open.
		_ = unix.CloseRange(inside.ControlFD, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC)
		args = append(args, inside.Shared)
	}
	cmd := exec.Command(bwrap, args...)
	cmd.Env, cmd.Dir, cmd.Stderr, cmd.ExtraFiles = []string{}, "/", stderr, []*os.File{theirs, self}
	cmd.SysProcAttr = &unix.SysProcAttr{Setsid: ownSession}
	// Bubblewrap inherits the mask, and so lives through what is meant for the command.
	if err := withBlocked(append(forwarded(), stopping()...), cmd.Start); err != nil {
		return fmt.Errorf("starting bubblewrap: %w", err)
	}
	go cmd.Wait() //nolint:errcheck // it ends with the holder, and the tracer has the command's status
	return nil
}

// startAlone starts a sandbox that ends when it is closed. The thread must be locked.
func startAlone(bwrap string, args []string, ownSession bool) (*holder, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	h := &holder{control: pair[0], root: -1}
	if err := h.launch(bwrap, args, pair[1], false, ownSession); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// socketIn returns the address of a socket in a folder whose own path may be too long for one.
func socketIn(folder int, name string) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: selfLink(folder) + "/" + name}
}

func dial(address *unix.SockaddrUnix) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		if err = unix.Connect(fd, address); err != nil {
			_ = unix.Close(fd)
		}
	}
	return fd, err
}

// join connects to a place's sandbox with these arguments, and starts it if there is none.
func join(p *place, bwrap string, args []string) (h *holder, err error) {
	h = &holder{root: -1}
	name := identity(args) + socketSuffix
	address := socketIn(p.fd(), name)
	if h.control, err = dial(address); err == nil {
		return h, nil
	}
	// Commands that start together must come to one sandbox.
	starting, err := unix.Openat(p.fd(), "starting", unix.O_RDONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	defer unix.Close(starting)
	if err := unix.Flock(starting, unix.LOCK_EX); err != nil {
		return nil, err
	}
	if h.control, err = dial(address); err == nil {
		return h, nil
	}
	_ = unix.Unlinkat(p.fd(), name, 0) // one that has ended left it
	listener, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err = errors.Join(unix.Bind(listener, address), unix.Listen(listener, unix.SOMAXCONN)); err == nil {
		h.control, err = dial(address)
	}
	if err != nil {
		_ = unix.Close(listener)
		return nil, fmt.Errorf("making the conversation's socket in %s: %w", p.dir, err)
	}
	if err := h.launch(bwrap, args, listener, true, true); err != nil {
		h.close()
		return nil, err
	}
	return h, nil
}

// errHolderGone says that a shared sandbox ended just as it was joined.
var errHolderGone = errors.New("the conversation's sandbox has just ended")

// greet waits until the sandbox stands.
func (h *holder) greet() error {
	hello, err := inside.Receive(h.control)
	if err == nil && hello.Kind == inside.Hello && len(hello.Files) == 2 {
		defer unix.Close(hello.Files[1])
		h.root = hello.Files[0]
		h.network, err = unix.GetsockoptUint64(hello.Files[1], unix.SOL_SOCKET, unix.SO_NETNS_COOKIE)
		return explained("", err)
	}
	hello.Close()
	if h.complaints == nil {
		return errHolderGone
	}
	said, _ := io.ReadAll(io.LimitReader(h.complaints, 4096))
	return explained(string(said), errors.New("bubblewrap could not make the sandbox, so the command was not run"))
}

func explained(stderr string, err error) error {
	if err == nil {
		return nil
	}
	return diagnose.Explain(stderr, err)
}

// start asks for a command, and returns the listener of its filter. The command's
// first call, which loads its program, is then waiting there.
func (h *holder) start(spec *inside.Spec, streams [3]int) (listener int, err error) {
	data, err := spec.Encode()
	if err != nil {
		return -1, err
	}
	plan, err := memoryFile(data)
	if err != nil {
		return -1, err
	}
	defer unix.Close(plan)
	if err := inside.Send(h.control, inside.Message{Kind: inside.Start, Files: append([]int{plan}, streams[:]...)}); err != nil {
		return -1, err
	}
	reply, err := inside.Receive(h.control)
	if err != nil || reply.Kind != inside.Filtered || len(reply.Files) != 1 {
		return -1, explained(string(reply.Data), errors.Join(errors.New("cannot confine the command"), err))
	}
	h.started = sync.OnceValue(func() error {
		_, err := h.reply()
		return err
	})
	return reply.Files[0], nil
}

func (h *holder) reply() (inside.Message, error) {
	m, err := inside.Receive(h.control)
	if err == nil && m.Kind == inside.Errno && len(m.Data) == 1 {
		err = unix.Errno(m.Data[0])
	}
	return m, err
}

// socket makes a socket in the sandbox's network namespace.
func (h *holder) socket(domain, kind, protocol int) (*os.File, error) {
	h.asking.Lock()
	defer h.asking.Unlock()
	if err := h.started(); err != nil {
		return nil, err
	}
	if err := inside.Send(h.control, inside.Message{Kind: inside.Socket, Data: []byte{byte(domain), byte(kind), byte(protocol)}}); err != nil {
		return nil, err
	}
	m, err := h.reply()
	if err != nil || len(m.Files) != 1 {
		return nil, errors.Join(err, errors.New("the sandbox gave no socket"))
	}
	if err := unix.SetNonblock(m.Files[0], kind&unix.SOCK_NONBLOCK != 0); err != nil {
		m.Close()
		return nil, err
	}
	return os.NewFile(uintptr(m.Files[0]), "socket"), nil
}

// close leaves the sandbox, which ends it unless it is shared.
func (h *holder) close() {
	h.asking.Lock()
	defer h.asking.Unlock()
	_, _ = unix.Close(h.control), unix.Close(h.root)
	h.control, h.root = -1, -1
	if h.complaints != nil {
		_ = h.complaints.Close()
	}
}

// endHolders ends the sandboxes of a place, and returns when they have begun to go.
func endHolders(dir string) {
	folder, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(folder)
	for _, name := range namesIn(dir) {
		if !strings.HasSuffix(name, socketSuffix) {
			continue
		}
		control, err := dial(socketIn(folder, name))
		if err != nil {
			continue // it has ended by itself
		}
		for err = inside.Send(control, inside.Message{Kind: inside.End}); err == nil; {
			var m inside.Message
			m, err = inside.Receive(control)
			m.Close()
		}
		_ = unix.Close(control)
	}
}
