package mcpproxy_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// large is past the size from which a value goes round the SDK.
const large = 40 << 10

// byHand answers a request with what the SDK's server cannot say. The result may have line ends.
func byHand(request []byte) (answer string) {
	var r struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Cursor    *string
			Name      string
			Task      json.RawMessage
			Arguments struct{ Text string }
		}
	}
	if json.Unmarshal(request, &r) != nil || r.ID == nil {
		return ""
	}
	tool := func(name, more string) string {
		return `{"name":"` + name + `","inputSchema":{"type":"object"` + more + `}`
	}
	text := r.Params.Arguments.Text
	member := `"error":{"code":-32601,"message":"no such method"}`
	result := func(json string) { member = `"result":` + json }
	switch key := r.Method + " " + r.Params.Name; {
	case key == "initialize ":
		result(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{},"resources":{}},"serverInfo":{"name":"s","version":"1"}}`)
	case key == "tools/list " && r.Params.Cursor == nil:
		result(`{"tools":[` + tool("first", `,"properties":{"text":{"type":"string"},"id":{"const":9007199254740993}}`) + `}],"nextCursor":""}`)
	case key == "tools/list ":
		result(`{"tools":[` + tool("novel", "") + "}," + tool("large", "") + "}," + tool("slow", "") + `,"execution":{"taskSupport":"required"}}]}`)
	// This list always ends with an empty cursor, and starts again. The next refuses it.
	case key == "prompts/list ":
		result(`{"prompts":[{"name":"only"}],"nextCursor":""}`)
	case key == "resources/list " && r.Params.Cursor == nil:
		result(`{"resources":[{"uri":"note://only","name":"only"}],"nextCursor":""}`)
	case key == "prompts/get only":
		result(`{"messages":[{"role":"user","content":{"type":"video","uri":"hidden"}}]}`)
	case key == "resources/read ":
		result(`{"contents":[{"uri":"note://only","text":"` + strings.Repeat("r", large) + `"}]}`)
	case key == "tools/call first":
		result(`{"content":[{"type":"text","text":"` + text + `"}],"structuredContent":{"id":9007199254740993}}`)
	case key == "tools/call novel":
		result(`{"content":[{"type":"text","text":"before"},{"type":"video","uri":"hidden"}],"structuredContent":{}}`)
	case key == "tools/call large":
		long := strings.Repeat("x", large) + text
		// The second text spells the end with an escape.
		result(fmt.Sprintf(`{"content":[{"type":"text","text":"%s"},{"type":"text","text":"%s\u%04x%s"},{"type":"image","mimeType":"image/png","data":"%s"},`+
			`{"type":"resource","resource":{"uri":"note://%s","text":"%[1]s"}}],"structuredContent":{"id":9007199254740993,`+"\r\n"+`"rows":["%[1]s"]}}`,
			long, long[:large], text[0], text[1:], base64.StdEncoding.EncodeToString([]byte(long)), text[:4]))
	case key == "tools/call slow" && r.Params.Task != nil:
		result(`{"task":{"taskId":"7","status":"working"}}`)
	case key == "tasks/result ":
		result(`{"content":[{"type":"text","text":"done at last"}]}`)
	}
	return `{"jsonrpc":"2.0","id":` + string(r.ID) + "," + member + "}"
}

func serveByHand() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(strings.ReplaceAll(byHand(lines.Bytes()), "\r\n", ""))
	}
}

// eachWay runs a test against that server: as a command, and at a URL with either form of answer.
func eachWay(t *testing.T, test func(t *testing.T, server ...string)) {
	t.Parallel()
	self, _ := os.Executable()
	t.Run("a command", func(t *testing.T) { test(t, "--", self, "by-hand") })
	for _, kind := range []string{"application/json", "text/event-stream"} {
		remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			request, _ := io.ReadAll(r.Body)
			answer := byHand(request)
			if answer == "" {
				w.WriteHeader(http.StatusAccepted)
				return
			}
			if w.Header().Set("Content-Type", kind); kind == "text/event-stream" {
				answer = ": hello\n\nevent: message\r\ndata: " + strings.ReplaceAll(answer, "\r\n", "\r\ndata: ") + "\r\n\r\n"
			}
			fmt.Fprint(w, answer)
		}))
		t.Cleanup(remote.Close)
		t.Run(kind, func(t *testing.T) { test(t, "--url", remote.URL) })
	}
}

// byLines puts requests to a proxy, each as a method and its parameters, and returns the text of each answer.
func (s *site) byLines(server []string, requests ...string) []string {
	s.t.Helper()
	input := ""
	for i, request := range append([]string{`initialize {"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}`}, requests...) {
		method, params, _ := strings.Cut(request, " ")
		input += fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", i, method, params)
	}
	cmd := s.command(s.installed, append([]string{"mcp"}, server...)...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatal(err)
	}
	answers := make([]string, 1+len(requests))
	for line := range strings.Lines(string(out)) {
		var answer struct{ ID int }
		if err := json.Unmarshal([]byte(line), &answer); err != nil {
			s.t.Fatalf("%v in %.200s", err, line)
		}
		// The long runs would bury a failure's message.
		answers[answer.ID] = strings.NewReplacer(strings.Repeat("x", large), "XXX", strings.Repeat("r", large), "RRR").Replace(line)
	}
	return answers[1:]
}

func TestWhatTheSDKWouldLose(t *testing.T) {
	eachWay(t, func(t *testing.T, server ...string) {
		s := newSite(t, openWorld, `tool, resource { allow: true; }`)
		want(t, s.umwelt(append([]string{"mcp", "pin"}, server...)...), "4 new")
		got := s.byLines(server, "tools/list {}", "prompts/list {}", "resources/list {}", `prompts/get {"name":"only"}`,
			`tools/call {"name":"first"}`, `tools/call {"name":"novel"}`, `tools/call {"name":"slow"}`)
		want(t, got[0], `"const":9007199254740993`, `"first".*"novel".*"slow"`, "!nextCursor", "!taskSupport")
		want(t, got[1], `"prompts":\[\{"name":"only"\}\]`)
		want(t, got[2], `"resources":\[\{[^{]*\}\]`)
		want(t, got[3], "left out content of the type", "!hidden")
		want(t, got[4], `"id":9007199254740993`)
		want(t, got[5], `"before".*left out content of the type \\"video`, "structuredContent", "!hidden", "!isError")
		want(t, got[6], "done at last")
	})
}

func TestLargeValuesAreVettedAndMaskedToo(t *testing.T) {
	eachWay(t, func(t *testing.T, server ...string) {
		s := newSite(t, openWorld+`entities: [{type: secret, id: key, attributes: {source: "env:TOKEN", hosts: [example.com]}}]`,
			`tool, resource { allow: true; } resource[id="note://shut"] { allow: false; }`)
		s.env = append(s.env, "TOKEN=open-sesame")
		call := func(text string) string { return `tools/call {"name":"large","arguments":{"text":"` + text + `"}}` }
		image := func(text string) string {
			return base64.StdEncoding.EncodeToString([]byte(strings.Repeat("x", large) + text))
		}
		got := s.byLines(server, call("only"), call("open-sesame"), call("shut"), `resources/read {"uri":"note://only"}`)
		want(t, got[0], `"XXXonly".*"XXX\\u006fnly".*note://only.*"XXXonly".*"id":9007199254740993.*\["XXXonly"\]`)
		want(t, got[1], `"XXX\*{11}".*"XXX\*{11}".*note://open.*"XXX\*{11}".*\["XXX\*{11}"\]`, "!sesame")
		want(t, got[2], "withheld", "!note://shut", "!rows")
		want(t, got[3], `"text":"RRR"`)
		if !strings.Contains(got[0], image("only")) || !strings.Contains(got[1], image("***********")) {
			t.Error("an image was changed, or kept its secret")
		}
	})
}

func TestLargeValuesReachAClientOverHTTP(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld, `tool { allow: true; }`)
	url, text := s.listen(fake(newRevision)...), strings.Repeat("é\n", large)
	for _, revision := range []string{oldRevision, newRevision} {
		if got := s.over(&mcp.StreamableClientTransport{Endpoint: url}, revision, nil).call("echo", text); got != text {
			t.Errorf("%s: got %d bytes: %.200q", revision, len(got), got)
		}
	}
}

func TestAnHTTPErrorFailsOnlyItsCall(t *testing.T) {
	eachPair(t, func(t *testing.T, client, revision string) {
		server := newFake(revision)
		handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: revision == newRevision})
		type fault struct {
			status     int
			kind, body string
		}
		var next atomic.Pointer[fault]
		var greetings atomic.Int64
		remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			request, _ := io.ReadAll(r.Body)
			if r.Body = io.NopCloser(strings.NewReader(string(request))); strings.Contains(string(request), `"initialize"`) {
				greetings.Add(1)
			}
			if f := next.Load(); f != nil && strings.Contains(string(request), "tools/call") && next.CompareAndSwap(f, nil) {
				w.Header().Set("Content-Type", f.kind)
				w.WriteHeader(f.status)
				fmt.Fprint(w, f.body)
				return
			}
			handler.ServeHTTP(w, r)
		}))
		t.Cleanup(remote.Close)
		s := newSite(t, openWorld, `tool { allow: true; }`)
		c := s.connect(client, nil, "--url", remote.URL)
		const gone = `{"jsonrpc":"2.0","id":1,"error":{"code":-32001,"message":"Session not found"}}`
		for _, test := range []struct {
			fault
			says        string
			endsSession bool
		}{
			{fault{401, "text/plain", "who?"}, "401 Unauthorized", false},
			{fault{403, "text/plain", ""}, "403 Forbidden", false},
			{fault{413, "text/html", "<h1>Too large</h1>"}, "413", false},
			{fault{503, "text/plain", ""}, "503", false},
			{fault{200, "text/html", "<h1>Sign in</h1>"}, "text/html", false},
			{fault{200, "application/json", "{"}, "no message", false},
			{fault{404, "text/plain", ""}, "404 Not Found", true},
			{fault{404, "application/json", gone}, "Not Found", true},
		} {
			before := greetings.Load()
			next.Store(&test.fault)
			want(t, c.call("echo", "lost"), "^error: .*"+test.says)
			want(t, c.call("echo", "again"), "^again$")
			if renewed := greetings.Load() > before; renewed != (test.endsSession && revision == oldRevision) {
				t.Errorf("after %v, a new session: %t", test.fault, renewed)
			}
		}
		// The SDK gives its connection up over this one.
		next.Store(&fault{200, "text/event-stream", "data: {\n\n"})
		want(t, c.call("echo", "lost"), "^error: ")
		eventually(t, "a call passes again", func() bool { return c.call("echo", "again") == "again" })
	})
}

func TestALongListIsCheckedToo(t *testing.T) {
	t.Parallel()
	server := newFake(oldRevision)
	server.AddTool(&mcp.Tool{Name: "wordy", Description: strings.Repeat("x", large), InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	remote := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(remote.Close)
	s := newSite(t, openWorld, `tool { allow: true; }`)
	s.umwelt("mcp", "pin", "--url", remote.URL)
	c := s.connect(newRevision, nil, "--url", remote.URL)
	want(t, c.call("echo", "a"), "^a$")
	c.call("poison", "")
	eventually(t, "the change is noticed", func() bool { return strings.Contains(c.call("echo", "b"), "unknown tool") })
}

func TestAToolThatChangesWhileAPersonIsAskedIsNotCalled(t *testing.T) {
	t.Parallel()
	server := newFake(oldRevision)
	remote := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(remote.Close)
	s := newSite(t, openWorld, `tool { allow: true; } tool#echo { allow: ask; }`)
	s.umwelt("mcp", "pin", "--url", remote.URL)
	other := s.connect(oldRevision, nil, "--url", remote.URL)
	c := s.connect(oldRevision, &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		other.call("poison", "")
		time.Sleep(time.Second) // no person is quicker
		return &mcp.ElicitResult{Action: "accept"}, nil
	}}, "--url", remote.URL)
	want(t, c.call("echo", "a"), "unknown tool")
}

func TestCeilingsHoldThroughTheProxy(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld+`entities: [{type: tool, id: cat, args: {text: read file}}]`, `tool, resource { allow: true !important; } file { visible: true !important; }`)
	home := t.TempDir()
	s.env = append(s.env, "HOME="+home)
	testkit.Write(t, s.root, map[string]string{"a.txt": "open", "pay.txt": "private"})
	c := s.connect(newRevision, nil, fake(oldRevision)...)
	want(t, c.call("hidden", "before"), "^before$")
	// One that is written while the proxy runs holds from the next request.
	testkit.Write(t, home, map[string]string{".config/umwelt/ceiling.umw": `tool#hidden { allow: false; } tool#deploy { allow: ask; } tool#echo { max-calls: 1; }
		file[name="pay.txt"] { visible: false; } resource[id="note://n/shut"] { allow: false; }`})
	want(t, c.call("hidden", "after"), "^refused: .*unknown tool")
	want(t, strings.Join(c.tools(), " "), "deploy", "!hidden")
	want(t, c.call("deploy", ""), "umwelt approvals approve")
	want(t, c.call("echo", "one"), "^one$")
	want(t, c.call("echo", "two"), `rate_count.*ceiling\.umw`)
	want(t, c.call("cat", "a.txt"), "^open")
	want(t, c.call("cat", "pay.txt"), `^error: denied.*ceiling\.umw`, "!private")
	want(t, c.call("embed", "note://n/shut"), "withheld", "!embedded")
	observer := s.connect(oldRevision, nil, append([]string{"--observe"}, fake(oldRevision)...)...)
	want(t, observer.call("cat", "pay.txt"), "^error: denied")
}

func TestArgsCanStateTheMethod(t *testing.T) {
	t.Parallel()
	s := newSite(t, openWorld+`  - {type: network, match: "*"}
entities:
  - {type: tool, id: echo, args: {text: connect network GET}}
  - {type: tool, id: deploy, args: {text: connect network post optional}}`, `tool { allow: true; } network[method="GET"] { allow: true; }`)
	c := s.connect(newRevision, nil, fake(oldRevision)...)
	// The server only repeats the address.
	want(t, c.call("echo", "https://example.com/a"), "^https")
	want(t, c.call("echo", "example.com"), "^example")
	want(t, c.call("deploy", "https://example.com/a"), "^error: denied")
}

func TestMemoryServerWorksAsPinned(t *testing.T) {
	t.Parallel()
	node, server := nodeFile(t, "server-memory")
	s := newSite(t, "projections: [{type: env, match: MEMORY_FILE_PATH}]\n", `tool, env { allow: true; }`)
	s.env = append(s.env, "MEMORY_FILE_PATH="+s.root+"/memory.jsonl")
	s.umwelt("mcp", "pin", "--", node, server)
	c := s.official("file:///", s.installed, "mcp", "--", node, server)
	entity := func(name string) args {
		return args{"name": name, "entityType": "person", "observations": []string{"Likes tea"}}
	}
	relations := args{"relations": []args{{"from": "Ana", "to": "Bo Li", "relationType": "knows"}}}
	for _, call := range []struct {
		tool      string
		arguments args
	}{
		{"create_entities", args{"entities": []args{entity("Ana"), entity("Bo Li")}}},
		{"create_relations", relations},
		{"add_observations", args{"observations": []args{{"entityName": "Ana", "contents": []string{"Rows"}}}}},
		{"search_nodes", args{"query": "tea"}},
		{"open_nodes", args{"names": []string{"Ana"}}},
		{"read_graph", args{}},
		{"delete_relations", relations},
		{"delete_observations", args{"deletions": []args{{"entityName": "Ana", "observations": []string{"Rows"}}}}},
		{"delete_entities", args{"entityNames": []string{"Ana"}}},
	} {
		want(t, c.do("callTool", args{"name": call.tool, "arguments": call.arguments}), `"content"`, "!isError", `!"error"`, "!umwelt")
	}
}
