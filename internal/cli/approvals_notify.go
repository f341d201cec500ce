package cli

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/notifier"
)

func init() {
	gate.Parked = func(state string, parked *broker.Approval) {
		notifier.Detach(state, notifier.Of(parked), "approvals", "notify", "--deliver", "--state", state)
	}
}

func newNotifyCommand(a *app, state *stateDir) *cobra.Command {
	settings := filepath.Join(userconfig.InHome("~"), userconfig.NotifyName)
	cmd := &cobra.Command{
		Use:   "notify",
		Short: "Try the command or webhook that is told when a call parks",
		Long: `Send a test to each command and webhook in ` + settings + ` and in
` + filepath.Join(userconfig.Organisation(), userconfig.NotifyName) + `. Such a file looks like this:

  command: [sh, -c, 'notify-send -- "An agent waits" "$UMWELT_SUMMARY"']
  webhook: https://chat.example/hooks/approvals`,
		Example: "  umwelt approvals notify",
		Args:    cobra.NoArgs,
	}
	deliver := cmd.Flags().Bool("deliver", false, "send the notice on standard input")
	_ = cmd.Flags().MarkHidden("deliver") // the flag exists
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := state.path()
		if err != nil {
			return err
		}
		notice := notifier.Trial("")
		if *deliver {
			if err := json.NewDecoder(a.stdin).Decode(&notice); err != nil {
				return fmt.Errorf("cannot read the notice: %w", err)
			}
		}
		receivers, err := notifier.Deliver(cmd.Context(), dir, notice)
		switch {
		case err != nil:
			return err
		case receivers == 0:
			return fmt.Errorf("nobody is told when a call parks: set a command or a webhook in %s; see `umwelt approvals notify --help`", settings)
		}
		a.sayf("The test was delivered.")
		return nil
	}
	return cmd
}

// warnOfNotifier says so if the person may have missed a parked call.
func (a *app) warnOfNotifier(state *stateDir) {
	dir, err := state.path()
	if err != nil {
		return
	}
	if failure := notifier.LastFailure(dir); failure != "" {
		fmt.Fprintf(a.stderr, "umwelt: %s. Once that is mended, run `umwelt approvals notify`.\n", diag.Printable(failure))
	}
}
