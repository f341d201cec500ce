package wasi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// maxHeld bounds the bodies that are held for one guest at a time. They lie outside its memory.
const maxHeld = 4 * wire.MaxBody

var (
	errSlow     = errors.New("the server did not answer in time")
	errLongHead = fmt.Errorf("a request can be at most %d bytes, apart from its body", wire.MaxHead)
	errHeld     = fmt.Errorf("the bodies of the requests under way and of unread answers are over %d MiB", maxHeld>>20)
)

// fetch makes one request, for either preview. What it holds counts until ctx ends.
func (g *guest) fetch(ctx context.Context, asked *wire.HTTPRequest, body []byte) (wire.Reply, []byte) {
	x := &exchange{guest: g}
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	x.timer = time.AfterFunc(forever, func() { cancel(errSlow) })
	defer x.timer.Stop()
	answer, data, err := x.roundTrip(limited, asked, body)
	context.AfterFunc(ctx, func() { g.held.Add(-x.held) })
	if err == nil {
		return wire.Reply{HTTP: answer}, data
	}
	answer = wire.HTTPAnswer{Error: err.Error(), TimedOut: errors.Is(context.Cause(limited), errSlow)}
	if refusal, ok := errors.AsType[*broker.Refusal](err); ok {
		answer.Refused = string(refusal.Control)
	}
	return wire.Reply{HTTP: answer}, nil
}

const forever = time.Duration(1<<63 - 1)

// An exchange is a request and its answer. As a reader, it is the answer's body.
type exchange struct {
	guest *guest
	held  int64
	// timer ends it when the guest will wait no longer, which is set anew after each read.
	timer        *time.Timer
	betweenBytes time.Duration
	body         io.Reader
}

func (x *exchange) hold(size int) error {
	x.held += int64(size)
	if x.guest.held.Add(int64(size)) > maxHeld {
		return errHeld
	}
	return nil
}

func (x *exchange) Read(buf []byte) (int, error) {
	x.timer.Reset(x.betweenBytes)
	n, err := x.body.Read(buf)
	return n, cmp.Or(x.hold(n), err)
}

func (x *exchange) roundTrip(ctx context.Context, asked *wire.HTTPRequest, body []byte) (answer wire.HTTPAnswer, data []byte, err error) {
	// The runtime says so too, but is not believed.
	if asked.Size() > wire.MaxHead {
		return answer, nil, errLongHead
	}
	if err := x.hold(asked.Size() + len(body)); err != nil {
		return answer, nil, err
	}
	r, err := http.NewRequestWithContext(ctx, string(asked.Method), string(asked.URL), bytes.NewReader(body))
	if err != nil {
		return answer, nil, err
	}
	for _, field := range asked.Header {
		r.Header.Add(string(field.Name), string(field.Value))
	}
	r.Header.Del("Upgrade") // one call has one answer
	x.timer.Reset(cmp.Or(asked.FirstByte, forever))
	response, err := x.guest.opts.Network.RoundTrip(r)
	if err != nil {
		return answer, nil, err
	}
	defer response.Body.Close()
	answer.Status = response.StatusCode
	for _, name := range slices.Sorted(maps.Keys(response.Header)) {
		for _, value := range response.Header[name] {
			answer.Header = append(answer.Header, wire.Field{Name: wire.Raw(name), Value: wire.Raw(value)})
		}
	}
	// The answer is no use if it cannot fit the guest's memory.
	most := min(wire.MaxBody, cmp.Or(x.guest.limits.Memory.Count(), wire.MaxBody))
	x.body, x.betweenBytes = response.Body, cmp.Or(asked.BetweenBytes, forever)
	if data, err = io.ReadAll(io.LimitReader(x, most+1)); int64(len(data)) > most {
		err = fmt.Errorf("the answer's body is over %d bytes", most)
	}
	return answer, data, err
}
