package broker_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
)

func cents(n int) broker.Call { return pay(fmt.Sprintf("%d.%02d", n/100, n%100)) }

func TestRacersNeverPassASharedSum(t *testing.T) {
	onBothStores(t, `tool#pay { max-sum: amount 500/d; counted-per: all; }`, func(t *testing.T, s *site) {
		replicas := []replica{s.open(), s.open()}
		var tasks []broker.Handle
		for i := range 64 {
			tasks = append(tasks, replicas[i%2].task(broker.TaskSpec{}))
		}
		var paid atomic.Int64
		endings := race(len(tasks), func(i int) error {
			tool := func(context.Context, *broker.Run) ([]byte, error) { paid.Add(3330); return nil, nil }
			// Half of them mint on one replica and spend on the other.
			if i%4 < 2 {
				_, err := replicas[i%2].Call(t.Context(), tasks[i], cents(3330), tool)
				return err
			}
			text, err := replicas[i%2].Authorize(t.Context(), tasks[i], cents(3330))
			if err == nil {
				_, err = replicas[1-i%2].Execute(t.Context(), text, cents(3330), tool)
			}
			return err
		})
		if diff := cmp.Diff(map[string]int{"ran": 15, "rate_count": 49}, endings); diff != "" || paid.Load() != 49950 {
			t.Fatalf("%d cents were paid: %s", paid.Load(), diff)
		}
		replicas[0].want("rate_count", tasks[0], pay("0.51"))
		replicas[1].want("ran", tasks[0], pay("0.5"))
	})
}

// The broker is held to a list of all payments, which is added up anew for each.
func TestBudgetsAgainstBruteForce(t *testing.T) {
	t.Parallel()
	type caller struct{ task, principal, tenant string }
	for seed, per := range []string{"task", "principal", "tenant", "all"} {
		s := newSite(t, "@entity tenant { context: true; } tool#pay { max-sum: amount 10/h; max-sum: amount 41.5; counted-per: "+per+"; }")
		s.write(map[string]string{"umwelt.world.yml": testWorld + "  - {type: tenant, id: a}\n  - {type: tenant, id: b}\n"})
		b, random := s.open(), rand.New(rand.NewPCG(uint64(seed), 0))
		callers := []caller{{"0", "ana", "a"}, {"1", "ana", "b"}, {"2", "bo", "a"}, {"3", "", ""}, {"4", "", ""}}
		var handles []broker.Handle
		for _, c := range callers {
			spec := broker.TaskSpec{Principal: c.principal, TTL: 24 * time.Hour}
			if c.tenant != "" {
				spec.Context = []checker.Ref{{Type: "tenant", ID: c.tenant}}
			}
			handles = append(handles, b.task(spec))
		}
		type payment struct{ minute, cents int }
		payments, minute, outcomes := map[string][]payment{}, 0, map[string]int{}
		for range 120 {
			passed, i, amount := 5*random.IntN(3), random.IntN(len(callers)), 10*random.IntN(60)
			minute += passed
			s.clock.add(time.Duration(passed) * time.Minute)
			budget := map[string]string{"task": callers[i].task, "principal": callers[i].principal, "tenant": callers[i].tenant}[per]
			inAll, inHour := amount, amount
			for _, p := range payments[budget] {
				inAll += p.cents
				if minute-p.minute < 60 {
					inHour += p.cents
				}
			}
			want := "rate_count"
			if inAll <= 4150 && inHour <= 1000 {
				want, payments[budget] = "ran", append(payments[budget], payment{minute, amount})
			}
			b.want(want, handles[i], cents(amount))
			outcomes[want]++
		}
		if outcomes["ran"] < 10 || outcomes["rate_count"] < 10 {
			t.Errorf("per %s, the cases are lopsided: %v", per, outcomes)
		}
	}
}

func TestASumCountsEveryItemAndNoRefusedCall(t *testing.T) {
	t.Parallel()
	s := newSite(t, `tool#pay { max-sum: amount 1; counted-per: all; } file#/inbox/mail.txt { taints: untrusted; } task.untrusted tool#pay { allow: false; }`)
	b := s.open()
	reader, other := b.task(broker.TaskSpec{}), b.task(broker.TaskSpec{})
	b.want("ran", other, broker.Call{Tool: "pay", Args: json.RawMessage(`{"amount":[0.1,0.1,0.1]}`)})
	minted := b.mint(reader, pay("0.7"))
	b.want("rate_count", other, pay("0.01"))
	b.want("ran", reader, get("inbox/mail.txt"))
	b.wantSpend("provenance", minted, pay("0.7"))
	// The amount is back, and the other task shares the budget but not the taint.
	b.want("ran", other, pay("0.7"))
	b.want("rate_count", other, pay("0.00000000000000000001"))

	_, _, err := b.Delegate(t.Context(), other, broker.SubTaskSpec{Sheet: `tool { allow: true; max-calls: 1; counted-per: all; }`})
	wantError(t, err, "are its own")
}

func TestEditingASumRefillsNothing(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		before, after string
		left          int
	}{
		{"amount 500/d", "amount 400/d", 100},
		{"amount 500/d", "amount 700", 400},
		{"amount 500", "amount 500/d", 200},
		{"amount 500", "amount 500; counted-per: all", 200},
		{"amount 500; counted-per: all", "amount 350; counted-per: all", 50},
		{"amount 500; counted-per: principal", "amount 500; counted-per: all", 200},
	} {
		t.Run(c.before+" to "+c.after, func(t *testing.T) {
			s := newSite(t, "tool#pay { max-sum: "+c.before+"; }")
			b := s.open()
			h := b.task(broker.TaskSpec{Principal: "ana"})
			b.want("ran", h, pay(300))
			s.edit(b, "tool#pay { max-sum: "+c.after+"; }")
			b.want("rate_count", h, pay(c.left+1))
			b.want("ran", h, pay(c.left))
		})
	}
}

func TestALongRunOfSmallAmountsIsCountedWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t, `tool#pay { max-sum: amount 6; max-sum: amount 7/d; }`)
	b := s.open()
	h := b.task(broker.TaskSpec{})
	for range 300 {
		s.clock.add(time.Second)
		b.want("ran", h, pay("0.02"))
	}
	b.want("rate_count", h, pay("0.01"))
}
