package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"unicode"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// HookCall is a call that a harness will make itself, if it is allowed.
type HookCall struct {
	// Conversation is the harness's own id. Calls without one share a task.
	Conversation string
	// Call names its own principal and mode, since a harness changes them.
	Call toolcall.Call
	// CanAsk says that the harness puts an Ask to a person. The broker never
	// learns the answer, so it counts and taints as if the call ran.
	CanAsk bool
	// Counted says that a hook has already counted this very call.
	Counted bool
}

// ConversationTask returns the id of the task of a harness's conversation.
func ConversationTask(conversation string) string {
	sum := sha256.Sum256([]byte(conversation))
	return "c" + hex.EncodeToString(sum[:10])
}

// Hook decides a harness's call, counts it, taints its conversation and logs it,
// all in one commit. After an error the call must be denied.
func (b *Broker) Hook(ctx context.Context, h HookCall) (toolcall.Result, error) {
	l, err := b.conversationLineage(ctx, h.Conversation)
	if err != nil {
		return toolcall.Result{}, err
	}
	r, err := b.hook(ctx, h, &Run{lineage: l})
	if err != nil {
		return toolcall.Result{}, err
	}
	return r.Result, nil
}

// Begin is [Broker.Hook] for a caller that runs the call itself, in this process,
// and so needs no credential. With CanAsk, an Ask is taken as approved.
func (b *Broker) Begin(ctx context.Context, h HookCall) (*Run, error) {
	l, err := b.conversationLineage(ctx, h.Conversation)
	if err != nil {
		return nil, refusal(err)
	}
	run := &Run{Call: Call{Tool: h.Call.Context.Tool, Argv: h.Call.Argv, Cwd: h.Call.Cwd, Skill: h.Call.Context.Skill}, lineage: l}
	return b.start(ctx, run, func() error {
		r, err := b.hook(ctx, h, run)
		if err == nil && h.admits(r) {
			return nil
		}
		return outcome(r, err)
	})
}

func (h *HookCall) admits(r *judgement) bool { return r.allowed() || !r.denied() && h.CanAsk }

// conversationLineage is never cached, since a conversation's request grows.
func (b *Broker) conversationLineage(ctx context.Context, conversationID string) (*lineage, error) {
	id := ConversationTask(conversationID)
	row, err := ledger.Get[taskRow](ctx, b.opts.Store, taskPrefix+id)
	if err != nil {
		return nil, err
	}
	row.ID = id
	return b.descend(ctx, row)
}

func (b *Broker) hook(ctx context.Context, h HookCall, run *Run) (r *judgement, err error) {
	ctx, span := b.telemetry.begin(ctx, "hook", h.Call.Context.Tool)
	defer func() { span.end(ctx, outcome(r, err)) }()
	c, l := &h.Call, run.lineage
	span.task(l)
	bound := credential.Call{Tool: c.Context.Tool, Skill: c.Context.Skill, Cwd: c.Cwd, Argv: c.Argv, Args: c.Args}
	return b.decide(ctx, &question{lineage: l, call: h.Call, digest: bound.Digest()}, func(t *transaction) error {
		if l.task().Created.IsZero() {
			if _, err := b.conversation(ctx, t.tx, h.Conversation); err != nil {
				return err
			}
		}
		var paid []receipt
		for i := 0; h.Counted && i < len(t.charges); i++ {
			paid = append(paid, receipt{Key: t.charges[i].key})
		}
		pay, err := t.count(ctx, t.tx, paid)
		if err != nil {
			return err
		}
		record := t.decision()
		switch {
		case h.admits(t.judgement):
			run.admit(t, append(paid, pay()...))
			record.Taints = run.gained
		case !t.denied():
			record.Decision, record.Reason = checker.Deny.String(), "nobody can be asked here: "+record.Reason
		}
		t.log(record)
		return nil
	})
}

// AddRequest adds a person's own prompt to what `:requested` sees in a
// conversation. Past [MaxRequest], the oldest words are forgotten.
func (b *Broker) AddRequest(ctx context.Context, conversationID, text string) error {
	return b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		row, err := b.conversation(ctx, tx, conversationID)
		if err != nil {
			return err
		}
		row.Request = strings.TrimSpace(row.Request + "\n" + text)
		if over := len(row.Request) - MaxRequest; over > 0 {
			// The end of a word must not pass for a whole one.
			row.Request = strings.TrimLeftFunc(row.Request[over:], func(r rune) bool { return !unicode.IsSpace(r) })
		}
		ledger.Put(tx, taskPrefix+row.ID, row)
		return nil
	})
}

// conversation returns a conversation's task, and opens it if it is new.
func (b *Broker) conversation(ctx context.Context, tx *ledger.Tx, conversationID string) (taskRow, error) {
	id := ConversationTask(conversationID)
	row, err := ledger.Get[taskRow](ctx, tx, taskPrefix+id)
	if err == nil && row.ID == "" {
		row.Task = Task{ID: id, Conversation: clip(conversationID), Created: tx.Now.UTC()}
		if p := b.policy.Load(); p != nil {
			row.Policy = p.judge.Table().Digest()
		}
		ledger.Put(tx, taskPrefix+id, row)
		r := row.record(audit.KindTask)
		r.Reason = "conversation " + row.Conversation
		tx.Log(r)
	}
	return row, err
}
