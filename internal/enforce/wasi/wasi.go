// Package wasi runs a WASI preview 1 module so that the world is all that it can
// reach. Call [Load], then [Module.Run] or [Module.Describe].
//
// The module's root folder is the world: a path is a file's id. Each operation
// is put to the table, and then made through an [os.Root].
package wasi

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/experimental/sysfs"
	"github.com/tetratelabs/wazero/sys"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/caps"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
)

// The statuses of a module that did not exit by itself, as a shell would give them for a process.
const (
	statusTimedOut = 124
	statusTrapped  = 134
	statusKilled   = 137
)

// grace is how long a module that has been stopped gets to unwind. One that
// waits for input never does, and can do nothing more.
const grace = 200 * time.Millisecond

// Options say what a module is run with.
type Options struct {
	// Run is the call that the module is, which judges all that it does.
	Run *gate.Run
	// Network makes the module's HTTP requests.
	Network http.RoundTripper

	Argv []string
	// Dir is the working folder on the host. Outside the world, the root stands for it.
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// Cache is a folder for compiled code, or "". Whoever can write there can run native code.
	Cache string
}

// Result is how a module ended.
type Result struct {
	// Status is the exit status, as a shell gives it.
	Status int
	// Exceeded is the cap that ended the module, if it is set.
	Exceeded caps.Cap
}

// exceeded is the cause with which a cap stops a module.
type exceeded struct{ caps.Cap }

func (e exceeded) Error() string { return "it passed its " + e.Name }

// A guest is one run of a module.
type guest struct {
	ctx    context.Context
	stop   context.CancelCauseFunc
	opts   *Options
	rules  *rules
	files  *fileSystem
	limits caps.Caps
	// first is the view that the module starts with.
	first *gate.View
	// answer is that of the last HTTP request, until it has been fetched.
	answer []byte
}

func newGuest(ctx context.Context, opts *Options) (*guest, error) {
	g := &guest{opts: opts}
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

// Run runs the module to its end. A trap is written to Stderr, and gives status 134.
func (m *Module) Run(ctx context.Context, opts Options) (Result, error) {
	g, err := newGuest(ctx, &opts)
	if err != nil {
		return Result{}, err
	}
	defer g.stop(nil)
	runtime, compiled, err := m.compile(g)
	if err != nil {
		return Result{}, err
	}
	config := g.config()
	if err := g.watchTime(); err != nil {
		return Result{}, errors.Join(err, runtime.Close(ctx))
	}
	done := make(chan error, 1)
	go func() {
		err := g.start(runtime, compiled, config)
		_ = runtime.Close(ctx) // its files are not buffered
		done <- err
	}()
	select {
	case err = <-done:
	case <-g.ctx.Done():
		select {
		case <-done:
		case <-time.After(grace):
		}
	}
	return g.result(err), nil
}

func (g *guest) start(runtime wazero.Runtime, compiled wazero.CompiledModule, config wazero.ModuleConfig) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v", fault) // as when its first memory is past the cap
		}
	}()
	_, err = runtime.InstantiateModule(experimental.WithMemoryAllocator(g.ctx, g.allocator()), compiled, config)
	return err
}

func (g *guest) result(err error) Result {
	result := Result{}
	cause := context.Cause(g.ctx)
	if over, ok := errors.AsType[exceeded](cause); ok {
		if result.Status, result.Exceeded = statusKilled, over.Cap; over.Cap == g.limits.WallTime {
			result.Status = statusTimedOut
		}
	} else if cause != nil {
		result.Status = statusKilled
	} else if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		// A status has eight bits, and a failure must not wrap round to zero.
		result.Status = int(min(exit.ExitCode(), 255))
	} else if err != nil {
		what, _, _ := strings.Cut(err.Error(), "\n")
		fmt.Fprintf(g.opts.Stderr, "umwelt: the module failed: %s\n", diag.Printable(what))
		result.Status = statusTrapped
	}
	return result
}

func (g *guest) config() wazero.ModuleConfig {
	mount := wazero.NewFSConfig().(sysfs.FSConfig).WithSysFSMount(g.files, "/")
	config := wazero.NewModuleConfig().WithName("").WithArgs(g.opts.Argv...).WithFSConfig(mount).
		WithRandSource(rand.Reader).WithSysWalltime().WithSysNanotime().WithNanosleep(g.sleep).
		// Given an *os.File, wazero would let the module truncate it or change its flags.
		WithStdout(struct{ io.Writer }{g.opts.Stdout}).WithStderr(struct{ io.Writer }{g.opts.Stderr})
	if g.opts.Stdin != nil {
		config = config.WithStdin(struct{ io.Reader }{g.opts.Stdin})
	}
	for _, pair := range g.environment() {
		name, value, _ := strings.Cut(pair, "=")
		config = config.WithEnv(name, value)
	}
	return config
}

func (g *guest) sleep(nanoseconds int64) {
	select {
	case <-g.ctx.Done():
	case <-time.After(time.Duration(nanoseconds)):
	}
}

// environment returns the module's variables, sorted.
func (g *guest) environment() []string {
	env := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		// A module has no use for the host's proxy, whose URL may hold a password.
		if name != "" && !outbound.IsProxyVariable(name) && g.rules.run.Variable(g.ctx, name) {
			env[name] = value
		}
	}
	// Preview 1 has no working folder; a module's library takes it from here.
	delete(env, "PWD")
	if id, ok := g.rules.judge().ID(g.opts.Dir); ok && id != "/" {
		env["PWD"] = id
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
