package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/samyfodil/wazy"
	"github.com/samyfodil/wazy/component"
	"github.com/samyfodil/wazy/component/binary"
	"github.com/samyfodil/wazy/component/wit"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/preview2"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/typed"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

const (
	// worthCaching is the size of the smallest module that takes longer to compile than to keep.
	worthCaching = 8 << 10
	// typeSort marks the import of a type, in the binary format.
	typeSort = 3
)

type componentGuest struct {
	client *wire.Client
	binary []byte

	decoded   *binary.Component
	declared  *wit.World
	functions []*typed.Function
	// command is the name under which it exports wasi:cli/run, if it does.
	command string

	chosen *typed.Function
	args   []component.Value
	inJSON bool
}

func (g *componentGuest) world() (*wire.World, error) {
	declared, err := wit.FromComponent(g.binary)
	if err != nil {
		return nil, fmt.Errorf("the component is damaged, or newer than umwelt reads; build it again for WASI 0.2: %w", err)
	}
	if g.decoded, err = binary.Decode(g.binary); err != nil {
		return nil, err
	}
	g.declared = declared.World("root")
	g.functions = typed.Exports(g.declared)
	for _, item := range g.declared.Exports {
		if strings.HasPrefix(item.Name, "wasi:cli/run@0.2.") {
			g.command = item.Name
		}
	}
	world := &wire.World{Imports: preview2.Imports(g.declared), IsCommand: g.command != ""}
	// WIT has no words for an import of a whole component, a module or a value.
	for _, item := range g.decoded.Imports {
		isListed := slices.ContainsFunc(world.Imports, func(listed wire.Import) bool { return listed.Name == item.Name })
		if !isListed && item.ExternType != typeSort {
			world.Imports = append(world.Imports, wire.Import{Name: item.Name, Missing: item.Name})
		}
	}
	for _, f := range g.functions {
		export := wire.Export{Name: f.Name, Signature: f.Signature()}
		if f.Unusable != nil {
			export.Unusable = f.Unusable.Error()
		} else {
			export.Input, export.Output = f.InputSchema(), f.OutputSchema()
		}
		world.Exports = append(world.Exports, export)
	}
	return world, nil
}

func (g *componentGuest) choose(call wire.Call, text []byte) (name string, err error) {
	g.inJSON = call.Name != ""
	if !g.inJSON {
		g.chosen, g.args, err = typed.ParseCall(g.functions, string(text))
	} else if g.chosen, err = typed.Find(g.functions, call.Name); err == nil {
		g.args, err = g.chosen.ParseJSON(text)
	}
	if err != nil {
		return "", err
	}
	return g.chosen.Name, nil
}

func (g *componentGuest) compile(ctx context.Context, r wazy.Runtime) error {
	return compileModules(ctx, r, g.decoded, g.binary)
}

func compileModules(ctx context.Context, r wazy.Runtime, c *binary.Component, source []byte) error {
	for _, module := range c.CoreModules {
		if module.Size < worthCaching {
			continue
		}
		if _, err := r.CompileModule(ctx, source[module.Offset:][:module.Size]); err != nil {
			return err
		}
	}
	for _, nested := range c.NestedComponents {
		if err := compileModules(ctx, r, nested, nested.Bytes); err != nil {
			return err
		}
	}
	return nil
}

func (g *componentGuest) run(ctx context.Context, r wazy.Runtime, start *wire.Start) (status int, value []byte, err error) {
	options, err := preview2.Link(g.declared, g.client, start)
	if err != nil {
		return 0, nil, err
	}
	instance, err := component.Instantiate(ctx, r, g.binary, options...)
	if err != nil {
		return 0, nil, err
	}
	var results []component.Value
	switch {
	case g.chosen == nil:
		results, err = instance.CallExport(ctx, g.command, "run")
	case g.chosen.Interface == "":
		results, err = instance.Call(ctx, g.chosen.Member, g.args...)
	default:
		results, err = instance.CallExport(ctx, g.chosen.Interface, g.chosen.Member, g.args...)
	}
	if err != nil || len(results) == 0 {
		return 0, nil, err
	}
	status, value = g.outcome(results[0])
	return status, value, nil
}

// outcome gives the status 1 to a `result` that is an error.
func (g *componentGuest) outcome(returned component.Value) (status int, value []byte) {
	if g.chosen == nil {
		result, _ := returned.(component.ResultValue)
		if result.IsErr {
			return 1, nil
		}
		return 0, nil
	}
	t, payload, failed := g.chosen.Outcome(returned)
	if failed {
		status = 1
	}
	switch {
	case !g.inJSON:
		return status, g.chosen.Result.WAVE(returned)
	case t == nil:
		return status, nil
	}
	return status, t.JSON(payload)
}
