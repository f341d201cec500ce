//nolint:staticcheck // The newest revision deprecates sampling, roots and logging, which peers still use.
package mcpproxy_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// openWorld holds every tool but one, and the files of the folder.
const openWorld = `
discover: [{matcher: filesystem, root: "."}]
projections:
  - {type: tool, match: "*", exclude: absent}
  - {type: resource, match: ["note://**", "prompt/*", sampling, roots, instructions]}
`

// site is a project in which the built umwelt runs.
type site struct {
	t         *testing.T
	root      string
	env       []string
	log       output
	installed string
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func newSite(t *testing.T, world, policy string) *site {
	t.Helper()
	s := &site{t: t, root: testkit.Tree(t, map[string]string{"umwelt.world.yml": world, "umwelt.umw": policy}), installed: testkit.Binary(t)}
	s.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "UMWELT_STATE=" + t.TempDir()}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("standard error:\n" + s.log.String())
		}
	})
	return s
}

func (s *site) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.root, s.env, &s.log
	return cmd
}

func (s *site) umwelt(args ...string) string {
	s.t.Helper()
	out, err := s.command(s.installed, args...).Output()
	if err != nil {
		s.t.Fatalf("umwelt %q: %v\n%s", args, err, out)
	}
	return string(out)
}

// fake returns the end of a command line that starts the fake server.
func fake(revision string) []string {
	self, _ := os.Executable()
	return []string{"--", self, "fake", revision}
}

func (s *site) connect(revision string, opts *mcp.ClientOptions, args ...string) session {
	s.t.Helper()
	return s.over(&mcp.CommandTransport{Command: s.command(s.installed, append([]string{"mcp"}, args...)...)}, revision, opts)
}

func (s *site) over(transport mcp.Transport, revision string, opts *mcp.ClientOptions) session {
	s.t.Helper()
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, opts)
	client.AddRoots(&mcp.Root{URI: "file:///"}, &mcp.Root{URI: "file://" + s.t.TempDir()})
	c, err := client.Connect(s.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = c.Close() })
	if got := c.InitializeResult().ProtocolVersion; got != revision {
		s.t.Fatalf("the revision is %s, want %s", got, revision)
	}
	return session{c, s.t}
}

// listen starts the proxy on a free port of loopback, and returns its URL.
func (s *site) listen(args ...string) string {
	s.t.Helper()
	cmd := s.command(s.installed, append([]string{"mcp", "--listen", "0"}, args...)...)
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err != nil {
			s.t.Error("stopping the proxy:", err)
		}
	})
	address := regexp.MustCompile(`http://127\.0\.0\.1:\d+/mcp`)
	eventually(s.t, "the proxy listens", func() bool { return address.MatchString(s.log.String()) })
	return address.FindString(s.log.String())
}

type session struct {
	*mcp.ClientSession
	t *testing.T
}

// call returns a result's text, after "error: " for a tool error and "refused: " for a protocol error.
func (s session) call(tool, text string) string {
	return outcome(s.CallTool(context.Background(), &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"text": text}}))
}

func outcome(result *mcp.CallToolResult, err error) string {
	if err != nil {
		return "refused: " + err.Error()
	}
	var parts []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			parts = append(parts, text.Text)
		} else {
			parts = append(parts, asJSON(content))
		}
	}
	if result.IsError {
		return "error: " + strings.Join(parts, "\n")
	}
	return strings.Join(parts, "\n")
}

func (s session) tools() (names []string) {
	s.t.Helper()
	for tool, err := range s.Tools(context.Background(), nil) {
		if err != nil {
			s.t.Fatal(err)
		}
		names = append(names, tool.Name)
	}
	return names
}

func asJSON[T any](value T) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// want checks text against patterns. One that starts with "!" must not match.
func want(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		rest, negated := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile("(?s)"+rest).MatchString(text) == negated {
			t.Errorf("want %s in:\n%s", pattern, text)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("waited in vain until", what)
		}
	}
}

// eachPair runs a test with clients and servers on both sides of the revision that has no handshake.
func eachPair(t *testing.T, test func(t *testing.T, client, server string)) {
	t.Parallel()
	for _, client := range []string{oldRevision, newRevision} {
		for _, server := range []string{oldRevision, newRevision} {
			t.Run(client+" to "+server, func(t *testing.T) {
				t.Parallel()
				test(t, client, server)
			})
		}
	}
}
