package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/samyfodil/wazy/api"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// Preview 1 has no HTTP, so a module gets a function of umwelt's own.
const (
	hostModule   = "umwelt"
	hostFunction = "http_request"

	// maxRequest leaves room for the largest body in base64, and for the rest.
	maxRequest = wire.MaxBody/3*4 + 2*wire.MaxHead
)

type request struct {
	Method  string              `json:"method"`
	URL     string              `json:"url"`
	Headers map[string][]string `json:"headers"`
	Body    []byte              `json:"body"`
}

type answer struct {
	Status  int                 `json:"status,omitempty"`
	Headers map[string][]string `json:"headers,omitempty"`
	Body    []byte              `json:"body,omitempty"`
	Error   string              `json:"error,omitempty"`
	Refused string              `json:"refused,omitempty"`
}

// httpRequest is http_request(request, request_len, buffer, buffer_len) -> answer_len; see docs/wasi.md.
func (g *moduleGuest) httpRequest(_ context.Context, m api.Module, stack []uint64) {
	text, inside := m.Memory().Read(api.DecodeU32(stack[0]), api.DecodeU32(stack[1]))
	buffer, alsoInside := m.Memory().Read(api.DecodeU32(stack[2]), api.DecodeU32(stack[3]))
	if !inside || !alsoInside {
		stack[0] = api.EncodeI32(-1)
		return
	}
	if len(text) > 0 {
		g.answer, _ = json.Marshal(g.fetch(text)) // these types always can be
	}
	stack[0] = uint64(len(g.answer))
	if len(g.answer) <= len(buffer) {
		copy(buffer, g.answer)
		g.answer = nil
	}
}

func (g *moduleGuest) fetch(text []byte) answer {
	r, body, err := parseRequest(text)
	if err != nil {
		return answer{Error: err.Error()}
	}
	got, body := g.client.Fetch(r, body)
	a := answer{Status: got.Status, Headers: map[string][]string{}, Body: body, Error: got.Error, Refused: got.Refused}
	for _, field := range got.Header {
		a.Headers[string(field.Name)] = append(a.Headers[string(field.Name)], string(field.Value))
	}
	return a
}

func parseRequest(text []byte) (r wire.HTTPRequest, body []byte, err error) {
	tooLarge := fmt.Errorf("a request's body can be at most %d bytes, and the rest of it %d", wire.MaxBody, wire.MaxHead)
	if len(text) > maxRequest {
		return r, nil, tooLarge
	}
	var asked request
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&asked); err != nil {
		return r, nil, fmt.Errorf(`a request is JSON with "url", and perhaps "method", "headers" (lists of strings) and "body" (base64): %w`, err)
	}
	r.Method, r.URL = wire.Raw(asked.Method), wire.Raw(asked.URL)
	for name, values := range asked.Headers {
		for _, value := range values {
			r.Header = append(r.Header, wire.Field{Name: wire.Raw(name), Value: wire.Raw(value)})
		}
	}
	if r.Size() > wire.MaxHead || len(asked.Body) > wire.MaxBody {
		return r, nil, tooLarge
	}
	return r, asked.Body, nil
}
