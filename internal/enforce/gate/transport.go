package gate

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// RoundTrip makes one HTTP request for the run, and follows no redirect. The
// broker decides, counts and logs it, and adds and masks secrets. One that is not
// allowed fails with a [*broker.Refusal].
func (r *Run) RoundTrip(original *http.Request) (response *http.Response, err error) {
	owner := r
	if connect, err := toolcall.ParseURL(original.Method, original.URL.String()); err == nil {
		owner = r.partOf(connect)
	}
	if _, err := r.View(); err != nil {
		return nil, err
	}
	defer r.mayHaveGained()

	// The broker reads the body of a request that it parks, to show it to the
	// person. The request that follows the answer needs those bytes again.
	var body *replayable
	if owner.CanAsk() && original.Body != nil && original.Body != http.NoBody {
		body = &replayable{rest: original.Body}
		defer func() {
			// A server may still be reading the body when its answer has begun.
			if err != nil {
				_ = original.Body.Close()
			} else {
				response.Body = closesAlso{response.Body, original.Body}
			}
		}()
	}
	err = r.gate.withApproval(original.Context(), owner.person, func() (err error) {
		request := original.Clone(original.Context())
		if body != nil {
			request.Body = body.fromStart()
		}
		response, err = owner.inward.Transport().RoundTrip(request) //nolint:bodyclose // the caller does
		return err
	})
	return response, err
}

// closesAlso is a response's body that closes the request's too.
type closesAlso struct {
	io.ReadCloser
	request io.Closer
}

func (c closesAlso) Close() error { return errors.Join(c.ReadCloser.Close(), c.request.Close()) }

// replayable keeps as much of a body as a person can be asked about.
type replayable struct {
	rest io.Reader
	seen []byte
}

func (b *replayable) fromStart() io.ReadCloser {
	return io.NopCloser(io.MultiReader(bytes.NewReader(b.seen), b))
}

func (b *replayable) Read(p []byte) (int, error) {
	n, err := b.rest.Read(p)
	if len(b.seen) <= broker.MaxArgs {
		b.seen = append(b.seen, p[:n]...)
	}
	return n, err
}
