package broker

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/broker/store"
)

// ApproverToken is all that an approver holds. It is a bearer secret.
type ApproverToken string

const (
	approverTokenPrefix = "umwa1."
	maxApproverName     = 64
)

// Approver is a named person who may see parked calls and answer them, and nothing else.
type Approver struct {
	Name string `json:"name"`
	// ID is new each time that the name is added, so that nothing of an earlier holder carries over.
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
}

type approverRow struct {
	Approver
	// Secret is the SHA-256 of the token.
	Secret []byte `json:"secret"`
}

// approverKey ignores case, so that no two approvers can pass for each other in the log.
func approverKey(name string) string { return approverPrefix + strings.ToLower(name) }

func isApproverName(name string) bool {
	const (
		first = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
		later = first + "._@+:-"
	)
	return name != "" && len(name) <= maxApproverName && strings.Contains(first, name[:1]) && strings.Trim(name, later) == ""
}

// AddApprover makes an approver, and returns the token to give them. The token is
// not stored, so it cannot be asked for again. by names whoever adds them, for the log.
func (b *Broker) AddApprover(ctx context.Context, name, by string) (Approver, ApproverToken, error) {
	if !isApproverName(name) || strings.HasPrefix(name, approverTokenPrefix) {
		return Approver{}, "", refuse(Malformed, "an approver's name starts with a letter or a digit, and has at most %d of those and of . _ @ + : -", maxApproverName)
	}
	token := ApproverToken(approverTokenPrefix + name + "." + rand.Text())
	secret := sha256.Sum256([]byte(token))
	added := Approver{Name: name, ID: newID(), Created: b.opts.Now().UTC()}
	err := b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		existing, err := ledger.Get[approverRow](ctx, tx, approverKey(name))
		if err != nil {
			return err
		}
		if existing.ID != "" {
			return refuse(Malformed, "there is already an approver %q: for a new token, remove them first", existing.Name)
		}
		ledger.Put(tx, approverKey(name), approverRow{added, secret[:]})
		tx.Log(audit.Record{Kind: audit.KindApprover, By: clip(by), Reason: "added " + name})
		return nil
	})
	if err != nil {
		return Approver{}, "", err
	}
	return added, token, nil
}

// RemoveApprover ends an approver's token at once. The answers that they have given stand.
func (b *Broker) RemoveApprover(ctx context.Context, name, by string) error {
	// What is no name is not repeated, since it may be a token.
	if !isApproverName(name) || strings.HasPrefix(name, approverTokenPrefix) {
		return fmt.Errorf("approver %w: give their name", ErrNotFound)
	}
	return b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		row, err := ledger.Get[approverRow](ctx, tx, approverKey(name))
		if err != nil {
			return err
		}
		if row.ID == "" {
			return fmt.Errorf("approver %q %w", name, ErrNotFound)
		}
		tx.Set(approverKey(name), nil)
		tx.Log(audit.Record{Kind: audit.KindApprover, By: clip(by), Reason: "removed " + row.Name})
		return nil
	})
}

// Approvers lists the approvers by name.
func (b *Broker) Approvers(ctx context.Context) ([]Approver, error) {
	pairs, err := scan(ctx, b.opts.Store, approverPrefix)
	if err != nil {
		return nil, err
	}
	all := make([]Approver, len(pairs))
	for i, pair := range pairs {
		if all[i], err = ledger.Decode[Approver](pair); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func errNoApprover() *Refusal {
	return refuse(Authentication, "the token is not that of any approver")
}

// ApproverOf returns the holder of a token. A token that is nobody's fails with a [*Refusal].
func (b *Broker) ApproverOf(ctx context.Context, token ApproverToken) (Approver, error) {
	rest, isToken := strings.CutPrefix(string(token), approverTokenPrefix)
	name := rest[:max(strings.LastIndexByte(rest, '.'), 0)]
	if !isToken || !isApproverName(name) {
		return Approver{}, errNoApprover()
	}
	row, err := ledger.Get[approverRow](ctx, b.opts.Store, approverKey(name))
	if err != nil {
		return Approver{}, refusal(err)
	}
	sum := sha256.Sum256([]byte(token))
	if subtle.ConstantTimeCompare(sum[:], row.Secret) != 1 {
		return Approver{}, errNoApprover()
	}
	return row.Approver, nil
}

// MayAnswer says whether a parked call is somebody else's. Nobody answers for a task
// that acts in their own name, however that is capitalised.
func (who Approver) MayAnswer(a *Approval) bool {
	return !strings.EqualFold(who.Name, a.Principal) && !strings.EqualFold(who.Name, a.Parent)
}

// AnswerAs is [Broker.Answer] for an approver, whose name stands for answer.By. It
// fails with a [*Refusal] if they have been removed, or are the task's own principal.
func (b *Broker) AnswerAs(ctx context.Context, who Approver, id string, answer Answer) error {
	answer.By = who.Name
	return b.answer(ctx, id, answer, func(locked store.Reader, a *Approval) error {
		row, err := ledger.Get[approverRow](ctx, locked, approverKey(who.Name))
		switch {
		case err != nil:
			return err
		case row.ID == "" || row.ID != who.ID:
			return errNoApprover()
		case !who.MayAnswer(a):
			return refuse(Elevation, "%s is the task's own principal, so another approver must answer", who.Name)
		}
		return nil
	})
}
