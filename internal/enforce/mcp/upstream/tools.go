package upstream

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Tool is one of a server's tools. The numbers in its schemas have all their digits.
type Tool struct {
	mcp.Tool
	// Digest identifies what a client is shown of it.
	Digest    string
	needsTask bool
}

// ToolList is a server's tools at one time. It never changes. A nil one has none.
type ToolList struct {
	tools  []*Tool
	byName map[string][]*Tool
	pages  []*page[mcp.Tool]
	// size is that of the pages' text, in bytes.
	size int
}

// All returns the tools in the server's order.
func (l *ToolList) All() []*Tool {
	if l == nil {
		return nil
	}
	return l.tools
}

// Named returns the tools with a name, which a server may list twice.
func (l *ToolList) Named(name string) []*Tool {
	if l == nil {
		return nil
	}
	return l.byName[name]
}

// Size returns how many bytes it takes the server to send the list.
func (l *ToolList) Size() int {
	if l == nil {
		return 0
	}
	return l.size
}

// KnownTools returns the list that [Server.Tools] last returned, or nil.
func (s *Server) KnownTools() *ToolList { return s.tools.Load() }

// Tools asks the server for its tools. If they are as before, so is the pointer, and they have cost little.
func (s *Server) Tools(ctx context.Context) (*ToolList, error) {
	known := cmp.Or(s.KnownTools(), &ToolList{})
	pages, err := lister[mcp.Tool]{
		id: func(t *mcp.Tool) string { return t.Name },
		fetch: func(ctx context.Context, session *mcp.ClientSession, cursor string) ([]*mcp.Tool, mcp.Result, error) {
			result, err := session.ListTools(ctx, &mcp.ListToolsParams{Cursor: cursor})
			return cmp.Or(result, &mcp.ListToolsResult{}).Tools, result, err
		},
	}.pages(ctx, s, known.pages)
	if err != nil {
		return nil, err
	}
	if slices.Equal(pages, known.pages) {
		return known, nil
	}
	list := &ToolList{byName: map[string][]*Tool{}, pages: pages}
	for _, p := range pages {
		if err := list.add(p); err != nil {
			return nil, fmt.Errorf("cannot read the server's tools: %w", err)
		}
	}
	s.tools.Store(list)
	return list, nil
}

// add reads a page's tools anew from its text. What is digested is then the very value that is shown.
func (l *ToolList) add(p *page[mcp.Tool]) error {
	var result struct {
		Tools []struct {
			mcp.Tool
			Execution struct{ TaskSupport string }
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(p.text))
	decoder.UseNumber()
	if err := decoder.Decode(&result); err != nil {
		return err
	}
	l.size += len(p.text)
	// The SDK has left out those that the specification calls invalid.
	valid := map[string]bool{}
	for _, t := range p.items {
		valid[t.Name] = true
	}
	for _, read := range result.Tools {
		if !valid[read.Name] {
			continue
		}
		t := &Tool{Tool: read.Tool, needsTask: read.Execution.TaskSupport == "required"}
		t.Meta, t.Digest = nil, digest(&read.Tool)
		l.tools, l.byName[t.Name] = append(l.tools, t), append(l.byName[t.Name], t)
	}
	return nil
}

// digest spells the fields out, so that pins outlast changes to the SDK's types.
func digest(t *mcp.Tool) string {
	var hints mcp.ToolAnnotations
	if t.Annotations != nil {
		hints = *t.Annotations
	}
	icons := []string{}
	for _, icon := range t.Icons {
		icons = append(icons, icon.Source)
	}
	// A schema is a map by now, so its keys come out sorted.
	return fmt.Sprintf("sha256:%x", sha256.Sum256(encode([]any{
		t.Name, t.Title, t.Description, withFloats(t.InputSchema), withFloats(t.OutputSchema), icons,
		hints.Title, hints.ReadOnlyHint, hints.DestructiveHint, hints.IdempotentHint, hints.OpenWorldHint,
	})))
}

// withFloats returns JSON with each number as a float64, which is how a stored pin has digested it.
func withFloats(value any) any {
	switch v := value.(type) {
	case json.Number:
		if number, err := v.Float64(); err == nil {
			return number
		}
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = withFloats(item)
		}
		return list
	case map[string]any:
		members := make(map[string]any, len(v))
		for key, item := range v {
			members[key] = withFloats(item)
		}
		return members
	}
	return value
}
