// Package egress is a confined command's only way to the network. Call [New],
// then use the [Gate] as a round tripper, or serve it with [NewProxy].
//
// The broker decides, counts, logs and sends each request, and adds and masks secrets.
package egress

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// maxRefusals is how many different refusals a gate remembers.
const maxRefusals = 20

// Caller is a task's standing with the broker. A [*broker.Run] is one.
type Caller interface {
	Access(context.Context, checker.Request) error
	Transport() http.RoundTripper
}

// A refuser is a [Caller] that logs the refusals which the gate makes for reasons of its own.
type refuser interface {
	Refuse(context.Context, *broker.Refusal) error
}

// Options say whose requests a gate carries.
type Options struct {
	Broker *broker.Broker
	Caller Caller
	// Context is that of the call, with the classes that its task had then.
	Context checker.Context
	// Ask returns once a person has answered a parked request. Without it, such
	// a request is refused and stays in the approvals queue.
	Ask func(context.Context, *broker.Refusal) error
}

// Gate makes the requests that the broker allows. It is safe for concurrent use.
type Gate struct {
	opts    Options
	checked http.RoundTripper

	mu       sync.Mutex
	refusals []string
}

// New returns a gate.
func New(opts Options) *Gate {
	opts.Context = admitted(opts.Context)
	return &Gate{opts: opts, checked: opts.Caller.Transport()}
}

func admitted(ctx checker.Context) checker.Context {
	ctx.Admitted, ctx.Enforces = true, checker.Counters|checker.Taints
	return ctx
}

// RoundTrip makes one request, and follows no redirect. One that is not allowed
// fails with a [*broker.Refusal]. The caller closes the request's body.
func (g *Gate) RoundTrip(original *http.Request) (*http.Response, error) {
	r := original.Clone(original.Context())
	response, err := g.roundTrip(r)
	g.note(r.Context(), r.Method+" "+r.URL.Scheme+"://"+r.URL.Host+r.URL.EscapedPath(), err)
	return response, err
}

func (g *Gate) roundTrip(r *http.Request) (*http.Response, error) {
	if g.opts.Ask == nil {
		return g.checked.RoundTrip(r)
	}
	var body *recorder
	if r.Body != nil && r.Body != http.NoBody {
		body = &recorder{rest: r.Body}
		r.Body = io.NopCloser(body)
	}
	response, err := g.checked.RoundTrip(r)
	parked, ok := errors.AsType[*broker.Refusal](err)
	if !ok || parked.Approval == "" || parked.Verdict != checker.Ask {
		return response, err
	}
	if err := g.opts.Ask(r.Context(), parked); err != nil {
		return nil, err
	}
	if body != nil {
		// The broker may have read it, to show it to the person.
		r.Body = io.NopCloser(io.MultiReader(&body.seen, body.rest))
	}
	return g.checked.RoundTrip(r)
}

// recorder keeps as much of a body as a person can be asked about.
type recorder struct {
	rest io.Reader
	seen bytes.Buffer
}

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.rest.Read(p)
	if r.seen.Len() <= broker.MaxArgs {
		r.seen.Write(p[:n])
	}
	return n, err
}

// ownRefusal is one of which the broker has not heard yet.
type ownRefusal struct{ *broker.Refusal }

func (o ownRefusal) Unwrap() error { return o.Refusal }

func refuse(host, reason string) error {
	return ownRefusal{&broker.Refusal{Control: broker.Egress, Decision: checker.Decision{Entity: checker.Ref{Type: "network", ID: host}, Reason: reason}}}
}

// note keeps a refusal for the report, and sees that it is in the audit log.
func (g *Gate) note(ctx context.Context, what string, err error) {
	caller, logs := g.opts.Caller.(refuser)
	if own, ok := errors.AsType[ownRefusal](err); ok && logs {
		_ = caller.Refuse(context.WithoutCancel(ctx), own.Refusal) // it is refused either way
	}
	refusal, ok := errors.AsType[*broker.Refusal](err)
	if !ok {
		return
	}
	line := diag.Printable(fmt.Sprintf("%.200s: %v", what, refusal))
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.refusals) < maxRefusals && !slices.Contains(g.refusals, line) {
		g.refusals = append(g.refusals, line)
	}
}

// Report returns a line for each of the first refusals. A nil gate has none.
func (g *Gate) Report() string {
	if g == nil {
		return ""
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	var text strings.Builder
	for _, line := range g.refusals {
		text.WriteString("umwelt: refused " + line + "\n")
	}
	return text.String()
}

func (g *Gate) table() *checker.Table { return g.opts.Broker.Judge().Table() }
