package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// bulkSize is the size in bytes from which a value of a result goes past the SDK.
const bulkSize = 16 << 10

// A Keeper takes a large value of a result, given with its key, and returns the JSON that is to stand for it.
type Keeper func(key string, value []byte) []byte

type keeperKey struct{}

// Keeping returns a context in which the requests of this file give their large values to keep.
func Keeping(ctx context.Context, keep Keeper) context.Context {
	return context.WithValue(ctx, keeperKey{}, keep)
}

// A trimmer makes a result one that the SDK can read, and cheaply.
type trimmer struct {
	keep    Keeper
	changed bool
	// task is the id of the task that the server has started in place of a result.
	task string
}

func newTrimmer(ctx context.Context) *trimmer {
	keep, _ := ctx.Value(keeperKey{}).(Keeper)
	return &trimmer{keep: keep}
}

func (t *trimmer) tap() *tap { return &tap{edit: t.result} }

func (t *trimmer) result(text []byte) []byte {
	var result object
	t.changed = false
	if !split(text, &result) {
		return nil
	}
	var task struct {
		ID string `json:"taskId"`
	}
	if result["task"] != nil && split(result["task"], &task) {
		t.task = task.ID
	}
	t.value(result, "structuredContent")
	t.each(result, "content", t.block)
	t.each(result, "contents", t.payload)
	t.each(result, "messages", func(message object) { t.inside(message, "content", t.block) })
	if !t.changed {
		return nil
	}
	return encode(result)
}

func encode[T any](value T) []byte {
	text, _ := json.Marshal(value) // it has just been read
	return text
}

// each and inside edit the objects in a member's list, or the one that the member is.
func (t *trimmer) each(parent object, key string, edit func(object)) {
	var list []object
	if parent[key] == nil || !split(parent[key], &list) {
		return
	}
	for _, item := range list {
		if item != nil {
			edit(item)
		}
	}
	if t.changed {
		parent[key] = encode(list)
	}
}

func (t *trimmer) inside(parent object, key string, edit func(object)) {
	var inner object
	if parent[key] == nil || !split(parent[key], &inner) || inner == nil {
		return
	}
	edit(inner)
	if t.changed {
		parent[key] = encode(inner)
	}
}

func (t *trimmer) block(block object) {
	var kind string
	_ = json.Unmarshal(block["type"], &kind) // then it has none that is known
	if slices.Contains([]string{"text", "image", "audio", "resource", "resource_link"}, kind) {
		t.payload(block)
		t.inside(block, "resource", t.payload)
		return
	}
	// A later revision may add types. Nothing says what such a block holds, so it cannot be vetted.
	clear(block)
	block["type"], block["text"] = encode("text"), encode(fmt.Sprintf("[umwelt left out content of the type %.40q, which it does not know]", kind))
	t.changed = true
}

func (t *trimmer) payload(holder object) {
	for _, key := range []string{"text", "data", "blob"} {
		if value := holder[key]; len(value) > 0 && value[0] == '"' {
			t.value(holder, key)
		}
	}
}

func (t *trimmer) value(holder object, key string) {
	value := holder[key]
	if t.keep == nil || len(value) < bulkSize {
		return
	}
	if !utf8.Valid(value) {
		value = bytes.ToValidUTF8(value, []byte("\ufffd"))
	}
	// It will stand in one line. In valid JSON, a line end is only a space.
	if value[0] != '"' {
		for i, b := range value {
			if b == '\n' || b == '\r' {
				value[i] = ' '
			}
		}
	}
	holder[key], t.changed = t.keep(key, value), true
}

// ReadResource is the SDK's, through a [Keeper].
func (s *Server) ReadResource(ctx context.Context, p *mcp.ReadResourceParams) (*mcp.ReadResourceResult, error) {
	return tapped(ctx, s, newTrimmer(ctx).tap(), func(ctx context.Context) (*mcp.ReadResourceResult, error) {
		return s.Session().ReadResource(ctx, p)
	})
}

// GetPrompt is the SDK's, through a [Keeper].
func (s *Server) GetPrompt(ctx context.Context, p *mcp.GetPromptParams) (*mcp.GetPromptResult, error) {
	return tapped(ctx, s, newTrimmer(ctx).tap(), func(ctx context.Context) (*mcp.GetPromptResult, error) {
		return s.Session().GetPrompt(ctx, p)
	})
}

// The methods of tasks, which the SDK lacks.
const taskResult, taskCancel = "tasks/result", "tasks/cancel"

type taskParams struct {
	mcp.ParamsBase
	ID string `json:"taskId"`
}

// CallTool is the SDK's, through a [Keeper]. A tool that runs only as a task is waited for, so that every client can call it.
func (s *Server) CallTool(ctx context.Context, p *mcp.CallToolParams) (*mcp.CallToolResult, error) {
	session, trim := s.Session(), newTrimmer(ctx)
	first := trim.tap()
	asTask := slices.ContainsFunc(s.KnownTools().Named(p.Name), func(t *Tool) bool { return t.needsTask })
	if asTask {
		first.params = object{"task": json.RawMessage("{}")}
	}
	result, err := tapped(ctx, s, first, func(ctx context.Context) (*mcp.CallToolResult, error) { return session.CallTool(ctx, p) })
	if err != nil || !asTask || trim.task == "" {
		return result, err
	}
	task := &taskParams{ID: trim.task}
	result, err = tapped(ctx, s, trim.tap(), func(ctx context.Context) (*mcp.CallToolResult, error) {
		return mcp.CallCustomMethod[*taskParams, *mcp.CallToolResult](ctx, session, taskResult, task)
	})
	if ctx.Err() != nil {
		// To stop waiting does not stop a task.
		ctx, cancel := s.target.Quick(context.WithoutCancel(ctx))
		defer cancel()
		_, _ = mcp.CallCustomMethod[*taskParams, *mcp.ResultBase](ctx, session, taskCancel, task) // it may have ended
	}
	return result, err
}
