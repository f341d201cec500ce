//nolint:staticcheck // The newest revision deprecates sampling, roots and logging, which peers still use.
package mcpproxy_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const notesPolicy = `tool, resource { allow: true; } file#.env { visible: false; }
	resource[id="note://n/shut"], resource[id="prompt/shut"] { allow: false; }`

func either[T any](result T, err error) string {
	if err != nil {
		return "refused: " + err.Error()
	}
	return asJSON(result)
}

func TestResourcesAndPrompts(t *testing.T) {
	eachPair(t, func(t *testing.T, client, server string) {
		s, ctx := newSite(t, openWorld, notesPolicy), t.Context()
		testkit.Write(t, s.root, map[string]string{".env": "", "a.txt": "", "dir/b": "", "sub/.gitignore": "log", "sub/log": ""})
		if err := os.Symlink(".env", filepath.Join(s.root, "link")); err != nil {
			t.Fatal(err)
		}
		var updated output
		c := s.connect(client, &mcp.ClientOptions{
			ResourceUpdatedHandler: func(_ context.Context, r *mcp.ResourceUpdatedNotificationRequest) {
				fmt.Fprintln(&updated, r.Params.URI)
			},
		}, fake(server)...)
		want(t, c.InitializeResult().Instructions, "Use echo")
		want(t, either(c.ListResources(ctx, nil)), "n/open", `a\.txt`, "!shut", "!other:", `!\.env`)
		want(t, either(c.ListResourceTemplates(ctx, nil)), "note:", "file:", "!other:")

		file := "file://" + s.root
		for _, uri := range []string{"note://n/open", file + "/a.txt", file + "/%61.txt"} {
			want(t, either(c.ReadResource(ctx, &mcp.ReadResourceParams{URI: uri})), `"text":"contents"`)
			want(t, c.call("embed", uri), "embedded", "resource_link")
		}
		for _, uri := range []string{
			"note://n/shut", "note://n/x/../shut", "note://n/x/%2e%2e/shut", "note://n/%73hut", "note://n/shut?x", "note://n/shut/", "note://n/sh\tut",
			"other://x", "sampling", "prompt/open",
			file + "/.env", file + "/%2eenv", file + "/link", file + "/dir", file + "/sub/log", file + "/dir/../.env", "FILE://" + s.root + "/.env",
			"file://elsewhere" + s.root + "/a.txt", "file://" + filepath.Dir(s.root) + "/x",
		} {
			want(t, either(c.ReadResource(ctx, &mcp.ReadResourceParams{URI: uri})), "^refused: .*Resource not found$")
			want(t, c.call("embed", uri), `^\[umwelt withheld[^\n]*\n\[umwelt withheld[^\n]*$`)
		}

		want(t, either(c.ListPrompts(ctx, nil)), "open", "!shut")
		want(t, either(c.GetPrompt(ctx, &mcp.GetPromptParams{Name: "open"})), "hello", "withheld", "!embedded")
		for _, name := range []string{"shut", "nonesuch"} {
			want(t, either(c.GetPrompt(ctx, &mcp.GetPromptParams{Name: name})), `^refused: .*: unknown prompt "`+name+`"$`)
		}
		for ref, values := range map[mcp.CompleteReference]string{
			{Type: "ref/resource", URI: "note://n/{+name}"}:      `"total":1,"values":\["open"\]`,
			{Type: "ref/resource", URI: "note://{host}/{+name}"}: `"values":\[\]`,
			{Type: "ref/resource", URI: "other://{name}"}:        `"values":\[\]`,
			{Type: "ref/prompt", Name: "open"}:                   `"values":\["open","shut"\]`,
			{Type: "ref/prompt", Name: "shut"}:                   `"values":\[\]`,
		} {
			want(t, either(c.Complete(ctx, &mcp.CompleteParams{Ref: &ref, Argument: mcp.CompleteParamsArgument{Name: "name"}})), values)
		}

		_ = c.Subscribe(ctx, &mcp.SubscribeParams{URI: "note://n/shut"}) // only some revisions report the refusal
		if err := c.Subscribe(ctx, &mcp.SubscribeParams{URI: "note://n/open"}); err != nil {
			t.Fatal(err)
		}
		eventually(t, "an update comes", func() bool {
			c.call("touch", "note://n/shut")
			c.call("touch", "note://n/open")
			return strings.Contains(updated.String(), "open")
		})
		want(t, updated.String(), "!shut")
	})
}

func TestEmbeddedResourceTaints(t *testing.T) {
	t.Parallel()
	c := newSite(t, openWorld, notesPolicy+`resource[id="note://n/open"] { taints: read; } task.read tool#deploy { allow: false; }`).
		connect(oldRevision, nil, fake(oldRevision)...)
	want(t, c.call("deploy", "a"), "^a$")
	c.call("embed", "note://n/open")
	want(t, c.call("deploy", "a"), `^error: denied \[provenance\]`)
}

func TestSamplingAndRoots(t *testing.T) {
	eachPair(t, func(t *testing.T, client, server string) {
		opts := &mcp.ClientOptions{CreateMessageHandler: func(_ context.Context, r *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "m", Content: &mcp.TextContent{Text: "sampled with context <" + r.Params.IncludeContext}}, nil
		}}
		s := newSite(t, openWorld, `tool, resource { allow: true; } resource#sampling { max-calls: 1; }`)
		c := s.connect(client, opts, fake(server)...)
		want(t, c.call("sample", ""), `sampled with context \\u003c"`)
		want(t, c.call("sample", ""), "rate_count")
		want(t, c.call("roots", ""), `^{"roots":\[{"uri":"file://[^"]*/001"}\]}$`)

		c = newSite(t, openWorld, `tool { allow: true; }`).connect(client, opts, fake(server)...)
		want(t, c.call("sample", ""), "^(error|refused)", "!sampled")
		want(t, c.call("roots", ""), "^(error|refused)", "!file:")
	})
}
