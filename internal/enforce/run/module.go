package run

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi"
)

// cacheFolder, in the state folder, holds compiled modules.
const cacheFolder = "wasi"

// Module runs a WASI module, on any system, and returns its exit status.
func (c *Command) Module(ctx context.Context) (int, error) {
	module, err := c.loadModule()
	if err != nil {
		return 0, err
	}
	run, err := c.begin(ctx)
	if err != nil {
		return 0, err
	}
	network := egress.New(run)
	opts := c.moduleOptions(run)
	opts.Network = network
	// The cache holds native code, so it is not kept where a policy could hand it to an agent.
	cache := filepath.Join(c.Gate.State(), cacheFolder)
	if _, governed := c.Gate.Judge().ID(cache); !governed {
		opts.Cache = cache
	}
	result, err := module.Run(run.Context(), opts)
	fmt.Fprint(c.Stderr, gate.Report(run.Refusals()), network.Report())
	return result.Status, errors.Join(err, c.end(run, result.Exceeded))
}

// loadModule reads the module, and names it as the program that it is judged as.
func (c *Command) loadModule() (*wasi.Module, error) {
	name := c.Argv[0]
	path := name
	if !filepath.IsAbs(path) {
		path = c.Dir + string(filepath.Separator) + name // not cleaned: ".." follows links
	}
	module, err := wasi.Load(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", name, sandbox.ErrNotFound)
	} else if err != nil {
		return nil, fmt.Errorf("%s %w: %w", name, gate.ErrNotStartable, err)
	}
	// A module is never looked for on PATH, so a bare name's grant is only for the one in the root.
	here, _ := os.Stat(filepath.Dir(path))
	root, _ := os.Stat(c.Gate.Judge().Root())
	base := filepath.Base(name)
	c.Argv = slices.Clone(c.Argv)
	if _, listed := c.Gate.Judge().Table().Entity("exec", base); listed && os.SameFile(here, root) && !c.Gate.Judge().Table().Exists("exec", "./"+base) {
		c.Argv[0] = base
	} else if c.Argv[0] = filepath.ToSlash(name); base == name {
		c.Argv[0] = "./" + name
	}
	return module, nil
}

func (c *Command) moduleOptions(run *gate.Run) wasi.Options {
	return wasi.Options{Run: run, Argv: c.Argv, Dir: c.Dir, Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr}
}

// Inspect writes the decision on a module, and its imports beside what it would
// get. It says whether the module would start.
func (c *Command) Inspect(ctx context.Context, listFiles bool) (starts bool, err error) {
	module, err := c.loadModule()
	if err != nil {
		return false, err
	}
	run, err := c.dryRun(ctx)
	if err != nil {
		return false, err
	}
	defer run.End() //nolint:errcheck // a dry run logs nothing
	verdict, err := c.describeDecision()
	if err != nil {
		return false, err
	}
	complete, err := module.Describe(ctx, c.Stdout, c.moduleOptions(run), listFiles)
	return complete && verdict != checker.Deny, err
}
