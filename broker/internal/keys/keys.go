// Package keys keeps the broker's signing key, and the public halves of those
// that it replaced, in one file that only its owner can read.
package keys

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
)

const version = 1

// Key is a public key and its lifetime.
type Key struct {
	Public  ed25519.PublicKey `json:"public"`
	Created time.Time         `json:"created"`
	Retired time.Time         `json:"retired,omitzero"`
}

// Ring is the file's content at one moment. The last of Keys is the Signer's.
type Ring struct {
	Signer ed25519.PrivateKey
	Keys   []Key
}

// Blind returns a digest of a text by which nobody who lacks the key can guess the text.
func (r *Ring) Blind(text string) string {
	mac := hmac.New(sha256.New, r.Signer.Seed())
	mac.Write([]byte("umwelt call 1\x00" + text))
	return hex.EncodeToString(mac.Sum(nil))
}

type stored struct {
	Version int    `json:"version"`
	Seed    []byte `json:"seed"`
	Keys    []Key  `json:"keys"`
}

// File is the key file. It notices when another process rotates it.
type File struct {
	Path string

	mu   sync.Mutex
	info fs.FileInfo
	ring *Ring
}

// Load returns the keys as they are now, and makes the first if there is none.
func (f *File) Load() (*Ring, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	info, err := os.Stat(f.Path)
	if errors.Is(err, fs.ErrNotExist) && f.ring == nil {
		if err = f.create(); err == nil {
			info, err = os.Stat(f.Path)
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the signing key: %w", err)
	case runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0:
		return nil, fmt.Errorf("others can read or change %s: run `chmod 600` on it, then `umwelt keys rotate`", f.Path)
	case f.ring != nil && os.SameFile(info, f.info) && info.ModTime().Equal(f.info.ModTime()) && info.Size() == f.info.Size():
		return f.ring, nil
	}
	data, err := os.ReadFile(f.Path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the signing key: %w", err)
	}
	ring, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", f.Path, err)
	}
	f.ring, f.info = ring, info
	return ring, nil
}

func parse(data []byte) (*Ring, error) {
	var s stored
	// The decoder's own message could quote the key.
	damaged := errors.New("it is damaged: restore it from a backup, or start a new state folder")
	err := json.Unmarshal(data, &s)
	if s.Version > version {
		return nil, fmt.Errorf("its format is version %d, and this umwelt reads version %d: upgrade umwelt", s.Version, version)
	}
	if err != nil || s.Version != version || len(s.Seed) != ed25519.SeedSize || len(s.Keys) == 0 {
		return nil, damaged
	}
	signer := ed25519.NewKeyFromSeed(s.Seed)
	if !s.Keys[len(s.Keys)-1].Public.Equal(signer.Public()) {
		return nil, damaged
	}
	return &Ring{signer, s.Keys}, nil
}

func (f *File) create() error {
	_, signer, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	data, err := new(Ring).followedBy(signer, time.Now()).encode()
	if err != nil {
		return err
	}
	return atomicfile.Create(f.Path, data, 0o600)
}

// Rotate replaces the signing key and forgets the private half of the old one.
// The caller keeps other processes from rotating at the same time.
func (f *File) Rotate(now time.Time) (*Ring, error) {
	ring, err := f.Load()
	if err != nil {
		return nil, err
	}
	_, signer, err := ed25519.GenerateKey(nil)
	if err == nil {
		err = f.save(ring.followedBy(signer, now))
	}
	if err != nil {
		return nil, err
	}
	return f.Load()
}

// followedBy returns the ring with its key retired, and another in its place.
func (r *Ring) followedBy(signer ed25519.PrivateKey, now time.Time) *Ring {
	all := slices.Clone(r.Keys)
	if len(all) > 0 {
		all[len(all)-1].Retired = now.UTC()
	}
	return &Ring{signer, append(all, Key{Public: ed25519.PublicKey(signer[ed25519.SeedSize:]), Created: now.UTC()})}
}

func (r *Ring) encode() ([]byte, error) {
	return json.MarshalIndent(stored{version, r.Signer.Seed(), r.Keys}, "", "  ")
}

func (f *File) save(ring *Ring) error {
	data, err := ring.encode()
	if err != nil {
		return err
	}
	// A crash must not lose a key that the log is already signed with.
	return errors.Join(atomicfile.Write(f.Path, data, 0o600), atomicfile.SyncFolder(filepath.Dir(f.Path)))
}
