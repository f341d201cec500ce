// Package voucher lets `umwelt run` prove that a hook wrote its command line.
//
// That is needed where the command gets more than whoever starts it has: Codex lets
// it out of its own sandbox, and a harness that is confined has it run outside. Any
// other `umwelt run` could name a policy of its own. A voucher is an empty file in
// a folder that neither can write to, and is good for one run.
package voucher

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Flag comes straight after `umwelt run` in a command line that has a voucher.
const Flag = "--vouched"

// keptFor is how long a person may take to approve a call.
const keptFor = 24 * time.Hour

// ErrNone says that no hook has vouched for a command line.
var ErrNone = errors.New("umwelt's hook did not write this command line, or it has run already; run the command inside it by itself")

func folderIn(state string) string { return filepath.Join(state, "vouchers") }

func nameOf(args []string) string {
	sum := sha256.Sum256([]byte(strings.Join(args, "\x00")))
	return hex.EncodeToString(sum[:]) + "."
}

// Issue vouches for the arguments of one run, and clears away vouchers that were never used.
func Issue(state string, args []string) error {
	folder := folderIn(state)
	entries, _ := os.ReadDir(folder) // it may be missing
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keptFor {
			_ = os.Remove(filepath.Join(folder, entry.Name())) // another hook may have come first
		}
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	// Equal calls may run side by side, so each has a file of its own.
	return os.WriteFile(filepath.Join(folder, nameOf(args)+rand.Text()), nil, 0o600)
}

// Use uses up a voucher for the arguments, or fails with [ErrNone].
func Use(state string, args []string) error {
	folder, name := folderIn(state), nameOf(args)
	entries, _ := os.ReadDir(folder) // without it there is no voucher
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), name) && os.Remove(filepath.Join(folder, entry.Name())) == nil {
			return nil
		}
	}
	return ErrNone
}
