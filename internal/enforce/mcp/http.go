package mcpproxy

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/frames"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
)

const (
	// MaxSessions is how many clients can hold a session, and so a server, at once.
	MaxSessions = 64
	// idleTime is how long a session outlives its last request.
	idleTime = time.Hour
	// headerTime is how long a client may take over a request's headers.
	headerTime = 10 * time.Second
)

// Listen opens an address for [Proxy.Serve]. Without a host it is on loopback,
// and any other needs a token.
func Listen(address, token string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = "", address
	}
	if host == "" {
		host = "127.0.0.1"
	}
	if !isLoopback(host) && token == "" {
		return nil, fmt.Errorf("anyone who reaches %s could use the server; listen on loopback, or set UMWELT_MCP_TOKEN", host)
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}

// site serves the clients that come over HTTP.
type site struct {
	*Proxy
	ctx   context.Context
	token string
	// The SDK serves the revisions with sessions and those without from different handlers.
	sessions, sessionless http.Handler

	mu     sync.Mutex
	shared *link
	open   []*link
	links  sync.WaitGroup
}

type serverKey struct{}

// Serve serves streamable HTTP until ctx ends. If token is set, each request must bear it.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener, token string) error {
	ctx, cancel := context.WithCancel(ctx)
	s := &site{Proxy: p, ctx: ctx, token: token}
	chosen := func(r *http.Request) *mcp.Server {
		server, _ := r.Context().Value(serverKey{}).(*mcp.Server)
		return server
	}
	s.sessions = mcp.NewStreamableHTTPHandler(chosen, &mcp.StreamableHTTPOptions{SessionTimeout: idleTime, MaxRequestBodyBytes: frames.MaxMessage})
	s.sessionless = mcp.NewStreamableHTTPHandler(chosen, &mcp.StreamableHTTPOptions{
		Stateless: true, PropagateRequestCancellation: true, MaxRequestBodyBytes: frames.MaxMessage,
	})
	server := &http.Server{Handler: s, ReadHeaderTimeout: headerTime}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	err := server.Serve(listener)
	s.mu.Lock()
	cancel()
	s.mu.Unlock()
	s.links.Wait()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The SDK checks Host. A web page is refused unless it is this very site.
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || u.Host != r.Host || !isLoopback(u.Hostname()) {
			http.Error(w, "Forbidden: requests from web pages are refused", http.StatusForbidden)
			return
		}
	}
	if s.token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) != 1 {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "Unauthorized: send the proxy's token as a bearer token", http.StatusUnauthorized)
		return
	}
	w = bulkResponse{w, s.bulk}
	if r.Header.Get("Mcp-Session-Id") != "" || r.Method != http.MethodPost {
		s.sessions.ServeHTTP(w, r)
		return
	}
	handler, shared := s.sessions, r.Header.Get("Mcp-Protocol-Version") >= upstream.Sessionless
	if shared {
		handler = s.sessionless
	}
	l := s.link(shared)
	if l == nil {
		http.Error(w, fmt.Sprintf("Service Unavailable: %d sessions are busy", MaxSessions), http.StatusServiceUnavailable)
		return
	}
	handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), serverKey{}, l.server)))
	if shared {
		return
	}
	go func() {
		for session := range l.server.Sessions() {
			_ = session.Wait() // however it ended, its server is no longer needed
		}
		l.end(errClientLeft)
	}()
}

// link returns a new link, or the one that clients without a session share. It is nil past the limit.
func (s *site) link(shared bool) *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	if shared && s.shared != nil && s.shared.ctx.Err() == nil {
		return s.shared
	}
	if s.ctx.Err() != nil || (len(s.open) == MaxSessions && !s.evict()) {
		return nil
	}
	l := s.newLink(s.ctx, shared)
	s.open = append(s.open, l)
	if shared {
		s.shared = l
	}
	s.links.Go(func() {
		<-l.ctx.Done()
		if why := context.Cause(l.ctx); s.ctx.Err() == nil && !errors.Is(why, errClientLeft) {
			s.warn("%v", why)
		}
		l.close()
		// The requests under way get their errors before the session goes.
		time.AfterFunc(time.Second, func() {
			for session := range l.server.Sessions() {
				_ = session.Close()
			}
		})
		s.mu.Lock()
		defer s.mu.Unlock()
		s.forget(l)
	})
	return l
}

func (s *site) forget(l *link) {
	s.open = slices.DeleteFunc(s.open, func(other *link) bool { return other == l })
}

// evict ends the session that has been idle longest, since many clients leave without saying so.
func (s *site) evict() bool {
	var oldest *link
	since := time.Now()
	for _, l := range s.open {
		l.mu.Lock()
		if len(l.flights) == 0 && l.used.Before(since) {
			oldest, since = l, l.used
		}
		l.mu.Unlock()
	}
	if oldest != nil {
		oldest.end(errClientLeft)
		s.forget(oldest)
	}
	return oldest != nil
}
