package egress

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"golang.org/x/net/netutil"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	// connectTimeout is for each of a client's TLS handshake and its request's head.
	connectTimeout = 30 * time.Second
	// maxConnections is how many clients are served at once. Others wait.
	maxConnections = 512
	// maxHead is the size of a request's line and headers, in bytes.
	maxHead = 1 << 20
)

// Proxy is an HTTP proxy whose every request goes through the gate.
type Proxy struct {
	// Inside, if set, finds the servers on the clients' own loopback, which need
	// no grant. It returns nil if none has that host and port.
	Inside func(target checker.Request) net.Conn

	client    *Client
	detour    Detour
	authority *Authority
	forward   *httputil.ReverseProxy
}

// NewProxy returns a proxy with a certificate authority of its own.
func NewProxy(client *Client) (*Proxy, error) {
	authority, err := NewAuthority()
	if err != nil {
		return nil, err
	}
	return &Proxy{client: client, authority: authority, forward: forwarder(client)}, nil
}

func forwarder(transport http.RoundTripper) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		// The query is passed on as it came, also where Go cannot parse it.
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport: transport, FlushInterval: -1, ErrorLog: silent(),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { fail(w, err) },
	}
}

// CA returns the certificate, in PEM, that the proxy's clients must trust.
func (p *Proxy) CA() []byte { return p.authority.PEM() }

// Serve serves clients until the listener is closed, and then drops them all.
func (p *Proxy) Serve(l net.Listener) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s := server(ctx, func(w http.ResponseWriter, r *http.Request) {
		switch own := p.ownServer(r); {
		case own != nil:
			passInside(ctx, own, w, r)
		case r.Method == http.MethodConnect:
			p.tunnel(ctx, w, r)
		case r.URL.IsAbs():
			p.pass(w, r)
		default:
			http.Error(w, "umwelt: this is a proxy; give it a whole URL, or CONNECT", http.StatusBadRequest)
		}
	})
	defer s.Close()
	_ = s.Serve(netutil.LimitListener(l, maxConnections)) // it ends only with the listener
}

func server(ctx context.Context, handle http.HandlerFunc) *http.Server {
	return &http.Server{
		Handler: handle, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: connectTimeout, MaxHeaderBytes: maxHead, ErrorLog: silent(), DisableGeneralOptionsHandler: true,
	}
}

// silent keeps a client's mistakes off the terminal; the client is told of them.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }

func (p *Proxy) pass(w http.ResponseWriter, r *http.Request) {
	// A server may answer while the body is still on its way. HTTP/1 can always do this.
	_ = http.NewResponseController(w).EnableFullDuplex()
	p.forward.ServeHTTP(finalOnly{w}, r)
}

// ownServer connects to the server on the clients' own loopback that a request is for, if there is one.
func (p *Proxy) ownServer(r *http.Request) net.Conn {
	if p.Inside == nil {
		return nil
	}
	target, err := toolcall.ParseURL("", cmp.Or(r.URL.Scheme, "tunnel")+"://"+r.URL.Host)
	if err != nil {
		return nil
	}
	return p.Inside(target)
}

// passInside hands a request, or a tunnel, to such a server as it is.
func passInside(ctx context.Context, own net.Conn, w http.ResponseWriter, r *http.Request) {
	defer own.Close()
	if r.Method != http.MethodConnect {
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 can always do this
		dial := func(context.Context, string, string) (net.Conn, error) { return own, nil }
		forwarder(&http.Transport{DialContext: dial, DisableCompression: true}).ServeHTTP(w, r)
		return
	}
	if conn, err := hijack(w); err == nil {
		Splice(ctx, conn, own, func() {})
	}
}

// finalOnly drops interim responses, whose headers do not pass the broker's masking.
type finalOnly struct{ http.ResponseWriter }

func (w finalOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w finalOnly) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

func fail(w http.ResponseWriter, err error) {
	status := http.StatusBadGateway
	if refusal, ok := errors.AsType[*broker.Refusal](err); ok {
		status = http.StatusForbidden
		w.Header().Set("Umwelt-Refusal", string(refusal.Control))
	}
	// What is left of the request's body must not be read as the next request.
	w.Header().Set("Connection", "close")
	http.Error(w, "umwelt: "+err.Error(), status)
}
