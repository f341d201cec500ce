package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
)

// sshGreeting starts what each side of SSH sends first.
const sshGreeting = "SSH-"

// ErrOnlyRequests says that what is sent to a host and port must be read, so
// that the connection is for [Proxy.Play].
var ErrOnlyRequests = errors.New("only HTTP and SSH are carried to it")

// Target returns the request for a connection to a host, given by its id, and a port.
func Target(host, port string) checker.Request {
	target := checker.Request{Access: checker.Connect, Type: "network", ID: host, Port: port}
	if strings.Contains(host, ":") {
		target.Alias = "[" + host + "]"
	}
	return target
}

func isWeb(target checker.Request) bool { return target.Port == "80" || target.Port == "443" }

func hostPort(target checker.Request) string { return net.JoinHostPort(target.ID, target.Port) }

// MayLookUp says whether a command is told that a host exists. If not, that is reported.
func (c *Client) MayLookUp(host string) bool {
	view, err := c.run.View()
	if err != nil {
		return false
	}
	target := Target(host, "")
	if MayAllow(view, target) {
		return true
	}
	// The gate logs each refusal once, however often a program tries again.
	c.run.Refuse(checker.Connect, view.Check(target, gate.Regular))
	return false
}

// reachable refuses a host and port to which nothing could be allowed.
func (c *Client) reachable(ctx context.Context, target checker.Request) error {
	view, err := c.run.View()
	if err != nil || MayAllow(view, target) {
		return err
	}
	// The refusal is then the table's own, with its rule.
	if refusal, ok := errors.AsType[*broker.Refusal](c.run.Access(ctx, target)); ok && refusal.Verdict == checker.Deny {
		return refusal
	}
	return nil
}

// Dial opens plain TCP to a host and port, or fails with [ErrOnlyRequests]. Any other
// failure is kept for the report.
func (c *Client) Dial(ctx context.Context, target checker.Request) (net.Conn, error) {
	err := c.reachable(ctx, target)
	var server net.Conn
	if err == nil {
		server, err = c.dialPlain(ctx, target, true)
	}
	c.note("TCP to "+hostPort(target), err)
	return server, err
}

func (c *Client) dialPlain(ctx context.Context, target checker.Request, mayBeHTTP bool) (net.Conn, error) {
	// One address serves many sites on the web's ports, and a request could name any of them.
	if isWeb(target) {
		return nil, fmt.Errorf("%w, since it is a port of the web", ErrOnlyRequests)
	}
	secrets, _ := secret.All(c.run.Gate().Judge().Table()) // the broker has refused a table with faulty ones
	asHTTPS := target
	asHTTPS.Scheme = "https"
	if slices.ContainsFunc(secrets, func(s secret.Secret) bool { return s.For(&asHTTPS) }) {
		return nil, fmt.Errorf("%w, since a secret is for it, and must be masked in its answers", ErrOnlyRequests)
	}
	return c.dial(ctx, target, mayBeHTTP)
}

func (c *Client) dial(ctx context.Context, target checker.Request, mayBeHTTP bool) (net.Conn, error) {
	stream, err := c.run.Dial(ctx, target, mayBeHTTP)
	_, isRefusal := errors.AsType[*broker.Refusal](err)
	switch {
	case err == nil:
		return stream, nil
	case errors.Is(err, gate.ErrConditional):
		return nil, conditional{}
	case !isRefusal && !errors.Is(err, syscall.ECONNREFUSED) && ctx.Err() == nil:
		// A program learns only an errno, which says too little of any other failure.
		c.Tell(fmt.Sprintf("cannot connect to %.200s: %v", hostPort(target), err))
	}
	return nil, err
}

// conditional is [ErrOnlyRequests] for the gate's reason.
type conditional struct{}

func (conditional) Error() string { return gate.ErrConditional.Error() }
func (conditional) Unwrap() error { return ErrOnlyRequests }

// dialOther is for a client that has turned out to speak no protocol known here.
func (c *Client) dialOther(ctx context.Context, target checker.Request) (net.Conn, error) {
	server, err := c.dialPlain(ctx, target, false)
	if errors.Is(err, ErrOnlyRequests) {
		return nil, c.refuse(target.ID, err.Error())
	}
	return server, err
}

// dialSSH is for a client that has greeted as SSH does. The server must do so too
// before it is sent anything, since a web server would take the greeting for a request.
func (c *Client) dialSSH(ctx context.Context, target checker.Request) (net.Conn, error) {
	target.Scheme = "ssh"
	conn, err := c.dial(ctx, target, false)
	if errors.Is(err, ErrOnlyRequests) {
		return nil, c.refuse(target.ID, err.Error())
	} else if err != nil {
		return nil, err
	}
	server := &peeked{conn, bufio.NewReader(conn), func() bool { return false }}
	giveUp := time.AfterFunc(connectTimeout, func() { _ = conn.Close() })
	defer giveUp.Stop()
	if !server.startsWith(sshGreeting) {
		return nil, errors.Join(c.refuse(target.ID, "the client speaks SSH, and the server does not"), server.Close())
	}
	return server, nil
}
