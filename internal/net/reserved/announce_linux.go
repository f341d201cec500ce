package reserved

import (
	"errors"
	"fmt"
	"net"

	"golang.org/x/sys/unix"
)

// nameOf returns an abstract socket's address. Like a port, it belongs to a network
// namespace, and is gone with its process.
func nameOf(port uint16) *net.UnixAddr {
	return &net.UnixAddr{Net: "unixgram", Name: fmt.Sprintf("@umwelt/console/%d", port)}
}

// announce takes a port's name until withdraw is called. Nothing is ever read from it.
func announce(port uint16) (withdraw func() error, err error) {
	socket, err := net.ListenUnixgram("unixgram", nameOf(port))
	if errors.Is(err, unix.EADDRINUSE) {
		// Another console has the same port at another address.
		return func() error { return nil }, nil
	} else if err != nil {
		return nil, err
	}
	return socket.Close, nil
}

// isAnnounced says that a console has a port's name. A process that may make no
// such socket goes by its state folder alone.
func isAnnounced(port uint16) bool {
	socket, err := net.DialUnix("unixgram", nil, nameOf(port))
	if err == nil {
		_ = socket.Close() // nothing was sent
	}
	return err == nil
}
