package broker_test

import (
	"bufio"
	"compress/gzip"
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

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/checker"
)

const token = "tok/en+zqxjkw=Secret"

// web is one loopback server that stands in for every host.
type web struct {
	address string
	mu      sync.Mutex
	seen    []string
	next    chan struct{}
}

func newWeb(t *testing.T) *web {
	w := &web{next: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Authorization") + r.URL.Query().Get("key")
		w.mu.Lock()
		w.seen = append(w.seen, strings.TrimSpace(r.Host+r.URL.Path+" "+key))
		w.mu.Unlock()
		switch r.URL.Path {
		case "/go":
			http.Redirect(out, r, r.URL.Query().Get("to"), http.StatusFound)
		case "/gzip", "/br":
			out.Header().Set("Content-Encoding", r.URL.Path[1:])
			zipped := gzip.NewWriter(out)
			_, _ = io.WriteString(zipped, key)
			_ = zipped.Close()
		case "/stream":
			for _, piece := range []string{"first\n", key[:12], key[12:] + "\n"} {
				_, _ = io.WriteString(out, piece)
				out.(http.Flusher).Flush()
				if piece == "first\n" {
					<-w.next
				}
			}
			<-r.Context().Done()
		default:
			out.Header().Set("Trailer", "Late")
			out.Header().Set("Echo", key)
			_, _ = fmt.Fprint(out, key, " ", base64.StdEncoding.EncodeToString([]byte(key)), " ", r.URL.RawQuery)
			out.Header().Set("Late", key)
		}
	}))
	w.address = server.Listener.Addr().String()
	t.Cleanup(server.Close)
	return w
}

// serve sends every connection to the web, whatever address a name is given.
func (w *web) serve(opts *broker.Options) {
	opts.Network.Resolve = func(_ context.Context, host string) ([]netip.Addr, error) {
		if strings.HasPrefix(host, "inner.") {
			return []netip.Addr{netip.MustParseAddr("10.0.0.7")}, nil
		}
		return []netip.Addr{netip.MustParseAddr("8.8.4.4")}, nil
	}
	opts.Network.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) { return net.Dial("tcp", w.address) }
}

func (w *web) wantSeen(t *testing.T, want ...string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if diff := cmp.Diff(want, w.seen); diff != "" {
		t.Error(diff)
	}
	w.seen = nil
}

// fetch returns all that a tool could learn from a request.
func fetch(rt http.RoundTripper, url string) (string, error) {
	response, err := (&http.Client{Transport: rt}).Get(url)
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(response.Body)
	return fmt.Sprint(string(body), response.Header, response.Trailer, response.Request.URL, response.Request.Header), errors.Join(err, response.Body.Close())
}

func secretSite(t *testing.T, rules string) *site {
	s := newSite(t, `secret { allow: true; } network#closed.test { allow: false; } `+rules)
	s.write(map[string]string{"token.txt": "\ufeff" + token + "\r\n", "umwelt.world.yml": testWorld + `
  - {type: secret, id: api, attributes: {source: "file:token.txt", hosts: [http://api.test, tls.test], env: API_TOKEN}}
  - {type: secret, id: weather, attributes: {source: "command:cat token.txt", hosts: ["http://*.weather.test"], query: key}}
  - {type: secret, id: lost, attributes: {source: "env:UMWELT_TEST_UNSET", hosts: [http://lost.test]}}
`})
	return s
}

func wantNoToken(t *testing.T, text string) {
	t.Helper()
	for _, form := range []string{"zqxjkw", base64.StdEncoding.EncodeToString([]byte("Bearer " + token))[12:28]} {
		if strings.Contains(text, form) {
			t.Errorf("the secret shows in %s", text)
		}
	}
}

func TestSecretsGoOnlyToTheirHosts(t *testing.T) {
	t.Parallel()
	w := newWeb(t)
	b := secretSite(t, `principal#bo secret { allow: false; }`).open(w.serve)
	rt := b.running(t, b.task(broker.TaskSpec{})).Transport()
	const bearer = " Bearer " + token
	for _, c := range []struct {
		url, ending string
		seen        []string
	}{
		{"http://api.test/", "ran", []string{"api.test/" + bearer}},
		{"http://api.test/gzip", "ran", []string{"api.test/gzip" + bearer}},
		{"http://api.test/br", "error", []string{"api.test/br" + bearer}},
		{"http://eu.weather.test/?key=mine", "ran", []string{"eu.weather.test/ " + token}},
		{"http://notweather.test/", "ran", []string{"notweather.test/"}},
		{"http://api.test.other.test/", "ran", []string{"api.test.other.test/"}},
		{"http://tls.test/", "ran", []string{"tls.test/"}},
		{"http://api.test/go?to=http://sub.api.test/", "ran", []string{"api.test/go" + bearer, "sub.api.test/"}},
		{"http://api.test/go?to=http://closed.test/", "egress", []string{"api.test/go" + bearer}},
		{"http://lost.test/", "unavailable", nil},
	} {
		text, err := fetch(rt, c.url)
		if !strings.HasPrefix(ending(err), c.ending) {
			t.Errorf("%s: got %v, want %s", c.url, err, c.ending)
		}
		w.wantSeen(t, c.seen...)
		wantNoToken(t, fmt.Sprint(text, err))
	}
	_, err := fetch(b.running(t, b.task(broker.TaskSpec{Principal: "bo"})).Transport(), "http://api.test/")
	check(t, err)
	w.wantSeen(t, "api.test/")

	fronted := httptest.NewRequest(http.MethodGet, "http://api.test/", nil)
	fronted.Host = "closed.test"
	if _, err := rt.RoundTrip(fronted); ending(err) != "egress" { //nolint:bodyclose // it is refused
		t.Errorf("another Host header: %v", err)
	}
	var log strings.Builder
	check(t, b.ExportAudit(t.Context(), &log))
	if wantNoToken(t, log.String()); !strings.Contains(log.String(), "use secret#api") {
		t.Error("the use of the secret is not in the log")
	}
}

func TestStreamIsScrubbedAsItComesAndEndsWithTheTask(t *testing.T) {
	t.Parallel()
	w := newWeb(t)
	b := secretSite(t, "").open(w.serve)
	h := b.task(broker.TaskSpec{})
	response, err := (&http.Client{Transport: b.running(t, h).Transport()}).Get("http://api.test/stream")
	check(t, err)
	defer func() { check(t, response.Body.Close()) }()
	lines := bufio.NewReader(response.Body)
	first, err := lines.ReadString('\n')
	check(t, err)
	close(w.next)
	second, err := lines.ReadString('\n')
	if check(t, err); first+second != "first\nBearer "+strings.Repeat("*", len(token))+"\n" {
		t.Errorf("got %q", first+second)
	}
	check(t, b.EndTask(t.Context(), h))
	_, err = lines.ReadString('\n')
	wantError(t, err, "revoked")
}

func TestRequestsOfARunningCall(t *testing.T) {
	t.Parallel()
	w := newWeb(t)
	b := secretSite(t, `tool#download { allow: ask; } network#ask.test { allow: ask; }
		network#capped.test { max-calls: 2; } network#news.test { taints: untrusted; } task.untrusted network { allow: false; }`).open(w.serve)
	run := func(url string, requests ...string) (endings []string) {
		h := b.task(broker.TaskSpec{})
		check(t, b.Answer(t.Context(), b.want("ask elevation", h, download(url)).Approval, yes))
		var kept http.RoundTripper
		_, err := b.Call(t.Context(), h, download(url), func(_ context.Context, run *broker.Run) ([]byte, error) {
			kept = run.Transport()
			for _, request := range append([]string{url}, requests...) {
				_, err := fetch(kept, request)
				endings = append(endings, ending(err))
			}
			return nil, nil
		})
		check(t, err)
		if _, err := fetch(kept, url); err == nil {
			t.Error("a request went out after its call had ended")
		}
		return endings
	}
	got := [][]string{
		run("http://ask.test/a", "http://ask.test/b", "http://other.test/"),
		run("http://capped.test/", "http://capped.test/", "http://capped.test/"),
		run("http://news.test/", "http://other.test/"),
	}
	want := [][]string{{"ran", "ask elevation", "ran"}, {"ran", "ran", "rate_count"}, {"ran", "provenance"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAToolReachesAPrivateAddressOnlyIfARuleNamesIt(t *testing.T) {
	t.Parallel()
	w := newWeb(t)
	b := newSite(t, `principal#ana network#10.0.0.7 { allow: true; }`).open(w.serve)
	for _, c := range []struct {
		principal, url, ending string
		seen                   []string
	}{
		{"bo", "http://inner.test/", "egress", nil},
		{"bo", "http://10.0.0.7/", "egress", nil},
		{"bo", "http://outer.test/go?to=http://inner.test/", "egress", []string{"outer.test/go"}},
		{"ana", "http://inner.test/a/../b", "ran", []string{"inner.test/b"}},
	} {
		_, err := b.Call(t.Context(), b.task(broker.TaskSpec{Principal: c.principal}), note(), func(_ context.Context, run *broker.Run) ([]byte, error) {
			_, err := fetch(run.Client().Transport, c.url)
			return nil, err
		})
		decisions := b.records(audit.KindDecision)
		if last := decisions[len(decisions)-1]; ending(err) != c.ending || last.Control != strings.TrimSuffix(c.ending, "ran") {
			t.Errorf("%s: got %v, and logged %+v; want %s", c.url, err, last, c.ending)
		}
		w.wantSeen(t, c.seen...)
	}
}

func TestATasksSheetNeedNotNameAPrivateAddress(t *testing.T) {
	t.Parallel()
	w := newWeb(t)
	b := newSite(t, `network#10.0.0.7 { allow: true; }`).open(w.serve)
	rt := b.running(t, b.task(broker.TaskSpec{Sheet: `tool, network { allow: true; } network#10.0.0.8 { allow: true; }`})).Transport()
	// Only the policy can open an address, and the sheet's broad grant does not close it.
	for url, want := range map[string]string{"http://10.0.0.7/": "ran", "http://10.0.0.8/": "egress"} {
		if _, err := fetch(rt, url); ending(err) != want {
			t.Errorf("%s: got %v, want %s", url, err, want)
		}
	}
}

func TestAWebSocketPassesNoConditionOfTheTasksOwn(t *testing.T) {
	t.Parallel()
	w := newWeb(t)
	b := newSite(t, "").open(w.serve)
	r := httptest.NewRequest(http.MethodGet, "http://chat.test/", nil)
	r.Header["upgrade"] = []string{"websocket"}
	_, err := b.running(t, b.task(broker.TaskSpec{Sheet: `tool, network[method="GET"] { allow: true; }`})).Transport().RoundTrip(r) //nolint:bodyclose // it is refused
	wantError(t, err, "a WebSocket needs")
	w.wantSeen(t)
}

func TestApprovalOfARequestCoversItsBody(t *testing.T) {
	t.Parallel()
	w := newWeb(t)
	b := secretSite(t, `secret#api { allow: ask; }`).open(w.serve)
	client := http.Client{Transport: b.running(t, b.task(broker.TaskSpec{})).Transport()}
	post := func(body string) error {
		response, err := client.Post("http://api.test/", "text/plain", strings.NewReader(body))
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	why, _ := errors.AsType[*broker.Refusal](post("small"))
	check(t, b.Answer(t.Context(), why.Approval, yes))
	if got := []string{ending(post("large")), ending(post("small")), ending(post("small"))}; fmt.Sprint(got) != "[ask elevation ran ask elevation]" {
		t.Error(got)
	}
	w.wantSeen(t, "api.test/ Bearer "+token)
}

func TestSecretsNeverReachTheAgent(t *testing.T) {
	t.Parallel()
	b := secretSite(t, `secret#lost { allow: false; } principal#bo secret { allow: false; }`).open()
	h := b.task(broker.TaskSpec{})
	b.want("resource_scope", h, get("token.txt"))
	result, err := b.Call(t.Context(), h, note(), func(context.Context, *broker.Run) ([]byte, error) {
		return []byte("found " + token), fmt.Errorf("bad key %q", token)
	})
	wantNoToken(t, fmt.Sprint(string(result), err, errors.Unwrap(err)))
	wantError(t, err, "bad key")

	secretsOf := func(principal string) ([]string, error) {
		server, err := b.inward().Join(t.Context(), "one", checker.Context{Principal: principal})
		check(t, err)
		defer server.End()
		return server.SecretEnv(t.Context())
	}
	env, err := secretsOf("ana")
	if diff := cmp.Diff([]string{"API_TOKEN=" + token, "weather=" + token}, env); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if env, err = secretsOf("bo"); len(env) > 0 || err != nil {
		t.Error(env, err)
	}
}
