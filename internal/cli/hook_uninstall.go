package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project"
)

func newUninstallCommand(a *app) *cobra.Command {
	var file string
	var forUser bool
	cmd := &cobra.Command{
		Use:   "uninstall [HARNESS...]",
		Short: "Take the hook out of a harness's settings",
		Long: `Take out of the project's settings what "umwelt hook install" put in, for the
harnesses that are named or else for all. All else stays as it is. It needs no
working policy.`,
		Example: `  umwelt hook uninstall
  umwelt hook uninstall --user claude-code`,
		ValidArgs: harness.HookedNames(),
		RunE: func(_ *cobra.Command, args []string) error {
			harnesses, err := parseHarnesses(args)
			switch {
			case err != nil:
				return err
			case file != "" && len(harnesses) != 1:
				return errors.New("--settings names one harness's file; name that harness")
			case len(harnesses) == 0:
				harnesses = harness.Hooked()
			}
			dir, err := a.installedIn()
			if err != nil {
				return err
			}
			removedAny := false
			for _, h := range harnesses {
				paths := wiring.ProjectFiles(h, dir)
				if file != "" {
					paths = []string{file}
				} else if forUser {
					paths = []string{wiring.UserFile(h)}
				}
				for _, path := range paths {
					// One broken file must not keep the hook in the others.
					removed, failure := wiring.Uninstall(path, h)
					if err = errors.Join(err, failure); removed && failure == nil {
						removedAny = true
						fmt.Fprintf(a.stdout, "Took the hook out of %s.\n", fromHere(path))
					}
				}
			}
			if forUser {
				err = errors.Join(err, liftIfUnhooked())
			}
			if !removedAny && err == nil {
				fmt.Fprintln(a.stdout, "The hook was not installed here. For another file, pass --settings.")
			}
			return err
		},
	}
	cmd.Flags().StringVar(&file, "settings", "", "take it out of this `FILE`, in place of the project's")
	cmd.Flags().BoolVar(&forUser, "user", false, "take it out of your own settings, which hold for every repository")
	cmd.MarkFlagsMutuallyExclusive("settings", "user")
	return cmd
}

// installedIn returns the folder that has the harnesses' settings. The world may be
// broken, or gone already, and then that is the working folder.
func (a *app) installedIn() (string, error) {
	if a.worldFile != "" {
		if _, root, _ := a.table(); root != "" {
			return root, nil
		}
	} else if files, _ := project.Find(project.Options{}); files.World != "" {
		return filepath.Abs(filepath.Dir(files.World))
	}
	return os.Getwd()
}
