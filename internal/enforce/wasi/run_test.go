package wasi_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const header = "\x00asm\x01\x00\x00\x00"

func sized(body string) string { return string([]byte{byte(len(body))}) + body }

// command assembles a module whose _start, function 0, has this code. More sections go before its export.
func command(sections, code string) string {
	return header + "\x01" + sized("\x01\x60\x00\x00") + "\x03" + sized("\x01\x00") + sections +
		"\x07" + sized("\x01"+sized("_start")+"\x00\x00") + "\x0a" + sized("\x01"+sized("\x00"+code+"\x0b"))
}

// recursion is a module that calls itself twice at each of 60 levels, and has no loop.
var recursion = header + "\x01" + sized("\x02\x60\x00\x00\x60\x01\x7f\x00") + "\x03" + sized("\x02\x00\x01") +
	"\x07" + sized("\x01"+sized("_start")+"\x00\x00") + "\x0a" + sized("\x02"+sized("\x00\x41\x3c\x10\x01\x0b")+
	sized("\x00\x20\x00\x04\x40"+strings.Repeat("\x20\x00\x41\x01\x6b\x10\x01", 2)+"\x0b\x0b"))

func TestEnvironmentAndFolder(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		p := newProject(t, `- {type: env, match: "APP_*"}
entities: [{type: secret, id: token, attributes: {source: "env:APP_TOKEN", hosts: [api.test]}}]`,
			"env { allow: true; } env#APP_NO { allow: false; } secret#token { allow: true; }", map[string]string{"sub/a": "a"})
		p.env = append(p.env, "APP_YES=1", "APP_NO=2", "APP_TOKEN=the-real-value", "LANG=C")
		p.play("env => <APP_TOKEN=umwelt-placeholder><APP_YES=1>")
		p.dir = "sub"
		p.play("read a => a\nread /sub/a => a")
	})
}

func TestAModulesStatus(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "", nil)
	// It needs no other program.
	p.env = append(p.env, "PATH=")
	same(t, "exit", 3, p.umwelt("exit xxx\n", "run", probe(t)).status)
	same(t, "a large status", 255, p.umwelt("exit "+strings.Repeat("x", 256)+"\n", "run", probe(t)).status)
}

// withProcess is the line of a world that caps need.
const withProcess = "entities: [{type: resource, id: process}]"

func TestCaps(t *testing.T) {
	t.Parallel()
	modules := map[string]string{"a": "", "recursion.wasm": recursion, "big.wasm": command("\x05"+sized("\x01\x00\x80\x10"), "")}
	for _, c := range []struct {
		name, value, module, input string
		status                     int
	}{
		{"memory", "64MB", probe(t), "grow\n", 137},
		{"memory", "512MB", probe(t), "grow\n", 0},
		{"memory", "64MB", "big.wasm", "", 137},
		{"wall-time", "300ms", probe(t), "spin\n", 124},
		{"cpu-time", "200ms", probe(t), "spin\n", 137},
		{"wall-time", "200ms", "recursion.wasm", "", 124},
	} {
		got := newProject(t, withProcess, "resource { "+c.name+": "+c.value+"; }", modules).umwelt(c.input, "run", c.module)
		if got.status != c.status || strings.Contains(got.stderr, "passed its "+c.name+" of "+c.value) != (c.status != 0) {
			t.Errorf("%+v: %+v", c, got)
		}
	}
	newProject(t, withProcess, "resource { max-fds: 6; } file { editable: true; }", modules).play(`
		read a => ok
		hold a => ok
		hold a => ok
		hold a => Too many open files
		renumber => Bad file number`)
}

func TestWaitingForInputCountsAsWallTime(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		waiting := newProject(t, withProcess, "resource { wall-time: 200ms; }", nil).command("run", probe(t))
		_, err := waiting.StdinPipe()
		check(t, err)
		_ = waiting.Run()
		same(t, "the status", 124, waiting.ProcessState.ExitCode())
	})
}

func TestWhatCannotRun(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", `exec#denied.wasm { allow: false; }`, map[string]string{
		"text.wasm": "(module)", "short.wasm": command("", "")[:20], "library.wasm": header,
		"needy.wasm":  header + "\x01" + sized("\x01\x60\x00\x00") + "\x02" + sized("\x01"+sized("env")+sized("sys\x1btem")+"\x00\x00"),
		"denied.wasm": command("", ""), "trap.wasm": command("", "\x00"), "invalid.wasm": command("", "\x6b"),
		"locals.wasm": header + "\x0a" + sized("\x01"+sized("\x01\xff\xff\xff\x7f\x7f\x0b")),
		"table.wasm":  command("\x04"+sized("\x01\x70\x00\x80\x80\x80\x20"), ""),
		// It traps if a table can grow by 2^26 entries.
		"grow.wasm": command("\x04"+sized("\x01\x70\x00\x00"), "\xd0\x70\x41\x80\x80\x80\x20\xfc\x0f\x00\x41\x7f\x47\x04\x40\x00\x0b"),
	})
	for name, want := range map[string]outcome{
		"text": {126, "", "not a WebAssembly binary"}, "short": {126, "", "truncated"},
		"library": {126, "", "no _start"}, "needy": {126, "", "does not provide"}, "denied": {126, "", "a rule denies it"},
		"invalid": {126, "", "invalid function"}, "table": {134, "", "exceeds the limit"}, "trap": {134, "", "unreachable"},
		"missing": {127, "", "no such program"}, "grow": {}, "locals": {126, "", "too many locals"},
	} {
		if got := p.umwelt("", "run", name+".wasm"); got.status != want.status || !strings.Contains(got.stderr, want.stderr) || strings.Contains(got.stderr, "\x1b") {
			t.Errorf("%s: %+v", name, got)
		}
	}
	needy, short := p.umwelt("", "inspect", "needy.wasm"), p.umwelt("", "inspect", "short.wasm")
	same(t, "inspect", []int{1, 2}, []int{needy.status, short.status})
	contains(t, needy.stdout+short.stderr, "NOT PROVIDED", "truncated")
}

func TestABareGrantIsForTheModuleInTheRoot(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "", map[string]string{"tool.wasm": command("", ""), "sub/tool.wasm": command("", "")})
	testkit.Write(t, p.root, map[string]string{"umwelt.world.yml": "execs: [tool.wasm]"})
	status := func(name string) int { return p.umwelt("", "run", name).status }
	same(t, "from the root", []int{0, 0, 126}, []int{status("tool.wasm"), status("./tool.wasm"), status("sub/tool.wasm")})
	p.dir = "sub"
	same(t, "from beneath", []int{126, 0}, []int{status("tool.wasm"), status("../tool.wasm")})
}

func TestInspect(t *testing.T) {
	t.Parallel()
	p := newProject(t, "hosts: [api.test, other.test]\nentities: [{type: resource, id: process}]",
		`network#api.test[method="GET"] { allow: true; } file#/a { editable: true; } file#/hidden { visible: false; } resource { memory: 64MB; }`,
		map[string]string{"a": "", "hidden": ""})
	got := p.umwelt("", "inspect", probe(t))
	same(t, got.stderr, 0, got.status)
	contains(t, strings.Join(strings.Fields(got.stdout), " "),
		"umwelt.http_request api.test (some requests)", "wasi_snapshot_preview1.path_open read 3 files, change 1 file", "environ_get 0 variables", "memory 64MB")
	dry := p.umwelt("write a x\n", "run", "--dry-run", probe(t)).stdout
	contains(t, dry, "read, write  /a\n")
	if strings.Contains(dry, "hidden") || strings.Contains(dry, "other.test") {
		t.Error(dry)
	}
	p.holds(map[string]string{"a": ""})
}

func TestHTTP(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, r.Header.Get("X-A")+" "+string(body)+" "+r.Header.Get("Authorization"))
	}))
	defer server.Close()
	p := newProject(t, `hosts: [127.0.0.1]
entities: [{type: secret, id: token, attributes: {source: "env:TOKEN", hosts: [127.0.0.1]}}]`,
		`network[path="/yes"], secret { allow: true; } network { taints: web; } task.web file#/key { visible: false; }`, map[string]string{"key": "key"})
	p.env = append(p.env, "TOKEN=the-value")
	got := p.umwelt(strings.ReplaceAll(`http {"method":"POST","url":"URL/yes","headers":{"x-a":["one"]},"body":"dHdv"}
http {"url":"URL/no"}
http {"url":"file:///key"}
http {"uri":"URL/yes"}
read key
`, "URL", server.URL), "run", probe(t))
	type answer struct {
		Status  int
		Body    []byte
		Refused string
	}
	lines := strings.Split(got.stdout, "\n")
	if len(lines) != 6 {
		t.Fatalf("%+v", got)
	}
	for i, want := range []answer{{200, []byte("one two Bearer *********"), ""}, {Refused: "egress"}, {Refused: "egress"}, {}} {
		var a answer
		check(t, json.Unmarshal([]byte(lines[i]), &a))
		same(t, lines[i], want, a)
	}
	contains(t, lines[3], "unknown field")
	contains(t, lines[4], "No such file")
	contains(t, got.stderr, "umwelt: refused GET "+server.URL+"/no")
}

func TestAPersonApprovesAChange(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		p := newProject(t, "", "file { editable: ask; }", nil)
		cmd := p.command("run", "--wait", probe(t))
		cmd.Stdin = strings.NewReader("write yes text\nwrite no text\n")
		stderr, err := cmd.StderrPipe()
		check(t, err)
		check(t, cmd.Start())
		answers := []string{"approve", "deny"}
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if id, ok := strings.CutPrefix(lines.Text(), "umwelt: waiting for `umwelt approvals approve "); ok {
				got := p.umwelt("", "approvals", answers[0], strings.TrimSuffix(id, "`"))
				same(t, got.stderr, 0, got.status)
				answers = answers[1:]
			}
		}
		check(t, cmd.Wait())
		p.holds(map[string]string{"yes": "text", "no": "absent"})
		if _, err := os.Stat(scratch + "/state/wasi"); err != nil {
			t.Errorf("there is no cache: %v", err)
		}
	})
}
