package cli

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/cli/auditlog"
	"github.com/umwelt-policy/umwelt/internal/cli/insight"
	"github.com/umwelt-policy/umwelt/internal/enforce/console"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
	"github.com/umwelt-policy/umwelt/internal/project"
)

func init() { register(newConsoleCommand) }

func newConsoleCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve a page with the calls that wait, recent activity and the causes of prompts",
		Long: `Serve one page on loopback, until Ctrl-C. It shows the calls that wait for approval,
what agents did lately with undo, the causes of prompts with a rule for each, and
what agents may do, for every project on this machine.

The link that it prints signs you in once. Press Enter for another.`,
		Example: `  umwelt console
  umwelt console --port 8378`,
		Args: cobra.NoArgs,
	}
	state := newStateDir(cmd)
	port := cmd.Flags().Uint16("port", 0, "the `PORT` of 127.0.0.1 to listen on (default: a free one)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		source, err := a.insight(state)
		if err != nil {
			return err
		}
		return state.start(func(b *broker.Broker) error { return a.serveConsole(cmd.Context(), b, source, *port) })
	}
	return cmd
}

// insight makes the project in which the command runs the console's own, if there is one.
func (a *app) insight(state *stateDir) (source insight.Source, err error) {
	if source.State, err = state.absolute(); err != nil {
		return source, err
	}
	if source.Own, err = a.options(); err != nil {
		return source, err
	}
	p, _, err := project.Load(source.Own)
	switch {
	case errors.Is(err, project.ErrNoWorld):
		return source, nil
	case err == nil && p != nil && p.World != nil:
		source.OwnRoot = p.World.Root
	case a.worldFile == "" && len(a.policyFiles) == 0:
		// Calls must be answerable while the files are broken, and the page says that they are.
		return source, nil
	}
	return source, err
}

func (a *app) serveConsole(ctx context.Context, b *broker.Broker, source insight.Source, port uint16) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
	if err != nil {
		return fmt.Errorf("%w: choose another --port, or leave the flag out", err)
	}
	defer l.Close()
	page, err := console.New(l, console.Config{
		Broker: b, State: source.State, Project: source.OwnRoot, Review: source.Review,
		Key: []byte(rand.Text()), Owner: auditlog.Operator(), AnswersTo: outbound.NamesLoopback,
		Log: slog.New(slog.NewTextHandler(a.stderr, nil)),
	})
	if err != nil {
		return err
	}
	printLink := func() { fmt.Fprintf(a.stdout, "http://%s/#%s\n", l.Addr(), page.Ticket()) }
	fmt.Fprintf(a.stderr, "Open this link. It works once, within %.0f minutes; press Enter for another, and Ctrl-C to stop.\n", console.TicketLifetime.Minutes())
	printLink()
	// A job in the background that reads its terminal would be stopped.
	ignoreBackgroundReads()
	go eachLine(a.stdin, printLink)
	return page.Serve(ctx)
}

// eachLine calls do for each line, until the input ends or fails.
func eachLine(in io.Reader, do func()) {
	for lines := bufio.NewScanner(in); lines.Scan(); {
		do()
	}
}
