package broker

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
	"github.com/umwelt-policy/umwelt/toolcall"
)

func init() {
	inward.Of = func(b io.Closer) inward.Broker { return gateSide{b.(*Broker)} }
}

// gateSide is a broker as umwelt's own gate sees it; see [inward.Broker].
type gateSide struct{ b *Broker }

func (g gateSide) Load(table *checker.Table, root string) (err error) {
	if g.b.opts.Root, err = filepath.Abs(root); err != nil {
		return err
	}
	g.b.vault = secret.NewVault(g.b.opts.Root)
	return g.b.Reload(table, nil)
}

func (g gateSide) Reload(table *checker.Table) error { return g.b.Reload(table, nil) }

func (g gateSide) SetOrigin(origin inward.Origin) { g.b.from.Store(&origin) }

func (g gateSide) Judge() *toolcall.Judge {
	if p := g.b.policy.Load(); p != nil {
		return p.judge
	}
	return nil
}

func (gateSide) Control(d checker.Decision) string { return string(controlOf(d)) }

func (g gateSide) Join(ctx context.Context, conversation string, who checker.Context) (inward.Run, error) {
	l, err := g.b.conversationLineage(ctx, conversation)
	if err != nil {
		return nil, refusal(err)
	}
	// The run has not been seen alive under the lock, so start looks for a revocation.
	who.Admitted = true
	run, err := g.b.start(ctx, &Run{Call: Call{Tool: who.Tool}, lineage: l, context: who}, func() error { return nil })
	if err != nil {
		return nil, err
	}
	return gateRun{run}, nil
}

func (g gateSide) Wait(ctx context.Context, conversation, approval string) error {
	l, err := g.b.conversationLineage(ctx, conversation)
	if err != nil {
		return refusal(err)
	}
	return g.b.wait(ctx, l, approval)
}

func (g gateSide) Task(ctx context.Context, conversation string) (string, error) {
	conversation, err := currentConversation(ctx, g.b.opts.Store, conversation)
	return ConversationTask(conversation), err
}

func (g gateSide) Classes(ctx context.Context, conversation string) ([]string, error) {
	conversation, err := currentConversation(ctx, g.b.opts.Store, conversation)
	if err != nil {
		return nil, refusal(err)
	}
	task := &Task{ID: ConversationTask(conversation)}
	f, err := ledger.Get[family](ctx, g.b.opts.Store, familyPrefix+task.ID)
	if err != nil {
		return nil, refusal(err)
	}
	if ended := task.ended(ctx, g.b.opts.Store, f, g.b.opts.Now()); ended != nil {
		return nil, ended
	}
	return taintsSeenBy("", f.Taints), nil
}

// Log gives each refusal a record of its own, and lets what was allowed share records.
func (g gateSide) Log(ctx context.Context, conversation string, who checker.Context, entries []inward.Entry) error {
	mask := g.b.mask()
	return g.b.ledger.Update(context.WithoutCancel(ctx), func(tx *ledger.Tx) error {
		current, err := currentConversation(ctx, tx, conversation)
		if err != nil {
			return err
		}
		row, err := g.b.conversation(ctx, tx, current)
		if err != nil {
			return err
		}
		f, err := ledger.Get[family](ctx, tx, familyPrefix+row.ID)
		if err != nil {
			return err
		}
		textOf := func(entry *inward.Entry) []byte { return g.b.entryText(current, &who, f.Taints, entry) }
		common := row.record(audit.KindDecision)
		common.Principal, common.Mode, common.Tool, common.Table = clip(who.Principal), clip(who.Mode), clip(who.Tool), g.b.digest()
		var allowed []string
		for _, entry := range entries {
			var accesses []string
			if entry.Access != 0 {
				accesses = []string{clip(entry.Access.String() + " " + refText(entry.Entity))}
			}
			if entry.Verdict == checker.Allow {
				allowed = append(allowed, accesses...)
				continue
			}
			control := Control(entry.Control)
			if control == "" {
				control = controlOf(entry.Decision)
			}
			r := common
			explain(&r, entry.Decision, control)
			r.Accesses, r.Source, r.Rule = accesses, entry.Source, clip(entry.Rule)
			maskRecord(&r, mask)
			tx.LogWithText(r, textOf(&entry))
		}
		for some := range slices.Chunk(allowed, maxLoggedAccesses) {
			r := common
			r.Decision, r.Accesses = checker.Allow.String(), some
			r.Observed = g.b.observer != nil
			maskRecord(&r, mask)
			// The record lists the accesses, and its text says only whose they are.
			tx.LogWithText(r, textOf(nil))
		}
		return nil
	})
}

func (g gateSide) LogReload(ctx context.Context, former string) error {
	return g.b.logReload(ctx, former, g.b.digest())
}

// logReload records that a table replaces another.
func (b *Broker) logReload(ctx context.Context, former, next string) error {
	return b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		tx.Log(audit.Record{Kind: audit.KindReload, Table: next, Reason: fmt.Sprintf("the table %.12s replaces %.12s", next, former)})
		return nil
	})
}

// digest identifies the table in force, and is empty if there is none.
func (b *Broker) digest() string {
	if p := b.projectPolicy(); p != nil {
		return p.judge.Table().Digest()
	}
	return ""
}

// gateRun is a run as the gate sees it; see [inward.Run].
type gateRun struct{ *Run }

func (r gateRun) Gained() []string { return r.gained }

func (r gateRun) Access(ctx context.Context, request checker.Request, ceiling *checker.Decision) error {
	// The enforcer may have given the task a class for this access alone.
	given := slices.DeleteFunc(slices.Clone(request.Task), func(class string) bool {
		return class == checker.Confined || !slices.Contains(checker.EnforcersClasses(), class)
	})
	return r.access(ctx, request, ceiling, given...)
}

func (r gateRun) SecretEnv(ctx context.Context) ([]string, error) { return r.secretEnv(ctx) }

func (r gateRun) SecretTransport(ctx context.Context, url string) (http.RoundTripper, error) {
	return r.secretTransport(ctx, url)
}
