package toolcall_test

import (
	"slices"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

func TestAWorktreesCopyIsJudgedAsItsOriginal(t *testing.T) {
	f := newFixture(t, testPolicy+`file:glob("/inbox/") { taints: untrusted; }`, nil, nil, toolcall.Options{})
	testkit.Write(t, f.Root(), map[string]string{
		".git/worktrees/a/gitdir": "../../../trees/a/.git\n", "trees/a/.git": "gitdir: ../../.git/worktrees/a\n",
		"trees/a/ci/run.yml": "", "trees/a/hr/pay.csv": "", "trees/a/inbox/mail": "",
		// The repository does not know this one.
		"trees/b/.git": "gitdir: ../../.git/worktrees/a\n",
	})
	for _, c := range []struct {
		tool, args string
		want       checker.Verdict
	}{
		{"Write", `{"file_path":"trees/a/src/a.go"}`, checker.Allow},
		{"Write", `{"file_path":"trees/a/ci/run.yml"}`, checker.Deny},
		{"Read", `{"file_path":"trees/a/ci/run.yml"}`, checker.Allow},
		{"Read", `{"file_path":"trees/a/hr/pay.csv"}`, checker.Deny},
		{"Bash", `{"command":"mkdir trees/a/ci/new"}`, checker.Deny},
		{"Bash", `{"command":"ls trees/a/hr"}`, checker.Deny},
		{"Bash", `{"command":"ls trees/a"}`, checker.Allow},
		{"Write", `{"file_path":"trees/b/ci/run.yml"}`, checker.Allow},
	} {
		if got := f.decide(t, c.tool, c.args).Decision; got.Verdict != c.want {
			t.Errorf("%s %s: got %+v, want %v", c.tool, c.args, got, c.want)
		}
	}
	// The sandbox and WASI ask about one access at a time.
	if d := f.Check(&checker.Request{Access: checker.Write, Type: "file", ID: "/trees/a/ci/run.yml"}); d.Verdict != checker.Deny {
		t.Errorf("Check: got %+v", d)
	}
	if d := f.CheckFolder(&checker.Request{Access: checker.Read, Type: "file", ID: "/trees/a/hr"}); d.Verdict != checker.Deny {
		t.Errorf("CheckFolder: got %+v", d)
	}
	read := f.decide(t, "Read", `{"file_path":"trees/a/inbox/mail"}`)
	if !slices.ContainsFunc(read.Accesses, func(a toolcall.Access) bool { return len(f.Table().Taints(&a.Request)) > 0 }) {
		t.Errorf("reading the copy leaves no taint: %+v", read.Accesses)
	}
}
