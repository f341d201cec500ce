package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/review/diff"
)

func init() { register(newDiffCommand) }

func newDiffCommand(a *app) *cobra.Command {
	var from, to, format string
	cmd := &cobra.Command{
		Use:   "diff [REV | FROM TO]",
		Short: "Prove what a change does to an agent's authority",
		Long: `Compare a git revision (HEAD by default) with the working tree, two folders, or
two snapshots. Every permission and cap that widened or narrowed is listed under
the rule, entity or scope that caused it, with a query for "umwelt decide" that
shows it. Files that nobody has written yet count too.

Exit status: 0 if it is proved that nothing widened; 1 if something did, if the
analysis ran out of budget, or if a side has errors; 2 for wrong usage.`,
		Example: `  umwelt diff
  umwelt diff origin/main --format markdown
  umwelt diff --from old/ --to new/ --format json
  umwelt diff before.yml after.yml`,
		Args: cobra.MaximumNArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := diff.Format(format).Check(); err != nil {
				return err
			}
			report, err := a.diff(from, to, args)
			if invalid, ok := errors.AsType[*diff.Invalid](err); ok {
				fmt.Fprintln(a.stderr, diag.Printable("In "+invalid.Side+":"))
				a.render(a.stderr, nil, invalid.Diags)
				report = invalid.Report()
			} else if err != nil {
				return err
			}
			if err := report.Write(a.stdout, diff.Format(format), colour(a.stdout)); err != nil {
				return err
			}
			if !report.Safe() {
				return errFindings
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "the earlier folder or snapshot, as a `PATH`")
	cmd.Flags().StringVar(&to, "to", "", "the later folder or snapshot, as a `PATH`")
	cmd.Flags().StringVar(&format, "format", "text", "text, markdown or json")
	return cmd
}

func (a *app) diff(from, to string, args []string) (*diff.Report, error) {
	defer a.working("comparing")()
	opts, err := a.options()
	switch {
	case err != nil:
		return nil, err
	case (from == "") != (to == ""), from != "" && len(args) > 0:
		return nil, errors.New("give --from and --to together, and no revision with them; see `umwelt diff --help`")
	case len(args) == 2:
		from, to = args[0], args[1]
	case len(args) == 1:
		return diff.Revision(args[0], opts)
	case from == "":
		return diff.Revision("HEAD", opts)
	}
	var folders [2]bool
	for i, path := range []string{from, to} {
		info, err := os.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("%w; give two folders or two snapshots, or one revision to compare with the working tree", err)
		}
		folders[i] = info.IsDir()
	}
	switch {
	case folders[0] != folders[1]:
		return nil, errors.New("a folder cannot be compared with a file; give two folders or two snapshots")
	case folders[0] || len(opts.Policies) > 0:
		return diff.Folders(from, to, opts)
	}
	return diff.Snapshots(from, to)
}
