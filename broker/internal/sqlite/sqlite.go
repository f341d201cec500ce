// Package sqlite keeps the broker's state in one file, which many processes on
// one machine may share.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"

	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
)

const schema = `
CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE audit (seq INTEGER PRIMARY KEY, line TEXT NOT NULL);`

// The statements, which are prepared when the store is opened.
const (
	getValue    = "SELECT value FROM state WHERE key = ?"
	scanValues  = "SELECT key, value FROM state WHERE key >= ? AND key < ? ORDER BY key"
	putValue    = "REPLACE INTO state VALUES (?, ?)"
	deleteValue = "DELETE FROM state WHERE key = ?"
	readLines   = "SELECT seq, line FROM audit WHERE seq > ? ORDER BY seq LIMIT ?"
	appendLine  = "INSERT INTO audit VALUES (?, ?)"
)

// maxConnections leaves room for reads beside the writer, so that a revocation is
// seen while a commit waits. Each is opened only when the others are in use.
const maxConnections = 4

// Store is a [store.Store] in one SQLite file.
type Store struct {
	reader
	db   *sql.DB
	path string
	// files and hurries are for close.go.
	files   map[string]os.FileInfo
	hurries bool
}

// Open opens the database at path, and creates it if it is missing.
func Open(ctx context.Context, path string) (*Store, error) {
	s, err := open(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", path, explain(err))
	}
	return s, nil
}

func open(ctx context.Context, path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// As durable as fsync, less the file's times. Where it is missing, fsync stays.
	_, _ = sqlite.Fdatasync(true)
	// The write-ahead log comes after its database, so it is looked for first.
	_, noWAL := os.Stat(path + "-wal")
	if _, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if noWAL == nil {
			// SQLite would apply it to the new database, and so spoil that.
			return nil, errors.New("it is missing, but its -wal file is there: restore it, or remove that too to start a new log")
		}
		err = create(ctx, path)
	}
	if err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite", dsn(path))
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	statements, err := prepare(ctx, db)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Store{reader: reader{statements: statements}, db: db, path: path, files: openedFiles(path)}, nil
}

// prepare checks the version first, since another may have other tables.
func prepare(ctx context.Context, db *sql.DB) (map[string]*sql.Stmt, error) {
	var version int
	if err := db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version); err != nil {
		return nil, err
	}
	if version == 0 {
		// A database is placed whole, so this one was emptied, or is another program's.
		return nil, errors.New("it is empty, or not umwelt's: " + repair)
	}
	if err := store.CheckVersion(version); err != nil {
		return nil, err
	}
	statements := map[string]*sql.Stmt{}
	for _, text := range []string{getValue, scanValues, putValue, deleteValue, readLines, appendLine} {
		statement, err := db.PrepareContext(ctx, text)
		if err != nil {
			return nil, err
		}
		statements[text] = statement
	}
	return statements, nil
}

func dsn(path string) string {
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return fmt.Sprintf("%s?mode=rw&_txlock=immediate&_timeout=%d&_sync=FULL&_pragma=fullfsync(1)&_pragma=secure_delete(1)", &u, store.LockTimeout.Milliseconds())
}

// create builds the database aside and moves it into place, so that processes
// that start together never see half a schema or fight over the journal mode.
func create(ctx context.Context, path string) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // an empty leftover does no harm
	if err := f.Close(); err != nil {
		return err
	}
	db, err := sql.Open("sqlite", dsn(f.Name()))
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, fmt.Sprintf("BEGIN; %s PRAGMA user_version=%d; COMMIT; PRAGMA journal_mode=WAL;", schema, store.Version))
	if err = errors.Join(err, db.Close()); err != nil {
		return err
	}
	return atomicfile.Place(f.Name(), path)
}

// Lines implements [store.Store].
func (s *Store) Lines(ctx context.Context, after int64, limit int) ([]store.Line, error) {
	scan := func(rows *sql.Rows, l *store.Line) error { return rows.Scan(&l.Seq, &l.Text) }
	return query(ctx, s.statement(ctx, readLines), scan, after, limit)
}

// Begin implements [store.Store].
func (s *Store) Begin(ctx context.Context) (store.Tx, error) {
	begun, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, explain(err)
	}
	return tx{reader{s.statements, begun}}, nil
}

// reader runs the statements, in a transaction if it has one.
type reader struct {
	statements map[string]*sql.Stmt
	within     *sql.Tx
}

func (r reader) statement(ctx context.Context, text string) *sql.Stmt {
	if r.within == nil {
		return r.statements[text]
	}
	return r.within.StmtContext(context.WithoutCancel(ctx), r.statements[text])
}

// Get implements [store.Reader].
func (r reader) Get(ctx context.Context, key string) ([]byte, error) {
	scan := func(rows *sql.Rows, value *[]byte) error { return rows.Scan(value) }
	values, err := query(ctx, r.statement(ctx, getValue), scan, key)
	if len(values) == 0 {
		return nil, err
	}
	return values[0], err
}

// Scan implements [store.Reader].
func (r reader) Scan(ctx context.Context, from, to string) ([]store.Pair, error) {
	scan := func(rows *sql.Rows, p *store.Pair) error { return rows.Scan(&p.Key, &p.Value) }
	return query(ctx, r.statement(ctx, scanValues), scan, from, to)
}

type tx struct{ reader }

func (t tx) Commit(ctx context.Context, changes []store.Pair, lines []store.Line) error {
	if err := t.write(ctx, changes, lines); err != nil {
		// After some errors SQLite has rolled back already, and this one fails.
		_ = t.within.Rollback()
		return explain(err)
	}
	return explain(t.within.Commit())
}

func (t tx) Rollback(context.Context) error { return t.within.Rollback() }

func (t tx) write(ctx context.Context, changes []store.Pair, lines []store.Line) error {
	for _, c := range changes {
		var err error
		if c.Value == nil {
			_, err = t.statement(ctx, deleteValue).ExecContext(ctx, c.Key)
		} else {
			_, err = t.statement(ctx, putValue).ExecContext(ctx, c.Key, c.Value)
		}
		if err != nil {
			return err
		}
	}
	for _, l := range lines {
		if _, err := t.statement(ctx, appendLine).ExecContext(ctx, l.Seq, string(l.Text)); err != nil {
			return err
		}
	}
	return nil
}

func query[T any](ctx context.Context, statement *sql.Stmt, scan func(*sql.Rows, *T) error, args ...any) ([]T, error) {
	// Reads never wait in WAL mode, and an interrupted one would spoil the
	// transaction that other callers share.
	rows, err := statement.QueryContext(context.WithoutCancel(ctx), args...)
	if err != nil {
		return nil, explain(err)
	}
	var found []T
	for err == nil && rows.Next() {
		var row T
		err = scan(rows, &row)
		found = append(found, row)
	}
	return found, explain(errors.Join(err, rows.Err(), rows.Close()))
}
