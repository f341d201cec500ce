package broker

import (
	"context"
	"crypto/ed25519"
	"errors"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
)

// Execute spends a credential and runs the tool. It scrubs secrets from the
// result and from the tool's error, and withholds both if the task ends meanwhile.
func (b *Broker) Execute(ctx context.Context, text string, call Call, tool Tool) (result []byte, err error) {
	ctx, span := b.telemetry.begin(ctx, "execute", call.Tool)
	defer func() { span.end(ctx, err) }()
	run, err := b.Spend(ctx, text, call)
	if err != nil {
		return nil, err
	}
	return b.runTool(run.Context(), run, tool)
}

// Spend is [Broker.Execute] for a caller that runs the tool itself. It verifies
// the credential with the public key, judges the call again as things are now,
// and uses the credential up. The task gains the call's taints here.
func (b *Broker) Spend(ctx context.Context, text string, call Call) (run *Run, err error) {
	spanCtx, span := b.telemetry.begin(ctx, "spend", call.Tool)
	defer func() { span.end(spanCtx, err) }()

	call = call.clone()
	record := audit.Record{Kind: audit.KindDecision, Tool: clip(call.Tool), By: b.opts.Executor}
	c, err := b.verify(ctx, text)
	if err != nil {
		return nil, b.logRefusal(ctx, record, err)
	}
	l, err := b.lineage(ctx, c.Claims.Task)
	if errors.Is(err, ErrNotFound) {
		return nil, b.logRefusal(ctx, record, refuse(Expiry, "the credential's task no longer exists"))
	} else if err != nil {
		return nil, refusal(err)
	}
	span.task(l)
	record.Task, record.Parents, record.Credential = l.task().ID, l.task().Parents, c.Claims.ID
	bound, err := call.bind()
	if err == nil {
		err = b.permits(c, bound)
	}
	if err != nil {
		return nil, b.logRefusalWithText(ctx, record, b.textOf(l.question(call, bound), nil, *l.taints.Load()), err)
	}

	run = &Run{Call: call, lineage: l, credential: c.Claims.ID}
	return b.start(ctx, run, func() error {
		return outcome(b.decide(ctx, l.question(call, bound), func(t *transaction) error { return b.spend(ctx, t, c.Claims, run) }))
	})
}

func (b *Broker) spend(ctx context.Context, t *transaction, claims credential.Claims, run *Run) error {
	m, unspent, err := takeMinted(ctx, t.tx, claims)
	if err != nil {
		return err
	}
	t.approval = m.Approval
	switch {
	case t.control == Revocation:
		// That the task is revoked says more than anything about its credential.
	case !unspent:
		t.deny(refuse(SingleUse, "the credential has already been spent"))
	case !t.tx.Now.Before(claims.Expires):
		// It was in time when it was verified, and then waited for the lock.
		t.deny(failed(Expiry, credential.ErrExpired))
	case t.needsPerson() && t.fingerprint == m.Approved:
		// The call still does exactly what the person approved.
		t.Decision.Verdict, t.control = checker.Allow, ""
	case t.needsPerson():
		// Nobody has seen what it would do now, and a credential cannot wait for a person.
		t.Decision.Verdict = checker.Deny
		t.Decision.Reason = "things have changed since the call was authorized, so make it again: " + t.Decision.Reason
	}
	// A cap that a new taint has brought in is still to be paid.
	paid, err := b.admit(ctx, t, m.Paid)
	if err != nil {
		return err
	}
	if !t.allowed() {
		record := t.decision()
		record.Credential, record.By = claims.ID, b.opts.Executor
		t.log(record)
		return refund(ctx, t.tx, m.Paid)
	}
	b.beginExecution(t, run, append(paid, m.Paid...))
	return nil
}

// beginExecution taints the task, and records that the tool is about to run.
func (b *Broker) beginExecution(t *transaction, run *Run, paid []receipt) {
	run.admit(t, paid)
	record := t.record(audit.KindExecution)
	record.Credential, record.By, record.Taints = run.credential, b.opts.Executor, run.gained
	t.tx.Log(record)
}

// takeMinted uses a credential up, and reports whether it was still unspent.
func takeMinted(ctx context.Context, tx *ledger.Tx, claims credential.Claims) (m minted, unspent bool, err error) {
	row, err := ledger.Get[*minted](ctx, tx, mintedKey(claims))
	if err != nil || row == nil {
		return minted{}, false, err
	}
	tx.Set(mintedKey(claims), nil)
	return *row, true, nil
}

// verify believes a credential only for its signatures.
func (b *Broker) verify(ctx context.Context, text string) (*credential.Credential, error) {
	c, err := credential.Parse(text)
	if err != nil {
		return nil, failed(Signature, err)
	}
	signer, err := b.signer(c.Claims.Key)
	if signer == nil && err == nil {
		// Another replica may have rotated the key a moment ago.
		if err = b.ledger.FollowKeys(ctx); err == nil {
			signer, err = b.signer(c.Claims.Key)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := checkSignatures(c, signer); err != nil {
		return nil, err
	}
	return c, nil
}

// signer returns the key with an id, or nil if it is not ours or was retired too long ago.
func (b *Broker) signer(id string) (ed25519.PublicKey, error) {
	ring, err := b.ledger.Keys.Load()
	if err != nil {
		return nil, err
	}
	for _, key := range ring.Keys {
		current := key.Retired.IsZero() || b.opts.Now().Sub(key.Retired) < MaxCredentialTTL
		if current && credential.KeyID(key.Public) == id {
			return key.Public, nil
		}
	}
	return nil, nil
}

// checkSignatures refuses a credential that is altered, or has no signer among our keys.
func checkSignatures(c *credential.Credential, signer ed25519.PublicKey) error {
	if err := c.Verify(signer); err != nil {
		return failed(Signature, err)
	}
	return nil
}

func (b *Broker) permits(c *credential.Credential, call credential.Call) error {
	switch err := c.Permits(call, b.opts.Executor, b.opts.Now()); {
	case errors.Is(err, credential.ErrExpired):
		return failed(Expiry, err)
	case err != nil:
		return failed(Signature, err)
	}
	return nil
}
