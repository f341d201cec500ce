//go:build linux

package network

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A listener is a TCP socket that listens, as sock_diag(7) tells of it.
type listener struct {
	at    netip.AddrPort
	inode uint32
	// onlyIPv6 says that an IPv6 socket takes no IPv4 connections.
	onlyIPv6 bool
}

// takes says whether a connection to an address, on the listener's port, would reach it.
func (l listener) takes(address netip.Addr) bool {
	own := l.at.Addr().Unmap()
	if !own.IsUnspecified() {
		return own == address
	}
	return own.Is4() == address.Is4() || (own.Is6() && !l.onlyIPv6)
}

// The parts of linux/inet_diag.h that package unix lacks.
const (
	diagRequestSize = 56
	diagMessageSize = 72
	diagOnlyIPv6    = 11
	stateListen     = 10
)

// listenersOn asks the kernel who listens on a port in a namespace. To try a connection
// or a bind instead would disturb the server.
func listenersOn(sockets Sockets, port uint16) (found []listener, err error) {
	socket, err := sockets(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		request := make([]byte, unix.NLMSG_HDRLEN+diagRequestSize)
		binary.NativeEndian.PutUint32(request, uint32(len(request)))
		binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
		binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
		body := request[unix.NLMSG_HDRLEN:]
		body[0], body[1] = family, unix.IPPROTO_TCP
		binary.NativeEndian.PutUint32(body[4:], 1<<stateListen)
		binary.BigEndian.PutUint16(body[8:], port)
		if _, err := socket.Write(request); err != nil {
			return nil, err
		}
		if found, err = readListeners(socket, found); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(found, func(l listener) bool { return l.at.Port() != port }), nil
}

// readListeners appends the kernel's answer to one request.
func readListeners(socket *os.File, found []listener) ([]listener, error) {
	buffer := make([]byte, 8<<10)
	for {
		size, err := socket.Read(buffer)
		if err != nil {
			return nil, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:size])
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			// Either kind of last message starts with a negated errno, or with zero.
			isLast := m.Header.Type == unix.NLMSG_DONE || m.Header.Type == unix.NLMSG_ERROR
			switch {
			case isLast && len(m.Data) >= 4 && binary.NativeEndian.Uint32(m.Data) != 0:
				return nil, syscall.Errno(-binary.NativeEndian.Uint32(m.Data))
			case isLast:
				return found, nil
			case len(m.Data) < diagMessageSize:
				return nil, errors.New("the kernel's list of sockets is malformed")
			}
			found = append(found, parseListener(m.Data))
		}
	}
}

// parseListener reads a struct inet_diag_msg and the attributes after it.
func parseListener(data []byte) listener {
	address := netip.AddrFrom16([16]byte(data[8:]))
	if data[0] == unix.AF_INET {
		address = netip.AddrFrom4([4]byte(data[8:]))
	}
	l := listener{at: netip.AddrPortFrom(address, binary.BigEndian.Uint16(data[4:])), inode: binary.NativeEndian.Uint32(data[68:])}
	for rest := data[diagMessageSize:]; len(rest) > unix.NLA_HDRLEN; {
		if binary.NativeEndian.Uint16(rest[2:]) == diagOnlyIPv6 {
			l.onlyIPv6 = rest[unix.NLA_HDRLEN] != 0
		}
		padded := (int(binary.NativeEndian.Uint16(rest)) + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1)
		rest = rest[min(len(rest), max(padded, unix.NLA_HDRLEN)):]
	}
	return l
}

// HostListens says whether a port of the host's loopback may have a server, other
// than one that the conversation with this place has published there.
func HostListens(place string, port uint16) bool {
	found, err := hostListeners(place, port)
	return err != nil || len(found) > 0
}

func hostListeners(place string, port uint16) ([]listener, error) {
	found, err := listenersOn(hostSockets, port)
	return slices.DeleteFunc(found, func(l listener) bool {
		if place == "" {
			return false
		}
		_, err := os.Lstat(publishedMark(place, l.inode))
		return err == nil
	}), err
}

// publishedMark is the file that says that a socket on the host is the conversation's own.
func publishedMark(place string, inode uint32) string {
	return filepath.Join(place, "published-"+strconv.FormatUint(uint64(inode), 10))
}
