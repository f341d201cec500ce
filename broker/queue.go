package broker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
)

// queuePollEvery is how often [Broker.WaitQueue] looks. Other processes park calls
// too, so only the store can tell.
const queuePollEvery = 200 * time.Millisecond

// Queue is the calls that wait for a person, at one moment.
type Queue struct {
	// Approvals has the oldest first.
	Approvals []Approval `json:"approvals"`
	// Version is the same for as long as the same calls wait, and empty while none does.
	Version string `json:"version"`
}

// Approvals returns the calls that wait for a person, oldest first.
func (b *Broker) Approvals(ctx context.Context) ([]Approval, error) {
	ids, err := b.waiting(ctx)
	if err != nil {
		return nil, err
	}
	return b.load(ctx, ids)
}

// WaitQueue returns the queue once its version is another than seen, or else after
// limit. With no version, it thus waits for any call. changed says which it was;
// a queue that has not changed is not read, and holds only its version.
func (b *Broker) WaitQueue(ctx context.Context, seen string, limit time.Duration) (q Queue, changed bool, err error) {
	for end := time.Now().Add(limit); ; pause(ctx, min(queuePollEvery, time.Until(end))) {
		if err := ctx.Err(); err != nil {
			return Queue{}, false, err
		}
		ids, err := b.waiting(ctx)
		if err != nil {
			return Queue{}, false, err
		}
		q.Version = versionOf(ids)
		if q.Version != seen {
			q.Approvals, err = b.load(ctx, ids)
			return q, true, err
		}
		if !time.Now().Before(end) {
			return q, false, nil
		}
	}
}

func versionOf(ids []string) string {
	if len(ids) == 0 {
		return ""
	}
	sum := sha256.Sum256([]byte(strings.Join(ids, " ")))
	return fmt.Sprintf("%x", sum[:8])
}

// waiting returns the ids of the open approvals, without reading the calls, which may be large.
func (b *Broker) waiting(ctx context.Context) (ids []string, err error) {
	pairs, err := scan(ctx, b.opts.Store, pendingPrefix)
	if err != nil {
		return nil, err
	}
	now := b.opts.Now()
	for _, pair := range pairs {
		list, err := ledger.Decode[[]pending](pair)
		if err != nil {
			return nil, err
		}
		list = slices.DeleteFunc(list, func(p pending) bool { return p.Answered || !now.Before(p.Expires) })
		if len(list) == 0 {
			continue
		}
		f, err := ledger.Get[family](ctx, b.opts.Store, familyPrefix+strings.TrimPrefix(pair.Key, pendingPrefix))
		if err != nil {
			return nil, err
		}
		for _, p := range list {
			var task Task
			// Only a family with a revoked member is worth a look at each task.
			if f.Revocations {
				if task, err = b.Task(ctx, p.Task); err != nil && !errors.Is(err, ErrNotFound) {
					return nil, err
				}
			}
			if !task.Revoked {
				ids = append(ids, p.ID)
			}
		}
	}
	return ids, nil
}

// load reads approvals, and leaves out those that have ended meanwhile.
func (b *Broker) load(ctx context.Context, ids []string) (open []Approval, err error) {
	for _, id := range ids {
		if a, err := b.Approval(ctx, id); err == nil {
			open = append(open, a)
		} else if !errors.Is(err, ErrNotFound) {
			return nil, err
		}
	}
	slices.SortFunc(open, func(a, b Approval) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return open, nil
}
