package broker_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/internal/testkit/pgtest"
)

// The tests of umwelt-broker have real failovers. Here the tables are put back to a copy, at an exact moment.
func (s *site) backUp() (restore func()) {
	pgtest.Exec(s, s.Postgres, "BEGIN; LOCK umwelt_version; CREATE TABLE old_state AS TABLE umwelt_state; CREATE TABLE old_audit AS TABLE umwelt_audit; COMMIT")
	return func() {
		pgtest.Exec(s, s.Postgres, `BEGIN; LOCK umwelt_version; DELETE FROM umwelt_state; DELETE FROM umwelt_audit;
			INSERT INTO umwelt_state TABLE old_state; INSERT INTO umwelt_audit TABLE old_audit; DROP TABLE old_state, old_audit; COMMIT`)
	}
}

func postgresSite(t *testing.T) *site {
	t.Parallel()
	s := newSite(t, "")
	s.Postgres = pgtest.Schema(t)
	return s
}

// elsewhere gives a replica a state folder of its own, with a copy of the key.
func (s *site) elsewhere() func(*broker.Options) {
	keys, err := os.ReadFile(filepath.Join(s.State, "keys.json"))
	check(s, err)
	state := s.TempDir()
	check(s, os.WriteFile(filepath.Join(state, "keys.json"), keys, 0o600))
	return func(o *broker.Options) { o.State = state }
}

func TestALossIsNoticedAfterARestartAndAfterOthersWroteOn(t *testing.T) {
	s := postgresSite(t)
	witness := s.open()
	h := witness.task(broker.TaskSpec{})
	restore := s.backUp()
	witness.want("ran", h, note())
	check(t, witness.Close())
	restore()

	unaware := s.open(s.elsewhere())
	for range 3 {
		unaware.want("ran", h, pay(1))
	}
	witness = s.open()
	_, err := witness.VerifyAudit(t.Context(), audit.Trust{})
	wantError(t, err, "others have taken their place")
	for _, b := range []replica{witness, unaware} {
		if err := b.want("unavailable", h, note()).err; !errors.Is(err, broker.ErrNotReady) {
			t.Error(err)
		}
	}
}

func TestARecoveryEndsWhatWasLostAndCanItselfBeLost(t *testing.T) {
	s := postgresSite(t)
	b := s.open()
	kept := b.task(broker.TaskSpec{})
	for range 2 {
		restore := s.backUp()
		_, err := b.Recover(t.Context(), "ana", true)
		check(t, err)
		lost := b.task(broker.TaskSpec{})
		b.want("ran", lost, note())
		restore()

		b.want("unavailable", lost, note())
		_, err = b.Recover(t.Context(), "ana", false)
		check(t, err)
		b.want("revocation", lost, note())
		b.want("revocation", kept, note())
		kept = b.task(broker.TaskSpec{})
		b.want("ran", kept, note())
	}
	if n := len(b.records(audit.KindRecovery)); n != 2 {
		t.Errorf("%d recoveries are in the log", n)
	}
}

func TestReplicasAgreeOnATable(t *testing.T) {
	s := postgresSite(t)
	same := func(o *broker.Options) { o.SameTable = true }
	first := s.open(same)
	h := first.task(broker.TaskSpec{})
	s.write(map[string]string{"umwelt.umw": testPolicy + "tool#pay { allow: false; }"})
	second := s.open(same)
	second.want("unavailable", h, note())
	first.want("ran", h, note())

	// An outage, in which neither could say that it is alive, changes nothing.
	s.clock.add(time.Minute)
	second.want("unavailable", h, note())

	// The table of one that has stopped binds nobody.
	check(t, first.Close())
	second.want("ran", h, note())

	// A reload is meant, so those that have not had it yet must wait.
	third := s.open(same)
	s.write(map[string]string{"umwelt.umw": testPolicy})
	next, err := s.options()
	check(t, err)
	check(t, next.Store.Close())
	check(t, third.Reload(next.Table, next.Compile))
	third.want("ran", h, pay(1))
	second.want("unavailable", h, pay(1))
	check(t, second.Reload(next.Table, next.Compile))
	second.want("ran", h, pay(1))
}

// kinds counts the store's keys about tasks, by their first part.
func kinds(t *testing.T, db store.Store) map[string]int {
	pairs, err := db.Scan(t.Context(), "", "~")
	check(t, err)
	counts := map[string]int{}
	for _, p := range pairs {
		// The log has the texts, and keeps them for a time of its own.
		if kind, _, ok := strings.Cut(p.Key, "/"); ok && kind != "text" {
			counts[kind]++
		}
	}
	return counts
}

func TestExpiredTasksAreSwept(t *testing.T) {
	rules := taintRules + `tool#note { max-calls: 50; } tool#pay { allow: ask; } tool#opaque { max-calls: 40; counted-per: all; }`
	onBothStores(t, rules, func(t *testing.T, s *site) {
		var db store.Store
		b := s.open(func(o *broker.Options) { db = s.store(o) })
		grants := func(n int) []broker.Grant {
			return []broker.Grant{{Tool: "note", MaxCalls: n}, {Tool: "pay"}, {Tool: "get"}, {Tool: "opaque"}}
		}
		opaque := broker.Call{Tool: "opaque"}
		lasting := b.task(broker.TaskSpec{TTL: 24 * time.Hour, Grants: grants(2)})
		b.want("ran", lasting, note())
		b.want("ran", lasting, opaque)
		before := kinds(t, db)

		var h broker.Handle
		for i := range 39 {
			// The first has the same grants as the task that lasts.
			h = b.task(broker.TaskSpec{Grants: grants(2 + i)})
			child := b.child(h, broker.SubTaskSpec{Sheet: "tool { allow: true; max-calls: 9; }"})
			b.want("ran", child, get("inbox/mail.txt"))
			b.want("ran", child, opaque)
			b.want("ask elevation", h, pay(i))
			b.mint(child, note())
			check(t, b.EndTask(t.Context(), child))
		}
		s.clock.add(broker.DefaultTaskTTL)
		check(t, b.Sweep(t.Context()))
		b.want("expiry", h, note())

		s.clock.add(broker.KeepExpired + time.Second)
		check(t, b.Sweep(t.Context()))
		if diff := cmp.Diff(before, kinds(t, db)); diff != "" {
			t.Error(diff)
		}
		b.want("authentication", h, note())
		// The task that lasts has its grants and counts, and the shared budget is still used up.
		b = s.open()
		b.want("ran", lasting, note())
		b.want("rate_count", lasting, note())
		b.want("rate_count", lasting, opaque)
		b.records("")
	})
}

func TestOpeningTasksKeepsUpWithExpiry(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	// These were stored with no index of their expiry.
	check(t, os.CopyFS(s.State, os.DirFS("testdata/v1")))
	check(t, os.Chmod(filepath.Join(s.State, "keys.json"), 0o600))
	b := s.open()
	for round := range 3 {
		s.clock.add(2 * broker.DefaultTaskTTL)
		for range 100 {
			b.task(broker.TaskSpec{Request: fmt.Sprint(round)})
		}
		tasks, err := b.Tasks(t.Context())
		check(t, err)
		for _, task := range tasks {
			if task.Request != fmt.Sprint(round) && task.Conversation == "" {
				t.Fatalf("round %d still has %+v", round, task)
			}
		}
	}
}

func TestADamagedDatabaseNamesTheNextStep(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func([]byte) []byte{
		"emptied":     func([]byte) []byte { return nil },
		"overwritten": func(data []byte) []byte { return bytes.Repeat([]byte("x"), len(data)) },
		"cut short":   func(data []byte) []byte { return data[:5000] },
		"bad pages":   func(data []byte) []byte { return append(data[:4096], bytes.Repeat([]byte("x"), len(data)-4096)...) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "")
			b := s.open()
			b.task(broker.TaskSpec{})
			check(t, b.Close())
			path := filepath.Join(s.State, "state.db")
			data, err := os.ReadFile(path)
			check(t, err)
			check(t, os.WriteFile(path, spoil(data), 0o600))

			damaged, err := broker.Open(broker.Options{State: s.State})
			if err == nil {
				err = errors.Join(damaged.Ping(t.Context()), damaged.Close())
			}
			wantError(t, err, "move state.db")
			for _, suffix := range []string{"", "-wal", "-shm"} {
				check(t, os.RemoveAll(path+suffix))
			}
			b = s.open()
			b.want("ran", b.task(broker.TaskSpec{}), note())
		})
	}
}

// A task's own table leaves the guards out, so they must still come from the policy's.
func TestGrantsLiftNoGuard(t *testing.T) {
	t.Parallel()
	b := newSite(t, "").open()
	h := b.task(broker.TaskSpec{Grants: []broker.Grant{{Tool: "put", Operation: "write"}}})
	b.want("ran", h, put("docs/a.md"))
	for _, path := range []string{"umwelt.umw", ".gitignore", ".claude/settings.json"} {
		b.want("ask elevation", h, put(path))
	}
}
