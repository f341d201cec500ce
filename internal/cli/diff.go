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
	var staged, preCommit, showOnly bool
	cmd := &cobra.Command{
		Use:   "diff [REV | FROM TO]",
		Short: "Prove what a change does to an agent's authority",
		Long: `Compare a git revision (HEAD by default) with the working tree, two folders, or
two snapshots. Every permission and cap that widened or narrowed is listed under
the rule, entity or scope that caused it, with a query for "umwelt decide" that
shows it. Files that nobody has written yet count too, and so does a hook or an
@assert that was removed or weakened. Without -w, -p or --var, every world in the
repository is compared.

Exit status: 0 if it is proved that nothing widened; 1 if something did, if
something could not be compared, or if a side has errors; 2 for wrong usage.`,
		Example: `  umwelt diff
  umwelt diff origin/main --format markdown
  umwelt diff --from old/ --to new/ --format json
  umwelt diff before.yml after.yml`,
		Args: cobra.MaximumNArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := diff.Format(format).Check(); err != nil {
				return err
			}
			if preCommit && len(args) == 0 {
				base, err := preCommitBase()
				if err != nil {
					return err
				}
				args = []string{base}
			}
			report, err := a.diff(from, to, args, staged || preCommit)
			if err != nil {
				return err
			}
			for _, invalid := range report.Invalid {
				fmt.Fprintln(a.stderr, diag.Printable("In "+invalid.Side+":"))
				a.render(a.stderr, nil, invalid.Diags)
			}
			// pre-commit shows whatever this hook prints, and most commits change nothing.
			if preCommit && report.Safe() && len(report.Narrowed) == 0 {
				return nil
			}
			if err := report.Write(a.stdout, diff.Format(format), colour(a.stdout)); err != nil {
				return err
			}
			if showOnly || report.Safe() || (preCommit && report.SafeToCommit()) {
				return nil
			}
			if preCommit {
				fmt.Fprintln(a.stderr, "If that is meant, commit with SKIP=umwelt-diff in the environment.")
			}
			return errFindings
		},
	}
	cmd.Flags().StringVar(&from, "from", "", "the earlier folder or snapshot, as a `PATH`")
	cmd.Flags().StringVar(&to, "to", "", "the later folder or snapshot, as a `PATH`")
	cmd.Flags().StringVar(&format, "format", "text", "text, markdown or json")
	cmd.Flags().BoolVar(&staged, "staged", false, "compare with what git has staged, in place of the working tree")
	cmd.Flags().BoolVar(&preCommit, "pre-commit", false, "judge the commit that is being made, and say nothing if it changes nothing")
	cmd.Flags().BoolVar(&showOnly, "exit-zero", false, "exit with 0 whatever the report says")
	return cmd
}

func (a *app) diff(from, to string, args []string, staged bool) (*diff.Report, error) {
	defer a.working("comparing")()
	shared, err := a.options()
	opts := diff.Options{Options: shared, Staged: staged, Hooks: hookReader()}
	switch {
	case err != nil:
		return nil, err
	case (from == "") != (to == ""), from != "" && len(args) > 0:
		return nil, errors.New("give --from and --to together, and no revision with them; see `umwelt diff --help`")
	case staged && (from != "" || len(args) == 2):
		return nil, errors.New("--staged compares a revision with git's index, so it takes no folders or snapshots")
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
