package wasi

import (
	"bufio"
	"bytes"
	"errors"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/samyfodil/wazy/sys"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// stalled is a network on which nothing is ever answered.
type stalled struct{}

func (stalled) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, errors.New("cancelled")
}

// guestWith returns the gate's side of a guest that has some imports, and can read the file "a".
func guestWith(t testing.TB, imports ...string) *guest {
	t.Helper()
	root := testkit.Tree(t, map[string]string{
		"umwelt.world.yml": "discover: [{matcher: filesystem, root: .}]", "umwelt.umw": "file#/key { visible: false; }", "a": "one", "key": "the key",
	})
	opened, err := gate.Open(gate.Options{Table: projecttest.Table(t, root), Root: root, State: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	run, err := opened.Join(t.Context(), nil, checker.Confined)
	if err != nil {
		t.Fatal(err)
	}
	r := &Runtime{World: &wire.World{}}
	for _, name := range imports {
		r.World.Imports = append(r.World.Imports, wire.Import{Name: name + "@0.2.0"})
	}
	g, err := r.newGuest(t.Context(), &Options{Run: run, Network: stalled{}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = run.End(), opened.Close() })
	return g
}

// A guest that has taken its runtime over can send any request.
func TestARuntimeGetsOnlyWhatItsBinaryImports(t *testing.T) {
	fetch := &wire.Request{Op: wire.Fetch, HTTP: &wire.HTTPRequest{URL: "http://api.test/"}, Later: true}
	open := &wire.Request{Op: wire.Open, Path: "a"}
	bare, full := guestWith(t), guestWith(t, "wasi:filesystem/preopens", "wasi:http/outgoing-handler")
	for _, request := range []*wire.Request{open, fetch} {
		without, _ := bare.answer(request, nil)
		with, _ := full.answer(request, nil)
		if without.Errno == 0 || with.Errno != 0 {
			t.Errorf("%+v gives %v without the import, and %v with it", request, without.Errno, with.Errno)
		}
	}
	for range maxJobs {
		full.answer(fetch, nil)
	}
	if reply, _ := full.answer(fetch, nil); reply.Errno != sys.EAGAIN || len(full.jobs) != maxJobs {
		t.Errorf("with %d jobs, another gives %v", len(full.jobs), reply.Errno)
	}
}

func TestBodiesThatAreHeldAreBounded(t *testing.T) {
	g := guestWith(t, "wasi:http/outgoing-handler")
	body, jobs := make([]byte, wire.MaxBody), []wire.Handle{}
	for range maxHeld / wire.MaxBody {
		reply, _ := g.answer(&wire.Request{Op: wire.Fetch, HTTP: &wire.HTTPRequest{URL: "http://api.test/"}, Later: true}, body)
		jobs = append(jobs, reply.Handle)
	}
	// With their URLs they are just too much, so one of them fails.
	reply, _ := g.take(g.await(jobs, forever)[0], false)
	if reply.HTTP.Error != errHeld.Error() {
		t.Errorf("%+v", reply)
	}
}

func TestTheRuntimesLimitsAreNotReliedOn(t *testing.T) {
	g := guestWith(t, "wasi:http/outgoing-handler")
	long := &wire.HTTPRequest{URL: "http://api.test/", Header: make([]wire.Field, wire.MaxHead), FirstByte: 1}
	if reply, _ := g.answer(&wire.Request{Op: wire.Fetch, HTTP: long}, nil); reply.HTTP.Error != errLongHead.Error() {
		t.Errorf("a long head gives %+v", reply)
	}
	for _, status := range []int{math.MinInt, -1, 256} {
		if got := g.result(&wire.End{Status: status}, nil).Status; got != 255 {
			t.Errorf("the status %d becomes %d", status, got)
		}
	}
}

// Whatever bytes the runtime sends, umwelt neither panics nor gives out a hidden file.
func FuzzRequests(f *testing.F) {
	for op := wire.Open; op <= wire.Cancel+1; op++ {
		for _, number := range []int64{math.MinInt64, -1, 4, math.MaxInt64} {
			var text bytes.Buffer
			for _, request := range []wire.Request{{Op: wire.Open, Path: "a"}, {Op: op, Handle: 1, Path: "/../key", To: "b\x00", A: number, B: number}} {
				_ = wire.Send(bufio.NewWriter(&text), wire.Note{Request: &request}, []byte("data"))
			}
			f.Add(text.Bytes())
		}
	}
	g := guestWith(f, "wasi:filesystem/preopens")
	f.Fuzz(func(t *testing.T, text []byte) {
		g.last = 0
		defer g.closeFiles()
		for from := bufio.NewReader(bytes.NewReader(text)); ; {
			note, data, err := wire.Receive[wire.Note](from, 1<<16, 1<<16, nil)
			if err != nil || note.Request == nil {
				return
			}
			if note.Request.Op == wire.Wait {
				note.Request.A = 0
			}
			if _, got := g.answer(note.Request, data); strings.Contains(string(got), "the key") {
				t.Fatalf("%+v gave %q", note.Request, got)
			}
		}
	})
}
