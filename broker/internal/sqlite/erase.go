package sqlite

import (
	"context"
	"errors"
)

// pruneStep is how many lines are deleted in one transaction, for which writers wait.
const pruneStep = 5000

// Erase implements [store.Store]. With secure_delete SQLite overwrites what it deletes.
func (s *Store) Erase(ctx context.Context, from, to string) error {
	if _, err := s.db.ExecContext(ctx, "DELETE FROM state WHERE key >= ? AND key < ?", from, to); err != nil {
		return err
	}
	return s.emptyWAL(ctx)
}

// emptyWAL leaves no earlier copy of any page, in the database or in its write-ahead log.
func (s *Store) emptyWAL(ctx context.Context) error {
	var busy, frames, copied int
	if err := s.db.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &frames, &copied); err != nil {
		return err
	}
	if busy != 0 {
		return errors.New("another program keeps the database busy")
	}
	return nil
}

// Prune implements [store.Store].
func (s *Store) Prune(ctx context.Context, before int64) error {
	for deleted := int64(pruneStep); deleted == pruneStep; {
		result, err := s.db.ExecContext(ctx, "DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE seq < ? ORDER BY seq LIMIT ?)", before, pruneStep)
		if err == nil {
			deleted, err = result.RowsAffected()
		}
		if err != nil {
			return err
		}
	}
	// Giving the room back copies all that is left while writers wait, which pays only if that is the lesser part.
	var isMostlyFree bool
	err := s.db.QueryRowContext(ctx, "SELECT freelist_count * 2 > page_count FROM pragma_freelist_count, pragma_page_count").Scan(&isMostlyFree)
	if err == nil && isMostlyFree {
		_, err = s.db.ExecContext(ctx, "VACUUM")
	}
	if err != nil {
		return err
	}
	return s.emptyWAL(ctx)
}
