package service

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/internal/testkit/pgtest"
)

func TestACallAcrossReplicas(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *site) {
		a, b := s.start(Config{}), s.start(Config{})
		handle, id := a.open("\ufeff" + `{"principal":"ana","context":["team#blue"],"ttl_seconds":600,
			"grants":[{"tool":"note"},{"tool":"get","operation":"read","resource":"/*.md","max_calls":2}]}`)
		b.want(200, `"context":["team#blue"]`, handle, "GET /v1/task", "")
		b.want(200, id, operatorToken, "GET /v1/tasks", "")
		b.want(200, `"principal":"ana"`, operatorToken, "GET /v1/tasks/"+id, "")
		b.want(403, `"control":"least_privilege"`, handle, "POST /v1/authorize", `{"tool":"pay"}`)

		spend := a.mint(handle, noteCall)
		b.want(403, `"control":"signature"`, executorToken, "POST /v1/runs", strings.Replace(spend, "<é>", "other", 1))
		run := "/v1/runs/" + parse[startedRun](t, b.want(200, `"args":{"text":"<é>"}`, executorToken, "POST /v1/runs", spend)).Run
		a.want(403, `"control":"single_use"`, executorToken, "POST /v1/runs", spend)
		a.want(404, "another replica", executorToken, "GET "+run, "")
		b.want(200, "", executorToken, "GET "+run, "")
		b.want(200, `"result":"it is ***`, executorToken, "POST "+run+"/result", `{"result":"it is `+secretValue+`"}`)
		b.want(404, "", executorToken, "POST "+run+"/result", `{"result":"again"}`)
		b.want(200, `[{"access":"read","type":"file","id":"/a.md"}]`, executorToken, "POST /v1/runs", a.mint(handle, `{"tool":"get","args":{"path":"./a.md"}}`))

		child := b.sub(handle, `{"sheet":"tool#note, tool#pay { allow: true; }"}`)
		a.mint(child, noteCall)
		a.want(403, "", child, "POST /v1/authorize", `{"tool":"pay"}`)
		a.want(403, "", child, "POST /v1/authorize", `{"tool":"get","args":{"path":"a.md"}}`)
		a.want(200, "", child, "POST /v1/task/end", "")
		b.want(403, `"control":"revocation"`, child, "POST /v1/authorize", noteCall)

		checkpoint := a.want(200, "", operatorToken, "GET /v1/audit/checkpoint", "")
		a.want(200, `"retired"`, operatorToken, "POST /v1/keys/rotate", "")
		b.mint(handle, noteCall)
		var trust audit.Trust
		for _, key := range parse[keyList](t, b.want(200, "", "", "GET /v1/keys", "")).Keys {
			trust.Keys = append(trust.Keys, key.Public)
		}
		summary, err := audit.Verify(strings.NewReader(a.want(200, "", operatorToken, "GET /v1/audit", "")), trust)
		must(t, err)
		b.want(200, summary.Head, operatorToken, "POST /v1/audit/verify", `{"checkpoint":`+checkpoint+`}`)
		if s.postgres != "" {
			pgtest.Exec(t, s.postgres, "DELETE FROM umwelt_audit WHERE seq = 3")
			b.want(422, "bad record 3", operatorToken, "POST /v1/audit/verify", "")
		}
	})
}

func TestRacesAcrossReplicas(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *site) {
		replicas := []*replica{s.start(Config{}), s.start(Config{})}
		handle, _ := replicas[0].open("")
		race := func(token, target, body string, winners int) {
			var mu sync.Mutex
			var racers sync.WaitGroup
			statuses := map[int]int{}
			for i := range 64 {
				racers.Go(func() {
					status, _ := replicas[i%2].send(token, target, body)
					mu.Lock()
					defer mu.Unlock()
					statuses[status]++
				})
			}
			if racers.Wait(); !maps.Equal(statuses, map[int]int{200: winners, 403: 64 - winners}) {
				t.Errorf("%s: statuses %v, want %d winners", target, statuses, winners)
			}
		}
		race(executorToken, "POST /v1/runs", replicas[0].mint(handle, noteCall), 1)
		race(handle, "POST /v1/authorize", `{"tool":"pay"}`, 7)
	})
}

func TestApprovals(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *site) {
		const call = `{"tool":"deploy"}`
		a, b := s.start(Config{}), s.start(Config{})
		handle, _ := a.open("")
		park := func() string {
			return parse[problem](t, a.want(409, `"decision":"ask"`, handle, "POST /v1/authorize", call)).Approval
		}
		id := park()
		a.want(200, `"answered":false`, handle, "GET /v1/task/approvals/"+id, "")
		b.want(200, id, operatorToken, "GET /v1/approvals", "")
		b.want(200, `"tool":"deploy"`, operatorToken, "GET /v1/approvals/"+id, "")
		b.want(200, "", operatorToken, "POST /v1/approvals/"+id+"/deny", `{"by":"ana","message":"not on a Friday"}`)
		a.want(403, "not on a Friday", handle, "POST /v1/authorize", call)

		handle, _ = a.open("")
		id = park()
		var waiting sync.WaitGroup
		waiting.Go(func() { a.want(200, `"answered":true`, handle, "GET /v1/task/approvals/"+id+"?wait=60", "") })
		b.want(200, "", operatorToken, "POST /v1/approvals/"+id+"/approve", "")
		waiting.Wait()
		b.want(404, "", operatorToken, "POST /v1/approvals/"+id+"/approve", "")
		a.run(handle, call)
		park()
	})
}

func TestRevocationReachesEveryone(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *site) {
		a, b := s.start(Config{}), s.start(Config{})
		parent, id := a.open("")
		handle := a.sub(parent, "")
		run, held := a.run(handle, noteCall), a.mint(handle, noteCall)
		var waiting sync.WaitGroup
		waiting.Go(func() { a.want(403, `"control":"revocation"`, executorToken, "GET "+run+"?wait=60", "") })
		waiting.Go(func() { a.want(200, `"revoked":true`, handle, "GET /v1/task?wait=60", "") })
		b.want(200, "", operatorToken, "POST /v1/tasks/"+id+"/revoke", `{"message":"enough"}`)
		a.want(403, `"control":"revocation"`, executorToken, "POST /v1/runs", held)
		waiting.Wait()
		if text := a.want(403, "", executorToken, "POST "+run+"/result", `{"result":"late"}`); strings.Contains(text, "late") {
			t.Error("the result was not withheld:", text)
		}
		a.want(200, `"revoked":true`, handle, "GET /v1/task?wait=60", "")
		b.want(404, "", operatorToken, "POST /v1/tasks/unknown/revoke", "")
	})
}

func TestFetch(t *testing.T) {
	t.Parallel()
	var closed atomic.Int32
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/open/echo":
			fmt.Fprint(w, r.Method, " ", r.ContentLength, " ", r.Header.Get("X-Unit"), " ", r.Header.Get("X-Key") == secretValue, " ", r.Header.Get("X-Key"))
		case "/open/away":
			http.Redirect(w, r, "/closed", http.StatusFound)
		default:
			closed.Add(1)
		}
	}))
	defer host.Close()
	r := newSite(t).start(Config{})
	handle, _ := r.open("")
	fetch := "POST " + r.run(handle, `{"tool":"weather"}`) + "/fetch"
	got := parse[fetched](t, r.want(200, "", executorToken, fetch, `{"url":"`+host.URL+`/open/echo","method":"PUT","headers":{"X-Unit":"C"},"body":"AAEC"}`))
	if want := "PUT 3 C true " + strings.Repeat("*", len(secretValue)); string(got.Body) != want {
		t.Errorf("got %q, want %q", got.Body, want)
	}
	r.want(403, `"control":"egress"`, executorToken, fetch, `{"url":"`+host.URL+`/open/away"}`)
	// This tool may reach any host, which does not name the machine's own.
	fetch = "POST " + r.run(handle, `{"tool":"get","args":{"path":"a.md"}}`) + "/fetch"
	r.want(403, "private or special address", executorToken, fetch, `{"url":"`+host.URL+`/closed"}`)
	if closed.Load() != 0 {
		t.Error("a refused request was sent")
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never happened that", what)
		}
	}
}

func TestALeaseRunsOut(t *testing.T) {
	t.Parallel()
	r := newSite(t).start(Config{Lease: 20 * time.Millisecond})
	handle, _ := r.open("")
	run := r.run(handle, noteCall)
	eventually(t, "the run was dropped", func() bool {
		r.runs.mu.Lock()
		defer r.runs.mu.Unlock()
		return r.runs.places == 0
	})
	r.want(404, "lease", executorToken, "POST "+run+"/result", `{"result":"late"}`)
}

func TestShutdownLetsARunReport(t *testing.T) {
	t.Parallel()
	r := newSite(t).start(Config{Grace: time.Minute})
	handle, _ := r.open("")
	run, held := r.run(handle, noteCall), r.mint(handle, noteCall)
	r.want(200, "ok", "", "GET /readyz", "")
	stopped := make(chan error)
	go func() { stopped <- r.stop() }()
	eventually(t, "it began to stop", r.runs.draining)
	r.want(503, "stopping", "", "GET /readyz", "")
	r.want(503, "stopping", executorToken, "POST /v1/runs", held)
	r.want(200, "finished", executorToken, "POST "+run+"/result", `{"result":"finished"}`)
	must(t, <-stopped)
}

func TestAFailedStoreDenies(t *testing.T) {
	t.Parallel()
	r := newSite(t).start(Config{})
	handle, _ := r.open("")
	held := r.mint(handle, noteCall)
	must(t, r.broker.Close())
	r.want(200, "ok", "", "GET /healthz", "")
	r.want(503, `"control":"unavailable"`, "", "GET /readyz", "")
	r.want(503, `"decision":"deny"`, handle, "POST /v1/authorize", noteCall)
	r.want(503, `"decision":"deny"`, executorToken, "POST /v1/runs", held)
	r.want(503, "", operatorToken, "GET /v1/audit", "")
}
