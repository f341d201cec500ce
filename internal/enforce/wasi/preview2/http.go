package preview2

import (
	"maps"
	"net/http"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// The places of the cases of wasi:http's error-code that are used.
const (
	connectionLimit   = 11
	requestDenied     = 15
	requestBodySize   = 17
	invalidURI        = 19
	headerSectionSize = 21
	responseTimeout   = 33
	internalError     = 38
)

// An exchange is a future-incoming-response.
type exchange struct {
	client  *wire.Client
	request wire.HTTPRequest
	body    *requestBody
	// job is set while umwelt works on it.
	job wire.Handle
	// result is set once it is known, and told once the guest has it.
	result value
	told   bool
}

// response is an incoming-response, and responseBody its incoming-body. All of it has arrived.
type (
	response struct {
		status uint32
		header *fields
		body   *responseBody
	}
	responseBody struct {
		unread   unread
		streamed bool
	}
	// trailers is a future-trailers. There never are any.
	trailers struct{ told bool }
)

func (*exchange) kind() string     { return "future-incoming-response" }
func (*response) kind() string     { return "incoming-response" }
func (*responseBody) kind() string { return "incoming-body" }
func (*trailers) kind() string     { return "future-trailers" }

func (h *host) http() map[string]functions {
	types := functions{
		"http-error-code": always(nil),

		"[method]future-incoming-response.subscribe": method(func(x *exchange, _ tuple) value { return &pollable{event: x} }),
		"[method]future-incoming-response.get":       method((*exchange).get),

		"[method]incoming-response.status":  method(func(r *response, _ tuple) value { return r.status }),
		"[method]incoming-response.headers": method(func(r *response, _ tuple) value { return r.header }),
		"[method]incoming-response.consume": method(func(r *response, _ tuple) value {
			body := r.body
			r.body = nil
			if body == nil {
				return failed(nil)
			}
			return succeeded(body)
		}),
		"[method]incoming-body.stream": method(func(b *responseBody, _ tuple) value {
			if b.streamed {
				return failed(nil)
			}
			b.streamed = true
			return succeeded(&inputStream{read: b.unread.read})
		}),
		"[static]incoming-body.finish":      func(tuple) value { return &trailers{} },
		"[method]future-trailers.subscribe": func(tuple) value { return &pollable{} },
		"[method]future-trailers.get":       method(func(t *trailers, _ tuple) value { return once(&t.told, succeeded(nil)) }),
	}
	maps.Copy(types, fieldFunctions())
	maps.Copy(types, h.requestFunctions())
	return map[string]functions{"wasi:http/types": types, "wasi:http/outgoing-handler": {"handle": method(h.handle)}}
}

// once is the answer of a future that is ready: its result, the first time.
func once(told *bool, result value) value {
	if *told {
		return failed(nil)
	}
	*told = true
	return succeeded(result)
}

func (h *host) handle(r *request, args tuple) value {
	x := &exchange{client: h.client, body: r.body}
	x.request = wire.HTTPRequest{Method: wire.Raw(r.methodName()), URL: wire.Raw(r.url()), Header: r.header.list}
	if args[0] != nil {
		x.request.FirstByte, x.request.BetweenBytes = taken[*options](h, args[0]).limits()
	}
	switch {
	case x.request.URL == "":
		return failed(variant(invalidURI, nil))
	case x.request.Size() > wire.MaxHead:
		return failed(variant(headerSectionSize, nil))
	case x.body == nil:
		x.body = &requestBody{whole: true}
	}
	// Some libraries finish even an empty body only after the response has come.
	takesNoBody := x.request.Method == http.MethodGet || x.request.Method == http.MethodHead
	if x.body.length == 0 || (takesNoBody && x.body.length < 0) {
		x.body.end(true)
	}
	if x.body.whole || x.body.abandoned {
		x.send()
	} else {
		x.body.ended = x.send
	}
	return succeeded(x)
}

func (x *exchange) send() {
	if x.body.abandoned {
		x.result = failed(variant(requestBodySize, uint64(len(x.body.data))))
		return
	}
	job, errno := x.client.FetchLater(x.request, x.body.data)
	x.job, x.body.data = job, nil
	if errno != 0 {
		x.result = failed(variant(connectionLimit, nil))
	}
}

func (x *exchange) progress() (happened bool, job wire.Handle) { return x.result != nil, x.job }
func (x *exchange) hurry()                                     { x.body.end(true) }

func (x *exchange) drop() {
	x.body.ended = nil
	if x.job != 0 {
		x.client.Cancel(x.job)
	}
	x.job, x.result = 0, failed(nil)
}

func (x *exchange) get(tuple) value {
	if x.job != 0 && len(x.client.Wait([]wire.Handle{x.job}, 0)) > 0 {
		reply, body := x.client.Take(x.job)
		x.job, x.result = 0, resultOf(reply.HTTP, body)
	}
	if x.result == nil {
		return nil
	}
	return once(&x.told, x.result)
}

func resultOf(answer wire.HTTPAnswer, body []byte) value {
	switch {
	case answer.Refused != "":
		return failed(variant(requestDenied, nil))
	case answer.TimedOut:
		return failed(variant(responseTimeout, nil))
	case answer.Error != "":
		return failed(variant(internalError, answer.Error))
	}
	return succeeded(&response{status: uint32(answer.Status), header: &fields{list: answer.Header, frozen: true}, body: &responseBody{unread: body}})
}
