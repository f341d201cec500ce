//go:build linux

package network

import (
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
)

// onHost says whether a connection to the loopback is for the host's, and what it is
// then judged as. Otherwise the kernel answers it, as if there were no host.
func (n *Network) onHost(address checker.Request, to netip.AddrPort) (_ checker.Request, leaves bool) {
	view, err := n.run.View()
	if err != nil {
		return address, false
	}
	target, mayLeave := n.judgedAs(view, address)
	if !mayLeave {
		return target, false
	}
	// The conversation's own server comes first, under either family's address.
	inside, err := listenersOn(n.sockets, to.Port())
	if err != nil {
		n.client.Tell("the host's loopback is out of reach, since the sandbox's own servers cannot be listed: " + err.Error())
	}
	if err != nil || len(inside) > 0 {
		return target, false
	}
	// A script that waits for its own server must not raise a question, or gain a taint, each time.
	outside, err := hostListeners(n.place, to.Port())
	return target, err != nil || slices.ContainsFunc(outside, func(l listener) bool { return l.takes(to.Addr()) })
}

// judgedAs picks the spelling of the host's loopback that the policy or the call
// uses, since a connection does not tell whether its program said localhost.
func (n *Network) judgedAs(view *gate.View, address checker.Request) (_ checker.Request, mayLeave bool) {
	if isAllowed(view, address) {
		return address, true
	}
	// A program that said localhost tries this next, and so needs no question now.
	if address.ID == "::1" && isAllowed(view, egress.Target("127.0.0.1", address.Port)) {
		return address, false
	}
	for _, declared := range n.run.Declared() {
		isLocal := declared.ID == "localhost" || declared.ID == address.ID
		if declared.Type == "network" && isLocal && (declared.Port == "" || declared.Port == address.Port) {
			// A person may have approved the call, and that holds for what it declared.
			target := egress.Target(declared.ID, address.Port)
			if declared.Scheme == "http" || declared.Scheme == "https" {
				target.Scheme = declared.Scheme
			}
			return target, true
		}
	}
	if egress.MayAllow(view, address) {
		return address, true
	}
	// Whoever granted only the name is told by the broker that the address needs a grant too.
	name := egress.Target("localhost", address.Port)
	return name, listsLocalhost(view) && egress.MayAllow(view, name)
}

// listsLocalhost tells a grant of that name from a rule for any host, which matches it too.
func listsLocalhost(view *gate.View) bool {
	_, isListed := view.Table().Entity("network", "localhost")
	return isListed
}

// isAllowed says that a connection needs no approval, whatever is sent over it.
func isAllowed(view *gate.View, target checker.Request) bool {
	low, _ := view.Bounds(target)
	return low == checker.Allow && view.Check(target, gate.Regular).Verdict == checker.Allow
}

// ownServer connects the proxy to a server of the conversation, for a client that
// sends it even what is for the loopback.
func (n *Network) ownServer(target checker.Request) net.Conn {
	addresses := []netip.Addr{loopback4(), netip.IPv6Loopback()}
	if !outbound.IsLocalhost(target.ID) {
		address, err := netip.ParseAddr(target.ID)
		address = concrete(address)
		if err != nil || !address.IsLoopback() || address == doorAddress() {
			return nil
		}
		addresses = []netip.Addr{address}
	}
	port, err := strconv.ParseUint(target.Port, 10, 16)
	if err != nil {
		return nil
	}
	inside, _ := listenersOn(n.sockets, uint16(port)) // if that is not known, the policy decides
	for _, address := range addresses {
		if slices.ContainsFunc(inside, func(l listener) bool { return l.takes(address) }) {
			conn, _ := n.dialInside(netip.AddrPortFrom(address, uint16(port))) // likewise
			return conn
		}
	}
	return nil
}
