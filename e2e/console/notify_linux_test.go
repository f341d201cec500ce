package console

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/notifier"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// delivery is a notice whose sender still waits for the webhook's answer, unless its context has ended.
type delivery struct {
	notifier.Notice
	ctx context.Context
}

// webhook sets one that never answers, and returns the next notice each time.
func (m *machine) webhook() (next func() delivery) {
	heard, ended := make(chan delivery, 16), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		d := delivery{ctx: r.Context()}
		_ = json.NewDecoder(r.Body).Decode(&d.Notice)
		heard <- d
		select {
		case <-ended:
		case <-r.Context().Done():
		}
	}))
	context.AfterFunc(m.Context(), func() { close(ended) })
	m.Cleanup(server.Close)
	testkit.Write(m, m.home, map[string]string{".config/umwelt/notify.yml": "webhook: " + server.URL})
	return func() delivery {
		select {
		case d := <-heard:
			return d
		case <-time.After(time.Minute):
			m.Fatal("nobody was told")
			return delivery{}
		}
	}
}

func TestEveryPlaceThatParksTellsAndDoesNotWait(t *testing.T) {
	places := map[string]func(*machine) string{
		"hook": func(m *machine) string { return m.find(approvalID, m.hook("touch a")) },
		"sandbox": func(m *machine) string {
			testkit.Need(m, "bwrap")
			_, until := m.start("umwelt", "run", "--wait", "--", "touch", "a")
			return until(approvalID)
		},
		"inside the sandbox": func(m *machine) string {
			testkit.Need(m, "bwrap")
			testkit.Need(m, "curl")
			testkit.Write(m, m.root, map[string]string{"umwelt.umw": policy + `network#api.test { allow: ask; }`, "get.sh": "curl -s http://api.test/"})
			return m.find(approvalID, m.umwelt("run", "--", "sh", "get.sh"))
		},
		"MCP proxy": parkInProxy,
		"service": func(m *machine) string {
			_, until := m.start("umwelt-broker", "serve", "--listen", "127.0.0.1:0")
			return m.parkInService(until(`listening url=(\S+)`))
		},
	}
	for name, park := range places {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			next := m.webhook()
			id := park(m)
			got := next()
			if got.ID != id || got.Event != "parked" || got.Project != m.root {
				t.Errorf("%s was parked, and the notice is %+v", id, got.Notice)
			}
			if got.ctx.Err() != nil {
				t.Error("the call was answered only once the webhook had been given up")
			}
		})
	}
}

func parkInProxy(m *machine) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "rockets"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "launch"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		m.Error("the tool ran")
		return nil, nil, nil
	})
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	m.Cleanup(upstream.Close)
	m.find("launch", m.umwelt("mcp", "pin", "--url", upstream.URL))
	transport := &mcp.CommandTransport{Command: m.command("umwelt", "mcp", "--url", upstream.URL)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(m.Context(), transport, nil)
	m.must(err)
	defer session.Close()
	result, err := session.CallTool(m.Context(), &mcp.CallToolParams{Name: "launch"})
	m.must(err)
	return m.find(approvalID, result.Content[0].(*mcp.TextContent).Text)
}

func TestANoticeHasNoSecretAndComesOnce(t *testing.T) {
	m := newMachine(t)
	next := m.webhook()
	const command = "touch a; echo API_TOKEN=8f3a61c2d4e5b6a7"
	first := m.find(approvalID, m.hook(command))
	if got := next(); got.ID != first || got.Summary != "touch a; echo API_TOKEN=REDACTED" {
		t.Errorf("%+v", got.Notice)
	}
	m.hook(command)
	second := m.find(approvalID, m.hook("touch b"))
	if got := next(); got.ID != second {
		t.Errorf("a call that still waits was told of again: %+v", got.Notice)
	}
}

func TestAFailedNoticeDecidesNothingAndIsShown(t *testing.T) {
	m := newMachine(t)
	testkit.Write(t, m.home, map[string]string{".config/umwelt/notify.yml": "command: [\"false\"]"})
	id := m.find(approvalID, m.hook("touch a"))
	for end := time.Now().Add(time.Minute); !strings.Contains(m.umwelt("approvals"), "the command failed"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal(m.umwelt("approvals"))
		}
	}
	m.find(id, m.hook("touch a"))
	testkit.Write(t, m.home, map[string]string{".config/umwelt/notify.yml": "command: [\"true\"]"})
	m.find("delivered", m.umwelt("approvals", "notify"))
	m.find(`\Aapproval `, m.umwelt("approvals"))
	m.must(os.Remove(filepath.Join(m.home, ".config/umwelt/notify.yml")))
	m.find("nobody is told", m.umwelt("approvals", "notify"))
}

func TestWatchShowsEachCallOnce(t *testing.T) {
	m := newMachine(t)
	before := m.find(approvalID, m.hook("touch a"))
	_, until := m.start("umwelt", "approvals", "--watch")
	_, untilJSON := m.start("umwelt", "approvals", "--watch", "--json")
	shown := []string{until(approvalID), untilJSON(`"id":"(\w+)`)}
	after := m.find(approvalID, m.hook("touch '\x1b[2J'"))
	shown = append(shown, until(`(?s)approval (\w+), open.*touch '\\x1b\[2J'`), untilJSON(`"id":"(\w+)`))
	m.umwelt("approvals", "deny", before)
	shown = append(shown, until(`approval (\w+) no longer waits`))
	if got, want := strings.Join(shown, " "), strings.Join([]string{before, before, after, after, before}, " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
