// Package ledger changes the broker's state and its audit log together, and lets
// concurrent callers share one synced commit.
package ledger

import (
	"bytes"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/keys"
	"github.com/umwelt-policy/umwelt/broker/store"
)

const (
	// CheckpointEvery is the distance between checkpoints in the log.
	CheckpointEvery = 1000
	// maxBatch bounds how long one process holds the store's lock.
	maxBatch = 256
	// batchTimeout ends a commit to a server that has stopped answering.
	batchTimeout = 3 * store.LockTimeout
	// endKey holds the log's signed end, from which the chain goes on. Rows
	// taken off the log therefore leave a gap that no later record closes.
	endKey = "end"
)

// ErrClosed is returned after [Ledger.Close].
var ErrClosed = errors.New("the broker is closed")

// Ledger is the only writer of a store in its process.
type Ledger struct {
	Store store.Store
	Keys  *keys.File
	Now   func() time.Time
	// Sweep clears away expired state. It runs with each checkpoint.
	Sweep func(*Tx) error

	// replica is nil unless the store is remote; see [Ledger.AsReplica].
	replica *replica

	mu      sync.Mutex
	queue   []*job
	writing bool
	closed  bool
	writer  sync.WaitGroup

	// The end that this process last wrote or verified needs no verifying.
	endLine []byte
	end     audit.Record

	// kept was read when the log had the end keptAt. Only the writer uses these.
	kept                 keeping
	keptAt               []byte
	eraseFailed, wakeFor time.Time
	// wake starts the writer when texts expire. It is guarded by mu.
	wake *time.Timer
}

type job struct {
	do func(*Tx) error
	// taken is set by the writer or by a caller that gives up, whoever is first.
	taken atomic.Bool
	err   error
	done  chan struct{}
}

// Update runs do with the store locked, and returns once its changes and records
// are on disk. If do fails, they are dropped. do must be quick: others wait.
func (l *Ledger) Update(ctx context.Context, do func(*Tx) error) error {
	return l.enqueue(ctx, func(tx *Tx) error {
		if refusal := tx.batch.standing.refusal; refusal != nil {
			return refusal
		}
		return do(tx)
	})
}

func (l *Ledger) enqueue(ctx context.Context, do func(*Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	j := &job{do: do, done: make(chan struct{})}
	l.mu.Lock()
	if l.closed {
		l.mu.Unlock()
		return ErrClosed
	}
	l.queue = append(l.queue, j)
	if !l.writing {
		l.writing = true
		l.writer.Go(l.write)
	}
	l.mu.Unlock()
	select {
	case <-j.done:
	case <-ctx.Done():
		if j.taken.CompareAndSwap(false, true) {
			return ctx.Err()
		}
		<-j.done
	}
	return j.err
}

// Close finishes the updates that are waiting, and closes the store.
func (l *Ledger) Close() error {
	l.leave()
	l.mu.Lock()
	again := l.closed
	l.closed = true
	l.mu.Unlock()
	l.writer.Wait()
	l.mu.Lock()
	if l.wake != nil {
		l.wake.Stop()
	}
	l.mu.Unlock()
	if again {
		return nil
	}
	return l.Store.Close()
}

// write commits batches until the queue is empty. Whoever arrives during one
// commit joins the next, so a lone caller never waits for company.
func (l *Ledger) write() {
	for {
		l.mu.Lock()
		n := min(len(l.queue), maxBatch)
		jobs := l.queue[:n:n]
		l.queue = l.queue[n:]
		l.writing = n > 0
		l.mu.Unlock()
		if n == 0 {
			return
		}
		err := l.commit(jobs)
		if err == nil {
			l.expireDue()
		}
		for _, j := range jobs {
			if err != nil {
				j.err = fmt.Errorf("cannot write the audit log: %w", err)
			}
			close(j.done)
		}
	}
}

func (l *Ledger) commit(jobs []*job) error {
	ctx, cancel := context.WithTimeout(context.Background(), batchTimeout)
	defer cancel()
	tx, b, err := l.begin(ctx)
	if err != nil {
		return err
	}
	if err := l.fill(b, jobs); err != nil {
		return errors.Join(err, tx.Rollback(ctx))
	}
	changes := b.changes()
	if len(changes) == 0 {
		err = tx.Rollback(ctx)
	} else {
		err = tx.Commit(ctx, changes, b.lines)
	}
	if err != nil {
		return err
	}
	l.ended(b)
	l.noteKeeping(b)
	return nil
}

func (l *Ledger) fill(b *batch, jobs []*job) error {
	if err := l.resume(b); err != nil {
		return err
	}
	if err := l.loadKeeping(b); err != nil {
		return err
	}
	var err error
	if b.ring, err = l.Keys.Load(); err != nil {
		return err
	}
	for _, j := range jobs {
		if j.taken.CompareAndSwap(false, true) {
			j.err = b.run(l.Now(), j.do)
		}
		if b.next-b.checkpoint >= CheckpointEvery && b.err == nil {
			b.err = l.checkpoint(b)
		}
		if b.err != nil {
			return b.err
		}
	}
	if len(b.lines) == 0 {
		return nil
	}
	end, line, err := l.sign(b, audit.KindEnd)
	if err == nil {
		b.values[endKey], l.endLine, l.end = line, line, end
	}
	return err
}

// resume finds where the chain goes on. It refuses an end that is not ours:
// signing on from it would vouch for whatever was done to the log.
func (l *Ledger) resume(b *batch) error {
	line, err := b.get(endKey)
	if err != nil {
		return err
	}
	end := l.end
	if line == nil {
		end = audit.Record{Seq: 1}
	} else if !bytes.Equal(line, l.endLine) {
		ring, err := l.Keys.Load()
		if err != nil {
			return err
		}
		end, err = audit.Parse(line)
		if err != nil {
			return fmt.Errorf("its signed end is bad: %w", err)
		}
		if end.Kind != audit.KindEnd || !signedBy(ring, end) {
			return fmt.Errorf("its end is not signed by a key in %s: restore that file, which replicas must share, or run `umwelt audit verify`", l.Keys.Path)
		}
		l.endLine, l.end = line, end
	}
	b.next, b.prev, b.checkpoint = end.Seq, end.Prev, end.Seq-end.Seq%CheckpointEvery
	return nil
}

func signedBy(ring *keys.Ring, r audit.Record) bool {
	// Ed25519 is deterministic, and signing again spares a hook the table that a process's first verifying builds.
	again := r
	again.Sign(ring.Signer)
	if bytes.Equal(again.Key, r.Key) {
		return subtle.ConstantTimeCompare(again.Signature, r.Signature) == 1
	}
	return slices.ContainsFunc(ring.Keys, func(k keys.Key) bool { return bytes.Equal(k.Public, r.Key) }) && r.Signed()
}

func (l *Ledger) checkpoint(b *batch) error {
	r, line, err := l.sign(b, audit.KindCheckpoint)
	if err != nil {
		return err
	}
	b.lines = append(b.lines, store.Line{Seq: r.Seq, Text: line})
	b.next, b.prev, b.checkpoint = r.Seq+1, r.Hash, r.Seq-r.Seq%CheckpointEvery
	return b.run(l.Now(), l.Sweep)
}

func (l *Ledger) sign(b *batch, kind audit.Kind) (audit.Record, []byte, error) {
	r := audit.Record{Seq: b.next, Prev: b.prev, Kind: kind, Timestamp: l.Now().UTC()}
	ring, err := l.Keys.Load()
	if err != nil {
		return r, nil, err
	}
	r.Sign(ring.Signer)
	line, err := r.Seal()
	return r, line, err
}

// End returns the line that ends the log now, or nil if there is none.
func (l *Ledger) End(ctx context.Context) ([]byte, error) { return l.Store.Get(ctx, endKey) }

// Lines calls each with the lines of the log after a place in it, then with the
// signed end, which has no Seq. Records that are written meanwhile are left out; rows that stand
// beyond the end are not, so that a verifier sees them.
func (l *Ledger) Lines(ctx context.Context, after int64, each func(store.Line) error) error {
	endLine, err := l.End(ctx)
	if err != nil {
		return err
	}
	end, bad := audit.Parse(endLine)
	for {
		lines, err := l.Store.Lines(ctx, after, Page)
		if err != nil {
			return err
		}
		for _, line := range lines {
			if endLine == nil || (bad == nil && line.Seq >= end.Seq) {
				now, err := l.End(ctx)
				if err != nil {
					return err
				}
				if !bytes.Equal(now, endLine) {
					lines = nil
					break
				}
			}
			if err := each(line); err != nil {
				return err
			}
			after = line.Seq
		}
		switch {
		case len(lines) == Page:
		case endLine == nil:
			return nil
		default:
			return each(store.Line{Text: endLine})
		}
	}
}
