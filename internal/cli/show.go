package cli

import (
	"bytes"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/review/overview"
)

func init() { register(newShowCommand) }

func newShowCommand(a *app) *cobra.Command {
	var context checker.Context
	cmd := &cobra.Command{
		Use:   "show [--mode MODE] [--principal PRINCIPAL]",
		Short: "Show what the agent may do, at a glance",
		Long: `Show what the agent may do: today's files as a tree, collapsed where they are
alike, then the tools, programs and hosts. There is a column for each mode.`,
		Example: `  umwelt show
  umwelt show --mode review --principal ana
  umwelt show --task untrusted`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			p, err := a.governing()
			if err != nil {
				return err
			}
			var text bytes.Buffer
			done := a.working("deciding")
			err = overview.Write(&text, p, context, colour(a.stdout))
			done()
			if err == nil {
				_, err = text.WriteTo(a.stdout)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&context.Mode, "mode", "", "show only this `MODE`")
	flags.StringVar(&context.Principal, "principal", "", "for calls made by this `PRINCIPAL`")
	flags.StringVar(&context.Tool, "tool", "", "for accesses made through this `TOOL`")
	flags.StringSliceVar(&context.Task, "task", nil, "for a task that has gained these `CLASSES`")
	return cmd
}
