package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"
	"unicode"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// ConversationTask returns the id of the task of a harness's conversation.
func ConversationTask(conversation string) string {
	sum := sha256.Sum256([]byte(conversation))
	return "c" + hex.EncodeToString(sum[:10])
}

// Begin decides a call that runs in this process, or in a harness, and so needs no credential.
func (g gateSide) Begin(ctx context.Context, call inward.Call) (result toolcall.Result, _ inward.Run, err error) {
	b, who := g.b, &call.Context
	ctx, span := b.telemetry.begin(ctx, "hook", who.Tool)
	defer func() { span.end(ctx, err) }()
	conversation, handed, err := b.findHandover(ctx, &call)
	if err != nil {
		return result, nil, refusal(err)
	}
	l, err := b.conversationLineage(ctx, conversation)
	if err != nil {
		return result, nil, refusal(err)
	}
	span.task(l)
	run := &Run{Call: Call{Tool: who.Tool, Argv: call.Argv, Cwd: call.Cwd, Skill: who.Skill}, lineage: l, parent: call.Parent}
	bound := credential.Call{Tool: who.Tool, Skill: who.Skill, Cwd: call.Cwd, Argv: call.Argv, Args: call.Args}
	q := &question{lineage: l, call: call.Call, digest: bound.Digest(), parent: call.Parent, refresh: call.Refresh, narrow: call.Narrow, keep: call.Keep, handed: handed}
	q.sandbox, q.repeat = call.Sandbox, call.Counted
	if call.Asking == inward.Park {
		q.shown = func() (shown Call, err error) {
			shown = run.Call
			if call.Args != nil {
				shown.Args, err = json.Marshal(call.Args)
			}
			return shown, err
		}
	}
	_, err = b.start(ctx, run, func() error {
		admitted := false
		j, err := b.decide(ctx, q, func(t *transaction) (err error) {
			admitted, err = b.finishCall(ctx, t, &call, run)
			return err
		})
		if err == nil {
			result = j.Result
		}
		if err == nil && j.observed != nil && call.Observed != nil {
			*call.Observed = j.observed.Result
		}
		if err == nil && admitted {
			return nil
		}
		return outcome(j, err)
	})
	if err != nil {
		return result, nil, err
	}
	return result, gateRun{run}, nil
}

// finishCall counts, taints and logs a conversation's call, and says whether it may run.
func (b *Broker) finishCall(ctx context.Context, t *transaction, call *inward.Call, run *Run) (admitted bool, err error) {
	if call.SeenAgain != nil && call.SeenAgain(t.Decision.Verdict) {
		// The other event does all that, and the call cannot run before it has.
		run.checked = time.Now()
		return true, nil
	}
	var paid []receipt
	if call.Counted {
		for _, c := range t.charges {
			paid = append(paid, receipt{Key: c.key})
		}
	}
	useHandover := func() {}
	twins, err := meetTwin(ctx, t, call.Hook)
	if err != nil {
		return false, err
	}
	if twins.taken != nil {
		paid = twins.taken.Paid
	} else if t.handed != nil {
		if paid, useHandover, err = b.takeHandover(ctx, t, call.Proxied); err != nil {
			return false, err
		}
	}
	pay, err := t.count(ctx, t.tx, paid)
	if err == nil && t.needsPerson() && call.Asking == inward.Park {
		err = b.consultPerson(ctx, t)
	}
	if err != nil {
		return false, err
	}

	record := t.decision()
	admitted = t.allowed() || (t.needsPerson() && call.Asking == inward.HarnessAsks)
	switch {
	case admitted:
		run.admit(t, append(paid, pay()...))
		record.Taints = run.gained
	case t.needsPerson() && call.Asking == inward.NobodyAsks:
		// The log says what happened, which is not what the table said.
		record.Decision, record.Reason = checker.Deny.String(), nobodyToAsk+record.Reason
	}
	if !twins.isRepeat() || len(run.gained) > 0 {
		t.log(record)
	}
	twins.leave(run, call.ExpectsTwin)

	if t.handed != nil {
		run.gained = union(run.gained, t.handed.Gained)
	}
	// A call that is parked comes again with the answer, and is still the same call.
	if !t.needsPerson() {
		useHandover()
	}
	if admitted && call.ToProxy && twins.taken == nil {
		return true, b.handOver(ctx, t, run)
	}
	return admitted, nil
}

// conversationLineage is never cached, since a conversation's request grows.
func (b *Broker) conversationLineage(ctx context.Context, name string) (*lineage, error) {
	conversationID, err := currentConversation(ctx, b.opts.Store, name)
	if err != nil {
		return nil, err
	}
	id := ConversationTask(conversationID)
	row, err := ledger.Get[taskRow](ctx, b.opts.Store, taskPrefix+id)
	if err != nil {
		return nil, err
	}
	if row.ID == "" {
		// It is opened by its first decision.
		row.ID, row.Conversation = id, conversationID
	}
	l, err := b.descend(ctx, row)
	if err == nil && strings.HasPrefix(name, inward.ClientPrefix) {
		l.client = name
	}
	return l, err
}

// AddRequest adds a person's own prompt to what `:requested` sees in a
// conversation. Past [MaxRequest], the oldest words are forgotten.
func (g gateSide) AddRequest(ctx context.Context, name, text string) error {
	b := g.b
	return b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		current, err := currentConversation(ctx, tx, name)
		if err != nil {
			return err
		}
		conversations := []string{current}
		if name != current && text != "" {
			// A client's own task keeps the words too, for its later conversations.
			conversations = append(conversations, name)
		}
		for _, conversation := range conversations {
			row, err := b.conversation(ctx, tx, conversation)
			if err != nil {
				return err
			}
			addRequest(tx, row, text)
		}
		return nil
	})
}

// addRequest stores a row with more words at the end of its request.
func addRequest(tx *ledger.Tx, row taskRow, text string) {
	// Words that come again move to the end, so that they push no others out.
	earlier := strings.Replace("\n"+row.Request+"\n", "\n"+text+"\n", "\n", 1)
	row.Request = strings.TrimSpace(earlier + text)
	if over := len(row.Request) - MaxRequest; over > 0 {
		// The end of a word must not pass for a whole one.
		row.Request = strings.TrimLeftFunc(row.Request[over:], func(r rune) bool { return !unicode.IsSpace(r) })
	}
	ledger.Put(tx, taskPrefix+row.ID, row)
}

// conversation returns a conversation's task, and opens it if it is new.
func (b *Broker) conversation(ctx context.Context, tx *ledger.Tx, conversationID string) (taskRow, error) {
	id := ConversationTask(conversationID)
	row, err := ledger.Get[taskRow](ctx, tx, taskPrefix+id)
	if err == nil && row.ID == "" {
		row.Task = Task{ID: id, Conversation: clip(conversationID), Created: tx.Now.UTC()}
		row.Policy = b.digest()
		ledger.Put(tx, taskPrefix+id, row)
		r := row.record(audit.KindTask)
		r.Reason = "conversation " + row.Conversation
		tx.Log(r)
	}
	return row, err
}
