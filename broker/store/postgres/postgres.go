// Package postgres keeps the broker's state in PostgreSQL, for several replicas.
// It is a package of its own so that only programs that use it link the driver.
//
// It keeps nothing in a session, so it also works through a pooler that hands
// each transaction to another connection, such as PgBouncer.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/umwelt-policy/umwelt/broker/store"
)

// DefaultTimeout is how long the server has for each answer, unless the URL sets connect_timeout.
const DefaultTimeout = 5 * time.Second

// The advisory lock keeps replicas that start together from racing to create the tables.
const schema = `
SELECT pg_advisory_xact_lock(hashtext('umwelt'));
CREATE TABLE IF NOT EXISTS umwelt_version (version integer NOT NULL);
CREATE TABLE IF NOT EXISTS umwelt_state (key bytea PRIMARY KEY, value bytea NOT NULL);
CREATE TABLE IF NOT EXISTS umwelt_audit (seq bigint PRIMARY KEY, line text NOT NULL);
INSERT INTO umwelt_version SELECT %d WHERE NOT EXISTS (SELECT FROM umwelt_version);`

// Store is a [store.Remote] on a pool of connections.
type Store struct {
	reader
	pool    *pgxpool.Pool
	timeout time.Duration
	// stalled is set from a timeout until the server answers again.
	stalled atomic.Bool
	// open ends when the store is closed.
	open context.Context
	shut context.CancelFunc
}

// Open connects to the server at url, and creates the tables in the first
// schema of the search path if they are missing.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The driver's message quotes the URL, which may hold a password.
		return nil, errors.New("the PostgreSQL URL is malformed: write it as postgres://user:password@host:port/database")
	}
	connection := config.ConnConfig
	connection.ConnectTimeout = cmp.Or(connection.ConnectTimeout, DefaultTimeout)
	// The driver's default is named statements, which belong to a session.
	connection.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("cannot open the PostgreSQL store: %w", err)
	}
	s := &Store{pool: pool, timeout: connection.ConnectTimeout}
	s.reader = reader{s, pool}
	s.open, s.shut = context.WithCancel(context.Background())

	// Each host that the URL names may take its time to fail.
	patience := s.timeout * time.Duration(1+len(connection.Fallbacks))
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := prepare(ctx, pool); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the PostgreSQL store: %w", err), s.Close())
	}
	return s, nil
}

func prepare(ctx context.Context, pool *pgxpool.Pool) error {
	var exists bool
	err := pool.QueryRow(ctx, "SELECT to_regclass('umwelt_version') IS NOT NULL").Scan(&exists)
	if err == nil && !exists {
		_, err = pool.Exec(ctx, fmt.Sprintf(schema, store.Version))
	}
	if err != nil {
		return err
	}
	var version int
	if err := pool.QueryRow(ctx, "SELECT version FROM umwelt_version").Scan(&version); err != nil {
		return err
	}
	return store.CheckVersion(version)
}

// Close closes the connections. It does not wait long for a server that says nothing.
func (s *Store) Close() error {
	s.shut()
	closed := make(chan struct{})
	go func() {
		s.pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
	return nil
}

// reader reads through the pool or within a transaction.
type reader struct {
	store *Store
	from  interface {
		Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	}
}

func query[T any](ctx context.Context, r reader, scan pgx.RowToFunc[T], sql string, args ...any) (found []T, err error) {
	err = r.store.ask(ctx, func(ctx context.Context) error {
		rows, err := r.from.Query(ctx, sql, args...)
		if err == nil {
			found, err = pgx.CollectRows(rows, scan)
		}
		return err
	})
	return found, err
}

// Get implements [store.Reader].
func (r reader) Get(ctx context.Context, key string) ([]byte, error) {
	values, err := query(ctx, r, pgx.RowTo[[]byte], "SELECT value FROM umwelt_state WHERE key = $1", []byte(key))
	if len(values) == 0 {
		return nil, err
	}
	return values[0], err
}

// Scan implements [store.Reader].
func (r reader) Scan(ctx context.Context, from, to string) ([]store.Pair, error) {
	scan := func(row pgx.CollectableRow) (store.Pair, error) {
		var key, value []byte
		err := row.Scan(&key, &value)
		return store.Pair{Key: string(key), Value: value}, err
	}
	return query(ctx, r, scan, "SELECT key, value FROM umwelt_state WHERE key >= $1 AND key < $2 ORDER BY key", []byte(from), []byte(to))
}

// Lines implements [store.Store].
func (r reader) Lines(ctx context.Context, after int64, limit int) ([]store.Line, error) {
	return query(ctx, r, pgx.RowToStructByPos[store.Line], "SELECT seq, line FROM umwelt_audit WHERE seq > $1 ORDER BY seq LIMIT $2", after, limit)
}
