package ledger

import (
	"context"
	"errors"

	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/broker/internal/keys"
	"github.com/umwelt-policy/umwelt/broker/store"
)

// successorPrefix, with a key's id, holds the [keys.Successor] of that key.
const successorPrefix = "successor/"

func signerID(ring *keys.Ring) string { return credential.KeyID(ring.Keys[len(ring.Keys)-1].Public) }

// Rotate replaces the signing key within an update, whose lock keeps two rotations from
// losing a key. With share, replicas get the new key through the store; this one too,
// by [Ledger.FollowKeys], so that a commit that fails leaves all with the old key.
func (l *Ledger) Rotate(tx *Tx, share bool) (id string, err error) {
	if l.replica == nil || !share {
		ring, err := l.Keys.Rotate(tx.Now)
		if err != nil {
			return "", err
		}
		return signerID(ring), tx.changeRoll(func(r *roll) { r.Key = "" })
	}
	ring, err := l.Keys.Load()
	if err != nil {
		return "", err
	}
	key := successorPrefix + signerID(ring)
	if taken, err := tx.Get(tx.batch.ctx, key); taken != nil || err != nil {
		return "", errors.Join(errors.New("the key is being rotated already"), err)
	}
	next, public, err := ring.NewSuccessor(tx.Now)
	if err != nil {
		return "", err
	}
	Put(tx, key, next)
	id = credential.KeyID(public)
	return id, tx.changeRoll(func(r *roll) { r.Key = id })
}

// FollowKeys takes over the rotations that any replica has committed.
func (l *Ledger) FollowKeys(ctx context.Context) error {
	if l.replica == nil {
		return nil // processes on one machine share the key file itself
	}
	return l.followKeys(ctx, l.Store)
}

func (l *Ledger) followKeys(ctx context.Context, from store.Reader) error {
	for {
		ring, err := l.Keys.Load()
		if err != nil {
			return err
		}
		next, err := Get[*keys.Successor](ctx, from, successorPrefix+signerID(ring))
		if next == nil || err != nil {
			return err
		}
		if err := l.Keys.Adopt(ring, *next); err != nil {
			return err
		}
	}
}
