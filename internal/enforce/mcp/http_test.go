package mcpproxy_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	mcpproxy "github.com/umwelt-policy/umwelt/internal/enforce/mcp"
)

func TestHTTPOnBothSides(t *testing.T) {
	eachPair(t, func(t *testing.T, client, revision string) {
		server := newFake(revision)
		handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: revision == newRevision})
		remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "Bearer open-sesame" {
				http.Error(w, "who?", http.StatusUnauthorized)
				return
			}
			handler.ServeHTTP(w, r)
		}))
		t.Cleanup(remote.Close)
		s := newSite(t, openWorld+`entities: [{type: secret, id: key, attributes: {source: "command:echo open-sesame", hosts: ["`+remote.Listener.Addr().String()+`"]}}]`,
			askPolicy+`secret { allow: true; } tool#echo { max-calls: 1; }`)
		url := s.listen("--url", remote.URL)
		opts := &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept"}, nil
		}}
		c := s.over(&mcp.StreamableClientTransport{Endpoint: url}, client, opts)
		want(t, strings.Join(c.tools(), " "), "echo", "!absent")
		want(t, c.call("echo", "open-sesame"), `^\*{11}$`)
		want(t, c.call("deploy", "approved"), "^approved$")
		want(t, c.call("question", ""), `"action":"accept"`)
		// A new session is no way to a new budget.
		want(t, s.over(&mcp.StreamableClientTransport{Endpoint: url}, client, nil).call("echo", ""), `^error: denied \[rate_count\]`)
	})
}

func TestHTTPRefusesStrangers(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: true; }`)
	s.env = append(s.env, "UMWELT_MCP_TOKEN=letmein")
	url := s.listen(fake(oldRevision)...)
	for header, status := range map[[2]string]int{
		{"Accept-Language", "en"}:                   http.StatusOK,
		{"Origin", strings.TrimSuffix(url, "/mcp")}: http.StatusOK,
		{"Origin", "https://example.com"}:           http.StatusForbidden,
		{"Origin", "http://127.0.0.1:1"}:            http.StatusForbidden,
		{"Origin", "null"}:                          http.StatusForbidden,
		{"Host", "example.com"}:                     http.StatusForbidden,
		{"Authorization", "Bearer guess"}:           http.StatusUnauthorized,
	} {
		r, err := http.NewRequest(http.MethodPost, url, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
		if err != nil {
			t.Fatal(err)
		}
		r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"*/*"}, "Authorization": {"Bearer letmein"}}
		r.Header.Set(header[0], header[1])
		r.Host = r.Header.Get("Host")
		answer, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		if answer.Body.Close(); answer.StatusCode != status {
			t.Errorf("%q: status %d, want %d", header, answer.StatusCode, status)
		}
	}
	// The port is no port, so that nothing is opened even if the check were missing.
	_, err := mcpproxy.Listen("0.0.0.0:-1", "")
	want(t, either("", err), "set UMWELT_MCP_TOKEN")
}

func TestIdleSessionMakesRoom(t *testing.T) {
	t.Parallel()
	server := newFake(oldRevision)
	remote := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(remote.Close)
	s := newSite(t, openWorld, `tool { allow: true; }`)
	url := s.listen("--url", remote.URL)
	var sessions []session
	for range mcpproxy.MaxSessions + 1 {
		sessions = append(sessions, s.over(&mcp.StreamableClientTransport{Endpoint: url, DisableStandaloneSSE: true}, oldRevision, nil))
	}
	want(t, sessions[0].call("echo", "a"), "^refused")
	want(t, sessions[1].call("echo", "a"), "^a$")
	want(t, sessions[mcpproxy.MaxSessions].call("echo", "a"), "^a$")
}
