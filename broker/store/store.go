// Package store says what the broker needs of a database: ordered keys, an
// append-only log, and one writer at a time. The hash chain puts all writes in
// one order anyway, so a finer lock would gain nothing.
package store

import (
	"context"
	"fmt"
	"time"
)

// Version is the version of the schema and of the values kept in it.
const Version = 1

// LockTimeout is how long a writer waits for the others before it gives up.
const LockTimeout = 10 * time.Second

// Store is a database that many processes may share. Its methods may be called
// from many goroutines, but not from one that holds a [Tx].
type Store interface {
	Reader
	// Begin waits until no other transaction is open, in any process.
	Begin(ctx context.Context) (Tx, error)
	// Lines returns at most limit lines of the log that follow after, in order.
	Lines(ctx context.Context, after int64, limit int) ([]Line, error)
	// Erase deletes the pairs with from <= key < to, and leaves as little of them on
	// the disk as the database can. It needs no [Tx].
	Erase(ctx context.Context, from, to string) error
	// Prune deletes the lines of the log that come before a number. It needs no [Tx].
	Prune(ctx context.Context, before int64) error
	Close() error
}

// Reader reads what has been committed.
type Reader interface {
	// Get returns nil for a key that is absent.
	Get(ctx context.Context, key string) ([]byte, error)
	// Scan returns the pairs with from <= key < to, in byte order.
	Scan(ctx context.Context, from, to string) ([]Pair, error)
}

// Tx is the right to write. Exactly one of Commit and Rollback ends it.
type Tx interface {
	Reader
	// Commit applies all or nothing, and returns once it is on disk.
	Commit(ctx context.Context, changes []Pair, lines []Line) error
	Rollback(ctx context.Context) error
}

// Pair is a key and its value. As a change, a nil Value deletes the key.
type Pair struct {
	Key   string
	Value []byte
}

// Line is one record of the audit log.
type Line struct {
	Seq  int64
	Text []byte
}

// CheckVersion refuses a schema other than this one.
func CheckVersion(found int) error {
	switch {
	case found > Version:
		return fmt.Errorf("its format is version %d, and this umwelt reads version %d: upgrade umwelt", found, Version)
	case found < Version:
		return fmt.Errorf("it is not a store of umwelt's: choose another place for the state")
	}
	return nil
}
