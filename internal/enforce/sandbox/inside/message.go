//go:build linux && (amd64 || arm64)

package inside

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// Marker is the first argument of a sandbox's first process. Shared, as the
// second, says that its control socket is one that listens.
const (
	Marker = "--umwelt-inside-sandbox"
	Shared = "shared"
)

// The descriptors that the process inherits.
const (
	ControlFD = 3 // a unix socket of the kind SOCK_SEQPACKET
	BinaryFD  = 4 // the running binary, which is mounted nowhere inside
)

// Kind says what a message is.
type Kind byte

// A supervisor is greeted, and then makes one request at a time.
const (
	Hello Kind = iota + 1 // carries the root folder, and a socket of the network namespace

	Start  // carries a file with the [Spec], and the three standard streams
	Socket // has a domain, a type and a protocol, of one byte each
	End    // asks that the whole sandbox end

	Filtered // follows Start, and carries the filter's listener
	Done     // ends a request, and carries the socket if one was asked for
	Errno    // ends a request, with an errno in one byte
	Failed   // ends Start, with the reason why the command could not be confined
)

// Message is one packet on the control socket.
type Message struct {
	Kind  Kind
	Data  []byte
	Files []int
}

// Close closes the descriptors that came with a message.
func (m Message) Close() {
	for _, fd := range m.Files {
		_ = unix.Close(fd)
	}
}

// Send sends a message.
func Send(socket int, m Message) error {
	var rights []byte
	if len(m.Files) > 0 {
		rights = unix.UnixRights(m.Files...)
	}
	for {
		if err := unix.Sendmsg(socket, append([]byte{byte(m.Kind)}, m.Data...), rights, nil, unix.MSG_NOSIGNAL); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Receive waits for a message. It returns io.EOF when the other side has gone.
func Receive(socket int) (Message, error) {
	data, extra := make([]byte, 512), make([]byte, 64)
	for {
		n, size, _, _, err := unix.Recvmsg(socket, data, extra, unix.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return Message{}, err
		case n == 0:
			return Message{}, io.EOF
		}
		m := Message{Kind: Kind(data[0]), Data: data[1:n]}
		parts, err := unix.ParseSocketControlMessage(extra[:size])
		if len(parts) > 0 {
			m.Files, err = unix.ParseUnixRights(&parts[0])
		}
		return m, err
	}
}
