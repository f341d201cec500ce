// Package daemon is the umwelt-broker command.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/broker/store/postgres"
	"github.com/umwelt-policy/umwelt/internal/base/version"
	"github.com/umwelt-policy/umwelt/internal/cli/auditlog"
	"github.com/umwelt-policy/umwelt/internal/enforce/service"
)

// postgresVariable is no flag, since a URL may hold a password.
const postgresVariable = "UMWELT_POSTGRES"

// Main runs the command, and returns its exit code: 1 for a bad audit log, 2 for any other failure.
func Main(args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal kills.
	context.AfterFunc(ctx, stop)

	root := &cobra.Command{
		Use:   "umwelt-broker",
		Short: "Serve umwelt's broker over HTTP",
		Long: "Serve umwelt's broker over HTTP, to agents and tools in any language.\n\n" +
			"The state is in SQLite, or in the PostgreSQL database whose URL is in $" + postgresVariable + ".",
		Example:      "  umwelt-broker serve\n  umwelt-broker audit verify",
		Version:      version.String(),
		SilenceUsage: true, SilenceErrors: true,
	}
	state := root.PersistentFlags().String("state", "", "the `DIR` of the broker's state (default: $UMWELT_STATE, else ~/.local/state/umwelt)")
	root.AddCommand(newServeCommand(state), newLocalCommand(state), newAuditCommand(state), newRecoverCommand(state), newDigestCommand(), &cobra.Command{
		Use: "openapi", Short: "Print the OpenAPI description", Example: "  umwelt-broker openapi > openapi.json", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			document, err := service.OpenAPI()
			if err == nil {
				_, err = fmt.Fprintf(stdout, "%s\n", document)
			}
			return err
		},
	})
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	err := root.ExecuteContext(ctx)
	if fault, ok := errors.AsType[*audit.Fault](err); ok {
		fmt.Fprintln(stdout, "bad", fault)
		return 1
	} else if err != nil {
		fmt.Fprintln(root.ErrOrStderr(), "umwelt-broker:", err)
		return 2
	}
	return 0
}

func stateFolder(flag string) (string, error) {
	if flag != "" {
		return flag, nil
	}
	return broker.DefaultState()
}

// openStore opens the store that the environment names. Nil stands for SQLite.
func openStore(ctx context.Context) (store.Store, error) {
	url, set, err := takeVariable(postgresVariable)
	if err != nil || !set {
		return nil, err
	}
	return postgres.Open(ctx, url)
}

// takeVariable reads a variable, and keeps it from the commands that secrets run.
// One that is set but empty is a script's slip, and must not pass for a default.
func takeVariable(name string) (value string, set bool, err error) {
	value, set = os.LookupEnv(name)
	if set && value == "" {
		return "", true, fmt.Errorf("$%s is empty: give it a value, or unset it", name)
	}
	return value, set, os.Unsetenv(name)
}

// useLog opens a service's store for a command on its log.
func useLog(ctx context.Context, state string, do func(*broker.Broker) error) error {
	dir, err := stateFolder(state)
	if err != nil {
		return err
	}
	// A new, empty database must not pass for the log of a service on PostgreSQL.
	keys, err := broker.ReadKeys(dir)
	if err != nil {
		return err
	}
	if keys == nil || (!broker.HasState(dir) && os.Getenv(postgresVariable) == "") {
		return fmt.Errorf("there is no log in %s: give the --state DIR, and any $%s, that the service has", dir, postgresVariable)
	}
	db, err := openStore(ctx)
	if err != nil {
		return err
	}
	b, err := broker.Open(broker.Options{State: dir, Store: db})
	if err != nil {
		return err
	}
	return errors.Join(do(b), b.Close())
}

func newAuditCommand(state *string) *cobra.Command {
	use := func(cmd *cobra.Command, do func(*broker.Broker) error) error {
		return useLog(cmd.Context(), *state, do)
	}
	cmd := &cobra.Command{
		Use: "audit", Short: "Read the audit log from the store, whether or not the service runs", Example: "  umwelt-broker audit verify",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(auditlog.Log{Program: "umwelt-broker", Use: use, List: use, Create: use}.Commands()...)
	cmd.AddCommand(&cobra.Command{
		Use: "verify", Short: "Check the log; exit 1 names the first bad record", Args: cobra.NoArgs,
		Example: "  umwelt-broker audit verify --state /var/lib/umwelt",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return use(cmd, func(b *broker.Broker) error {
				summary, err := b.VerifyAudit(cmd.Context(), audit.Trust{})
				if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "ok: %v\n", summary)
				}
				return err
			})
		},
	})
	return cmd
}
