package mcpproxy

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/fsserver"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/scrub"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// pageSize is how many items one page of a list holds.
const pageSize = 1000

// A list of tools that is longer than shortList bytes is good for the calls of longListLasts, so that
// a call's cost does not grow with the list. The client is never shown a list that was not checked.
const (
	shortList     = 32 << 10
	longListLasts = time.Second
)

// page cuts a page out of a list. The cursors are the proxy's own, since a server's can name what is hidden.
func page[T any](items []*T, cursor string) (_ []*T, next string, err error) {
	start := 0
	if cursor != "" {
		if start, err = strconv.Atoi(cursor); err != nil || start < 0 {
			return nil, "", invalid("the cursor is not valid")
		}
	}
	items = items[min(start, len(items)):]
	if len(items) > pageSize {
		items, next = items[:pageSize], strconv.Itoa(start+pageSize)
	}
	return append([]*T{}, items...), next, nil
}

// fetchTools asks the server for its tools.
func (l *link) fetchTools(ctx context.Context) (tools *upstream.ToolList, err error) {
	asked := time.Now()
	if l.offers.Tools != nil {
		if tools, err = l.up.Tools(ctx); err != nil {
			return nil, err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tools, l.asked = tools, asked
	return tools, nil
}

// pinOf returns the digest that the world holds for a tool, or "".
func pinOf(v *gate.View, name string) string {
	if e, ok := v.Table().Entity("tool", name); ok {
		pin, _ := e.Attribute("digest")
		return pin
	}
	return ""
}

// exists says whether the client may know of the server's tools with a name. There may be two, and both must match.
func (l *link) exists(v *gate.View, tools *upstream.ToolList, name string) bool {
	pin := pinOf(v, name)
	if pin != "" && slices.ContainsFunc(tools.Named(name), func(t *upstream.Tool) bool { return t.Digest != pin }) {
		if _, known := l.broken.LoadOrStore([2]string{name, pin}, true); !known {
			l.warn("the tool %q has changed since it was pinned, so it is hidden; review it with `umwelt mcp pin`", name)
		}
	}
	_, broken := l.broken.Load([2]string{name, pin})
	return (!broken || l.gate.Observes()) && tools.Named(name) != nil && hasTool(v, name)
}

// existing returns those of a server's tools that the client may know of.
func (l *link) existing(v *gate.View, tools *upstream.ToolList) (kept []*mcp.Tool) {
	for _, t := range tools.All() {
		if l.exists(v, tools, t.Name) {
			kept = append(kept, &t.Tool)
		}
	}
	return kept
}

func names(tools []*mcp.Tool) []string {
	list := make([]string, len(tools))
	for i, t := range tools {
		list[i] = t.Name
	}
	return list
}

func (l *link) listTools(ctx context.Context, v *gate.View, cursor string) (mcp.Result, error) {
	all, err := l.fetchTools(ctx)
	if err != nil {
		return nil, err
	}
	tools := l.existing(v, all)
	l.mu.Lock()
	l.shown = names(tools)
	l.mu.Unlock()
	result := &mcp.ListToolsResult{}
	if result.Tools, result.NextCursor, err = page(tools, cursor); err != nil {
		return nil, err
	}
	return scrub.Message(l.gate, result)
}

// announce tells the client if a taint or a new table has changed what it would be listed.
func (l *link) announce(v *gate.View) {
	l.mu.Lock()
	tools, was := l.tools, l.stamp
	l.stamp = v.Stamp()
	l.mu.Unlock()
	if was == "" || was == v.Stamp() {
		return
	}
	l.announceTools(l.existing(v, tools))
	if l.offers.Resources != nil && l.offers.Resources.ListChanged {
		l.resourcesChanged(l.ctx, nil)
	}
	if l.offers.Prompts != nil && l.offers.Prompts.ListChanged {
		l.promptsChanged(l.ctx, nil)
	}
}

func (l *link) announceTools(existing []*mcp.Tool) {
	l.mu.Lock()
	changed := l.shown != nil && !slices.Equal(l.shown, names(existing))
	if changed {
		l.shown = names(existing)
	}
	l.mu.Unlock()
	if changed {
		l.sayToolsChanged()
	}
}

// findTool fails in one way for every tool that does not exist, whatever the reason.
func (l *link) findTool(ctx context.Context, v *gate.View, name string, sent json.RawMessage) error {
	l.mu.Lock()
	before, isRecent := l.tools, time.Since(l.asked) < longListLasts && l.asked.After(l.changed)
	l.mu.Unlock()
	// A server need not say that it has changed a tool, so it is asked before a pinned one is called.
	isFresh := before.Size() > shortList && isRecent
	if (pinOf(v, name) == "" || isFresh) && l.exists(v, before, name) {
		return nil
	}
	tools, err := l.fetchTools(ctx)
	if err != nil {
		return err
	}
	// The other tools need a look only if the list has changed.
	if tools != before {
		l.announceTools(l.existing(v, tools))
	}
	reason := "the server has no such tool"
	switch {
	case l.exists(v, tools, name):
		return nil
	case !hasTool(v, name):
		reason = "the tool is not in the world, or is never allowed"
	case tools.Named(name) != nil:
		reason = "the tool has changed since it was pinned"
	}
	l.gate.Refuse(ctx, l.asSent(name, sent), reason)
	return invalid("unknown tool %q", name)
}

func (l *link) callTool(c *caller, v *gate.View, p *mcp.CallToolParamsRaw) (mcp.Result, error) {
	// A client may order its keys anew when it retries.
	var args any
	decoder := json.NewDecoder(strings.NewReader(string(p.Arguments)))
	decoder.UseNumber()
	if decoder.Decode(&args) != nil {
		args = nil
	}
	return l.fly(c, requestText("tool", p.Name, args), retry{p.RequestState, p.InputResponses},
		func(f *flight) (mcp.Result, error) {
			result, err := l.run(f, v, p.Name, p.Arguments)
			if err != nil && upstream.Answered(err) == nil {
				l.suspect(err)
				return failure(l.explain(err).Message), nil
			}
			return result, err
		},
		func(inputs mcp.InputRequestMap, state string) mcp.Result {
			return &mcp.CallToolResult{InputRequests: inputs, RequestState: state}
		})
}

// failure is an error that the model sees.
func failure(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// asSent describes, for the log, a call that is turned down before it is judged.
func (l *link) asSent(tool string, sent json.RawMessage) toolcall.Call {
	args, _ := gate.ParseArgs(sent) // what cannot be read cannot be masked, so it is left out
	return toolcall.Call{Context: l.gate.Who(tool), Args: args, Cwd: l.dir}
}

// begin puts a call to the gate, and returns the arguments that the server is to get.
func (l *link) begin(f *flight, v *gate.View, name string, sent json.RawMessage) (run *gate.Run, call toolcall.Call, args json.RawMessage, err error) {
	if err = l.findTool(f.ctx, v, name, sent); err == nil {
		f.current().turn.await(f.ctx)
		args, err = l.arguments(f.ctx, name, sent)
	}
	if err != nil {
		return nil, call, nil, err
	}
	call = toolcall.Call{Context: l.gate.Who(name), Cwd: l.dir}
	// Only a proxy that observes gets this far with such a tool, and the log says what would have happened.
	if _, broken := l.broken.Load([2]string{name, pinOf(v, name)}); broken {
		call.Ceiling = &checker.Decision{Entity: checker.Ref{Type: "tool", ID: name}, Cause: checker.Absent, Reason: "the tool has changed since it was pinned"}
	}
	if l.target.IsComponent {
		call.Context.Task = append(call.Context.Task, checker.Confined)
	}
	if call.Args, err = gate.ParseArgs(args); err != nil {
		return nil, call, nil, l.gate.Fail(f.ctx, call.Context, err)
	}
	// A hook has seen the arguments as they were sent. If those do not parse, they stood for none.
	asSent, _ := gate.ParseArgs(sent)
	isTool := func(hooked string) bool { return hooked == name || harness.MaySpell(hooked, name) }
	proxied := &gate.Proxied{IsTool: isTool, Args: asSent, Started: l.started}
	run, err = l.gate.Begin(f.ctx, gate.Call{Call: call, Asking: gate.Park, Person: l.person(f), Proxied: proxied})
	return run, call, args, withoutHiddenName(v.In(name), err, args)
}

// run takes one call through the gate to the server.
func (l *link) run(f *flight, v *gate.View, name string, sent json.RawMessage) (_ *mcp.CallToolResult, err error) {
	came := time.Now()
	run, call, args, err := l.begin(f, v, name, sent)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, run.End()) }()
	// The call has waited, most likely for a person, and they approved the tool as it was pinned.
	if time.Since(came) >= longListLasts {
		if err := l.findTool(f.ctx, v, name, sent); err != nil {
			return nil, err
		}
	}
	var raw *mcp.CallToolResult
	ctx := run.Context()
	// A listing is read here, to be written anew.
	if !fsserver.Lists(name) {
		ctx = l.keeping(ctx, f)
	}
	err = l.up.Attend(run, func() (err error) {
		raw, err = forward(ctx, l, f, func(ctx context.Context, meta mcp.Meta) (*mcp.CallToolResult, error) {
			if l.target.IsComponent {
				return l.target.Toolbox.Call(ctx, run, name, args), nil
			}
			return l.up.CallTool(ctx, &mcp.CallToolParams{Meta: meta, Name: name, Arguments: args})
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	// The view matters again only if the call may have tainted the task, or its result names something.
	isConfined := l.target.Sandbox || l.target.IsComponent
	if isConfined || len(run.Gained()) > 0 || fsserver.Lists(name) || slices.ContainsFunc(raw.Content, namesResource) {
		if v, err = l.look(f.ctx); err != nil {
			return nil, err
		}
		defer l.announce(v)
	}
	result := &mcp.CallToolResult{IsError: raw.IsError, StructuredContent: raw.StructuredContent}
	var withheld bool
	result.Content, withheld = l.vetContent(f.ctx, v.In(name), run, raw.Content)
	if withheld && result.StructuredContent != nil {
		// It may repeat what was withheld, and only an error may go without it.
		result.StructuredContent, result.IsError = nil, true
	}
	if fsserver.Lists(name) {
		if result, err = l.filterListing(v.In(name), run, call, result); err != nil {
			return nil, err
		}
	}
	return scrub.Message(l.gate, result)
}
