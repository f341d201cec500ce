package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/umwelt-policy/umwelt/broker/store"
)

// The settings hold whatever the server's defaults are: a commit is on disk, a
// read sees the last writer's work, and a replica that hangs loses the lock.
const begin = `BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = %[1]d;
SET LOCAL idle_in_transaction_session_timeout = %[1]d;
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
LOCK TABLE umwelt_version IN EXCLUSIVE MODE;
SELECT extract(epoch FROM pg_postmaster_start_time())`

// write is one statement, however large the batch, since the server parses each anew.
const write = `WITH deleted AS (DELETE FROM umwelt_state WHERE key = ANY($1::bytea[])),
put AS (INSERT INTO umwelt_state SELECT * FROM unnest($2::bytea[], $3::bytea[]) ON CONFLICT (key) DO UPDATE SET value = excluded.value)
INSERT INTO umwelt_audit SELECT * FROM unnest($4::bigint[], $5::text[])`

// tx holds a connection that has the lock. The pool drops one that comes back in
// the middle of a transaction, which also rolls that back.
type tx struct {
	reader
	conn   *pgxpool.Conn
	server string
}

// Begin implements [store.Store].
func (s *Store) Begin(ctx context.Context) (store.Tx, error) { return s.BeginRemote(ctx) }

// BeginRemote implements [store.Remote].
func (s *Store) BeginRemote(ctx context.Context) (begun store.RemoteTx, err error) {
	err = s.ask(ctx, func(ctx context.Context) error {
		conn, err := s.pool.Acquire(ctx)
		if err != nil {
			return err
		}
		results, err := conn.Conn().PgConn().Exec(ctx, fmt.Sprintf(begin, s.timeout.Milliseconds())).ReadAll()
		if err != nil {
			conn.Release()
			return err
		}
		started := results[len(results)-1].Rows[0][0]
		begun = tx{reader{s, conn}, conn, string(started)}
		return nil
	})
	return begun, err
}

func (t tx) Server() string { return t.server }

func (t tx) Commit(ctx context.Context, changes []store.Pair, lines []store.Line) error {
	defer t.conn.Release()
	var deleted, keys, values [][]byte
	for _, c := range changes {
		if c.Value == nil {
			deleted = append(deleted, []byte(c.Key))
		} else {
			keys, values = append(keys, []byte(c.Key)), append(values, c.Value)
		}
	}
	numbers, texts := make([]int64, len(lines)), make([]string, len(lines))
	for i, l := range lines {
		numbers[i], texts[i] = l.Seq, string(l.Text)
	}
	// The server skips the COMMIT if the statement before it fails.
	var batch pgx.Batch
	batch.Queue(write, deleted, keys, values, numbers, texts)
	batch.Queue("COMMIT")
	return t.store.ask(ctx, func(ctx context.Context) error { return t.conn.SendBatch(ctx, &batch).Close() })
}

func (t tx) Rollback(ctx context.Context) error {
	defer t.conn.Release()
	return t.store.ask(ctx, func(ctx context.Context) error {
		_, err := t.conn.Exec(ctx, "ROLLBACK")
		return err
	})
}
