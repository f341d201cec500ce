// Package wasi runs a WebAssembly guest, a WASI preview 1 module or a WASI 0.2
// component, so that the world is all that it can reach. Call [Load] and
// [Binary.Start], then [Runtime.Compile] and [Runtime.Run], or else [Runtime.Describe].
//
// The guest's code runs in a process of its own (package engine), which can open
// nothing. It asks this one for each operation (package wire), in the same words for
// both previews. The guest's root folder is the world: a path is a file's id. Each
// operation is put to the table, and then made through an [os.Root].
package wasi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samyfodil/wazy/sys"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/caps"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
)

// The statuses of a guest that did not exit by itself, as a shell would give them for a process.
const (
	statusTimedOut = 124
	statusTrapped  = 134
	statusKilled   = 137
	statusNoReader = 141
)

// grace is how long the work for a guest that has been stopped gets to end. A
// write to an output that nobody reads never does, and can do nothing more.
const grace = 200 * time.Millisecond

// Options say what a guest is run with.
type Options struct {
	// Run is the call that the guest is, which judges all that it does.
	Run *gate.Run
	// Network makes the guest's HTTP requests.
	Network http.RoundTripper

	Argv []string
	// Dir is the working folder on the host. Outside the world, the root stands for it.
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Result is how a guest ended.
type Result struct {
	// Status is the exit status, as a shell gives it. A function's error gives 1.
	Status int
	// Value is what the chosen function returned, if anything; see [Runtime.Choose].
	Value []byte
	// Failure says why the guest trapped, or why its runtime ended. It is fit to print.
	Failure string
	// Exceeded is the cap that ended the guest, if it is set.
	Exceeded caps.Cap
}

// exceeded is the cause with which a cap stops a guest.
type exceeded struct{ caps.Cap }

func (e exceeded) Error() string { return "it passed its " + e.Name }

// A guest is one run of a binary, as the gate's side has it.
type guest struct {
	ctx    context.Context
	stop   context.CancelCauseFunc
	opts   *Options
	rules  *rules
	files  *fileSystem
	limits caps.Caps
	// first is the view that the guest starts with.
	first *gate.View
	reach reach

	// open and jobs are what its handles stand for, and last is the newest.
	open map[wire.Handle]sys.File
	jobs map[wire.Handle]*job
	last wire.Handle
	// scratch holds the data of the latest request or reply, if that is no more than a chunk.
	scratch []byte
	// finished is signalled when a job is done, and fetching counts the HTTP requests under way.
	finished chan struct{}
	fetching sync.WaitGroup
	// held is how many bytes of bodies the jobs hold, and reading is set while one reads the input.
	held    atomic.Int64
	reading atomic.Bool
}

// reach says what a binary imports a way to. It gets nothing else, even if it takes its runtime over.
type reach struct{ files, variables, network bool }

func reachOf(world *wire.World) reach {
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(world.Imports, func(item wire.Import) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(item.Name, prefix) })
		})
	}
	return reach{
		files:     has("wasi:filesystem/preopens@", preview1+"path_", preview1+"fd_"),
		variables: has("wasi:cli/environment@", preview1+"environ_"),
		network:   has("wasi:http/outgoing-handler@", httpFunction),
	}
}

func (r *Runtime) newGuest(ctx context.Context, opts *Options) (*guest, error) {
	g := &guest{opts: opts, reach: reachOf(r.World), open: map[wire.Handle]sys.File{}, jobs: map[wire.Handle]*job{}, finished: make(chan struct{}, 1)}
	g.scratch = make([]byte, wire.MaxChunk)
	g.ctx, g.stop = context.WithCancelCause(ctx)
	g.rules = &rules{g.ctx, opts.Run}
	g.files = &fileSystem{rules: g.rules, linked: map[inode]bool{}}
	var err error
	if g.first, err = opts.Run.View(); err == nil {
		// Caps are set once, so those that a taint could bring in hold from the start.
		g.limits, err = caps.For(g.first.Table(), g.first.Context, g.first.Tainted().Context)
	}
	if err != nil {
		g.stop(err)
		return nil, err
	}
	return g, nil
}

// Run runs the guest to its end, which is also the runtime's. If ctx ends, the guest is killed.
func (r *Runtime) Run(ctx context.Context, opts Options) (Result, error) {
	g, err := r.newGuest(ctx, &opts)
	if err != nil {
		return Result{}, err
	}
	defer g.fetching.Wait()
	defer g.stop(nil)
	start := &wire.Start{
		Argv: wire.Convert[wire.Raw](opts.Argv), Env: wire.Convert[wire.Raw](g.environment()), Dir: wire.Raw(g.folder()),
		Memory: g.limits.Memory.Count(), CPUTime: g.limits.CPUTime.Duration(),
	}
	// This is the one cap that does not rest on the runtime.
	wall := g.limits.WallTime
	if wall.Set() {
		defer time.AfterFunc(wall.Duration(), func() { g.stop(exceeded{wall}) }).Stop()
	}
	done := make(chan Result, 1)
	go func() { done <- r.serve(g, start) }()
	select {
	case result := <-done:
		if g.ctx.Err() == nil {
			return result, nil
		}
	case <-g.ctx.Done():
		r.kill()
		select {
		case <-done:
		case <-time.After(grace):
		}
	}
	cause := context.Cause(g.ctx)
	if over, ok := errors.AsType[exceeded](cause); ok {
		return Result{Status: statusTimedOut, Exceeded: over.Cap}, nil
	}
	return Result{Status: statusKilled}, nil
}

// result believes the runtime, which can say no more than the guest could bring about.
func (g *guest) result(end *wire.End, value []byte) Result {
	for _, c := range []caps.Cap{g.limits.Memory, g.limits.CPUTime} {
		if c.Name == end.Exceeded && c.Set() {
			return Result{Status: statusKilled, Exceeded: c}
		}
	}
	switch {
	case end.Exceeded != "":
		return Result{Status: statusKilled, Failure: errTooMuchMemory.Error()}
	case end.Trap != "":
		return Result{Status: statusTrapped, Failure: diag.Printable(end.Trap)}
	}
	// A status has eight bits, and a failure must not wrap round to zero.
	return Result{Status: int(min(uint(end.Status), 255)), Value: value}
}

var errTooMuchMemory = fmt.Errorf("it needs over %d GiB of memory", wire.MaxMemory>>30)

// folder returns the id of the working folder.
func (g *guest) folder() string {
	id, _ := g.rules.judge().ID(g.opts.Dir)
	return cmp.Or(id, "/")
}

// environment returns the guest's variables, sorted.
func (g *guest) environment() []string {
	if !g.reach.variables {
		return nil
	}
	env := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		// A guest has no use for the host's proxy, whose URL may hold a password.
		if name != "" && !outbound.IsProxyVariable(name) && g.rules.run.Variable(g.ctx, name) {
			env[name] = value
		}
	}
	// Preview 1 has no working folder; a guest's library takes it from here.
	delete(env, "PWD")
	if g.folder() != "/" {
		env["PWD"] = g.folder()
	}
	for _, pair := range egress.Placeholders(g.first) {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs
}
