package wasi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/tetratelabs/wazero/api"

	"github.com/umwelt-policy/umwelt/broker"
)

const (
	hostModule   = "umwelt"
	hostFunction = "http_request"

	// maxBody is the size of the largest body, either way, in bytes.
	maxBody = 32 << 20
	// maxRequest leaves room for such a body in base64, and for headers.
	maxRequest = maxBody/3*4 + 1<<20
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
	// Refused names the control that refused the request, if one did.
	Refused broker.Control `json:"refused,omitempty"`
}

// httpRequest is http_request(request, request_len, buffer, buffer_len) -> answer_len; see docs/wasi.md.
func (g *guest) httpRequest(_ context.Context, m api.Module, stack []uint64) {
	text, inside := m.Memory().Read(api.DecodeU32(stack[0]), api.DecodeU32(stack[1]))
	buffer, alsoInside := m.Memory().Read(api.DecodeU32(stack[2]), api.DecodeU32(stack[3]))
	if !inside || !alsoInside {
		stack[0] = api.EncodeI32(-1)
		return
	}
	if len(text) > 0 {
		a, err := g.fetch(text)
		if err != nil {
			a = answer{Error: err.Error()}
		}
		if refusal, ok := errors.AsType[*broker.Refusal](err); ok {
			a.Refused = refusal.Control
		}
		g.answer, _ = json.Marshal(a) // these types always can be
	}
	if stack[0] = uint64(len(g.answer)); len(g.answer) <= len(buffer) {
		copy(buffer, g.answer)
		g.answer = nil
	}
}

func (g *guest) fetch(text []byte) (answer, error) {
	r, err := parseRequest(g.ctx, text)
	if err != nil {
		return answer{}, err
	}
	response, err := g.opts.Network.RoundTrip(r)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	// The answer is held outside the module's memory, and is no use if it cannot fit there.
	most := min(maxBody, cmp.Or(g.limits.Memory.Count(), maxBody))
	body, err := io.ReadAll(io.LimitReader(response.Body, most+1))
	if int64(len(body)) > most {
		err = fmt.Errorf("the answer's body is over %d bytes", most)
	}
	return answer{Status: response.StatusCode, Headers: response.Header, Body: body}, err
}

func parseRequest(ctx context.Context, text []byte) (*http.Request, error) {
	if len(text) > maxRequest {
		return nil, fmt.Errorf("a request's body can be at most %d bytes", maxBody)
	}
	var asked request
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&asked); err != nil {
		return nil, fmt.Errorf(`a request is JSON with "url", and perhaps "method", "headers" (lists of strings) and "body" (base64): %w`, err)
	}
	r, err := http.NewRequestWithContext(ctx, asked.Method, asked.URL, bytes.NewReader(asked.Body))
	if err != nil {
		return nil, err
	}
	for name, values := range asked.Headers {
		for _, value := range values {
			r.Header.Add(name, value)
		}
	}
	r.Header.Del("Upgrade") // one call has one answer
	return r, nil
}
