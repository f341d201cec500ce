package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/reformat"
	"github.com/umwelt-policy/umwelt/world"
)

func init() { register(newFmtCommand) }

func newFmtCommand(a *app) *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "fmt [--check] [FILE|FOLDER…]",
		Short: "Lay out policy files in the standard way",
		Long: `Lay out policy files in the standard way, and list those that changed. Comments,
meaning, line endings, encoding and file mode are kept. A file with a syntax
error is reported and left as it is.

A folder stands for the *.umw files beneath it. With no argument, the policy and
the files that it imports from its own folder or beneath are laid out.`,
		Example: "  umwelt fmt\n  umwelt fmt --check .\n  umwelt fmt policies/ci.umw",
		RunE: func(_ *cobra.Command, args []string) error {
			paths, err := a.filesToFormat(args)
			if err != nil {
				return err
			}
			var failures []error
			findings := false
			for _, path := range paths {
				differs, diags, err := reformat.File(path, !check)
				a.render(a.stderr, nil, diags)
				if err != nil {
					failures = append(failures, err)
				} else if differs {
					fmt.Fprintln(a.stdout, diag.Printable(path))
				}
				findings = findings || diags.HasErrors() || (differs && check)
			}
			if len(failures) == 0 && findings {
				return errFindings
			}
			return errors.Join(failures...)
		},
	}
	cmd.Flags().BoolVar(&check, "check", false, "change nothing, and exit 1 if a file would change")
	return cmd
}

func (a *app) filesToFormat(args []string) ([]string, error) {
	if len(args) > 0 {
		return reformat.Expand(append(args, a.policyFiles...))
	}
	if len(a.policyFiles) > 0 {
		return a.policyFiles, nil
	}
	files, err := project.Find(project.Options{World: a.worldFile})
	if errors.Is(err, project.ErrNoWorld) {
		// A policy can be laid out without a world.
		files, err = project.Find(project.Options{World: project.WorldName})
	}
	if err != nil {
		return nil, err
	}
	// Only the imports are wanted, so an empty world will do, and its errors do not matter.
	root, err := filepath.EvalSymlinks(filepath.Dir(files.Policies[0]))
	if err != nil {
		return nil, err
	}
	empty := &world.World{Root: root}
	sheet, _, err := cascade.Load(empty, files.Policies)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, input := range sheet.Inputs {
		if filepath.IsLocal(input.Path) {
			paths = append(paths, pathFromHere(&project.Project{World: empty})(input.Path))
		}
	}
	return paths, nil
}
