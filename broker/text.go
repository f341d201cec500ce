package broker

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"slices"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/net/calltext"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// maxText bounds a stored text, with every escape, so that an export's line can hold it.
const maxText = audit.MaxLine / 2

// storedText is what the log keeps of a call beside its record. What the record says is left out.
type storedText struct {
	logged.Call
	Salt string `json:"salt"`
}

// callText is a text in the making.
type callText struct {
	logged.Call
	cleaner calltext.Cleaner
}

// newText describes who makes a call, with the classes that the task has gained.
func (b *Broker) newText(conversation string, who *checker.Context, taints []string) *callText {
	t := &callText{Call: b.origin(), cleaner: calltext.Cleaner{Scrub: b.Scrubber().String}}
	t.Conversation, t.Labels = clip(conversation), union(who.Task, taintsSeenBy("", taints))
	t.Principal, t.Mode, t.Tool, t.Skill = clip(who.Principal), clip(who.Mode), clip(who.Tool), clip(who.Skill)
	t.Capped = who.Enforces&checker.ProcessCaps != 0
	for _, ref := range who.Other {
		t.Other = append(t.Other, logged.Ref(ref))
	}
	return t
}

// origin returns what all of this broker's calls have in common.
func (b *Broker) origin() logged.Call {
	call := logged.Call{Enforcer: logged.Broker}
	from := b.from.Load()
	if b.observer != nil {
		from = cmp.Or(b.observer.holder.from.Load(), from)
	}
	if from != nil {
		call = logged.Call{Enforcer: from.Enforcer, Harness: from.Harness, Project: from.Project}
	}
	switch p := b.projectPolicy(); {
	case p == nil:
	case call.Project == "":
		call.Project = p.judge.Root()
	case call.Project != p.judge.Root():
		call.Worktree = p.judge.Root()
	}
	return call
}

// setCall adds a whole call. The table may be nil.
func (t *callText) setCall(table *checker.Table, call *toolcall.Call) {
	t.Cwd = t.cleaner.Text(clip(call.Cwd))
	t.Argv, t.Args = t.cleaner.Words(call.Argv), t.cleaner.Args(table, call.Context.Tool, call.Args)
}

// addAccess adds something that a running call goes on to do.
func (t *callText) addAccess(r *checker.Request) {
	a := logged.Access{
		Access: r.Access.String(), Type: clip(r.Type), ID: t.cleaner.Text(r.ID), Alias: t.cleaner.Text(r.Alias),
		Method: clip(r.Method), Scheme: clip(r.Scheme), Port: clip(r.Port), Path: t.cleaner.Text(r.Path), Resolved: r.Resolved,
	}
	if command := r.Command; command != nil {
		a.Args = t.cleaner.Words(append([]string{r.ID}, command.Args...))[1:]
		// Only among all the words can a flag's value be told for a secret.
		hidden := without(command.Args, a.Args)
		for _, operand := range command.Operands[:min(len(command.Operands), len(a.Args))] {
			if slices.Contains(hidden, operand) {
				operand = logged.Masked
			}
			a.Operands = append(a.Operands, t.cleaner.Text(operand))
		}
		for _, flag := range command.Flags[:min(len(command.Flags), maxLoggedAccesses)] {
			// A password may be attached to a flag, and is then read as a run of flags.
			if len(hidden) == 0 || slices.Contains(a.Args, flag) || len(flag) > len("-p") {
				a.Flags = append(a.Flags, t.cleaner.Text(flag))
			}
		}
	}
	t.Accesses = append(t.Accesses, a)
}

// addFacts notes what was true of a call's entities, and may not be when it is judged again.
func (t *callText) addFacts(accesses []toolcall.Access) {
	for i := range accesses {
		r := &accesses[i].Request
		if ref := (logged.Ref{Type: r.Type, ID: r.ID}); r.Requested && len(t.Requested) < maxLoggedAccesses && !slices.Contains(t.Requested, ref) {
			t.Requested = append(t.Requested, logged.Ref{Type: r.Type, ID: t.cleaner.Name(r.ID)})
		}
		switch isFull := len(t.Own)+len(t.NotOwn) >= maxLoggedAccesses; {
		case isFull || r.Type != "file":
		case r.Access == checker.Read && r.Own == checker.NotOwn && accesses[i].Decision.Verdict == checker.Allow:
			// That is most reads, and it would be allowed of the task's own file too.
		case r.Own == checker.Own:
			t.Own = append(t.Own, t.cleaner.Name(r.ID))
		case r.Own == checker.NotOwn:
			t.NotOwn = append(t.NotOwn, t.cleaner.Name(r.ID))
		}
	}
}

// encode returns the text as it is stored.
func (t *callText) encode() []byte {
	t.Altered, t.Incomplete = t.cleaner.Altered, t.Incomplete || t.cleaner.Incomplete
	text, err := json.Marshal(storedText{t.Call, rand.Text()})
	if err == nil {
		text, err = audit.Canonical(text)
	}
	if err == nil && len(text) <= maxText {
		return text
	}
	// The record must not be lost for the sake of its text.
	bare := callText{Call: logged.Call{Project: t.Project, Conversation: t.Conversation, Enforcer: t.Enforcer, Tool: t.Tool, Incomplete: true}}
	return bare.encode()
}

// textOf returns the text of a question, for a task with the given taints. The judgement may be nil.
func (b *Broker) textOf(q *question, j *judgement, taints []string) []byte {
	rows := q.lineage.rows
	t := b.newText(rows[len(rows)-1].Conversation, &q.call.Context, taints)
	t.Parent, t.Sandbox, t.Repeat = clip(q.parent), q.sandbox, q.repeat || q.handed != nil
	t.Part, t.Incomplete = q.requests != nil || q.within != nil, j == nil
	if !t.Part {
		t.setCall(b.table(), &q.call)
	}
	for i := range q.requests[:min(len(q.requests), maxLoggedAccesses)] {
		t.addAccess(&q.requests[i])
	}
	if most := q.call.Ceiling; most != nil && most.Verdict != checker.Allow {
		t.Limit = &logged.Limit{Verdict: most.Verdict.String(), Reason: clip(t.cleaner.Mask(most.Reason))}
	}
	if j != nil {
		t.addFacts(cmp.Or(j.observed, j).Accesses)
	}
	// What the record says of a call comes from the call, so it can hold a secret only if that did.
	if j != nil && t.cleaner.Altered {
		j.mask = t.cleaner.Mask
	}
	return t.encode()
}

// maskRecord masks the parts of a record that an agent's words find their way into.
func maskRecord(r *audit.Record, mask func(string) string) {
	r.Entity, r.Reason = mask(r.Entity), mask(r.Reason)
	for i, access := range r.Accesses {
		r.Accesses[i] = mask(access)
	}
}

// mask masks the secrets in a line for the log.
func (b *Broker) mask() func(string) string {
	return (&calltext.Cleaner{Scrub: b.Scrubber().String}).Mask
}

// entryText returns the text of what an enforcer decided without the task's state. Without
// an entry it is for a record of several accesses.
func (b *Broker) entryText(conversation string, who *checker.Context, taints []string, entry *inward.Entry) []byte {
	t := b.newText(conversation, who, taints)
	switch {
	case entry == nil:
		t.Part = true
	case entry.Call != nil:
		t.setCall(b.table(), entry.Call)
	case entry.Access != 0:
		t.Part = true
		t.addAccess(&checker.Request{Access: entry.Access, Type: entry.Entity.Type, ID: entry.Entity.ID})
		// An entry has no conditions, and a verdict on a program or a host may hang on them.
		t.Incomplete = entry.Access == checker.Run || entry.Access == checker.Connect
	default:
		t.Incomplete = true
	}
	return t.encode()
}

// table returns the table in force, or nil if there is none.
func (b *Broker) table() *checker.Table {
	if p := b.policy.Load(); p != nil {
		return p.judge.Table()
	}
	return nil
}
