package broker

import (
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

// charge is one cap that a call counts towards.
type charge struct {
	key    string
	limit  checker.Limit
	entity checker.Ref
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
		wait := time.Unix(0, c[0].At).Add(limit.Per).Sub(now)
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
	for _, c := range r.charges {
		if r.denied() || slices.ContainsFunc(paid, func(p receipt) bool { return p.Key == c.key }) {
			continue
		}
		old, err := ledger.Get[counter](ctx, tx, c.key)
		if err != nil {
			return nil, err
		}
		var full string
		if counters[c.key], full = old.add(c.limit, tx.Now); full != "" {
			if c.limit.Reason != "" {
				full = c.limit.Reason + ": " + full
			}
			r.deny(&Refusal{Control: RateCount, Decision: checker.Decision{
				Cause: checker.Rule, Entity: c.entity, Reason: full, Source: c.limit.Source, Rule: c.limit.Rule,
			}})
		}
	}
	return func() (receipts []receipt) {
		for key, c := range counters {
			ledger.Put(tx, key, c)
			receipts = append(receipts, receipt{key, c[len(c)-1].At})
		}
		return receipts
	}, nil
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
		if i := slices.IndexFunc(c, func(s slot) bool { return s.At == p.At }); i >= 0 {
			c[i].Calls--
			ledger.Put(tx, p.Key, slices.DeleteFunc(c, func(s slot) bool { return s.Calls == 0 }))
		}
	}
	return nil
}
