package egress

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// tlsHandshake is the first byte that a TLS client sends.
const tlsHandshake = 0x16

// tunnel answers CONNECT.
func (p *Proxy) tunnel(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	target, err := toolcall.ParseURL("", "tunnel://"+r.URL.Host)
	target.Scheme, target.Path = "", ""
	if err != nil || target.Port == "" {
		err = p.client.refuse(r.URL.Host, "CONNECT takes a host and a port")
	} else if !p.detours(target) {
		err = p.client.reachable(ctx, target)
	}
	if err != nil {
		p.client.note("CONNECT "+r.URL.Host, err)
		fail(w, err)
		return
	}
	if conn, err := hijack(w); err == nil {
		p.Play(ctx, conn, target, func() {})
	}
}

// hijack tells a client that its tunnel is open, and takes its connection over.
func hijack(w http.ResponseWriter) (net.Conn, error) {
	raw, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		fail(w, err)
		return nil, err
	}
	if _, err := io.WriteString(raw, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return nil, errors.Join(err, raw.Close())
	}
	// What was sent before the tunnel was open is put back.
	early, _ := buffered.Peek(buffered.Reader.Buffered()) // these bytes are there
	return &peeked{raw, bufio.NewReader(io.MultiReader(bytes.NewReader(bytes.Clone(early)), raw)), func() bool { return false }}, nil
}

// Play stands in for the server at a host and port, until the client is done or ctx
// ends. Each HTTP request that it reads goes through the gate like any other. What is
// not HTTP is carried only where plain TCP is; sent is then called as by [Splice],
// and otherwise as soon as that is known.
func (p *Proxy) Play(ctx context.Context, conn net.Conn, target checker.Request, sent func()) {
	client := &peeked{conn, bufio.NewReader(conn), context.AfterFunc(ctx, func() { _ = conn.Close() })}
	spoken, err := client.protocol()
	var server net.Conn
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded) && !isWeb(target):
		// A client of MySQL or SMTP waits for the server to speak first.
		err = p.client.refuse(target.ID, "the client sent no request, and plain TCP needs a grant with no condition on scheme, method or path")
	case err != nil:
	case spoken == ssh:
		server, err = p.client.dialSSH(ctx, target)
	case spoken == other:
		server, err = p.client.dialOther(ctx, target)
	default:
		err = p.serveHTTP(ctx, client, target, spoken)
	}
	if err != nil {
		p.client.note("CONNECT "+hostPort(target), err)
		_ = client.Close() // there is no other way to tell it
	}
	if server == nil {
		sent()
		return
	}
	Splice(ctx, client, server, sent)
}

// serveHTTP returns once the connection is being served.
func (p *Proxy) serveHTTP(ctx context.Context, conn net.Conn, target checker.Request, spoken protocol) error {
	target.Scheme = "http"
	if spoken == secure {
		target.Scheme = "https"
		server := tls.Server(conn, &tls.Config{
			MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, SessionTicketsDisabled: true,
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				target = asNamed(target, hello.ServerName)
				if name, _ := toolcall.Host(hello.ServerName); hello.ServerName != "" && name != target.ID {
					return nil, p.client.refuse(target.ID, "the TLS handshake names another host")
				}
				return p.authority.Issue(target.ID)
			},
		})
		patience, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		if err := server.HandshakeContext(patience); err != nil {
			return err
		}
		conn = server
	}
	inner := server(ctx, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect || r.URL.Opaque != "" || r.URL.Path == "*" {
			err := p.client.refuse(target.ID, "a tunnel carries only ordinary requests")
			p.client.note(r.Method+" "+r.RequestURI, err)
			fail(w, err)
			return
		}
		// The broker refuses a Host that is not the tunnel's.
		named, _ := toolcall.ParseURL("", "http://"+r.Host) // one that is malformed names nothing
		r.URL.Scheme, r.URL.Host = target.Scheme, outbound.Authority(asNamed(target, named.ID))
		p.pass(w, r)
	})
	_ = inner.Serve(&single{conn, conn.LocalAddr()}) // it returns at once, and the connection is still served
	return nil
}

// asNamed gives a connection to the loopback the name that its client uses. A client
// looks up localhost by itself, so the address does not tell. The request is then
// judged under that name, and the address with it.
func asNamed(target checker.Request, name string) checker.Request {
	isLoopback := func(id string) bool {
		address, _ := netip.ParseAddr(id) // a name is no loopback address
		return address.IsLoopback() || id == "localhost"
	}
	if id, err := toolcall.Host(name); err == nil && isLoopback(target.ID) && (isLoopback(id) || outbound.IsLocalhost(id)) {
		named := Target(id, target.Port)
		target.ID, target.Alias = named.ID, named.Alias
	}
	return target
}

// protocol is what a client's first bytes look like.
type protocol uint8

const (
	other protocol = iota
	plainHTTP
	secure
	ssh
)

// peeked is a connection of which some bytes may have been read ahead.
type peeked struct {
	net.Conn
	in   *bufio.Reader
	stop func() bool
}

// protocol waits for the client's first bytes.
func (c *peeked) protocol() (protocol, error) {
	if err := c.SetReadDeadline(time.Now().Add(connectTimeout)); err != nil {
		return other, err
	}
	first, err := c.in.Peek(1)
	spoken := other
	switch {
	case err != nil:
	case first[0] == tlsHandshake:
		spoken = secure
	case first[0] == sshGreeting[0] && c.startsWith(sshGreeting):
		spoken = ssh
	case 'a' <= first[0]|0x20 && first[0]|0x20 <= 'z':
		spoken = plainHTTP
	}
	return spoken, errors.Join(err, c.SetReadDeadline(time.Time{}))
}

func (c *peeked) startsWith(text string) bool {
	start, _ := c.in.Peek(len(text)) // fewer bytes do not match
	return string(start) == text
}

func (c *peeked) Read(p []byte) (int, error)  { return c.in.Read(p) }
func (c *peeked) CloseWrite() error           { return closeWrite(c.Conn) }
func (c *peeked) SetLinger(seconds int) error { return setLinger(c.Conn, seconds) }

func (c *peeked) Close() error {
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
	s.conn = nil
	if conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}
