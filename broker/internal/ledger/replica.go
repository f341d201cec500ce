package ledger

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/umwelt-policy/umwelt/broker/store"
)

// ErrNotReady marks the refusals of a replica whose store works, but cannot be relied on yet.
var ErrNotReady = errors.New("the broker is not ready")

// lookEvery is how often an idle replica looks at the store, so that it misses a
// lost commit, or follows a rotation, without waiting for a call.
const lookEvery = time.Second

// replica is the part of a ledger that only a remote store needs.
type replica struct {
	id      string
	store   store.Remote
	witness witness
	// rejoin runs before anything else once an operator has recovered.
	rejoin func(*Tx) error
	claim  atomic.Pointer[claim]

	// joined is set with the first commit, and busy with each.
	joined, busy, leaving atomic.Bool
	looking               sync.Once
}

// claim is the table that this replica would enforce.
type claim struct {
	table string
	// overrides says that an operator chose it, and the others have not been told yet.
	overrides atomic.Bool
}

// AsReplica makes the ledger one of several on a remote store. It remembers the log's end in a
// folder, and calls rejoin after a recovery, to end what it still remembers of lost commits.
func (l *Ledger) AsReplica(remote store.Remote, folder string, rejoin func(*Tx) error) {
	l.replica = &replica{id: rand.Text(), store: remote, witness: witness{folder: folder}, rejoin: rejoin}
}

// ClaimTable says which table this replica has. It becomes the one that replicas
// agree on if it overrides, or once no running replica has the present one.
func (l *Ledger) ClaimTable(digest string, overrides bool) {
	if l.replica != nil {
		c := &claim{table: digest}
		c.overrides.Store(overrides)
		l.replica.claim.Store(c)
	}
}

// OtherTable returns the digest of the table that replicas agree on, if this one has claimed another.
func (t *Tx) OtherTable() string { return t.batch.standing.otherTable }

// standing is what a replica found when it locked the store.
type standing struct {
	roll       roll
	claim      *claim
	otherTable string
	// refusal, if set, fails every update but a recovery.
	refusal error
}

// begin locks the store, and starts a batch.
func (l *Ledger) begin(ctx context.Context) (store.Tx, *batch, error) {
	b := &batch{ctx: ctx, values: map[string][]byte{}, stored: map[string][]byte{}}
	if l.replica == nil {
		tx, err := l.Store.Begin(ctx)
		b.from = tx
		return tx, b, err
	}
	tx, err := l.replica.store.BeginRemote(ctx)
	if err != nil {
		return nil, nil, err
	}
	b.from = tx
	if err := b.run(l.Now(), func(t *Tx) error { return l.enter(t, tx) }); err != nil {
		return nil, nil, errors.Join(err, tx.Rollback(ctx))
	}
	return tx, b, nil
}

// enter checks that the store still has all that this replica has seen in it, and answers the roll.
func (l *Ledger) enter(tx *Tx, remote store.RemoteTx) error {
	self, b := l.replica, tx.batch
	r, err := Get[roll](b.ctx, tx, rollKey)
	if err != nil {
		return err
	}
	ring, err := l.Keys.Load()
	if err == nil && r.Key != "" && r.Key != signerID(ring) {
		err = l.followKeys(b.ctx, tx)
	}
	if err == nil {
		err = l.resume(b)
	}
	if err != nil {
		return err
	}
	tx.prev = b.prev

	seen := self.witness.recall(r.Log)
	if r.Lost == nil {
		// It goes into the store, so that replicas that never saw the lost commits stop too.
		if r.Lost, err = seen.missingFrom(b.ctx, remote, mark{b.next, b.prev, r.Recovered}); err != nil {
			return err
		}
	}
	if seen.Recovered < r.Recovered {
		if err := self.rejoin(tx); err != nil {
			return err
		}
	}

	s := &b.standing
	table := ""
	s.claim = self.claim.Load()
	if s.claim != nil {
		table = s.claim.table
	}
	r.attend(self.id, tx.Now.UTC(), remote.Server(), table)
	if table != "" && (s.claim.overrides.Load() || !r.isTableHeld()) {
		r.Table = table
	}
	if table != "" && table != r.Table {
		s.otherTable = r.Table
	}
	if self.leaving.Load() {
		delete(r.Members, self.id)
	}
	switch {
	case r.Lost != nil:
		s.refusal = fmt.Errorf("%w: the database has lost commits, as after a failover (%v): restore them, or run `umwelt-broker recover`", ErrNotReady, r.Lost)
	case r.awaited() > 0:
		s.refusal = fmt.Errorf("%w: the database server has changed, and not every replica has confirmed that nothing was lost; this takes at most %v", ErrNotReady, Lapse)
	}
	s.roll = r
	Put(tx, rollKey, r)
	return nil
}

// ended notes that a batch is in the store.
func (l *Ledger) ended(b *batch) {
	self, s := l.replica, &b.standing
	if self == nil {
		return
	}
	if s.roll.Lost == nil {
		self.witness.note(s.roll.Log, mark{b.next, b.prev, s.roll.Recovered})
	}
	if s.claim != nil {
		s.claim.overrides.Store(false)
	}
	self.joined.Store(true)
	self.busy.Store(true)
	self.looking.Do(func() { go l.keepLooking() })
}

func (l *Ledger) keepLooking() {
	for {
		l.replica.busy.Store(false)
		time.Sleep(lookEvery)
		if !l.replica.busy.Load() && errors.Is(l.look(), ErrClosed) {
			return
		}
	}
}

// look locks the store for the sake of [Ledger.enter] alone.
func (l *Ledger) look() error {
	return l.enqueue(context.Background(), func(*Tx) error { return nil })
}

// leave takes this replica off the roll, so that nobody waits for it.
func (l *Ledger) leave() {
	self := l.replica
	if self == nil || self.leaving.Swap(true) {
		return
	}
	if self.joined.Load() {
		_ = l.look() // if the store is down, the entry lapses
	}
	self.witness.close()
}

// Recover runs do although commits may have been lost, and lets every replica go on.
// The loss is nil if no replica has noticed one.
func (l *Ledger) Recover(ctx context.Context, do func(*Tx, *Loss) error) error {
	if l.replica == nil {
		return errors.New("only a store that replicas share, such as PostgreSQL, can lose commits to a failover")
	}
	return l.enqueue(ctx, func(tx *Tx) error {
		if err := do(tx, tx.batch.standing.roll.Lost); err != nil {
			return err
		}
		// The true time is used, so that it is past any recovery that was itself lost.
		return tx.changeRoll(func(r *roll) { r.Lost, r.Recovered = nil, max(r.Recovered+1, time.Now().UnixNano()) })
	})
}
