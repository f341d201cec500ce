package suggest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/review/suggest"
)

type calls = []logged.Call

func TestRules(t *testing.T) {
	const tools = "tool { allow: true; }\n"
	for name, c := range map[string]struct {
		policy string
		calls  calls
		// rules are on one line each, and why is in the reason of a cause without one.
		rules []string
		why   string
	}{
		"a subcommand, not the program": {
			policy: "exec { allow: ask; }", calls: calls{bash("git status"), bash("git status -s"), bash("git log --oneline")},
			rules: []string{"exec#git { &:command(status), &:command(log) { allow: true; } }"},
		},
		"not its dangerous flags": {
			policy: "exec { allow: ask; }", calls: calls{bash("git tag"), bash("git tag -d v1")},
			rules: []string{"exec#git:command(tag):not(:flag(--delete), :flag(--force)) { allow: true; }"}, why: "destroy",
		},
		"not its further subcommands": {
			policy: "exec { allow: ask; }", calls: calls{boxed("git remote -v")}, rules: []string{`task.confined exec#git:args("remote -v") { allow: true; }`},
		},
		"one task of a runner": {
			policy: "exec { allow: ask; }", calls: calls{boxed("npm run test:unit")},
			rules: []string{`task.confined exec#npm:command(run "test:unit"):not(:flag(--force)) { allow: true; }`},
		},
		"an interpreter only in the sandbox": {
			policy: "exec { allow: ask; }", calls: calls{bash("python3 fix.py"), boxed("python3 fix.py"), bash("go test ./..."), bash("awk 1 README.md")},
			rules: []string{"task.confined exec#python3 { allow: true; }"}, why: "cannot see",
		},
		"the wider of two places": {
			policy: "exec { allow: ask; }", calls: calls{bash("ls"), boxed("ls")}, rules: []string{"exec#ls { allow: true; }"},
		},
		"no rule that spares no whole prompt": {policy: "exec { allow: ask; }", calls: calls{bash("ls && git push")}, why: "destroy"},
		"only the mode that asked": {
			policy: "exec { allow: true; } mode#review exec { allow: ask; }", calls: calls{with(bash("ls"), "review")},
			rules: []string{"mode#review exec#ls { allow: true; }"},
		},
		"a folder, not all files": {
			policy: "file { editable: ask; }", calls: calls{write("src/a.go"), write("src/b.go"), write("README.md")},
			rules: []string{`file[access="write"][path^="src/"] { editable: true; }`, `file[access="write"][path="README.md"] { editable: true; }`},
		},
		"a folder in which one file still asks": {
			policy: "file { editable: ask; } file[ext=md][name^=b] { editable: ask; }", calls: calls{write("docs/a.md"), write("docs/new.md"), write("docs/b.md")},
			rules: []string{`file[access="write"][path^="docs/"] { editable: true; }`}, why: "umwelt.umw:2",
		},
		"a host, only to fetch": {
			policy: "exec { allow: true; } network { allow: ask; }", calls: calls{fetch("https://go.dev/doc"), bash("curl -d x https://go.dev"), fetch("http://10.0.0.1/")},
			rules: []string{`network#go.dev[method="GET"][port="443"] { allow: true; }`}, why: "send data",
		},
		"a tool, with the class of its rule": {
			policy: "tool.remote { allow: ask; }", calls: calls{use("list_issues"), use("delete_issue")},
			rules: []string{"tool.remote#list_issues { allow: true; }"}, why: "destroy",
		},
		"a variable, but no secret": {
			policy: "exec { allow: true; } env { allow: ask; }", calls: calls{bash("echo $EDITOR"), bash("echo $GH_TOKEN")},
			rules: []string{"env#EDITOR { allow: true; }"}, why: "secret",
		},
		"an ask about just this":  {policy: "exec#ls { allow: ask; }", calls: calls{bash("ls")}, why: "umwelt.umw:2"},
		"an ask of a pack's":      {policy: `@layer a { exec#ls { allow: ask; reason: "slow"; } }`, calls: calls{bash("ls")}, why: "just this: slow"},
		"an important ask":        {policy: "exec { allow: ask !important; }", calls: calls{bash("ls")}, why: "no narrower rule"},
		"a change with a reason":  {policy: `file { editable: ask; reason: "audited"; }`, calls: calls{write("src/a.go")}, why: "on purpose: audited"},
		"a guard":                 {policy: "file { editable: true; }", calls: calls{write("umwelt.umw")}, why: "guards"},
		"what cannot be known":    {policy: "exec { allow: true; }", calls: calls{bash("$(date) run")}, why: "not known"},
		"a masked name":           {policy: "network { allow: ask; } exec { allow: ask; }", calls: calls{boxed("./REDACTED")}, why: "masked"},
		"leaving the sandbox":     {policy: "exec { allow: true; } exec#gh { unconfined: ask; }", calls: calls{boxed("gh pr view")}, why: "leaves the sandbox"},
		"a taint's ask":           {policy: "network { allow: true; } task.dirty network { allow: ask; }", calls: calls{with(fetch("https://go.dev"), "", "dirty")}, why: "taken in"},
		"a grant a taint revokes": {policy: "network { allow: ask; } task:not(.dirty) network#go.dev { allow: true; }", calls: calls{with(fetch("https://go.dev"), "", "dirty")}, why: "taken in"},
		"a denial around the ask": {
			policy: "exec { allow: false; } exec#git:not(:flag(--all)) { allow: ask; }", calls: calls{bash("git log --oneline")}, why: "denied now",
		},
		"an assertion": {
			policy: "exec { allow: ask; } @assert { exec#git:command(log) { allow: ask; } }", calls: calls{bash("git log --oneline"), bash("git status")},
			rules: []string{"exec#git:command(status) { allow: true; }"}, why: "assertion failed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report, _ := suggested(t, tree(t, tools+c.policy), c.calls, suggest.DefaultMost)
			var rules []string
			reasons := ""
			for _, cause := range report.Causes {
				if cause.Rule != "" {
					rules = append(rules, strings.Join(strings.Fields(cause.Rule), " "))
				}
				reasons += cause.Why + "\n"
			}
			if diff := cmp.Diff(c.rules, rules); diff != "" || !strings.Contains(reasons, c.why) {
				t.Errorf("rules (-want +got):\n%s\nwant %q among the reasons:\n%s", diff, c.why, reasons)
			}
		})
	}
}

// Counted singly, cat is the most frequent cause, but its prompts need a rule more each.
func TestChoosesTheRulesThatSpareTheMostTogether(t *testing.T) {
	var past calls
	for _, other := range []string{"sort", "uniq", "wc", "tac"} {
		past = append(past, bash("cat README.md | "+other))
	}
	past = append(past, bash("ls | head"), bash("ls | head"), bash("ls src | head"))
	report, text := suggested(t, tree(t, "tool { allow: true; } exec { allow: ask; }"), past, 2)
	if report.Prompts != 7 || report.Removed != 3 || !strings.Contains(text, "exec#ls") || !strings.Contains(text, "exec#head") {
		t.Errorf("%d of %d prompts are spared by:%s", report.Removed, report.Prompts, text)
	}
}

func TestSaysWhatElseARuleAllows(t *testing.T) {
	p := tree(t, `tool { allow: true; } file { visible: ask; reason: "private"; }`)
	_, text := suggested(t, p, calls{read("docs/a.md"), read("docs/b.md"), read("README.md")}, suggest.DefaultMost)
	for _, want := range []string{"spare 2 prompts", "such as /docs/c/d.md", "It also allows nothing else", "the ask at umwelt.umw:1 (private)"} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:%s", want, text)
		}
	}
}

func TestUnused(t *testing.T) {
	p := tree(t, `tool#Bash, tool#Write, tool#WebFetch { allow: true; }
exec#git:is(:command(status), :command(blame)) { allow: true; }
exec#gh { allow: true; unconfined: true; }
exec#docker { allow: true; unconfined: true; }
exec#rm { allow: ask; }
file { visible: ask; }
file:glob("/{src,docs}/") { visible: true; editable: true; }
file:glob("/db/") { editable: true; }
env#CI { allow: true; }`)
	past := calls{bash("git status; rm -f nothing"), boxed("gh pr view"), write("src/a.go")}
	idle, err := suggest.Unused(p, past, answers(t, p, past), replayer(t, p))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, g := range idle.Grants {
		got = append(got, fmt.Sprint(g.Source, " ", g.Rule))
	}
	want := []string{
		"umwelt.umw:1 tool#WebFetch { allow: true; }",
		"umwelt.umw:2 exec#git:command(blame) { allow: true; }",
		"umwelt.umw:4 exec#docker { allow: true; }",
		"umwelt.umw:4 exec#docker { unconfined: true; }",
		`umwelt.umw:8 file:glob("/db/") { editable: true; }`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
