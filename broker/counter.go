package broker

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/decimal"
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
	// amount is what the call adds to a `max-sum`.
	amount string
	// budgets starts with that of the cap. The others are those under which its rule may
	// have counted before an edit. There are none for a task's grants, which nobody can edit.
	budgets []string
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
	// Sum is the total of those calls' amounts, for a `max-sum`.
	Sum string `json:"sum,omitempty"`
}

// inWindow drops the calls that no longer count.
func (c counter) inWindow(per time.Duration, now time.Time) counter {
	return slices.DeleteFunc(c, func(s slot) bool { return per > 0 && s.At <= now.UnixNano()-int64(per) })
}

// add counts one more call. Its amount is empty unless the cap is a `max-sum`.
func (c counter) add(limit checker.Limit, amount string, now time.Time) counter {
	c = c.inWindow(limit.Per, now)
	var at int64
	if limit.Per > 0 {
		at = now.UnixNano()
		mayBeMany := (amount == "" && limit.Count > rateSlots) || len(c) >= rateSlots
		if step := int64(limit.Per) / rateSlots; mayBeMany && step > 0 {
			at += step - at%step
		}
	}
	if limit.Per == 0 && amount != "" {
		// The times matter once an edit gives the sum a window.
		at = now.UnixNano()
		if len(c) >= rateSlots {
			c = c.thinned()
		}
	}
	if len(c) == 0 || c[len(c)-1].At < at {
		c = append(c, slot{At: at})
	}
	last := &c[len(c)-1]
	last.Calls++
	if amount != "" {
		last.Sum = decimal.Format(new(big.Rat).Add(exact(last.Sum), exact(amount)))
	}
	return c
}

// thinned joins the older half of a sum's slots into the latest of them.
func (c counter) thinned() counter {
	half := len(c) / 2
	joined := &c[half]
	for _, s := range c[:half] {
		joined.Calls, joined.Sum = joined.Calls+s.Calls, decimal.Format(new(big.Rat).Add(exact(joined.Sum), exact(s.Sum)))
	}
	return c[half:]
}

// refusal says why a cap does not admit one more call, or returns "".
func (c counter) refusal(limit checker.Limit, amount string, now time.Time) string {
	c = c.inWindow(limit.Per, now)
	if limit.Argument != "" {
		return c.refusalOfSum(limit, amount, now)
	}
	var calls int64
	for _, s := range c {
		calls += s.Calls
	}
	switch {
	case calls < limit.Count:
		return ""
	case limit.Per == 0 || len(c) == 0:
		return fmt.Sprintf("%s used up its calls: the cap is %d", whoHas(limit), limit.Count)
	}
	// After a rate is lowered, more than the oldest call must leave the window.
	oldest := 0
	for ; oldest < len(c)-1 && calls-c[oldest].Calls >= limit.Count; oldest++ {
		calls -= c[oldest].Calls
	}
	return fmt.Sprintf("the rate of %d calls in %v is used up; try again in %v", limit.Count, limit.Per, c[oldest].wait(limit, now))
}

// wait returns how long a slot stays in its window, in whole seconds.
func (s slot) wait(limit checker.Limit, now time.Time) time.Duration {
	return time.Unix(0, s.At).Add(limit.Per).Sub(now).Truncate(time.Second) + time.Second
}

// tab is what one call is about to add to the counters.
type tab struct {
	tx    *ledger.Tx
	table *checker.Table
	// counters holds the new values, and amounts what the call adds to those of a `max-sum`.
	counters map[string]counter
	amounts  map[string]string
	// usages and due are by budget. Due are the policy's caps that the call is added to.
	usages map[string]*usage
	due    map[string][]*charge
}

// count checks the caps that are not yet paid, and denies if one is used up.
// Calling pay counts the call.
func (r *judgement) count(ctx context.Context, tx *ledger.Tx, paid []receipt) (pay func() []receipt, err error) {
	if len(r.charges) == 0 {
		return func() []receipt { return nil }, nil
	}
	t := &tab{tx, r.table, map[string]counter{}, map[string]string{}, map[string]*usage{}, map[string][]*charge{}}
	for i := range r.charges {
		c := &r.charges[i]
		if r.denied() || isPaid(paid, c.key) {
			continue
		}
		full, err := t.charge(ctx, c, paid)
		if err != nil {
			return nil, err
		}
		if full == "" {
			continue
		}
		if c.limit.Reason != "" {
			full = c.limit.Reason + ": " + full
		}
		r.deny(&Refusal{Control: RateCount, Decision: checker.Decision{
			Cause: checker.Rule, Entity: c.entity, Reason: full, Source: c.limit.Source, Rule: c.limit.Rule,
		}})
	}
	for budget, due := range t.due {
		if err := t.usages[budget].add(ctx, t, due); err != nil {
			return nil, err
		}
	}
	return t.pay, nil
}

// charge adds the call to one cap, or says why that is used up.
func (t *tab) charge(ctx context.Context, c *charge, paid []receipt) (full string, err error) {
	var inherited []string
	for _, budget := range c.budgets {
		if t.usages[budget] == nil {
			if t.usages[budget], err = loadUsage(ctx, t.tx, budget, t.table); err != nil {
				return "", err
			}
		}
		inherited = append(inherited, t.usages[budget].inherited(t.table, c)...)
	}
	all, err := sum(ctx, t.tx, append(inherited, c.key))
	if err != nil {
		return "", err
	}
	if p := slices.IndexFunc(paid, func(p receipt) bool { return slices.Contains(inherited, p.Key) }); p >= 0 {
		// The call was minted before the rule was edited, so it is among those inherited.
		return all.takeBack(paid[p]).refusal(c.limit, c.amount, t.tx.Now), nil
	}
	full = all.refusal(c.limit, c.amount, t.tx.Now)
	if full != "" {
		return full, nil
	}
	if len(c.budgets) > 0 {
		t.due[c.budgets[0]] = append(t.due[c.budgets[0]], c)
	}
	return "", t.add(ctx, c.key, c.limit, c.amount)
}

func (t *tab) add(ctx context.Context, key string, limit checker.Limit, amount string) error {
	calls, err := ledger.Get[counter](ctx, t.tx, key)
	t.counters[key], t.amounts[key] = calls.add(limit, amount, t.tx.Now), amount
	return err
}

func (t *tab) pay() (receipts []receipt) {
	for _, used := range t.usages {
		if used.changed {
			ledger.Put(t.tx, used.key, used)
		}
	}
	for key, c := range t.counters {
		ledger.Put(t.tx, key, c)
		receipts = append(receipts, receipt{key, c[len(c)-1].At, t.amounts[key]})
	}
	return receipts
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

// takeBack removes one call from its slot, if that is still there.
func (c counter) takeBack(paid receipt) counter {
	// Where counters have been merged, several slots have one time.
	holdsIt := func(s slot) bool { return s.At == paid.At && exact(s.Sum).Cmp(exact(paid.Sum)) >= 0 }
	if i := slices.IndexFunc(c, holdsIt); i >= 0 {
		c[i].Calls--
		if paid.Sum != "" {
			c[i].Sum = decimal.Format(new(big.Rat).Sub(exact(c[i].Sum), exact(paid.Sum)))
		}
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
	Sum string `json:"sum,omitempty"`
}

// refund takes back the count of a call that was minted and then refused.
func refund(ctx context.Context, tx *ledger.Tx, paid []receipt) error {
	for _, p := range paid {
		c, err := ledger.Get[counter](ctx, tx, p.Key)
		if err != nil {
			return err
		}
		ledger.Put(tx, p.Key, c.takeBack(p))
	}
	return nil
}
