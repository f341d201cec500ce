package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/checker"
)

// Handle is all that an agent holds of its task. It is a bearer secret.
type Handle string

const handlePrefix = "umwh1."

// ErrNotFound is returned for an id that is not that of a task or an open approval.
var ErrNotFound = errors.New("not found")

// TaskSpec is what an operator says of a new task.
type TaskSpec struct {
	Principal, Mode string
	// Context names entities of the policy's own context types.
	Context []checker.Ref
	// Request is the operator's own words, for `:requested`.
	Request string
	// TTL is how long the task lives, by default [DefaultTaskTTL].
	TTL time.Duration
	// Grants or Sheet, a policy's text, narrow the table for this task. With
	// neither, the task has what the table gives its principal and mode. A list
	// that is empty, and not nil, grants nothing.
	Grants []Grant
	Sheet  string
	// Conversation, a harness's id, makes this a sub-task of that conversation:
	// it shares the taints and counts that the hooks keep for it, and `:requested`
	// sees the conversation's prompts as well as Request.
	Conversation string
}

// SubTaskSpec is what an agent says of a sub-task. Each part can only narrow.
type SubTaskSpec struct {
	// Role names a role of the world, whose capabilities bound the sub-task's.
	Role string
	// Request is kept for people to read. It adds nothing to `:requested`.
	Request string
	// TTL is by default, and at most, what is left of the parent's.
	TTL    time.Duration
	Grants []Grant
	Sheet  string
}

// Task describes a task. Its ID is no secret.
type Task struct {
	ID string `json:"id"`
	// Parents holds the ids of its ancestors, nearest first.
	Parents   []string      `json:"parents,omitempty"`
	Principal string        `json:"principal,omitempty"`
	Mode      string        `json:"mode,omitempty"`
	Context   []checker.Ref `json:"context,omitempty"`
	Role      string        `json:"role,omitempty"`
	Request   string        `json:"request,omitempty"`
	// Conversation is the harness's id, for a task that a hook opened.
	Conversation string `json:"conversation,omitempty"`
	// Policy is the digest of the table under which it was opened.
	Policy  string    `json:"policy,omitempty"`
	Created time.Time `json:"created"`
	// Expires is zero for a conversation: it would shed its taints by waiting.
	Expires time.Time `json:"expires,omitzero"`

	Revoked bool     `json:"revoked,omitempty"`
	Taints  []string `json:"taints,omitempty"`
}

func (t *Task) family() string {
	if len(t.Parents) == 0 {
		return t.ID
	}
	return t.Parents[len(t.Parents)-1]
}

func (t *Task) revoked(ctx context.Context, from store.Reader, f family) (bool, error) {
	if !f.Revocations {
		return false, nil
	}
	for _, id := range append([]string{t.ID}, t.Parents...) {
		if mark, err := from.Get(ctx, revokedPrefix+id); mark != nil || err != nil {
			return true, err
		}
	}
	return false, nil
}

// ended says why the task can make no more calls, if so.
func (t *Task) ended(ctx context.Context, from store.Reader, f family, now time.Time) *Refusal {
	switch revoked, err := t.revoked(ctx, from, f); {
	case err != nil:
		return refusal(err)
	case revoked:
		return errRevoked()
	case t.hasExpired(now):
		return refuse(Expiry, "the task has expired")
	}
	return nil
}

func (t *Task) hasExpired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

func errRevoked() *Refusal { return refuse(Revocation, "the task has been revoked") }

// descends reports whether id is the task or one of its ancestors.
func (t *Task) descends(id string) bool { return id == t.ID || slices.Contains(t.Parents, id) }

func (t *Task) record(kind audit.Kind) audit.Record {
	return audit.Record{Kind: kind, Task: t.ID, Parents: t.Parents, Principal: t.Principal, Mode: t.Mode, Role: t.Role, Table: t.Policy}
}

func newID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

// OpenTask opens a task, and returns the handle to give to its agent. The
// handle is not stored, so it cannot be asked for again.
func (b *Broker) OpenTask(ctx context.Context, spec TaskSpec) (Task, Handle, error) {
	p, ttl := b.policy.Load(), cmp.Or(spec.TTL, DefaultTaskTTL)
	if p == nil {
		return Task{}, "", errNoTable
	}
	if ttl < 0 || ttl > MaxTaskTTL {
		return Task{}, "", refuse(Malformed, "a task's lifetime must be between zero and %v", MaxTaskTTL)
	}
	if err := checkContextTypes(p.judge.Table(), spec.Context); err != nil {
		return Task{}, "", err
	}
	for _, ref := range append([]checker.Ref{{Type: "principal", ID: spec.Principal}, {Type: "mode", ID: spec.Mode}}, spec.Context...) {
		if ref.ID != "" && !p.judge.Table().Exists(ref.Type, ref.ID) {
			return Task{}, "", refuse(Malformed, "there is no %s %q in the world: list it there, or name another", ref.Type, ref.ID)
		}
	}
	now := b.opts.Now().UTC()
	task := Task{
		ID: newID(), Principal: spec.Principal, Mode: spec.Mode, Context: slices.Clone(spec.Context),
		Request: spec.Request, Created: now, Expires: now.Add(ttl),
	}
	if spec.Conversation != "" {
		task.Parents = []string{ConversationTask(spec.Conversation)}
	}
	return b.create(ctx, p, task, spec.Grants, spec.Sheet, func(tx *ledger.Tx) (err error) {
		if spec.Conversation != "" {
			_, err = b.conversation(ctx, tx, spec.Conversation)
		}
		return err
	})
}

// checkContextTypes refuses a context in which the table would deny every call.
func checkContextTypes(table *checker.Table, refs []checker.Ref) error {
	declared := table.DeclaredContexts()
	for i, ref := range refs {
		switch {
		case !slices.Contains(declared, ref.Type):
			return refuse(Malformed, "%q is no context type of the policy's own: name one that it declares with `@entity NAME { context: true; }`", clip(ref.Type))
		case slices.ContainsFunc(refs[:i], func(earlier checker.Ref) bool { return earlier.Type == ref.Type }):
			return refuse(Malformed, "a task has at most one %s: open a task for each", ref.Type)
		}
	}
	return nil
}

// Delegate opens a sub-task. It has the parent's principal and mode, never has
// more than the parent, shares its budgets and taints, and ends with it.
func (b *Broker) Delegate(ctx context.Context, h Handle, spec SubTaskSpec) (Task, Handle, error) {
	l, err := b.authenticate(ctx, h)
	if err != nil {
		return Task{}, "", b.logRefusal(ctx, audit.Record{Kind: audit.KindDelegation}, err)
	}
	task, handle, err := b.delegate(ctx, l, spec)
	if err != nil {
		return Task{}, "", b.logRefusal(ctx, l.task().record(audit.KindDelegation), err)
	}
	return task, handle, nil
}

func (b *Broker) delegate(ctx context.Context, l *lineage, spec SubTaskSpec) (Task, Handle, error) {
	p, now, parent := b.policy.Load(), b.opts.Now().UTC(), l.task()
	switch {
	case p == nil:
		return Task{}, "", errNoTable
	case spec.TTL < 0:
		return Task{}, "", refuse(Malformed, "a task's lifetime cannot be negative")
	case len(parent.Parents) >= MaxDepth:
		return Task{}, "", refuse(Malformed, "sub-tasks can be at most %d deep", MaxDepth)
	case spec.Role != "" && !p.judge.Table().Exists("role", spec.Role):
		return Task{}, "", refuse(Malformed, "there is no role %q in the world", spec.Role)
	}
	spawner := actorOf(p.judge.Table(), parent.Principal, l)
	if err := spawner.checkSpawn(spec.Role); err != nil {
		return Task{}, "", err
	}
	task := Task{
		ID: newID(), Parents: append([]string{parent.ID}, parent.Parents...), Principal: parent.Principal, Mode: parent.Mode,
		Context: slices.Clone(parent.Context), Role: spec.Role, Request: spec.Request, Created: now, Expires: parent.Expires,
	}
	if spec.TTL > 0 && spec.TTL < parent.Expires.Sub(now) {
		task.Expires = now.Add(spec.TTL)
	}
	return b.create(ctx, p, task, spec.Grants, spec.Sheet, func(tx *ledger.Tx) error {
		key := familyPrefix + parent.family()
		f, err := ledger.Get[family](ctx, tx, key)
		if err != nil {
			return err
		}
		if r := parent.ended(ctx, tx, f, tx.Now); r != nil {
			return r
		}
		f.SubTasks++
		if f.SubTasks > MaxSubTasks {
			return refuse(RateCount, "a task can have at most %d sub-tasks", MaxSubTasks)
		}
		ledger.Put(tx, key, f)
		return spawner.countSpawn(ctx, tx, spec.Role)
	})
}

func (b *Broker) create(ctx context.Context, p *policy, task Task, grants []Grant, sheet string, admit func(*ledger.Tx) error) (Task, Handle, error) {
	if len(task.Request) > MaxRequest {
		return Task{}, "", refuse(Malformed, "the request is longer than %d bytes", MaxRequest)
	}
	table, digest, err := p.compileGrants(grants, sheet)
	if err != nil {
		return Task{}, "", failed(Malformed, err)
	}
	task.Policy = p.judge.Table().Digest()
	handle := Handle(handlePrefix + task.ID + "." + rand.Text())
	secret := sha256.Sum256([]byte(handle))
	row := taskRow{task, secret[:], digest}
	b.keepUp(ctx)
	err = b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		if err := b.checkTable(tx, task.Policy); err != nil {
			return err
		}
		if err := admit(tx); err != nil {
			return err
		}
		if table != nil {
			tx.Set(tablePrefix+digest, table)
		}
		ledger.Put(tx, taskPrefix+task.ID, row)
		r := task.record(audit.KindTask)
		if len(task.Parents) > 0 {
			r.Kind = audit.KindDelegation
		}
		r.Grants = digest
		tx.Log(r)
		return noteExpiry(ctx, tx, &row)
	})
	if err != nil {
		return Task{}, "", err
	}
	return task, handle, nil
}

// Task describes the task with an id.
func (b *Broker) Task(ctx context.Context, id string) (Task, error) {
	row, err := b.row(ctx, id)
	if err != nil {
		return Task{}, err
	}
	return current(ctx, b.opts.Store, row.Task)
}

// TaskOf describes a handle's own task.
func (b *Broker) TaskOf(ctx context.Context, h Handle) (Task, error) {
	l, err := b.authenticate(ctx, h)
	if err != nil {
		return Task{}, refusal(err)
	}
	// The row of a task with a handle never changes, so it need not be read again.
	task := *l.task()
	task.Parents, task.Context = slices.Clone(task.Parents), slices.Clone(task.Context)
	return current(ctx, b.opts.Store, task)
}

// Tasks describes every task, oldest first, also ended ones until [Broker.Sweep] deletes them.
func (b *Broker) Tasks(ctx context.Context) ([]Task, error) {
	pairs, err := scan(ctx, b.opts.Store, taskPrefix)
	if err != nil {
		return nil, err
	}
	// Two more scans, and not a query for each task.
	changes, err := readAll(ctx, b.opts.Store, familyPrefix, revokedPrefix)
	if err != nil {
		return nil, err
	}
	tasks := make([]Task, len(pairs))
	for i, p := range pairs {
		if tasks[i], err = ledger.Decode[Task](p); err == nil {
			tasks[i], err = current(ctx, changes, tasks[i])
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(tasks, func(a, b Task) int { return a.Created.Compare(b.Created) })
	return tasks, nil
}

func (b *Broker) row(ctx context.Context, id string) (taskRow, error) {
	row, err := ledger.Get[taskRow](ctx, b.opts.Store, taskPrefix+id)
	switch {
	case err == nil && row.ID == "" && strings.HasPrefix(id, handlePrefix):
		err = fmt.Errorf("task %w: that is a handle, and the id is the part between its dots", ErrNotFound)
	case err == nil && row.ID == "":
		err = fmt.Errorf("task %q %w", clip(id), ErrNotFound)
	}
	return row, err
}

// current adds what has happened to a task since it was opened.
func current(ctx context.Context, from store.Reader, t Task) (Task, error) {
	f, err := ledger.Get[family](ctx, from, familyPrefix+t.family())
	if err != nil {
		return t, err
	}
	t.Taints = taintsSeenBy(t.ID, f.Taints)
	t.Revoked, err = t.revoked(ctx, from, f)
	return t, err
}
