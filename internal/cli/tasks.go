package cli

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/grants"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/cli/auditlog"
)

func init() {
	register(newTasksCommand)
	register(newRevokeCommand)
	register(newKeysCommand)
}

func newTasksCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tasks",
		Short: "List the broker's tasks and conversations, or open a task",
		Example: `  umwelt tasks
  umwelt tasks open --principal ana --mode review --request "Summarise the notes"`,
		Args: cobra.NoArgs,
	}
	state := newStateDir(cmd)
	var all, asJSON bool
	cmd.Flags().BoolVar(&all, "all", false, "also those that are revoked or expired")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a task")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return state.list(func(b *broker.Broker) error {
			tasks, err := b.Tasks(cmd.Context())
			if err != nil {
				return err
			}
			tasks = slices.DeleteFunc(tasks, func(t broker.Task) bool { return !all && taskStatus(&t) != "open" })
			if asJSON {
				return jsonLines(a, tasks)
			}
			for i := range tasks {
				a.sayf("%s", taskLine(&tasks[i]))
			}
			return nil
		})
	}
	cmd.AddCommand(newTaskOpenCommand(a, state))
	return cmd
}

func taskStatus(t *broker.Task) string {
	switch {
	case t.Revoked:
		return "revoked"
	case !t.Expires.IsZero() && !time.Now().Before(t.Expires):
		return "expired"
	}
	return "open"
}

func taskLine(t *broker.Task) string {
	line := fmt.Sprintf("%s %s %s", t.ID, t.Created.Format(time.RFC3339), taskStatus(t))
	for _, field := range [][2]string{
		{"conversation", t.Conversation}, {"parent", cmp.Or(t.Parents...)}, {"principal", t.Principal},
		{"mode", t.Mode}, {"role", t.Role}, {"taints", strings.Join(t.Taints, ",")},
	} {
		if field[1] != "" {
			line += " " + field[0] + "=" + field[1]
		}
	}
	if t.Request != "" {
		line += fmt.Sprintf(" %.60q", t.Request)
	}
	return line
}

func newTaskOpenCommand(a *app, state *stateDir) *cobra.Command {
	var spec broker.TaskSpec
	var sheet string
	cmd := &cobra.Command{
		Use:   "open",
		Short: "Open a task, and print its id and the handle for its agent",
		Long: `Open a task, and print its id and the handle for its agent. The handle is a
secret, and cannot be shown again. Any broker on the same state accepts it.`,
		Example: `  umwelt tasks open --principal ana --ttl 30m --request "Mail the report to bob@example.com"
  umwelt tasks open --mode research --grants read-only.css`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if spec.TTL <= 0 {
				return errors.New("--ttl must be above zero, such as 30m")
			}
			p, err := a.project()
			if err != nil {
				return err
			}
			if sheet != "" {
				source, _, err := textfile.Read(sheet, sheet, broker.MaxSheet)
				if err != nil {
					return err
				}
				// An empty file grants nothing; no file leaves the table as it is.
				spec.Sheet = source.Text + "\n"
			}
			opts := broker.Options{Table: p.Table, Root: p.World.Root, Compile: grants.Compiler(p.World, p.Sheet), State: state.flag}
			return withBroker(opts, func(b *broker.Broker) error {
				task, handle, err := b.OpenTask(cmd.Context(), spec)
				if why, ok := errors.AsType[*broker.Refusal](err); ok {
					return errors.New(strings.ReplaceAll(why.Reason, "grants:", sheet+":"))
				} else if err != nil {
					return err
				}
				return jsonLines(a, []map[string]string{{"id": task.ID, "handle": string(handle), "expires": task.Expires.Format(time.RFC3339)}})
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&spec.Principal, "principal", "", "the principal `NAME` that the agent acts as")
	flags.StringVar(&spec.Mode, "mode", "", "the mode `NAME` that it works in")
	flags.StringVar(&spec.Request, "request", "", "your request in your own words, the `TEXT` that :requested reads")
	flags.DurationVar(&spec.TTL, "ttl", broker.DefaultTaskTTL, "how long the task lives")
	flags.StringVar(&sheet, "grants", "", "a policy `FILE` that narrows the table for this task")
	return cmd
}

func newRevokeCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke TASK",
		Short: "End a task or a conversation, with its sub-tasks and running calls",
		Long: `End a task and its sub-tasks for good. TASK is an id from ` + "`umwelt tasks`" + `, or a
harness's own id of a conversation. Once this returns, none of their calls
starts, even with a credential already minted, and running ones are cancelled.`,
		Example: `  umwelt revoke 8d41c07e55a2b9f3 -m "it is going in circles"`,
		Args:    cobra.ExactArgs(1),
	}
	state := newStateDir(cmd)
	reason := cmd.Flags().StringP("message", "m", "", "why, as `TEXT` for the log")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return state.use(func(b *broker.Broker) error {
			id := args[0]
			if _, err := b.Task(cmd.Context(), broker.ConversationTask(id)); err == nil {
				id = broker.ConversationTask(id)
			}
			if err := b.Revoke(cmd.Context(), id, auditlog.Operator(), *reason); errors.Is(err, broker.ErrNotFound) {
				return fmt.Errorf("%w; `umwelt tasks` lists them", err)
			} else if err != nil {
				return err
			}
			a.sayf("revoked %s", id)
			return nil
		})
	}
	return cmd
}

func newKeysCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "keys",
		Short:   "List the public keys that sign credentials and the log, or rotate them",
		Example: "  umwelt keys\n  umwelt keys rotate",
		Args:    cobra.NoArgs,
	}
	state := newStateDir(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		keys, err := state.keys()
		for _, key := range keys {
			status := "current"
			if !key.Retired.IsZero() {
				status = "retired " + key.Retired.Format(time.RFC3339)
			}
			a.sayf("%s %s %s", key.ID, base64.StdEncoding.EncodeToString(key.Public), status)
		}
		return state.unlessUnused(err)
	}
	cmd.AddCommand(&cobra.Command{
		Use: "rotate", Short: "Replace the signing key", Example: "  umwelt keys rotate", Args: cobra.NoArgs,
		Long: `Replace the signing key, and forget its private half. Running brokers follow at
once. Credentials already minted stay good, and the log still verifies.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return state.use(func(b *broker.Broker) error {
				id, err := b.RotateKey(cmd.Context(), auditlog.Operator())
				if err == nil {
					a.sayf("the signing key is now %s", id)
				}
				return err
			})
		},
	})
	return cmd
}
