package mcpproxy_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// In these tests the test's own process is the client, of the proxies and the hook alike.

const taintPolicy = `tool { allow: true; } tool#echo { taints: private; } task.private tool#deploy { allow: false; }`

const (
	isTainted = `^error: denied \[provenance\]`
	hookAllow = `"permissionDecision":"allow"`
	hookAsk   = `"permissionDecision":"ask"`
	hookDeny  = `"permissionDecision":"deny"`
)

// hook returns Claude Code's hook's answer about a call.
func (s *site) hook(conversation, tool, text string, flags ...string) string {
	s.t.Helper()
	cmd := s.command(s.installed, append([]string{"hook", "claude-code"}, flags...)...)
	cmd.Stdin = strings.NewReader(asJSON(map[string]any{"session_id": conversation, "tool_name": tool, "tool_input": map[string]string{"text": text}}))
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatal("the hook:", err)
	}
	return string(out)
}

func (s *site) proxy(opts *mcp.ClientOptions, flags ...string) session {
	s.t.Helper()
	return s.connect(oldRevision, opts, append(flags, fake(oldRevision)...)...)
}

// proxyUnder starts a proxy as the child of another program.
func (s *site) proxyUnder(parent []string, flags ...string) session {
	s.t.Helper()
	args := slices.Concat(parent[1:], []string{s.installed, "mcp"}, flags, fake(oldRevision))
	return s.over(&mcp.CommandTransport{Command: s.command(parent[0], args...)}, oldRevision, nil)
}

func otherClient() []string {
	self, _ := os.Executable()
	return []string{self, "client"}
}

func TestProxiesOfOneClientShareATask(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, taintPolicy)
	first, second := s.proxy(nil), s.proxyUnder([]string{"sh", "-c", `"$@"; exit`, "sh"})
	want(t, second.call("deploy", "a"), "^a$")
	first.call("echo", "")
	want(t, second.call("deploy", "a"), isTainted)
	_, _ = first.Close(), second.Close()
	want(t, s.proxy(nil).call("deploy", "a"), isTainted)
	want(t, s.proxyUnder(otherClient()).call("deploy", "a"), "^a$")
	want(t, s.over(&mcp.StreamableClientTransport{Endpoint: s.listen(fake(oldRevision)...)}, oldRevision, nil).call("deploy", "a"), "^a$")
}

func TestFirstConversationTakesOverTheProxysTask(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, taintPolicy+`tool#echo { max-calls: 3; }`)
	c := s.proxy(nil)
	c.call("echo", "")
	c.call("echo", "")
	want(t, s.hook("one", "deploy", ""), hookDeny, "tainted as private")
	want(t, s.hook("one", "echo", "third"), hookAllow)
	want(t, c.call("echo", "fourth"), "used up its calls")
	want(t, s.umwelt("audit", "show", "--task", "one"), "continues task", "used up its calls")

	// A new conversation starts clean, and an old one that is resumed does not.
	want(t, s.hook("two", "stats", ""), hookAllow)
	want(t, c.call("deploy", "a"), "^a$")
	want(t, s.hook("one", "stats", ""), hookAllow)
	want(t, c.call("deploy", "a"), isTainted)
	// An event that names no conversation sheds nothing.
	want(t, s.hook("", "deploy", ""), hookDeny)
	want(t, c.call("deploy", "a"), isTainted)

	s.umwelt("revoke", "one")
	want(t, c.call("stats", ""), "revoked")
}

func TestRevocationOutlastsTheFirstHookEvent(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, taintPolicy)
	s.proxy(nil)
	s.umwelt("revoke", strings.Fields(s.umwelt("tasks"))[0])
	want(t, s.hook("one", "stats", ""), hookDeny, "revoked")
}

func TestNamedConversation(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, taintPolicy)
	s.proxyUnder(otherClient(), "--conversation", "job").call("echo", "")
	want(t, s.proxy(nil).call("deploy", "a"), "^a$")
	want(t, s.proxy(nil, "--conversation", "job").call("deploy", "a"), isTainted)
	want(t, s.hook("other", "deploy", ""), hookAllow)
	want(t, s.hook("job", "deploy", ""), hookDeny)
	want(t, s.hook("other", "deploy", "", "--conversation", "job"), hookDeny)
}

func TestCallThatBothSeeCountsOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: true; max-calls: 3; }`)
	c := s.proxy(nil)
	for range 2 {
		want(t, s.hook("one", "mcp__fake__echo", "a"), hookAllow)
		want(t, c.call("echo", "a"), "^a$")
	}
	// The hook has paid for neither of these.
	want(t, c.call("echo", "a"), "^a$")
	want(t, c.call("echo", "a"), "used up its calls")
}

func TestCallThatBothSeeIsNotDeniedByItsOwnTaint(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: true; taints: private; } task.private tool { allow: false; }`)
	c := s.proxy(nil)
	want(t, s.hook("one", "mcp__fake__echo", "a"), hookAllow)
	want(t, c.call("echo", "other"), isTainted)
	want(t, c.call("deploy", "a"), isTainted)
	want(t, c.call("echo", "a"), "^a$")
	want(t, c.call("echo", "a"), isTainted)
}

func TestCallStaysInTheConversationThatMadeIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, taintPolicy)
	c := s.proxy(nil)
	want(t, s.hook("one", "mcp__fake__echo", "a"), hookAllow)
	want(t, s.hook("two", "stats", ""), hookAllow)
	want(t, c.call("echo", "a"), "^a$")
	want(t, s.hook("two", "deploy", ""), hookAllow)
	want(t, s.hook("one", "deploy", ""), hookDeny)
}

func TestCallThatBothSeeIsAskedAboutOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: ask; }`)
	var asked atomic.Int64
	declining := &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		asked.Add(1)
		return &mcp.ElicitResult{Action: "decline"}, nil
	}}
	c := s.proxy(declining)
	want(t, s.hook("one", "mcp__fake__echo", "a"), hookAsk)
	want(t, c.call("echo", "a"), "^a$")
	if n := asked.Load(); n != 0 {
		t.Errorf("the proxy asked %d times more", n)
	}
	want(t, c.call("echo", "a"), "a person denied it")

	// The question covers neither other arguments, nor a proxy that started after it.
	want(t, s.hook("one", "mcp__fake__echo", "b"), hookAsk)
	want(t, c.call("echo", "c"), "a person denied it")
	want(t, s.proxy(declining).call("echo", "b"), "a person denied it")
}

func TestProxyAsksWhatTheHookDidNot(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld+"principals: [careful]\n", `tool { allow: true; } principal#careful tool { allow: ask; }`)
	c := s.proxy(nil, "--principal", "careful")
	want(t, s.hook("one", "mcp__fake__echo", "a"), hookAllow)
	want(t, c.call("echo", "a"), "^error: .*approv")
}

func TestCommandIsInTheTaskOfAClientWithAProxy(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld+"execs: [ls]\n", taintPolicy+`exec { allow: false; reason: "clean"; } task.private exec { allow: false; reason: "tainted"; }`)
	refusal := func(parent ...string) string {
		line := slices.Concat(parent, []string{s.installed, "run", "--", "ls"})
		cmd := s.command(line[0], line[1:]...)
		cmd.Stderr = nil
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	s.proxy(nil).call("echo", "")
	want(t, refusal(), `tainted \(`)
	want(t, refusal(otherClient()...), `clean \(`)
}
