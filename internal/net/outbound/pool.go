package outbound

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// connectTimeout is for each of a dial and a TLS handshake.
	connectTimeout = 30 * time.Second
	// headStart is how long an address is tried alone, before the next joins it.
	headStart = 250 * time.Millisecond
	// maxRoutes is how many hosts keep their idle connections.
	maxRoutes = 64
	// glanceTimeout is for a look-up that a proxy could do without, and unknownFor
	// is how long its failure is remembered.
	glanceTimeout = 2 * time.Second
	unknownFor    = time.Minute
)

// Network holds what a [Pool] uses in place of the system's own.
type Network struct {
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	Roots   *x509.CertPool
}

// Route is the way to one host.
type Route struct {
	// Addresses have been checked, and no other is reached, unless ByName is set.
	Addresses []netip.Addr
	// ByName leaves it to the proxy, or else to the system, to look the host up.
	ByName bool
	// Proxy is the one to go through, if any.
	Proxy *url.URL
}

// Pool makes requests, and keeps their connections. It is safe for concurrent use.
type Pool struct {
	Network Network

	mu     sync.Mutex
	routes map[string]*http.Transport
	// unknown holds when [Pool.Glance] last failed to find a name.
	unknown map[string]time.Time
}

// IsLocalhost says whether a name is one that RFC 6761 keeps for the loopback.
func IsLocalhost(host string) bool { return strings.HasSuffix("."+host, ".localhost") }

// HostOf returns the host of an address that may have a port, in one spelling.
func HostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(address, "[]"), "."))
}

// NamesLoopback reports whether a host, with or without a port, is this machine's own.
func NamesLoopback(address string) bool {
	host := HostOf(address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// Resolve returns the addresses of a name.
func (p *Pool) Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	switch {
	case p.Network.Resolve != nil:
		return p.Network.Resolve(ctx, host)
	case IsLocalhost(host):
		// Not every resolver knows these.
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// Glance returns the addresses of a name if they can be had soon. A machine behind
// a proxy often has no resolver that answers, and must not wait for it each time.
func (p *Pool) Glance(ctx context.Context, host string) []netip.Addr {
	p.mu.Lock()
	failedLately := time.Since(p.unknown[host]) < unknownFor
	p.mu.Unlock()
	if failedLately {
		return nil
	}
	// A client that hangs up must not make a name pass for unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), glanceTimeout)
	defer cancel()
	found, err := p.Resolve(ctx, host)
	if err == nil {
		return found
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unknown == nil || len(p.unknown) == maxRoutes {
		p.unknown = map[string]time.Time{}
	}
	p.unknown[host] = time.Now()
	return nil
}

// Send makes a pinned request along a route, and follows no redirect.
func (p *Pool) Send(r *http.Request, route Route) (response *http.Response, err error) {
	if route.forwards() && r.URL.Scheme == "http" {
		response, err = forward(p.transport(route, true), route.Proxy, r)
	} else {
		response, err = p.transport(route, false).RoundTrip(r)
	}
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols &&
		(r.Header.Get("Upgrade") == "" || !strings.EqualFold(response.Header.Get("Upgrade"), r.Header.Get("Upgrade"))) {
		return nil, errors.Join(errors.New("the server switched to a protocol that was not asked for"), response.Body.Close())
	}
	return response, err
}

// forwards says that plain HTTP is handed to the proxy, and not tunnelled.
func (r Route) forwards() bool { return r.ByName && r.Proxy != nil && speaksHTTP(r.Proxy) }

// transport returns one that keeps to a route, also with the connections that it has kept.
func (p *Pool) transport(route Route, forwarded bool) *http.Transport {
	key := fmt.Sprint(slices.SortedFunc(slices.Values(route.Addresses), netip.Addr.Compare), route.ByName, route.Proxy, forwarded)
	p.mu.Lock()
	defer p.mu.Unlock()
	if known, ok := p.routes[key]; ok {
		return known
	}
	if p.routes == nil || len(p.routes) == maxRoutes {
		p.dropRoutes()
	}
	transport := &http.Transport{
		DialContext:         func(ctx context.Context, _, hostPort string) (net.Conn, error) { return p.Dial(ctx, route, hostPort) },
		TLSClientConfig:     &tls.Config{RootCAs: p.Network.Roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 16,
		DisableCompression: true, ForceAttemptHTTP2: !forwarded,
	}
	if forwarded {
		transport.Proxy, transport.DialContext = http.ProxyURL(route.Proxy), (&net.Dialer{Timeout: connectTimeout}).DialContext
	}
	p.routes[key] = transport
	return transport
}

// Dial connects to a host and port along a route.
func (p *Pool) Dial(ctx context.Context, route Route, hostPort string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	switch {
	case route.ByName && route.Proxy != nil:
		return p.through(ctx, route.Proxy, hostPort)
	case route.ByName:
		return new(net.Dialer).DialContext(ctx, "tcp", hostPort)
	case len(route.Addresses) == 0:
		return nil, fmt.Errorf("%s has no address", hostPort)
	}
	port, err := strconv.ParseUint(hostPort[strings.LastIndexByte(hostPort, ':')+1:], 10, 16)
	if err != nil {
		return nil, err
	}
	return p.dialAny(ctx, route, uint16(port))
}

// Close drops the connections that are kept for later requests.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropRoutes()
}

func (p *Pool) dropRoutes() {
	for _, route := range p.routes {
		route.CloseIdleConnections()
	}
	p.routes = map[string]*http.Transport{}
}

// dialAny returns the first connection to any of the addresses, so that one
// which is silent, as IPv6 often is, holds nothing up. The others end with ctx.
func (p *Pool) dialAny(ctx context.Context, route Route, port uint16) (net.Conn, error) {
	addresses := route.Addresses
	won, failed := make(chan net.Conn), make(chan error, len(addresses))
	var errs []error
	for next := 0; len(errs) < len(addresses); next++ {
		if next < len(addresses) {
			go func(to netip.AddrPort) {
				conn, err := p.dial(ctx, route.Proxy, to)
				if err != nil {
					failed <- err
					return
				}
				select {
				case won <- conn:
				case <-ctx.Done():
					failed <- errors.Join(ctx.Err(), conn.Close())
				}
			}(netip.AddrPortFrom(addresses[next], port))
		}
		select {
		case conn := <-won:
			return conn, nil
		case err := <-failed:
			errs = append(errs, err)
		case <-time.After(headStart):
		}
	}
	return nil, errs[0]
}

func (p *Pool) dial(ctx context.Context, proxy *url.URL, to netip.AddrPort) (net.Conn, error) {
	// A proxy would take these for its own machine.
	isThisMachine := to.Addr().IsLoopback() || to.Addr().IsUnspecified()
	switch {
	case p.Network.Dial != nil:
		return p.Network.Dial(ctx, to)
	case proxy != nil && !isThisMachine:
		return p.through(ctx, proxy, to.String())
	}
	return new(net.Dialer).DialContext(ctx, "tcp", to.String())
}
