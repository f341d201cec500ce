package run

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// cacheFolder, in the state folder, holds compiled modules.
const cacheFolder = "wasi"

// Module runs a WASI module, on any system, and returns its exit status.
func (r *Command) Module(ctx context.Context) (int, error) {
	module, err := r.loadModule()
	if err != nil {
		return 0, err
	}
	call, err := r.admit(ctx)
	if err != nil {
		return 0, err
	}
	defer call.close()
	ctx = call.run.Context()
	ask := r.waiter(call)
	if ask == nil && r.canPrompt() {
		ask = func(ctx context.Context, parked *broker.Refusal) error { return r.ask(ctx, call, parked) }
	}
	r.openGate(call, ask)

	opts := r.moduleOptions(call)
	opts.Network, opts.CanAsk = call.gate, ask != nil
	opts.Classes = func() ([]string, error) {
		task, err := call.broker.Task(ctx, call.run.Task())
		return task.Taints, err
	}
	opts.Access = func(request checker.Request) error {
		err := call.run.Access(ctx, request)
		if parked, ok := errors.AsType[*broker.Refusal](err); ok && parked.Verdict == checker.Ask && ask != nil {
			if err = ask(ctx, parked); err == nil {
				err = call.run.Access(ctx, request)
			}
		}
		return err
	}
	// The cache holds native code, so it is not kept where a policy could hand it to an agent.
	cache := filepath.Join(r.State, cacheFolder)
	if _, governed := call.broker.Judge().ID(cache); !governed {
		opts.Cache = cache
	}
	result, err := module.Run(ctx, opts)
	return r.finish(ctx, call, result, err)
}

// loadModule reads the module, and names it as the program that it is judged as.
func (r *Command) loadModule() (*wasi.Module, error) {
	name := r.Argv[0]
	path := name
	if !filepath.IsAbs(path) {
		path = r.Dir + string(filepath.Separator) + name // not cleaned: ".." follows links
	}
	module, err := wasi.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", name, sandbox.ErrNotFound)
	} else if err != nil {
		return nil, fmt.Errorf("%s %w: %w", name, sandbox.ErrNotStartable, err)
	}
	// A module is never looked for on PATH, so a bare name's grant is only for the one in the root.
	here, _ := os.Stat(filepath.Dir(path))
	root, _ := os.Stat(r.Source.Root())
	base := filepath.Base(name)
	r.Argv = slices.Clone(r.Argv)
	if _, listed := r.Source.Table().Entity("exec", base); listed && os.SameFile(here, root) && !r.Source.Table().Exists("exec", "./"+base) {
		r.Argv[0] = base
	} else if r.Argv[0] = filepath.ToSlash(name); base == name {
		r.Argv[0] = "./" + name
	}
	return module, nil
}

func (r *Command) moduleOptions(c *admitted) wasi.Options {
	current := r.task(c).Current
	var open, guarded *toolcall.Judge
	return wasi.Options{
		Judge: func(folder string) (*toolcall.Judge, error) {
			judge, err := current(folder)
			if err == nil && judge != open {
				// As in the sandbox, the state folder is not there.
				table := judge.Table()
				if id, ok := judge.ID(r.State); ok {
					table = table.Hiding(id)
				}
				if guarded, err = toolcall.New(table, judge.Root(), toolcall.Options{}); err == nil {
					open = judge
				}
			}
			return guarded, err
		},
		Context: r.Context, Secrets: egress.Placeholders(c.broker.Judge().Table(), r.context(c)),
		Argv: r.Argv, Dir: r.Dir, Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr,
	}
}

// Inspect writes the decision on a module, and its imports beside what it would
// get. It says whether the module would start.
func (r *Command) Inspect(ctx context.Context, listFiles bool) (starts bool, err error) {
	module, err := r.loadModule()
	if err != nil {
		return false, err
	}
	verdict, err := r.describeCommand()
	if err != nil {
		return false, err
	}
	b, err := r.openBroker()
	if err != nil {
		return false, err
	}
	defer b.Close()
	opts := r.moduleOptions(&admitted{broker: b})
	opts.Classes = func() ([]string, error) { return nil, nil }
	opts.Access = func(checker.Request) error { return nil } // nothing is counted
	complete, err := module.Describe(ctx, r.Stdout, opts, listFiles)
	return complete && verdict != checker.Deny, err
}
