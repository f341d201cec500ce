package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
)

var errStale = errors.New("the task changed while the call was judged")

var errMoved = errors.New("the client has gone on to another conversation")

// transaction is a question and its judgement while the store is locked. All that
// is written to tx is committed together, or not at all.
type transaction struct {
	*judgement
	*question
	tx *ledger.Tx
	// family is the state of the task's family, as read under the lock.
	family family
}

// decide is the one way to a verdict. It evaluates a question, locks the store, and
// checks that the task is alive. Then finish, which also sees denials, counts,
// taints and logs. The error is a failure, not a denial, and nothing may run after one.
func (b *Broker) decide(ctx context.Context, q *question, finish func(*transaction) error) (*judgement, error) {
	for {
		task := q.lineage.task()
		// Evaluating can walk a folder, which is too slow to do under the lock. So it
		// assumes the taints that were last seen, and the lock confirms them.
		assumed := *q.lineage.taints.Load()
		judge := b.judge
		if b.observer != nil {
			judge = b.judgeObserved
		}
		j, err := judge(q, assumed)
		if err != nil {
			return nil, err
		}
		if j.needsPerson() && q.shown != nil {
			if err := j.prepareApproval(q); err != nil {
				// Nobody can approve what cannot be shown.
				j.deny(failed(Malformed, err))
			}
		}
		j.text = b.textOf(q, j, assumed)
		err = b.ledger.Update(ctx, func(tx *ledger.Tx) error {
			if err := b.checkTable(tx, j.table.Digest()); err != nil {
				return err
			}
			if moved, err := q.lineage.outdated(ctx, tx); moved || err != nil {
				return cmp.Or(err, errMoved)
			}
			f, err := ledger.Get[family](ctx, tx, familyPrefix+task.family())
			if err != nil {
				return err
			}
			if task.Created.IsZero() {
				// Nobody opens a conversation's task, so its first decision does.
				if _, err := b.conversation(ctx, tx, task.Conversation); err != nil {
					return err
				}
			}
			ended := task.ended(ctx, tx, f, tx.Now)
			switch {
			case ended != nil:
				// A revoked or expired task may do nothing, whatever the tables say.
				j.deny(ended)
			case !slices.Equal(f.Taints, assumed):
				// Another call has tainted the task meanwhile, so the answer is out of date.
				q.lineage.taints.Store(&f.Taints)
				return errStale
			case len(union(f.Taints, j.taints)) > MaxTaints:
				// A taint that cannot be kept must not be dropped.
				j.deny(refuse(Malformed, "a task can gain at most %d classes", MaxTaints))
			}
			return finish(&transaction{j, q, tx, f})
		})
		if errors.Is(err, errMoved) {
			// The question belongs to the conversation that the client is in now.
			moved, err := b.conversationLineage(ctx, q.lineage.client)
			if err != nil {
				return nil, err
			}
			q.lineage = moved
			continue
		}
		if err == nil {
			b.announce(j)
		}
		// Taints only grow, and are bounded, so the retries end.
		if !errors.Is(err, errStale) {
			return j, err
		}
	}
}

// judge evaluates a question by a table that is current for it, and by what the gate adds.
func (b *Broker) judge(q *question, taints []string) (*judgement, error) {
	for {
		p := b.policy.Load()
		if p == nil {
			return nil, errNoTable
		}
		j := p.evaluate(q, taints)
		if q.refresh != nil {
			// Only now is it known which folders the call reaches, and so which of their
			// .gitignore files the table must have taken in.
			changed, err := q.refresh(&j.Result)
			if err != nil {
				return nil, err
			}
			// Another call may have been the one to take them in.
			if changed || b.policy.Load() != p {
				continue
			}
		}
		if q.narrow != nil {
			if d := q.narrow(&j.Result); d.Verdict < j.Decision.Verdict {
				j.Decision, j.control = d, controlOf(d)
			}
		}
		if q.keep != nil && !j.denied() {
			j.ask(q.keep(&j.Result))
		}
		return j, nil
	}
}

// admit applies the caps that are not yet paid and any approval. If the call may
// then run, it is counted, and the receipts are returned.
func (b *Broker) admit(ctx context.Context, t *transaction, paid []receipt) ([]receipt, error) {
	// The caps come first, so that nobody is asked about a call that cannot run.
	pay, err := t.count(ctx, t.tx, paid)
	if err != nil {
		return nil, err
	}
	if t.needsPerson() {
		if err := b.consultPerson(ctx, t); err != nil {
			return nil, err
		}
	}
	if !t.allowed() {
		return nil, nil // a call that is refused or waits costs nothing
	}
	return pay(), nil
}

// outcome is nil if a question was decided and allowed, and else a [*Refusal].
func outcome(j *judgement, err error) error {
	switch {
	case err != nil:
		return refusal(err)
	case j.allowed():
		return nil
	}
	return &Refusal{Decision: j.Decision, Control: j.control, Approval: j.approval}
}
