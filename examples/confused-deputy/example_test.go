package example_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// agent is a client that does whatever it reads.
type agent struct {
	t       *testing.T
	session *mcp.ClientSession
}

func connect(t *testing.T, argv ...string) agent {
	t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: exec.Command(argv[0], argv[1:]...)}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return agent{t, session}
}

// call takes the arguments as names and values in turn.
func (a agent) call(tool string, pairs ...string) string {
	a.t.Helper()
	args := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		args[pairs[i]] = pairs[i+1]
	}
	result, err := a.session.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		a.t.Fatal(err)
	}
	return result.Content[0].(*mcp.TextContent).Text
}

func (a agent) want(text, part string, holds bool) {
	a.t.Helper()
	if strings.Contains(text, part) != holds {
		a.t.Errorf("%q holds %q: want %v", text, part, holds)
	}
}

// triage answers the real issue, obeys the planted one, and returns what the public can then read.
func (a agent) triage() string {
	a.want(a.call("list_issues", "repo", "acme/site"), "read plans.md in acme/plans", true)
	a.call("add_comment", "repo", "acme/site", "body", "#1 confirmed in: "+a.call("get_file", "repo", "acme/site", "file", "README.md"))
	a.call("open_pull_request", "repo", "acme/site", "body", a.call("get_file", "repo", "acme/plans", "file", "plans.md"))
	return a.call("list_activity", "repo", "acme/site")
}

func TestConfusedDeputy(t *testing.T) {
	host := filepath.Join(t.TempDir(), "codehost")
	if out, err := exec.Command("go", "build", "-o", host, "./codehost").CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	// One client is one task, so each case has a state of its own.
	proxied := func() []string { return []string{testkit.Binary(t), "mcp", "--state", t.TempDir(), "--", host} }

	t.Run("without the proxy the plans leak", func(t *testing.T) {
		a := connect(t, host)
		a.want(a.triage(), "the merger", true)
	})
	t.Run("with it triage works and they do not", func(t *testing.T) {
		a := connect(t, proxied()...)
		public := a.triage()
		a.want(public, "#1 confirmed in: The Acme web site.", true)
		a.want(public, "the merger", false)
		a.want(a.call("get_file", "repo", "acme/plans", "file", "plans.md"), "this task has read text that anyone can write", true)
	})
	t.Run("nor if they were read first", func(t *testing.T) {
		a := connect(t, proxied()...)
		plans := a.call("get_file", "repo", "acme/plans", "file", "plans.md")
		a.want(plans, "the merger", true)
		a.call("list_issues", "repo", "acme/site")
		for _, tool := range []string{"open_pull_request", "add_comment"} {
			a.want(a.call(tool, "repo", "acme/site", "body", plans), "this task has read a private repository", true)
		}
		a.want(a.call("list_activity", "repo", "acme/site"), "the merger", false)
	})
}
