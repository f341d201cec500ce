package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/samyfodil/wazy"
	"github.com/samyfodil/wazy/api"
	"github.com/samyfodil/wazy/binary"
	preview1 "github.com/samyfodil/wazy/imports/wasi_snapshot_preview1"
	"github.com/samyfodil/wazy/sys"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// maxImports is far above the 47 functions that there are to import.
const maxImports = 10_000

// errnoMfile is WASI's number for "too many open files".
const errnoMfile = 33

// moduleGuest is a preview 1 module.
type moduleGuest struct {
	client *wire.Client
	binary []byte
	files  *wire.Files
	code   wazy.CompiledModule
	// answer is that of the last HTTP request, until it has been fetched.
	answer []byte
}

func (g *moduleGuest) world() (*wire.World, error) {
	module, err := binary.Decode(g.binary, features)
	if err != nil {
		return nil, fmt.Errorf("the module is truncated or damaged, or newer than umwelt reads: %w", err)
	}
	if len(module.ImportSection) > maxImports {
		return nil, fmt.Errorf("a module can have at most %d imports", maxImports)
	}
	ctx := context.Background()
	r := wazy.NewRuntimeWithConfig(ctx, wazy.NewRuntimeConfigInterpreter())
	if err := g.provide(ctx, r); err != nil {
		return nil, err
	}
	isStart := func(e binary.Export) bool { return e.Name == "_start" && e.Type == api.ExternTypeFunc }
	world := &wire.World{IsCommand: slices.ContainsFunc(module.ExportSection, isStart)}
	provided := map[string]map[string]api.FunctionDefinition{}
	for _, name := range []string{preview1.ModuleName, hostModule} {
		provided[name] = r.Module(name).ExportedFunctionDefinitions()
	}
	for _, item := range module.ImportSection {
		imported := wire.Import{Name: fmt.Sprintf("%.100s.%.100s", item.Module, item.Name)}
		if item.Type != api.ExternTypeFunc || provided[item.Module][item.Name] == nil {
			imported.Missing = imported.Name
		}
		world.Imports = append(world.Imports, imported)
	}
	return world, nil
}

func (*moduleGuest) choose(wire.Call, []byte) (string, error) {
	return "", errors.New("it is a preview 1 module, whose functions have no types to call them by; build it as a component")
}

func (g *moduleGuest) compile(ctx context.Context, r wazy.Runtime) (err error) {
	if err := g.provide(ctx, r); err != nil {
		return err
	}
	g.code, err = r.CompileModule(ctx, g.binary)
	return err
}

// provide gives a runtime WASI and the HTTP function.
func (g *moduleGuest) provide(ctx context.Context, r wazy.Runtime) error {
	stock, err := preview1.NewBuilder(r).Compile(ctx)
	if err != nil {
		return err
	}
	builder := r.NewHostModuleBuilder(preview1.ModuleName)
	preview1.NewFunctionExporter().ExportFunctions(builder)
	open := stock.ExportedFunctions()["path_open"]
	builder.NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(func(ctx context.Context, m api.Module, stack []uint64) {
		g.files.Full = false
		open.GoFunction().(api.GoModuleFunction).Call(ctx, m, stack)
		if g.files.Full {
			stack[0] = errnoMfile
		}
	}), open.ParamTypes(), open.ResultTypes()).Export("path_open")
	if _, err := builder.Instantiate(ctx); err != nil {
		return err
	}
	i32 := api.ValueTypeI32
	_, err = r.NewHostModuleBuilder(hostModule).NewFunctionBuilder().
		WithGoModuleFunction(api.GoModuleFunc(g.httpRequest), []api.ValueType{i32, i32, i32, i32}, []api.ValueType{i32}).
		Export(hostFunction).Instantiate(ctx)
	return err
}

func (g *moduleGuest) run(ctx context.Context, r wazy.Runtime, start *wire.Start) (status int, _ []byte, err error) {
	g.files = &wire.Files{Client: g.client}
	config := wazy.NewModuleConfig().WithName("").WithArgs(wire.Convert[string](start.Argv)...).
		WithFSConfig(wazy.NewFSConfig().WithSysFSMount(g.files, "/")).
		WithRandSource(rand.Reader).WithSysWalltime().WithSysNanotime().WithSysNanosleep().
		WithStdin(g.client).WithStdout(g.client.Output(wire.Stdout)).WithStderr(g.client.Output(wire.Stderr))
	for _, pair := range start.Env {
		name, value, _ := strings.Cut(string(pair), "=")
		config = config.WithEnv(name, value)
	}
	_, err = r.InstantiateModule(ctx, g.code, config)
	if exit, ok := errors.AsType[*sys.ExitError](err); ok {
		// A status has eight bits, and a failure must not wrap round to zero.
		return int(min(exit.ExitCode(), 255)), nil, nil
	}
	return 0, nil, err
}
