package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/sqlitedb"
)

// compileTarget is one thing that `umwelt compile --target` can make.
type compileTarget struct {
	summary string
	// binary output needs -o.
	binary bool
	// inContext says that the output is for one mode, principal and tool.
	inContext bool
	build     func(p *project.Project, context checker.Context) ([]byte, error)
}

var compileTargets = map[string]compileTarget{
	"sqlite": {
		summary: "a database of the entities, rules and effective properties", binary: true,
		build: func(p *project.Project, _ checker.Context) ([]byte, error) { return sqlitedb.Build(p) },
	},
	"table": {
		summary: "the permission table that the checker loads", binary: true,
		build: func(p *project.Project, _ checker.Context) ([]byte, error) { return p.Bytes, nil },
	},
}

func init() { register(newCompileCommand) }

func newCompileCommand(a *app) *cobra.Command {
	var output, targetName string
	var noCeilings bool
	var context checker.Context
	names := slices.Sorted(maps.Keys(compileTargets))
	long := "Compile the world and the policy. The same files always give the same bytes,\nand the output is replaced in one step.\n\nTargets:"
	for _, name := range names {
		long += fmt.Sprintf("\n  %-8s%s", name, compileTargets[name].summary)
	}
	cmd := &cobra.Command{
		Use:   "compile [--target TARGET] [-o FILE]",
		Short: "Compile the world and the policy to a table or another target",
		Long:  long,
		Example: `  umwelt compile -o policy.umwt
  umwelt compile --target prompt --mode review
  umwelt compile --target sqlite -o policy.db`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			target, known := compileTargets[targetName]
			switch {
			case !known:
				return fmt.Errorf("there is no target %q; choose one of %s", targetName, strings.Join(names, ", "))
			case target.binary && (output == "" || (output == "-" && isTerminal(a.stdout))):
				return fmt.Errorf("the %s is not text; name a file for it with -o FILE", targetName)
			case !target.inContext && context.Mode+context.Principal+context.Tool != "":
				return fmt.Errorf("the %s covers every context; leave out --mode, --principal and --tool", targetName)
			}
			p, err := a.load(!noCeilings && targetName != "sqlite")
			if err != nil {
				return err
			}
			done := a.working("writing the " + targetName)
			data, err := target.build(p, context)
			done()
			if err != nil {
				return err
			}
			if output == "" || output == "-" {
				_, err = a.stdout.Write(data)
				return err
			}
			if err := spareInputs(p, output); err != nil {
				return err
			}
			return atomicfile.Write(output, data, 0o644)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&output, "output", "o", "", "write to this `FILE`")
	flags.StringVar(&targetName, "target", "table", "what to make: "+strings.Join(names, ", "))
	flags.BoolVar(&noCeilings, "no-ceilings", false, "leave out this machine's ceilings, for output that is used elsewhere")
	flags.StringVar(&context.Mode, "mode", "", "the mode, for a target that describes one context")
	flags.StringVar(&context.Principal, "principal", "", "the principal, likewise")
	flags.StringVar(&context.Tool, "tool", "", "the tool, likewise")
	return cmd
}

// spareInputs refuses an output that would replace a file it was made from.
func spareInputs(p *project.Project, output string) error {
	existing, err := os.Stat(output)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, in := range slices.Concat(p.World.Inputs, p.Sheet.Inputs) {
		if info, err := os.Stat(filepath.Join(p.World.Root, filepath.FromSlash(in.Path))); err == nil && os.SameFile(existing, info) {
			return fmt.Errorf("-o %s would replace one of the inputs; name another file", output)
		}
	}
	return nil
}
