package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/cli/auditlog"
)

func init() { register(newApproversCommand) }

func newApproversCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approvers",
		Short: "List, add and remove the people who may answer parked calls",
		Long: `An approver has a name and a token. The token lists parked calls and answers them,
in the console or through umwelt-broker, and does nothing else. An approver cannot
answer for a task whose principal has their name.`,
		Example: `  umwelt approvers
  umwelt approvers add on-call
  umwelt approvers remove on-call`,
		Args: cobra.NoArgs,
	}
	state := newStateDir(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var all []broker.Approver
		err := state.list(func(b *broker.Broker) (err error) {
			all, err = b.Approvers(cmd.Context())
			return err
		})
		if err == nil && len(all) == 0 {
			a.sayf("There is no approver. Add one with `umwelt approvers add NAME`.")
		}
		for _, approver := range all {
			a.sayf("%-24s  added %s", approver.Name, approver.Created.Local().Format(time.DateTime))
		}
		return err
	}
	add := &cobra.Command{
		Use: "add NAME", Short: "Add an approver, and print their token", Example: "  umwelt approvers add on-call", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return state.start(func(b *broker.Broker) error {
				_, token, err := b.AddApprover(cmd.Context(), args[0], auditlog.Operator())
				if err == nil {
					fmt.Fprintf(a.stderr, "This is the token of %s. It is shown only now; keep it where no agent can read it.\n", args[0])
					fmt.Fprintln(a.stdout, token)
				}
				return withoutVerdict(err)
			})
		},
	}
	remove := &cobra.Command{
		Use: "remove NAME", Short: "Remove an approver; their token ends at once", Example: "  umwelt approvers remove on-call", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := state.use(func(b *broker.Broker) error { return b.RemoveApprover(cmd.Context(), args[0], auditlog.Operator()) })
			if err == nil {
				a.sayf("removed %s", args[0])
			}
			return err
		},
	}
	cmd.AddCommand(&cobra.Command{Use: "list", Short: "List the approvers", Example: "  umwelt approvers list", Args: cobra.NoArgs, RunE: cmd.RunE}, add, remove)
	return cmd
}

// withoutVerdict words a refusal for the operator, who made no call that could be denied.
func withoutVerdict(err error) error {
	if refusal, ok := errors.AsType[*broker.Refusal](err); ok {
		return errors.New(refusal.Reason)
	}
	return err
}
