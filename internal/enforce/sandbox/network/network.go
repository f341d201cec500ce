//go:build linux

package network

import (
	"context"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// drainFor is how long what a command has sent may take to leave, once the run is over.
const drainFor = 10 * time.Second

// Sockets makes a socket in the sandbox's network namespace, as socket(2) does.
type Sockets func(domain, typ, protocol int) (*os.File, error)

// Options say whose network it is.
type Options struct {
	Run *gate.Run
	// Sockets is not called until the command runs, so a dry run needs none.
	Sockets Sockets
	// Place is a host folder that is private to the conversation.
	Place string
	// Harness, if set, carries what a confined harness sends for itself.
	Harness egress.Detour
}

// Network is that of one run. It is safe for concurrent use.
type Network struct {
	run     *gate.Run
	sockets Sockets
	place   string
	// view is the one at the start, which the variables and files follow.
	view *gate.View
	// isOpen says that some host could be reached.
	isOpen  bool
	client  *egress.Client
	harness egress.Detour

	// ctx ends with the run, and all listeners and connections with it.
	ctx    context.Context
	cancel context.CancelFunc

	// These start what they return when they are first called.
	proxy          func() (*egress.Proxy, error)
	proxyAt        func() (netip.AddrPort, error)
	harnessProxyAt func() (netip.AddrPort, error)
	resolverAt     func() (netip.Addr, error)
	names          names

	mu sync.Mutex
	// doors holds the run's own listeners, each with the place that it stands for.
	doors map[netip.AddrPort]netip.AddrPort
	// published maps a port to the inodes of the run's sockets that listen on it.
	published map[uint16][]uint32
	isClosed  bool
	// sending counts the connections on which the command may have more to send,
	// and publishing the ports that may be open on the host.
	sending, publishing sync.WaitGroup
}

// Open returns the network of a run. It must be closed.
func Open(ctx context.Context, opts Options) (*Network, error) {
	view, err := opts.Run.View()
	if err != nil {
		return nil, err
	}
	n := &Network{
		run: opts.Run, sockets: opts.Sockets, place: opts.Place, view: view, client: egress.New(opts.Run),
		harness: opts.Harness, isOpen: opts.Harness != nil || egress.Possible(view),
		doors: map[netip.AddrPort]netip.AddrPort{}, published: map[uint16][]uint32{},
	}
	n.ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx))
	n.proxy = sync.OnceValues(n.newProxy)
	n.resolverAt = sync.OnceValues(n.serveResolver)
	n.proxyAt = sync.OnceValues(func() (netip.AddrPort, error) { return n.serveProxy(nil) })
	n.harnessProxyAt = sync.OnceValues(func() (netip.AddrPort, error) { return n.serveProxy(n.harness) })
	return n, nil
}

// Close lets what the command has sent leave, and then drops all connections and stops
// publishing. Call it once the command's processes have gone, and before the run is ended.
// It may be called again.
func (n *Network) Close() error {
	n.mu.Lock()
	n.isClosed = true
	n.mu.Unlock()
	late := time.AfterFunc(drainFor, func() {
		n.client.Tell("a server did not take all that the command had sent it")
		n.cancel()
	})
	n.sending.Wait()
	late.Stop()
	n.cancel()
	n.publishing.Wait()
	return nil
}

// startSending counts one more connection for Close to wait for, unless it is too late.
func (n *Network) startSending() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.isClosed {
		n.sending.Add(1)
	}
	return !n.isClosed
}

// Hosts describes, one a line, the hosts that could be reached.
func (n *Network) Hosts() []string {
	if !n.isOpen {
		return nil
	}
	return egress.Hosts(n.view)
}

// Report returns a line for each of the first refusals.
func (n *Network) Report() string { return n.client.Report() }
