package gate_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// machine is a project with a temporary folder beside it, and its state.
type machine struct {
	t                *testing.T
	root, tmp, state string
}

// newMachine lets a task change only its own files in /tmp, though it may delete any.
func newMachine(t *testing.T) *machine {
	m := &machine{t: t, tmp: testkit.Tree(t, map[string]string{"theirs": "x", "dir/theirs": "x"}), state: t.TempDir()}
	m.root = testkit.Tree(t, map[string]string{
		"umwelt.world.yml": "tools: [Bash, Write]\nexecs: [sh, ls, mv, mkdir, touch]\ndiscover: [{matcher: filesystem, root: .}]\n" +
			"projections: [{type: file, root: '" + m.tmp + "', at: /tmp}]\n",
		"umwelt.umw": mayRun + `dir#/tmp file:own, dir#/tmp file[access="delete"] { editable: true; }`,
	})
	return m
}

// gate opens a gate, as each hook and each command does.
func (m *machine) gate(conversation string) *gate.Gate {
	g, err := gate.Open(gate.Options{Project: gate.Project{Dir: m.root}, State: m.state, Conversation: conversation})
	m.must(err)
	m.t.Cleanup(func() { _ = g.Close() })
	return g
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) path(name string) string { return filepath.Join(m.tmp, name) }

func (m *machine) write(name, text string) { testkit.Write(m.t, m.tmp, map[string]string{name: text}) }

func (m *machine) hook(conversation, tool string, args map[string]string) checker.Verdict {
	m.t.Helper()
	g := m.gate(conversation)
	text, err := json.Marshal(args)
	m.must(err)
	parsed, err := gate.ParseArgs(text)
	m.must(err)
	result, _, err := g.Decide(m.t.Context(), gate.Call{Call: toolcall.Call{Context: g.Who(tool), Args: parsed, Cwd: m.tmp}})
	m.must(err)
	return result.Decision.Verdict
}

func (m *machine) allow(tool string, args map[string]string) {
	m.t.Helper()
	if got := m.hook("one", tool, args); got != checker.Allow {
		m.t.Fatalf("%v: %v", args, got)
	}
}

func (m *machine) allowWrite(name, content string) {
	m.t.Helper()
	m.allow("Write", map[string]string{"file_path": m.path(name), "content": content})
}

func (m *machine) owns(conversation, name string) bool {
	return m.hook(conversation, "Bash", map[string]string{"command": "touch " + name}) == checker.Allow
}

// tick outlasts a step of the disk's clock.
func tick() { time.Sleep(25 * time.Millisecond) }

func TestOwn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name string
		do   func(m *machine)
		own  bool
	}{
		{"nothing is there", func(*machine) {}, true},
		{"somebody's file", func(m *machine) { m.write("a/f", "x") }, false},
		{"written by a tool", func(m *machine) { m.allowWrite("a/f", "hi"); m.write("a/f", "hi") }, true},
		{"in a folder that a tool made", func(m *machine) { m.allowWrite("a/g", "hi"); m.write("a/g", "hi"); m.write("a/f", "x") }, true},
		{"the call never ran", func(m *machine) { m.allowWrite("a/f", "hi"); m.write("a/f", "other") }, false},
		{"nor did the one that would make the folder", func(m *machine) { m.allowWrite("a/g", "hi"); m.write("a/f", "x") }, false},
		{"in a command's folder", func(m *machine) { m.allow("Bash", map[string]string{"command": "mkdir a"}); m.write("a/f", "x") }, true},
		{"replaced by somebody", func(m *machine) {
			m.allowWrite("a/f", "hi")
			m.write("a/g", "")
			m.must(os.Rename(m.path("a/g"), m.path("a/f")))
			m.must(os.Rename(m.path("theirs"), m.path("a/f")))
		}, false},
		{"replaced by the task", func(m *machine) {
			m.write("a/g", "")
			for range 2 {
				m.allowWrite("a/f", "hi")
				m.write("new", "hi")
				m.must(os.Rename(m.path("new"), m.path("a/f")))
			}
		}, true},
		{"moved by a command", func(m *machine) {
			m.allow("Bash", map[string]string{"command": "mkdir a"})
			m.must(os.Mkdir(m.path("a"), 0o700))
			m.write("newer", "x")
			m.allow("Bash", map[string]string{"command": "mv newer a/f"})
			m.must(os.Rename(m.path("newer"), m.path("a/f")))
		}, false},
		{"in a confined command's folder", func(m *machine) {
			run := begin(m.t, m.gate("one"), nil)
			m.write("a/f", "x")
			run.Created("/tmp/a")
			run.Created("/tmp/a/f")
		}, true},
		{"moved out of it", func(m *machine) {
			run := begin(m.t, m.gate("one"), nil)
			m.write("b/f", "x")
			m.write("a/g", "x")
			run.Created("/tmp/b")
			run.Created("/tmp/b/f")
			run.Moving("/tmp/b/f", "/tmp/a/f")
			m.must(os.Rename(m.path("b/f"), m.path("a/f")))
		}, true},
		{"moved into it", func(m *machine) {
			run := begin(m.t, m.gate("one"), nil)
			m.must(os.Mkdir(m.path("a"), 0o700))
			run.Created("/tmp/a")
			m.write("newer", "x")
			run.Moving("/tmp/newer", "/tmp/a/f")
			m.must(os.Rename(m.path("newer"), m.path("a/f")))
		}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			tick()
			c.do(m)
			if got := m.owns("one", "a/f"); got != c.own {
				t.Errorf("the file is the task's own: %v, want %v", got, c.own)
			}
			_, err := os.Lstat(m.path("a/f"))
			if err == nil && m.owns("two", "a/f") {
				t.Error("it is another task's too")
			}
		})
	}
}

func TestSomebodysFolderIsNotOpenedByOwn(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	testkit.Write(t, m.root, map[string]string{"umwelt.umw": mayRun + `file:glob("/tmp/") { visible: ask; }
		file:own:glob("/tmp/") { visible: true; editable: true; }`})
	m.allow("Bash", map[string]string{"command": "mkdir mine"})
	m.must(os.Mkdir(m.path("mine"), 0o700))
	for command, want := range map[string]checker.Verdict{
		"ls .": checker.Allow, "ls mine": checker.Allow, "touch dir/new": checker.Allow, "ls dir": checker.Ask,
	} {
		if got := m.hook("one", "Bash", map[string]string{"command": command}); got != want {
			t.Errorf("%s: %v, want %v", command, got, want)
		}
	}
}
