package broker_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/broker/store/postgres"
	"github.com/umwelt-policy/umwelt/internal/testkit/pgtest"
)

// exec changes the database behind the broker's back. A table's name starts with "@".
func (s *site) exec(statement string) {
	s.Helper()
	if s.Postgres != "" {
		pgtest.Exec(s, s.Postgres, strings.ReplaceAll(statement, "@", "umwelt_"))
		return
	}
	db, err := sql.Open("sqlite", filepath.Join(s.State, "state.db"))
	check(s, err)
	_, err = db.Exec(strings.ReplaceAll(statement, "@", ""))
	check(s, errors.Join(err, db.Close()))
}

func (r replica) wantFault(seq int64, trust audit.Trust) {
	r.t.Helper()
	_, err := r.VerifyAudit(r.t.Context(), trust)
	if fault, ok := errors.AsType[*audit.Fault](err); !ok || fault.Seq != seq {
		r.t.Fatalf("got %v, want a fault at record %d", err, seq)
	}
}

func TestRecordsPrecedeTheTool(t *testing.T) {
	onBothStores(t, `tool#mail { allow: false; reason: "not today"; }`, func(t *testing.T, s *site) {
		b, reader := s.open(), s.open()
		parent := b.task(broker.TaskSpec{Principal: "ana"})
		h := b.child(parent, broker.SubTaskSpec{})
		b.want("least_privilege", h, mail("a@example.com"))
		var seen []audit.Record
		_, err := b.Call(t.Context(), h, call("put", "path", "docs/a.md"), func(context.Context, *broker.Run) ([]byte, error) {
			seen = reader.records("")
			return nil, nil
		})
		check(t, err)
		var got []string
		for _, r := range seen {
			got = append(got, strings.Join(append([]string{string(r.Kind), r.Decision, r.Source}, r.Accesses...), "|"))
			if r.Table != b.inward().Judge().Table().Digest() || (r.Seq > 1 && !slices.Equal(r.Parents, []string{b.id(parent)})) {
				t.Errorf("record %+v lacks the table or the parents", r)
			}
		}
		want := []string{
			"task||", "delegation||", "decision|deny|umwelt.umw:6", "decision|allow|umwelt.umw:3|write file#/docs/a.md",
			"mint||umwelt.umw:3", "execution||umwelt.umw:3",
		}
		if diff := cmp.Diff(want, got); diff != "" || seen[2].Reason != "not today" || !strings.Contains(seen[2].Rule, "tool#mail") {
			t.Error(diff, seen[2])
		}
		// An agent's long words cannot make a record too long to write.
		b.want("least_privilege", h, broker.Call{Tool: strings.Repeat("\x01", 2*audit.MaxLine)})
	})
}

func TestTamperingWithTheStoreShows(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		b := s.open()
		h := b.task(broker.TaskSpec{})
		b.want("ran", h, note())
		b.want("ran", h, note())

		s.exec("INSERT INTO @audit SELECT 99, line FROM @audit WHERE seq = 2")
		b.wantFault(8, audit.Trust{})
		s.exec("DELETE FROM @audit WHERE seq > 5")
		b.wantFault(6, audit.Trust{})
		// Going on does not heal it.
		b.want("ran", h, note())
		b.wantFault(6, audit.Trust{})
		s.exec("UPDATE @audit SET line = replace(line, 'allow', 'deny') WHERE seq = 2")
		b.wantFault(2, audit.Trust{})

		// Nor does a broker sign on from an end that another key made.
		s.State = t.TempDir()
		if s.Postgres != "" {
			wantError(t, s.open().want("unavailable", h, note()).err, "replicas must share")
		}
	})
}

func TestSavedCheckpointShowsARollback(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	b := s.open()
	h := b.task(broker.TaskSpec{})
	older := filepath.Join(t.TempDir(), "older")
	check(t, os.CopyFS(older, os.DirFS(s.State)))
	check(t, os.Chmod(filepath.Join(older, "keys.json"), 0o600))
	b.want("ran", h, note())
	line, err := b.Checkpoint(t.Context())
	check(t, err)
	anchor, err := audit.Parse(line)
	check(t, err)
	b.want("ran", h, note())
	_, err = b.VerifyAudit(t.Context(), audit.Trust{Anchor: &anchor})
	check(t, err)

	s.State = older
	b = s.open()
	b.wantFault(2, audit.Trust{Anchor: &anchor})
	b.want("ran", h, pay(1))
	b.wantFault(4, audit.Trust{Anchor: &anchor})

	check(t, os.Remove(filepath.Join(older, "keys.json")))
	wantError(t, s.open().want("unavailable", h, note()).err, "not signed by a key")
}

func TestLongLogHasCheckpointsAndIsSwept(t *testing.T) {
	onBothStores(t, `tool#pay { allow: ask; }`, func(t *testing.T, s *site) {
		var db store.Store
		b := s.open(func(o *broker.Options) { db = s.store(o) })
		h := b.task(broker.TaskSpec{})
		b.mint(h, note())
		b.want("ask elevation", h, pay(1))
		s.clock.add(broker.DefaultApprovalTTL)
		got := race(401, func(i int) (err error) {
			if i == 400 {
				_, err = b.VerifyAudit(t.Context(), audit.Trust{}) // while it grows
			} else {
				_, err = b.Call(t.Context(), h, note(), idle)
			}
			if err != nil {
				t.Log(err)
			}
			return err
		})
		if n := len(b.records(audit.KindCheckpoint)); n != 1 || got["ran"] != 401 {
			t.Errorf("%d checkpoints after %v", n, got)
		}
		for _, prefix := range []string{"credential/", "pending/", "approval/"} {
			pairs, err := db.Scan(t.Context(), prefix, prefix+"~")
			if check(t, err); len(pairs) > 0 {
				t.Errorf("%s is left", pairs[0].Key)
			}
		}
	})
}

func TestNewerFormatsAreRefused(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		check(t, s.open().Close())
		if s.Postgres != "" {
			s.exec("UPDATE @version SET version = 2")
			_, err := postgres.Open(t.Context(), s.Postgres)
			wantError(t, err, "upgrade umwelt")
			return
		}
		s.exec("PRAGMA user_version = 2")
		_, err := broker.Open(broker.Options{State: s.State})
		wantError(t, err, "upgrade umwelt")
		for name, want := range map[string]string{"keys.json": "upgrade umwelt", "state.db": "not a database"} {
			dir := t.TempDir()
			check(t, os.WriteFile(filepath.Join(dir, name), []byte(`{"version": 2}`), 0o600))
			_, err = broker.Open(broker.Options{State: dir})
			wantError(t, err, want)
		}
	})
}

// testdata/v1 was written by version 1, at the test clock's start, and is never
// made again. Its key signs nothing else.
func TestStateOfVersion1Opens(t *testing.T) {
	t.Parallel()
	s := newSite(t, taintRules+`tool#note { max-calls: 2; } tool#pay { allow: ask; }`)
	check(t, os.CopyFS(s.State, os.DirFS("testdata/v1")))
	check(t, os.Chmod(filepath.Join(s.State, "keys.json"), 0o600))
	export, err := os.ReadFile("testdata/v1/audit.jsonl")
	check(t, err)
	text, err := os.ReadFile("testdata/v1/tokens.txt")
	check(t, err)
	tokens := strings.Fields(string(text))
	h, revoked, minted := broker.Handle(tokens[0]), broker.Handle(tokens[1]), tokens[2]

	b := s.open()
	summary, err := audit.Verify(bytes.NewReader(export), audit.Trust{})
	if check(t, err); int(summary.Records) != len(b.records("")) {
		t.Errorf("the export has %d records", summary.Records)
	}
	b.wantSpend("ran", minted, note())
	b.want("rate_count", h, note())
	b.want("provenance", h, mail("a@example.com"))
	if a, err := b.Approval(t.Context(), b.records(audit.KindApproval)[0].Approval); a.Call.Tool != "pay" {
		t.Errorf("the approval is %+v: %v", a, err)
	}
	b.want("revocation", revoked, note())
}

func TestTelemetry(t *testing.T) {
	t.Parallel()
	spans, metrics := tracetest.NewSpanRecorder(), metric.NewManualReader()
	b := newSite(t, `recipient { allow: false; }`).open(func(o *broker.Options) {
		o.TracerProvider = trace.NewTracerProvider(trace.WithSpanProcessor(spans))
		o.MeterProvider = metric.NewMeterProvider(metric.WithReader(metrics))
	})
	h := b.task(broker.TaskSpec{})
	b.want("ran", h, note())
	b.want("egress", h, mail("a@example.com"))
	var got []string
	for _, span := range spans.Ended() {
		text := span.Name()
		for _, a := range span.Attributes() {
			if a.Key != "umwelt.task" && a.Key != "umwelt.step" {
				text += " " + a.Value.AsString()
			}
		}
		got = append(got, strings.TrimSpace(text))
	}
	want := []string{"umwelt.authorize note allow", "umwelt.execute note allow", "umwelt.authorize mail deny egress"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	var data metricdata.ResourceMetrics
	check(t, metrics.Collect(t.Context(), &data))
	if all := data.ScopeMetrics[0].Metrics; len(all) != 2 || len(all[0].Data.(metricdata.Sum[int64]).DataPoints) != len(want) {
		t.Errorf("the metrics are %+v", all)
	}
}
