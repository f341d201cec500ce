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
)

// Network holds what a [Pool] uses in place of the system's own.
type Network struct {
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	Roots   *x509.CertPool
}

// Pool makes requests, and keeps their connections. It is safe for concurrent use.
type Pool struct {
	Network Network

	mu     sync.Mutex
	routes map[string]*http.Transport
}

// Resolve returns the addresses of a name.
func (p *Pool) Resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	switch {
	case p.Network.Resolve != nil:
		return p.Network.Resolve(ctx, host)
	case strings.HasSuffix("."+host, ".localhost"):
		// RFC 6761 keeps these names for the loopback, and not every resolver knows.
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// Send makes a pinned request at one of the addresses, and follows no redirect.
func (p *Pool) Send(r *http.Request, addresses []netip.Addr) (*http.Response, error) {
	response, err := p.route(addresses).RoundTrip(r)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols &&
		(r.Header.Get("Upgrade") == "" || !strings.EqualFold(response.Header.Get("Upgrade"), r.Header.Get("Upgrade"))) {
		return nil, errors.Join(errors.New("the server switched to a protocol that was not asked for"), response.Body.Close())
	}
	return response, err
}

// route returns a transport that reaches only these addresses, also with the
// connections that it has kept.
func (p *Pool) route(addresses []netip.Addr) *http.Transport {
	key := fmt.Sprint(slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare))
	p.mu.Lock()
	defer p.mu.Unlock()
	if route, ok := p.routes[key]; ok {
		return route
	}
	if p.routes == nil || len(p.routes) == maxRoutes {
		p.dropRoutes()
	}
	p.routes[key] = &http.Transport{
		DialContext: func(ctx context.Context, _, hostPort string) (net.Conn, error) {
			port, err := strconv.ParseUint(hostPort[strings.LastIndexByte(hostPort, ':')+1:], 10, 16)
			if err != nil {
				return nil, err
			}
			return p.dialAny(ctx, addresses, uint16(port))
		},
		TLSClientConfig:     &tls.Config{RootCAs: p.Network.Roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 16,
		DisableCompression: true, ForceAttemptHTTP2: true,
	}
	return p.routes[key]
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
// which is silent, as IPv6 often is, holds nothing up.
func (p *Pool) dialAny(ctx context.Context, addresses []netip.Addr, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	won, failed := make(chan net.Conn), make(chan error, len(addresses))
	var errs []error
	for next := 0; len(errs) < len(addresses); next++ {
		if next < len(addresses) {
			go func(to netip.AddrPort) {
				conn, err := p.dial(ctx, to)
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

func (p *Pool) dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	if p.Network.Dial != nil {
		return p.Network.Dial(ctx, to)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", to.String())
}
