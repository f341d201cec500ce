package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	fastjson "github.com/segmentio/encoding/json"

	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/frames"
)

// A tap gives one request the text of its result before the SDK reads that. The SDK's types
// round numbers, drop what they do not know, and cannot tell an empty cursor from none.
// It travels in the request's context.
type tap struct {
	// params are added to the request's.
	params object
	// known is an earlier result. If it comes again it is not read, and the request fails with errKnown.
	known []byte
	// edit may keep a result, and returns another for the SDK to read, or nil.
	edit func(result []byte) []byte

	// mu is held while a result is looked at.
	mu            sync.Mutex
	isKnown, over bool
}

type object = map[string]json.RawMessage

var errKnown = errors.New("the result is the one that was known")

type tapKey struct{}

func tapOf(ctx context.Context) *tap {
	t, _ := ctx.Value(tapKey{}).(*tap)
	return t
}

// tapped makes a request through a tap, which sees nothing once that has returned.
func tapped[R any](ctx context.Context, s *Server, t *tap, send func(context.Context) (R, error)) (R, error) {
	defer s.taps.forget(t)
	return send(context.WithValue(ctx, tapKey{}, t))
}

// tapping is the sending middleware that taps need.
func tapping(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		t := tapOf(ctx)
		if t == nil {
			return next(ctx, method, req)
		}
		if session, ok := req.GetSession().(*mcp.ClientSession); ok && t.params != nil {
			req = &mcp.ClientRequest[*extended]{Session: session, Params: &extended{req.GetParams(), t.params}}
		}
		result, err := next(ctx, method, req)
		t.mu.Lock()
		defer t.mu.Unlock()
		if err == nil && t.isKnown {
			return nil, errKnown
		}
		return result, err
	}
}

// extended are a request's parameters, with more than the SDK has.
type extended struct {
	mcp.Params
	more object
}

func (e *extended) MarshalJSON() ([]byte, error) {
	all := object{}
	text, err := json.Marshal(e.Params)
	if err == nil {
		err = json.Unmarshal(text, &all)
	}
	if err != nil {
		return nil, err
	}
	for name, value := range e.more {
		all[name] = value
	}
	return json.Marshal(all)
}

// maxBrackets is how deeply a text could nest and still be safe to read by recursion.
const maxBrackets = 100_000

// split reads JSON into a value whose raw members are parts of the text, and not copies.
func split[T any](text []byte, into *T) bool {
	// Counting is quick, and only the standard library's reader bounds the depth.
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets && !json.Valid(text) {
		return false
	}
	rest, err := fastjson.Parse(text, into, fastjson.DontCopyRawMessage|fastjson.DontMatchCaseInsensitiveStructFields)
	return err == nil && len(bytes.TrimSpace(rest)) == 0
}

// An answer is a message that has a result.
type answer struct {
	ID     json.RawMessage `json:"id"`
	Method json.RawMessage `json:"method"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
}

func readAnswer(message []byte) (a answer, ok bool) {
	ok = split(message, &a)
	return a, ok && a.ID != nil && a.Result != nil && a.Method == nil && (a.Error == nil || string(a.Error) == "null")
}

func (a answer) with(result []byte) []byte {
	return slices.Concat([]byte(`{"jsonrpc":"2.0","id":`), a.ID, []byte(`,"result":`), result, []byte("}"))
}

// knownIn finds the known result in a message by comparing bytes, which is far cheaper than to read it.
func (t *tap) knownIn(message []byte) (answer, bool) {
	const name, stub = `"result":`, "{}"
	at := bytes.Index(message, []byte(name))
	if at < 0 || t.known == nil {
		return answer{}, false
	}
	rest, found := bytes.CutPrefix(bytes.TrimLeft(message[at+len(name):], " "), t.known)
	// What was found must be the message's own result, so only the envelope may be left.
	const maxEnvelope = 200
	if !found || at+len(rest) > maxEnvelope {
		return answer{}, false
	}
	envelope := slices.Concat(message[:at], []byte(name+stub), rest)
	// An escape could spell a second result.
	isOnlyResult := bytes.Count(envelope, []byte(`"result"`)) == 1 && !bytes.Contains(envelope, []byte(`\`))
	a, ok := readAnswer(envelope)
	return a, ok && isOnlyResult && string(a.Result) == stub
}

// see returns the message that the SDK is to read for an answer.
func (t *tap) see(message []byte, a answer, isKnown bool) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Nobody waits for it any longer, or it has been compared.
	t.isKnown = isKnown
	if t.over || isKnown {
		return a.with([]byte("{}"))
	}
	if result := t.edit(frames.Own(a.Result)); result != nil {
		return a.with(result)
	}
	return message
}

// rewrite is for a message from a stream that is the tap's own.
func (t *tap) rewrite(message []byte) []byte {
	if a, ok := t.knownIn(message); ok {
		return t.see(message, a, true)
	}
	if a, ok := readAnswer(message); ok {
		return t.see(message, a, false)
	}
	return message
}

// taps are those that wait for an answer on a stream that all share, by the JSON of their ids.
type taps struct {
	mu      sync.Mutex
	waiting map[string]*tap
}

func (all *taps) sending(ctx context.Context, r *jsonrpc.Request) {
	// The SDK numbers its calls.
	id, isNumber := r.ID.Raw().(int64)
	if t := tapOf(ctx); t != nil && isNumber {
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.waiting == nil {
			all.waiting = map[string]*tap{}
		}
		all.waiting[strconv.FormatInt(id, 10)] = t
	}
}

func (all *taps) forget(t *tap) {
	t.mu.Lock()
	t.over = true
	t.mu.Unlock()
	all.mu.Lock()
	defer all.mu.Unlock()
	for id, other := range all.waiting {
		if other == t {
			delete(all.waiting, id)
		}
	}
}

func (all *taps) rewrite(message []byte) []byte {
	t, a, isKnown := all.take(message)
	if t == nil {
		return message
	}
	return t.see(message, a, isKnown)
}

// take returns the tap that a message answers, if any. It is good for one answer.
func (all *taps) take(message []byte) (_ *tap, _ answer, isKnown bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for id, t := range all.waiting {
		if a, ok := t.knownIn(message); ok && string(a.ID) == id {
			delete(all.waiting, id)
			return t, a, true
		}
	}
	a, ok := readAnswer(message)
	if !ok {
		return nil, a, false
	}
	defer delete(all.waiting, string(a.ID))
	return all.waiting[string(a.ID)], a, false
}
