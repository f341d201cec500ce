package ledger

import (
	"context"
	"errors"

	"github.com/umwelt-policy/umwelt/broker/audit"
)

// startKey holds the signed start of a log whose first records have been removed.
const startKey = "start"

// SignStart returns a line of the given kind that says where a chain begins: after a record.
func (l *Ledger) SignStart(kind audit.Kind, after *audit.Record) ([]byte, error) {
	_, line, err := l.sign(&batch{next: after.Seq + 1, prev: after.Hash}, kind)
	return line, err
}

// Prune removes a record and all before it, with their texts, and logs a note of that.
func (l *Ledger) Prune(ctx context.Context, last *audit.Record, note audit.Record) error {
	start, err := l.SignStart(audit.KindStart, last)
	if err != nil {
		return err
	}
	err = l.Update(ctx, func(tx *Tx) error {
		line, err := tx.Get(ctx, startKey)
		if former, bad := audit.Parse(line); bad == nil && former.Seq > last.Seq {
			return errors.New("another process has just pruned the log")
		}
		tx.Set(startKey, start)
		tx.Log(note)
		return err
	})
	if err != nil {
		return err
	}
	// From here on nothing reads them, so after a crash they only take up room until the next time.
	if err := l.Store.Erase(ctx, textKey(0), textKey(last.Seq+1)); err != nil {
		return err
	}
	return l.Store.Prune(ctx, last.Seq+1)
}
