package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/project/packs"
)

func init() { register(newPackCommand) }

func newPackCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "pack [NAME]",
		Aliases: []string{"packs"},
		Short:   "List the built-in packs of rules, or print one",
		Long: `List the packs that a policy can take in with @import "umwelt:NAME", or print one.
A pack stands before all of your own rules, so those win.`,
		Example: "  umwelt pack\n  umwelt pack secrets",
		Args:    cobra.MaximumNArgs(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return packs.Names(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				for _, name := range packs.Names() {
					fmt.Fprintf(a.stdout, "%-16s %s\n", name, packs.Summary(name))
				}
				return nil
			}
			text, found := packs.Text(strings.TrimPrefix(args[0], packs.Prefix))
			if !found {
				return fmt.Errorf("there is no pack %q; the packs are %s", args[0], strings.Join(packs.Names(), ", "))
			}
			_, err := fmt.Fprint(a.stdout, text)
			return err
		},
	}
}
