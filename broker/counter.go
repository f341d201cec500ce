package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
)

// rateSlots bounds the size of a rate's counter. A rate of more calls than this
// has its times rounded up to that part of its window, which can only refuse sooner.
const rateSlots = 256

// grantsBudget follows a task's id in the keys of its grants' counters.
const grantsBudget = "/grants"

// charge is one cap that a call counts towards.
type charge struct {
	key    string
	limit  checker.Limit
	entity checker.Ref
	// family is empty for a cap of a task's grants, which nobody can edit.
	family string
	// context, types and touched say what the call does under the cap; see [usage].
	context *checker.Context
	types   []string
	touched []touched
}

// note adds an access that the cap matches. One past maxTouched shows that there are too many.
func (c *charge) note(request *checker.Request) {
	if !slices.Contains(c.types, request.Type) {
		c.types = append(c.types, request.Type)
	}
	if t := touchedBy(request); len(c.touched) <= maxTouched && !slices.Contains(c.touched, t) {
		c.touched = append(c.touched, t)
	}
}

// counter holds the calls that still count, oldest first. That of a `max-calls`
// has one slot, with no time.
type counter []slot

type slot struct {
	At    int64 `json:"at,omitempty"`
	Calls int64 `json:"calls"`
}

// add counts one more call. If the cap does not admit it, it says why.
func (c counter) add(limit checker.Limit, now time.Time) (counter, string) {
	var at, calls int64
	if limit.Per > 0 {
		at = now.UnixNano()
		c = slices.DeleteFunc(c, func(s slot) bool { return s.At <= at-int64(limit.Per) })
		if step := int64(limit.Per) / rateSlots; limit.Count > rateSlots && step > 0 {
			at += step - at%step
		}
	}
	for _, s := range c {
		calls += s.Calls
	}
	switch last := len(c) - 1; {
	case calls >= limit.Count && limit.Per > 0 && last >= 0:
		// After a rate is lowered, more than the oldest call must leave the window.
		oldest := 0
		for ; oldest < last && calls-c[oldest].Calls >= limit.Count; oldest++ {
			calls -= c[oldest].Calls
		}
		wait := time.Unix(0, c[oldest].At).Add(limit.Per).Sub(now)
		return c, fmt.Sprintf("the rate of %d calls in %v is used up; try again in %v", limit.Count, limit.Per, wait.Truncate(time.Second)+time.Second)
	case calls >= limit.Count:
		return c, fmt.Sprintf("the task has used up its calls: the cap is %d", limit.Count)
	case last >= 0 && c[last].At >= at:
		c[last].Calls++
		return c, ""
	}
	return append(c, slot{at, 1}), ""
}

// count checks the caps that are not yet paid, and denies if one is used up.
// Calling pay counts the call.
func (r *judgement) count(ctx context.Context, tx *ledger.Tx, paid []receipt) (pay func() []receipt, err error) {
	counters := map[string]counter{}
	var used *usage
	var due []*charge // the policy's caps that the call is added to
	for i := range r.charges {
		c := &r.charges[i]
		if r.denied() || isPaid(paid, c.key) {
			continue
		}
		var inherited []string
		if c.family != "" {
			if used == nil {
				if used, err = loadUsage(ctx, tx, c.family, r.table); err != nil {
					return nil, err
				}
			}
			inherited = used.inherited(r.table, c)
		}
		all, err := sum(ctx, tx, append(inherited, c.key))
		if err != nil {
			return nil, err
		}
		if p := slices.IndexFunc(paid, func(p receipt) bool { return slices.Contains(inherited, p.Key) }); p >= 0 {
			// The call was minted before the rule was edited, so it is among those inherited.
			all = all.takeBack(paid[p].At)
		} else {
			own, err := ledger.Get[counter](ctx, tx, c.key)
			if err != nil {
				return nil, err
			}
			counters[c.key], _ = own.add(c.limit, tx.Now) // it has room if all has
			if c.family != "" {
				due = append(due, c)
			}
		}
		if _, full := all.add(c.limit, tx.Now); full != "" {
			if c.limit.Reason != "" {
				full = c.limit.Reason + ": " + full
			}
			r.deny(&Refusal{Control: RateCount, Decision: checker.Decision{
				Cause: checker.Rule, Entity: c.entity, Reason: full, Source: c.limit.Source, Rule: c.limit.Rule,
			}})
		}
	}
	if len(due) > 0 && !r.denied() {
		if err := used.add(ctx, tx, r.table, due, counters); err != nil {
			return nil, err
		}
	}
	return func() (receipts []receipt) {
		if used != nil && used.changed {
			ledger.Put(tx, used.key, used)
		}
		for key, c := range counters {
			ledger.Put(tx, key, c)
			receipts = append(receipts, receipt{key, c[len(c)-1].At})
		}
		return receipts
	}, nil
}

// sum returns the calls of several counters as one.
func sum(ctx context.Context, tx *ledger.Tx, keys []string) (all counter, err error) {
	for _, key := range keys {
		c, err := ledger.Get[counter](ctx, tx, key)
		if err != nil {
			return nil, err
		}
		all = append(all, c...)
	}
	slices.SortFunc(all, func(a, b slot) int { return cmp.Compare(a.At, b.At) })
	return all, nil
}

// takeBack removes one call from the slot of a time, if that is still there.
func (c counter) takeBack(at int64) counter {
	if i := slices.IndexFunc(c, func(s slot) bool { return s.At == at }); i >= 0 {
		c[i].Calls--
	}
	return slices.DeleteFunc(c, func(s slot) bool { return s.Calls == 0 })
}

func isPaid(paid []receipt, key string) bool {
	return slices.ContainsFunc(paid, func(p receipt) bool { return p.Key == key })
}

// receipt says in which slot of a counter a call was counted.
type receipt struct {
	Key string `json:"key"`
	At  int64  `json:"at,omitempty"`
}

// refund takes back the count of a call that was minted and then refused.
func refund(ctx context.Context, tx *ledger.Tx, paid []receipt) error {
	for _, p := range paid {
		c, err := ledger.Get[counter](ctx, tx, p.Key)
		if err != nil {
			return err
		}
		ledger.Put(tx, p.Key, c.takeBack(p.At))
	}
	return nil
}
