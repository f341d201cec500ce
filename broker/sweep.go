package broker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	// KeepExpired is how long an expired task stays in the store. It outlasts the
	// task's credentials, and the difference between replicas' clocks.
	KeepExpired = MaxCredentialTTL
	// SweepEvery is how often a broker that opens tasks looks for expired ones.
	SweepEvery = 10 * time.Second
	// sweepStep is how many tasks one commit deletes, so that calls do not wait long for the lock.
	sweepStep = 32
)

// expiring is an entry in the index of tasks by their expiry.
type expiring struct {
	Task string `json:"task"`
	// Table is the digest of the task's own grants, if it has any.
	Table string `json:"table,omitempty"`
}

func expiryKey(at time.Time, task string) string {
	return fmt.Sprintf("%s%012d/%s", expiryPrefix, at.Unix(), task)
}

// noteExpiry enters a task in the index. A conversation never expires.
func noteExpiry(ctx context.Context, tx *ledger.Tx, row *taskRow) error {
	if row.Expires.IsZero() {
		return nil
	}
	ledger.Put(tx, expiryKey(row.Expires, row.ID), expiring{row.ID, row.Table})
	if row.Table == "" {
		return nil
	}
	// Tasks with the same grants share a table, which must outlive the last of them.
	until, err := ledger.Get[time.Time](ctx, tx, tableUntilPrefix+row.Table)
	if row.Expires.After(until) {
		ledger.Put(tx, tableUntilPrefix+row.Table, row.Expires)
	}
	return err
}

// sweeper is one process's progress through the expired tasks.
type sweeper struct {
	sync.Mutex
	looked  time.Time
	indexed bool
	backlog []store.Pair
}

// Sweep deletes the tasks that expired more than [KeepExpired] ago, with their grants,
// counts and taints. Their records stay in the log. Opening a task does a little of this
// too, so a program need only call it to free the space while it opens none.
func (b *Broker) Sweep(ctx context.Context) error {
	s := &b.sweeper
	s.Lock()
	defer s.Unlock()
	err := b.findExpired(ctx)
	for err == nil && len(s.backlog) > 0 {
		err = b.sweepSome(ctx)
	}
	return err
}

// keepUp sweeps more tasks than its caller adds. If that fails, a later sweep finds them again.
func (b *Broker) keepUp(ctx context.Context) {
	s := &b.sweeper
	if !s.TryLock() {
		return
	}
	defer s.Unlock()
	isDue := len(s.backlog) == 0 && b.opts.Now().Sub(s.looked) >= SweepEvery
	if isDue && b.findExpired(ctx) != nil {
		return
	}
	if len(s.backlog) > 0 {
		_ = b.sweepSome(ctx)
	}
}

// findExpired fills the backlog, and frees this process's memory, which no other replica's sweep does.
func (b *Broker) findExpired(ctx context.Context) (err error) {
	s := &b.sweeper
	s.looked = b.opts.Now()
	inUse := map[string]bool{}
	b.lineages.drop(func(_ string, l *lineage) bool {
		if l.task().hasExpired(s.looked) {
			return true
		}
		inUse[l.rows[0].Table] = true
		return false
	})
	b.grants.drop(func(digest string, _ *toolcall.Judge) bool { return !inUse[digest] })

	if !s.indexed {
		if err := b.indexOlderTasks(ctx); err != nil {
			return err
		}
		s.indexed = true
	}
	s.backlog, err = b.opts.Store.Scan(ctx, expiryPrefix, expiryKey(s.looked.Add(-KeepExpired), ""))
	return err
}

// indexOlderTasks enters the tasks of a store from before the index, once. All are
// entered before any is swept, or one could lose a table that it shares.
func (b *Broker) indexOlderTasks(ctx context.Context) error {
	if done, err := b.opts.Store.Get(ctx, indexedKey); done != nil || err != nil {
		return err
	}
	tasks, err := scan(ctx, b.opts.Store, taskPrefix)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(tasks, 8*sweepStep) {
		err := b.ledger.Update(ctx, func(tx *ledger.Tx) error {
			for _, pair := range some {
				row, err := ledger.Decode[taskRow](pair)
				if err == nil {
					err = noteExpiry(ctx, tx, &row)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		ledger.Put(tx, indexedKey, true)
		return nil
	})
}

// sweepSome deletes the first tasks of the backlog.
func (b *Broker) sweepSome(ctx context.Context) error {
	s := &b.sweeper
	n := min(len(s.backlog), sweepStep)
	entries := s.backlog[:n]
	s.backlog = s.backlog[n:]

	// Nothing is written for a task that has expired, so its keys can be found without the lock.
	var keys, tables []string
	for _, entry := range entries {
		task, err := ledger.Decode[expiring](entry)
		if err != nil {
			return err
		}
		own, err := b.keysOf(ctx, task.Task)
		if err != nil {
			return err
		}
		keys = append(append(keys, entry.Key), own...)
		if task.Table != "" {
			tables = append(tables, task.Table)
		}
	}
	return b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		for _, key := range keys {
			tx.Set(key, nil)
		}
		for _, digest := range tables {
			until, err := ledger.Get[time.Time](ctx, tx, tableUntilPrefix+digest)
			if err != nil {
				return err
			}
			// If a later task has the same grants, the table goes with that one.
			if tx.Now.Sub(until) >= KeepExpired {
				tx.Set(tablePrefix+digest, nil)
				tx.Set(tableUntilPrefix+digest, nil)
			}
		}
		if len(s.backlog) > 0 {
			return nil
		}
		return sweep(tx) // the credentials and approvals of all those tasks
	})
}

// keysOf returns the keys that go by a task's id. A family's go by that of its first task,
// which no sub-task outlives. Budgets that tasks share go by other names, and so stay.
func (b *Broker) keysOf(ctx context.Context, task string) ([]string, error) {
	keys := []string{taskPrefix + task, familyPrefix + task, revokedPrefix + task, usagePrefix + task}
	for _, prefix := range []string{counterPrefix, usagePrefix} {
		pairs, err := scan(ctx, b.opts.Store, prefix+task+"/")
		if err != nil {
			return nil, err
		}
		for _, pair := range pairs {
			keys = append(keys, pair.Key)
		}
	}
	return keys, nil
}
