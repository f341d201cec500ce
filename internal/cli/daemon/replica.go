package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
)

func newRecoverCommand(state *string) *cobra.Command {
	var by string
	var force bool
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Go on after PostgreSQL has lost commits: revoke every task, and log the loss",
		Long: `Go on after PostgreSQL has lost commits, as in a failover to a standby that lagged.

Any spend, taint or revocation may be among what was lost, so every open task is
revoked. The loss is logged, and running replicas become ready by themselves.`,
		Example: "  umwelt-broker recover --by ana",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return useLog(cmd.Context(), *state, func(b *broker.Broker) error {
				summary, err := b.Recover(cmd.Context(), by, force)
				if errors.Is(err, broker.ErrNothingLost) {
					return fmt.Errorf("%w, so nothing was changed: if you know of a loss, pass --force", err)
				} else if err != nil {
					return err
				}
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "recovered:", summary)
				return err
			})
		},
	}
	cmd.Flags().StringVar(&by, "by", "operator", "the person's `NAME`, for the audit log")
	cmd.Flags().BoolVar(&force, "force", false, "do so even if no replica has noticed a loss")
	return cmd
}

// warnIfReadOnly says what a replica cannot do without a state folder to write in.
func warnIfReadOnly(state string, log *slog.Logger) {
	probe, err := os.CreateTemp(state, ".new-*")
	if err != nil {
		log.Warn("the state folder cannot be written, so after a restart this replica will not notice commits that the database lost", "error", err)
		return
	}
	_ = errors.Join(probe.Close(), os.Remove(probe.Name())) // an empty leftover does no harm
}

// keepSweeping deletes expired tasks until ctx ends, also while none is opened.
func keepSweeping(ctx context.Context, b *broker.Broker, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(broker.SweepEvery):
		}
		if err := b.Sweep(ctx); err != nil && ctx.Err() == nil {
			log.Warn("cannot sweep expired tasks", "error", err)
		}
	}
}
