package broker

import (
	"fmt"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
)

// ErrNotReady is behind an [Unavailable] refusal whose cause is not a failure: the
// broker has the wrong table, or its store has lost commits or may have.
var ErrNotReady = ledger.ErrNotReady

// Digest identifies the table in force, and is empty if there is none.
func (b *Broker) Digest() string { return b.digest() }

// checkReplacement keeps the expected table in force once it is.
func (b *Broker) checkReplacement(next string) error {
	if expected := b.opts.ExpectDigest; expected != "" && b.digest() == expected && next != expected {
		return fmt.Errorf("the new table's digest is %s, and %s is expected", next, expected)
	}
	return nil
}

// claimTable tells the other replicas of a table that has replaced former, or none.
func (b *Broker) claimTable(former, next string) {
	switch expected := b.opts.ExpectDigest; {
	case next == former:
	case expected == next:
		b.ledger.ClaimTable(next, true)
	case expected == "" && b.opts.SameTable:
		// A reload is an operator's act. A start may be that of a replica that was left behind.
		b.ledger.ClaimTable(next, former != "")
	}
}

// checkTable refuses to decide by a table other than the one that was reviewed.
func (b *Broker) checkTable(tx *ledger.Tx, digest string) error {
	expected := b.opts.ExpectDigest
	switch {
	case expected != "" && digest != expected:
		return fmt.Errorf("%w: its table's digest is %s, and %s is expected: give it that table", ErrNotReady, digest, expected)
	case expected == "" && tx.OtherTable() != "":
		return fmt.Errorf("%w: its table's digest is %s, and other replicas enforce %s: give it their table, "+
			"or start it with --expect-digest to roll out its own", ErrNotReady, digest, tx.OtherTable())
	}
	return nil
}
