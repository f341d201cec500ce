package ledger

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/keys"
	"github.com/umwelt-policy/umwelt/broker/store"
)

// batch is one transaction of the store, shared by several updates.
type batch struct {
	ctx  context.Context
	from store.Reader
	// stored caches what was read, and values holds what was written over it.
	stored, values map[string][]byte
	lines          []store.Line
	// next and prev place the next record; checkpoint is where the last was due.
	next, checkpoint int64
	prev             string
	ring             *keys.Ring
	// kept is how texts are kept, as the batch found it.
	kept     keeping
	standing standing
	// err is a failure of the store, which spoils the whole batch.
	err error
}

func (b *batch) get(key string) ([]byte, error) {
	if value, ok := b.values[key]; ok {
		return value, nil
	}
	value, ok := b.stored[key]
	if !ok && b.err == nil {
		value, b.err = b.from.Get(b.ctx, key)
		b.stored[key] = value
	}
	return value, b.err
}

func (b *batch) changes() []store.Pair {
	var changes []store.Pair
	for _, key := range slices.Sorted(maps.Keys(b.values)) {
		if old, read := b.stored[key]; !read || !bytes.Equal(old, b.values[key]) {
			changes = append(changes, store.Pair{Key: key, Value: b.values[key]})
		}
	}
	return changes
}

// run adds one update to the batch, whole or not at all.
func (b *batch) run(now time.Time, do func(*Tx) error) error {
	tx := &Tx{Now: now, batch: b, values: map[string][]byte{}, prev: b.prev}
	if err := do(tx); err != nil {
		return err
	}
	if tx.err != nil {
		return tx.err
	}
	maps.Copy(b.values, tx.values)
	b.lines = append(b.lines, tx.lines...)
	b.next, b.prev = b.next+int64(len(tx.lines)), tx.prev
	return nil
}

// Tx is one update's view of the store. A write that fails fails the update.
type Tx struct {
	// Now is the time of the update.
	Now time.Time

	batch  *batch
	values map[string][]byte
	lines  []store.Line
	prev   string
	err    error
	// prefix stands before every key; see [Tx.Within].
	prefix string
}

// Within runs do with keys of its own, which start with a prefix. If do fails, so does the update.
func (t *Tx) Within(prefix string, do func() error) {
	t.prefix = prefix
	if err := do(); err != nil {
		t.err = err
	}
	t.prefix = ""
}

// Get implements [store.Reader], and sees the writes that came before.
func (t *Tx) Get(_ context.Context, key string) ([]byte, error) {
	if value, ok := t.values[t.prefix+key]; ok {
		return value, nil
	}
	return t.batch.get(t.prefix + key)
}

// Scan implements [store.Reader], but finds only keys that were committed.
func (t *Tx) Scan(_ context.Context, from, to string) ([]store.Pair, error) {
	b := t.batch
	var pairs []store.Pair
	if b.err == nil {
		pairs, b.err = b.from.Scan(b.ctx, t.prefix+from, t.prefix+to)
	}
	for i := range pairs {
		pairs[i].Key = pairs[i].Key[len(t.prefix):]
	}
	return pairs, b.err
}

// Set gives a key a value; nil deletes it.
func (t *Tx) Set(key string, value []byte) { t.values[t.prefix+key] = value }

// Log appends a record to the audit log.
func (t *Tx) Log(r audit.Record) {
	r.Seq, r.Prev, r.Timestamp = t.batch.next+int64(len(t.lines)), t.prev, t.Now.UTC()
	if r.Call != "" {
		// With the plain digest, whoever holds an export could try out short commands.
		r.Call = t.batch.ring.Blind(r.Call)
	}
	line, err := r.Seal()
	if err != nil {
		t.err = err
		return
	}
	t.lines, t.prev = append(t.lines, store.Line{Seq: r.Seq, Text: line}), r.Hash
}

// Put stores a value as JSON.
func Put[T any](t *Tx, key string, value T) {
	data, err := json.Marshal(value)
	if err != nil {
		t.err = err
	}
	t.Set(key, data)
}

// Get reads what [Put] stored. For a key that is absent it returns the zero T.
func Get[T any](ctx context.Context, from store.Reader, key string) (T, error) {
	data, err := from.Get(ctx, key)
	if err != nil {
		var zero T
		return zero, err
	}
	return Decode[T](store.Pair{Key: key, Value: data})
}

// Decode reads a value that [Put] stored.
func Decode[T any](p store.Pair) (T, error) {
	var value T
	if p.Value != nil {
		if err := json.Unmarshal(p.Value, &value); err != nil {
			return value, fmt.Errorf("the store is damaged at %q: %w", p.Key, err)
		}
	}
	return value, nil
}
