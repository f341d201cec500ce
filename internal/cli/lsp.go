package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/review/lsp"
)

func init() { register(newLSPCommand) }

func newLSPCommand(a *app) *cobra.Command {
	var schema bool
	cmd := &cobra.Command{
		Use:   "lsp",
		Short: "Serve an editor, by the Language Server Protocol",
		Long: `Serve an editor on standard input and output. For policies and worlds it gives
the findings of "umwelt check" as you type, with their fixes, and completion,
hover and definitions. It formats policies. It changes no file and runs nothing.`,
		Example: "  umwelt lsp\n  umwelt lsp --schema > world.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if schema {
				_, err := io.WriteString(a.stdout, lsp.WorldSchema)
				return err
			}
			opts, err := a.options()
			if err != nil {
				return err
			}
			// The protocol asks for this status if the editor leaves without saying so.
			if !lsp.Serve(cmd.Context(), opts, a.stdin, a.stdout) {
				return exitCode(1)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&schema, "schema", false, "print the JSON Schema of world files, and exit")
	cmd.Flags().Bool("stdio", true, "accepted because some editors pass it; there is no other transport")
	return cmd
}
