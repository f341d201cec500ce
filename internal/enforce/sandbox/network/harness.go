//go:build linux

package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
)

// ConnectHarness is [Network.Connect] for a confined harness's own processes, which
// also reach [Options.Harness]. No other process can dial the doors that it gives them.
func (n *Network) ConnectHarness(ctx context.Context, to netip.AddrPort) (netip.AddrPort, error) {
	plain := netip.AddrPortFrom(concrete(to.Addr()), to.Port())
	host, isNamed := n.names.of(plain.Addr())
	if !isNamed {
		host = plain.Addr().String()
	}
	target := egress.Target(host, strconv.Itoa(int(to.Port())))
	isProxy := plain == proxyAddress()
	if !isProxy && !n.harness.Has(target) {
		return n.Connect(ctx, to)
	}
	proxy, err := n.proxy()
	if err != nil {
		return to, errnoOf(err)
	}
	at, err := n.harnessProxyAt()
	if !isProxy {
		at, err = n.serveOnce(plain, func() {}, func(client net.Conn, sent func()) { proxy.With(n.harness).Play(n.ctx, client, target, sent) })
	}
	return inFamilyOf(to, at, err)
}

// Listen listens on an abstract address in the sandbox's namespace.
func (n *Network) Listen(address string) (*net.UnixListener, error) {
	socket, err := n.sockets(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	if err := errors.Join(unix.Bind(int(socket.Fd()), &unix.SockaddrUnix{Name: address}), unix.Listen(int(socket.Fd()), unix.SOMAXCONN)); err != nil {
		return nil, err
	}
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	return listener.(*net.UnixListener), nil
}
