//nolint:staticcheck // The newest revision deprecates sampling, roots and logging, which peers still use.
package mcpproxy

import (
	"context"
	"encoding/json"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/scrub"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
)

// broadcast notifies every client that is ready for it. One that has left misses nothing.
func (l *link) broadcast(notify func(*mcp.ServerSession) error) {
	if !l.isGreeted() {
		return
	}
	for session := range l.server.Sessions() {
		_ = notify(session)
	}
}

// doubtTools has the next call of a pinned tool ask for the list, though an answer is under way that was given before the change.
func (l *link) doubtTools() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.changed = time.Now()
}

// toolsChanged checks the pins at once, in case the client never lists again.
func (l *link) toolsChanged(context.Context, *mcp.ToolListChangedRequest) {
	l.doubtTools()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tools = nil
	if l.rechecking {
		return
	}
	l.rechecking = true
	go func() {
		<-l.ready
		l.mu.Lock()
		l.rechecking = false
		l.mu.Unlock()
		if v, err := l.look(l.ctx); err == nil && l.ctx.Err() == nil {
			tools, _ := l.fetchTools(l.ctx) // after a failure, the next call asks again
			l.existing(v, tools)
		}
		l.sayToolsChanged()
	}()
}

// Changing a list of its own is the one way to have the SDK notify clients of
// every revision. Those lists are never served, since [link.answer] comes first.

func (l *link) sayToolsChanged() {
	if l.isGreeted() {
		l.server.AddTool(&mcp.Tool{Name: "unlisted", InputSchema: map[string]string{"type": "object"}}, nil)
	}
}

func (l *link) promptsChanged(context.Context, *mcp.PromptListChangedRequest) {
	if l.isGreeted() {
		l.server.AddPrompt(&mcp.Prompt{Name: "unlisted"}, nil)
	}
}

func (l *link) resourcesChanged(context.Context, *mcp.ResourceListChangedRequest) {
	if l.isGreeted() {
		l.server.AddResource(&mcp.Resource{URI: "umwelt:unlisted"}, nil)
	}
}

func (l *link) resourceUpdated(ctx context.Context, req *mcp.ResourceUpdatedNotificationRequest) {
	if v, err := l.look(ctx); err == nil && req.Params != nil && seesURI(v, req.Params.URI) {
		// The SDK sends it only to those who subscribed, and reports no failure.
		_ = l.server.ResourceUpdated(l.ctx, &mcp.ResourceUpdatedNotificationParams{URI: req.Params.URI})
	}
}

func (l *link) visitComplete(_ context.Context, req *mcp.ElicitationCompleteNotificationRequest) {
	if req.Params != nil && !l.shared {
		p := &mcp.ElicitationCompleteParams{ElicitationID: l.gate.Scrubber().String(req.Params.ElicitationID)}
		l.broadcast(func(s *mcp.ServerSession) error { return s.NotifyElicitationComplete(l.ctx, p) })
	}
}

func (l *link) rootsChanged(context.Context, *mcp.RootsListChangedRequest) {
	if closed(l.ready) && l.ctx.Err() == nil {
		// Adding a root is the SDK's only way to send the notification. This one is never listed.
		l.client.AddRoots(&mcp.Root{URI: "file:///"})
	}
}

func (l *link) isGreeted() bool { return closed(l.greeted) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (l *link) progress(p *mcp.ProgressNotificationParams) {
	f := l.find(func(f *flight) bool { return p != nil && p.ProgressToken == any(f.id) })
	if f == nil {
		return
	}
	f.note(0)
	if c := f.current(); c.meta["progressToken"] != nil && c.ctx.Err() == nil {
		_ = c.session.NotifyProgress(c.ctx, &mcp.ProgressNotificationParams{ // the client may have left
			ProgressToken: c.meta["progressToken"], Progress: p.Progress, Total: p.Total, Message: l.gate.Scrubber().String(p.Message),
		})
	}
}

func (l *link) log(p *mcp.LoggingMessageParams) {
	if p == nil {
		return
	}
	clean, err := scrub.Message(l.gate, &mcp.LoggingMessageParams{Level: p.Level, Logger: p.Logger, Data: p.Data})
	if err != nil {
		return
	}
	if f := l.find(func(f *flight) bool { return f.waits() && f.caller.ctx.Err() == nil }); f != nil {
		c := f.current()
		_ = c.session.Log(c.ctx, clean) // the client may have left
		return
	}
	l.broadcast(func(s *mcp.ServerSession) error { return s.Log(l.ctx, clean) })
}

func (l *link) serverIsSessionless() bool {
	return l.up.Session().InitializeResult().ProtocolVersion >= upstream.Sessionless
}

// setLogLevel keeps the client's level, and tells it to a server that keeps one.
func (l *link) setLogLevel(ctx context.Context, level mcp.LoggingLevel) error {
	l.mu.Lock()
	same := l.logLevel == level
	l.logLevel = level
	l.mu.Unlock()
	if same || l.offers.Logging == nil || l.serverIsSessionless() {
		return nil
	}
	ctx, cancel := l.target.Quick(ctx)
	defer cancel()
	return l.up.Session().SetLoggingLevel(ctx, &mcp.SetLoggingLevelParams{Level: level})
}

// passLogLevel bridges the revisions in which a session has a level and those in which each request has.
func (l *link) passLogLevel(ctx context.Context, c *caller, meta mcp.Meta) error {
	level, _ := c.meta[mcp.MetaKeyLogLevel].(string)
	if !l.serverIsSessionless() {
		if level == "" {
			return nil
		}
		return l.setLogLevel(ctx, mcp.LoggingLevel(level))
	}
	if !c.sessionless {
		l.mu.Lock()
		level = string(l.logLevel)
		l.mu.Unlock()
	}
	if level != "" {
		meta[mcp.MetaKeyLogLevel] = level
	}
	return nil
}

// take handles the notifications that must reach the client before the answer that follows them.
func (l *link) take(r *jsonrpc.Request) bool {
	switch {
	case r.IsCall():
		return false
	case r.Method == "notifications/tools/list_changed":
		// The SDK's handler may run after the answer that follows this, and so after the next call.
		l.doubtTools()
		return false
	case r.Method == "notifications/progress":
		if p := new(mcp.ProgressNotificationParams); json.Unmarshal(r.Params, p) == nil {
			l.progress(p)
		}
	case r.Method == "notifications/message":
		if p := new(mcp.LoggingMessageParams); json.Unmarshal(r.Params, p) == nil {
			l.log(p)
		}
	default:
		return false
	}
	return true
}
