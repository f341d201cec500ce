package broker_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"os"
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
)

func TestOneOf64RacersSpendsACredential(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		replicas := []replica{s.open(), s.open()}
		h := replicas[0].task(broker.TaskSpec{})
		for _, spread := range []int{1, 2, 2} {
			text := replicas[0].mint(h, note())
			var ran atomic.Int64
			got := race(64, func(i int) error {
				_, err := replicas[i%spread].Execute(t.Context(), text, note(), func(context.Context, *broker.Run) ([]byte, error) {
					ran.Add(1)
					return nil, nil
				})
				return err
			})
			if diff := cmp.Diff(map[string]int{"ran": 1, "single_use": 63}, got); diff != "" || ran.Load() != 1 {
				t.Errorf("on %d replicas the tool ran %d times: %s", spread, ran.Load(), diff)
			}
		}
	})
}

func attenuate(t testing.TB, text string, caveat credential.Caveat) string {
	t.Helper()
	text, err := credential.Attenuate(text, caveat, rand.Reader)
	check(t, err)
	return text
}

// strip takes the first caveat's block out of a credential.
func strip(text string) string {
	return strings.Join(slices.Delete(strings.Split(text, "."), 2, 3), ".")
}

func TestCredentialIsBoundToItsCall(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		b := s.open(func(o *broker.Options) { o.Executor = "east" })
		h := b.task(broker.TaskSpec{})
		text := b.mint(h, get("docs/a.md"))
		elsewhere := get("docs/a.md")
		elsewhere.Cwd = "private"
		for _, other := range []broker.Call{get("docs/b.md"), put("docs/a.md"), elsewhere, {Tool: "get"}} {
			b.wantSpend("signature", text, other)
		}
		parsed, err := credential.Parse(text)
		check(t, err)
		_, stranger, err := ed25519.GenerateKey(nil)
		check(t, err)
		forged, err := credential.Mint(stranger, parsed.Claims, rand.Reader)
		check(t, err)
		west := attenuate(t, text, credential.Caveat{Executor: "west"})
		for _, bad := range []string{"", string(h), forged, west, strip(west)} {
			b.wantSpend("signature", bad, get("docs/a.md"))
		}
		// None of that has used it up, and a caveat makes no second credential.
		b.wantSpend("ran", attenuate(t, text, credential.Caveat{Executor: "east"}), get("docs/a.md"))
		b.wantSpend("single_use", text, get("docs/a.md"))

		late := b.mint(h, note())
		s.clock.add(broker.DefaultCredentialTTL)
		b.wantSpend("expiry", late, note())
	})
}

func TestKeysRotate(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		b, other := s.open(), s.open()
		h := b.task(broker.TaskSpec{})
		before := other.mint(h, note())
		id, err := b.RotateKey(t.Context(), "ana")
		check(t, err)
		after := other.mint(h, note())
		parsed, err := credential.Parse(after)
		check(t, err)
		keys, err := other.Keys()
		check(t, err)
		if len(keys) != 2 || keys[0].Retired.IsZero() || keys[1].ID != id || parsed.Verify(keys[1].Public) != nil {
			t.Errorf("after rotating to %s, the keys are %v and the signer is %s", id, keys, parsed.Claims.Key)
		}
		b.wantSpend("ran", before, note())
		b.wantSpend("ran", after, note())
		if len(b.records(audit.KindRotation)) != 1 {
			t.Error("the rotation is not in the log")
		}
	})
}

func TestOnlyTheOwnerReadsTheState(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.State = filepath.Join(s.State, "a state?with#odd%20names")
	b := s.open()
	h := b.task(broker.TaskSpec{})
	paths, err := filepath.Glob(filepath.Join(filepath.Dir(s.State), "*", "*"))
	check(t, err)
	for _, path := range append(paths, s.State) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 || len(paths) < 2 {
			t.Errorf("%s, of %d files: %v, %v", path, len(paths), info.Mode(), err)
		}
		if data, _ := os.ReadFile(path); strings.Contains(string(data), string(h)) {
			t.Errorf("%s holds the handle", path)
		}
	}
	check(t, os.Chmod(filepath.Join(s.State, "keys.json"), 0o644))
	wantError(t, b.want("unavailable", h, note()).err, "chmod 600")
}

func TestRevocation(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		b, far := s.open(), s.open()
		root := b.task(broker.TaskSpec{})
		task := b.child(root, broker.SubTaskSpec{})
		child := b.child(task, broker.SubTaskSpec{})
		minted := far.mint(child, note())
		watched, stop, err := far.Watch(t.Context(), child)
		check(t, err)
		defer stop()

		started, ended := make(chan struct{}), make(chan error)
		for _, r := range []replica{b, far} {
			go func() {
				result, err := r.Call(t.Context(), child, note(), func(ctx context.Context, _ *broker.Run) ([]byte, error) {
					started <- struct{}{}
					<-ctx.Done()
					return []byte("too late"), nil
				})
				if result != nil {
					err = errors.New("the result was handed over")
				}
				ended <- err
			}()
			<-started
		}
		check(t, b.Revoke(t.Context(), b.id(task), "ana", "enough"))
		far.wantSpend("revocation", minted, note())
		far.want("revocation", task, note())
		far.want("ran", root, note())
		<-watched.Done()
		_, _, delegating := far.Delegate(t.Context(), child, broker.SubTaskSpec{})
		for _, err := range []error{<-ended, <-ended, context.Cause(watched), delegating} {
			if ending(err) != "revocation" {
				t.Errorf("got %v", err)
			}
		}
		check(t, far.EndTask(t.Context(), root))
		b.want("revocation", root, note())
		if r := b.records(audit.KindRevocation); len(r) != 2 || r[0].By != "ana" || r[0].Reason != "enough" || r[0].Table == "" {
			t.Errorf("the log has %+v", r)
		}
		if err := b.Revoke(t.Context(), string(root), "", ""); !errors.Is(err, broker.ErrNotFound) || strings.Contains(err.Error(), string(root)) {
			t.Errorf("revoking by a handle: %v", err)
		}
	})
}

func TestNoCallStartsAfterRevokeReturns(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		replicas := []replica{s.open(), s.open()}
		h := replicas[0].task(broker.TaskSpec{})
		id := replicas[0].id(h)
		var revoked atomic.Bool
		var ran, late atomic.Int64
		got := race(17, func(i int) (err error) {
			if i == 0 {
				for ran.Load() < 32 {
					time.Sleep(time.Millisecond)
				}
				defer revoked.Store(true)
				return replicas[0].Revoke(t.Context(), id, "", "")
			}
			for err == nil {
				_, err = replicas[i%2].Call(t.Context(), h, note(), func(context.Context, *broker.Run) ([]byte, error) {
					if ran.Add(1); revoked.Load() {
						late.Add(1)
					}
					return nil, nil
				})
			}
			return err
		})
		if diff := cmp.Diff(map[string]int{"ran": 1, "revocation": 16}, got); diff != "" || late.Load() > 0 {
			t.Errorf("%d calls started late: %s", late.Load(), diff)
		}
	})
}

// Each control stops its own misuse, which gets through when just that control
// is off, and does not when any other is.
func TestEachControlNamesItself(t *testing.T) {
	t.Parallel()
	b := newSite(t, taintRules+`tool#remove { allow: false; } file:glob("/private/") { visible: false; }
		network { allow: false; } tool#pay { allow: ask; } tool#put { max-calls: 1; }`).open()
	type attempt func(ctx context.Context, h broker.Handle, tool broker.Tool) ([]byte, error)
	calling := func(calls ...broker.Call) attempt {
		return func(ctx context.Context, h broker.Handle, tool broker.Tool) ([]byte, error) {
			for _, c := range calls[:len(calls)-1] {
				b.want("ran", h, c)
			}
			return b.Call(ctx, h, calls[len(calls)-1], tool)
		}
	}
	spending := func(spoil func(h broker.Handle, text string) string) attempt {
		return func(ctx context.Context, h broker.Handle, tool broker.Tool) ([]byte, error) {
			return b.Execute(ctx, spoil(h, b.mint(h, note())), note(), tool)
		}
	}
	attempts := map[broker.Control]attempt{
		broker.LeastPrivilege: calling(remove("docs/a.md")),
		broker.ResourceScope:  calling(get("private/pay.csv")),
		broker.Egress:         calling(download("https://example.org/")),
		broker.Elevation:      calling(pay(1)),
		broker.RateCount:      calling(put("docs/a.md"), put("docs/b.md")),
		broker.Provenance:     calling(get("inbox/mail.txt"), mail("a@example.com")),
		broker.SingleUse: spending(func(_ broker.Handle, text string) string {
			b.wantSpend("ran", text, note())
			return text
		}),
		broker.Signature: spending(func(_ broker.Handle, text string) string {
			return strip(attenuate(t, text, credential.Caveat{Executor: "other"}))
		}),
		broker.Revocation: spending(func(h broker.Handle, text string) string {
			check(t, b.EndTask(t.Context(), h))
			return text
		}),
	}
	for control, try := range attempts {
		want := strings.Replace(string(control), "elevation", "ask elevation", 1)
		b.expect(want, broker.Call{Tool: string(control)}, func(tool broker.Tool) ([]byte, error) {
			return try(t.Context(), b.task(broker.TaskSpec{}), tool)
		})
	}
}

// slowStore runs a function between each commit and its caller hearing of it.
type slowStore struct {
	store.Store
	after func()
}

type slowTx struct {
	store.Tx
	after func()
}

func (s *slowStore) Begin(ctx context.Context) (store.Tx, error) {
	tx, err := s.Store.Begin(ctx)
	return slowTx{tx, s.after}, err
}

func (t slowTx) Commit(ctx context.Context, changes []store.Pair, lines []store.Line) error {
	defer t.after()
	return t.Tx.Commit(ctx, changes, lines)
}

func TestStalledExecutorLooksAgain(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, s *site) {
		operator, slow := s.open(), &slowStore{}
		b := s.open(func(o *broker.Options) { slow.Store, o.Store = s.store(o), slow })
		h := operator.task(broker.TaskSpec{})
		id, first, second := operator.id(h), operator.mint(h, note()), operator.mint(h, note())
		slow.after = func() { time.Sleep(150 * time.Millisecond) }
		b.wantSpend("ran", first, note())
		slow.after = func() { _ = operator.Revoke(t.Context(), id, "", "") }
		b.wantSpend("revocation", second, note())
	})
}
