package broker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
)

// Transport returns a round tripper that makes each request an access of the
// running call, as [Run.Access] does. A client sends each redirect through it
// again, so each is a new access. It adds the secrets that are for the request's
// host and granted, and scrubs secrets from the answer as it streams. A request
// that is not allowed fails with a [*Refusal], as does one whose host has only
// private addresses that no rule names.
func (r *Run) Transport() http.RoundTripper { return &transport{r.broker, r} }

// Client returns a client on [Run.Transport].
func (r *Run) Client() *http.Client { return &http.Client{Transport: r.Transport()} }

type transport struct {
	broker *Broker
	run    *Run
}

// clearance is the leave to send one request.
type clearance struct {
	*watch
	way way
	// secrets says that the host is one that may know a secret.
	secrets bool
}

func (t *transport) RoundTrip(original *http.Request) (*http.Response, error) {
	// Secrets go into a copy, which the client neither sees nor redirects.
	out := original.Clone(original.Context())
	c, err := t.clear(out)
	if err != nil {
		if out.Body != nil {
			_ = out.Body.Close() // nothing was sent
		}
		return nil, err
	}
	w, scrubber := c.watch, t.broker.Scrubber().secrets
	if c.secrets {
		secret.Plain(out)
	}
	response, err := t.broker.pool.Send(out.WithContext(w.ctx), c.way.Route)
	if err == nil {
		response.Request = original
		err = scrubber.Response(response, c.secrets)
	}
	if err != nil {
		defer w.stop()
		if ended, ok := errors.AsType[*Refusal](context.Cause(w.ctx)); ok {
			return nil, ended
		}
		return nil, scrubber.Error(err)
	}
	body := &watchedBody{response.Body, w}
	if upgraded, ok := response.Body.(io.Writer); ok {
		// The context no longer governs a connection that has switched protocols.
		context.AfterFunc(w.ctx, func() { _ = body.ReadCloser.Close() })
		response.Body = struct {
			io.ReadCloser
			io.Writer
		}{body, upgraded}
	} else {
		response.Body = body
	}
	return response, nil
}

// clear decides a request, finds its addresses and adds its secrets.
func (t *transport) clear(out *http.Request) (c clearance, err error) {
	ctx, b := out.Context(), t.broker
	q, err := t.run.question()
	if err != nil {
		return c, err
	}
	connect, err := outbound.Pin(out)
	if err != nil {
		return c, b.turnDown(ctx, q, refuseHost(cmp.Or(connect.ID, out.URL.Hostname()), err.Error()))
	}
	q.requests = []checker.Request{connect}
	if p := b.policy.Load(); p != nil && out.Header.Get("Upgrade") != "" && p.conditional(q) {
		return c, b.turnDown(ctx, q, refuseHost(connect.ID, "a WebSocket needs a grant of the host that has no condition on method or path"))
	}
	var added []secret.Secret
	for _, s := range b.granted(q, checker.Ask, func(s secret.Secret) bool {
		c.secrets = c.secrets || s.KnownTo(connect.ID)
		return s.For(&connect)
	}) {
		if !slices.ContainsFunc(added, s.Clashes) {
			added, q.requests = append(added, s), append(q.requests, useOf(s))
		}
	}
	q.shown = func() (Call, error) { return shownRequest(q.call.Context.Tool, out) }

	w, err := b.watch(ctx, q.lineage, false)
	if err != nil {
		return c, refusal(err)
	}
	defer func() {
		if err != nil {
			w.stop()
		}
	}()
	c.watch = w
	release := context.AfterFunc(q.within.Context(), func() { w.cancel(context.Cause(q.within.Context())) })
	context.AfterFunc(w.ctx, func() { release() })
	checked := time.Now()
	r, err := b.access(ctx, q)
	if err == nil {
		c.way, err = b.findWay(ctx, q, r)
	}
	if err == nil {
		err = b.addSecrets(out, added)
	}
	if err == nil {
		err = b.mayStart(w, checked)
	}
	return c, err
}

// conditional says whether any table's answer on a connection hangs on its method
// or path. After a switch of protocols, neither is judged again.
func (p *policy) conditional(q *question) bool {
	for _, v := range p.intersect(q, *q.lineage.taints.Load()).answers {
		connect := v.accesses[0].Request
		whole := connect
		whole.Method, whole.Path = "", ""
		if low, _ := v.judge.Table().Bounds(&whole); low < v.judge.Table().Check(&connect).Verdict {
			return true
		}
	}
	return false
}

// shownRequest reads the body of a request that needs a person, so that the
// approval is of these very bytes.
func shownRequest(tool string, r *http.Request) (Call, error) {
	shown := struct {
		Method string `json:"method"`
		URL    string `json:"url"`
		Body   string `json:"body,omitempty"`
		Binary []byte `json:"body_base64,omitempty"`
	}{Method: r.Method, URL: r.URL.Redacted()}
	if r.Body != nil && r.Body != http.NoBody {
		body, err := io.ReadAll(io.LimitReader(r.Body, MaxArgs+1))
		if err = errors.Join(err, r.Body.Close()); err != nil {
			return Call{}, err
		}
		if len(body) > MaxArgs {
			return Call{}, fmt.Errorf("a request that needs approval can carry at most %d bytes", MaxArgs)
		}
		r.Body, r.GetBody = io.NopCloser(bytes.NewReader(body)), nil
		shown.Binary = body
		if utf8.Valid(body) {
			shown.Body, shown.Binary = string(body), nil
		}
	}
	args, err := json.Marshal(shown)
	return Call{Tool: tool, Args: args}, err
}

// watchedBody keeps a request cancellable until its answer has been read.
type watchedBody struct {
	io.ReadCloser
	watch *watch
}

func (b *watchedBody) Close() error {
	defer b.watch.stop()
	return b.ReadCloser.Close()
}
