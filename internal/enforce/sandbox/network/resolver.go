//go:build linux

package network

import (
	"context"
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	// standInBits is the size of 198.18.0.0/15, which is kept for tests and so is nobody's.
	standInBits = 17
	// maxNames is how many hosts one run can look up.
	maxNames = 1 << (standInBits - 1)
	// maxQuery is the size of a question with all its options, in bytes.
	maxQuery = 4096
)

// names gives each host an address that stands for it inside.
type names struct {
	mu    sync.Mutex
	hosts map[netip.Addr]string
}

// standIn returns a host's address, which is as a rule the same in every run.
func (s *names) standIn(host string) (netip.Addr, bool) {
	hash := fnv.New32a()
	hash.Write([]byte(host))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hosts == nil {
		s.hosts = map[netip.Addr]string{}
	}
	for place := hash.Sum32(); ; place++ {
		address := netip.AddrFrom4([4]byte{198, 18 + byte(place>>16&1), byte(place >> 8), byte(place)})
		switch holder, isTaken := s.hosts[address]; {
		case holder == host:
			return address, true
		case isTaken:
		case len(s.hosts) == maxNames:
			return netip.Addr{}, false
		default:
			s.hosts[address] = host
			return address, true
		}
	}
}

// of returns the host that an address stands for.
func (s *names) of(address netip.Addr) (string, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	host, ok := s.hosts[address]
	return host, ok
}

// serveResolver answers look-ups on an address of the run's own, since resolv.conf can name no port.
func (n *Network) serveResolver() (netip.Addr, error) {
	if n.sockets == nil {
		return netip.Addr{}, errors.New("it has not started")
	}
	const tries = 20
	for try := 1; ; try++ {
		at := netip.AddrFrom4([4]byte{127, 78, byte(rand.N(256)), byte(1 + rand.N(254))})
		socket, err := n.bound(unix.SOCK_DGRAM, netip.AddrPortFrom(at, 53))
		if errors.Is(err, unix.EADDRINUSE) && try < tries {
			continue // another run of the conversation has that one
		}
		if err != nil {
			return at, err
		}
		conn, err := net.FilePacketConn(socket)
		if err = errors.Join(err, socket.Close()); err != nil {
			return at, err
		}
		context.AfterFunc(n.ctx, func() { _ = conn.Close() })
		go n.answerAll(conn)
		return at, nil
	}
}

func (n *Network) answerAll(conn net.PacketConn) {
	query := make([]byte, maxQuery)
	for {
		size, from, err := conn.ReadFrom(query)
		if err != nil {
			return
		}
		if reply, err := answer(query[:size], n.lookUp); err == nil {
			_, _ = conn.WriteTo(reply, from) // a client that hears nothing asks again
		}
	}
}

// lookUp asks no real resolver, since a look-up is itself a message. The broker
// finds the real address when a connection has been allowed.
func (n *Network) lookUp(host string) (netip.Addr, bool) {
	if outbound.IsLocalhost(host) {
		if _, isListed := n.view.Table().Entity("network", host); !isListed {
			return loopback4(), true
		}
	}
	isHarnesses := n.harness != nil && n.harness.Has(egress.Target(host, ""))
	if !isHarnesses && !n.client.MayLookUp(host) {
		return netip.Addr{}, false
	}
	return n.names.standIn(host)
}

// answer returns the reply to a DNS query. A host has one IPv4 address, and no other record.
func answer(query []byte, lookUp func(host string) (netip.Addr, bool)) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, err
	}
	if header.Response {
		return nil, errors.New("it is no query")
	}
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
			RCode: dnsmessage.RCodeNameError,
		},
		Questions: []dnsmessage.Question{question},
	}
	host, err := toolcall.Host(question.Name.String())
	wantsAddress := question.Type == dnsmessage.TypeA || question.Type == dnsmessage.TypeAAAA
	switch {
	case err != nil || question.Type == dnsmessage.TypePTR:
	case !wantsAddress:
		// "No such name" would be taken to hold for its address too.
		reply.RCode = dnsmessage.RCodeSuccess
	default:
		address, exists := lookUp(host)
		if exists {
			reply.RCode = dnsmessage.RCodeSuccess
		}
		if exists && question.Type == dnsmessage.TypeA {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60},
				Body:   &dnsmessage.AResource{A: address.As4()},
			}}
		}
	}
	return reply.Pack()
}
