//go:build amd64 || arm64

package whole

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/umwelt-policy/umwelt/internal/enforce/run/front"
)

const (
	// marker is there only inside. A variable would not do: a harness may load a file
	// of them that the agent wrote, and an ordinary hook must never stand down.
	marker = front.HarnessMarker
	// These are abstract, so only the harness's network namespace has them, and no command's.
	hookAddress    = "@umwelt-hook"
	commandAddress = "@umwelt-run"
)

// A request follows the three streams of the process that sends it. Then come the
// numbers of the signals that it gets, and the answer is its exit status.
type request struct {
	// Args follow "umwelt". There are none for the hook.
	Args []string
	Dir  string
	Env  []string
}

// Inside says whether this process runs in a harness's sandbox.
func Inside() bool { return syscall.Access(marker, syscall.F_OK) == nil }

// Relay has the hook's event, or a command line that the hook wrote, dealt with outside
// on this process's streams. It returns the exit status.
func Relay(args []string) (status int, err error) {
	address := commandAddress
	if args == nil {
		address = hookAddress
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: address})
	if errors.Is(err, syscall.EACCES) {
		return 0, errors.New("only the harness itself may call its hook")
	}
	if err != nil {
		return 0, fmt.Errorf("cannot reach the umwelt that runs this harness: %w", err)
	}
	defer conn.Close()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	dir, _ := os.Getwd() // without one, the command is refused
	out := json.NewEncoder(conn)
	if _, _, err = conn.WriteMsgUnix([]byte{0}, syscall.UnixRights(0, 1, 2), nil); err == nil {
		err = out.Encode(request{args, dir, os.Environ()})
	}
	if err == nil {
		go func() {
			for sig := range signals {
				_ = out.Encode(sig) // a broken connection shows below
			}
		}()
		err = json.NewDecoder(conn).Decode(&status)
	}
	if err != nil {
		return 0, fmt.Errorf("the umwelt that runs this harness gave no answer: %w", err)
	}
	return status, nil
}

// streams are the standard input, output and error of a process inside.
type streams [3]*os.File

func (s *streams) close() {
	for _, f := range s {
		_ = f.Close() // the sender has its own
	}
}

func receiveStreams(conn *net.UnixConn) (*streams, error) {
	var s streams
	control := make([]byte, syscall.CmsgSpace(4*len(s)))
	_, size, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("no streams were sent")
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != len(s) {
		for _, fd := range fds {
			_ = syscall.Close(fd)
		}
		return nil, errors.New("other than three streams were sent")
	}
	for i, fd := range fds {
		s[i] = os.NewFile(uintptr(fd), "stream")
	}
	return &s, nil
}
