//go:build linux

package network

import (
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// doorAddress is where in the namespace every run has its own listeners.
func doorAddress() netip.Addr { return netip.AddrFrom4([4]byte{127, 77, 0, 1}) }

// listen opens a listener of this process in the namespace.
func (n *Network) listen() (net.Listener, netip.AddrPort, error) {
	socket, err := n.sockets(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	defer socket.Close()
	if err := unix.Bind(int(socket.Fd()), &unix.SockaddrInet4{Addr: doorAddress().As4()}); err != nil {
		return nil, netip.AddrPort{}, err
	}
	if err := unix.Listen(int(socket.Fd()), unix.SOMAXCONN); err != nil {
		return nil, netip.AddrPort{}, err
	}
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	at, err := netip.ParseAddrPort(listener.Addr().String())
	return listener, at, err
}
