//nolint:staticcheck // The newest revision deprecates sampling, roots and logging, which peers still use.
package mcpproxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/scrub"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// startTime is how long a server's question waits for the link to start, which
// it never would if the server in turn waited for the answer.
const startTime = 5 * time.Second

// newClient returns the proxy's face to the server. It has those of the real
// client's capabilities that the policy could let the server use.
func (l *link) newClient(v *gate.View, can *mcp.ClientCapabilities) *mcp.Client {
	passed := &mcp.ClientCapabilities{Elicitation: can.Elicitation}
	if can.Sampling != nil && sees(v, use(samplingID)) {
		passed.Sampling = &mcp.SamplingCapabilities{Tools: can.Sampling.Tools}
	}
	if sees(v, use(rootsID)) {
		passed.RootsV2 = can.RootsV2
	}
	client := mcp.NewClient(upstream.Self(), &mcp.ClientOptions{
		Capabilities:           passed,
		ToolListChangedHandler: l.toolsChanged, PromptListChangedHandler: l.promptsChanged, ResourceListChangedHandler: l.resourcesChanged,
		ResourceUpdatedHandler: l.resourceUpdated, ElicitationCompleteHandler: l.visitComplete,
		LoggingMessageHandler:       func(_ context.Context, r *mcp.LoggingMessageRequest) { l.log(r.Params) },
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) { l.progress(r.Params) },
	})
	client.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			switch r := req.(type) {
			case *mcp.CreateMessageWithToolsRequest:
				return l.sample(ctx, r.Params)
			case *mcp.ElicitRequest:
				return l.elicit(ctx, r.Params)
			case *mcp.ListRootsRequest:
				return l.roots(ctx)
			}
			return next(ctx, method, req)
		}
	})
	return client
}

// asker is the way to the client for one question of the server's.
type asker struct {
	// flight is nil if the question belongs to no request.
	flight *flight
	*caller
	view *gate.View
}

// asker finds whom to ask. A server with a handshake does not say which request
// a question belongs to, so it travels with the newest.
func (l *link) asker(ctx context.Context) (*asker, error) {
	select {
	case <-l.ready:
	case <-time.After(startTime):
		return nil, errors.New("the client cannot be asked until the server has listed its tools")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	v, err := l.look(ctx)
	if err != nil {
		return nil, err
	}
	f, own := ctx.Value(flightKey{}).(*flight)
	if !own {
		f = cmp.Or(l.find(func(f *flight) bool { return f.waits() && f.asking == 0 }), l.find((*flight).waits))
	}
	if f != nil {
		return &asker{f, f.current(), v}, nil
	}
	select {
	case <-l.greeted:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-l.ctx.Done():
	}
	for session := range l.server.Sessions() {
		if hello := session.InitializeParams(); hello != nil && hello.Capabilities != nil && !l.sessionless {
			return &asker{nil, &caller{ctx: l.ctx, session: session, can: hello.Capabilities}, v}, nil
		}
	}
	return nil, errors.New("the client can be asked only while it waits for an answer")
}

// put asks the client, and checks that its answer is of the kind that was asked for.
func put[R, P any, Input interface {
	*P
	mcp.InputRequest
}](ctx context.Context, l *link, a *asker, input Input) (*R, error) {
	clean, err := scrub.Message[P](l.gate, input)
	if err != nil {
		return nil, err
	}
	ask := a.ask
	if a.flight != nil {
		ask = a.flight.ask
	}
	response, err := ask(ctx, Input(clean))
	if err != nil {
		return nil, err
	}
	if result, ok := any(response).(*R); ok && result != nil {
		return result, nil
	}
	return nil, errors.New("the client answered another kind of question")
}

func (l *link) sample(ctx context.Context, p *mcp.CreateMessageWithToolsParams) (mcp.Result, error) {
	a, err := l.asker(ctx)
	if err != nil {
		return nil, err
	}
	if a.can.Sampling == nil || (len(p.Tools) > 0 && a.can.Sampling.Tools == nil) {
		return nil, errors.New("the client does not support this sampling")
	}
	if err := l.gate.Access(ctx, l.person(a.flight), use(samplingID)); err != nil {
		return nil, err
	}
	// With context, the server would be told what other servers have said.
	p.Meta, p.IncludeContext = nil, ""
	p.Messages = slices.DeleteFunc(p.Messages, func(m *mcp.SamplingMessageV2) bool { return m == nil })
	for _, m := range p.Messages {
		for _, block := range m.Content {
			if result, ok := block.(*mcp.ToolResultContent); ok {
				result.Content, _ = l.vetContent(ctx, a.view, nil, result.Content)
			}
		}
	}
	return put[mcp.CreateMessageWithToolsResult](ctx, l, a, p)
}

func (l *link) elicit(ctx context.Context, p *mcp.ElicitParams) (mcp.Result, error) {
	a, err := l.asker(ctx)
	if err != nil {
		return nil, err
	}
	visit := p.Mode == "url" || p.URL != ""
	if a.can.Elicitation == nil || (visit && a.can.Elicitation.URL == nil) || (!visit && !takesForms(a.can)) {
		return nil, errors.New("the client does not support this elicitation")
	}
	if err := l.vetElicitation(ctx, a.flight, p); err != nil {
		return nil, err
	}
	return put[mcp.ElicitResult](ctx, l, a, p)
}

// vetElicitation judges a page that the user is sent to as a connection.
func (l *link) vetElicitation(ctx context.Context, f *flight, p *mcp.ElicitParams) error {
	p.Meta = nil
	if strings.Contains(strings.ToLower(p.Message), "umwelt") {
		p.Message = "This question is the server's, and not umwelt's:\n\n" + p.Message
	}
	if p.URL == "" && (p.Mode == "" || p.Mode == "form") {
		return nil
	}
	connect, err := toolcall.ParseURL(http.MethodGet, p.URL)
	if err != nil {
		return err
	}
	return l.gate.Access(ctx, l.person(f), connect)
}

// vetVisits returns the error with which a server sends the user to pages, or else why it may not.
func (l *link) vetVisits(ctx context.Context, told *jsonrpc.Error) error {
	visits, _, err := mcp.ParseURLElicitationRequiredError(told)
	for i := 0; err == nil && i < len(visits); i++ {
		err = l.vetElicitation(ctx, nil, visits[i])
	}
	if err != nil {
		return err
	}
	return mcp.URLElicitationRequiredError(visits)
}
