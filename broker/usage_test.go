package broker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/store"
)

func (s *site) edit(b replica, rules string) {
	s.Helper()
	s.write(map[string]string{"umwelt.umw": testPolicy + rules})
	opts, err := s.options()
	check(s, err)
	if opts.Store != nil {
		check(s, opts.Store.Close())
	}
	check(s, b.Reload(opts.Table, opts.Compile))
}

// wantLeft makes a call until it is refused.
func (r replica) wantLeft(left int, h broker.Handle, c broker.Call) {
	r.t.Helper()
	for range left {
		r.want("ran", h, c)
	}
	r.want("rate_count", h, c)
}

func TestEditingACapRefillsNothing(t *testing.T) {
	t.Parallel()
	const three = `tool#get { max-calls: 3; }`
	for _, c := range []struct {
		name, before, after string
		left                int
	}{
		{"lowered", three, `tool#get { max-calls: 2; }`, 0},
		{"raised", three, `tool#get { max-calls: 5; }`, 2},
		{"reformatted", three, "tool#get{\n\tmax-calls:3 /* few */\n}", 0},
		{"moved to a layer", three, `@layer caps { tool#get { max-calls: 3; } }`, 0},
		{"overridden", three, three + `tool#get { max-calls: 4 !important; }`, 1},
		{"respelt", three, `tool[name="get"] { max-calls: 3; }`, 0},
		{"widened", three, `tool { max-calls: 3; }`, 0},
		{"narrowed", `file { max-calls: 3; }`, `file:glob("/docs/") { max-calls: 3; }`, 0},
		{"two that overlap merged", three + `tool { max-calls: 9; }`, `tool { max-calls: 4; }`, 1},
		{"rate", `tool#get { max-rate: 3/min; }`, `tool#get { max-rate: 4/hour; }`, 1},
		{"added beside it", `tool { max-calls: 9; }`, `tool { max-calls: 9; } tool#get { max-calls: 2; }`, 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t, c.before)
			b := s.open()
			h := b.task(broker.TaskSpec{})
			for range 3 {
				b.want("ran", h, get("docs/a.md"))
			}
			s.edit(b, c.after)
			s.open().wantLeft(c.left, h, get("docs/a.md"))
			b.want("ran", b.task(broker.TaskSpec{}), get("docs/a.md"))
		})
	}
}

func TestEachCallCountsOnceOverManyEdits(t *testing.T) {
	const first = `tool#get { max-calls: 4; } tool#note { max-calls: 2; }`
	onBothStores(t, first, func(_ *testing.T, s *site) {
		b := s.open()
		h := b.task(broker.TaskSpec{})
		b.want("ran", h, get("docs/a.md"))
		b.want("ran", h, note())
		minted := b.mint(h, get("docs/a.md"))
		s.edit(b, `tool#get { max-calls: 2; } tool#note { max-calls: 3; }`)
		b.wantSpend("ran", minted, get("docs/a.md"))
		b.wantLeft(0, h, get("docs/a.md"))
		b.wantLeft(2, h, note())
		s.edit(b, first)
		b.wantLeft(0, h, note())
		b.wantLeft(2, h, get("docs/a.md"))
		s.edit(b, `tool { max-calls: 8; }`)
		b.wantLeft(1, h, pay(1))
	})
}

func TestALoweredRateSaysHowLongToWait(t *testing.T) {
	t.Parallel()
	s := newSite(t, `tool#note { max-rate: 3/min; }`)
	b := s.open()
	h := b.task(broker.TaskSpec{})
	for range 3 {
		b.want("ran", h, note())
		s.clock.add(10 * time.Second)
	}
	s.edit(b, `tool#note { max-rate: 1/min; }`)
	wantError(t, b.want("rate_count", h, note()).err, "try again in 51s")
	s.clock.add(51 * time.Second)
	b.wantLeft(1, h, note())
}

func TestManyEntitiesStillCountAfterAnEdit(t *testing.T) {
	t.Parallel()
	s := newSite(t, `recipient { max-calls: 80; }`)
	b := s.open()
	h := b.task(broker.TaskSpec{})
	for i := range 70 {
		b.want("ran", h, mail(fmt.Sprintf("u%d@example.com", i)))
	}
	s.edit(b, `recipient { max-calls: 71; } tool#note { max-calls: 1; }`)
	b.wantLeft(1, h, mail("a@example.com"))
	b.wantLeft(1, h, note())
}

// The first release stored a counter and no usage.
func TestCountersWithoutUsageKeepTheirCounts(t *testing.T) {
	t.Parallel()
	const first = `tool#note { max-calls: 3; }`
	for after, left := range map[string]int{first: 1, `tool#note { max-calls: 4; }`: 2} {
		s := newSite(t, first)
		var db store.Store
		b := s.open(func(opts *broker.Options) { db = s.store(opts) })
		h := b.task(broker.TaskSpec{})
		b.want("ran", h, note())
		b.want("ran", h, note())
		rows, err := db.Scan(t.Context(), "usage/", "usage0")
		if err != nil || len(rows) == 0 {
			t.Fatal(rows, err)
		}
		for i := range rows {
			rows[i].Value = nil
		}
		tx, err := db.Begin(t.Context())
		check(t, err)
		check(t, tx.Commit(t.Context(), rows, nil))
		s.edit(b, after)
		b.wantLeft(left, h, note())
	}
}
