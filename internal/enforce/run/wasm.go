package run

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/engine"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	// RuntimeCommand is the subcommand that must call [ServeRuntime].
	RuntimeCommand = "wasm-runtime"
	// cacheFolder, in the state folder, holds compiled code.
	cacheFolder = "wasi"
	invokeFlag  = "--invoke"
)

// ServeRuntime is the process in which a module or a component runs. It does not return.
func ServeRuntime() { engine.Serve(os.Stdin, os.Stdout, sandbox.Seal) }

// startRuntime starts that process. Without keepsCode, it neither reads nor writes the cache.
func startRuntime(ctx context.Context, g *gate.Gate, binary *wasi.Binary, keepsCode bool) (*wasi.Runtime, error) {
	// The cache holds native code. No policy can hand it to an agent, as the state folder is
	// always hidden, but one beneath the root may have come with a repository.
	state, err := filepath.EvalSymlinks(g.State())
	caches := filepath.Join(state, cacheFolder)
	if err != nil || !keepsCode || worldpath.Within(caches, g.Judge().Root()) {
		caches = ""
	}
	runtime, err := binary.Start(ctx, func(cache string) (*exec.Cmd, error) {
		// A module needs no other program, so its runtime is only sealed.
		if !binary.IsComponent() {
			return sandbox.Self(RuntimeCommand)
		}
		return sandbox.Empty(g.Judge().Root(), cache, RuntimeCommand)
	}, caches)
	if errors.Is(err, wasi.ErrRuntime) && binary.IsComponent() {
		// This names the cause and the cure.
		why := sandbox.Available(g.State())
		if why != nil && !errors.Is(why, sandbox.ErrUnsupported) {
			return nil, notConfined{why}
		}
	}
	return runtime, err
}

// notConfined is a failure that is the machine's, and not the binary's.
type notConfined struct{ error }

func (notConfined) Is(target error) bool { return target == wasi.ErrRuntime }

// notStartable blames a binary for an error, unless its runtime could not even start.
func notStartable(name string, err error) error {
	if err == nil || errors.Is(err, wasi.ErrRuntime) {
		return err
	}
	return fmt.Errorf("%s %w: %w", name, gate.ErrNotStartable, err)
}

// Wasm runs a module or a component, on any system, and returns its exit status.
func (c *Command) Wasm(ctx context.Context) (int, error) {
	runtime, err := c.loadWasm(ctx, true)
	if err != nil {
		return 0, err
	}
	defer runtime.Close()
	if err := c.checkStart(runtime); err != nil {
		return 0, notStartable(c.Argv[0], err)
	}
	run, err := c.begin(ctx)
	if err != nil {
		return 0, err
	}
	network, opts := egress.New(run), c.wasmOptions(run)
	opts.Network = network
	running, ended := untilSignal(run.Context())
	var result wasi.Result
	if err = notStartable(c.Argv[0], runtime.Compile(running)); err == nil {
		result, err = runtime.Run(running, opts)
	}
	sig := ended()
	if sig != 0 {
		result, err = wasi.Result{Status: 128 + int(sig)}, nil
	}
	if len(result.Value) > 0 {
		_, err = fmt.Fprintf(c.Stdout, "%s\n", result.Value)
	}
	if result.Failure != "" {
		fmt.Fprintf(c.Stderr, "umwelt: %s failed: %s\n", filepath.Base(c.Argv[0]), result.Failure)
	}
	fmt.Fprint(c.Stderr, gate.Report(run.Refusals()), network.Report())
	return result.Status, errors.Join(err, c.end(run, result.Exceeded))
}

// untilSignal returns a context that a signal ends, so that the log still gets what the guest has
// done. ended returns that signal, or zero. A reader that has gone is left to fail the next write.
func untilSignal(parent context.Context) (ctx context.Context, ended func() syscall.Signal) {
	ctx, cancel := context.WithCancel(parent)
	signals, got := make(chan os.Signal, 1), make(chan syscall.Signal, 1)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		// What nohup(1) has this process ignore stays ignored.
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	go func() {
		defer close(got)
		select {
		case sig := <-signals:
			got <- sig.(syscall.Signal)
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, func() syscall.Signal {
		signal.Stop(signals)
		cancel()
		return <-got
	}
}

// checkStart finds what would keep a binary from starting, before anybody is asked about it.
func (c *Command) checkStart(runtime *wasi.Runtime) error {
	if err := runtime.Lacking(); err != nil {
		return err
	}
	world := runtime.World
	usable := slices.IndexFunc(world.Exports, func(f wire.Export) bool { return f.Unusable == "" })
	switch {
	case c.Invoke != "" || world.IsCommand:
		return nil
	case usable >= 0:
		return fmt.Errorf("it is not a command; call one of its functions, as in --invoke '%s(...)'; `umwelt inspect` lists them", world.Exports[usable].Name)
	}
	return errors.New("it is a library, with no _start or wasi:cli/run and no function to call; build it as a command")
}

// loadWasm reads the binary, starts its runtime, and names it as the program that it is judged as.
func (c *Command) loadWasm(ctx context.Context, keepsCode bool) (*wasi.Runtime, error) {
	name := c.Argv[0]
	path := name
	if !filepath.IsAbs(path) {
		path = c.Dir + string(filepath.Separator) + name // not cleaned: ".." follows links
	}
	binary, err := wasi.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", name, sandbox.ErrNotFound)
	} else if err != nil {
		return nil, notStartable(name, err)
	}
	// A binary is never looked for on PATH, so a bare name's grant is only for the one in the root.
	here, _ := os.Stat(filepath.Dir(path))
	root, _ := os.Stat(c.Gate.Judge().Root())
	base := filepath.Base(name)
	c.Argv = slices.Clone(c.Argv)
	_, listed := c.Gate.Judge().Table().Entity("exec", base)
	if listed && os.SameFile(here, root) && !c.Gate.Judge().Table().Exists("exec", "./"+base) {
		c.Argv[0] = base
	} else if base == name {
		c.Argv[0] = "./" + name
	} else {
		c.Argv[0] = filepath.ToSlash(name)
	}
	runtime, err := startRuntime(ctx, c.Gate, binary, keepsCode)
	if err != nil {
		return nil, notStartable(name, err)
	}
	if c.Invoke == "" && !runtime.World.IsCommand {
		c.takeInvoke()
	}
	if err := c.choose(ctx, runtime); err != nil {
		runtime.Close()
		return nil, notStartable(name, err)
	}
	return runtime, nil
}

// choose names the function to call, if there is one.
func (c *Command) choose(ctx context.Context, runtime *wasi.Runtime) error {
	if c.Invoke == "" {
		return nil
	}
	function, err := runtime.Choose(ctx, "", []byte(c.Invoke))
	// To the policy, to a person who is asked and in the log, it is a subcommand.
	_, args, _ := strings.Cut(c.Invoke, "(")
	c.Argv = slices.Insert(c.Argv, 1, function, "("+args)
	return err
}

// takeInvoke finds the flag after the binary's name, where a command's own arguments would be.
func (c *Command) takeInvoke() {
	if len(c.Argv) > 2 && c.Argv[1] == invokeFlag {
		c.Invoke = c.Argv[2]
		c.Argv = slices.Delete(c.Argv, 1, 3)
	} else if len(c.Argv) > 1 && strings.HasPrefix(c.Argv[1], invokeFlag+"=") {
		_, c.Invoke, _ = strings.Cut(c.Argv[1], "=")
		c.Argv = slices.Delete(c.Argv, 1, 2)
	}
}

func (c *Command) wasmOptions(run *gate.Run) wasi.Options {
	return wasi.Options{Run: run, Argv: c.Argv, Dir: c.Dir, Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr}
}

// Inspect writes the decision on a module or a component, and its imports beside what it
// would get. It says whether it would start.
func (c *Command) Inspect(ctx context.Context, listFiles bool) (starts bool, err error) {
	runtime, err := c.loadWasm(ctx, false)
	if err != nil {
		return false, err
	}
	defer runtime.Close()
	run, err := c.dryRun(ctx)
	if err != nil {
		return false, err
	}
	defer run.End() //nolint:errcheck // a dry run logs nothing
	verdict, err := c.describeDecision()
	if err != nil {
		return false, err
	}
	err = runtime.Describe(ctx, c.Stdout, c.wasmOptions(run), listFiles)
	return runtime.Lacking() == nil && verdict != checker.Deny, err
}
