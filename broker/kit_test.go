package broker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/grants"
	"github.com/umwelt-policy/umwelt/broker/internal/sqlite"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/broker/store/postgres"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/pgtest"
)

const testWorld = `
principals: [ana, bo]
modes: [review, build]
discover: [{matcher: filesystem, root: "."}]
projections:
  - {type: network, match: "*"}
  - {type: recipient, match: "*"}
entities:
  - {type: tool, id: note, args: {text: none}}
  - {type: tool, id: get, args: {path: read file}}
  - {type: tool, id: put, args: {path: write file}}
  - {type: tool, id: remove, args: {path: delete file}}
  - {type: tool, id: download, args: {url: connect network}}
  - {type: tool, id: mail, args: {to: send recipient}}
  - {type: tool, id: pay, args: {amount: none}}
  - {type: tool, id: opaque}
`

const testPolicy = `
tool { allow: true; }
file { editable: true; }
network { allow: true; }
recipient { allow: true; }
`

// site is a world and one store, on which any number of replicas can be opened.
type site struct {
	testing.TB
	Root, State, Postgres string
	clock                 *clock
}

// clock stands still until it is moved, so that a slow machine expires nothing.
type clock struct{ nanos atomic.Int64 }

func (c *clock) now() time.Time      { return time.Unix(1_800_000_000, c.nanos.Load()) }
func (c *clock) add(d time.Duration) { c.nanos.Add(int64(d)) }

// newSite makes a site on SQLite. The rules are added to the test policy.
func newSite(t testing.TB, rules string) *site {
	root := testkit.Tree(t, map[string]string{
		"umwelt.world.yml": testWorld, "umwelt.umw": testPolicy + rules,
		"docs/a.md": "a", "docs/b.md": "b", "inbox/mail.txt": "m", "private/pay.csv": "p",
	})
	return &site{TB: t, Root: root, State: t.TempDir(), clock: &clock{}}
}

// onBothStores runs one test on SQLite and on PostgreSQL.
func onBothStores(t *testing.T, rules string, test func(*testing.T, *site)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, newSite(t, rules)) })
	t.Run("postgres", func(t *testing.T) {
		s := newSite(t, rules)
		s.Postgres = pgtest.Schema(t)
		test(t, s)
	})
}

func (s *site) options() (broker.Options, error) {
	opts, err := grants.Load(grants.Files{Dir: s.Root})
	if opts.State = s.State; s.clock != nil {
		opts.Now = s.clock.now
	}
	if err == nil && s.Postgres != "" {
		opts.Store, err = postgres.Open(context.Background(), s.Postgres)
	}
	return opts, err
}

// store returns the site's database, for a test that looks beneath the broker.
func (s *site) store(opts *broker.Options) store.Store {
	if opts.Store == nil {
		db, err := sqlite.Open(s.Context(), filepath.Join(s.State, "state.db"))
		check(s, err)
		opts.Store = db
	}
	return opts.Store
}

// replica is a broker that fails the test on a failure.
type replica struct {
	*broker.Broker
	t testing.TB
}

func (s *site) open(changes ...func(*broker.Options)) replica {
	s.Helper()
	opts, err := s.options()
	check(s, err)
	for _, change := range changes {
		change(&opts)
	}
	b, err := broker.Open(opts)
	check(s, err)
	s.Cleanup(func() { check(s, b.Close()) })
	return replica{b, s.TB}
}

func (s *site) write(files map[string]string) { testkit.Write(s, s.Root, files) }

func (r replica) task(spec broker.TaskSpec) broker.Handle {
	r.t.Helper()
	_, h, err := r.OpenTask(r.t.Context(), spec)
	check(r.t, err)
	return h
}

func (r replica) child(h broker.Handle, spec broker.SubTaskSpec) broker.Handle {
	r.t.Helper()
	_, child, err := r.Delegate(r.t.Context(), h, spec)
	check(r.t, err)
	return child
}

func (r replica) id(h broker.Handle) string {
	r.t.Helper()
	task, err := r.TaskOf(r.t.Context(), h)
	check(r.t, err)
	return task.ID
}

func (r replica) mint(h broker.Handle, c broker.Call) string {
	r.t.Helper()
	text, err := r.Authorize(r.t.Context(), h, c)
	check(r.t, err)
	return text
}

// want makes a call, and checks by the effect at the tool that it ends as
// wanted: "ran", or the control that stops it, after "ask " if it is parked.
func (r replica) want(want string, h broker.Handle, c broker.Call) outcome {
	r.t.Helper()
	return r.expect(want, c, func(tool broker.Tool) ([]byte, error) { return r.Call(r.t.Context(), h, c, tool) })
}

func (r replica) wantSpend(want, text string, c broker.Call) {
	r.t.Helper()
	r.expect(want, c, func(tool broker.Tool) ([]byte, error) { return r.Execute(r.t.Context(), text, c, tool) })
}

func (r replica) expect(want string, c broker.Call, do func(broker.Tool) ([]byte, error)) outcome {
	r.t.Helper()
	ran := false
	_, err := do(func(context.Context, *broker.Run) ([]byte, error) {
		ran = true
		return nil, nil
	})
	if got := ending(err); got != want || ran != (want == "ran") {
		r.t.Fatalf("%s %s: got %s (tool ran: %t; %v), want %s", c.Tool, c.Args, got, ran, err, want)
	}
	if why, ok := errors.AsType[*broker.Refusal](err); ok {
		return outcome{why.Approval, err}
	}
	return outcome{}
}

type outcome struct {
	Approval string
	err      error
}

func ending(err error) string {
	why, ok := errors.AsType[*broker.Refusal](err)
	switch {
	case err == nil:
		return "ran"
	case !ok:
		return "error: " + err.Error()
	case why.Verdict == checker.Ask:
		return "ask " + string(why.Control)
	}
	return string(why.Control)
}

// records verifies the log and returns its records of some kind, or all.
func (r replica) records(kind audit.Kind) []audit.Record {
	r.t.Helper()
	_, err := r.VerifyAudit(r.t.Context(), audit.Trust{})
	check(r.t, err)
	var found []audit.Record
	check(r.t, r.ReadAudit(r.t.Context(), 0, func(record audit.Record) error {
		if kind == "" || record.Kind == kind {
			found = append(found, record)
		}
		return nil
	}))
	return found
}

func call(tool, name, value string) broker.Call {
	args, _ := json.Marshal(map[string]string{name: value})
	return broker.Call{Tool: tool, Args: args}
}

func note() broker.Call                   { return call("note", "text", "hello") }
func get(path string) broker.Call         { return call("get", "path", path) }
func put(path string) broker.Call         { return call("put", "path", path) }
func remove(path string) broker.Call      { return call("remove", "path", path) }
func download(url string) broker.Call     { return call("download", "url", url) }
func mail(to string) broker.Call          { return call("mail", "to", to) }
func pay[T int | string](n T) broker.Call { return call("pay", "amount", fmt.Sprint(n)) }

func idle(context.Context, *broker.Run) ([]byte, error) { return nil, nil }

// race starts n functions at once, and counts how each ended.
func race(n int, do func(i int) error) map[string]int {
	endings := make([]string, n)
	start := make(chan struct{})
	var racers sync.WaitGroup
	for i := range n {
		racers.Go(func() {
			<-start
			endings[i] = ending(do(i))
		})
	}
	close(start)
	racers.Wait()
	counts := map[string]int{}
	for _, e := range endings {
		counts[e]++
	}
	return counts
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

// inward returns the side of the broker that the gate uses.
func (r replica) inward() inward.Broker { return inward.Of(r.Broker) }

// running returns a call of the tool `note` that has been let through.
func (r replica) running(t testing.TB, h broker.Handle) *broker.Run {
	t.Helper()
	credential, err := r.Authorize(t.Context(), h, note())
	check(t, err)
	run, err := r.Spend(t.Context(), credential, note())
	check(t, err)
	t.Cleanup(run.End)
	return run
}
