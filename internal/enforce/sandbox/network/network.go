//go:build linux

package network

import (
	"context"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// Sockets makes a socket in the sandbox's network namespace, as socket(2) does.
type Sockets func(domain, typ, protocol int) (*os.File, error)

// Options say whose network it is.
type Options struct {
	Run *gate.Run
	// Sockets is not called until the command runs, so a dry run needs none.
	Sockets Sockets
	// Place is a host folder that is private to the conversation.
	Place string
}

// Network is that of one run. It is safe for concurrent use.
type Network struct {
	run     *gate.Run
	sockets Sockets
	// view is the one at the start, which the variables and files follow.
	view *gate.View
	// isOpen says that some host could be reached.
	isOpen bool
	client *egress.Client

	// ctx ends with the run, and all listeners and connections with it.
	ctx    context.Context
	cancel context.CancelFunc

	proxy   func() (*egress.Proxy, error)
	proxyAt func() (netip.AddrPort, error)
}

// Open returns the network of a run. It must be closed.
func Open(ctx context.Context, opts Options) (*Network, error) {
	view, err := opts.Run.View()
	if err != nil {
		return nil, err
	}
	n := &Network{run: opts.Run, sockets: opts.Sockets, view: view, isOpen: egress.Possible(view), client: egress.New(opts.Run)}
	n.ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx))
	n.proxy = sync.OnceValues(func() (*egress.Proxy, error) { return egress.NewProxy(n.client) })
	n.proxyAt = sync.OnceValues(n.serveProxy)
	return n, nil
}

// Close drops all connections, and stops publishing.
func (n *Network) Close() error {
	n.cancel()
	return nil
}

// Hosts describes, one a line, the hosts that could be reached.
func (n *Network) Hosts() []string {
	if !n.isOpen {
		return []string{"none"}
	}
	return egress.Hosts(n.view)
}

// Report returns a line for each of the first refusals.
func (n *Network) Report() string { return n.client.Report() }

// Connect returns where in the namespace a TCP socket is to connect, in the family
// that it asked for. The error is a [syscall.Errno]. It may wait for a server or a person.
func (n *Network) Connect(_ context.Context, to netip.AddrPort) (netip.AddrPort, error) {
	if !n.isOpen || netip.AddrPortFrom(to.Addr().Unmap(), to.Port()) != proxyAddress() {
		return to, nil
	}
	at, err := n.proxyAt()
	if err != nil {
		return to, syscall.ECONNREFUSED
	}
	if to.Addr().Is6() {
		return netip.AddrPortFrom(netip.AddrFrom16(at.Addr().As16()), at.Port()), nil
	}
	return at, nil
}

// Listening is told of a TCP socket that has begun to listen. It returns at once
// and does not keep the socket, which the caller closes.
func (n *Network) Listening(*os.File, netip.AddrPort) {}

func (n *Network) serveProxy() (netip.AddrPort, error) {
	proxy, err := n.proxy()
	if err != nil {
		return netip.AddrPort{}, err
	}
	listener, at, err := n.listen()
	if err != nil {
		return at, err
	}
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	go proxy.Serve(listener)
	return at, nil
}
