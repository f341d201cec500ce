package sqlite_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/broker/internal/sqlite"
	"github.com/umwelt-policy/umwelt/broker/store"
)

// The rest of this store is tested with the broker, beside PostgreSQL.
func TestAReadDoesNotWaitForACommit(t *testing.T) {
	db, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range [][2]string{{"", "first"}, {"first", "second"}} {
		before, after := step[0], step[1]
		tx, err := db.Begin(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		// The watch for revocations reads like this, while a writer holds the lock.
		if got, err := db.Get(t.Context(), "key"); err != nil || string(got) != before {
			t.Errorf("got %q, %v; want %q", got, err, before)
		}
		if err := tx.Commit(t.Context(), []store.Pair{{Key: "key", Value: []byte(after)}}, nil); err != nil {
			t.Fatal(err)
		}
	}
	if err := db.Close(); err != nil {
		t.Error(err)
	}
}

func TestAWALIsNotAppliedToANewDatabase(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	if err := os.WriteFile(path+"-wal", []byte("of a database that was deleted"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := sqlite.Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "remove that too") {
		t.Errorf("got %v", err)
	}
}
