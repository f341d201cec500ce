package upstream

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxItems is how many tools, resources, templates or prompts a server may list.
const maxItems = 100_000

// All gathers every page of one of a server's lists.
func All[P, T any](ctx context.Context, t Target, list func(context.Context, *P) iter.Seq2[*T, error]) ([]*T, error) {
	ctx, cancel := t.Patient(ctx)
	defer cancel()
	var items []*T
	for item, err := range list(ctx, nil) {
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			return nil, err
		case len(items) == maxItems:
			return nil, fmt.Errorf("the server lists more than %d items", maxItems)
		case item != nil:
			items = append(items, item)
		}
	}
	return items, nil
}

// uncached is sending middleware that keeps the SDK from answering out of its
// cache, whose lifetime the server would choose.
func uncached(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, req)
		if c := Caching(result); c != nil && err == nil {
			c.TTLMs = 0
		}
		return result, err
	}
}

// Caching returns the part of a result that says how it may be cached, if it has one.
func Caching(result mcp.Result) *mcp.Cacheable {
	switch r := result.(type) {
	case *mcp.DiscoverResult:
		return &r.Cacheable
	case *mcp.ListToolsResult:
		return &r.Cacheable
	case *mcp.ListPromptsResult:
		return &r.Cacheable
	case *mcp.ListResourcesResult:
		return &r.Cacheable
	case *mcp.ListResourceTemplatesResult:
		return &r.Cacheable
	case *mcp.ReadResourceResult:
		return &r.Cacheable
	}
	return nil
}

// Digest identifies all that a client is shown of a tool. The fields are spelt
// out, so that pins outlast changes to the SDK's types.
func Digest(t *mcp.Tool) (string, error) {
	var hints mcp.ToolAnnotations
	if t.Annotations != nil {
		hints = *t.Annotations
	}
	icons := []string{}
	for _, icon := range t.Icons {
		icons = append(icons, icon.Source)
	}
	// A schema is a map by now, so its keys come out sorted.
	data, err := json.Marshal([]any{
		t.Name, t.Title, t.Description, t.InputSchema, t.OutputSchema, icons,
		hints.Title, hints.ReadOnlyHint, hints.DestructiveHint, hints.IdempotentHint, hints.OpenWorldHint,
	})
	return fmt.Sprintf("sha256:%x", sha256.Sum256(data)), err
}
