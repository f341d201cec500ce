package keys

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"time"
)

// Successor is a new signing key, sealed so that only holders of the key that it
// replaces can open it. It takes a rotation from one replica's key file to the others'.
type Successor struct {
	Created time.Time `json:"created"`
	Sealed  []byte    `json:"sealed"`
}

// NewSuccessor makes a key to follow the ring's, and returns its public half too.
func (r *Ring) NewSuccessor(now time.Time) (Successor, ed25519.PublicKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Successor{}, nil, err
	}
	box, err := r.box()
	if err != nil {
		return Successor{}, nil, err
	}
	next := Successor{Created: now.UTC()}
	next.Sealed = box.Seal(nil, nil, private.Seed(), next.label())
	return next, public, nil
}

// label binds the time, which decides how long the old key's credentials are believed.
func (s Successor) label() []byte { return s.Created.UTC().AppendFormat(nil, time.RFC3339Nano) }

func (r *Ring) box() (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, r.Signer.Seed(), nil, "umwelt key succession 1", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Adopt makes the successor of a ring's key the signing key, unless the file has moved on.
func (f *File) Adopt(from *Ring, next Successor) error {
	box, err := from.box()
	if err != nil {
		return err
	}
	seed, err := box.Open(nil, nil, next.Sealed, next.label())
	if err != nil || len(seed) != ed25519.SeedSize {
		return errors.New("the store holds a new signing key that the old one did not seal: someone has changed the database")
	}
	ring := from.followedBy(ed25519.NewKeyFromSeed(seed), next.Created)
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ring.Signer.Equal(from.Signer) {
		return nil
	}
	f.ring = ring
	// The file may be mounted read-only. The store then gives the key again at each start.
	_ = f.save(ring)
	return nil
}
