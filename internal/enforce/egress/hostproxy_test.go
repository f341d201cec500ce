package egress_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

const proxyLogin = "ann:pa55word"

// hostProxy is the proxy that the environment names. It leads every tunnel to the
// loopback, and answers a plain request with an error page that quotes it.
type hostProxy struct {
	address string
	mu      sync.Mutex
	asked   []string
}

func newHostProxy(t *testing.T) *hostProxy {
	p := &hostProxy{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		login := r.Header.Get("Proxy-Authorization")
		if login != "Basic "+base64.StdEncoding.EncodeToString([]byte(proxyLogin)) {
			http.Error(w, login, http.StatusProxyAuthRequired)
			return
		}
		p.mu.Lock()
		p.asked = append(p.asked, r.Method+" "+r.URL.Hostname())
		p.mu.Unlock()
		if r.Method != http.MethodConnect {
			http.Error(w, "you sent "+login, http.StatusServiceUnavailable)
			return
		}
		to, err := net.Dial("tcp", "127.0.0.1:"+r.URL.Port())
		if err != nil {
			http.Error(w, login, http.StatusForbidden)
			return
		}
		if from, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(from, "HTTP/1.1 200 OK\r\n\r\n")
			egress.Splice(t.Context(), from, to, func() {})
		}
	}))
	t.Cleanup(server.Close)
	p.address = server.Listener.Addr().String()
	for name := range strings.FieldsSeq("HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy") {
		t.Setenv(name, "")
	}
	t.Setenv("ALL_PROXY", "http://"+proxyLogin+"@"+p.address)
	return p
}

func (p *hostProxy) seen() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	asked := p.asked
	p.asked = nil
	return asked
}

// byHostProxy leaves dialling to the broker. A name with no answers is unknown.
func byHostProxy(network *broker.Network, _ *gate.Call) {
	resolve := network.Resolve
	network.Dial, network.Resolve = nil, func(ctx context.Context, host string) ([]netip.Addr, error) {
		if found, _ := resolve(ctx, host); len(found) > 0 {
			return found, nil
		}
		return nil, errors.New("no such host")
	}
}

func TestTheHostsProxyKeepsTheGuardOnAddresses(t *testing.T) {
	const named, anyHost = `network#api.test { allow: true; }`, `network { allow: true; }`
	for _, c := range []struct {
		name, policy string
		answers      []string
		status       int
		asked        []string
	}{
		{"a chosen name that only the proxy knows", named, nil, 200, []string{"CONNECT api.test"}},
		{"a chosen name that is public", named, []string{public}, 200, []string{"CONNECT api.test"}},
		{"a chosen name that is private", named, []string{"10.0.0.7"}, 403, nil},
		{"a chosen name that is partly private", named, []string{"10.0.0.7", public}, 200, []string{"CONNECT " + public}},
		{"any name, which could change its address", anyHost, []string{public}, 200, []string{"CONNECT " + public}},
		{"any name that only the proxy knows", anyHost, nil, 403, nil},
		{"the loopback, which is not the proxy's", named + "network#127.0.0.1 { allow: true; }", []string{"127.0.0.1"}, 200, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, f := newHostProxy(t), newFixture(t, c.policy, nil, byHostProxy)
			f.answer(c.answers...)
			same(t, "status", c.status, f.status("GET", "api.test", "/"))
			same(t, "asked of the proxy", c.asked, p.seen())
		})
	}
}

func TestTheHostsProxyCarriesEverything(t *testing.T) {
	p, f := newHostProxy(t), newFixture(t, `network#db.test, network#near.test, network#127.0.0.1 { allow: true; }`, nil, byHostProxy)
	f.answer()
	conn, err := f.egress.Dial(t.Context(), egress.Target("db.test", f.upstream.Port))
	check(t, err)
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	text, _ := io.ReadAll(conn) // it may end in a reset
	check(t, conn.Close())
	same(t, "the server answered", true, strings.Contains(string(text), "to an HTTPS server"))

	toServer, err := f.run.SecretTransport(t.Context(), f.upstream.URL("mcp.test"))
	check(t, err)
	response, err := (&http.Client{Transport: toServer}).Get(f.upstream.URL("mcp.test"))
	check(t, err)
	check(t, response.Body.Close())

	t.Setenv("no_proxy", "other.test, .test")
	f.answer("127.0.0.1")
	same(t, "exempt", 200, f.status("GET", "near.test", "/"))
	same(t, "asked of the proxy", []string{"CONNECT db.test", "CONNECT mcp.test"}, p.seen())
}

func TestTheProxysPasswordStaysOutside(t *testing.T) {
	p, f := newHostProxy(t), newFixture(t, `network#api.test { allow: true; }`, nil, byHostProxy)
	f.answer()
	for _, c := range []struct{ proxy, method, url, want string }{
		{proxyLogin + "@" + p.address, "GET", "http://api.test/", "you sent Basic ****"},
		{proxyLogin + "@" + p.address, "TRACE", "http://api.test/", "TRACE is not sent"},
		{proxyLogin + "@" + p.address, "GET", "https://api.test:0/", "403 Forbidden"},
		{proxyLogin + "x@" + p.address, "GET", "http://api.test/", "another user or password"},
		{proxyLogin + "x@" + p.address, "GET", "https://api.test/", "407 Proxy Authentication Required"},
		{"http://localhost:55#pa55word@" + p.address, "GET", "https://api.test/", "$ALL_PROXY is not a URL"},
		{"http://ann:pa55word%zz@" + p.address, "GET", "https://api.test/", "$ALL_PROXY is not a URL"},
		{"socks4://" + proxyLogin + "@" + p.address, "GET", "https://api.test/", "must start with"},
	} {
		t.Setenv("ALL_PROXY", c.proxy)
		r, err := http.NewRequest(c.method, c.url, nil)
		check(t, err)
		response, err := f.client.Do(r)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		check(t, errors.Join(err, response.Body.Close()))
		shown := string(body) + f.egress.Report()
		leaks := strings.Contains(shown, "pa55word") || strings.Contains(shown, base64.StdEncoding.EncodeToString([]byte(proxyLogin)))
		if leaks || !strings.Contains(string(body), c.want) {
			t.Errorf("%v: got %q", c, shown)
		}
	}
	_, err := f.run.SecretEnv(t.Context())
	check(t, err)
	same(t, "what a server says", "socks4://************@", f.run.Gate().Scrubber().String("socks4://"+proxyLogin+"@"))
}
