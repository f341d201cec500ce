package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/caps"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Sandbox returns the options that confine a server under the task, less its
// command and streams.
func (g *Gate) Sandbox(ctx context.Context) (opts sandbox.Options, err error) {
	v, err := g.Look(ctx)
	if err != nil {
		return opts, err
	}
	opts = sandbox.Options{
		Judge: g.Broker.Judge(), Context: checker.Context{Principal: g.opts.Principal, Mode: g.opts.Mode}, State: g.opts.State, Trusted: true,
		Task: sandbox.Task{Current: g.enter, Classes: v.context.Task, Secrets: egress.Placeholders(v.Table(), v.context), Meter: g.meter},
	}
	if !egress.Possible(v.Table(), v.context) {
		return opts, nil
	}
	way := egress.New(egress.Options{Broker: g.Broker, Caller: caller{g}, Context: v.context})
	proxy, err := egress.NewProxy(way)
	if err != nil {
		return opts, err
	}
	opts.Network = &sandbox.Network{Serve: proxy.Serve, CA: proxy.CA()}
	return opts, nil
}

// Unconfined refuses to run a server without a sandbox if a cap applies that only a sandbox enforces.
func (g *Gate) Unconfined() error {
	set, err := caps.For(g.Broker.Judge().Table(), checker.Context{Principal: g.opts.Principal, Mode: g.opts.Mode})
	if list := set.List(); len(list) > 0 {
		c := list[0]
		return fmt.Errorf("the %s of %s (%s) holds for the server only with --sandbox; add that, or give the cap a mode that the server is not in", c.Name, c.Text, c.Source)
	}
	return err
}

// Renew brings a sandbox up to date with the table, the task's classes, and the
// accesses on which the calls now running, but one, were let through.
func (g *Gate) Renew(box *sandbox.Process, except *broker.Run) error {
	v, err := g.Look(context.Background())
	if err != nil {
		return err
	}
	var accesses []checker.Request
	g.mu.Lock()
	for _, run := range g.runs {
		for i := 0; i < len(run.Accesses) && run != except; i++ {
			accesses = append(accesses, run.Accesses[i].Request)
		}
	}
	g.mu.Unlock()
	return box.Renew(g.Broker.Judge(), v.context.Task, accesses)
}

// declaring returns a call that is now running and was judged on an access, or nil.
func (g *Gate) declaring(r checker.Request) *broker.Run {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, run := range g.runs {
		if Declared(run, r) {
			return run
		}
	}
	return nil
}

// meter records what a confined server does beyond what its calls declared.
func (g *Gate) meter(r checker.Request) error {
	if g.declaring(r) != nil {
		return nil
	}
	err := g.Access(context.Background(), r)
	if refusal, ok := errors.AsType[*broker.Refusal](err); ok && refusal.Verdict == checker.Ask {
		return fmt.Errorf("%w: %s", sandbox.ErrAsk, refusal.Reason)
	}
	return err
}

// caller makes a confined server's connection part of the call that declared
// it, which has been approved and counted, and otherwise an access of the task.
type caller struct{ gate *Gate }

func (c caller) Access(ctx context.Context, r checker.Request) error {
	if run := c.gate.declaring(r); run != nil {
		return run.Access(ctx, r)
	}
	return c.gate.Access(ctx, r)
}

func (c caller) Transport() http.RoundTripper { return c }

func (c caller) RoundTrip(r *http.Request) (*http.Response, error) {
	if connect, err := toolcall.ParseURL(r.Method, r.URL.String()); err == nil {
		if run := c.gate.declaring(connect); run != nil {
			return run.Transport().RoundTrip(r)
		}
	}
	return c.gate.Broker.Transport(c.gate.Handle, "").RoundTrip(r)
}
