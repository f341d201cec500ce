//nolint:staticcheck // The newest revision deprecates sampling, roots and logging, which peers still use.
package mcpproxy_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestToolsInEveryRevision(t *testing.T) {
	t.Parallel()
	for _, revision := range mcp.SupportedProtocolVersions() {
		s := newSite(t, openWorld, `tool { allow: true; } tool#hidden { allow: false; }
			tool#echo[arg-text="no"] { allow: false; reason: "say yes"; }`)
		c := s.connect(revision, nil, fake(oldRevision)...)
		want(t, strings.Join(c.tools(), " "), "cat deploy die echo", "touch", "!hidden", "!absent")
		want(t, c.call("echo", "yes"), "^yes$")
		want(t, c.call("echo", "no"), `^error: denied .*say yes \(umwelt.umw:2\)`)
		for _, name := range []string{"hidden", "absent"} {
			if got, unknown := c.call(name, ""), strings.ReplaceAll(c.call("nonesuch", ""), "nonesuch", name); got != unknown {
				t.Errorf("%s: %s differs from an unknown tool's %s", revision, got, unknown)
			}
		}
		want(t, c.call("hidden", ""), `^refused: .*unknown tool "hidden"`)
		want(t, c.call("stats", ""), "^1 runs")
		want(t, c.InitializeResult().Instructions, "^$")
		want(t, s.umwelt("audit", "show"), `deny hidden[^\n]*never allowed[^\n]* text=text=`, `allow echo`)
		if list, err := c.ListTools(t.Context(), nil); err != nil || list.CacheScope != "private" || list.TTLMs != 0 {
			t.Errorf("%s: the list may be cached: %s, %v", revision, asJSON(list), err)
		}
	}
}

func TestCapsHoldUnderConcurrentCalls(t *testing.T) {
	t.Parallel()
	c := newSite(t, openWorld, `tool { allow: true; } tool#echo { max-calls: 12; }`).connect(newRevision, nil, fake(oldRevision)...)
	var calls sync.WaitGroup
	for i := range 30 {
		calls.Go(func() {
			want(t, c.call("echo", fmt.Sprint(i)), fmt.Sprintf(`^(%d|error: denied \[rate_count\].*)$`, i))
		})
	}
	calls.Wait()
	want(t, c.call("stats", ""), "^12 runs")
}

func TestListsFollowTaintsFilesAndTheServer(t *testing.T) {
	eachPair(t, func(t *testing.T, client, server string) {
		const policy = `tool { allow: true; } tool#echo { taints: checked; } task.checked tool#env { allow: false; }
			task:not(.checked) tool#deploy { allow: false; }`
		s := newSite(t, openWorld, policy)
		var changes atomic.Int64
		c := s.connect(client, &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes.Add(1) }}, fake(server)...)
		want(t, strings.Join(c.tools(), " "), "!deploy", "!grown")
		c.call("echo", "")
		eventually(t, "the taint is announced", func() bool { return changes.Load() == 1 })
		want(t, c.call("env", ""), `^error: denied \[provenance\].*tainted as checked`)
		c.call("grow", "")
		eventually(t, "the new tool is announced", func() bool { return changes.Load() == 2 })
		want(t, strings.Join(c.tools(), " "), "deploy", "grown")

		testkit.Write(t, s.root, map[string]string{"umwelt.umw": policy + "tool#grown { allow: false; }"})
		want(t, c.call("grown", ""), "unknown tool")
		testkit.Write(t, s.root, map[string]string{"umwelt.umw": policy + "tool {"})
		want(t, c.call("echo", ""), "^refused: .*the policy does not compile")
	})
}

func TestPinnedToolThatChangesStopsExisting(t *testing.T) {
	eachPair(t, func(t *testing.T, client, server string) {
		s := newSite(t, "# mine\n", `tool { allow: true; }`)
		want(t, s.umwelt(append([]string{"mcp", "pin"}, fake(server)...)...), "new: echo\n    The echo tool.")
		want(t, s.umwelt(append([]string{"mcp", "pin"}, fake(server)...)...), "0 new, 0 changed")
		c := s.connect(client, nil, fake(server)...)
		want(t, c.call("echo", "a"), "^a$")
		c.call("poison", "")
		want(t, c.call("echo", "b"), `^refused: .*unknown tool "echo"`)
		c.call("poison", "undo")
		want(t, c.call("echo", "c"), `^refused: .*unknown tool "echo"`)
		want(t, strings.Join(c.tools(), " "), "!echo", "deploy")
		want(t, c.call("stats", ""), "^1 runs")
		want(t, s.log.String(), `"echo" has changed since it was pinned`)
	})
}

func TestToolsNamedLikeTheFilesystemServers(t *testing.T) {
	t.Parallel()
	s := newSite(t, "discover: [{matcher: filesystem, root: .}]\ntools: [filesystem__search_files, other__search_files]\n", `tool { allow: true; } file#.env { visible: false; }`)
	testkit.Write(t, s.root, map[string]string{".env": "", "a.txt": ""})
	c := s.connect(oldRevision, nil, fake(oldRevision)...)
	for _, name := range []string{"filesystem__search_files", "other__search_files"} {
		want(t, outcome(c.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: map[string]string{"path": s.root}})), `a\.txt`, `!\.env`)
	}
	// Pinned, one that takes no path is not the filesystem server's.
	s.umwelt(append([]string{"mcp", "pin"}, fake(oldRevision)...)...)
	want(t, c.call("search_files", "a query"), "^a query")
}

const askPolicy = `tool { allow: true; } tool#deploy { allow: ask; max-calls: 2; } tool#question { max-calls: 1; }`

func TestAskUsesElicitation(t *testing.T) {
	eachPair(t, func(t *testing.T, client, server string) {
		var asked output
		c := newSite(t, openWorld, askPolicy).connect(client, &mcp.ClientOptions{
			ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				fmt.Fprintf(&asked, "<%s>", r.Params.Message)
				actions := regexp.MustCompile("decline\"|cancel\"").FindString(r.Params.Message)
				return &mcp.ElicitResult{Action: strings.TrimSuffix(append(strings.Fields(actions), "accept")[0], `"`)}, nil
			},
		}, fake(server)...)
		// The server's own question, however it is worded, approves nothing and is counted once.
		want(t, c.call("question", ""), `"action":"accept"`)
		want(t, asked.String(), "^<This question is the server's")
		want(t, c.call("question", ""), `^error: denied \[rate_count\]`)

		want(t, c.call("deploy", "decline"), "^error: denied .*a person denied it")
		want(t, c.call("deploy", "cancel"), "^error: needs approval")
		want(t, c.call("deploy", "one"), "^one$")
		want(t, c.call("deploy", "one"), "^one$")
		want(t, c.call("deploy", "one"), `^error: denied \[rate_count\]`)
		want(t, c.call("stats", ""), "^3 runs")
		if n := strings.Count(asked.String(), "tool       deploy\n  arguments  {\"text\":\"one\"}"); n != 2 {
			t.Errorf("the person was asked %d times about two calls:\n%s", n, asked.String())
		}
	})
}

func TestEqualCallsAreEachAskedOnce(t *testing.T) {
	t.Parallel()
	const calls = 6
	var asked atomic.Int64
	all := make(chan struct{})
	c := newSite(t, openWorld, `tool { allow: true; } tool#deploy { allow: ask; }`).connect(oldRevision, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			if asked.Add(1) == calls {
				close(all)
			}
			<-all
			return &mcp.ElicitResult{Action: "accept"}, nil
		},
	}, fake(oldRevision)...)
	var group sync.WaitGroup
	for range calls {
		group.Go(func() { want(t, c.call("deploy", "same"), "^same$") })
	}
	group.Wait()
	want(t, fmt.Sprint(asked.Load(), " asked, ", c.call("stats", "")), "^6 asked, 6 runs")
}

func TestRequestStateApprovesOnlyItsOwnCallOnce(t *testing.T) {
	t.Parallel()
	c := newSite(t, openWorld, askPolicy).connect(newRevision, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{}}, MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
	}, fake(newRevision)...)
	send := func(tool, text, state string) (*mcp.CallToolResult, error) {
		return c.CallTool(t.Context(), &mcp.CallToolParams{
			Name: tool, Arguments: map[string]string{"text": text}, RequestState: state,
			InputResponses: mcp.InputResponseMap{"input": &mcp.ElicitResult{Action: "accept"}},
		})
	}
	stateOf := func(tool, text string) string {
		result, err := send(tool, text, "")
		if err != nil || !result.NeedsInput() {
			t.Fatalf("an answer to no question gave %s", outcome(result, err))
		}
		return result.RequestState
	}
	staging, servers := stateOf("deploy", "staging"), stateOf("question", "staging")
	for _, forged := range [][2]string{{"production", staging}, {"staging", servers}, {"staging", "the server's state"}, {"staging", staging + "A"}} {
		want(t, outcome(send("deploy", forged[0], forged[1])), "^refused: .*request state")
	}
	want(t, outcome(send("deploy", "staging", staging)), "^staging$")
	want(t, outcome(send("deploy", "staging", staging)), "^refused: .*request state")
	want(t, c.call("stats", ""), "^2 runs")
}

func TestAskFallsBackOnTheQueue(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, askPolicy)
	c := s.connect(oldRevision, nil, fake(oldRevision)...)
	id := regexp.MustCompile("umwelt approvals approve (\\S+)`").FindStringSubmatch(c.call("deploy", "staging"))
	if id == nil {
		t.Fatal("the error names no approval")
	}
	s.umwelt("approvals", "approve", id[1])
	want(t, c.call("deploy", "production"), "^error: needs approval")
	want(t, c.call("deploy", "staging"), "^staging$")
	want(t, c.call("deploy", "staging"), "^error: needs approval")
}

func TestProgressAndCancellation(t *testing.T) {
	eachPair(t, func(t *testing.T, client, server string) {
		ctx, cancel := context.WithCancel(t.Context())
		c := newSite(t, openWorld, `tool { allow: true; }`).connect(client, &mcp.ClientOptions{
			ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
				want(t, asJSON(r.Params), `"progressToken":"mine"`)
				cancel()
			},
		}, fake(server)...)
		want(t, outcome(c.CallTool(ctx, &mcp.CallToolParams{Name: "hang", Meta: mcp.Meta{"progressToken": "mine"}})), "canceled")
		eventually(t, "the server hears of it", func() bool { return strings.HasSuffix(c.call("stats", ""), "1 cancelled") })
	})
}

func TestEnvironmentAndSecrets(t *testing.T) {
	t.Parallel()
	const secret = `hunter"2<hunter2`
	s := newSite(t, openWorld+`  - {type: env, match: "APP_*"}
entities:
  - {type: secret, id: given, attributes: {source: "env:APP_SOURCE", env: TOKEN}}
  - {type: secret, id: kept, attributes: {source: "env:APP_KEPT"}}
`, `tool, env, secret#given { allow: true; } env#APP_DENIED { allow: false; }`)
	s.env = append(s.env, "APP_SOURCE="+secret, "APP_KEPT=another secret", "APP_NAME=demo", "APP_DENIED=1", "OTHER=1")
	var logged output
	c := s.connect(oldRevision, &mcp.ClientOptions{
		LoggingMessageHandler: func(_ context.Context, r *mcp.LoggingMessageRequest) { fmt.Fprint(&logged, r.Params.Data) },
	}, fake(oldRevision)...)
	var names []string
	for pair := range strings.SplitSeq(c.call("env", ""), "\n") {
		name, _, _ := strings.Cut(pair, "=")
		names = append(names, name)
	}
	slices.Sort(names)
	want(t, strings.Join(names, " "), "^APP_NAME HOME PATH TOKEN$")

	if err := c.SetLoggingLevel(t.Context(), &mcp.SetLoggingLevelParams{Level: "info"}); err != nil {
		t.Fatal(err)
	}
	result, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "leak"})
	want(t, outcome(result, err), `^\*{16} `)
	want(t, asJSON(result)+string(result.Content[1].(*mcp.ImageContent).Data), "!hunter", `x\*{16}$`)
	eventually(t, "the logs come", func() bool { return logged.String() != "" && strings.Contains(s.log.String(), "stderr *") })
	want(t, logged.String()+s.log.String(), "!hunter", `^log \*{16}`, "a banner that is not JSON")
}

func TestCallsWrittenTogetherKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: true; } tool#echo { max-calls: 8; }`)
	lines := `{"jsonrpc":"2.0","id":"hello","method":"initialize","params":{"protocolVersion":"` + oldRevision + `","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
		{"jsonrpc":"2.0","id":"bad","method":"tools/call"}
		{"jsonrpc":"2.0","id":"slow","method":"tools/call","params":{"name":"hang"}}
		{"jsonrpc":"2.0","id":"unknown","method":"tools/call","params":{"name":"absent"}}
`
	for i := range 16 {
		lines += fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"echo","arguments":{"text":"ran %[1]d."}}}`+"\n", i)
	}
	var out output
	cmd := s.command(s.installed, append([]string{"mcp"}, fake(oldRevision)...)...)
	cmd.Stdout = &out
	in, _ := cmd.StdinPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(in, lines)
	eventually(t, "all but the slow call are answered", func() bool { return strings.Count(out.String(), "\n") >= 19 })
	fmt.Fprintln(in, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"slow"}}`)
	if err := errors.Join(in.Close(), cmd.Wait()); err != nil {
		t.Error(err)
	}
	want(t, out.String(), `(ran [0-7]\..*){8}`, `!ran (8|9|1\d)`)
}

func TestCallAfterRevocationIsALoggedDenial(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: true; }`)
	c := s.connect(oldRevision, nil, fake(oldRevision)...)
	s.umwelt("revoke", strings.Fields(s.umwelt("tasks"))[0])
	want(t, c.call("echo", "a"), `^error: denied \[revocation\]`)
	want(t, s.umwelt("audit", "show"), `deny echo \[revocation\]`, "!allow echo")
}
