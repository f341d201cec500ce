//go:build linux

package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
)

const (
	// watchEvery is how often a published server is looked for. The kernel tells
	// nobody else that a socket has been closed.
	watchEvery = 200 * time.Millisecond
	// maxPublished is how many ports a run can have on the host, and maxVisitors how
	// many connections each of them serves at once.
	maxPublished = 64
	maxVisitors  = 256
)

// Listening is told of a TCP socket that has begun to listen. It returns at once
// and does not keep the socket, which the caller closes.
func (n *Network) Listening(socket *os.File, at netip.AddrPort) {
	port := at.Port()
	if _, isGranted := n.grantOf(port); !isGranted {
		return
	}
	info, err := socket.Stat()
	if err != nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	inodes, isWatched := n.published[port]
	switch {
	case n.isClosed:
	case !isWatched && len(n.published) == maxPublished:
		n.client.Tell(fmt.Sprintf("only %d ports of one command are published on the host", maxPublished))
	case !slices.Contains(inodes, inodeOf(info)):
		n.published[port] = append(inodes, inodeOf(info))
		if !isWatched {
			n.publishing.Go(func() { n.publish(port) })
		}
	}
}

func inodeOf(socket os.FileInfo) uint32 { return uint32(socket.Sys().(*syscall.Stat_t).Ino) }

// grantOf returns the access that a visitor to a port is, if the policy allows that
// outright. Nobody is asked, since each test suite opens ports that nobody wants to visit.
func (n *Network) grantOf(port uint16) (checker.Request, bool) {
	view, err := n.run.View()
	if err != nil {
		return checker.Request{}, false
	}
	hosts := []string{"127.0.0.1"}
	if listsLocalhost(view) {
		hosts = append(hosts, "localhost")
	}
	for _, host := range hosts {
		visit := egress.Target(host, strconv.Itoa(int(port)))
		if isAllowed(view, visit) {
			return visit, true
		}
	}
	return checker.Request{}, false
}

// servers returns those of the run's sockets that still listen on a port. Once there
// are none, the port is no longer watched.
func (n *Network) servers(port uint16, mayEnd bool) []listener {
	// The lock keeps a socket that has just begun to listen from being taken for one that has ended.
	n.mu.Lock()
	defer n.mu.Unlock()
	found, _ := listenersOn(n.sockets, port) // what cannot be found is not published
	found = slices.DeleteFunc(found, func(l listener) bool { return !slices.Contains(n.published[port], l.inode) })
	if mayEnd {
		n.published[port] = slices.DeleteFunc(n.published[port], func(inode uint32) bool {
			return !slices.ContainsFunc(found, func(l listener) bool { return l.inode == inode })
		})
	}
	if mayEnd && len(found) == 0 {
		delete(n.published, port)
	}
	return found
}

// publish keeps a port open on the host's loopback for as long as the run listens on it and the policy grants it.
func (n *Network) publish(port uint16) {
	var withdraw func()
	var failure error
	defer func() {
		if withdraw != nil {
			withdraw()
		}
	}()
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	for len(n.servers(port, true)) > 0 {
		switch _, isGranted := n.grantOf(port); {
		case isGranted && withdraw == nil:
			// A server that has just been restarted may still hold the port, so one failure says little.
			failedBefore := failure != nil
			withdraw, failure = n.openOnHost(port)
			if failure != nil && failedBefore {
				n.client.Tell(fmt.Sprintf("port %d is not published on the host: %v", port, failure))
			}
		case !isGranted && withdraw != nil:
			withdraw()
			withdraw = nil
		}
		select {
		case <-tick.C:
		case <-n.ctx.Done():
			return
		}
	}
}

// openOnHost listens on both loopback addresses, since a browser may take localhost for either.
func (n *Network) openOnHost(port uint16) (withdraw func(), err error) {
	ctx, cancel := context.WithCancel(n.ctx)
	var opened []net.Listener
	var marks []string
	withdraw = func() {
		cancel()
		for _, door := range opened {
			_ = door.Close() // it is open
		}
		for _, mark := range marks {
			_ = os.Remove(mark) // the place may have gone with the conversation
		}
	}
	for _, address := range []netip.Addr{loopback4(), netip.IPv6Loopback()} {
		door, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(address, port)))
		// A host may have no IPv6. But a port that is half another's would show now one server and now the other.
		if err != nil && address.Is6() && !errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		if err != nil {
			withdraw()
			return nil, err
		}
		opened, marks = append(opened, door), append(marks, n.mark(door))
	}
	for _, door := range opened {
		go n.admitAll(ctx, door, port)
	}
	return withdraw, nil
}

// mark records that a socket on the host is the conversation's own, and returns the record's path.
func (n *Network) mark(door *net.TCPListener) (path string) {
	raw, err := door.SyscallConn()
	if err != nil || n.place == "" {
		return ""
	}
	// Without the record, the port is only taken for a server of the host's.
	_ = raw.Control(func(fd uintptr) {
		var stat syscall.Stat_t
		if syscall.Fstat(int(fd), &stat) == nil {
			path = publishedMark(n.place, uint32(stat.Ino))
			_ = os.WriteFile(path, nil, 0o600)
		}
	})
	return path
}

func (n *Network) admitAll(ctx context.Context, door net.Listener, port uint16) {
	var visits errgroup.Group
	visits.SetLimit(maxVisitors)
	for {
		visitor, err := door.Accept()
		if err != nil {
			return
		}
		visits.Go(func() error {
			n.admit(ctx, visitor, port)
			return nil
		})
	}
}

// admit leads one visitor to the server. That is counted, logged and taints as a connection to the port does.
func (n *Network) admit(ctx context.Context, visitor net.Conn, port uint16) {
	defer visitor.Close()
	visit, isGranted := n.grantOf(port)
	servers := n.servers(port, false)
	if !isGranted || len(servers) == 0 {
		return
	}
	stream, err := n.run.Accept(ctx, visit, visitor)
	if err != nil {
		n.client.Tell(fmt.Sprintf("refused a visitor to port %d: %v", port, err))
		return
	}
	defer stream.Close()
	if !n.startSending() {
		return
	}
	server, err := n.dialInside(netip.AddrPortFrom(concrete(servers[0].at.Addr()), port))
	if err != nil {
		n.sending.Done()
		return
	}
	// A download goes on after the server has stopped listening.
	egress.Splice(n.ctx, server, stream, n.sending.Done)
}
