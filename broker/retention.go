package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
)

// DefaultKeepText is how long the log keeps the text of a call, and MaxKeepText the longest that it can.
const (
	DefaultKeepText = ledger.DefaultKeep
	MaxKeepText     = 100 * 365 * 24 * time.Hour
)

// KeepText returns how long the log keeps the text of a call.
func (b *Broker) KeepText(ctx context.Context) (time.Duration, error) { return b.ledger.Keep(ctx) }

// SetKeepText sets that for all who share the store, and erases what is then too old.
// With zero no text is kept.
func (b *Broker) SetKeepText(ctx context.Context, keep time.Duration, by string) error {
	if keep < 0 || keep > MaxKeepText {
		return errors.New("texts can be kept for no time, or for up to 100 years")
	}
	err := b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		tx.SetKeep(keep)
		tx.Log(audit.Record{Kind: audit.KindRetention, By: clip(by), Reason: fmt.Sprintf("texts are now kept for %v", keep)})
		return nil
	})
	if err != nil {
		return err
	}
	return b.ledger.Expire(ctx)
}

// PruneAudit removes the records that are older than a time, and returns how many. What
// remains verifies, and shows that it was pruned. A log that does not verify is left alone,
// since pruning would destroy the evidence; the error is then an [*audit.Fault].
func (b *Broker) PruneAudit(ctx context.Context, before time.Time, by string) (removed int64, err error) {
	span, err := b.ledger.Span(ctx)
	if err != nil {
		return 0, err
	}
	first, err := b.ledger.FirstSince(ctx, span, before)
	if err != nil || first == span.First {
		return 0, err
	}
	if _, err := b.VerifyAudit(ctx, audit.Trust{}); err != nil {
		return 0, err
	}
	last, err := b.ledger.Record(ctx, first-1)
	if err != nil {
		return 0, err
	}
	note := audit.Record{Kind: audit.KindRetention, By: clip(by), Reason: fmt.Sprintf("records %d to %d were pruned", span.First, last.Seq)}
	return first - span.First, b.ledger.Prune(ctx, &last, note)
}
