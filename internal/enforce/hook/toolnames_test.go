package hook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	pinnedTool = "entities:\n- {type: tool, id: create_entities, attributes: {digest: d, server: memory}}\n"
	anyMCPTool = "projections: [{type: tool, match: \"mcp_*\"}]\n"
	spelt      = "mcp__memory__create_entities"
)

func withFiles(t *testing.T, policy string, files map[string]string) *fixture {
	t.Helper()
	f := newFixture(t, claudeCode, policy)
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(f.root, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func withWorld(t *testing.T, world, policy string) *fixture {
	t.Helper()
	return withFiles(t, policy, map[string]string{"umwelt.world.yml": world})
}

func TestAnMCPToolHasOneName(t *testing.T) {
	const all, allowed, denied = "tool { allow: true; } ", " { allow: true; } ", " { allow: false; } "
	const server = `tool:glob("mcp__memory__*")`
	for _, c := range []struct{ more, policy, want string }{
		{"", "", "deny"},
		{"", "tool#create_entities" + allowed, "allow"},
		{"", "tool#" + spelt + allowed, "allow"},
		{"", "tool#mcp_memory_create_entities" + allowed, "allow"},
		{"", server + allowed, "allow"},
		{"", `tool:glob("mcp__other__*")` + allowed, "deny"},
		{anyMCPTool, all, "allow"},
		{anyMCPTool, all + "tool#create_entities" + denied, "deny"},
		{anyMCPTool, all + "tool#" + spelt + denied, "deny"},
		{"", all + `tool[id*="__create_"]` + denied, "deny"},
		{"", all + `use[of="tool#` + spelt + `"]` + denied, "deny"},
		{"", "tool:not(#" + spelt + ")" + allowed, "deny"},
		{"", `tool:not(:glob("mcp__*"))` + allowed, "deny"},
		{"", "tool#create_entities" + allowed + "tool#" + spelt + denied, "deny"},
		{"", "tool#create_entities" + allowed + `tool:glob("mcp__memory__{create_entities,x}")` + denied, "deny"},
		{"", server + denied + "tool#" + spelt + allowed, "allow"},
		{"", "tool" + denied + `tool:glob("*")` + allowed, "deny"},
		{"- {type: tool, id: " + spelt + ", classes: [risky]}\n", all + "tool.risky" + denied, "deny"},
		{"- {type: tool, id: " + spelt + ", attributes: {tier: low}}\n", `tool[tier="low"]` + allowed, "allow"},
		{"- {type: tool, id: " + spelt + ", args: {path: read file}}\n", all, "deny"},
		{"- {type: tool, id: \"MCP:create_entities\"}\n", all + `tool[id="MCP:create_entities"]` + denied, "deny"},
	} {
		t.Run(c.policy, func(t *testing.T) {
			f := withWorld(t, pinnedTool+c.more, c.policy)
			for h, name := range map[*harness.Harness]string{claudeCode: spelt, gemini: "mcp_memory_create_entities", cursor: "MCP:create_entities"} {
				f.opts.Harness = h
				f.expect(c.want, name, `{}`, "")
			}

			g, err := gate.Open(gate.Options{Folders: []string{f.root}, State: f.opts.State})
			if err != nil {
				t.Fatal(err)
			}
			defer g.Close()
			// The proxy has the first name, and `decide` may be given either.
			for _, name := range []string{"create_entities", spelt} {
				result, err := g.Preview(toolcall.Call{Context: g.Who(name)})
				if got := result.Decision.Verdict.String(); err != nil || got != c.want {
					t.Errorf("a call of %s: got %s (%v), want %s", name, got, err, c.want)
				}
			}
			// A server that lists the other name must not get the pinned tool's grants.
			if d := g.Judge().Check(&checker.Request{Access: checker.Use, Type: "tool", ID: spelt}); d.Verdict != checker.Deny {
				t.Errorf("a tool that is really named %s: got %s", spelt, d.Verdict)
			}
		})
	}
}

func TestEveryNameSharesACap(t *testing.T) {
	f := withWorld(t, pinnedTool, "tool#"+spelt+" { allow: true; max-calls: 1; }")
	f.expect("allow", spelt, `{}`, `"session_id":"s",`)
	f.opts.Harness = gemini
	f.expect("deny", "mcp_memory_create_entities", `{}`, `"session_id":"s",`)
}

func TestAnotherToolIsNotTakenForAPinnedOne(t *testing.T) {
	const grant = "tool#create_entities { allow: true; }"
	f := withWorld(t, pinnedTool+anyMCPTool, grant)
	f.expect("deny", "mcp__other__create_entities", `{}`, "")
	f.opts.Harness = gemini
	f.expect("allow", "mcp_memory_create_entities", `{}`, `"mcp_context":{"server_name":"memory"},`)
	f.expect("deny", "mcp_memory_create_entities", `{}`, `"mcp_context":{"server_name":"memory_create"},`)

	withWorld(t, "entities: [{type: tool, id: create_entities, attributes: {digest: d}}]", grant).expect("deny", spelt, `{}`, "")
	withWorld(t, "entities: [{type: tool, id: Bash, attributes: {digest: d, server: s}}]", "tool#mcp__s__Bash, exec { allow: true; }").
		expect("deny", "Bash", `{"command":"true"}`, "")
	withFiles(t, grant, map[string]string{
		"base.world.yml":   "tools: [create_entities]",
		"umwelt.world.yml": "include: [base.world.yml]\n" + pinnedTool,
	}).expect("deny", spelt, `{}`, "")
}

func TestAnAmbiguousNameIsAnError(t *testing.T) {
	for more, want := range map[string]string{
		"- {type: tool, id: entities, attributes: {digest: d, server: memory_create}}": "calls both",
		"- {type: tool, id: " + spelt + ", attributes: {digest: d}}":                   "calls both",
		"- {type: tool, id: " + spelt + ", attributes: {server: other}}":               "differ in the attribute",
	} {
		_, err := withWorld(t, pinnedTool+more, "tool { allow: true; }").call(spelt, `{}`, "")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", more, err, want)
		}
	}
}
