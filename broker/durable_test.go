package broker_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/testkit/pgtest"
)

const workerEnv = "UMWELT_TEST_WORKER"

// TestMain lets the test binary stand in for a broker in a process of its own.
func TestMain(m *testing.M) {
	if job := os.Getenv(workerEnv); job != "" {
		fmt.Fprintln(os.Stderr, work(job))
		os.Exit(1)
	}
	m.Run()
}

// work makes calls until it is killed. Its tool's effect is to print the call's argument.
func work(job string) error {
	var s site
	if err := json.Unmarshal([]byte(job), &s); err != nil {
		return err
	}
	opts, err := s.options()
	if err != nil {
		return err
	}
	b, err := broker.Open(opts)
	if err != nil {
		return err
	}
	ctx := context.Background()
	task, h, err := b.OpenTask(ctx, broker.TaskSpec{})
	if err != nil {
		return err
	}
	failure := make(chan error)
	for caller := range 4 {
		go func() {
			for n := 0; ; n++ {
				to := fmt.Sprintf("%s-%d-%d@example.com", task.ID, caller, n)
				_, err := b.Call(ctx, h, mail(to), func(context.Context, *broker.Run) ([]byte, error) {
					_, err := fmt.Println(to)
					return nil, err
				})
				if err != nil && ending(err) != "expiry" {
					failure <- err
				}
			}
		}()
	}
	return <-failure
}

// killWorker starts a worker, kills it at a random moment, and returns its tool's effects.
func killWorker(s *site, delay time.Duration, atStart bool) ([]string, error) {
	job, err := json.Marshal(map[string]string{"Root": s.Root, "State": s.State, "Postgres": s.Postgres})
	if err != nil {
		return nil, err
	}
	var stderr strings.Builder
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), workerEnv+"="+string(job)), &stderr
	pipe, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return nil, err
	}
	out := bufio.NewReader(pipe)
	if !atStart {
		_, _ = out.Peek(1) // a worker that failed has said why
	}
	time.Sleep(delay)
	_ = cmd.Process.Kill()
	effects, err := io.ReadAll(out)
	if _ = cmd.Wait(); stderr.Len() > 0 {
		err = errors.New(stderr.String())
	}
	return strings.Fields(string(effects)), err
}

func TestKillAtRandomMoments(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		const workers, rounds = 2, 8
		var effects [workers][]string
		got := race(workers, func(w int) error {
			random := rand.New(rand.NewPCG(9, uint64(w)))
			for round := range rounds {
				// The first are killed while they may still be creating the state.
				more, err := killWorker(s, time.Duration(random.IntN(60_000))*time.Microsecond, round < 2)
				if effects[w] = append(effects[w], more...); err != nil {
					return err
				}
			}
			return nil
		})
		if got["ran"] != workers {
			t.Fatal(got)
		}
		b := s.open()
		asked, logged := map[string]string{}, map[string]bool{}
		for _, r := range b.records("") {
			if r.Kind == audit.KindDecision && len(r.Accesses) > 0 {
				asked[r.Call] = r.Accesses[0]
			} else if r.Kind == audit.KindExecution {
				logged[asked[r.Call]] = true
			}
		}
		for _, ran := range effects {
			if len(ran) < rounds-2 {
				t.Errorf("a worker made only %d calls", len(ran))
			}
			for _, to := range ran {
				if !logged["send recipient#"+to] {
					t.Errorf("the call to %s ran, and has no record", to)
				}
			}
		}
		b.want("ran", b.task(broker.TaskSpec{}), note())
	})
}

// wantFullDiskDenies checks that nothing runs or counts between fill and free.
func wantFullDiskDenies(t *testing.T, s *site, fill, free func()) {
	b := s.open()
	h := b.task(broker.TaskSpec{})
	minted := b.mint(h, pay(1))
	fill()
	wantError(t, b.want("unavailable", h, note()).err, "cannot write the audit log")
	b.wantSpend("unavailable", minted, pay(1))
	if _, _, err := b.inward().Begin(t.Context(), hookCall("one", note())); ending(err) != "unavailable" {
		t.Error("a hook was answered")
	}
	if got := race(16, func(int) error { _, err := b.Authorize(t.Context(), h, note()); return err }); got["unavailable"] != 16 {
		t.Error(got)
	}
	free()
	b.want("ran", h, note())
	b.wantSpend("ran", minted, pay(1))
	if n := len(b.records(audit.KindExecution)); n != 2 {
		t.Errorf("%d executions in the log", n)
	}
}

const oneNote = `tool#note { max-calls: 1; }`

// The server's disk is not the test's to fill, so a trigger raises its error.
func TestFullDiskDeniesOnPostgres(t *testing.T) {
	t.Parallel()
	s := newSite(t, oneNote)
	s.Postgres = pgtest.Schema(t)
	server := s.Postgres
	wantFullDiskDenies(t, s, func() {
		pgtest.Exec(t, server, `CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
			CREATE TRIGGER no_space BEFORE INSERT ON umwelt_audit EXECUTE FUNCTION no_space()`)
	}, func() { pgtest.Exec(t, server, "DROP TRIGGER no_space ON umwelt_audit") })
}

func TestManyStartOnOneNewState(t *testing.T) {
	onBothStores(t, `tool#note { max-calls: 5; }`, func(t *testing.T, s *site) {
		s.State = filepath.Join(s.State, "new")
		got := race(12, func(int) error {
			opts, err := s.options()
			if err != nil {
				return err
			}
			b, err := broker.Open(opts)
			if err != nil {
				return err
			}
			result, _, _ := inward.Of(b).Begin(t.Context(), hookCall("one", note()))
			return errors.Join(b.Close(), errors.New(result.Decision.Verdict.String()))
		})
		if got["error: allow"] != 5 || got["error: deny"] != 7 {
			t.Error(got)
		}
		if n := len(s.open().records("")); n != 1+12 {
			t.Errorf("%d records", n)
		}
	})
}
