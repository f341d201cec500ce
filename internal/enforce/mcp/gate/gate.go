// Package gate is the proxy's side of the broker: one task, a table that
// follows the files, and what a server is given and may say.
package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Options say whose task it is, and under which table.
type Options struct {
	// Source is the table at the start. Reopen, if set, returns it as the files now are.
	Source *tablecache.Source
	Reopen func() (*tablecache.Source, error)
	// State is the state folder, absolute.
	State           string
	Principal, Mode string
	// Request is the operator's own words, for `:requested`.
	Request string
}

// Gate is an open task. It is safe for concurrent use.
type Gate struct {
	Broker *broker.Broker
	Handle broker.Handle

	opts      Options
	secretive atomic.Bool

	tables sync.Mutex
	source *tablecache.Source
	digest string

	mu   sync.Mutex
	runs []*broker.Run
}

// Open opens the broker and the task.
func Open(ctx context.Context, opts Options) (*Gate, error) {
	table, root := opts.Source.Table(), opts.Source.Root()
	// The proxy filters every listing by a tool of the filesystem server's name, or withholds it.
	b, err := broker.Open(broker.Options{Table: table, Root: root, State: opts.State, Executor: "mcp", Calls: toolcall.Options{FiltersListings: true}})
	if err != nil {
		return nil, err
	}
	_, handle, err := b.OpenTask(ctx, broker.TaskSpec{Principal: opts.Principal, Mode: opts.Mode, Request: opts.Request, TTL: broker.MaxTaskTTL})
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	g := &Gate{Broker: b, Handle: handle, opts: opts, source: opts.Source, digest: table.Digest()}
	g.noteSecrets(table)
	return g, nil
}

// Close ends the task, and with it the approvals that still wait.
func (g *Gate) Close() error {
	_ = g.Broker.EndTask(context.Background(), g.Handle) // it may have been revoked
	return g.Broker.Close()
}

// update runs a step that may change the table, and hands the broker a new one.
func (g *Gate) update(step func() error) error {
	g.tables.Lock()
	defer g.tables.Unlock()
	if err := step(); err != nil {
		return fmt.Errorf("umwelt cannot use its world and policy: %w", err)
	}
	table := g.source.Table()
	if table.Digest() == g.digest {
		return nil
	}
	g.noteSecrets(table)
	err := g.Broker.Reload(table, nil)
	if err == nil {
		g.digest = table.Digest()
	}
	return err
}

func (g *Gate) reopen() error {
	if g.opts.Reopen == nil {
		return nil
	}
	source, err := g.opts.Reopen()
	if err == nil && source.Root() != g.source.Root() {
		err = errors.New("the world's root has moved; start the proxy again")
	}
	if err == nil {
		g.source = source
	}
	return err
}

// enter returns a judge that is current for the files in a folder, given by its id.
func (g *Gate) enter(folder string) (*toolcall.Judge, error) {
	err := g.update(func() error {
		_, err := g.source.Enter(folder)
		return err
	})
	return g.Broker.Judge(), err
}

// Authorize is [broker.Broker.Authorize] under a table that is current for the files that the call names.
func (g *Gate) Authorize(ctx context.Context, v *View, call broker.Call) (string, error) {
	// The broker refuses and logs arguments that do not parse.
	args, unparsed := toolcall.ParseArgs(call.Args)
	for changed := unparsed == nil; changed; {
		result := g.Broker.Judge().Decide(toolcall.Call{Context: v.In(call.Tool).context, Args: args, Cwd: call.Cwd})
		err := g.update(func() (err error) {
			changed, err = g.source.Refresh(&result)
			return err
		})
		if err != nil {
			return "", err
		}
	}
	credential, err := g.Broker.Authorize(ctx, g.Handle, call)
	return credential, v.In(call.Tool).veil(err, call)
}

// Spend is [broker.Broker.Spend]. Call end when the server has answered.
func (g *Gate) Spend(ctx context.Context, credential string, call broker.Call) (run *broker.Run, end func(), err error) {
	if run, err = g.Broker.Spend(ctx, credential, call); err != nil {
		return nil, nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.runs = append(g.runs, run)
	return run, func() {
		run.End()
		g.mu.Lock()
		defer g.mu.Unlock()
		g.runs = slices.DeleteFunc(g.runs, func(other *broker.Run) bool { return other == run })
	}, nil
}

// Declared reports whether a call was judged on an access, and so has paid for it.
func Declared(run *broker.Run, r checker.Request) bool {
	return slices.ContainsFunc(run.Accesses, func(a toolcall.Access) bool {
		return a.Request.Access == r.Access && a.Request.Type == r.Type && a.Request.ID == r.ID && !a.Request.Open
	})
}

// Access decides, counts and logs an access that is made outside any tool.
func (g *Gate) Access(ctx context.Context, r checker.Request) error {
	return g.Broker.Access(ctx, g.Handle, "", r)
}

// Refuse logs a denial that the proxy has reached without the table.
func (g *Gate) Refuse(ctx context.Context, tool, reason string) {
	_ = g.Broker.Refuse(ctx, g.Handle, tool, reason) // the caller refuses whether or not it is logged
}
