package pin

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestServerName(t *testing.T) {
	dir := testkit.Tree(t, map[string]string{".mcp.json": "\ufeff" + `{"mcpServers": {
		"notes": {"command": "umwelt", "args": ["mcp", "--", "node", "notes.js"]},
		"bugs": {"url": "https://tracker.example/mcp"}}}`})
	for line, want := range map[string]string{
		"node notes.js": "notes",
		"npx -y @modelcontextprotocol/server-memory@1.2": "memory",
		"uvx mcp-server-git --repository .":              "git",
		"node_modules/.bin/mcp-server-filesystem .":      "filesystem",
		"sh server.sh":                "",
		"https://tracker.example/mcp": "bugs",
		"https://mcp.wiki.example/x":  "wiki",
	} {
		target := upstream.Target{Argv: strings.Fields(line)}
		if strings.HasPrefix(line, "https:") {
			target = upstream.Target{URL: line}
		}
		if got := ServerName(dir, target); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestPinningRecordsTheServerAndKeepsTheUsers(t *testing.T) {
	for before, after := range map[string]string{
		"":                                "entities:\n  - type: tool\n    id: a\n    attributes: {digest: d, server: s}\n",
		"entities: [{type: tool, id: a}]": "entities: [{type: tool, id: a, attributes: {digest: d, server: s}}]",
		"entities: [{type: tool, id: a, attributes: {digest: d}}]":               "entities: [{type: tool, id: a, attributes: {server: s, digest: d}}]",
		"entities: [{type: tool, id: a, attributes: {digest: old}}]":             "entities: [{type: tool, id: a, attributes: {server: s, digest: d}}]",
		"entities: [{type: tool, id: a, attributes: {digest: d, server: mine}}]": "entities: [{type: tool, id: a, attributes: {digest: d, server: mine}}]",
		"entities:\n- type: tool\n  id: a\n  attributes:\n    digest: old\n":     "entities:\n- type: tool\n  id: a\n  attributes:\n    server: s\n    digest: d\n",
	} {
		got, _, err := edit(before, []Tool{{Name: "a", Digest: "d", Server: "s"}})
		if diff := cmp.Diff(after, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", before, err, diff)
		}
	}
}
