package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/run"
)

func init() { register(newRuntimeCommand) }

// newRuntimeCommand is for umwelt itself, which starts it for each run of a module or a component.
func newRuntimeCommand(*app) *cobra.Command {
	return &cobra.Command{Use: run.RuntimeCommand, Hidden: true, Run: func(*cobra.Command, []string) { run.ServeRuntime() }}
}

// withToolbox calls do, with a component's functions as the server if the command names one.
func (f *mcpFlags) withToolbox(ctx context.Context, g *gate.Gate, do func(context.Context, *gate.Gate) error) error {
	if f.target.IsComponent {
		box, err := run.OpenToolbox(ctx, g, f.target.Argv, f.target.Stderr)
		if err != nil {
			return err
		}
		defer box.Close()
		f.target.Toolbox = box
	}
	return do(ctx, g)
}
