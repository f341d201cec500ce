package daemon

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/cli/insight"
	"github.com/umwelt-policy/umwelt/internal/enforce/console"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/notifier"
	"github.com/umwelt-policy/umwelt/internal/enforce/service"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/world"
)

// startConsole serves the console, if it is wanted, until stop is called. It has a port
// of its own, since an agent must reach the service and must not reach the console.
func (s *server) startConsole(b *gate.Shared, state string) (stop func() error, err error) {
	if s.console == "" {
		return func() error { return nil }, nil
	}
	if state, err = filepath.Abs(state); err != nil {
		return nil, err
	}
	l, url, err := s.listen("--console", s.console)
	if err != nil {
		return nil, err
	}
	own := project.Options{Dir: s.files.Dir, World: s.files.World, Policies: s.files.Policies, Reading: world.Options{Vars: s.files.Vars}}
	source := insight.Source{State: state, Own: own, OwnRoot: b.Root(), InForce: b.Digest}
	// Replicas have the same operator's token, and so accept each other's sessions.
	key := hmac.New(sha256.New, []byte(s.config.OperatorToken))
	key.Write([]byte("the console's sessions"))
	page, err := console.New(l, console.Config{
		Broker: b.Broker, State: state, Project: b.Root(), Review: source.Review,
		Key: key.Sum(nil), Owner: "operator", OwnerToken: s.config.OperatorToken,
		AnswersTo: service.HostRule(l.Addr(), s.config.Hosts), Log: s.config.Log,
	})
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	s.config.Log.Info("serving the console", "url", url)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- page.Serve(ctx) }()
	return func() error {
		cancel()
		return <-stopped
	}, nil
}

// maxNotices is how many notices are on their way at once. The others wait their turn.
const maxNotices = 8

// notifier returns what tells a person of each call that this replica parks.
func (s *server) notifier(state string) func(context.Context, broker.Approval) {
	turns := make(chan struct{}, maxNotices)
	return func(ctx context.Context, parked broker.Approval) {
		// Behind a receiver that hangs, a notice waits only as long as its call does.
		ctx, cancel := context.WithDeadline(ctx, parked.Expires)
		defer cancel()
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-ctx.Done():
			s.config.Log.Warn("gave up telling of a parked call", "approval", parked.ID)
			return
		}
		// One that has begun may end, even if the service stops.
		if _, err := notifier.Deliver(context.WithoutCancel(ctx), state, notifier.Of(&parked)); err != nil {
			s.config.Log.Warn("cannot tell of a parked call", "approval", parked.ID, "error", err)
		}
	}
}
