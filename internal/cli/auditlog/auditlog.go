// Package auditlog holds the commands on the audit log that umwelt and umwelt-broker share.
package auditlog

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
)

// Log is how a program reaches its log.
type Log struct {
	// Program is its name, for the examples.
	Program string
	// Use opens the broker for the time of do. List is the same, but does nothing
	// and returns nil where no log has been begun.
	Use, List func(cmd *cobra.Command, do func(*broker.Broker) error) error
	// Create is Use for a setting, which may be made before the first call.
	Create func(cmd *cobra.Command, do func(*broker.Broker) error) error
}

// Commands returns show, export, prune and keep.
func (l Log) Commands() []*cobra.Command {
	return []*cobra.Command{l.showCommand(), l.exportCommand(), l.pruneCommand(), l.keepCommand()}
}

// Operator names whoever runs the command, for the log.
func Operator() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return "uid " + strconv.Itoa(os.Getuid())
}

// Moment is a flag that takes an age or a date.
type Moment struct{ Time *time.Time }

func (m Moment) String() string { return "" }

// Type names the flag's value in the help.
func (Moment) Type() string { return "TIME" }

// Set reads the flag's value.
func (m Moment) Set(text string) (err error) {
	*m.Time, err = logged.ParseTime(text, time.Now())
	return err
}

func (l Log) examples(lines ...string) (text string) {
	for _, line := range lines {
		text += "\n  " + l.Program + " audit " + line
	}
	return text[1:]
}

func (l Log) exportCommand() *cobra.Command {
	var what broker.Export
	cmd := &cobra.Command{
		Use: "export", Short: "Write the log as JSON lines, with its signed end", Args: cobra.NoArgs,
		Long: `Write the log as JSON lines. The export verifies by itself, also if it is only the
later part of the log. It leaves out the text of the calls unless you give --text.`,
		Example: l.examples("export > audit.jsonl", "export --since 7d --text > week.jsonl"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return l.Use(cmd, func(b *broker.Broker) error { return b.ExportSlice(cmd.Context(), cmd.OutOrStdout(), what) })
		},
	}
	cmd.Flags().Var(Moment{&what.Since}, "since", "only what is younger than an age such as 7d, or than a date")
	cmd.Flags().Int64Var(&what.After, "after", 0, "only the records after the one with this `NUMBER`")
	cmd.Flags().BoolVar(&what.Texts, "text", false, "add each call's command, path, URL and arguments")
	return cmd
}

func (l Log) pruneCommand() *cobra.Command {
	var before time.Time
	cmd := &cobra.Command{
		Use: "prune --before TIME", Short: "Remove old records for good", Args: cobra.NoArgs,
		Long: `Remove the records that are older than a time. What remains still verifies, and shows
that it was pruned. Tasks, counters and taints stay as they are. A log that does not
verify is left alone.`,
		Example: l.examples("export > archive.jsonl", "prune --before 90d"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if before.IsZero() {
				return errors.New("say what to remove, as in --before 90d")
			}
			return l.Use(cmd, func(b *broker.Broker) error {
				removed, err := b.PruneAudit(cmd.Context(), before, Operator())
				if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "Removed %d records.\n", removed)
				}
				return err
			})
		},
	}
	cmd.Flags().Var(Moment{&before}, "before", "remove what is older than an age such as 90d, or than a date")
	return cmd
}

func (l Log) keepCommand() *cobra.Command {
	return &cobra.Command{
		Use: "keep [AGE]", Short: "Show or set how long the text of a call is kept", Args: cobra.MaximumNArgs(1),
		Long: `Show or set how long the log keeps each call's command, path, URL and arguments. It is
30 days unless you set it. Older texts are erased at once, and with 0 none is kept.
The records themselves stay until you prune them.`,
		Example: l.examples("keep", "keep 7d", "keep 0"),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			keep := broker.DefaultKeepText
			if len(args) == 0 {
				err = l.List(cmd, func(b *broker.Broker) (err error) {
					keep, err = b.KeepText(cmd.Context())
					return err
				})
			} else if keep, err = logged.ParseAge(args[0]); err == nil {
				err = l.Create(cmd, func(b *broker.Broker) error { return b.SetKeepText(cmd.Context(), keep, Operator()) })
			}
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), describeKeep(keep))
			}
			return err
		},
	}
}

func describeKeep(keep time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case keep == 0:
		return "The text of calls is not kept."
	case keep > day && keep%day == 0:
		return fmt.Sprintf("The text of calls is kept for %d days.", keep/day)
	}
	return fmt.Sprintf("The text of calls is kept for %v.", keep)
}
