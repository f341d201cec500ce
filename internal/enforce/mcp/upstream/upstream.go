// Package upstream starts or reaches the MCP server that the proxy stands for.
//
//nolint:staticcheck // The newest revision deprecates sampling, roots and logging, which peers still use.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/frames"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
)

const (
	// Sessionless is the first revision that has no handshake.
	Sessionless = "2026-07-28"
	// lastHandshake is asked of a server whatever a client speaks, so that pins hold for every client.
	lastHandshake = "2025-11-25"

	// DefaultTimeout is how long a server may stay silent over a request.
	DefaultTimeout = 5 * time.Minute
	// maxQuick bounds a handshake, or another request that does no real work.
	maxQuick = time.Minute
	// probeTime is how long a server gets to show that it needs no handshake.
	probeTime = 3 * time.Second
	// grace is how long each step of stopping a server may take.
	grace = time.Second
)

// Target names a server: a command, or else a URL.
type Target struct {
	Argv []string
	URL  string
	// Sandbox confines the command, which also gets the ReadOnly folders.
	Sandbox  bool
	ReadOnly []string
	// IsComponent says that the command is a WebAssembly component. Toolbox must then be set before it is used.
	IsComponent bool
	Toolbox     Toolbox
	// Timeout is how long the server may stay silent over a request.
	Timeout time.Duration
	// Stderr gets what the server logs, less secrets. It must be safe for concurrent use.
	Stderr io.Writer
}

// Check finds the faults that show without starting the server.
func (t Target) Check() error {
	switch {
	case (len(t.Argv) == 0) == (t.URL == ""):
		return errors.New("name one server: a command after `--`, or --url URL")
	case t.Timeout <= 0:
		return errors.New("--timeout must be more than zero, such as 30s")
	case t.URL != "" && t.Sandbox:
		return errors.New("--sandbox confines a command, and cannot confine a server at a URL")
	case t.IsComponent && len(t.ReadOnly) > 0:
		return errors.New("a component has only the world's files; in place of --sandbox-read, add a projection")
	case t.IsComponent:
		return nil
	case len(t.ReadOnly) > 0 && !t.Sandbox:
		return errors.New("--sandbox-read goes with --sandbox")
	case t.URL != "":
		if u, err := url.Parse(t.URL); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return errors.New("--url takes an http or https address, such as https://mcp.example.com/mcp")
		} else if u.User != nil {
			return errors.New("--url holds a user or a password; put it in a `secret` entity instead")
		}
		return nil
	}
	if _, err := exec.LookPath(t.Argv[0]); err != nil {
		return fmt.Errorf("cannot start the server: %w", err)
	}
	for _, name := range t.ReadOnly {
		if _, err := os.Stat(name); err != nil {
			return fmt.Errorf("--sandbox-read: %w", err)
		}
	}
	if t.Sandbox {
		return sandbox.Available("")
	}
	return nil
}

// Quick bounds a request that does no real work.
func (t Target) Quick(ctx context.Context) (context.Context, context.CancelFunc) {
	t.Timeout = min(t.Timeout, maxQuick)
	return t.Patient(ctx)
}

// Patient bounds a request that may stand behind a slow call, at a server that does one thing at a time.
func (t Target) Patient(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, t.Timeout, Silent(t.Timeout))
}

// Silent is the error for a server that has said nothing for so long.
type Silent time.Duration

func (s Silent) Error() string {
	return fmt.Sprintf("the server did not answer within %s", time.Duration(s))
}

// Server is a connected server.
type Server struct {
	target  Target
	gate    *gate.Gate
	dial    Dial
	process *process
	taps    taps
	tools   atomic.Pointer[ToolList]

	session  atomic.Pointer[session]
	renewing sync.Mutex
	stop     sync.Once
}

// Session returns the session of the moment.
func (s *Server) Session() *mcp.ClientSession { return s.session.Load().ClientSession }

// Dial says how to speak to a server.
type Dial struct {
	Client *mcp.Client
	// Sessionless says to try the newest revision first, and not the handshake.
	Sessionless bool
	// Take sees a command's notifications in order with its answers; see [frames.Handlers].
	Take func(*jsonrpc.Request) bool
}

// Connect starts or reaches a server. A server that fails one way of speaking is
// started again for the other, since some exit on what they do not know.
func (t Target) Connect(ctx context.Context, g *gate.Gate, d Dial) (*Server, error) {
	d.Client.AddSendingMiddleware(uncached, probing, tapping)
	if err := errors.Join(
		mcp.AddSendingCustomMethod[*taskParams, *mcp.CallToolResult](d.Client, taskResult),
		mcp.AddSendingCustomMethod[*taskParams, *mcp.ResultBase](d.Client, taskCancel),
	); err != nil {
		return nil, err
	}
	s := &Server{target: t, gate: g, dial: d}
	if d.Sessionless && s.attempt(context.WithValue(ctx, probeKey{}, true), Sessionless) == nil {
		return s, nil
	}
	err := s.attempt(ctx, lastHandshake)
	if _, refused := errors.AsType[*jsonrpc.Error](err); err == nil || (refused && s.attempt(ctx, Sessionless) == nil) {
		return s, nil
	}
	return nil, s.cannotConnect(err)
}

func (s *Server) cannotConnect(err error) error {
	return errors.New(s.gate.Scrubber().String("cannot connect to the server: " + s.target.advise(s.target.Hide(err.Error()))))
}

// advise adds the next step to a failure to connect.
func (t Target) advise(text string) string {
	says := func(status int) bool { return t.URL != "" && strings.HasSuffix(text, http.StatusText(status)) }
	switch {
	case t.Sandbox && strings.Contains(text, "did not answer"):
		return text + "; if it is trying to download itself, install it first"
	case says(http.StatusUnauthorized), says(http.StatusForbidden):
		return text + "; to send it a token, allow a `secret` entity whose `hosts` hold the server"
	case says(http.StatusNotFound), says(http.StatusMethodNotAllowed):
		return text + "; --url takes the server's streamable HTTP endpoint, which often ends in /mcp"
	}
	return text
}

type probeKey struct{}

// probing is sending middleware that moves on to the handshake if a server
// ignores the newest revision's greeting, as some do with any unknown method.
func probing(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if method == "server/discover" && ctx.Value(probeKey{}) != nil {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, probeTime)
			defer cancel()
		}
		return next(ctx, method, req)
	}
}

// attempt starts a session, and for a command its process.
func (s *Server) attempt(ctx context.Context, revision string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	next := &session{}
	transport, err := s.open(ctx, next)
	if err != nil {
		return err
	}
	ctx, cancel := s.target.Quick(ctx)
	defer cancel()
	// The SDK waits for its connection to close, which a hung server never does.
	keep := context.AfterFunc(ctx, s.process.stop)
	next.ClientSession, err = s.dial.Client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if keep() && err == nil {
		next.begun.Store(true)
		s.session.Store(next)
		if s.target.URL != "" {
			go func() {
				_ = next.Wait() // whatever broke it, the server may be there for the next request
				next.lost.Store(true)
			}()
		}
		return nil
	}
	if ended := s.Ended(err); ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if ended != nil {
		err = ended
	}
	s.end(next)
	return err
}

func (s *Server) open(ctx context.Context, into *session) (mcp.Transport, error) {
	t, g := s.target, s.gate
	if t.IsComponent {
		return serveToolbox(ctx, t.Toolbox, &s.taps)
	}
	if t.URL != "" {
		return s.overHTTP(ctx, into)
	}
	p, err := t.start(ctx, g)
	if err != nil {
		return nil, err
	}
	s.process = p
	// One writer for all lines finds a secret that spans several. What it holds back at the end is lost.
	masked := g.Scrubber().Writer(t.Stderr)
	stray := func(line []byte) { fmt.Fprintf(masked, "%s\n", line) }
	return frames.New(p.stdout, p.stdin, frames.Handlers{Stray: stray, Take: s.dial.Take, Edit: s.taps.rewrite, Sending: s.taps.sending}), nil
}

// Hide takes the URL's path and query, which may hold a key, out of an error's text.
func (t Target) Hide(text string) string {
	u, err := url.Parse(t.URL)
	if t.URL == "" || err != nil {
		return text
	}
	return strings.NewReplacer(t.URL, u.Host, u.String(), u.Host).Replace(text)
}

// Ended says how the server's process ended, or what it answered over HTTP, if that is why a request failed with err.
func (s *Server) Ended(err error) error {
	if bad, ok := errors.AsType[badAnswer](err); ok {
		return bad
	}
	if s.process == nil || (!errors.Is(err, mcp.ErrConnectionClosed) && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EPIPE)) {
		return nil
	}
	select {
	case <-s.process.done:
		return fmt.Errorf("the server has stopped (%s)", s.process.end)
	case <-time.After(grace):
		return errors.New("the server has closed its connection")
	}
}

// Answered returns the protocol error with which a peer, or the proxy, answered.
// The SDK gives some of its own failures the same type, with a cause behind it.
func Answered(err error) *jsonrpc.Error {
	told, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || errors.Is(err, mcp.ErrConnectionClosed) || !strings.HasSuffix(err.Error(), told.Message) {
		return nil
	}
	return told
}

// Stop ends the connection, the server's process and all that it started.
func (s *Server) Stop() { s.stop.Do(func() { s.end(s.session.Load()) }) }

func (s *Server) end(last *session) {
	s.process.stop()
	if last.ClientSession == nil {
		return
	}
	closed := make(chan error, 1)
	go func() { closed <- last.Close() }()
	select {
	case <-closed:
	case <-time.After(grace):
	}
}

// Self is what the proxy calls itself.
func Self() *mcp.Implementation { return &mcp.Implementation{Name: "umwelt", Version: "1"} }

// Capable returns every capability of a client that the proxy can pass on.
func Capable() *mcp.ClientCapabilities {
	return &mcp.ClientCapabilities{
		RootsV2:     &mcp.RootCapabilities{ListChanged: true},
		Sampling:    &mcp.SamplingCapabilities{Tools: &mcp.SamplingToolsCapabilities{}},
		Elicitation: &mcp.ElicitationCapabilities{Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{}},
	}
}
