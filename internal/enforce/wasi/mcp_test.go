package wasi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// session is the official client, connected to `umwelt mcp`.
type session struct {
	*testing.T
	*mcp.ClientSession
}

func (p *project) connect(options *mcp.ClientOptions, args ...string) session {
	p.Helper()
	cmd := p.command(append([]string{"mcp", "--conversation", p.Name()}, args...)...)
	cmd.Stderr = p.Output()
	client, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options).Connect(testkit.Context(p), &mcp.CommandTransport{Command: cmd}, nil)
	check(p, err)
	p.Cleanup(func() { _ = client.Close() })
	return session{p.T, client}
}

// call returns a result's texts, after "error: " if it is one.
func (s session) call(name, args string) (string, *mcp.CallToolResult) {
	s.Helper()
	result, err := s.CallTool(testkit.Context(s), &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(args)})
	if err != nil {
		return err.Error(), nil
	}
	var texts []string
	for _, content := range result.Content {
		texts = append(texts, content.(*mcp.TextContent).Text)
	}
	return map[bool]string{true: "error: "}[result.IsError] + strings.Join(texts, "|"), result
}

func (s session) gives(name, args, want string) {
	s.Helper()
	if got, _ := s.call(name, args); got != want && (!strings.HasSuffix(want, "...") || !strings.HasPrefix(got, strings.TrimSuffix(want, "..."))) {
		s.Errorf("%s %s gives %q, not %q", name, args, got, want)
	}
}

func recode[To, From any](t *testing.T, from From) (to To) {
	t.Helper()
	text, err := json.Marshal(from)
	check(t, err)
	check(t, json.Unmarshal(text, &to))
	return to
}

func TestMCPOffersAComponentsFunctions(t *testing.T) {
	t.Parallel()
	p := withSmall(t, "- {type: tool, match: '*'}\n"+withProcess, `tool { allow: true; } tool#hoard { allow: false; }
		tool#write file:glob("/out/") { editable: true; } file#/mail { taints: untrusted; } task.untrusted file#/key { visible: false; }
		resource { cpu-time: 200ms; }`, map[string]string{"a": "one", "key": "key", "mail": "mail", "out/old": ""})
	s := p.connect(nil, "--", "small.wasm")
	listed, err := s.ListTools(testkit.Context(t), nil)
	check(t, err)
	tools := map[string]*mcp.Tool{}
	for _, tool := range listed.Tools {
		tools[tool.Name] = tool
	}
	if tools["hoard"] != nil || tools["summarize"] == nil || tools["crash"].OutputSchema != nil {
		t.Fatalf("the tools are %v", tools)
	}
	same(t, "the schema", `{"additionalProperties":false,"properties":{"path":{"type":"string"}},"required":["path"],"type":"object"}`,
		string(recode[json.RawMessage](t, tools["summarize"].InputSchema)))

	const list = `[{"id":7,"level":-128,"on":true,"mark":"☃","text":"a","bytes":[0,255],"pair":[7,0.5],` +
		`"colour":"none","style":["bold"],"shape":{"circle":1.5},"maybe":{"some":null},"outcome":"err"}]`
	text, result := s.call("echo", `{"samples":`+list+`}`)
	same(t, "echo", list, text)
	for schema, value := range map[*jsonschema.Schema]any{
		recode[*jsonschema.Schema](t, tools["echo"].InputSchema):  recode[any](t, json.RawMessage(`{"samples":`+list+`}`)),
		recode[*jsonschema.Schema](t, tools["echo"].OutputSchema): recode[any](t, result.StructuredContent),
	} {
		resolved, err := schema.Resolve(nil)
		check(t, err)
		check(t, resolved.Validate(value))
	}

	s.gives("summarize", `{"path":"a"}`, "one")
	s.gives("summarize", `{"path":"missing"}`, "error: 20")
	s.gives("summarize", `{"path":1}`, "error: the arguments do not fit: path: expected a string...")
	// A grant that names a tool holds for that function alone.
	s.gives("write", `{"paths":["out/new"],"text":"x"}`, "1")
	s.gives("remove", `{"paths":["out/old"]}`, "0|umwelt: refused to delete /out/old...")
	p.holds(map[string]string{"out/new": "x", "out/old": ""})
	s.gives("summarize", `{"path":"key"}`, "key")
	s.gives("summarize", `{"path":"mail"}`, "mail")
	s.gives("summarize", `{"path":"key"}`, "error: 20")
	s.gives("crash", `{}`, "error: the tool failed: trap: unreachable")
	s.gives("spin", `{}`, "error: the tool was killed: it passed its cpu-time of 200ms...")
	contains(t, func() string { text, _ := s.call("hoard", `{}`); return text }(), "unknown tool")
	// Each call has an instance of its own.
	var calls sync.WaitGroup
	for range 4 {
		calls.Go(func() { s.gives("count", `{}`, "1") })
	}
	calls.Wait()
}

func TestMCPAsksAboutWhatAFunctionDoes(t *testing.T) {
	t.Parallel()
	p := withSmall(t, "- {type: tool, match: '*'}", "tool { allow: true; } file { editable: ask; }", nil)
	s := p.connect(&mcp.ClientOptions{ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: map[bool]string{true: "accept", false: "decline"}[strings.Contains(r.Params.Message, "/yes")]}, nil
	}}, "--", "small.wasm")
	s.gives("write", `{"paths":["yes"],"text":"x"}`, "1")
	s.gives("write", `{"paths":["no"],"text":"x"}`, "0|umwelt: refused to write /no...")
	p.connect(nil, "--", "small.wasm").gives("write", `{"paths":["unasked"],"text":"x"}`, "0|umwelt: refused to write /unasked...")
	p.holds(map[string]string{"yes": "x", "no": "absent", "unasked": "absent"})
}

func TestMCPPinsAComponentAndTimesItOut(t *testing.T) {
	t.Parallel()
	p := withSmall(t, "", "tool { allow: true; }", map[string]string{"sub/a": "one"})
	got := p.umwelt("", "mcp", "pin", "--", "small.wasm")
	same(t, got.stderr, 0, got.status)
	world, err := os.ReadFile(p.path("umwelt.world.yml"))
	check(t, err)
	contains(t, string(world), "id: summarize", "args: {path: none}")
	s := p.connect(nil, "--timeout", "2s", "--", "small.wasm")
	text, _ := s.call("spin", `{}`)
	contains(t, text, "did not answer within 2s")
	s.gives("summarize", `{"path":"sub/a"}`, "one")
}

func TestMCPRunsACommand(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		p := newProject(t, "- {type: tool, match: '*'}", "tool { allow: true; }", map[string]string{"a": "one"})
		if strings.HasSuffix(t.Name(), "/module") {
			contains(t, p.umwelt("", "mcp", "--", probe(t)).stderr, "build it as a component")
			return
		}
		s := p.connect(nil, "--", probe(t))
		s.gives("run", fmt.Sprintf(`{"stdin":%q}`, "read a\n"), "one\n")
		s.gives("run", fmt.Sprintf(`{"stdin":%q}`, "exit x\n"), "error: the tool failed, with status 1")
	})
}
