package daemon

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
)

// greeting is the one line that a local broker prints: how to reach it, or why it did not start.
type greeting struct {
	URL           string `json:"url,omitempty"`
	OperatorToken string `json:"operator_token,omitempty"`
	ExecutorToken string `json:"executor_token,omitempty"`
	Error         string `json:"error,omitempty"`
}

func newLocalCommand(state *string) *cobra.Command {
	s := &server{}
	cmd := &cobra.Command{
		Use:   "local",
		Short: "Serve the broker to the program that starts this, until standard input closes",
		Long: `Serve the broker to the program that starts this, as the npm and Python packages do.

It listens on a free port of loopback, with new tokens that are written nowhere but
in one line of JSON on standard output. It stops when standard input closes, as it
does when that program ends. Tasks and budgets stay in the state folder.`,
		Example: "  umwelt-broker local --state /var/lib/agent",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := context.WithCancel(cmd.Context())
			defer stop()
			go func() {
				_, _ = io.Copy(io.Discard, cmd.InOrStdin()) // a failure ends it too
				stop()
			}()
			// Standard error is the parent's, which should hear only of trouble.
			s.config.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
			// Nobody is left to report a run once the parent has gone.
			s.address, s.config.Grace = "127.0.0.1:0", time.Millisecond
			s.operator = token{whose: "operator", given: rand.Text() + rand.Text()}
			s.executor = token{whose: "executor", given: rand.Text() + rand.Text()}
			out, greeted := json.NewEncoder(cmd.OutOrStdout()), false
			s.ready = func(url string) error {
				greeted = true
				return out.Encode(greeting{URL: url, OperatorToken: s.operator.given, ExecutorToken: s.executor.given})
			}
			dir, err := stateFolder(*state)
			if err == nil {
				err = s.run(ctx, dir)
			}
			if err != nil && !greeted {
				// The parent raises it as its own error, so it is not printed twice.
				cmd.Root().SetErr(io.Discard)
				_ = out.Encode(greeting{Error: err.Error()})
			}
			return err
		},
	}
	// The flags that are left out still get their defaults.
	all := serveCommand(s, state).Flags()
	for _, name := range []string{"world", "policy", "var", "approval-ttl"} {
		cmd.Flags().AddFlag(all.Lookup(name))
	}
	return cmd
}
