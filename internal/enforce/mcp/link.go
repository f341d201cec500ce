//nolint:staticcheck // The newest revision deprecates sampling, roots and logging, which peers still use.
package mcpproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/fsserver"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/scrub"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
)

var errClientLeft = errors.New("the client has left")

// link joins a client to a server, which starts at the client's first request.
type link struct {
	*Proxy
	// ctx ends with the link, and its cause says why.
	ctx    context.Context
	end    context.CancelCauseFunc
	server *mcp.Server
	// shared says that many clients use the link, so their capabilities are not known ahead.
	shared bool
	turns  turns

	// The fields from sessionless to folders are set by the time ready is closed.
	start       sync.Once
	ready       chan struct{}
	sessionless bool
	client      *mcp.Client
	up          *upstream.Server
	offers      mcp.ServerCapabilities
	// filesystem says that the server is the filesystem server, which was started with these folders.
	filesystem bool
	folders    []string

	// greeted is closed once the client may be sent requests and notifications.
	greeted chan struct{}
	greet   func()

	// suspected says that the server is being asked for a sign of life.
	suspected atomic.Bool

	mu         sync.Mutex
	used       time.Time
	rechecking bool
	flights    []*flight
	subscribed map[string]int
	logLevel   mcp.LoggingLevel
	// tools is the server's list when it was last asked, at that time, or nil. shown are the
	// names among them that the client was given, and stamp the view that chose them.
	tools *upstream.ToolList
	asked time.Time
	// changed is when the server last said that its list has changed.
	changed time.Time
	shown   []string
	stamp   string
}

func (p *Proxy) newLink(ctx context.Context, shared bool) *link {
	l := &link{Proxy: p, shared: shared, used: time.Now(), ready: make(chan struct{}), subscribed: map[string]int{}}
	l.greeted = make(chan struct{})
	l.greet = sync.OnceFunc(func() { close(l.greeted) })
	l.ctx, l.end = context.WithCancelCause(ctx)
	l.server = mcp.NewServer(upstream.Self(), &mcp.ServerOptions{
		// The client is told only those that the server has.
		Capabilities: &mcp.ServerCapabilities{
			Logging: &mcp.LoggingCapabilities{}, Tools: &mcp.ToolCapabilities{ListChanged: true},
			Prompts: &mcp.PromptCapabilities{ListChanged: true}, Resources: &mcp.ResourceCapabilities{ListChanged: true, Subscribe: true},
		},
		InitializedHandler: func(context.Context, *mcp.InitializedRequest) { l.greet() },
		SubscribeHandler:   l.subscribe, UnsubscribeHandler: l.unsubscribe, RootsListChangedHandler: l.rootsChanged,
	})
	l.server.AddReceivingMiddleware(l.receive)
	return l
}

// close ends the link and waits until its server is gone.
func (l *link) close() {
	l.end(errClientLeft)
	l.start.Do(func() { close(l.ready) })
	<-l.ready
	if l.up != nil {
		l.up.Stop()
	}
}

// connect starts the server, once, for a client with the given capabilities.
func (l *link) connect(can *mcp.ClientCapabilities, sessionless bool) error {
	l.start.Do(func() {
		defer close(l.ready)
		l.sessionless = sessionless
		if sessionless {
			defer l.greet()
		}
		if err := l.dial(can, sessionless); err != nil {
			l.end(errors.New(l.explain(err).Message))
		}
	})
	return context.Cause(l.ctx)
}

func (l *link) dial(can *mcp.ClientCapabilities, sessionless bool) error {
	v, err := l.look(l.ctx)
	if err != nil {
		return err
	}
	if l.shared {
		can = upstream.Capable()
	}
	l.client = l.newClient(v, cmp.Or(can, &mcp.ClientCapabilities{}))
	if l.up, err = l.target.Connect(l.ctx, l.gate, upstream.Dial{Client: l.client, Sessionless: sessionless, Take: l.take}); err != nil {
		return err
	}
	// A server at a URL outlives a session.
	if l.target.URL == "" {
		go func() {
			err := l.up.Session().Wait()
			l.end(errors.New(l.explain(cmp.Or(err, mcp.ErrConnectionClosed)).Message))
		}()
	}
	hello := l.up.Session().InitializeResult()
	if has := hello.Capabilities; has != nil {
		l.offers = mcp.ServerCapabilities{Completions: has.Completions, Logging: has.Logging, Prompts: has.Prompts, Resources: has.Resources}
		if has.Tools != nil {
			l.offers.Tools = &mcp.ToolCapabilities{ListChanged: true}
		}
	}
	tools, err := l.fetchTools(l.ctx)
	if err != nil {
		return err
	}
	l.filesystem = (hello.ServerInfo != nil && hello.ServerInfo.Name == fsserver.Name) ||
		tools.Named(fsserver.FoldersTool) != nil
	if l.filesystem {
		l.folders, err = l.allowedFolders(l.ctx)
	}
	return err
}

// renew starts a new session with a server that has ended the last, and tells it what that one knew.
func (l *link) renew(ctx context.Context) error {
	if renewed, err := l.up.Renew(l.ctx); !renewed {
		return err
	}
	l.mu.Lock()
	level, watched := l.logLevel, slices.Collect(maps.Keys(l.subscribed))
	l.logLevel = ""
	l.mu.Unlock()
	// The server may be another version by now.
	l.toolsChanged(ctx, nil)
	ctx, cancel := l.target.Quick(ctx)
	defer cancel()
	err := l.setLogLevel(ctx, level)
	for _, address := range watched {
		err = errors.Join(err, l.up.Session().Subscribe(ctx, &mcp.SubscribeParams{URI: address}))
	}
	if err != nil {
		l.warn("the server's new session lacks a subscription or the log level: %v", l.explain(err))
	}
	return nil
}

// suspect ends the link if a server that has let a request time out answers nothing else either.
func (l *link) suspect(err error) {
	if _, silent := errors.AsType[upstream.Silent](err); !silent || !l.suspected.CompareAndSwap(false, true) {
		return
	}
	ctx, cancel := l.target.Quick(l.ctx)
	// A write to a server that has stopped reading ignores its context.
	alive := context.AfterFunc(ctx, func() { l.end(fmt.Errorf("the server has hung, and was stopped: %w", context.Cause(ctx))) })
	go func() {
		defer cancel()
		_, _ = l.up.Session().ListTools(ctx, nil) // every revision has it, and an error is an answer too
		if ctx.Err() == nil && alive() {
			l.suspected.Store(false)
		}
	}()
}

// receive is the one way in for all that the client sends.
func (l *link) receive(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		// The SDK has refused the notifications that it does not know, and none of the rest is relayed.
		if method == "ping" || strings.HasPrefix(method, "notifications/") {
			return next(ctx, method, req)
		}
		growStack()
		written := ctx
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(l.ctx, func() { cancel(context.Cause(l.ctx)) })()
		c := newCaller(ctx, req)
		c.turn, c.written = l.turns.take(req.GetExtra()), written
		defer c.turn.pass()
		result, err := l.answer(c, method, req, next)
		if err != nil {
			l.suspect(err)
			return nil, l.explain(err)
		}
		// What is listed depends on the principal, the mode and the task.
		if c := upstream.Caching(result); c != nil {
			*c = mcp.Cacheable{CacheScope: "private"}
		}
		return result, nil
	}
}

func (l *link) answer(c *caller, method string, req mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	l.mu.Lock()
	l.used = time.Now()
	l.mu.Unlock()
	if err := l.connect(c.can, c.sessionless); err != nil {
		return nil, err
	}
	v, err := l.look(c.ctx)
	if err != nil {
		// The task is revoked, or the policy does not compile. That it was tried is logged.
		call, isCall := req.(*mcp.CallToolRequest)
		if !isCall {
			return nil, l.gate.Fail(c.ctx, l.gate.Who(""), err)
		}
		err = l.gate.FailCall(c.ctx, l.asSent(call.Params.Name, call.Params.Arguments), err)
		if l.gate.Err() != nil {
			return nil, err // a broken policy is for the operator, and so is an error of the protocol
		}
		return failure(l.explain(err).Message), nil
	}
	if err := l.renew(c.ctx); err != nil {
		if _, isCall := req.(*mcp.CallToolRequest); isCall {
			return failure(l.explain(err).Message), nil
		}
		return nil, err
	}
	l.announce(v)
	switch r := req.(type) {
	case *mcp.ListToolsRequest:
		return l.listTools(c.ctx, v, cmp.Or(r.Params, &mcp.ListToolsParams{}).Cursor)
	case *mcp.CallToolRequest:
		return l.callTool(c, v, r.Params)
	case *mcp.ListResourcesRequest:
		return l.listResources(c.ctx, v, cmp.Or(r.Params, &mcp.ListResourcesParams{}).Cursor)
	case *mcp.ListResourceTemplatesRequest:
		return l.listTemplates(c.ctx, v, cmp.Or(r.Params, &mcp.ListResourceTemplatesParams{}).Cursor)
	case *mcp.ReadResourceRequest:
		return l.readResource(c, v, r.Params)
	case *mcp.ListPromptsRequest:
		return l.listPrompts(c.ctx, v, cmp.Or(r.Params, &mcp.ListPromptsParams{}).Cursor)
	case *mcp.GetPromptRequest:
		return l.getPrompt(c, v, r.Params)
	case *mcp.CompleteRequest:
		return l.complete(c.ctx, v, r.Params)
	case *mcp.ServerRequest[*mcp.SetLoggingLevelParams]:
		if err := l.setLogLevel(c.ctx, r.Params.Level); err != nil {
			return nil, err
		}
		return next(c.ctx, method, req)
	case *mcp.SubscribeRequest, *mcp.UnsubscribeRequest, *mcp.SubscriptionsListenRequest:
		return next(c.ctx, method, req)
	case *mcp.ServerRequest[*mcp.InitializeParams], *mcp.ServerRequest[*mcp.DiscoverParams]:
		result, err := next(c.ctx, method, req)
		if err == nil {
			l.introduce(c.ctx, v, result)
		}
		return result, err
	}
	return nil, unknownMethod(method)
}

func unknownMethod(method string) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: fmt.Sprintf("method %q is not supported", method)}
}

func invalid(format string, args ...any) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf(format, args...)}
}

// introduce makes the proxy's greeting the server's.
func (l *link) introduce(ctx context.Context, v *gate.View, result mcp.Result) {
	hello, self, instructions := l.up.Session().InitializeResult(), upstream.Self(), ""
	if info := hello.ServerInfo; info != nil {
		self = &mcp.Implementation{Name: l.gate.Scrubber().String(info.Name), Title: l.gate.Scrubber().String(info.Title), Version: l.gate.Scrubber().String(info.Version)}
	}
	if r := use(instructionsID); hello.Instructions != "" && allows(v, r) && l.gate.Access(ctx, nil, r) == nil {
		instructions = l.gate.Scrubber().String(hello.Instructions)
	}
	switch r := result.(type) {
	case *mcp.InitializeResult:
		r.Capabilities, r.Instructions, r.ServerInfo = &l.offers, instructions, self
	case *mcp.DiscoverResult:
		r.Capabilities, r.Instructions, r.Meta = &l.offers, instructions, mcp.Meta{mcp.MetaKeyServerInfo: self}
	}
}

// explain turns any failure into an error for the client, free of secrets.
func (l *link) explain(err error) *jsonrpc.Error {
	if l.up != nil {
		err = cmp.Or(l.up.Ended(err), err)
	}
	out := &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: l.target.Hide(err.Error())}
	if told := upstream.Answered(err); told != nil {
		out = told
	}
	clean, err := scrub.Message(l.gate, out)
	if err != nil {
		return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
	}
	return clean
}
