package broker

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/requested"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// lineage is a task and its ancestors, nearest first: all that bounds its calls.
type lineage struct {
	rows []taskRow
	// grants has the judge of each row's own grants, or nil.
	grants []*toolcall.Judge
	// requested reports whether the operator's own words name an entity.
	requested func(entityType, id string) bool
	// taints is the last that was seen of them. A decision is made on it before
	// the store is locked, and made again if the store then has more.
	taints atomic.Pointer[[]string]
	// client, if set, is the client process whose current conversation the task was.
	client string
}

func (l *lineage) task() *Task { return &l.rows[0].Task }

func (b *Broker) authenticate(ctx context.Context, h Handle) (*lineage, error) {
	unknown := refuse(Authentication, "the handle is not that of any task, or its task has expired")
	id, _, _ := strings.Cut(strings.TrimPrefix(string(h), handlePrefix), ".")
	l, err := b.lineage(ctx, clip(id))
	if errors.Is(err, ErrNotFound) {
		return nil, unknown
	} else if err != nil {
		return nil, err
	}
	if sum := sha256.Sum256([]byte(h)); subtle.ConstantTimeCompare(sum[:], l.rows[0].Secret) != 1 {
		return nil, unknown
	}
	return l, nil
}

func (b *Broker) lineage(ctx context.Context, id string) (*lineage, error) {
	return b.lineages.get(id, func() (*lineage, error) {
		row, err := b.row(ctx, id)
		if err != nil {
			return nil, err
		}
		return b.descend(ctx, row)
	})
}

func (b *Broker) descend(ctx context.Context, row taskRow) (*lineage, error) {
	l := &lineage{rows: []taskRow{row}, grants: []*toolcall.Judge{nil}}
	own := sync.OnceValue(func() requested.Set { return requested.Parse(row.Request) })
	l.requested = func(entityType, id string) bool { return own().Names(entityType, id) }
	if len(row.Parents) > 0 {
		parent, err := b.lineage(ctx, row.Parents[0])
		if err != nil {
			return nil, err
		}
		l.rows, l.grants = append(l.rows, parent.rows...), append(l.grants, parent.grants...)
		// A conversation has no handle to delegate with, so only an operator opens a
		// task directly beneath one. Any other sub-task's text is an agent's, and adds nothing.
		byOperator := parent.task().Conversation != ""
		l.requested = func(entityType, id string) bool {
			return parent.requested(entityType, id) || (byOperator && own().Names(entityType, id))
		}
	}
	f, err := ledger.Get[family](ctx, b.opts.Store, familyPrefix+row.family())
	if err == nil && row.Table != "" {
		l.grants[0], err = b.grants.get(row.Table, func() (*toolcall.Judge, error) { return b.loadGrants(ctx, row.Table) })
	}
	l.taints.Store(&f.Taints)
	return l, err
}

func (b *Broker) loadGrants(ctx context.Context, digest string) (*toolcall.Judge, error) {
	data, err := b.opts.Store.Get(ctx, tablePrefix+digest)
	if err != nil {
		return nil, err
	}
	// Lineages keep their grants alive, so both caches start afresh.
	if b.grantsLoaded.Add(int64(len(data))) > maxCachedGrants {
		b.grantsLoaded.Store(0)
		b.lineages.drop(func(string, *lineage) bool { return true })
		b.grants.drop(func(string, *toolcall.Judge) bool { return true })
	}
	table, err := checker.Load(data)
	if err != nil {
		return nil, fmt.Errorf("cannot read the task's grants: %w", err)
	}
	return toolcall.New(table, b.opts.Root, b.opts.Calls)
}
