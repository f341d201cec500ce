package preview2

import (
	"errors"
	"io"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// inputStream is a file, the standard input, or the body of a response.
type inputStream struct {
	// read returns at most so many bytes, and at least one if it may wait.
	read func(most int, wait bool) ([]byte, error)
	// event is nil if reading never waits.
	event event
	ending
}

// outputStream is a file, a standard output, or the body of a request. It holds nothing back.
type outputStream struct {
	to io.Writer
	ending
}

// ending is what both kinds of stream have.
type ending struct {
	closed bool
	// release, if set, gives back what the stream is on.
	release func()
}

func (*inputStream) kind() string  { return "input-stream" }
func (*outputStream) kind() string { return "output-stream" }

func (e *ending) drop() {
	if e.release != nil {
		e.release()
	}
}

// failure is why a stream failed.
type failure struct{ err error }

func (*failure) kind() string { return "error" }

// result makes a stream's answer. Any error closes it.
func (e *ending) result(payload value, err error) value {
	const lastOperationFailed, closed = 0, 1
	e.closed = err != nil
	switch {
	case err == nil:
		return succeeded(payload)
	case errors.Is(err, io.EOF):
		return failed(variant(closed, nil))
	}
	return failed(variant(lastOperationFailed, &failure{err}))
}

func chunk(length value) int { return int(min(length.(uint64), wire.MaxChunk)) }

func (s *inputStream) take(length value, wait bool) ([]byte, error) {
	switch {
	case s.closed:
		return nil, io.EOF
	case chunk(length) == 0:
		return []byte{}, nil
	}
	return s.read(chunk(length), wait)
}

func (s *outputStream) put(data []byte) error {
	if s.closed {
		return io.EOF
	}
	if len(data) == 0 {
		return nil
	}
	_, err := s.to.Write(data)
	return err
}

func (h *host) streams() map[string]functions {
	read := func(wait bool) function {
		return method(func(s *inputStream, args tuple) value { return s.result(s.take(args[0], wait)) })
	}
	skip := func(wait bool) function {
		return method(func(s *inputStream, args tuple) value {
			data, err := s.take(args[0], wait)
			return s.result(uint64(len(data)), err)
		})
	}
	splice := func(wait bool) function {
		return method(func(s *outputStream, args tuple) value {
			from := args[0].(*inputStream)
			data, err := from.take(args[1], wait)
			if err != nil {
				return from.result(nil, err)
			}
			return s.result(uint64(len(data)), s.put(data))
		})
	}
	write := method(func(s *outputStream, args tuple) value { return s.result(nil, s.put(args[0].([]byte))) })
	flush := method(func(s *outputStream, _ tuple) value { return s.result(nil, s.put(nil)) })
	zeroes := method(func(s *outputStream, args tuple) value {
		if args[0].(uint64) > wire.MaxChunk {
			panic(errors.New("that is more than check-write allows"))
		}
		return s.result(nil, s.put(make([]byte, chunk(args[0]))))
	})
	return map[string]functions{
		"wasi:cli/stdin":  {"get-stdin": func(tuple) value { return &inputStream{read: h.stdin.read, event: h.stdin} }},
		"wasi:cli/stdout": {"get-stdout": func(tuple) value { return &outputStream{to: h.client.Output(wire.Stdout)} }},
		"wasi:cli/stderr": {"get-stderr": func(tuple) value { return &outputStream{to: h.client.Output(wire.Stderr)} }},
		"wasi:io/poll":    h.polling(),
		"wasi:io/error":   {"[method]error.to-debug-string": method(func(f *failure, _ tuple) value { return f.err.Error() })},
		"wasi:io/streams": {
			"[method]input-stream.read":          read(false),
			"[method]input-stream.blocking-read": read(true),
			"[method]input-stream.skip":          skip(false),
			"[method]input-stream.blocking-skip": skip(true),
			"[method]input-stream.subscribe":     method(func(s *inputStream, _ tuple) value { return &pollable{event: s.event} }),

			"[method]output-stream.check-write":                     method(func(s *outputStream, _ tuple) value { return s.result(uint64(wire.MaxChunk), s.put(nil)) }),
			"[method]output-stream.write":                           write,
			"[method]output-stream.blocking-write-and-flush":        write,
			"[method]output-stream.flush":                           flush,
			"[method]output-stream.blocking-flush":                  flush,
			"[method]output-stream.write-zeroes":                    zeroes,
			"[method]output-stream.blocking-write-zeroes-and-flush": zeroes,
			"[method]output-stream.splice":                          splice(false),
			"[method]output-stream.blocking-splice":                 splice(true),
			"[method]output-stream.subscribe":                       func(tuple) value { return &pollable{} },
		},
	}
}

// unread is input that has arrived.
type unread []byte

func (u *unread) read(most int, _ bool) ([]byte, error) {
	if len(*u) == 0 {
		return nil, io.EOF
	}
	data := (*u)[:min(most, len(*u))]
	*u = (*u)[len(data):]
	return data, nil
}

// standardInput is read only when the guest asks, and never further than it asks, unless it polls.
type standardInput struct {
	client *wire.Client
	job    wire.Handle
	unread unread
	err    error
}

// pollAhead is how much is read to learn whether there is input.
const pollAhead = 64 << 10

func (s *standardInput) progress() (happened bool, job wire.Handle) { return s.ask(pollAhead) }
func (s *standardInput) hurry()                                     {}

func (s *standardInput) ask(most int) (happened bool, job wire.Handle) {
	if len(s.unread) > 0 || s.err != nil {
		return true, 0
	}
	if s.job == 0 {
		job, errno := s.client.ReadLater(most)
		s.job = job
		if errno != 0 {
			s.err = errno
		}
	}
	return s.err != nil, s.job
}

func (s *standardInput) read(most int, wait bool) ([]byte, error) {
	happened, job := s.ask(most)
	if !happened {
		if !wait && len(s.client.Wait([]wire.Handle{job}, 0)) == 0 {
			return []byte{}, nil
		}
		reply, data := s.client.Take(job)
		s.job, s.unread, s.err = 0, data, wire.InputError(reply, data)
	}
	if len(s.unread) == 0 {
		return nil, s.err
	}
	return s.unread.read(most, wait)
}
