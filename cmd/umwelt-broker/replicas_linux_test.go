package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/pgtest"
)

const (
	operatorToken = "operator-0123456789abcdef0123456789abcdef"
	executorToken = "executor-0123456789abcdef0123456789abcdef"
	mailToBob     = `"tool":"send_mail","args":{"to":"bob@example.com"}`
)

// fleet starts replicas on one database. Each has a state folder of its own, as on a machine of its own.
type fleet struct {
	*project
	keys string
}

func newFleet(t *testing.T) *fleet {
	return &fleet{project: newProject(t, "UMWELT_OPERATOR_TOKEN="+operatorToken, "UMWELT_EXECUTOR_TOKEN="+executorToken)}
}

func (f *fleet) use(url string) { f.env = append(f.env, "UMWELT_POSTGRES="+url) }

type replica struct {
	*process
	state string
	// ended is closed when the replica's log ends.
	ended chan struct{}
}

// add starts a replica with the key that the first began with.
func (f *fleet) add(args ...string) *replica {
	state := f.TempDir()
	keys := filepath.Join(state, "keys.json")
	if f.keys != "" {
		f.must(os.WriteFile(keys, []byte(f.keys), 0o600))
	}
	r := f.start(state, args...)
	if f.keys == "" {
		f.keys = f.read(keys)
	}
	return r
}

func (f *fleet) start(state string, args ...string) *replica {
	r := &replica{f.serve(append(args, "--state", state)...), state, make(chan struct{})}
	go func() {
		// Nobody reads the log from here on, and a full pipe would stop the replica.
		for r.lines.Scan() {
			continue
		}
		close(r.ended)
	}()
	return r
}

func (r *replica) end(signal syscall.Signal) error {
	r.must(r.cmd.Process.Signal(signal))
	<-r.ended
	return r.cmd.Wait()
}

type answer struct {
	Handle, Credential, Error, Control, Table string
	Task                                      struct{ ID string }
	Keys                                      []struct{ ID string }
	status                                    int
}

func (r *replica) ask(token, route, body string) (a answer) {
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequest(method, r.url+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := r.client.Do(request)
	if err != nil {
		return answer{Error: err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	_ = json.Unmarshal(text, &a)
	a.status = response.StatusCode
	return a
}

func (r *replica) want(status int, token, route, body string) answer {
	r.Helper()
	a := r.ask(token, route, body)
	if a.status != status {
		r.Fatalf("%s: %d %s, want %d", route, a.status, a.Error, status)
	}
	return a
}

// becomes waits until /readyz has a status, and an error with some words.
func (r *replica) becomes(status int, words string) answer {
	r.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		a := r.ask("", "GET /readyz", "")
		if a.status == status && strings.Contains(a.Error, words) {
			return a
		} else if time.Since(start) > time.Minute {
			r.Fatalf("/readyz stays %d %s, want %d %s", a.status, a.Error, status, words)
		}
	}
}

func (r *replica) open() answer {
	r.Helper()
	return r.want(200, operatorToken, "POST /v1/tasks", `{"request":"Write to bob@example.com"}`)
}

func (r *replica) mint(status int, task answer) answer {
	r.Helper()
	return r.want(status, task.Handle, "POST /v1/authorize", "{"+mailToBob+"}")
}

func spending(minted answer) string {
	return fmt.Sprintf(`{"credential":%q,%s}`, minted.Credential, mailToBob)
}

func (r *replica) spend(status int, minted answer) {
	r.Helper()
	r.want(status, executorToken, "POST /v1/runs", spending(minted))
}

func TestAStalledDatabase(t *testing.T) {
	f := newFleet(t)
	db := pgtest.Start(t)
	f.use(db.URL())
	stays, leaves := f.add(), f.add()
	task := stays.open()
	minted := stays.mint(200, task)

	thaw := db.Freeze()
	// The database stays frozen until all of these have returned, so one that waits for it fails the test.
	var callers sync.WaitGroup
	for range 8 {
		for _, c := range [][3]string{
			{task.Handle, "POST /v1/authorize", "{" + mailToBob + "}"}, {executorToken, "POST /v1/runs", spending(minted)},
			{operatorToken, "POST /v1/tasks", "{}"}, {operatorToken, "GET /v1/tasks"}, {operatorToken, "GET /v1/audit"},
			{operatorToken, "POST /v1/tasks/" + task.Task.ID + "/revoke", "{}"},
		} {
			callers.Go(func() {
				if a := stays.ask(c[0], c[1], c[2]); a.status != 503 {
					t.Errorf("%s: %d %s", c[1], a.status, a.Error)
				}
			})
		}
	}
	f.must(leaves.end(syscall.SIGTERM))
	callers.Wait()
	stays.becomes(503, "")
	stays.want(200, "", "GET /healthz", "")

	thaw()
	stays.becomes(200, "")
	stays.spend(200, stays.mint(200, task))
	f.exits(0, "ok: ", "audit", "verify", "--state", stays.state)
}

func failoverURL(primary, standby *pgtest.Server) string {
	return strings.Replace(primary.URL(), primary.Address, primary.Address+","+standby.Address, 1) + "&target_session_attrs=read-write"
}

func TestAFailoverThatLosesNothing(t *testing.T) {
	f := newFleet(t)
	primary := pgtest.Start(t)
	standby := primary.Standby()
	f.use(failoverURL(primary, standby))
	a, b := f.add(), f.add()
	task := a.open()
	spent, unspent := a.mint(200, task), b.mint(200, task)
	b.spend(200, spent)

	primary.Stop()
	a.becomes(503, "")
	b.becomes(503, "")
	standby.Promote()
	a.becomes(200, "")
	b.becomes(200, "")
	a.spend(403, spent)
	a.spend(200, unspent)
	f.exits(2, "nothing was changed", "recover", "--state", a.state)
	b.mint(200, task)
	f.exits(0, "ok: ", "audit", "verify", "--state", a.state)
}

func TestAFailoverToAStandbyThatLags(t *testing.T) {
	f := newFleet(t)
	primary := pgtest.Start(t)
	standby := primary.Standby()
	f.use(failoverURL(primary, standby))
	witness, unaware := f.add(), f.add()
	task, revoked := unaware.open(), unaware.open()
	minted := unaware.mint(200, task)
	// One replica is away while the commits are made that will be lost.
	f.must(unaware.end(syscall.SIGTERM))
	standby.CutOff(primary)
	witness.spend(200, minted)
	witness.want(200, operatorToken, "POST /v1/tasks/"+revoked.Task.ID+"/revoke", `{}`)
	forgotten := witness.open()
	unspent := witness.mint(200, forgotten)

	// It is also the first to reach the new primary, since the other is held up.
	f.must(witness.cmd.Process.Signal(syscall.SIGSTOP))
	primary.Crash()
	standby.Promote()
	unaware = f.start(unaware.state)
	unaware.spend(503, minted)
	unaware.mint(503, revoked)
	f.must(witness.cmd.Process.Signal(syscall.SIGCONT))
	for _, r := range []*replica{witness, unaware} {
		r.becomes(503, "umwelt-broker recover")
		r.spend(503, minted)
		r.mint(503, revoked)
		f.exits(1, "the log went back", "audit", "verify", "--state", r.state)
	}

	f.exits(0, "tasks revoked: 2", "recover", "--by=ana", "--state", unaware.state)
	for _, r := range []*replica{witness, unaware} {
		r.becomes(200, "")
		r.spend(403, minted)
		r.spend(403, unspent)
		r.mint(403, revoked)
		r.mint(403, task)
		r.spend(200, r.mint(200, r.open()))
		f.exits(0, "ok: ", "audit", "verify", "--state", r.state)
	}
	// The store never heard of this task, but one replica remembers it.
	witness.mint(403, forgotten)
	unaware.mint(401, forgotten)
	f.exits(0, `"kind":"recovery"`, "audit", "export", "--state", witness.state)
}

func TestPgBouncerInTransactionMode(t *testing.T) {
	f := newFleet(t)
	f.use(pgtest.Start(t).Bouncer().URL())
	replicas := []*replica{f.add("--grace=1ms"), f.add("--grace=1ms")}
	task := replicas[0].open()
	var callers sync.WaitGroup
	for i := range 40 {
		callers.Go(func() {
			minted := replicas[i%2].ask(task.Handle, "POST /v1/authorize", "{"+mailToBob+"}")
			if run := replicas[i/2%2].ask(executorToken, "POST /v1/runs", spending(minted)); run.status != 200 {
				t.Errorf("call %d: %s; %s", i, minted.Error, run.Error)
			}
		})
	}
	callers.Wait()
	// The next start meets the connections that these have used.
	f.must(replicas[0].end(syscall.SIGTERM))
	again := f.start(replicas[0].state)
	again.spend(200, again.mint(200, task))
	f.exits(0, "ok: ", "audit", "verify", "--state", again.state)
}

func TestKeyRotationReachesEveryReplica(t *testing.T) {
	f := newFleet(t)
	f.use(pgtest.Start(t).URL())
	a, b := f.add(), f.add()
	task := a.open()
	for round, pair := range [][2]*replica{{a, b}, {b, a}, {b, a}} {
		rotates, follows := pair[0], pair[1]
		before := follows.mint(200, task)
		keys := rotates.want(200, operatorToken, "POST /v1/keys/rotate", "{}").Keys
		follows.spend(200, rotates.mint(200, task))
		rotates.spend(200, follows.mint(200, task))
		rotates.spend(200, before)
		if theirs := follows.want(200, "", "GET /v1/keys", "").Keys; len(keys) != round+2 || fmt.Sprint(theirs) != fmt.Sprint(keys) {
			t.Fatalf("round %d: the keys are %v and %v", round, keys, theirs)
		}
	}
	var first struct{ Seed string }
	f.must(json.Unmarshal([]byte(f.keys), &first))
	if strings.Contains(f.read(a.state+"/keys.json")+f.read(b.state+"/keys.json"), first.Seed) {
		t.Error("the first private key is still on a disk")
	}
	// One that is deployed with the first key catches up.
	late := f.add()
	a.spend(200, late.mint(200, task))
	f.exits(0, "ok: ", "audit", "verify", "--state", late.state)

	// A local rotation leaves nothing in the database for the old key to open.
	a.want(200, operatorToken, "POST /v1/keys/rotate", `{"local":true}`)
	b.mint(503, task)
	f.must(os.WriteFile(b.state+"/keys.json", []byte(f.read(a.state+"/keys.json")), 0o600))
	b.spend(200, a.mint(200, task))
}

func TestReplicasEnforceTheReviewedTable(t *testing.T) {
	f := newFleet(t)
	f.use(pgtest.Schema(t))
	compile := func(name string) string {
		f.must(os.WriteFile(filepath.Join(f.root, name), projecttest.Load(t, f.root).Bytes, 0o644))
		return strings.TrimSpace(f.exits(0, "", "digest", name))
	}
	reviewed := compile("reviewed.umwt")
	testkit.Write(t, f.root, map[string]string{"umwelt.umw": "tool, recipient { allow: false; }"})
	other := compile("other.umwt")

	right, wrong := f.add("--table=reviewed.umwt", "--expect-digest", reviewed), f.add("--table=other.umwt", "--expect-digest", reviewed)
	task := right.open()
	minted := right.mint(200, task)
	// With no expectation of its own, a replica is held to the table of the others.
	drifted := f.add()
	for _, r := range []*replica{wrong, drifted} {
		r.becomes(503, reviewed)
		r.mint(503, task)
		r.spend(503, minted)
		r.want(503, operatorToken, "POST /v1/tasks", "{}")
		if shown := r.want(200, "", "GET /healthz", "").Table; shown != other {
			t.Errorf("it shows the table %s, and has %s", shown, other)
		}
	}
	if shown := right.becomes(200, "").Table; shown != reviewed {
		t.Errorf("it shows the table %s, and has %s", shown, reviewed)
	}

	// A task's grants are compiled in a world, and can only narrow the table.
	const narrow = `{"request":"bob@example.com","grants":[{"tool":"send_mail","max_calls":1}]}`
	right.want(400, operatorToken, "POST /v1/tasks", narrow)
	both := f.add("--table=reviewed.umwt", "--world=umwelt.world.yml")
	once := both.want(200, operatorToken, "POST /v1/tasks", narrow)
	right.mint(200, once)
	both.mint(403, once)

	// A reload cannot put another table in the place of the expected one.
	alone := f.serve("--table=reviewed.umwt", "--expect-digest", reviewed, "--state", right.state)
	compile("reviewed.umwt")
	f.must(alone.cmd.Process.Signal(syscall.SIGHUP))
	alone.await("not reloaded")
	alone.post(200, task.Handle, "/v1/authorize", "{"+mailToBob+"}")
}
