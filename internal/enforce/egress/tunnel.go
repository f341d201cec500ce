package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// tlsHandshake is the first byte that a TLS client sends.
const tlsHandshake = 0x16

// tunnel answers CONNECT. No byte is passed through: the proxy plays the server,
// and each request that it reads goes through the gate like any other.
func (p *Proxy) tunnel(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	target, err := p.client.reachable(ctx, r.URL.Host)
	if err != nil {
		p.client.note("CONNECT "+r.URL.Host, err)
		fail(w, err)
		return
	}
	raw, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		fail(w, err)
		return
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	early, _ := buffered.Peek(buffered.Reader.Buffered()) // these bytes are there
	client := newClient(raw, early, stop)
	conn, err := p.accept(ctx, client, &target)
	if err != nil {
		p.client.note("CONNECT "+r.URL.Host, err)
		_ = client.Close() // there is no other way to tell it
		return
	}
	inner := server(ctx, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect || r.URL.Opaque != "" || r.URL.Path == "*" {
			err := p.client.refuse(target.ID, "a tunnel carries only ordinary requests")
			p.client.note(r.Method+" "+r.RequestURI, err)
			fail(w, err)
			return
		}
		// The broker refuses a Host that is not the tunnel's.
		r.URL.Scheme, r.URL.Host = target.Scheme, outbound.Authority(target)
		p.pass(w, r)
	})
	_ = inner.Serve(&single{conn, conn.LocalAddr()}) // it returns at once, and the connection is still served
}

// reachable refuses a host and port to which no request could be allowed.
func (c *Client) reachable(ctx context.Context, hostPort string) (checker.Request, error) {
	target, err := toolcall.ParseURL("", "tunnel://"+hostPort)
	if err != nil || target.Port == "" {
		return target, c.refuse(hostPort, "CONNECT takes a host and a port")
	}
	target.Scheme, target.Path = "", ""
	view, err := c.run.View()
	if err != nil || possible(view, target) {
		return target, err
	}
	// The refusal is then the table's own, with its rule.
	if refusal, ok := errors.AsType[*broker.Refusal](c.run.Access(ctx, target)); ok && refusal.Verdict == checker.Deny {
		return target, refusal
	}
	return target, nil
}

// accept opens the tunnel, learns its scheme, and returns the connection that speaks plain HTTP.
func (p *Proxy) accept(ctx context.Context, c *client, target *checker.Request) (net.Conn, error) {
	if _, err := io.WriteString(c, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return nil, err
	}
	if err := c.SetDeadline(time.Now().Add(connectTimeout)); err != nil {
		return nil, err
	}
	first, err := c.in.Peek(1)
	if err != nil {
		return nil, err
	}
	if target.Scheme = "http"; first[0] != tlsHandshake {
		return c, c.SetDeadline(time.Time{})
	}
	target.Scheme = "https"
	secure := tls.Server(c, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if name, _ := toolcall.Host(hello.ServerName); hello.ServerName != "" && name != target.ID {
				return nil, p.client.refuse(target.ID, "the TLS handshake names another host")
			}
			return p.authority.Issue(target.ID)
		},
	})
	return secure, errors.Join(secure.HandshakeContext(ctx), c.SetDeadline(time.Time{}))
}

// client is a connection taken over from the proxy's server.
type client struct {
	net.Conn
	in   *bufio.Reader
	stop func() bool
}

// newClient puts back what was sent before the tunnel was open.
func newClient(conn net.Conn, early []byte, stop func() bool) *client {
	return &client{conn, bufio.NewReader(io.MultiReader(strings.NewReader(string(early)), conn)), stop}
}

func (c *client) Read(p []byte) (int, error) { return c.in.Read(p) }

func (c *client) Close() error {
	c.stop()
	return c.Conn.Close()
}

// single is a listener that has one connection.
type single struct {
	conn net.Conn
	addr net.Addr
}

func (s *single) Addr() net.Addr { return s.addr }
func (s *single) Close() error   { return nil }

func (s *single) Accept() (net.Conn, error) {
	conn := s.conn
	if s.conn = nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}
