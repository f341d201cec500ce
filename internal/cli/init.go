package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/starter"
)

func init() { register(newInitCommand) }

func newInitCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a first world and policy for a repository",
		Long: `Look at a repository and write umwelt.world.yml and umwelt.umw. The policy imports
the built-in packs that fit, and takes over the project's rules for Claude Code.
Secrets are hidden, sources and output are editable, any program runs in the
sandbox, and the rest needs approval. Nothing is ever overwritten.`,
		Example: "  umwelt init\n  umwelt init services/billing",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if a.worldFile != "" || len(a.policyFiles) > 0 {
				return errors.New("init chooses the files' names; leave out --world and --policy, and rename them afterwards")
			}
			dir := cmp.Or(strings.Join(args, ""), ".")
			survey, err := starter.Look(dir)
			if err != nil {
				return err
			}
			// A file with the usual name would take the place of one with another.
			entries, _ := os.ReadDir(dir) // it has just been read
			for _, e := range entries {
				if name := e.Name(); strings.HasSuffix(name, ".world.yml") || strings.HasSuffix(name, ".umw") {
					return fmt.Errorf("%s is already there, so nothing was written; edit it, or move it away first", filepath.Join(dir, name))
				}
			}
			a.render(a.stderr, nil, survey.Notes)
			if survey.Notes.HasErrors() {
				// A denial in those settings would be lost.
				return errFindings
			}
			world, policy := filepath.Join(dir, project.WorldName), filepath.Join(dir, project.PolicyName)
			if err := createFiles([2]string{world, survey.World()}, [2]string{policy, survey.Policy()}); err != nil {
				return err
			}
			fmt.Fprintf(a.stdout, "Wrote %s and %s", world, policy)
			if len(survey.Ecosystems) > 0 {
				fmt.Fprintf(a.stdout, " for %s", strings.Join(survey.Ecosystems, ", "))
			}
			fmt.Fprintln(a.stdout, ".")
			if len(survey.Settings) > 0 {
				fmt.Fprintf(a.stdout, "Took over the rules in %s.\n", strings.Join(survey.Settings, " and "))
			}
			written, err := a.loaded(project.Load(project.Options{World: world, Policies: []string{policy}}))
			if err != nil {
				return err
			}
			a.reportHidden(starter.HiddenTracked(dir, written.Table))
			if err := a.trustOwn(written, len(survey.Settings) > 0); err != nil {
				return err
			}
			install, others := harness.InstallExample()
			fmt.Fprintf(a.stdout, "Read them, then run: %s (or %s)\n", install, others)
			return nil
		},
	}
}

// reportHidden names the tracked files that the new policy hides, since a build may miss them.
func (a *app) reportHidden(paths []string) {
	const maxNamed = 20
	if len(paths) == 0 {
		return
	}
	fmt.Fprintln(a.stdout, "Git tracks these files, and the policy hides them:")
	for _, path := range paths[:min(len(paths), maxNamed)] {
		fmt.Fprintf(a.stdout, "  %s\n", diag.Printable(path))
	}
	if len(paths) > maxNamed {
		fmt.Fprintf(a.stdout, "  and %d more\n", len(paths)-maxNamed)
	}
	fmt.Fprintf(a.stdout, "If one holds no secret, add a rule such as: file[path=%s] { visible: true; }\n", diag.Printable(cssparse.Quote(paths[0])))
}

// createFiles writes new files, each a path and its text: all of them, or none.
func createFiles(files ...[2]string) error {
	if len(files) == 0 {
		return nil
	}
	path, text := files[0][0], files[0][1]
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is already there, so nothing was written; name another file, or move it away first", path)
	} else if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	if err = errors.Join(err, f.Close()); err == nil {
		err = createFiles(files[1:]...)
	}
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
