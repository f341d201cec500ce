package broker_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/store"
)

var yes = broker.Answer{Approve: true, By: "ana"}

func TestMassDeletionShowsEveryFile(t *testing.T) {
	onBothStores(t, `file[access="delete"] { ask-above: 10; }`, func(t *testing.T, s *site) {
		logs, want := map[string]string{}, []string{}
		for i := range 480 {
			name := fmt.Sprintf("logs/%03d.log", i)
			logs[name], want = "", append(want, "delete file#/"+name)
		}
		s.write(logs)
		b, person := s.open(), s.open()
		h := b.task(broker.TaskSpec{})
		b.want("ran", h, remove("docs"))
		id := b.want("ask elevation", h, remove("logs")).Approval
		if again := b.want("ask elevation", h, remove("logs")).Approval; again != id {
			t.Errorf("the same call was parked as %s and %s", id, again)
		}
		open, err := person.Approvals(t.Context())
		check(t, err)
		if diff := cmp.Diff(want, open[0].Accesses); diff != "" || len(open) != 1 {
			t.Fatal(len(open), diff)
		}
		check(t, person.Answer(t.Context(), id, yes))

		// One more file makes it another call, before the mint or after it.
		text := b.mint(h, remove("logs"))
		s.write(map[string]string{"logs/keep.txt": ""})
		b.wantSpend("elevation", text, remove("logs"))
		check(t, person.Answer(t.Context(), b.want("ask elevation", h, remove("logs")).Approval, yes))
		s.write(map[string]string{"logs/more.txt": ""})
		check(t, person.Answer(t.Context(), b.want("ask elevation", h, remove("logs")).Approval, yes))
		b.want("ran", h, remove("logs"))
	})
}

func TestApprovalCoversOneCall(t *testing.T) {
	const rules = `tool#pay { allow: ask; max-calls: 3; } file:glob("/inbox/") { taints: untrusted; } task.untrusted tool#pay { allow: false; }`
	onBothStores(t, rules, func(t *testing.T, s *site) {
		b, person := s.open(), s.open()
		h := b.task(broker.TaskSpec{})
		park := func(c broker.Call) string { return b.want("ask elevation", h, c).Approval }

		id := park(pay(5))
		waited := make(chan error)
		go func() { waited <- b.Wait(t.Context(), h, id) }()
		check(t, person.Answer(t.Context(), id, yes))
		check(t, <-waited)
		park(pay(5000))
		b.want("ask elevation", b.child(h, broker.SubTaskSpec{}), pay(5))
		got := race(64, func(i int) error {
			_, err := []replica{b, person}[i%2].Call(t.Context(), h, pay(5), idle)
			return err
		})
		if diff := cmp.Diff(map[string]int{"ran": 1, "ask elevation": 63}, got); diff != "" {
			t.Error(diff)
		}

		id = park(pay(6))
		check(t, person.Answer(t.Context(), id, broker.Answer{Message: "ask finance first"}))
		if err := person.Answer(t.Context(), id, yes); !errors.Is(err, broker.ErrNotFound) {
			t.Errorf("a second answer: %v", err)
		}
		wantError(t, b.want("elevation", h, pay(6)).err, "ask finance first")

		unanswered := park(pay(8))
		check(t, person.Answer(t.Context(), park(pay(7)), yes))
		s.clock.add(broker.DefaultApprovalTTL)
		wantError(t, person.Answer(t.Context(), unanswered, yes), "expired")
		wantError(t, b.Wait(t.Context(), h, unanswered), "expired")

		// An approval never lifts a false.
		check(t, person.Answer(t.Context(), park(pay(7)), yes))
		b.want("ran", h, get("inbox/mail.txt"))
		b.want("provenance", h, pay(7))

		if r := b.records(audit.KindApproval); len(r) != 4 || r[0].By != "ana" || r[0].Source != "umwelt.umw:6" || r[0].Table == "" || r[0].Approval != b.records(audit.KindExecution)[0].Approval {
			t.Errorf("the log has %+v", r)
		}
	})
}

func TestWaitingEndsWithTheTask(t *testing.T) {
	t.Parallel()
	b := newSite(t, `tool#pay { allow: ask; }`).open()
	h := b.task(broker.TaskSpec{})
	got := race(broker.MaxPending+1, func(i int) error {
		_, err := b.Authorize(t.Context(), h, pay(i))
		return err
	})
	if diff := cmp.Diff(map[string]int{"ask elevation": broker.MaxPending, "elevation": 1}, got); diff != "" {
		t.Error(diff)
	}
	open, err := b.Approvals(t.Context())
	check(t, err)
	wantError(t, b.Wait(t.Context(), b.task(broker.TaskSpec{}), open[0].ID), "expired or has been used")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := b.Wait(ctx, h, open[0].ID); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait: %v", err)
	}
	check(t, b.EndTask(t.Context(), h))
	if err := b.Wait(t.Context(), h, open[0].ID); ending(err) != "revocation" {
		t.Errorf("the wait of a revoked task: %v", err)
	}
	wantError(t, b.Answer(t.Context(), open[0].ID, yes), "revoked")
	if open, err := b.Approvals(t.Context()); len(open) > 0 || err != nil {
		t.Errorf("a revoked task still has %d approvals: %v", len(open), err)
	}
}

// interrupted is a store that does something once, just after a waiting call has looked at its queue.
type interrupted struct {
	store.Store
	do func()
}

func (s interrupted) Get(ctx context.Context, key string) ([]byte, error) {
	if strings.HasPrefix(key, "pending/") {
		defer s.do()
	}
	return s.Store.Get(ctx, key)
}

func TestACallWhoseTwinUsedTheAnswerAsksAnew(t *testing.T) {
	t.Parallel()
	s := newSite(t, `tool#pay { allow: ask; }`)
	twin := s.open()
	h := twin.task(broker.TaskSpec{})
	id := twin.want("ask elevation", h, pay(5)).Approval
	b := s.open(func(opts *broker.Options) {
		opts.Store = interrupted{s.store(opts), sync.OnceFunc(func() {
			check(t, twin.Answer(t.Context(), id, yes))
			twin.want("ran", h, pay(5))
		})}
	})
	check(t, b.Wait(t.Context(), h, id))
	b.want("ask elevation", h, pay(5))
}
