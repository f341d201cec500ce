package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/grants"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/notifier"
	"github.com/umwelt-policy/umwelt/internal/enforce/service"
)

type server struct {
	files                grants.Files
	table                tableFlags
	vars                 []string
	address, cert, key   string
	console              string
	plain                bool
	name                 string
	credential, approval time.Duration
	config               service.Config
	operator, executor   token
	// ready, if set, is told the URL once the service can answer.
	ready func(url string) error
}

func newServeCommand(state *string) *cobra.Command {
	return serveCommand(&server{operator: token{whose: "operator"}, executor: token{whose: "executor"}}, state)
}

func serveCommand(s *server, state *string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the broker until SIGINT or SIGTERM; SIGHUP reads the world and policy again",
		Long: `Serve the broker until SIGINT or SIGTERM. SIGHUP reads the world and policy again.

The operator's token is in --operator-token-file, else $UMWELT_OPERATOR_TOKEN, else
operator.token in the state folder, which is made if it is missing. The
executors' token is found in the same way. An agent's token is its task's handle.`,
		Example: `  umwelt-broker serve
  umwelt-broker serve --table policy.umwt --expect-digest "$REVIEWED"
  umwelt-broker serve --listen :8443 --tls-cert cert.pem --tls-key key.pem`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s.config.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			if err := s.table.check(cmd); err != nil {
				return err
			}
			dir, err := stateFolder(*state)
			if err != nil {
				return err
			}
			return s.run(cmd.Context(), dir)
		},
	}
	s.table.declare(cmd)
	f := cmd.Flags()
	f.StringVarP(&s.files.World, "world", "w", "", "the world `FILE` (default: umwelt.world.yml, here or above)")
	f.StringArrayVarP(&s.files.Policies, "policy", "p", nil, "a policy `FILE`; repeat it for several (default: umwelt.umw)")
	f.StringArrayVar(&s.vars, "var", nil, "set a variable of the world, as `NAME=VALUE`")
	f.StringVar(&s.address, "listen", "127.0.0.1:8377", "the `ADDRESS` to listen on")
	f.StringVar(&s.console, "console", "", "also serve the console, at this `ADDRESS`")
	f.StringVar(&s.cert, "tls-cert", "", "serve HTTPS with the certificates in this PEM `FILE`")
	f.StringVar(&s.key, "tls-key", "", "the PEM `FILE` of the certificate's key")
	f.BoolVar(&s.plain, "plain-http", false, "allow plain HTTP beyond loopback, as behind a proxy that does TLS")
	f.StringArrayVar(&s.config.Hosts, "host", nil, "a `NAME` that the Host header may give, beside loopback's; repeat it for several")
	f.StringVar(&s.operator.file, "operator-token-file", "", "the `FILE` of the operator's token")
	f.StringVar(&s.executor.file, "executor-token-file", "", "the `FILE` of the executors' token")
	f.StringVar(&s.name, "executor", "", "the executors' `NAME`, for caveats and the audit log")
	f.IntVar(&s.config.Rate, "rate", service.DefaultRate, "requests a second for a task and its sub-tasks")
	f.DurationVar(&s.credential, "credential-ttl", broker.DefaultCredentialTTL, "how long a credential lasts")
	f.DurationVar(&s.approval, "approval-ttl", broker.DefaultApprovalTTL, "how long a parked call waits")
	f.DurationVar(&s.config.Grace, "grace", service.DefaultGrace, "how long a shutdown waits for running calls")
	return cmd
}

func (s *server) run(ctx context.Context, state string) (err error) {
	if s.config.Rate <= 0 || s.credential <= 0 || s.approval <= 0 || s.config.Grace <= 0 {
		return errors.New("--rate, --credential-ttl, --approval-ttl and --grace must be above zero")
	}
	s.files.Vars = map[string]string{}
	for _, text := range s.vars {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			return fmt.Errorf("write --var %q as NAME=VALUE", text)
		}
		s.files.Vars[name] = value
	}
	hup := make(chan os.Signal, 1)
	signal.Notify(hup, syscall.SIGHUP)
	defer signal.Stop(hup)
	l, url, err := s.listen("--listen", s.address)
	if err != nil {
		return err
	}
	defer l.Close()

	if err := os.MkdirAll(state, 0o700); err != nil {
		return fmt.Errorf("cannot make the state folder (choose another with --state): %w", err)
	}
	opts := broker.Options{State: state, Executor: s.name, CredentialTTL: s.credential, ApprovalTTL: s.approval, Parked: s.notifier(state)}
	opts.ExpectDigest, opts.SameTable = s.table.digest, true
	if s.config.OperatorToken, err = s.operator.read(state); err != nil {
		return err
	}
	if s.config.ExecutorToken, err = s.executor.read(state); err != nil {
		return err
	}
	flush, err := exportTelemetry(ctx, &opts, s.config.Log)
	if err != nil {
		return err
	}
	defer flush()
	if opts.Store, err = openStore(ctx); err != nil {
		return err
	}
	secrets := slices.DeleteFunc([]string{s.operator.file, s.executor.file, s.key}, func(path string) bool { return path == "" })
	b, err := gate.OpenShared(gate.SharedOptions{Files: s.files, TableFile: s.table.file, Root: s.table.root, Broker: opts, Secrets: secrets})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	if err := b.Ping(ctx); errors.Is(err, broker.ErrNotReady) {
		// A reload, a recovery or the other replicas can end this, so the service stays up.
		s.config.Log.Error("refusing every call", "error", err)
	} else if err != nil {
		return err
	}
	warnIfReadOnly(state, s.config.Log)
	go keepSweeping(ctx, b.Broker, s.config.Log)
	api, err := service.New(b.Broker, s.config)
	if err != nil {
		return err
	}

	if err := notifier.Check(b.Root()); err != nil {
		s.config.Log.Warn("not everybody will be told of parked calls", "error", err)
	}
	stopConsole, err := s.startConsole(b, state)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopConsole()) }()

	s.config.Log.Info("listening", "url", url, "state", state, "table", b.Digest())
	if s.ready != nil {
		if err := s.ready(url); err != nil {
			return err
		}
	}
	stopped := make(chan error, 1)
	go func() { stopped <- api.Serve(ctx, l) }()
	for {
		select {
		case <-hup:
			s.reload(b)
		case err := <-stopped:
			s.config.Log.Info("stopped")
			return err
		}
	}
}

// listen refuses before it binds, so that tokens never cross a network unasked.
func (s *server) listen(flag, text string) (net.Listener, string, error) {
	address, err := net.ResolveTCPAddr("tcp", text)
	if err != nil {
		return nil, "", fmt.Errorf("write %s as HOST:PORT: %w", flag, err)
	}
	var certificate tls.Certificate
	secure := s.cert != "" || s.key != ""
	if secure {
		if certificate, err = tls.LoadX509KeyPair(s.cert, s.key); err != nil {
			return nil, "", fmt.Errorf("--tls-cert and --tls-key must name a certificate and its key: %w", err)
		}
	} else if !address.IP.IsLoopback() && !s.plain {
		return nil, "", fmt.Errorf("%q is not a loopback address, and plain HTTP would expose every token: "+
			"pass --tls-cert and --tls-key, or --plain-http if a proxy does TLS", text)
	}
	l, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("%w: choose another address with %s", err, flag)
	}
	if secure {
		return tls.NewListener(l, &tls.Config{Certificates: []tls.Certificate{certificate}}), "https://" + l.Addr().String(), nil
	}
	return l, "http://" + l.Addr().String(), nil
}

func (s *server) reload(g *gate.Shared) {
	if err := g.Recheck(); err != nil {
		s.config.Log.Error("not reloaded: the last policy stays in force", "error", err)
		return
	}
	s.config.Log.Info("reloaded", "table", g.Digest())
}
