package own

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
)

// A harness runs a call after its hook has ended, or never, so nobody sees it make
// its files. The call leaves claims instead, which the task's next call settles.

const (
	// maxDelay is how long after a call a file can still be born of it.
	maxDelay = 10 * time.Minute
	// grace is how long a claim outlasts later calls, which a harness may put to
	// the hook together before it runs any.
	grace = 5 * time.Second
	// tick allows for the disk's clock, which lags the system's.
	tick = 10 * time.Millisecond
	// maxContent is the size of the largest file that a claim can give the content of.
	maxContent = 64 << 20
)

// Claim says that a call is about to make a file or a folder, or to put a new one
// in place of the task's own.
type Claim struct {
	Path string
	// Folders is how many of the folders above it are not there yet.
	Folders int `json:",omitempty"`
	// Digest is that of the file's content, if the call says what that will be.
	Digest string `json:",omitempty"`
	At     time.Time
}

// NewClaim returns the claim on a real path. The content is nil if it is not known.
func NewClaim(path string, content *string) Claim {
	c := Claim{Path: path, At: time.Now()}
	if content != nil {
		c.Digest = digest([]byte(*content))
	}
	for dir := filepath.Dir(path); dir != filepath.Dir(dir) && isFree(dir); dir = filepath.Dir(dir) {
		c.Folders++
	}
	return c
}

func digest(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func isFree(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (r *Record) claimsFolder() string { return r.path + ".claims" }

// Leave stores the claims of a call for [Record.SettleLeft]. If that fails, the
// files will not be the task's.
func (r *Record) Leave(claims []Claim) {
	if len(claims) > 0 && os.MkdirAll(r.claimsFolder(), 0o700) == nil {
		store(filepath.Join(r.claimsFolder(), rand.Text()), claims)
	}
}

func store(path string, claims []Claim) {
	if data, err := json.Marshal(claims); err == nil {
		_ = os.WriteFile(path, data, 0o600)
	}
}

// SettleLeft settles the claims that earlier calls have left, and drops those
// that have come to nothing.
func (r *Record) SettleLeft() {
	entries, _ := os.ReadDir(r.claimsFolder()) // most tasks have none
	for _, e := range entries {
		path := filepath.Join(r.claimsFolder(), e.Name())
		var claims []Claim
		data, err := os.ReadFile(path)
		if err != nil || json.Unmarshal(data, &claims) != nil {
			continue // another process is busy with it
		}
		open := slices.DeleteFunc(r.Settle(claims), func(c Claim) bool { return time.Since(c.At) > grace })
		switch {
		case len(open) == 0:
			_ = os.Remove(path) // another process may have been first
		case len(open) < len(claims):
			store(path, open)
		}
	}
}

// Settle gives the task what its claims have brought, and returns the others.
func (r *Record) Settle(claims []Claim) (open []Claim) {
	for _, c := range claims {
		id, ok := c.fulfilledAt(c.Path)
		if !ok || r.isOthers(id) || !c.hasContent() {
			open = append(open, c)
			continue
		}
		r.write(id, true)
		dir := c.Path
		for range c.Folders {
			dir = filepath.Dir(dir)
			if id, ok := c.fulfilledAt(dir); ok {
				r.write(id, true)
			}
		}
	}
	return open
}

// isOthers says that a file was marked as somebody else's before it was moved.
func (r *Record) isOthers(id identity) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.catchUp() // without a record, nothing has been marked
	owned, known := r.owned[id]
	return known && !owned
}

// fulfilledAt returns what is at a path, if the claim's call can have made it.
func (c Claim) fulfilledAt(path string) (identity, bool) {
	id, ok := identify(path)
	delay := time.Unix(0, id.born).Sub(c.At)
	return id, ok && delay >= -tick && delay <= maxDelay && isUsers(path)
}

func (c Claim) hasContent() bool {
	if c.Digest == "" {
		return true
	}
	content, err := textfile.Bytes(c.Path, maxContent)
	return err == nil && digest(content) == c.Digest
}
