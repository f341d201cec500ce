// Package grants joins the broker to the compiler, which the broker itself does
// not link. Call [Load] to go from a world and a policy to a broker's options.
package grants

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/world"
)

// Files says where a world and its policy are. Those left out are looked for
// upward from Dir, as the umwelt command does.
type Files struct {
	Dir, World string
	Policies   []string
	Vars       map[string]string
}

// Load compiles a world and a policy under this machine's ceilings, and returns
// options with Table, Root and Compile set.
func Load(files Files) (broker.Options, error) {
	p, diags, err := project.Load(project.Options{
		Dir: files.Dir, World: files.World, Policies: files.Policies, Reading: world.Options{Vars: files.Vars}, Ceilings: true,
	})
	if err = errors.Join(err, failure(diags)); err != nil {
		return broker.Options{}, err
	}
	return broker.Options{Table: p.Table, Root: p.World.Root, Compile: Compiler(p.World, p.Sheet)}, nil
}

// Compiler returns a compiler of tasks' sheets. They speak of the world's
// entities, and of the types that the policy declares.
func Compiler(w *world.World, policy *cascade.Sheet) broker.Compiler {
	// The clamps and guards are in the table, which every call must pass as well.
	bare := w.Unclamped()
	// One at a time, so that agents' sheets cannot take every core.
	var turn sync.Mutex
	return func(text string) ([]byte, error) {
		turn.Lock()
		defer turn.Unlock()
		text = strings.TrimPrefix(text, "\ufeff")
		if err := selfContained(text); err != nil {
			return nil, err
		}
		sheet, diags := cascade.LoadText(bare, &diag.Source{Name: sourceName, Text: text + declarations(policy)})
		if err := failure(diags); err != nil {
			return nil, err
		}
		if err := sharesNoCounter(sheet); err != nil {
			return nil, err
		}
		program, diags := compile.Narrowing(bare, sheet)
		if err := failure(diags); err != nil {
			return nil, err
		}
		return program.Table(), nil
	}
}

const sourceName = "grants"

// selfContained refuses a sheet that would read a file, or state what nobody checks.
func selfContained(text string) error {
	tree, diags := cssparse.Parse(&diag.Source{Name: sourceName, Text: text})
	for _, node := range tree.Nodes {
		if at, ok := node.(*cssparse.AtRule); ok && at.Name != "layer" {
			diags.Errorf(at.Head, "a task's grants cannot use @%s", at.Name).Helpf("write only rules and layers here")
		}
	}
	return failure(diags)
}

// sharesNoCounter refuses `counted-per`, by which one task could use up another's budget.
func sharesNoCounter(sheet *cascade.Sheet) error {
	var diags diag.List
	for _, rule := range sheet.Rules {
		for _, d := range rule.Declarations {
			if d.Value.CountedPer != "" {
				diags.Errorf(d.Span, "the counters of a task's grants are its own").Helpf("put a rule with counted-per in the policy")
			}
		}
	}
	return failure(diags)
}

// declarations go after a sheet, so that its lines keep their numbers.
func declarations(policy *cascade.Sheet) string {
	builtIn, _ := cascade.LoadText(&world.World{Views: 1}, &diag.Source{})
	var text strings.Builder
	for _, t := range policy.Types {
		if !slices.ContainsFunc(builtIn.Types, func(b *cascade.Type) bool { return b.Name == t.Name }) {
			fmt.Fprintf(&text, "\n@entity %s { context: %t; }", t.Name, t.Context)
		}
	}
	return text.String()
}

func failure(diags diag.List) error {
	if !diags.HasErrors() {
		return nil
	}
	var text strings.Builder
	diag.Render(&text, diags, diag.RenderOptions{})
	return errors.New(strings.TrimSpace(text.String()))
}
