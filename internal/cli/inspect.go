package cli

import (
	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/run"
)

func init() { register(newInspectCommand) }

func newInspectCommand(a *app) *cobra.Command {
	command := run.Command{Stdout: a.stdout, Stderr: a.stderr}
	var opts gate.Options
	var listFiles bool
	cmd := &cobra.Command{
		Use:   "inspect [flags] FILE.wasm",
		Short: "List a component's or a module's imports beside what the world would give it",
		Long: `List what a WASI component or module imports, beside what the world and the
policy would give it through each, and a component's functions. Nothing is run.

Exit status: 0 if it would start, 1 if it is denied or imports something that
umwelt does not provide, 2 if it cannot be read.`,
		Example: `  umwelt inspect tool.wasm
  umwelt inspect --mode review --files tool.wasm`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.prepareRun(&command, opts, args); err != nil {
				return err
			}
			defer command.Gate.Close() //nolint:errcheck // nothing was written
			starts, err := command.Inspect(cmd.Context(), listFiles)
			if err == nil && !starts {
				return errFindings
			}
			return err
		},
	}
	a.addRunFlags(cmd, &command, &opts)
	cmd.Flags().BoolVar(&listFiles, "files", false, "name every file that it could read or change")
	return cmd
}
