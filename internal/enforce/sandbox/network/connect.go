//go:build linux

package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
)

const (
	// maxDoors is how many connections a run may have that bypass its proxy.
	maxDoors = 1024
	// doorWait is how long a door waits for the connection that it was opened for.
	doorWait = 5 * time.Second
)

// Connect returns where in the namespace a TCP socket is to connect, in the family
// that it asked for. The error is a [syscall.Errno]. It may wait for a server or a person.
func (n *Network) Connect(ctx context.Context, to netip.AddrPort) (netip.AddrPort, error) {
	// With an unspecified address the kernel would connect to wherever the socket is bound.
	at, err := n.lead(ctx, netip.AddrPortFrom(concrete(to.Addr()), to.Port()))
	return inFamilyOf(to, at, err)
}

func inFamilyOf(to, at netip.AddrPort, err error) (netip.AddrPort, error) {
	switch {
	case err != nil:
		return to, errnoOf(err)
	case to.Addr().Is6():
		return netip.AddrPortFrom(netip.AddrFrom16(at.Addr().As16()), at.Port()), nil
	}
	return at, nil
}

func errnoOf(err error) syscall.Errno {
	if _, refused := errors.AsType[*broker.Refusal](err); refused {
		return syscall.EACCES
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return syscall.ETIMEDOUT
	}
	return syscall.EHOSTUNREACH
}

func (n *Network) lead(ctx context.Context, to netip.AddrPort) (netip.AddrPort, error) {
	if to.Addr() == doorAddress() {
		// A program may dial the address that getpeername(2) gave it, as to cancel a query.
		// Another run's door has that run's grants, and so is not there for this one.
		n.mu.Lock()
		original, isOwn := n.doors[to]
		n.mu.Unlock()
		if !isOwn {
			return to, syscall.ECONNREFUSED
		}
		to = original
	}
	if n.isOpen && to == proxyAddress() {
		return n.proxyAt()
	}
	host, isNamed := n.names.of(to.Addr())
	if !isNamed {
		host = to.Addr().String()
	}
	target := egress.Target(host, strconv.Itoa(int(to.Port())))
	if to.Addr().IsLoopback() {
		var leaves bool
		target, leaves = n.onHost(target, to)
		if !leaves {
			return to, nil
		}
	}
	return n.carry(ctx, target, to)
}

// carry opens a door for one connection. Plain TCP is dialled first, so that the
// program learns from connect(2) whether a server is there.
func (n *Network) carry(ctx context.Context, target checker.Request, to netip.AddrPort) (netip.AddrPort, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	var server net.Conn
	err := egress.ErrOnlyRequests
	// A call that declared an HTTP request has its requests read, so that they can be matched with it.
	if target.Scheme == "" {
		server, err = n.client.Dial(ctx, target)
	}
	serve := func(client net.Conn, sent func()) { egress.Splice(n.ctx, client, server, sent) }
	if errors.Is(err, egress.ErrOnlyRequests) {
		var proxy *egress.Proxy
		target.Scheme = ""
		proxy, err = n.proxy()
		serve = func(client net.Conn, sent func()) { proxy.Play(n.ctx, client, target, sent) }
	}
	if err != nil {
		return to, err
	}
	return n.serveOnce(to, func() {
		if server != nil {
			_ = server.Close() // nothing more is sent
		}
	}, serve)
}

// serveOnce opens a door that stands for a place, and serves the one connection that comes to it.
func (n *Network) serveOnce(to netip.AddrPort, hangUp func(), serve func(client net.Conn, sent func())) (netip.AddrPort, error) {
	door, at, err := n.openDoor(to)
	if err != nil {
		hangUp()
		return to, err
	}
	go func() {
		sent := sync.OnceFunc(n.sending.Done)
		defer sent()
		defer hangUp()
		defer n.forget(at)
		_ = door.SetDeadline(time.Now().Add(doorWait)) // it is open
		client, err := door.Accept()
		_ = door.Close() // it was for this connection alone
		if err == nil {
			serve(client, sent)
		}
	}()
	return at, nil
}

// openDoor opens a listener that stands for a place, and counts it as sending.
func (n *Network) openDoor(to netip.AddrPort) (*net.TCPListener, netip.AddrPort, error) {
	door, at, err := n.listen()
	if err != nil {
		return nil, at, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.isClosed || len(n.doors) >= maxDoors {
		return nil, at, errors.Join(syscall.ENOBUFS, door.Close())
	}
	n.doors[at] = to
	n.sending.Add(1)
	return door, at, nil
}

func (n *Network) forget(door netip.AddrPort) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.doors, door)
}

func (n *Network) newProxy() (*egress.Proxy, error) {
	proxy, err := egress.NewProxy(n.client)
	if err == nil {
		proxy.Inside = n.ownServer
	}
	return proxy, err
}

func (n *Network) serveProxy(detour egress.Detour) (netip.AddrPort, error) {
	proxy, err := n.proxy()
	if err != nil {
		return netip.AddrPort{}, err
	}
	if detour != nil {
		proxy = proxy.With(detour)
	}
	door, at, err := n.listen()
	if err != nil {
		return at, err
	}
	n.mu.Lock()
	n.doors[at] = proxyAddress()
	n.mu.Unlock()
	context.AfterFunc(n.ctx, func() { _ = door.Close() })
	go proxy.Serve(door)
	return at, nil
}
