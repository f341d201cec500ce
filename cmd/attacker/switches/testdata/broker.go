package broker

// This file is part of the broker only in the attacker's build. Each function that
// the broker also has wraps the broker's own, whose name there ends in "On".

import (
	"context"
	"crypto/ed25519"

	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cmd/attacker/switches"
	"github.com/umwelt-policy/umwelt/toolcall"
)

func init() { switches.Present = true }

func off(c Control) bool { return switches.Off(string(c)) }

// Least privilege, resource scope, egress and elevation are answers of a table.
func (q *question) putTo(judge *toolcall.Judge, taints []string) toolcall.Result {
	result := q.putToOn(judge, taints)
	if !off(controlOf(result.Decision)) {
		return result
	}
	if q.putToOn(judge, nil).Decision.Verdict > result.Decision.Verdict {
		return result // the taints refuse it, and provenance is still on
	}
	// What another control says of the same call still holds.
	result.Decision.Verdict = checker.Allow
	for _, a := range result.Accesses {
		if !off(controlOf(a.Decision)) && a.Decision.Verdict < result.Decision.Verdict {
			result.Decision = a.Decision
		}
	}
	return result
}

func (p *policy) intersect(q *question, taints []string) *judgement {
	if off(Provenance) {
		taints = nil
	}
	j := p.intersectOn(q, taints)
	if off(Provenance) {
		j.sources = nil
	}
	if off(RateCount) {
		j.charges = nil
	}
	return j
}

func takeMinted(ctx context.Context, tx *ledger.Tx, claims credential.Claims) (minted, bool, error) {
	m, unspent, err := takeMintedOn(ctx, tx, claims)
	return m, unspent || off(SingleUse), err
}

func checkSignatures(c *credential.Credential, signer ed25519.PublicKey) error {
	if off(Signature) {
		return nil
	}
	return checkSignaturesOn(c, signer)
}

func (t *Task) revoked(ctx context.Context, from store.Reader, f family) (bool, error) {
	revoked, err := t.revokedOn(ctx, from, f)
	return revoked && !off(Revocation), err
}
