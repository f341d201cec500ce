//go:build linux

package network

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// doorAddress is where in the namespace every run has its own listeners.
func doorAddress() netip.Addr { return netip.AddrFrom4([4]byte{127, 77, 0, 1}) }

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// concrete returns the address that the kernel means by one that is unspecified.
func concrete(address netip.Addr) netip.Addr {
	switch address = address.Unmap().WithZone(""); {
	case !address.IsUnspecified():
		return address
	case address.Is4():
		return loopback4()
	}
	return netip.IPv6Loopback()
}

func socketAddress(at netip.AddrPort) (domain int, _ unix.Sockaddr) {
	if at.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

// hostSockets is [Sockets] for this process's own namespace.
func hostSockets(domain, typ, protocol int) (*os.File, error) {
	fd, err := unix.Socket(domain, typ|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

// bound returns a socket of this process in the namespace.
func (n *Network) bound(typ int, at netip.AddrPort) (*os.File, error) {
	domain, address := socketAddress(at)
	socket, err := n.sockets(domain, typ, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(int(socket.Fd()), address); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

// listen opens a listener of this process in the namespace.
func (n *Network) listen() (*net.TCPListener, netip.AddrPort, error) {
	socket, err := n.bound(unix.SOCK_STREAM, netip.AddrPortFrom(doorAddress(), 0))
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	defer socket.Close()
	if err := unix.Listen(int(socket.Fd()), unix.SOMAXCONN); err != nil {
		return nil, netip.AddrPort{}, err
	}
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	return listener.(*net.TCPListener), netip.AddrPortFrom(doorAddress(), port), nil
}

// dialInside connects to a server in the namespace.
func (n *Network) dialInside(to netip.AddrPort) (net.Conn, error) {
	domain, address := socketAddress(to)
	socket, err := n.sockets(domain, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	// On the loopback only a server whose queue is full makes this wait.
	patience := unix.NsecToTimeval(doorWait.Nanoseconds())
	if err := unix.SetsockoptTimeval(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_SNDTIMEO, &patience); err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(int(socket.Fd()), address)
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		return nil, err
	}
	return net.FileConn(socket)
}
