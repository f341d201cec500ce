package broker

import (
	"context"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/internal/enforce/own"
)

const (
	// pollEvery is how often a process looks for what others have revoked or
	// answered. It is also how long a spent credential lets its call start.
	pollEvery = 100 * time.Millisecond
	// settleTime is how long Revoke waits, so that every such leave has run out.
	settleTime = 5 * pollEvery / 2
	// stopTime is how long Revoke waits for a tool that ignores its context.
	stopTime = 5 * time.Second
)

// Revoke ends a task and its sub-tasks. Once it returns, none of their calls
// starts in any process, even with a credential already minted, and those that
// are running have been cancelled.
func (b *Broker) Revoke(ctx context.Context, id, by, reason string) error {
	row, err := b.row(ctx, id)
	if err != nil {
		return err
	}
	running, err := b.revoke(ctx, &row.Task, by, reason)
	if err != nil {
		return err
	}
	pause(ctx, settleTime)
	patience, cancel := context.WithTimeout(ctx, stopTime)
	defer cancel()
	for _, w := range running {
		select {
		case <-w.stopped:
		case <-patience.Done():
		}
	}
	return ctx.Err()
}

// EndTask lets a handle's holder give up its task and the sub-tasks. Unlike
// [Broker.Revoke], it does not wait for their calls to stop.
func (b *Broker) EndTask(ctx context.Context, h Handle) error {
	l, err := b.authenticate(ctx, h)
	if err == nil {
		_, err = b.revoke(ctx, l.task(), "", "its holder ended it")
	}
	if err != nil {
		return refusal(err)
	}
	return nil
}

func markRevoked(tx *ledger.Tx, task *Task, f family) {
	f.Revocations = true
	ledger.Put(tx, familyPrefix+task.family(), f)
	ledger.Put(tx, revokedPrefix+task.ID, true)
}

// revoke returns the calls of this process that it cancelled.
func (b *Broker) revoke(ctx context.Context, task *Task, by, reason string) ([]*watch, error) {
	err := b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		f, err := ledger.Get[family](ctx, tx, familyPrefix+task.family())
		if err != nil {
			return err
		}
		if already, err := task.revoked(ctx, tx, f); already {
			return err
		}
		markRevoked(tx, task, f)
		r := task.record(audit.KindRevocation)
		r.By, r.Reason = clip(by), clip(reason)
		tx.Log(r)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if b.opts.State != "" {
		_ = own.Forget(b.opts.State, task.ID) // what is left is swept once it is old
	}
	var running []*watch
	for _, w := range b.watchers.all() {
		if w.task.descends(task.ID) {
			w.cancel(errRevoked())
			if w.running {
				running = append(running, w)
			}
		}
	}
	return running, nil
}
