package gate_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const world = "tools: [Bash]\nexecs: [sh]\ndiscover: [{matcher: filesystem, root: .}]\n"

const mayRun = "tool, exec { allow: true; }\n"

func open(t *testing.T, policy string, files map[string]string) (g *gate.Gate, root string) {
	t.Helper()
	root = testkit.Tree(t, files)
	testkit.Write(t, root, map[string]string{"umwelt.world.yml": world, "umwelt.umw": policy})
	g, err := gate.Open(gate.Options{Project: gate.Project{Dir: root}, State: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	return g, root
}

func begin(t *testing.T, g *gate.Gate, person *gate.Person) *gate.Run {
	t.Helper()
	call := gate.Call{Call: toolcall.Call{Context: g.Who("Bash"), Argv: []string{"sh", "job.sh"}}, Asking: gate.HarnessAsks, Person: person}
	run, err := g.Begin(t.Context(), call)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = run.End() })
	return run
}

// permitted makes each access in turn, written as "write /a", and returns those that were let through.
func permitted(t *testing.T, run *gate.Run, accesses ...string) (passed []string) {
	t.Helper()
	for _, text := range accesses {
		kind, id, _ := strings.Cut(text, " ")
		access, _ := checker.ParseAccess(kind)
		if run.Permit(t.Context(), gate.Need{Request: gate.File(access, id)}) == nil {
			passed = append(passed, text)
		}
	}
	return passed
}

func TestWhatARunningCallIsPermitted(t *testing.T) {
	t.Parallel()
	const editable = "file { editable: true; }\n"
	for _, c := range []struct {
		name, policy string
		reply        gate.Reply
		try, want    []string
		questions    int
	}{
		{name: "by the table", policy: "file#/a { editable: true; } file#/b { visible: false; }",
			try: []string{"write /a", "read /b", "write /c", "read /c"}, want: []string{"write /a", "read /c"}},
		{name: "a file counts once", policy: editable + `file[access="write"] { max-calls: 2; }`,
			try: []string{"write /a", "write /a", "write /b", "write /c"}, want: []string{"write /a", "write /a", "write /b"}},
		{name: "a taint holds at once", policy: editable + "file#/mail { taints: untrusted; } task.untrusted file { editable: false; }",
			try: []string{"write /a", "read /mail", "write /a"}, want: []string{"write /a", "read /mail"}},
		{name: "nobody to ask", policy: "file#/a { editable: ask; }", try: []string{"write /a"}},
		{name: "a yes lasts for the call", policy: "file#/a { editable: ask; }", reply: gate.Yes,
			try: []string{"write /a", "write /a"}, want: []string{"write /a", "write /a"}, questions: 1},
		{name: "a no", policy: "file#/a { editable: ask; }", reply: gate.No, try: []string{"write /a"}, questions: 1},
		{name: "ask-above asks once", policy: editable + `file[access="delete"] { ask-above: 1; }`, reply: gate.Yes,
			try: []string{"delete /a", "delete /b", "delete /c"}, want: []string{"delete /a", "delete /b", "delete /c"}, questions: 1},
		{name: "ask-above stops", policy: editable + `file[access="delete"] { ask-above: 1; }`,
			try: []string{"delete /a", "delete /b"}, want: []string{"delete /a"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			g, _ := open(t, mayRun+c.policy, nil)
			var person *gate.Person
			questions := 0
			if c.reply != gate.Silence {
				person = &gate.Person{Name: "tester", Ask: func(context.Context, broker.Approval) gate.Reply { questions++; return c.reply }}
			}
			if diff := cmp.Diff(c.want, permitted(t, begin(t, g, person), c.try...)); diff != "" {
				t.Errorf("permitted (-want +got):\n%s", diff)
			}
			if questions != c.questions {
				t.Errorf("the person was asked %d times, want %d", questions, c.questions)
			}
		})
	}
}

func TestALinkIsNoWayRoundATaint(t *testing.T) {
	t.Parallel()
	g, root := open(t, mayRun+"file { editable: true; } file#/mail { taints: untrusted; } task.untrusted file { editable: false; }", map[string]string{"mail": ""})
	if err := os.Symlink("mail", filepath.Join(root, "link")); err != nil {
		testkit.Skip(t, "needs symbolic links")
	}
	if diff := cmp.Diff([]string{"read /link"}, permitted(t, begin(t, g, nil), "read /link", "write /a")); diff != "" {
		t.Errorf("permitted (-want +got):\n%s", diff)
	}
}

func TestASubAgentsRunHasNoMoreThanItsParent(t *testing.T) {
	t.Parallel()
	root := testkit.Tree(t, map[string]string{
		"umwelt.world.yml": world + "principals: [lead, sub]\n",
		"umwelt.umw":       mayRun + `file { editable: true; } principal#lead file#/a { editable: false; } principal#lead file[access="write"] { max-calls: 1; }`,
	})
	g, err := gate.Open(gate.Options{Project: gate.Project{Dir: root}, State: t.TempDir(), Principal: "lead"})
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	who := checker.Context{Principal: "sub", Tool: "Bash"}
	run, err := g.Begin(t.Context(), gate.Call{Call: toolcall.Call{Context: who, Argv: []string{"sh", "job.sh"}}, Asking: gate.HarnessAsks})
	if err != nil {
		t.Fatal(err)
	}
	defer run.End() //nolint:errcheck // nothing here is about the log
	if diff := cmp.Diff([]string{"write /b"}, permitted(t, run, "write /a", "write /b", "write /c")); diff != "" {
		t.Errorf("permitted (-want +got):\n%s", diff)
	}
}

func TestABrokenPolicyDeniesUntilItIsRepaired(t *testing.T) {
	t.Parallel()
	g, root := open(t, mayRun, nil)
	decide := func(policy string) error {
		testkit.Write(t, root, map[string]string{"umwelt.umw": policy})
		_ = g.Recheck() // the call gives the same error
		result, _, err := g.Decide(t.Context(), gate.Call{Call: toolcall.Call{Context: g.Who("Bash"), Argv: []string{"sh", "-c", ":"}}})
		if err == nil && result.Decision.Verdict == checker.Deny {
			return errors.New("denied")
		}
		return err
	}
	if err := decide(mayRun + "file {"); err == nil || !strings.Contains(err.Error(), "umwelt.umw:2") {
		t.Errorf("with a broken policy: %v", err)
	}
	if err := decide(mayRun + "/* repaired */"); err != nil {
		t.Errorf("with a repaired policy: %v", err)
	}
}

func TestWhichFoldersAViewShows(t *testing.T) {
	t.Parallel()
	g, _ := open(t, "file#.env { visible: false; } dir#/drafts { editable: true; }",
		map[string]string{"only/.env": "", "deep/only/.env": "", "mixed/.env": "", "mixed/a": "", "drafts/.env": ""})
	view, err := g.View(t.Context(), false)
	if err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]bool{"/": true, "/only": false, "/deep": false, "/mixed": true, "/drafts": true} {
		if got := view.Shows(id, gate.Folder); got != want {
			t.Errorf("%s is shown: %t, want %t", id, got, want)
		}
	}
}

func TestAnAgentsTextCannotForgeALineOfAnApproval(t *testing.T) {
	t.Parallel()
	text := gate.Describe(broker.Approval{Argv: []string{"echo", "a\n  why        safe\x1b[2J"}, Accesses: []string{"write file#/a\nb"}})
	if lines := strings.Count(text, "\n"); lines != 3 || strings.Contains(text, "\x1b") {
		t.Errorf("the approval reads:\n%s", text)
	}
}
