package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
)

// watchApprovals shows each call that waits, and then each that parks, until it is interrupted.
func (a *app) watchApprovals(ctx context.Context, b *broker.Broker, asJSON bool) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	if !asJSON {
		fmt.Fprintln(a.stderr, "Watching for calls that need approval. Stop with Ctrl-C.")
	}
	var version string
	shown := map[string]bool{}
	for {
		queue, changed, err := b.WaitQueue(ctx, version, time.Hour)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // that is how a watch ends
		case err != nil:
			return err
		case !changed:
			continue
		}
		waiting := map[string]bool{}
		for _, approval := range queue.Approvals {
			waiting[approval.ID] = true
		}
		fresh := slices.DeleteFunc(queue.Approvals, func(approval broker.Approval) bool { return shown[approval.ID] })
		maps.DeleteFunc(shown, func(id string, _ bool) bool { return waiting[id] })
		if asJSON {
			err = jsonLines(a, fresh)
		} else {
			a.showChange(slices.Sorted(maps.Keys(shown)), fresh)
		}
		if err != nil {
			return err
		}
		version, shown = queue.Version, waiting
	}
}

func (a *app) showChange(ended []string, fresh []broker.Approval) {
	for _, id := range ended {
		a.sayf("approval %s no longer waits", id)
	}
	for i := range fresh {
		if isTerminal(a.stdout) {
			fmt.Fprint(a.stdout, "\a") // the bell marks a tab that is out of sight
		}
		a.sayf("")
		a.showApproval(&fresh[i])
		a.sayf("  answer it with: umwelt approvals approve %s", fresh[i].ID)
	}
}
