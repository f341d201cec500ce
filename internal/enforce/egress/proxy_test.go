package egress_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress/egresstest"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	token = "s3cret-value-of-the-token"
	world = `execs: [tool]
projections: [{type: network, match: "*"}]
entities: [{type: secret, id: token, attributes: {source: "env:API_TOKEN", hosts: [api.test]}}]
`
	// public is only ever an answer of the test's resolver. The test's dialer goes to the loopback.
	public = "8.8.4.4"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// fixture is a proxy whose names and connections are all the test's own.
type fixture struct {
	*testing.T
	broker   *broker.Broker
	run      *gate.Run
	egress   *egress.Client
	upstream *egresstest.Server
	address  string
	trust    *tls.Config
	client   *http.Client

	mu               sync.Mutex
	answers          []string
	resolved, dialed []string
}

func newFixture(t *testing.T, policy string, handle http.HandlerFunc, change ...func(*broker.Network, *gate.Call)) *fixture {
	t.Helper()
	t.Setenv("API_TOKEN", token)
	root := testkit.Tree(t, map[string]string{"umwelt.world.yml": world, "umwelt.umw": "exec { allow: true; }\n" + policy})
	if handle == nil {
		handle = func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") }
	}
	f := &fixture{T: t, upstream: egresstest.New(t, handle), answers: []string{public}}
	ca, err := os.ReadFile(f.upstream.CAFile)
	check(t, err)
	network, opts := broker.Network{Resolve: f.resolve, Dial: f.dial, Roots: pool(ca)}, gate.Call{Call: toolcall.Call{Argv: []string{"tool"}}}
	for _, c := range change {
		c(&network, &opts)
	}
	g, err := gate.Open(gate.Options{Table: projecttest.Table(t, root), Root: root, State: t.TempDir(), Network: network})
	check(t, err)
	f.broker, err = broker.Open(broker.Options{State: g.State()})
	check(t, err)
	f.run, err = g.Begin(t.Context(), opts)
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(f.run.End(), g.Close(), f.broker.Close())) })
	f.egress = egress.New(f.run)
	proxy, err := egress.NewProxy(f.egress)
	check(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go proxy.Serve(l)
	f.address, f.trust = l.Addr().String(), &tls.Config{RootCAs: pool(proxy.CA())}
	f.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: f.address}), TLSClientConfig: f.trust}}
	return f
}

func pool(pem []byte) *x509.CertPool {
	p := x509.NewCertPool()
	p.AppendCertsFromPEM(pem)
	return p
}

func (f *fixture) resolve(_ context.Context, host string) (found []netip.Addr, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resolved = append(f.resolved, host)
	for _, a := range f.answers {
		found = append(found, netip.MustParseAddr(a))
	}
	return found, nil
}

func (f *fixture) dial(_ context.Context, to netip.AddrPort) (net.Conn, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dialed = append(f.dialed, to.Addr().String())
	return net.Dial("tcp", fmt.Sprint("127.0.0.1:", to.Port()))
}

// answer sets what every name resolves to, and returns what was dialed until now.
func (f *fixture) answer(addresses ...string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	dialed := f.dialed
	f.answers, f.dialed = addresses, nil
	return dialed
}

// do returns a request's status and body. A refused tunnel counts as 403.
func (f *fixture) do(method, host, path, body string) (int, string) {
	f.Helper()
	r, err := http.NewRequest(method, f.upstream.URL(host)+path, strings.NewReader(body))
	check(f, err)
	response, err := f.client.Do(r)
	if err != nil && strings.HasSuffix(err.Error(), "Forbidden") {
		return http.StatusForbidden, ""
	}
	check(f, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(f, err)
	return response.StatusCode, string(text)
}

func (f *fixture) status(method, host, path string) int {
	f.Helper()
	status, _ := f.do(method, host, path, "")
	return status
}

// tunnel opens a tunnel to the upstream server under one name, and offers another in TLS.
func (f *fixture) tunnel(host, serverName string) (*tls.Conn, error) {
	f.Helper()
	conn, err := net.Dial("tcp", f.address)
	check(f, err)
	check(f, conn.SetDeadline(time.Now().Add(time.Minute)))
	f.Cleanup(func() { _ = conn.Close() })
	fmt.Fprintf(conn, "CONNECT %s:%s HTTP/1.1\r\nHost: %[1]s:%[2]s\r\n\r\n", host, f.upstream.Port)
	line, err := bufio.NewReader(conn).ReadString('\n')
	same(f, "CONNECT", "HTTP/1.1 200 OK\r\n", line)
	check(f, err)
	secure := tls.Client(conn, &tls.Config{RootCAs: f.trust.RootCAs, ServerName: serverName})
	return secure, secure.Handshake()
}

// raw sends a request's head, in which PORT is the server's, and returns all that comes back.
func (f *fixture) raw(head string) string {
	f.Helper()
	conn, err := f.tunnel("api.test", "api.test")
	check(f, err)
	fmt.Fprint(conn, strings.NewReplacer("PORT", f.upstream.Port, "\n", "\r\n").Replace(head+"\nConnection: close\n\n"))
	text, _ := io.ReadAll(conn) // a refusal may end in a reset
	return string(text)
}

func (f *fixture) denials() (entities []string) {
	check(f, f.run.Flush())
	check(f, f.broker.ReadAudit(f.Context(), 0, func(r audit.Record) error {
		if r.Decision == "deny" {
			entities = append(entities, r.Entity)
		}
		return nil
	}))
	return entities
}

func TestHostMethodAndPathOverHTTPS(t *testing.T) {
	f := newFixture(t, `network#api.test[method="GET"][path^="/acme/"] { allow: true; } network#port.test[port="1"] { allow: true; }`, nil)
	for _, c := range []struct {
		method, host, path string
		want               int
	}{
		{"GET", "api.test", "/acme/x?a=1;b", 200},
		{"GET", "API.test.", "/acme/y", 200},
		{"get", "api.test", "/other/../acme/z", 200},
		{"POST", "api.test", "/acme/x", 403},
		{"GET", "api.test", "/other", 403},
		{"GET", "api.test", "/acme/../other", 403},
		{"GET", "api.test", "/acme/%2e%2e/other", 403},
		{"GET", "api.test", "/acme/..%2fother", 403},
		{"GET", "paste.test", "/", 403},
		{"GET", "port.test", "/", 403},
	} {
		same(t, fmt.Sprint(c), c.want, f.status(c.method, c.host, c.path))
	}
	same(t, "sent", []string{"GET api.test/acme/x?a=1;b", "GET api.test/acme/y", "GET api.test/acme/z"}, f.upstream.Seen())
	same(t, "looked up", []string{"api.test"}, slices.Compact(f.resolved))
	same(t, "logged", []string{"network#api.test", "network#paste.test", "network#port.test"}, slices.Compact(f.denials()))
	if report := f.egress.Report(); !strings.Contains(report, "umwelt: refused CONNECT paste.test:") || !strings.Contains(report, "refused POST https://api.test:") {
		t.Errorf("the report is %q", report)
	}
}

func TestPlainHTTPAndRedirects(t *testing.T) {
	f := newFixture(t, `network#api.test, secret { allow: true; }`, nil)
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		same(t, "a secret in the clear", "", r.Header.Get("Authorization"))
		http.Redirect(w, r, "http://"+strings.Replace(r.Host, "api", "paste", 1), http.StatusFound)
	}))
	defer plain.Close()
	response, err := f.client.Get(strings.Replace(plain.URL, "127.0.0.1", "api.test", 1))
	check(t, err)
	defer response.Body.Close()
	same(t, "after the redirect", []string{"paste.test", "egress"}, []string{response.Request.URL.Hostname(), response.Header.Get("Umwelt-Refusal")})
}

func TestSpecialAddresses(t *testing.T) {
	f := newFixture(t, `network { allow: true; } network#10.0.0.7, network:glob("10.9.*"), network[id="fd00::7"] { allow: true; }
		network#10.0.0.8[method="POST"] { allow: true; } network#10.9.0.1 { allow: false; }`, nil)
	for address := range strings.FieldsSeq(`127.0.0.1 127.8.9.1 0.0.0.0 0.1.2.3 10.0.0.70 10.0.0.8 10.9.0.1 172.16.0.1 192.168.1.1 169.254.0.9
		100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::7f00:1 fe80::1 fe80::1%lo fd00::70 fec0::1 ff02::1
		64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: 2001::1`) {
		f.answer(address)
		status, body := f.do("GET", "api.test", "/", "")
		if dialed := f.answer(); status != 403 || !strings.Contains(body, "private or special") || dialed != nil {
			t.Errorf("%s: %d %s, and dialed %v", address, status, body, dialed)
		}
	}
	same(t, "logged", 27, len(f.denials()))
	for _, address := range []string{public, "10.0.0.7", "10.9.3.4", "fd00::7", "64:ff9b::808:404"} {
		f.answer("127.0.0.1", address)
		same(t, address, 200, f.status("GET", "api.test", "/"))
		same(t, "dialed", []string{address}, f.answer())
	}
	// A connection that one request opened is not there for the next.
	f.answer("10.0.0.8")
	same(t, "POST, then GET", []int{200, 403}, []int{f.status("POST", "api.test", "/"), f.status("GET", "api.test", "/")})
	f.answer()
	for _, literal := range []string{"127.0.0.1", "0x7f.1", "[::ffff:127.0.0.1]"} {
		r, err := http.NewRequest(http.MethodGet, f.upstream.URL(literal), nil)
		check(t, err)
		if response, err := f.egress.RoundTrip(r); err == nil {
			check(t, errors.Join(errors.New("a catch-all reached "+literal), response.Body.Close()))
		}
	}
	same(t, "dialed", nil, f.answer())
}

func TestASilentAddressHoldsNothingUp(t *testing.T) {
	f := newFixture(t, `network#api.test { allow: true; }`, nil, func(o *broker.Network, _ *gate.Call) {
		dial := o.Dial
		o.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			if to.Addr().Is6() {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return dial(ctx, to)
		}
	})
	f.answer("2600::1", public)
	same(t, "status", 200, f.status("GET", "api.test", "/"))
}

func TestTheRealServerIsVerified(t *testing.T) {
	f := newFixture(t, `network#api.test, secret { allow: true; }`, nil, func(o *broker.Network, _ *gate.Call) { o.Roots = x509.NewCertPool() })
	if status, body := f.do("GET", "api.test", "/", ""); status != 502 || !strings.Contains(body, "certificate") {
		t.Errorf("got %d %s", status, body)
	}
	same(t, "sent", nil, f.upstream.Seen())
}

func TestNothingDiffersFromWhatWasChecked(t *testing.T) {
	f := newFixture(t, `network#api.test[path="/"], network#other.test { allow: true; }`, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, slices.Sorted(maps.Keys(r.Header)))
	})
	if _, err := f.tunnel("api.test", "other.test"); err == nil {
		t.Error("TLS named another host than the tunnel")
	}
	for _, head := range []string{
		"GET / HTTP/1.1\nHost: other.test:PORT",
		"GET / HTTP/1.1\nHost: api.test:1",
		"GET https://other.test:PORT/ HTTP/1.1\nHost: api.test:PORT",
		"CONNECT other.test:PORT HTTP/1.1\nHost: other.test:PORT",
		"OPTIONS * HTTP/1.1\nHost: api.test:PORT",
		"GET / HTTP/1.1\nHost: api.test:PORT\nConnection: Upgrade\nUpgrade: websocket",
	} {
		if got := f.raw(head); !strings.HasPrefix(got, "HTTP/1.1 403") {
			t.Errorf("%q gave %q", head, got)
		}
	}
	same(t, "sent", nil, f.upstream.Seen())
	if logged := f.denials(); len(logged) < 6 {
		t.Errorf("the log has only %v", logged)
	}
	got := f.raw("GET / HTTP/1.1\nHost: api.test:PORT\nConnection: Upgrade\nUpgrade: h2c\nX-HTTP-Method-Override: DELETE\nX_Original_URL: /x\nX-Forwarded-Host: x")
	if !strings.HasSuffix(got, "[Accept-Encoding]") {
		t.Errorf("an upgrade or an override was passed on: %q", got)
	}
	if got := f.raw("GET / HTTP/1.1\nX: " + strings.Repeat("x", 2<<20)); got != "" && !strings.HasPrefix(got, "HTTP/1.1 431") {
		t.Errorf("a huge head gave %.80q", got)
	}
}

func TestWebSocket(t *testing.T) {
	f := newFixture(t, `network#chat.test { allow: true; }`, func(w http.ResponseWriter, r *http.Request) {
		conn, rw, err := http.NewResponseController(w).Hijack()
		if err == nil {
			defer conn.Close()
			fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", r.URL.Path[1:])
			_, _ = io.CopyN(conn, rw, 4)
		}
	})
	for protocol, want := range map[string]int{"websocket": 101, "h2c": 502} {
		r, err := http.NewRequest(http.MethodGet, f.upstream.URL("chat.test")+"/"+protocol, nil)
		check(t, err)
		r.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
		response, err := f.client.Do(r)
		check(t, err)
		same(t, protocol, want, response.StatusCode)
		if socket, ok := response.Body.(io.ReadWriter); ok {
			fmt.Fprint(socket, "ping")
			echo, _ := io.ReadAll(io.LimitReader(socket, 4))
			same(t, "echo", "ping", string(echo))
		}
		_ = response.Body.Close()
	}
}

func TestSecretsGoOnlyToTheirHostsAndDoNotComeBack(t *testing.T) {
	received := make(chan string, 2)
	f := newFixture(t, `network#api.test, network#other.test, secret { allow: true; }`, func(w http.ResponseWriter, r *http.Request) {
		value := r.Header.Get("Authorization")
		received <- value
		w.Header().Set("Echo", value)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Trailer", "Late")
		fmt.Fprint(w, value)
		w.Header().Set("Late", value)
	})
	got := f.raw("GET / HTTP/1.1\nHost: api.test:PORT\nAuthorization: Bearer umwelt-placeholder")
	if strings.Contains(got, token) || !strings.Contains(got, "Echo: Bearer ***") {
		t.Errorf("the answer is %q", got)
	}
	f.status("GET", "other.test", "/")
	if len(received) != 2 {
		t.Fatalf("%d of 2 requests arrived", len(received))
	}
	same(t, "at its host, and at another", []string{"Bearer " + token, ""}, []string{<-received, <-received})
}

func TestCountersAndTaints(t *testing.T) {
	f := newFixture(t, `network#api.test, network#news.test, network#127.0.0.1 { allow: true; } network[path="/few"] { max-calls: 2; }
		network#news.test { taints: untrusted; } task.untrusted network { allow: false !important; }`, nil)
	f.answer("127.0.0.1")
	var got []int
	for _, to := range [][2]string{{"api", "/few"}, {"api", "/few"}, {"api", "/few"}, {"api", "/"}, {"news", "/"}, {"api", "/"}} {
		got = append(got, f.status("GET", to[0]+".test", to[1]))
	}
	same(t, "statuses", []int{200, 200, 403, 200, 200, 403}, got)
}

func TestAskNeedsAPerson(t *testing.T) {
	const policy = `network#api.test { allow: ask; }`
	echo := func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }
	if status, body := newFixture(t, policy, echo).do("POST", "api.test", "/", "text"); status != 403 || !strings.Contains(body, "umwelt approvals approve") {
		t.Errorf("with nobody to ask: %d %s", status, body)
	}
	var answer atomic.Bool
	for address, policy := range map[string]string{public: policy, "10.0.0.7": `network#api.test { allow: true; } network#10.0.0.7 { allow: ask; }`} {
		f := newFixture(t, policy, echo, func(_ *broker.Network, call *gate.Call) {
			call.Person = &gate.Person{Ask: func(context.Context, broker.Approval) gate.Reply {
				return map[bool]gate.Reply{true: gate.Yes, false: gate.No}[answer.Load()]
			}}
		})
		f.answer(address)
		for _, approve := range []bool{true, false} {
			answer.Store(approve)
			_, body := f.do("POST", "api.test", "/", "text")
			same(t, "sent whole", approve, body == "text")
		}
		same(t, "sent", []string{"POST api.test/"}, f.upstream.Seen())
	}
}

func TestPlaceholders(t *testing.T) {
	t.Setenv("API_TOKEN", token)
	for policy, want := range map[string][]string{
		"":                        nil,
		"secret { allow: true; }": {"API_TOKEN=umwelt-placeholder"},
		"env { allow: true; }":    nil,
	} {
		table := projecttest.FromText(t, strings.Replace(world, "entities: [", "entities: [{type: env, id: API_TOKEN}, ", 1), policy).Table
		g, err := gate.Open(gate.Options{Table: table, Root: t.TempDir(), State: t.TempDir()})
		check(t, err)
		view, err := g.View(t.Context(), false)
		check(t, errors.Join(err, g.Close()))
		same(t, policy, want, egress.Placeholders(view))
		same(t, "any host", false, egress.Possible(view))
	}
}
