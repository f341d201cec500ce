package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxItems is how many tools, resources, templates or prompts a server may list.
const maxItems = 100_000

// A page is one answer to a request for a list.
type page[T any] struct {
	// text is the result as it came, and items are as the SDK read them.
	text  []byte
	items []*T
	// next is the cursor of the page after, or nil.
	next *string
}

// A lister is one of a server's lists.
type lister[T any] struct {
	// fetch returns the items at a cursor, and the result that has them.
	fetch func(ctx context.Context, session *mcp.ClientSession, cursor string) ([]*T, mcp.Result, error)
	// id tells an item from the others.
	id func(*T) string
}

// pages gathers a whole list. Those pages that are as in an earlier one are not read again.
func (l lister[T]) pages(ctx context.Context, s *Server, known []*page[T]) (pages []*page[T], err error) {
	ctx, cancel := s.target.Patient(ctx)
	defer cancel()
	for cursor, count := (*string)(nil), 0; len(pages) == 0 || cursor != nil; {
		var earlier *page[T]
		if len(pages) < len(known) {
			earlier = known[len(pages)]
		}
		p, err := l.page(ctx, s, cursor, earlier)
		// An empty cursor is a cursor. But many servers send one for the end, and then refuse it or start again.
		isDoubtful := cursor != nil && *cursor == ""
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case isDoubtful && (Answered(err) != nil || (err == nil && l.addsNothing(p, pages))):
			return pages, nil //nolint:nilerr // the refusal is the end of the list
		case err != nil:
			return nil, err
		}
		count += max(len(p.items), 1)
		if count > maxItems {
			return nil, fmt.Errorf("the server lists more than %d items", maxItems)
		}
		pages, cursor = append(pages, p), p.next
	}
	return pages, nil
}

func (l lister[T]) page(ctx context.Context, s *Server, cursor *string, earlier *page[T]) (*page[T], error) {
	p, given := &page[T]{}, ""
	t := &tap{edit: func(result []byte) []byte {
		p.text = result
		return nil
	}}
	if earlier != nil {
		t.known = earlier.text
	}
	if cursor != nil {
		given = *cursor
		if given == "" {
			t.params = object{"cursor": json.RawMessage(`""`)}
		}
	}
	result, err := tapped(ctx, s, t, func(ctx context.Context) (result mcp.Result, err error) {
		p.items, result, err = l.fetch(ctx, s.Session(), given)
		return result, err
	})
	switch {
	case errors.Is(err, errKnown):
		return earlier, nil
	case err != nil:
		return nil, err
	case p.text == nil:
		p.text = encode(result) // it came by no stream, or by another than its request's
	}
	var rest struct {
		Next *string `json:"nextCursor"`
	}
	split(p.text, &rest)
	p.items, p.next = slices.DeleteFunc(p.items, func(item *T) bool { return item == nil }), rest.Next
	return p, nil
}

// addsNothing says whether a page ends the list with no item, or starts with one of the pages before.
func (l lister[T]) addsNothing(p *page[T], before []*page[T]) bool {
	if len(p.items) == 0 {
		return p.next == nil || *p.next == ""
	}
	return slices.ContainsFunc(before, func(other *page[T]) bool {
		return slices.ContainsFunc(other.items, func(item *T) bool { return l.id(item) == l.id(p.items[0]) })
	})
}

func (l lister[T]) all(ctx context.Context, s *Server) (items []*T, err error) {
	pages, err := l.pages(ctx, s, nil)
	for _, p := range pages {
		items = append(items, p.items...)
	}
	return items, err
}

// Resources returns all of the server's.
func (s *Server) Resources(ctx context.Context) ([]*mcp.Resource, error) {
	return lister[mcp.Resource]{
		id: func(r *mcp.Resource) string { return r.URI },
		fetch: func(ctx context.Context, session *mcp.ClientSession, cursor string) ([]*mcp.Resource, mcp.Result, error) {
			result, err := session.ListResources(ctx, &mcp.ListResourcesParams{Cursor: cursor})
			return cmp.Or(result, &mcp.ListResourcesResult{}).Resources, result, err
		},
	}.all(ctx, s)
}

// ResourceTemplates returns all of the server's.
func (s *Server) ResourceTemplates(ctx context.Context) ([]*mcp.ResourceTemplate, error) {
	return lister[mcp.ResourceTemplate]{
		id: func(t *mcp.ResourceTemplate) string { return t.URITemplate },
		fetch: func(ctx context.Context, session *mcp.ClientSession, cursor string) ([]*mcp.ResourceTemplate, mcp.Result, error) {
			result, err := session.ListResourceTemplates(ctx, &mcp.ListResourceTemplatesParams{Cursor: cursor})
			return cmp.Or(result, &mcp.ListResourceTemplatesResult{}).ResourceTemplates, result, err
		},
	}.all(ctx, s)
}

// Prompts returns all of the server's.
func (s *Server) Prompts(ctx context.Context) ([]*mcp.Prompt, error) {
	return lister[mcp.Prompt]{
		id: func(p *mcp.Prompt) string { return p.Name },
		fetch: func(ctx context.Context, session *mcp.ClientSession, cursor string) ([]*mcp.Prompt, mcp.Result, error) {
			result, err := session.ListPrompts(ctx, &mcp.ListPromptsParams{Cursor: cursor})
			return cmp.Or(result, &mcp.ListPromptsResult{}).Prompts, result, err
		},
	}.all(ctx, s)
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
