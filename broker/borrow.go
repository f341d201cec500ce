package broker

import (
	"io"

	"github.com/umwelt-policy/umwelt/broker/internal/sqlite"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// borrow returns a broker without a table that shares this one's store and keys.
func (b *Broker) borrow(calls toolcall.Options) *Broker {
	opts := b.opts
	opts.Calls = calls
	return &Broker{opts: opts, ledger: b.ledger, vault: b.vault, telemetry: b.telemetry, isBorrowed: true}
}

func (g gateSide) Borrow(calls toolcall.Options) io.Closer { return g.b.borrow(calls) }

func (g gateSide) IsDisplaced() bool {
	db, isFile := g.b.opts.Store.(*sqlite.Store)
	return isFile && db.IsDisplaced()
}

func (g gateSide) Hurry() {
	if db, isFile := g.b.opts.Store.(*sqlite.Store); isFile {
		db.Hurry()
	}
}
