package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
)

// ErrNothingLost is returned by [Broker.Recover] if no replica has missed a commit.
var ErrNothingLost = errors.New("no replica has missed a commit")

// Recover lets replicas go on after their store has lost commits, and returns what it logged.
// What was lost may be any spend, taint, count or revocation, so it revokes every open task.
// With force it does so even if no replica has noticed a loss.
func (b *Broker) Recover(ctx context.Context, by string, force bool) (summary string, err error) {
	err = b.ledger.Recover(ctx, func(tx *ledger.Tx, loss *ledger.Loss) error {
		cause := "the operator reported lost commits"
		if loss != nil {
			cause = loss.String()
		} else if !force {
			return ErrNothingLost
		}
		revoked, err := revokeAll(ctx, tx)
		summary = fmt.Sprintf("%s; tasks revoked: %d", cause, revoked)
		tx.Log(audit.Record{Kind: audit.KindRecovery, By: clip(by), Reason: summary})
		return err
	})
	return summary, err
}

// revokeAll revokes each family whose first task has not expired. It reads with two
// scans, since the store is locked meanwhile.
func revokeAll(ctx context.Context, tx *ledger.Tx) (revoked int, err error) {
	families, err := readAll(ctx, tx, familyPrefix)
	if err != nil {
		return 0, err
	}
	tasks, err := scan(ctx, tx, taskPrefix)
	if err != nil {
		return 0, err
	}
	for _, pair := range tasks {
		task, err := ledger.Decode[Task](pair)
		if err != nil {
			return 0, err
		}
		if len(task.Parents) > 0 || task.hasExpired(tx.Now) {
			continue
		}
		f, err := ledger.Get[family](ctx, families, familyPrefix+task.ID)
		if err != nil {
			return 0, err
		}
		markRevoked(tx, &task, f)
		revoked++
	}
	return revoked, nil
}

// revokeForgotten revokes the tasks that this process remembers and the store does
// not. They were opened in commits that were lost, so a recovery cannot have found them.
func (b *Broker) revokeForgotten(tx *ledger.Tx) error {
	ctx := context.Background()
	var known []*Task
	for _, l := range b.lineages.all() {
		known = append(known, l.task())
	}
	for _, w := range b.watchers.all() {
		known = append(known, w.task)
	}
	for _, task := range known {
		row, err := tx.Get(ctx, taskPrefix+task.ID)
		if err != nil {
			return err
		}
		if row != nil || task.hasExpired(tx.Now) {
			continue
		}
		f, err := ledger.Get[family](ctx, tx, familyPrefix+task.family())
		if err != nil {
			return err
		}
		markRevoked(tx, task, f)
		if err := noteExpiry(ctx, tx, &taskRow{Task: *task}); err != nil {
			return err
		}
	}
	return nil
}
