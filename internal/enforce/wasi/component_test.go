package wasi_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/guests"
)

// withSmall is [newProject] with [guests.Small] as small.wasm.
func withSmall(t *testing.T, world, policy string, files map[string]string) *project {
	t.Helper()
	testkit.Need(t, "bwrap")
	p := newProject(t, world, policy, files)
	testkit.Write(t, p.root, map[string]string{"small.wasm": guests.Small(t)})
	return p
}

func (p *project) invoke(call string) outcome {
	p.Helper()
	return p.umwelt("", "run", "--invoke", call, "small.wasm")
}

func (p *project) invokes(call, want string) string {
	p.Helper()
	got := p.invoke(call)
	same(p, call+" "+got.stderr, want+"\n", got.stdout)
	same(p, "that "+call+" fails", strings.HasPrefix(want, "err"), got.status == 1)
	return got.stderr
}

// The places of WASI's errors in their lists.
const (
	absent, notPermitted  = "err(20)", "err(31)"
	denied, tooSlow, fail = "err(15)", "err(33)", "err(38)"
)

const samples = `[{id: 18446744073709551615, level: -128, on: true, mark: '☃', text: "a\n\"b\"\u{1b}", bytes: [0, 255], pair: (7, 0.5), ` +
	`colour: %none, style: {bold, italic}, shape: circle(-inf), maybe: some(none), outcome: ok("x")}, ` +
	`{id: 0, level: 1, on: false, mark: '\'', text: "", bytes: [], pair: (0, 1e+10), colour: red, style: {}, shape: dot, maybe: none, outcome: err}]`

func TestInvoke(t *testing.T) {
	t.Parallel()
	p := withSmall(t, "", `file#/key { visible: false; } exec:command(count) { allow: false; }`, map[string]string{"a": "one\n", "key": "key", "../outside": "key"})
	p.invokes(`summarize("a")`, `ok("one\n")`)
	p.invokes(`summarize("key")`, absent)
	p.invokes(`summarize("../outside")`, notPermitted)
	p.invokes(fmt.Sprintf("summarize(%q)", p.path("a")), notPermitted)
	contains(t, p.invokes(`write(["a"], "x")`, "0"), "refused to write /a")
	p.invokes("echo("+samples+")", samples)
	same(t, "after the name", outcome{0, "ok(\"one\\n\")\n", ""}, p.umwelt("", "run", "small.wasm", "--invoke", `summarize("a")`))

	for call, want := range map[string]outcome{
		`summarize(a)`: {126, "", "path: expected a string in double quotes"}, `summarise("a")`: {126, "", "it has summarize, write"},
		`summarize("a"`: {126, "", "at character 14"}, "crash()": {134, "", "small.wasm failed: trap: unreachable"},
		" %count ()": {126, "", "a rule denies it"}, "": {2, "", "--invoke calls a function"},
	} {
		if got := p.invoke(call); got.status != want.status || got.stdout != "" || !strings.Contains(got.stderr, want.stderr) {
			t.Errorf("%s: %+v", call, got)
		}
	}
	contains(t, p.umwelt("", "run", "small.wasm").stderr, "it is not a command", "--invoke 'summarize(...)'")
	contains(t, p.umwelt("", "run", "--invoke", "f()", probe(t)).stderr, "build it as a component")
}

func TestAComponentsCaps(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, value, call string
		status            int
	}{
		{"memory", "32MB", "grow(100)", 0},
		{"memory", "32MB", "grow(1000)", 137},
		{"memory", "32MB", "hoard()", 137},
		{"wall-time", "200ms", "spin()", 124},
		{"wall-time", "200ms", "recurse()", 124},
		{"cpu-time", "100ms", "spin()", 137},
		{"cpu-time", "100ms", "recurse()", 137},
	} {
		got := withSmall(t, withProcess, "resource { "+c.name+": "+c.value+"; }", nil).invoke(c.call)
		if got.status != c.status || strings.Contains(got.stderr, "passed its "+c.name+" of "+c.value) != (c.status != 0) {
			t.Errorf("%+v: %+v", c, got)
		}
	}
	const quota = "err(6)"
	withSmall(t, withProcess, "resource { max-fds: 4; }", nil).invokes(`summarize("umwelt.umw")`, quota)
}

func TestAllAComponentsMemoriesCountTogether(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "bwrap")
	files := map[string]string{"three.wasm": guests.FromText(t, `(component
		(core module $m (memory 200) (func (export "f")))
		(core instance (instantiate $m)) (core instance (instantiate $m)) (core instance $last (instantiate $m))
		(func (export "f") (canon lift (core func $last "f"))))`)}
	for size, status := range map[string]int{"30MB": 137, "50MB": 0} {
		got := newProject(t, withProcess, "resource { memory: "+size+"; }", files).umwelt("", "run", "--invoke", "f()", "three.wasm")
		same(t, size+" "+got.stderr, status, got.status)
	}
}

func TestAComponentsHTTP(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/yes/slow":
			<-r.Context().Done()
		case "/yes/large":
			_, _ = w.Write(make([]byte, 3<<20))
		case "/yes/away":
			w.Header().Set("Location", "/no")
			w.WriteHeader(http.StatusFound)
		}
		fmt.Fprintf(w, "%s %s %s %t", r.Header.Get("X-A"), r.URL.RequestURI(), body, r.Header.Get("Authorization") == "Bearer the-value")
	}))
	defer server.Close()
	p := withSmall(t, `hosts: [127.0.0.1]
entities: [{type: resource, id: process}, {type: secret, id: token, attributes: {source: "env:TOKEN", hosts: [127.0.0.1]}}]`,
		`network[path^="/yes"], secret { allow: true; } resource { memory: 2MB; }`, nil)
	p.env = append(p.env, "TOKEN=the-value")
	fetch := func(method, path, rest string) string {
		return fmt.Sprintf("fetch(%q, %q, %q, %s)", method, server.Listener.Addr(), path, rest)
	}
	p.invokes("variables()", `[("TOKEN", "umwelt-placeholder")]`)
	p.invokes(fetch("POST", "/yes?q=1", `"two"`), `ok("POST /yes?q=1 two true")`)
	p.invokes(fetch("GET", "/yes/away", `""`), `ok("GET /yes/away  true")`)
	contains(t, p.invokes(fetch("GET", "/no", `""`), denied), "umwelt: refused GET "+server.URL+"/no")
	p.invokes(fetch("GET", "/yes/../no", `""`), denied)
	p.invokes(fetch("GET", "/yes/slow", `"", 50000000`), tooSlow)
	p.invokes(fetch("GET", "/yes/large", `""`), fail)
}

func TestInspectAComponent(t *testing.T) {
	t.Parallel()
	p := withSmall(t, "- {type: file, root: /, at: /disk}\nhosts: [api.test]", `network#api.test[method="GET"] { allow: true; } file#/a { editable: true; }`, map[string]string{"a": ""})
	got := p.umwelt("", "inspect", "small.wasm")
	same(t, got.stderr, 0, got.status)
	contains(t, strings.Join(strings.Fields(got.stdout), " "),
		"wasi:cli/environment@0.2.0 0 variables", "wasi:filesystem/preopens@0.2.0 the world, at /: read 4 files, change 1 file, create in 1 folder, and what the policy allows of /disk",
		"wasi:http/outgoing-handler@0.2.0 api.test (some requests)", "summarize: func(path: string) -> result<string, u8>")
}

// Each of these would trap at once, if it were started.
func TestImportsThatAreNotProvided(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "bwrap")
	imports := map[string]string{
		"acme:shell/exec@1.0.0":       `(instance (export "run" (func)))`,
		"wasi:cli/exit@0.2.9":         `(instance (export "halt" (func)))`,
		"wasi:cli/exit@0.3.0":         `(instance (export "exit" (func)))`,
		"wasi:random/random@0.2.0-rc": `(instance (export "get-random-u64" (func (result u64))))`,
		"system":                      `(func)`,
		"plugin":                      `(component)`,
	}
	var text strings.Builder
	for name, kind := range imports {
		fmt.Fprintf(&text, "(import %q %s)", name, kind)
	}
	p := newProject(t, "", "", map[string]string{"needy.wasm": guests.FromText(t, "(component "+text.String()+`
		(import "acme:shell/types" (instance))
		(core module $m (func $f (export "f") unreachable) (start $f)) (core instance $i (instantiate $m))
		(func (export "f") (canon lift (core func $i "f"))))`)})
	got := p.umwelt("", "inspect", "needy.wasm")
	same(t, got.stderr, 1, got.status)
	for name := range imports {
		contains(t, strings.Join(strings.Fields(got.stdout), " "), name+" NOT PROVIDED")
	}
	same(t, got.stdout, len(imports), strings.Count(got.stdout, "NOT PROVIDED"))
	for command, status := range map[string]int{"run --invoke f()": 126, "mcp": 2} {
		got := p.umwelt("", append(strings.Fields(command), "--", "needy.wasm")...)
		same(t, got.stderr, status, got.status)
		contains(t, got.stderr, "which umwelt does not provide")
	}
}

// Rust's standard library imports sockets like this, at a later release than 0.2.0.
func TestThereAreNoSockets(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "bwrap")
	p := newProject(t, "hosts: [127.0.0.1]", "network { allow: true; }", map[string]string{"socket.wasm": guests.FromText(t, `(component
		(import "wasi:sockets/tcp-create-socket@0.2.6" (instance $sockets
			(export "tcp-socket" (type $socket (sub resource)))
			(type $codes (enum "unknown" "access-denied")) (export "error-code" (type $code (eq $codes)))
			(export "[method]tcp-socket.is-listening" (func (param "self" (borrow $socket)) (result bool)))
			(export "create-tcp-socket" (func (param "family" u8) (result (result (own $socket) (error $code)))))))
		(core module $space (memory (export "memory") 1)) (core instance $space (instantiate $space))
		(core func $create (canon lower (func $sockets "create-tcp-socket") (memory (core memory $space "memory"))))
		(core module $m (import "host" "create" (func $create (param i32 i32)))
			(func (export "f") (result i32) (call $create (i32.const 0) (i32.const 0)) (i32.const 0)))
		(core instance $i (instantiate $m (with "host" (instance (export "create" (func $create))))))
		(func (export "connect") (result (result u32 (error u8))) (canon lift (core func $i "f") (memory (core memory $space "memory")))))`)})
	const accessDenied = "err(1)\n"
	same(t, "a socket", outcome{1, accessDenied, ""}, p.umwelt("", "run", "--invoke", "connect()", "socket.wasm"))
	// It imports no way to a host, so the grant does not reach it.
	contains(t, p.umwelt("", "inspect", "socket.wasm").stdout, "nothing: there are no sockets", "Network\n  none")
}

func TestADamagedComponentIsRefused(t *testing.T) {
	t.Parallel()
	p := withSmall(t, "", "", nil)
	whole := guests.Small(t)
	testkit.Write(t, p.root, map[string]string{"small.wasm": whole[:len(whole)-1]})
	got := p.invoke("count()")
	same(t, got.stderr, 126, got.status)
	contains(t, got.stderr, "damaged")
}
