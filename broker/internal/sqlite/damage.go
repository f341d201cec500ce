package sqlite

import (
	"errors"
	"fmt"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

const repair = "restore the state folder from a backup, or stop umwelt and move state.db, with its -wal and -shm files, out of the folder; " +
	"that starts a new log, and forgets every task's taints and counts"

// explain adds the next step to an error that means a corrupt file.
func explain(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	// The upper bits only say more of the same.
	if code := failure.Code() & 0xff; code == codes.SQLITE_CORRUPT || code == codes.SQLITE_NOTADB {
		return fmt.Errorf("state.db is damaged: %s; SQLite says: %w", repair, failure)
	}
	return err
}
