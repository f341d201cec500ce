package wasi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
	preview1 "github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// maxCached is how many compiled modules are kept.
const maxCached = 32

// WASI's numbers for "bad descriptor" and "too many open files".
const (
	errnoBadf  = 8
	errnoMfile = 33
)

// compile returns a runtime that has all that the module may import, and the module's code.
func (m *Module) compile(g *guest) (wazero.Runtime, wazero.CompiledModule, error) {
	config := wazero.NewRuntimeConfig().WithCloseOnContextDone(true).WithDebugInfoEnabled(false)
	if g.opts.Cache != "" {
		if cache, err := wazero.NewCompilationCacheWithDir(g.opts.Cache); err == nil {
			defer prune(g.opts.Cache)
			// A cache that is damaged or cannot be written costs only time.
			if r, compiled, err := m.compileWith(g, config.WithCompilationCache(cache)); err == nil {
				return r, compiled, nil
			}
		}
	}
	return m.compileWith(g, config)
}

func (m *Module) compileWith(g *guest, config wazero.RuntimeConfig) (wazero.Runtime, wazero.CompiledModule, error) {
	r := wazero.NewRuntimeWithConfig(g.ctx, config)
	compiled, err := m.link(g, r)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s %w: %w", g.opts.Argv[0], gate.ErrNotStartable, err), r.Close(g.ctx))
	}
	return r, compiled, nil
}

func (m *Module) link(g *guest, r wazero.Runtime) (wazero.CompiledModule, error) {
	if err := g.provide(r); err != nil {
		return nil, err
	}
	for _, item := range m.imports {
		if !provided(r, item) {
			return nil, fmt.Errorf("it imports %.100s.%.100s, which umwelt does not provide; `umwelt inspect` lists its imports", item.module, item.name)
		}
	}
	compiled, err := r.CompileModule(experimental.WithCompilationWorkers(g.ctx, runtime.GOMAXPROCS(0)), m.binary)
	if err == nil && compiled.ExportedFunctions()["_start"] == nil {
		err = errors.New("it is a library, with no _start; build it as a command")
	}
	return compiled, err
}

func provided(r wazero.Runtime, item imported) bool {
	host := r.Module(item.module)
	return host != nil && item.kind == kindFunction && host.ExportedFunctionDefinitions()[item.name] != nil
}

// provide gives a runtime WASI and the HTTP function.
func (g *guest) provide(r wazero.Runtime) error {
	stock, err := preview1.NewBuilder(r).Compile(g.ctx)
	if err != nil {
		return err
	}
	builder := r.NewHostModuleBuilder(preview1.ModuleName)
	preview1.NewFunctionExporter().ExportFunctions(builder)
	guard := func(name string, errno uint64, refuses func(params []uint64) bool) {
		f := stock.ExportedFunctions()[name]
		builder.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(func(ctx context.Context, m api.Module, stack []uint64) {
			if refuses(stack) {
				stack[0] = errno
			} else {
				f.GoFunction().(api.GoModuleFunction).Call(ctx, m, stack)
			}
		}), f.ParamTypes(), f.ResultTypes()).Export(name)
	}
	guard("path_open", errnoMfile, func([]uint64) bool { return g.files.open+standardFiles >= g.maxFiles() })
	// wazero would grow its table of descriptors to any number that is named.
	guard("fd_renumber", errnoBadf, func(params []uint64) bool { return int64(api.DecodeU32(params[1])) >= g.maxFiles() })
	if _, err := builder.Instantiate(g.ctx); err != nil {
		return err
	}
	i32 := api.ValueTypeI32
	_, err = r.NewHostModuleBuilder(hostModule).NewFunctionBuilder().
		WithGoModuleFunction(api.GoModuleFunc(g.httpRequest), []api.ValueType{i32, i32, i32, i32}, []api.ValueType{i32}).
		Export(hostFunction).Instantiate(g.ctx)
	return err
}

// prune removes the oldest compiled modules. What it cannot remove stays.
func prune(cache string) {
	type entry struct {
		path string
		info fs.FileInfo
	}
	var entries []entry
	names, _ := fs.Glob(os.DirFS(cache), "*/*")
	for _, name := range names {
		if info, err := os.Lstat(filepath.Join(cache, name)); err == nil {
			entries = append(entries, entry{filepath.Join(cache, name), info})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return b.info.ModTime().Compare(a.info.ModTime()) })
	for _, e := range entries[min(len(entries), maxCached):] {
		_ = os.Remove(e.path)
	}
}
