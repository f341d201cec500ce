package preview2

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/samyfodil/wazy/component"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// request is an outgoing-request. Its parts are kept as the guest gave them.
type request struct {
	method, scheme, authority, path value
	header                          *fields
	body                            *requestBody
}

func (*request) kind() string { return "outgoing-request" }

// caseName returns the name of a case of a variant whose last case is other(string).
func caseName(v value, names string) string {
	chosen := v.(component.VariantValue)
	if other, ok := chosen.Payload.(string); ok {
		return other
	}
	return strings.Fields(names)[chosen.Disc]
}

func (r *request) methodName() string {
	return caseName(r.method, "GET HEAD POST PUT DELETE CONNECT OPTIONS TRACE PATCH")
}

// url is "" if the request names no host. The gate judges the whole, however it was put together.
func (r *request) url() string {
	scheme := "https"
	if r.scheme != nil {
		scheme = caseName(r.scheme, "http https")
	}
	authority, _ := r.authority.(string)
	if authority == "" {
		return ""
	}
	path, _ := r.path.(string)
	return scheme + "://" + authority + "/" + strings.TrimPrefix(path, "/")
}

// options is a request-options: the time-outs for connecting, for the first byte, and between bytes.
type options struct{ timeouts [3]value }

func (*options) kind() string { return "request-options" }

func (o *options) limits() (firstByte, betweenBytes time.Duration) {
	var set [3]time.Duration
	for i, limit := range o.timeouts {
		if limit != nil {
			set[i] = max(duration(limit), 1)
		}
	}
	// The broker does not tell when it has connected, so the first two are one wait.
	if set[1] == 0 {
		return 0, set[2]
	}
	return set[0] + set[1], set[2]
}

// requestBody is an outgoing-body. A request is sent once its body is whole, since a
// person who is asked about it is shown the body.
type requestBody struct {
	data []byte
	// length is the one that the header declares, or -1.
	length   int
	streamed bool
	// whole and abandoned are the two ways in which it ends.
	whole, abandoned bool
	// ended, if set, is called then.
	ended func()
}

func (*requestBody) kind() string { return "outgoing-body" }

func newBody(header *fields) *requestBody {
	b := &requestBody{length: -1}
	for _, declared := range header.get("content-length") {
		if length, err := strconv.Atoi(string(declared.([]byte))); err == nil {
			b.length = length
		}
	}
	return b
}

func (b *requestBody) Write(data []byte) (int, error) {
	size := len(b.data) + len(data)
	switch {
	case b.whole || b.abandoned:
		return 0, io.EOF
	case size > wire.MaxBody || (b.length >= 0 && size > b.length):
		b.drop()
		return 0, fmt.Errorf("the body is over its content-length, or over %d MiB", wire.MaxBody>>20)
	}
	b.data = append(b.data, data...)
	if len(b.data) == b.length {
		b.end(true)
	}
	return len(data), nil
}

// end takes the body as it stands, unless that is short of its declared length.
func (b *requestBody) end(finished bool) {
	if b.whole || b.abandoned {
		return
	}
	b.whole = finished && len(b.data) >= b.length
	b.abandoned = !b.whole
	if b.ended != nil {
		b.ended()
	}
}

func (b *requestBody) drop() { b.end(false) }

func (h *host) requestFunctions() functions {
	all := functions{
		"[constructor]outgoing-request": func(args tuple) value {
			header := args[0].(*fields)
			header.frozen = true
			return &request{method: variant(0, nil), header: header}
		},
		"[method]outgoing-request.headers": method(func(r *request, _ tuple) value { return r.header }),
		"[method]outgoing-request.body": method(func(r *request, _ tuple) value {
			if r.body != nil {
				return failed(nil)
			}
			r.body = newBody(r.header)
			return succeeded(r.body)
		}),
		"[method]outgoing-body.write": method(func(b *requestBody, _ tuple) value {
			if b.streamed {
				return failed(nil)
			}
			b.streamed = true
			return succeeded(&outputStream{to: b})
		}),
		"[static]outgoing-body.finish": method(func(b *requestBody, args tuple) value {
			if args[0] != nil && len(taken[*fields](h, args[0]).list) > 0 {
				b.drop()
				return failed(variant(internalError, "umwelt sends no trailers"))
			}
			b.end(true)
			if !b.whole {
				return failed(variant(requestBodySize, uint64(len(b.data))))
			}
			return succeeded(nil)
		}),
		"[constructor]request-options": func(tuple) value { return &options{} },
	}
	for _, part := range []struct {
		name string
		of   func(*request) *value
		// never holds what would make it reach into another part of the URL.
		never string
	}{
		{"method", func(r *request) *value { return &r.method }, ""},
		{"scheme", func(r *request) *value { return &r.scheme }, ""},
		{"authority", func(r *request) *value { return &r.authority }, `/\?#@ `},
		{"path-with-query", func(r *request) *value { return &r.path }, "# "},
	} {
		all["[method]outgoing-request."+part.name] = method(func(r *request, _ tuple) value { return *part.of(r) })
		all["[method]outgoing-request.set-"+part.name] = method(func(r *request, args tuple) value {
			text, _ := args[0].(string)
			if strings.ContainsAny(text, part.never) {
				return failed(nil)
			}
			*part.of(r) = args[0]
			return succeeded(nil)
		})
	}
	for i, name := range []string{"connect-timeout", "first-byte-timeout", "between-bytes-timeout"} {
		all["[method]request-options."+name] = method(func(o *options, _ tuple) value { return o.timeouts[i] })
		all["[method]request-options.set-"+name] = method(func(o *options, args tuple) value {
			o.timeouts[i] = args[0]
			return succeeded(nil)
		})
	}
	return all
}
