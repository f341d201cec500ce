package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/importer"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/world"
)

func init() { register(newImportCommand) }

func newImportCommand(a *app) *cobra.Command {
	var output, worldOutput string
	var strict bool
	cmd := &cobra.Command{
		Use:   "import claude-settings FILE",
		Short: "Turn Claude Code's permission rules into a policy",
		Long: `Write the policy that decides as the "permissions" of a Claude Code settings file
do, to standard output or to a new file. Each rule that was malformed, could not
be carried over or changed its meaning is listed on standard error.

In a project whose policy imports umwelt:base, only the rules themselves are
written, to be added to that policy.`,
		Example: `  umwelt import claude-settings .claude/settings.json
  umwelt import claude-settings .claude/settings.json -o umwelt.umw --world-output umwelt.world.yml`,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 || args[0] != "claude-settings" {
				return errors.New("give the format and a file: umwelt import claude-settings .claude/settings.json")
			}
			source, _, err := textfile.Read(args[1], args[1], jsonc.MaxSize)
			if err != nil {
				return err
			}
			target, err := a.importTarget(worldOutput != "")
			if err != nil {
				return err
			}
			imported, notes := importer.ClaudeSettings(source, target)
			policy := imported.Policy
			if worldOutput == "" {
				for _, mount := range imported.Mounts {
					notes.Warnf("not-carried", source.At(1, 1, 0), "an additional folder belongs in the world").Helpf("add to its projections: %s", mount)
				}
			}
			a.render(a.stderr, nil, notes)
			if notes.HasErrors() || (strict && len(notes) > 0) {
				return errFindings
			}
			var files [][2]string
			if worldOutput != "" {
				files = append(files, [2]string{worldOutput, imported.World()})
			}
			if output != "" && output != "-" {
				return createFiles(append(files, [2]string{output, policy})...)
			}
			if err := createFiles(files...); err != nil {
				return err
			}
			_, err = fmt.Fprint(a.stdout, policy)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&output, "output", "o", "", "write the policy to this new `FILE`")
	flags.StringVar(&worldOutput, "world-output", "", "also write a world for it to this new `FILE`")
	flags.BoolVar(&strict, "strict", false, "write nothing, and exit 1, if any rule is listed")
	return cmd
}

// importTarget describes the project that the rules are to join. With a world of
// their own, or where there is no policy yet, they must stand alone.
func (a *app) importTarget(alone bool) (importer.Target, error) {
	if opts, err := a.options(); err == nil && !alone {
		if p, _, err := project.Read(opts); err == nil && p.Sheet != nil {
			target, err := importer.TargetAt(p.World.Root)
			target.HasBase = slices.ContainsFunc(p.Sheet.Packs, func(pack world.Input) bool { return pack.Path == packs.Prefix+"base" })
			return target, err
		}
	}
	return importer.TargetAt(".")
}
