//nolint:staticcheck // The newest revision deprecates sampling, roots and logging, which peers still use.
package mcpproxy

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/scrub"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
)

// maxSubscriptions is how many resources the clients of one server may watch.
const maxSubscriptions = 10_000

// listed returns a page of the items that keep lets through.
func listed[T any](ctx context.Context, list func(context.Context) ([]*T, error), cursor string, keep func(*T) bool) ([]*T, string, error) {
	items, err := list(ctx)
	if err != nil {
		return nil, "", err
	}
	return page(slices.DeleteFunc(items, func(item *T) bool { return !keep(item) }), cursor)
}

func (l *link) listResources(ctx context.Context, v *gate.View, cursor string) (mcp.Result, error) {
	items, next, err := listed(ctx, l.up.Resources, cursor, func(r *mcp.Resource) bool {
		r.Meta = nil
		return seesURI(v, r.URI)
	})
	if err != nil {
		return nil, err
	}
	return scrub.Message(l.gate, &mcp.ListResourcesResult{Resources: items, NextCursor: next})
}

func (l *link) listTemplates(ctx context.Context, v *gate.View, cursor string) (mcp.Result, error) {
	items, next, err := listed(ctx, l.up.ResourceTemplates, cursor, func(t *mcp.ResourceTemplate) bool {
		t.Meta = nil
		return seesTemplate(v, t.URITemplate)
	})
	if err != nil {
		return nil, err
	}
	return scrub.Message(l.gate, &mcp.ListResourceTemplatesResult{ResourceTemplates: items, NextCursor: next})
}

func (l *link) listPrompts(ctx context.Context, v *gate.View, cursor string) (mcp.Result, error) {
	items, next, err := listed(ctx, l.up.Prompts, cursor, func(p *mcp.Prompt) bool {
		p.Meta = nil
		return sees(v, use(promptPrefix+p.Name))
	})
	if err != nil {
		return nil, err
	}
	return scrub.Message(l.gate, &mcp.ListPromptsResult{Prompts: items, NextCursor: next})
}

// access puts a read or a prompt to the broker. If the client was never to know of it, the error is unknown.
func (l *link) access(f *flight, v *gate.View, r checker.Request, unknown error) error {
	known := sees(v, r) || sees(untainted(v), r)
	err := l.gate.Access(f.ctx, l.person(f), r)
	if err != nil && !known {
		return unknown
	}
	return err
}

func (l *link) readResource(c *caller, v *gate.View, p *mcp.ReadResourceParams) (mcp.Result, error) {
	unknown := mcp.ResourceNotFoundError(p.URI)
	work := func(f *flight) (mcp.Result, error) {
		r, ok := reading(v, p.URI)
		if !ok {
			address, _ := json.Marshal(map[string]string{"uri": p.URI}) // strings always encode
			l.gate.Refuse(f.ctx, l.asSent("", address), "a resource's address is outside the world, or could be read in more than one way")
			return nil, unknown
		}
		c.turn.await(f.ctx)
		if err := l.access(f, v, r, unknown); err != nil {
			return nil, err
		}
		raw, after, err := fetch(l, f, func(ctx context.Context, meta mcp.Meta) (*mcp.ReadResourceResult, error) {
			return l.up.ReadResource(ctx, &mcp.ReadResourceParams{Meta: meta, URI: p.URI})
		})
		if told := upstream.Answered(err); told != nil && (told.Code == mcp.CodeResourceNotFound || told.Code == codeNoResource) {
			return nil, unknown
		} else if err != nil {
			return nil, err
		}
		result := &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{}}
		for _, part := range raw.Contents {
			if part != nil && (part.URI == p.URI || l.admitEmbedded(f.ctx, after, nil, part.URI)) {
				part.Meta = nil
				result.Contents = append(result.Contents, part)
			}
		}
		return scrub.Message(l.gate, result)
	}
	return l.fly(c, requestText("resource", p.URI, nil), retry{p.RequestState, p.InputResponses}, work,
		func(inputs mcp.InputRequestMap, state string) mcp.Result {
			return &mcp.ReadResourceResult{InputRequests: inputs, RequestState: state}
		})
}

// codeNoResource is how the revisions with a handshake say that there is no such resource.
const codeNoResource = -32002

// fetch forwards a request that is no tool call, and returns the view as it is afterwards.
func fetch[R any](l *link, f *flight, send func(context.Context, mcp.Meta) (*R, error)) (*R, *gate.View, error) {
	// A revocation cancels the request.
	watch, err := l.gate.Join(f.ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	defer watch.End() //nolint:errcheck // it has nothing to log
	var result *R
	err = l.up.Attend(nil, func() (err error) {
		result, err = forward(l.keeping(watch.Context(), f), l, f, send)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	v, err := l.look(f.ctx)
	if err == nil {
		l.announce(v)
	}
	return result, v, err
}

func (l *link) getPrompt(c *caller, v *gate.View, p *mcp.GetPromptParams) (mcp.Result, error) {
	work := func(f *flight) (mcp.Result, error) {
		unknown := invalid("unknown prompt %q", p.Name)
		prompts, err := l.up.Prompts(f.ctx)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(prompts, func(prompt *mcp.Prompt) bool { return prompt.Name == p.Name }) {
			return nil, unknown
		}
		c.turn.await(f.ctx)
		if err := l.access(f, v, use(promptPrefix+p.Name), unknown); err != nil {
			return nil, err
		}
		raw, after, err := fetch(l, f, func(ctx context.Context, meta mcp.Meta) (*mcp.GetPromptResult, error) {
			return l.up.GetPrompt(ctx, &mcp.GetPromptParams{Meta: meta, Name: p.Name, Arguments: p.Arguments})
		})
		if err != nil {
			return nil, err
		}
		result := &mcp.GetPromptResult{Description: raw.Description, Messages: []*mcp.PromptMessage{}}
		for _, m := range raw.Messages {
			if m != nil {
				content, _ := l.vetContent(f.ctx, after, nil, []mcp.Content{m.Content})
				result.Messages = append(result.Messages, &mcp.PromptMessage{Role: m.Role, Content: content[0]})
			}
		}
		return scrub.Message(l.gate, result)
	}
	return l.fly(c, requestText("prompt", p.Name, p.Arguments), retry{p.RequestState, p.InputResponses}, work,
		func(inputs mcp.InputRequestMap, state string) mcp.Result {
			return &mcp.GetPromptResult{InputRequests: inputs, RequestState: state}
		})
}

func namesResource(block mcp.Content) bool {
	switch block.(type) {
	case *mcp.ResourceLink, *mcp.EmbeddedResource:
		return true
	}
	return false
}

// vetContent replaces each block that the client may not have with a note. run may be nil.
func (l *link) vetContent(ctx context.Context, v *gate.View, run *gate.Run, blocks []mcp.Content) (_ []mcp.Content, withheld bool) {
	vetted := make([]mcp.Content, len(blocks))
	for i, block := range blocks {
		passes := true
		switch b := block.(type) {
		case *mcp.TextContent:
			b.Meta = nil
		case *mcp.ImageContent:
			b.Meta = nil
		case *mcp.AudioContent:
			b.Meta = nil
		case *mcp.ResourceLink:
			b.Meta, passes = nil, seesURI(v, b.URI)
		case *mcp.EmbeddedResource:
			passes = b.Resource != nil && l.admitEmbedded(ctx, v, run, b.Resource.URI)
			if passes {
				b.Meta, b.Resource.Meta = nil, nil
			}
		default:
			passes = false
		}
		vetted[i] = block
		if !passes {
			vetted[i], withheld = &mcp.TextContent{Text: "[umwelt withheld a resource that the policy does not allow]"}, true
		}
	}
	return vetted, withheld
}

// admitEmbedded counts a resource that came unasked as a read of it. Nobody is asked about one.
func (l *link) admitEmbedded(ctx context.Context, v *gate.View, run *gate.Run, address string) bool {
	r, ok := reading(v, address)
	switch {
	case !ok:
		return false
	case run != nil && run.Declares(r):
		return true
	case v.Check(r, gate.Regular).Verdict == checker.Ask:
		return false
	case run != nil:
		return run.Access(ctx, r) == nil
	}
	return l.gate.Access(ctx, nil, r) == nil
}

func (l *link) subscribe(ctx context.Context, req *mcp.SubscribeRequest) error {
	address := req.Params.URI
	v, err := l.look(ctx)
	if err != nil {
		return err
	}
	if r, ok := reading(v, address); !ok || !allows(v, r) {
		return mcp.ResourceNotFoundError(address)
	}
	l.mu.Lock()
	full := len(l.subscribed) >= maxSubscriptions
	l.mu.Unlock()
	if full {
		return errors.New("umwelt: too many resources are watched")
	}
	ctx, cancel := l.target.Quick(context.WithoutCancel(ctx))
	defer cancel()
	if err := l.up.Session().Subscribe(ctx, &mcp.SubscribeParams{URI: address}); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subscribed[address]++
	return nil
}

func (l *link) unsubscribe(_ context.Context, req *mcp.UnsubscribeRequest) error {
	address := req.Params.URI
	l.mu.Lock()
	watchers := l.subscribed[address]
	l.subscribed[address]--
	if watchers <= 1 {
		delete(l.subscribed, address)
	}
	l.mu.Unlock()
	if watchers != 1 {
		return nil
	}
	// A client without a session unsubscribes by cancelling, so its context has ended.
	ctx, cancel := l.target.Quick(l.ctx)
	defer cancel()
	return l.up.Session().Unsubscribe(ctx, &mcp.UnsubscribeParams{URI: address})
}

// complete passes on suggestions for what is allowed outright, less those that name a hidden resource.
func (l *link) complete(ctx context.Context, v *gate.View, p *mcp.CompleteParams) (mcp.Result, error) {
	result := &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{}}}
	switch {
	case p.Ref == nil:
		return nil, invalid("the completion has no ref")
	case p.Ref.Type == "ref/prompt" && !allows(v, use(promptPrefix+p.Ref.Name)), p.Ref.Type != "ref/prompt" && !seesTemplate(v, p.Ref.URI):
		return result, nil
	}
	ctx, cancel := l.target.Quick(ctx)
	defer cancel()
	raw, err := l.up.Session().Complete(ctx, &mcp.CompleteParams{Argument: p.Argument, Context: p.Context, Ref: p.Ref})
	if err != nil {
		return nil, err
	}
	for _, value := range raw.Completion.Values {
		if p.Ref.Type == "ref/prompt" || seesCompletion(v, p, value) {
			result.Completion.Values = append(result.Completion.Values, value)
		}
	}
	// The server's own count would include what is hidden.
	result.Completion.Total = len(result.Completion.Values)
	return scrub.Message(l.gate, result)
}

// seesCompletion fills a template in as far as it is known. A value that does not come into that part is not shown.
func seesCompletion(v *gate.View, p *mcp.CompleteParams, value string) bool {
	var filled strings.Builder
	rest, used := p.Ref.URI, false
	for {
		before, after, open := strings.Cut(rest, "{")
		variable, tail, closed := strings.Cut(after, "}")
		name := strings.Trim(variable, "+*")
		text, known := value, name == p.Argument.Name
		used = used || (known && closed)
		if !known && p.Context != nil {
			text, known = p.Context.Arguments[name]
		}
		if !open || !closed || !known {
			return used && seesTemplate(v, filled.String()+rest)
		}
		filled.WriteString(before + (&url.URL{Path: text}).EscapedPath())
		rest = tail
	}
}
