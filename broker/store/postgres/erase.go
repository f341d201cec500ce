package postgres

import "context"

// Erase implements [store.Store]. A deleted row stays in its page until it is vacuumed.
func (s *Store) Erase(ctx context.Context, from, to string) error {
	deleted := false
	// Calls wait for this, so it is bounded as they are.
	err := s.ask(ctx, func(ctx context.Context) error {
		done, err := s.pool.Exec(ctx, "DELETE FROM umwelt_state WHERE key >= $1 AND key < $2", []byte(from), []byte(to))
		deleted = done.RowsAffected() > 0
		return err
	})
	if err != nil || !deleted {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	_, err = s.pool.Exec(ctx, "VACUUM (SKIP_LOCKED) umwelt_state")
	return err
}

// Prune implements [store.Store].
func (s *Store) Prune(ctx context.Context, before int64) error {
	_, err := s.pool.Exec(ctx, "DELETE FROM umwelt_audit WHERE seq < $1", before)
	if err == nil {
		_, err = s.pool.Exec(ctx, "VACUUM (SKIP_LOCKED) umwelt_audit")
	}
	return err
}
