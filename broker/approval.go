package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
)

// Approval is a parked call, with all that it would do. Most of its text comes
// from the agent, so escape it before showing it.
type Approval struct {
	ID        string `json:"id"`
	Task      string `json:"task"`
	Principal string `json:"principal,omitempty"`
	// Parent is the principal for which a harness's sub-agent works, if the call is one's.
	Parent string `json:"parent,omitempty"`
	Mode   string `json:"mode,omitempty"`
	// Context names the task's entities of the policy's own context types, such as "tenant#acme".
	Context []string `json:"context,omitempty"`
	// Project is the world's root, and Conversation the harness's id for the task.
	Project      string `json:"project,omitempty"`
	Conversation string `json:"conversation,omitempty"`
	// Request is what the operator asked the task for. SubRequest is what agents said
	// of the sub-tasks on the way to this one, and so proves nothing.
	Request    string `json:"request,omitempty"`
	SubRequest string `json:"sub_request,omitempty"`
	// Summary is the call as the log words it: without secrets and the bodies of files,
	// and cut short. It is for a notification; a person answers for the whole Call.
	Summary string `json:"summary,omitempty"`
	Call    Call   `json:"call"`
	// Argv, Cwd and Skill are those of the call, which leaves them out of JSON.
	Argv  []string `json:"argv,omitempty"`
	Cwd   string   `json:"cwd,omitempty"`
	Skill string   `json:"skill,omitempty"`
	// Accesses lists what the call does, such as "delete file#/logs/a.log", and
	// Unknown what cannot be known of it before it runs.
	Accesses []string `json:"accesses,omitempty"`
	Unknown  []string `json:"unknown,omitempty"`
	// Unconfined says that the command would run outside the sandbox, where the agent's others run in it.
	Unconfined bool `json:"unconfined,omitempty"`
	// Reasons says why it needs a person, with the rules' positions.
	Reasons []string `json:"reasons"`
	// Rule and Source are the rule that decided, and Table the digest of its table.
	Rule    string    `json:"rule,omitempty"`
	Source  string    `json:"source,omitempty"`
	Table   string    `json:"table,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
}

// Answer is a person's answer to an approval. The zero Answer denies.
type Answer struct {
	Approve bool
	// By names the person, for the log. Message is told to the agent.
	By, Message string
}

// pending is the small, changing part of an approval.
type pending struct {
	ID          string    `json:"id"`
	Task        string    `json:"task"`
	Fingerprint string    `json:"fingerprint"`
	Expires     time.Time `json:"expires"`
	Answered    bool      `json:"answered,omitempty"`
	Approved    bool      `json:"approved,omitempty"`
	Message     string    `json:"message,omitempty"`
}

// prepareApproval works out what a person would be shown. An approval holds only
// while all of that stays the same: one more file in the folder makes it another call.
func (j *judgement) prepareApproval(q *question) error {
	call, err := q.shown()
	if err != nil {
		return err
	}
	a := Approval{
		Task: q.lineage.task().ID, Principal: q.call.Context.Principal, Mode: q.call.Context.Mode,
		Accesses: j.accessesShown(), Unknown: j.Unknown, Reasons: j.reasonsToAsk(),
		Unconfined: q.sandbox != "" && !slices.Contains(q.call.Context.Task, checker.Confined),
	}
	// The digest, where there is one, stands for the call in any order of its arguments.
	if q.digest == "" {
		a.Call = call
	}
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	// JSON spells all invalid UTF-8 alike, so the accesses are added byte for byte.
	sum := sha256.Sum256(fmt.Appendf(data, "%s%q", q.digest, a.Accesses))
	j.fingerprint = hex.EncodeToString(sum[:])

	// The table is outside the fingerprint, so that an edit elsewhere in the policy voids no approval.
	a.Call, a.Argv, a.Cwd, a.Skill = call, call.Argv, call.Cwd, call.Skill
	a.Rule, a.Source, a.Table = j.Decision.Rule, j.Decision.Source, j.table.Digest()
	for _, ref := range q.call.Context.Other {
		a.Context = append(a.Context, ref.Type+"#"+ref.ID)
	}
	a.Parent, a.Conversation = q.otherParent(), q.lineage.rows[len(q.lineage.rows)-1].Conversation
	a.Request, a.SubRequest = q.lineage.requestsShown()
	j.parked = a
	return nil
}

// maxRequestShown is how much of one task's request goes with an approval, in bytes.
const maxRequestShown = 8 << 10

// requestsShown returns the operator's words, and apart from them those of agents.
func (l *lineage) requestsShown() (byOperator, byAgents string) {
	for i, row := range slices.Backward(l.rows) {
		text := row.Request
		switch over := len(text) - maxRequestShown; {
		case over > 0 && row.Conversation != "":
			// A conversation's latest prompts are those that led to the call.
			text = "…" + strings.ToValidUTF8(text[over:], "")
		case over > 0:
			text = strings.ToValidUTF8(text[:maxRequestShown], "") + "…"
		}
		// Only an operator opens a first task, or one directly beneath a conversation.
		if i == len(l.rows)-1 || l.rows[i+1].Conversation != "" {
			byOperator = strings.TrimSpace(byOperator + "\n" + text)
		} else {
			byAgents = strings.TrimSpace(byAgents + "\n" + text)
		}
	}
	return byOperator, byAgents
}

// accessesShown lists what the call does, for a person.
func (j *judgement) accessesShown() (shown []string) {
	for i := range j.Accesses {
		access := &j.Accesses[i]
		// The tool is shown with the call. What is touched in passing is noise, unless it is why we ask.
		noise := access.Incidental && access.Decision.Verdict != checker.Ask
		if access.Request.Type != "tool" && !noise {
			shown = append(shown, detailText(&access.Request))
		}
	}
	return shown
}

// reasonsToAsk lists each different reason once, the deciding one first.
func (j *judgement) reasonsToAsk() (reasons []string) {
	add := func(d checker.Decision) {
		text := d.Reason
		if d.Source != "" {
			text += " (" + d.Source + ")"
		}
		if !slices.Contains(reasons, text) {
			reasons = append(reasons, text)
		}
	}
	add(j.Decision)
	for i := range j.asks {
		add(j.asks[i].Decision)
	}
	return reasons
}

// consultPerson queues a call that needs a person, or uses up the answer that it has got.
func (b *Broker) consultPerson(ctx context.Context, t *transaction) error {
	task := t.lineage.task()
	key := pendingPrefix + task.family()
	list, err := loadPending(ctx, t.tx, key)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(list, func(p pending) bool { return p.Fingerprint == t.fingerprint })
	isNew := i < 0
	switch {
	case isNew && len(list) >= MaxPending:
		// An agent must not be able to bury a person in requests.
		t.deny(refuse(Elevation, "the task already has %d calls that wait for a person", MaxPending))
	case isNew:
		list = append(list, t.park(&b.opts))
	case !list[i].Answered:
		// A call that is repeated while it waits is not queued again.
		t.approval = list[i].ID
	default:
		// An answer is good for one call, so it is deleted in the commit that uses it.
		t.applyAnswer(list[i])
		t.tx.Set(approvalPrefix+list[i].ID, nil)
		list = slices.Delete(list, i, i+1)
	}
	savePending(t.tx, key, list)
	return nil
}

// park stores what the person is to see, and returns its entry for the queue.
func (t *transaction) park(opts *Options) pending {
	task, now := t.lineage.task(), t.tx.Now.UTC()
	a := t.parked
	a.ID, a.Project, a.Created, a.Expires = newID(), opts.Root, now, now.Add(opts.ApprovalTTL)
	if !task.Expires.IsZero() && task.Expires.Before(a.Expires) {
		a.Expires = task.Expires // an answer is of no use to a task that has ended
	}
	var text LoggedCall
	_ = json.Unmarshal(t.text, &text) // without a text there is no summary
	a.Summary = clip(text.Describe())
	ledger.Put(t.tx, approvalPrefix+a.ID, a)
	t.approval, t.parked = a.ID, a
	return pending{ID: a.ID, Task: task.ID, Fingerprint: t.fingerprint, Expires: a.Expires}
}

// announce tells of a call that a judgement has newly parked, and does not wait for that.
func (b *Broker) announce(j *judgement) {
	// Only park gives it an id.
	if j.parked.ID == "" || b.opts.Parked == nil {
		return
	}
	parked := j.parked
	b.notices.start(func(ctx context.Context) { b.opts.Parked(ctx, parked) })
}

// applyAnswer turns an Ask into what the person said.
func (j *judgement) applyAnswer(answer pending) {
	j.approval = answer.ID
	if answer.Approved {
		j.Decision.Verdict, j.Decision.Reason, j.control = checker.Allow, inward.Approved, ""
	} else {
		j.Decision.Verdict, j.Decision.Reason, j.control = checker.Deny, declinedByPerson, Elevation
	}
	if answer.Message != "" {
		j.Decision.Reason += ": " + answer.Message
	}
}

// loadPending reads a family's approvals, and drops those that have expired.
func loadPending(ctx context.Context, tx *ledger.Tx, key string) ([]pending, error) {
	list, err := ledger.Get[[]pending](ctx, tx, key)
	return slices.DeleteFunc(list, func(p pending) bool {
		expired := !tx.Now.Before(p.Expires)
		if expired {
			tx.Set(approvalPrefix+p.ID, nil)
		}
		return expired
	}), err
}

func savePending(tx *ledger.Tx, key string, list []pending) {
	if len(list) == 0 {
		tx.Set(key, nil)
	} else {
		ledger.Put(tx, key, list)
	}
}

// Approval returns one parked call.
func (b *Broker) Approval(ctx context.Context, id string) (Approval, error) {
	a, err := ledger.Get[Approval](ctx, b.opts.Store, approvalPrefix+id)
	if err != nil {
		return Approval{}, err
	} else if a.ID == "" || !b.opts.Now().Before(a.Expires) {
		return Approval{}, noApproval(id)
	}
	task, err := b.Task(ctx, a.Task)
	if err == nil && task.Revoked {
		return Approval{}, fmt.Errorf("approval %q %w: its task has been revoked", id, ErrNotFound)
	}
	return a, err
}

func noApproval(id string) error {
	return fmt.Errorf("approval %q %w: it may have expired or been answered", clip(id), ErrNotFound)
}

// Answer approves or denies a parked call. An approval covers that one call,
// once, and only while the policy still says `ask` of it.
func (b *Broker) Answer(ctx context.Context, id string, answer Answer) error {
	return b.answer(ctx, id, answer, func(store.Reader, *Approval) error { return nil })
}

// answer records an answer, unless entitled fails while the store is locked.
func (b *Broker) answer(ctx context.Context, id string, answer Answer, entitled func(store.Reader, *Approval) error) error {
	if len(answer.Message) > maxLoggedText {
		return refuse(Malformed, "the message is longer than %d bytes", maxLoggedText)
	}
	a, err := b.Approval(ctx, id)
	if err != nil {
		return err
	}
	task, err := b.row(ctx, a.Task)
	if err != nil {
		return err
	}
	return b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		if err := entitled(tx, &a); err != nil {
			return err
		}
		key := pendingPrefix + task.family()
		list, err := loadPending(ctx, tx, key)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(list, func(p pending) bool { return p.ID == id && !p.Answered })
		if i < 0 {
			return noApproval(id)
		}
		list[i].Answered, list[i].Approved, list[i].Message = true, answer.Approve, answer.Message
		savePending(tx, key, list)
		r := task.record(audit.KindApproval)
		r.Approval, r.Tool, r.By, r.Reason, r.Decision = id, clip(a.Call.Tool), clip(answer.By), answer.Message, checker.Deny.String()
		r.Principal, r.Mode, r.Rule, r.Source, r.Table = clip(a.Principal), clip(a.Mode), clip(a.Rule), a.Source, a.Table
		if answer.Approve {
			r.Decision = checker.Allow.String()
		}
		tx.Log(r)
		return nil
	})
}

// Wait returns nil once a person has answered one of the task's approvals, with
// a yes or a no. Making the same call again then gets that answer.
func (b *Broker) Wait(ctx context.Context, h Handle, approval string) error {
	l, err := b.authenticate(ctx, h)
	if err != nil {
		return refusal(err)
	}
	return b.wait(ctx, l, approval)
}

func (b *Broker) wait(ctx context.Context, l *lineage, approval string) error {
	w, err := b.watch(ctx, l, false)
	if err != nil {
		return refusal(err)
	}
	defer w.stop()
	var expires time.Time
	for {
		list, err := ledger.Get[[]pending](w.ctx, b.opts.Store, pendingPrefix+l.task().family())
		i := slices.IndexFunc(list, func(p pending) bool { return p.ID == approval && p.Task == l.task().ID })
		switch {
		case w.ctx.Err() != nil:
			return refusal(context.Cause(w.ctx))
		case err != nil:
			return refusal(err)
		case i < 0 && b.opts.Now().Before(expires):
			// Calls that are alike share an approval, and another has used the answer. This one is to ask anew.
			return nil
		case i < 0 || !b.opts.Now().Before(list[i].Expires):
			return refuse(Elevation, "the approval has expired or has been used")
		case list[i].Answered:
			return nil
		}
		expires = list[i].Expires
		pause(w.ctx, pollEvery)
	}
}
