package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/project/importer"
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
be carried over or changed its meaning is listed on standard error.`,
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
			policy, notes := importer.ClaudeSettings(source)
			a.render(a.stderr, nil, notes)
			if notes.HasErrors() || strict && len(notes) > 0 {
				return errFindings
			}
			var files [][2]string
			if worldOutput != "" {
				files = append(files, [2]string{worldOutput, importer.World})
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
