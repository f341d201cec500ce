package checker_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	. "github.com/umwelt-policy/umwelt/checker" //nolint:revive // The tables below name little else.
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// compiled returns the table of the files in testdata/v1, compiled today.
func compiled(t testing.TB) []byte {
	files := map[string]string{}
	for _, name := range []string{"umwelt.world.yml", "umwelt.umw", ".gitignore"} {
		text, err := os.ReadFile("testdata/v1/" + name)
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(text)
	}
	return projecttest.Load(t, testkit.Tree(t, files)).Bytes
}

func load(t testing.TB, data []byte) *Table {
	table, err := Load(data)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func file(access Access, id string) Request { return Request{Access: access, Type: "file", ID: id} }

func run(id string, c *Command) Request {
	return Request{Context: Context{Enforces: ProcessCaps}, Access: Run, Type: "exec", ID: id, Command: c}
}

func with(r Request, change func(*Request)) Request {
	change(&r)
	return r
}

type example struct {
	name    string
	request Request
	verdict Verdict
	cause   Cause
}

func examples() []example {
	get := Request{Access: Connect, Type: "network", ID: "api.example.com", Method: "GET"}
	mail := Request{Access: Send, Type: "recipient", ID: "a@example.com", Requested: true}
	deploy := Request{Access: Use, Type: "tool", ID: "deploy"}
	edit := file(Write, "/src/a.go")
	push := []string{"push"}
	return []example{
		{"the world is the read grant", file(Read, "/a"), Allow, Initial},
		{"nothing grants a write", file(Write, "/a"), Deny, Initial},
		{"a scope's class", edit, Allow, Rule},
		{"the kind of access", file(Delete, "/src/a.go"), Ask, Rule},
		{"editable is never above visible", file(Write, "/src/.env"), Deny, Rule},
		{"an exception", file(Read, "/x/.env.example"), Allow, Rule},
		{"ignored", file(Read, "/x/build/a"), Deny, Absent},
		{"a guard", file(Write, "/src/.gitignore"), Ask, Guard},
		{"dot-dot", file(Read, "/src/../a"), Deny, Malformed},
		{"an empty segment", file(Read, "/src//a"), Deny, Malformed},
		{"a final slash", file(Read, "/src/"), Deny, Malformed},
		{"no leading slash", file(Read, "src/a"), Deny, Malformed},
		{"NUL", file(Read, "/.env\x00.txt"), Deny, Malformed},
		{"not UTF-8", file(Read, "/a\xff"), Deny, Malformed},
		{"no access", file(0, "/a"), Deny, Malformed},
		{"another type's access", file(Run, "/a"), Deny, Malformed},
		{"an unknown type", Request{Access: Use, Type: "thing", ID: "a"}, Deny, Absent},
		{"an unknown mode", with(edit, func(r *Request) { r.Mode = "x" }), Deny, Absent},
		{"a denied tool", with(edit, func(r *Request) { r.Mode, r.Tool = "review", "Edit" }), Deny, Rule},
		{"an admitted tool", with(edit, func(r *Request) { r.Mode, r.Tool, r.Admitted = "review", "Edit", true }), Allow, Rule},
		{"a declared context", with(file(Write, "/src/us/a"), func(r *Request) { r.Other = []Ref{{"stage", "prod"}} }), Deny, Rule},
		{"an undeclared context", with(edit, func(r *Request) { r.Other = []Ref{{"mode", "review"}} }), Deny, Absent},
		{"an open id", with(file(Read, "/src/"), func(r *Request) { r.Open = true }), Ask, Uncertain},
		{"an open id without a grant", with(file(Write, "/doc/"), func(r *Request) { r.Open = true }), Deny, Initial},
		{"case counts", file(Read, "/.ENV"), Allow, Initial},
		{"case ignored", with(file(Read, "/.ENV"), func(r *Request) { r.IgnoreCase = true }), Deny, Rule},
		{"case ignored keeps :not", with(file(Read, "/public.key"), func(r *Request) { r.IgnoreCase = true }), Allow, Initial},
		{"an unenforced taint", file(Read, "/inbox/a"), Ask, Unenforced},
		{"an enforced taint", with(file(Read, "/inbox/a"), func(r *Request) { r.Enforces = Taints }), Allow, Initial},

		{"a command", run("git", &Command{Operands: []string{"log"}, Args: []string{"log"}}), Allow, Rule},
		{"an unenforced cap on processes", with(run("git", &Command{}), func(r *Request) { r.Enforces = 0 }), Ask, Unenforced},
		{"a flag", run("git", &Command{Operands: push, Flags: []string{"--force"}}), Deny, Rule},
		{"an ambiguous flag", run("git", &Command{Operands: push, AmbiguousFlags: []string{"--force"}}), Deny, Rule},
		{"unknown operands", run("git", &Command{MoreOperands: true}), Ask, Uncertain},
		{"an unknown command", run("git", nil), Ask, Uncertain},
		{"all the words", run("git", &Command{Args: []string{"commit", "-a", "--no-verify"}}), Deny, Rule},
		{"more words", run("git", &Command{Args: []string{"commit"}, MoreArgs: true}), Ask, Uncertain},
		{"more words that cannot matter", run("git", &Command{Args: []string{"log"}, MoreArgs: true}), Allow, Rule},
		{"NUL in an operand", run("git", &Command{Operands: []string{"a\x00"}}), Deny, Malformed},
		{"a denial meets the alias's class", with(run("./rm", &Command{}), func(r *Request) { r.Alias = "rm" }), Deny, Rule},

		{"a method", get, Allow, Rule},
		{"an unknown method", with(get, func(r *Request) { r.Method = "" }), Deny, Initial},
		{"a deny list", with(get, func(r *Request) { r.ID = "ads.example.com" }), Deny, Clamp},
		{"capitals in a host", with(get, func(r *Request) { r.ID = "ADS.example.com" }), Deny, Malformed},
		{"a tainted task", with(get, func(r *Request) { r.Task = []string{"untrusted"} }), Deny, Rule},
		{"an unenforced cap", mail, Ask, Unenforced},
		{"an enforced cap", with(mail, func(r *Request) { r.Enforces = Counters }), Allow, Rule},
		{"not requested", with(mail, func(r *Request) { r.Requested = false }), Deny, Initial},
		{"unknown arguments", deploy, Ask, Uncertain},
		{"an absent argument", with(deploy, func(r *Request) { r.ArgsKnown = true }), Allow, Rule},
		{"an argument", with(deploy, func(r *Request) { r.Args = []Arg{{Name: "env", Value: "prod"}} }), Deny, Rule},
	}
}

// The stored table was written by the first release, and must always open.
func TestCheck(t *testing.T) {
	stored, err := Open("testdata/v1/policy.umwt")
	if err != nil {
		t.Fatal(err)
	}
	for name, table := range map[string]*Table{"compiled": load(t, compiled(t)), "stored": stored} {
		for _, e := range examples() {
			if d := table.Check(&e.request); d.Verdict != e.verdict || d.Cause != e.cause {
				t.Errorf("%s, %s: got %+v, want %v by cause %d", name, e.name, d, e.verdict, e.cause)
			}
			if low, high := table.Bounds(&e.request); !e.request.Open && (e.verdict < low || e.verdict > high) {
				t.Errorf("%s, %s: %v is not between %v and %v", name, e.name, e.verdict, low, high)
			}
		}
	}
}

func TestDecisionNamesItsRule(t *testing.T) {
	table := load(t, compiled(t))
	r := file(Write, "/src/.env")
	want := Decision{Deny, Rule, Ref{"file", "/src/.env"}, "secrets stay with people", "umwelt.umw:9", `file:glob(".env*") { visible: false; }`}
	if diff := cmp.Diff(want, table.Check(&r)); diff != "" {
		t.Error(diff)
	}
	r.Mode, r.Tool = "review", "Edit"
	if d := table.Check(&r); d.Entity != (Ref{"tool", "Edit"}) || d.Source != "umwelt.umw:5" {
		t.Errorf("the tool should be named: %+v", d)
	}
}

func TestCheckDoesNotAllocate(t *testing.T) {
	table := load(t, compiled(t))
	for _, e := range examples() {
		if n := testing.AllocsPerRun(10, func() { r := e.request; table.Check(&r) }); n != 0 {
			t.Errorf("%s: %v allocations", e.name, n)
		}
	}
}

func TestConcurrentChecks(t *testing.T) {
	table := load(t, compiled(t))
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for _, e := range examples() {
				if got := table.Check(&e.request).Verdict; got != e.verdict {
					t.Errorf("%s: got %v", e.name, got)
				}
			}
		})
	}
	group.Wait()
}

func TestBounds(t *testing.T) {
	table := load(t, compiled(t))
	for _, c := range []struct {
		access    Access
		prefix    string
		low, high Verdict
	}{
		{Write, "/doc/", Deny, Deny},
		{Write, "/src/", Deny, Allow},
		{Read, "/build/", Deny, Deny},
		{Delete, "/src/", Deny, Ask},
	} {
		r := with(file(c.access, c.prefix), func(r *Request) { r.Open = true })
		if low, high := table.Bounds(&r); low != c.low || high != c.high {
			t.Errorf("%v %s: got %v to %v", c.access, c.prefix, low, high)
		}
	}
}

func TestValuesAndLimits(t *testing.T) {
	table := load(t, compiled(t))
	for _, c := range []struct {
		request        Request
		property, want string
	}{
		{Request{Type: "resource", ID: "memory"}, "limit", "512MB"},
		{Request{Type: "resource", ID: "memory"}, "wall-time", ""},
		{Request{Type: "stage", ID: "prod"}, "frozen", "true"},
		{Request{Context: Context{Mode: "build"}, Type: "stage", ID: "prod"}, "frozen", "false"},
		{file(0, "/src/a"), "editable", "ask"},
		{file(Write, "/src/a"), "editable", "true"},
		{file(0, "/build/a"), "visible", "false"},
		{file(0, "/inbox/a"), "taints", "untrusted"},
		{file(0, "/a"), "allow", ""},
	} {
		if got, ok := table.Value(&c.request, c.property); got.Text != c.want || ok != (c.want != "") {
			t.Errorf("%s of %s: got %q, want %q", c.property, c.request.ID, got.Text, c.want)
		}
	}
	got := table.Limits(&Request{Access: Send, Type: "recipient", ID: "a@example.com", Requested: true})
	want := []Limit{{Property: "max-calls", Count: 3}, {Property: "max-rate", Count: 10, Per: time.Minute}}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Limit{}, "Counter", "Source", "Rule")); diff != "" {
		t.Error(diff)
	}
}

func TestDenialIgnoresCatchAlls(t *testing.T) {
	table := projecttest.FromText(t, "execs: [git]\n", "exec { allow: false; }\nexec#nohup { allow: ask; }\n").Table
	for id, want := range map[string]bool{"timeout": false, "nohup": true} {
		r := run(id, &Command{})
		if _, denied := table.Denial(&r); denied != want {
			t.Errorf("%s: denied is %v", id, denied)
		}
	}
}

func TestRunTimeGuards(t *testing.T) {
	plain := load(t, compiled(t))
	table := plain.Guarding("/src/table").Hiding("/src/state/")
	for _, c := range []struct {
		request Request
		want    Verdict
	}{
		{file(Write, "/src/table"), Ask}, {file(Read, "/src/table"), Allow}, {file(Write, "/src/tables"), Allow},
		{file(Read, "/src/state/key"), Deny}, {file(Write, "/src/state"), Deny},
		{with(file(Read, "/src/STATE/key"), func(r *Request) { r.IgnoreCase = true }), Deny},
	} {
		if got := table.Check(&c.request).Verdict; got != c.want || plain.Check(&c.request).Verdict != Allow {
			t.Errorf("%v %s: got %v, want %v", c.request.Access, c.request.ID, got, c.want)
		}
	}
}

// With many rules on one target, the table branches on a context or an operand.
func TestBranches(t *testing.T) {
	var names, policy []string
	for i := range 50 {
		names = append(names, fmt.Sprint("p", i))
		policy = append(policy, fmt.Sprintf("principal#p%d exec#git:command(c%[1]d) { allow: true; }", i),
			fmt.Sprintf("exec#git:command(c%d drop) { allow: false; }", i))
	}
	table := projecttest.FromText(t, "execs: [git]\nprincipals: ["+strings.Join(names, ", ")+"]\n", strings.Join(policy, "\n")).Table
	for _, c := range []struct {
		principal string
		command   Command
		want      Verdict
	}{
		{"p7", Command{Operands: []string{"c7"}}, Allow},
		{"p8", Command{Operands: []string{"c7"}}, Deny},
		{"p7", Command{Operands: []string{"c7", "drop"}}, Deny},
		{"p7", Command{Operands: []string{"c7"}, MoreOperands: true}, Ask},
		{"p7", Command{MoreOperands: true}, Deny},
	} {
		r := with(run("git", &c.command), func(r *Request) { r.Principal = c.principal })
		if got := table.Check(&r).Verdict; got != c.want {
			t.Errorf("%s %+v: got %v", c.principal, c.command, got)
		}
	}
}
