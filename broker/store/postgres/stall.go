package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

var errStalled = errors.New("PostgreSQL does not answer in time")

// readOnly is the server's code for a write on a standby.
const readOnly = "25006"

// ask bounds one exchange with the server. After one has timed out, the others
// fail at once until the server answers again, so that callers do not pile up.
func (s *Store) ask(ctx context.Context, exchange func(context.Context) error) error {
	if s.stalled.Load() {
		return errStalled
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, errStalled)
	defer cancel()
	err := exchange(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		if s.stalled.CompareAndSwap(false, true) {
			go s.awaitServer()
		}
		return errStalled
	}
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok && refused.Code == readOnly {
		// These connections lead to a standby. New ones may find the primary.
		s.pool.Reset()
	}
	return err
}

// awaitServer ends a stall once the server answers.
func (s *Store) awaitServer() {
	// The other connections may lead to a machine that is gone, and each would cost a timeout.
	s.pool.Reset()
	for s.open.Err() == nil {
		ctx, cancel := context.WithTimeout(s.open, s.timeout)
		err := s.pool.Ping(ctx)
		cancel()
		if err == nil {
			s.stalled.Store(false)
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}
