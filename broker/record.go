package broker

import (
	"context"
	"errors"
	"strings"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
)

// What an agent writes can be of any size, and the log keeps only so much of it.
const (
	maxLoggedText     = 1024
	maxLoggedAccesses = 64
)

// record says who asks, and in which call.
func (q *question) record(kind audit.Kind) audit.Record {
	r, context := q.lineage.task().record(kind), &q.call.Context
	r.Principal, r.Mode, r.Tool = clip(context.Principal), clip(context.Mode), clip(context.Tool)
	r.Call, r.Grants = q.digest, q.lineage.rows[0].Table
	if q.within != nil {
		r.Credential = q.within.credential
	}
	return r
}

// record describes the call and the rule that decided it.
func (t *transaction) record(kind audit.Kind) audit.Record {
	r := t.question.record(kind)
	r.Table, r.Approval = t.table.Digest(), t.approval
	r.Source, r.Rule = t.Decision.Source, clip(t.Decision.Rule)
	return r
}

// decision is the record of the verdict.
func (t *transaction) decision() audit.Record {
	r := t.record(audit.KindDecision)
	explain(&r, t.Decision, t.control)
	for i := range t.Accesses {
		a := &t.Accesses[i]
		switch {
		case a.Request.Type == "tool" || a.Incidental:
			// The tool has a field of its own, and what is touched in passing would drown the rest.
		case len(r.Accesses) == maxLoggedAccesses:
			r.Omitted++
		default:
			r.Accesses = append(r.Accesses, clip(accessText(&a.Request)))
		}
	}
	return r
}

// log writes a decision, once for each skill that the call uses.
func (t *transaction) log(r audit.Record) {
	if t.observed != nil && t.allowed() {
		r = t.observedRecord(r)
	}
	if t.mask != nil {
		maskRecord(&r, t.mask)
	}
	if len(t.skills) == 0 {
		t.tx.LogWithText(r, t.text)
	}
	// It is one call, so only the first record has its text.
	text := t.text
	for i := range t.skills {
		r.SkillUse = &t.skills[i]
		t.tx.LogWithText(r, text)
		text = nil
	}
}

// logMint records that the call was given a credential.
func (t *transaction) logMint(credential string) {
	r := t.record(audit.KindMint)
	r.Credential = credential
	t.tx.Log(r)
}

// turnDown logs a refusal of a question that no table gave, and returns it.
func (b *Broker) turnDown(ctx context.Context, q *question, why *Refusal) error {
	r := q.record(audit.KindDecision)
	r.Rule, r.Source = clip(why.Rule), why.Source
	return b.logRefusalWithText(context.WithoutCancel(ctx), r, b.textOf(q, nil, *q.lineage.taints.Load()), why)
}

// logRefusal records what was refused before it could be judged, and returns the refusal.
func (b *Broker) logRefusal(ctx context.Context, r audit.Record, cause error) error {
	return b.logRefusalWithText(ctx, r, nil, cause)
}

func (b *Broker) logRefusalWithText(ctx context.Context, r audit.Record, text []byte, cause error) error {
	why := refusal(cause)
	if why.Control == Unavailable {
		return why
	}
	explain(&r, why.Decision, why.Control)
	maskRecord(&r, b.mask())
	r.Table = b.digest()
	err := b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		tx.LogWithText(r, text)
		return nil
	})
	why.cause = errors.Join(why.cause, err)
	return why
}

func explain(r *audit.Record, d checker.Decision, control Control) {
	r.Decision, r.Control, r.Entity, r.Reason = d.Verdict.String(), string(control), clip(refText(d.Entity)), clip(d.Reason)
}

func accessText(r *checker.Request) string {
	text := r.Access.String() + " " + r.Type + "#" + r.ID
	if r.Open {
		text += "…"
	}
	return text
}

func clip(s string) string {
	if len(s) <= maxLoggedText {
		return s
	}
	return strings.ToValidUTF8(s[:maxLoggedText], "") + "…"
}
