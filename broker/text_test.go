package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// texts returns the outcomes and texts of the calls that a query picks, and its cursor.
func (r replica) texts(q broker.LogQuery) (texts []string, cursor int64) {
	r.t.Helper()
	q.Calls = true
	cursor, err := r.ReadLog(r.t.Context(), q, func(e broker.LogEntry) error {
		texts = append(texts, fmt.Sprint(e.Text.Outcome, " ", e.Text.Text))
		return nil
	})
	check(r.t, err)
	return texts, cursor
}

func (r replica) wantTexts(q broker.LogQuery, want ...string) int64 {
	r.t.Helper()
	got, cursor := r.texts(q)
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Errorf("%+v: %s", q, diff)
	}
	return cursor
}

func (r replica) export(what broker.Export) string {
	var out strings.Builder
	check(r.t, r.ExportSlice(r.t.Context(), &out, what))
	return out.String()
}

// holds says whether a text is anywhere in the store, or for SQLite in any byte of its files.
func (s *site) holds(db store.Store, text string) bool {
	pairs, err := db.Scan(s.Context(), "", "~")
	check(s, err)
	for _, name := range []string{"state.db", "state.db-wal"} {
		// Closing a file would give up this process's locks on it.
		data, _ := exec.Command("cat", filepath.Join(s.State, name)).Output()
		pairs = append(pairs, store.Pair{Value: data})
	}
	return slices.ContainsFunc(pairs, func(p store.Pair) bool { return bytes.Contains(p.Value, []byte(text)) })
}

func TestTheLogSaysWhatHappened(t *testing.T) {
	const rules = `tool#pay { allow: ask; } file:glob("/private/") { visible: false; } file:glob("/inbox/") { taints: untrusted; }`
	onBothStores(t, rules, func(t *testing.T, s *site) {
		b := s.open()
		ana, bo := b.task(broker.TaskSpec{Principal: "ana", Request: "read inbox/mail.txt"}), b.task(broker.TaskSpec{Principal: "bo"})
		b.want("ran", ana, get("inbox/mail.txt"))
		b.want("resource_scope", bo, get("private/pay.csv"))
		s.clock.add(time.Hour - time.Minute)
		check(t, b.Answer(t.Context(), b.want("ask elevation", ana, pay(7)).Approval, broker.Answer{Approve: true}))
		b.want("ran", ana, pay(7))
		b.want("ran", b.child(bo, broker.SubTaskSpec{}), download("https://example.org/a?token=abc"))

		all := []string{"allowed inbox/mail.txt", "denied private/pay.csv", `parked amount="7"`, `approved amount="7"`, "allowed https://example.org/a?token=REDACTED"}
		end := b.wantTexts(broker.LogQuery{}, all...)
		b.wantTexts(broker.LogQuery{Project: s.Root, Last: 2}, all[3:]...)
		b.wantTexts(broker.LogQuery{Project: s.Root + "/docs"})
		b.wantTexts(broker.LogQuery{Since: s.clock.now()}, all[2:]...)
		b.wantTexts(broker.LogQuery{Conversation: b.id(bo)}, all[1], all[4])
		b.wantTexts(broker.LogQuery{Refused: true}, all[1:3]...)
		b.wantTexts(broker.LogQuery{After: b.wantTexts(broker.LogQuery{Limit: 2}, all[:2]...)}, all[2:]...)
		b.wantTexts(broker.LogQuery{After: end})

		var calls []*broker.LoggedCall
		_, err := b.ReadLog(t.Context(), broker.LogQuery{Calls: true}, func(e broker.LogEntry) error {
			calls = append(calls, e.Text)
			return nil
		})
		check(t, err)
		first, later := calls[0], calls[2]
		if first.Labels != nil || !first.WasRequested("file", "/inbox/mail.txt") || !slices.Equal(later.Labels, []string{"untrusted"}) || later.Principal != "ana" {
			t.Errorf("got %+v and %+v", first, later)
		}
	})
}

func TestAnExportLetsNobodyGuessACall(t *testing.T) {
	b := newSite(t, "").open()
	h := b.task(broker.TaskSpec{})
	b.want("ran", h, note())
	b.want("ran", h, note())
	args, err := toolcall.ParseArgs(note().Args)
	check(t, err)
	if export := b.export(broker.Export{}); strings.Contains(export, "hello") || strings.Contains(export, credential.Call{Tool: "note", Args: args}.Digest()) {
		t.Errorf("the call shows in %s", export)
	}
	if r := b.records(audit.KindDecision); r[0].TextDigest == r[1].TextDigest || r[0].Call != r[1].Call {
		t.Errorf("equal calls have %+v and %+v", r[0], r[1])
	}
}

func TestASecretIsMaskedInTheRecordToo(t *testing.T) {
	b := newSite(t, `file:glob("/private/") { visible: false; }`).open()
	b.want("resource_scope", b.task(broker.TaskSpec{}), get("private/ghp_0123456789abcdefghijABCDEF"))
	if export := b.export(broker.Export{Texts: true}); strings.Contains(export, "ghp_") || !strings.Contains(export, "file#/private/REDACTED") {
		t.Error(export)
	}
}

func TestATextIsBoundToItsRecord(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		var db store.Store
		b := s.open(func(o *broker.Options) { db = s.store(o) })
		b.want("ran", b.task(broker.TaskSpec{}), call("note", "text", "a<b \u2028 é"))
		export := b.export(broker.Export{Texts: true})
		for text, isGood := range map[string]bool{
			export: true,
			strings.ReplaceAll(strings.ReplaceAll(export, "a<b", `a\u003cb`), `"salt":`, ` "salt" : `): true,
			strings.ReplaceAll(export, "a<b", "a>b"):                                                   false,
			strings.ReplaceAll(export, `"args":`, `"args":{"text":"forged"},"args":`):                  false,
		} {
			if summary, err := audit.Verify(strings.NewReader(text), audit.Trust{}); (err == nil && summary.Texts == 1) != isGood {
				t.Errorf("%+v, %v for %s", summary, err, text)
			}
		}
		pairs, err := db.Scan(t.Context(), "text/", "text0")
		check(t, err)
		pairs[0].Value = bytes.ReplaceAll(pairs[0].Value, []byte("a<b"), []byte("a>b"))
		tx, err := db.Begin(t.Context())
		check(t, err)
		check(t, tx.Commit(t.Context(), pairs, nil))
		b.wantFault(2, audit.Trust{})
		_, err = b.ReadLog(t.Context(), broker.LogQuery{}, func(broker.LogEntry) error { return nil })
		wantError(t, err, "record 2: its text was changed")
	})
}

func TestTextsExpire(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		var db store.Store
		b := s.open(func(o *broker.Options) { db = s.store(o) })
		say := func(text string) { b.want("ran", b.task(broker.TaskSpec{}), call("note", "text", text)) }
		say("the oldest" + strings.Repeat(" and long", 200))
		s.clock.add(broker.DefaultKeepText / 2)
		say("the middle")
		if !s.holds(db, "the oldest") {
			t.Fatal("a text went early")
		}
		// The next call erases it, with no command run.
		s.clock.add(broker.DefaultKeepText/2 + time.Hour)
		say("the newest")
		if s.holds(db, "the oldest") || s.holds(db, "and long") {
			t.Error("an expired text is still there")
		}
		b.wantTexts(broker.LogQuery{}, `allowed text="the middle"`, `allowed text="the newest"`)

		// Another process's setting holds for this one.
		check(t, s.open().SetKeepText(t.Context(), 0, "ana"))
		say("the unkept")
		if s.holds(db, "the middle") || s.holds(db, "the newest") || s.holds(db, "the unkept") || len(b.records(audit.KindDecision)) != 4 {
			t.Error("texts are kept, or records are not")
		}

		// A process that lasts erases while no call comes.
		check(t, b.SetKeepText(t.Context(), time.Millisecond, "ana"))
		say("the brief")
		s.clock.add(time.Second)
		for until := time.Now().Add(time.Minute); s.holds(db, "the brief"); time.Sleep(100 * time.Millisecond) {
			if time.Now().After(until) {
				t.Fatal("an idle broker erased nothing")
			}
		}
	})
}

func TestAPrunedLogAndASliceVerify(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		var db store.Store
		b := s.open(func(o *broker.Options) { db = s.store(o) })
		h := b.task(broker.TaskSpec{})
		early, err := b.Checkpoint(t.Context())
		check(t, err)
		b.want("ran", h, call("note", "text", "the pruned"))
		s.clock.add(time.Minute)
		b.want("ran", h, note())

		slice := b.export(broker.Export{Since: s.clock.now()})
		lines := strings.SplitAfter(slice, "\n")
		if summary, err := audit.Verify(strings.NewReader(slice), audit.Trust{}); err != nil || summary.Skipped != 4 || summary.Records != 7 {
			t.Errorf("a slice: %+v, %v", summary, err)
		}
		for _, cut := range []string{strings.Join(lines[1:], ""), lines[0] + strings.Join(lines[2:], ""), lines[0] + slice} {
			if _, err := audit.Verify(strings.NewReader(cut), audit.Trust{}); err == nil {
				t.Errorf("this verifies: %s", cut)
			}
		}

		removed, err := b.PruneAudit(t.Context(), s.clock.now(), "ana")
		if check(t, err); removed != 4 || s.holds(db, "the pruned") {
			t.Errorf("%d records were removed", removed)
		}
		b.want("ran", h, note())
		if r := b.records(""); r[0].Seq != 5 || r[3].Reason != "records 1 to 4 were pruned" {
			t.Errorf("what remains is %+v", r)
		}
		anchor, err := audit.Parse(early)
		check(t, err)
		b.wantFault(1, audit.Trust{Anchor: &anchor})

		// Neither removing a record nor an export's start passes for pruning, and a bad log is not pruned.
		start := strings.SplitAfter(b.export(broker.Export{After: 5}), "\n")[0]
		check(t, db.Prune(t.Context(), 6))
		b.wantFault(5, audit.Trust{})
		s.clock.add(time.Minute)
		_, err = b.PruneAudit(t.Context(), s.clock.now(), "ana")
		if _, isFault := errors.AsType[*audit.Fault](err); !isFault {
			t.Errorf("pruning a bad log: %v", err)
		}
		tx, err := db.Begin(t.Context())
		check(t, err)
		check(t, tx.Commit(t.Context(), []store.Pair{{Key: "start", Value: []byte(strings.TrimSpace(start))}}, nil))
		b.wantFault(1, audit.Trust{})
	})
}

// countingStore counts the lines that are read.
type countingStore struct {
	store.Store
	read atomic.Int64
}

func (c *countingStore) Lines(ctx context.Context, after int64, limit int) ([]store.Line, error) {
	lines, err := c.Store.Lines(ctx, after, limit)
	c.read.Add(int64(len(lines)))
	return lines, err
}

func TestReadingCostsWhatItReturns(t *testing.T) {
	s, db := newSite(t, ""), new(countingStore)
	b := s.open(func(o *broker.Options) { db.Store, o.Store = s.store(o), db })
	h := b.task(broker.TaskSpec{})
	race(400, func(int) error {
		_, err := b.Call(t.Context(), h, note(), idle)
		return err
	})
	s.clock.add(time.Minute)
	b.want("ran", h, get("docs/a.md"))
	for _, q := range []broker.LogQuery{{Last: 1}, {Since: s.clock.now()}, {Limit: 1}, {After: 1200}} {
		db.read.Store(0)
		if got, _ := b.texts(q); len(got) != 1 || db.read.Load() > 64 {
			t.Errorf("%+v read %d lines for %q", q, db.read.Load(), got)
		}
	}
	if got, _ := b.texts(broker.LogQuery{Last: 399}); len(got) != 399 {
		t.Errorf("got %d of the last 399", len(got))
	}
}
