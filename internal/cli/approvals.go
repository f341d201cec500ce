package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/cli/auditlog"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

func init() { register(newApprovalsCommand) }

func newApprovalsCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approvals",
		Short: "Show the calls that wait for a person, and answer them",
		Long: `Show each call that waits for a person, with all that it would do. An approval
covers that one call, once, until it expires; the agent then repeats the call.`,
		Example: `  umwelt approvals
  umwelt approvals --watch
  umwelt approvals approve 3f9c2a71d04be856
  umwelt approvals deny 3f9c2a71d04be856 -m "keep last week's logs"`,
		Args: cobra.NoArgs,
	}
	state := newStateDir(cmd)
	var asJSON bool
	cmd.PersistentFlags().BoolVar(&asJSON, "json", false, "print one JSON object a call")
	watch := cmd.Flags().Bool("watch", false, "go on, and show each call as it parks")
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		a.warnOfNotifier(state)
		if *watch {
			return state.start(func(b *broker.Broker) error { return a.watchApprovals(cmd.Context(), b, asJSON) })
		}
		var open []broker.Approval
		err := state.list(func(b *broker.Broker) (err error) {
			if len(ids) == 0 {
				open, err = b.Approvals(cmd.Context())
				return err
			}
			one, err := b.Approval(cmd.Context(), ids[0])
			open = append(open, one)
			return err
		})
		switch {
		case err != nil:
			return err
		case asJSON:
			return jsonLines(a, open)
		case len(open) == 0:
			a.sayf("No call waits for approval.")
		}
		for i := range open {
			if i > 0 {
				a.sayf("")
			}
			a.showApproval(&open[i])
		}
		return nil
	}
	list := &cobra.Command{Use: "list", Short: "Show every call that waits", Example: "  umwelt approvals list --json", Args: cobra.NoArgs, RunE: cmd.RunE}
	list.Flags().AddFlag(cmd.Flags().Lookup("watch"))
	cmd.AddCommand(
		list,
		&cobra.Command{Use: "show ID", Short: "Show one call that waits", Example: "  umwelt approvals show 3f9c2a71d04be856", Args: cobra.ExactArgs(1), RunE: cmd.RunE},
		newAnswerCommand(a, state, "approve", "approved", "Let one parked call run"),
		newAnswerCommand(a, state, "deny", "denied", "Refuse one parked call"),
		newNotifyCommand(a, state),
	)
	return cmd
}

func newAnswerCommand(a *app, state *stateDir, verb, done, short string) *cobra.Command {
	answer := broker.Answer{Approve: verb == "approve"}
	cmd := &cobra.Command{
		Use: verb + " ID", Short: short, Args: cobra.ExactArgs(1),
		Example: fmt.Sprintf(`  umwelt approvals %s 3f9c2a71d04be856 -m "as we discussed"`, verb),
		RunE: func(cmd *cobra.Command, args []string) error {
			answer.By = auditlog.Operator()
			err := state.use(func(b *broker.Broker) error { return b.Answer(cmd.Context(), args[0], answer) })
			if err == nil {
				a.sayf("%s %s", done, args[0])
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&answer.Message, "message", "m", "", "a `TEXT` for the agent and the log")
	return cmd
}

func (a *app) showApproval(p *broker.Approval) {
	a.sayf("approval %s, open for %v", p.ID, time.Until(p.Expires).Round(time.Second))
	// Whoever reads the queue may not be the person who set the task.
	for _, field := range [][2]string{{"project", p.Project}, {"request", p.Request}, {"agent adds", p.SubRequest}} {
		for line := range strings.Lines(field[1]) {
			a.sayf("  %-10s %s", field[0], strings.TrimRight(line, "\r\n"))
		}
	}
	fmt.Fprint(a.stdout, gate.Describe(*p))
}

func jsonLines[T any](a *app, values []T) error {
	for _, value := range values {
		if err := json.NewEncoder(a.stdout).Encode(value); err != nil {
			return err
		}
	}
	return nil
}
