package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/store"
)

// Loss says that a store lacks commits that a replica had seen in it.
type Loss struct {
	// Had counts the records that the log once had, and Found those in it when that was noticed.
	Had   int64 `json:"had"`
	Found int64 `json:"found"`
}

func (l *Loss) String() string {
	if l.Found < l.Had {
		return fmt.Sprintf("the log went back from %d records to %d", l.Had, l.Found)
	}
	return fmt.Sprintf("the log went back from %d records, and others have taken their place", l.Had)
}

// mark is a place in the log: the number of the next record, and the hash of the one before.
type mark struct {
	Next int64  `json:"next"`
	Prev string `json:"prev"`
	// Recovered is the roll's at the time. A later recovery has dealt with whatever is missing.
	Recovered int64 `json:"recovered"`
}

type lineReader interface {
	Lines(ctx context.Context, after int64, limit int) ([]store.Line, error)
}

// missingFrom returns the loss, if a log that now ends at end does not pass through the mark.
func (m mark) missingFrom(ctx context.Context, log lineReader, end mark) (*Loss, error) {
	loss := &Loss{Had: m.Next - 1, Found: end.Next - 1}
	switch {
	case m.Next <= 1 || m.Recovered < end.Recovered || m.Prev == end.Prev:
		return nil, nil
	case m.Next >= end.Next:
		return loss, nil
	}
	// The log is longer, but a replica that knew less may have written on from an earlier place.
	lines, err := log.Lines(ctx, m.Next-2, 1)
	if err != nil || len(lines) == 0 || lines[0].Seq != m.Next-1 {
		return nil, err // the record was pruned, or removed, which `audit verify` shows
	}
	if r, err := audit.Parse(lines[0].Text); err == nil && r.Hash != m.Prev {
		return loss, nil
	}
	return nil, nil
}

// witness remembers the furthest end of the log that this replica has seen. It keeps
// it in the state folder too, since a failover often restarts the replicas.
type witness struct {
	folder string

	mu   sync.Mutex
	seen mark
	file *os.File
}

// markSize is what a mark is padded to, so that one write replaces the last.
const markSize = 160

func (w *witness) path(log string) string {
	// The name comes from the database, so it is not used as it is.
	sum := sha256.Sum256([]byte(log))
	return filepath.Join(w.folder, fmt.Sprintf("%x", sum[:8]))
}

// recall returns the zero mark if nothing is known of a log.
func (w *witness) recall(log string) mark {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen == (mark{}) {
		// The file is not synced, so a crash of the machine may leave it empty.
		if data, err := os.ReadFile(w.path(log)); err == nil && json.Unmarshal(data, &w.seen) != nil {
			w.seen = mark{}
		}
	}
	return w.seen
}

// note remembers an end. A state folder may be read-only, and then only memory does.
func (w *witness) note(log string, end mark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if end == w.seen {
		return
	}
	w.seen = end
	if w.file == nil && os.MkdirAll(w.folder, 0o700) == nil {
		w.file, _ = os.OpenFile(w.path(log), os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if data, err := json.Marshal(end); err == nil && w.file != nil {
		_, _ = w.file.WriteAt(fmt.Appendf(nil, "%-*s\n", markSize, data), 0)
	}
}

func (w *witness) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file != nil {
		_ = w.file.Close()
	}
}

// Loss returns what a remote store is known to have lost, and takes no lock.
func (l *Ledger) Loss(ctx context.Context) (*Loss, error) {
	if l.replica == nil {
		return nil, nil
	}
	r, err := Get[roll](ctx, l.Store, rollKey)
	if r.Lost != nil || err != nil {
		return r.Lost, err
	}
	// The mark is taken first, so that the end cannot be behind it just by being read earlier.
	seen, end := l.replica.witness.recall(r.Log), audit.Record{Seq: 1}
	line, err := l.End(ctx)
	if line != nil && err == nil {
		end, err = audit.Parse(line)
	}
	if err != nil {
		return nil, err
	}
	return seen.missingFrom(ctx, l.Store, mark{end.Seq, end.Prev, r.Recovered})
}
