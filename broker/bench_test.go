package broker_test

import (
	"crypto/ed25519"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/internal/sqlite"
	"github.com/umwelt-policy/umwelt/broker/store"
)

// BenchmarkFloor is what [broker.Broker.Call] cannot do without: one signature of
// the log's end, and one synced commit of one row.
func BenchmarkFloor(b *testing.B) {
	db, err := sqlite.Open(b.Context(), filepath.Join(b.TempDir(), "floor.db"))
	check(b, err)
	defer func() { check(b, db.Close()) }()
	_, private, err := ed25519.GenerateKey(nil)
	check(b, err)
	message, seq := []byte(`{"a record":"of some length"}`), int64(0)
	for b.Loop() {
		tx, err := db.Begin(b.Context())
		check(b, err)
		seq++
		check(b, tx.Commit(b.Context(), nil, []store.Line{{Seq: seq, Text: ed25519.Sign(private, message)}}))
	}
}

func BenchmarkCall(b *testing.B) {
	for _, c := range []struct {
		name    string
		callers int
	}{{"1 caller", 1}, {"64 callers", 64}} {
		b.Run(c.name, func(b *testing.B) {
			s := newSite(b, "")
			s.clock = nil
			r := s.open()
			h, call := r.task(broker.TaskSpec{}), mail("bob@example.com")
			var made atomic.Int64
			var callers sync.WaitGroup
			b.ReportAllocs()
			b.ResetTimer()
			for range c.callers {
				callers.Go(func() {
					for made.Add(1) <= int64(b.N) {
						if _, err := r.Call(b.Context(), h, call, idle); err != nil {
							b.Error(err)
						}
					}
				})
			}
			callers.Wait()
		})
	}
}

// BenchmarkHook is the broker's share of a hook: open, decide durably, close.
func BenchmarkHook(b *testing.B) {
	opts, err := newSite(b, "").options()
	check(b, err)
	for b.Loop() {
		opened, err := broker.Open(opts)
		check(b, err)
		hook(b, replica{opened, b}, "conversation", true, note())
		check(b, opened.Close())
	}
}
