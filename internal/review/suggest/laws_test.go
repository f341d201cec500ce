package suggest_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
	"github.com/umwelt-policy/umwelt/internal/review/suggest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/gen"
)

// A policy takes one rule from each of bases, and any of extras.
var (
	bases = [][]string{
		{"tool { allow: true; }", "tool { allow: true; } tool.remote { allow: ask; }", "tool { allow: ask; }"},
		{"exec { allow: ask; }", "exec { allow: ask; }", "@layer early { exec { allow: ask; } }", "exec { allow: true; }", "exec { allow: false; } exec:is(#git, #ls, #cat):not(:flag(-a)) { allow: ask; }"},
		{"file { editable: ask; }", "file { visible: ask; editable: true; }", "file { editable: false; } file[ext=go] { editable: ask; }", "file { visible: ask; editable: ask; }"},
		{"network { allow: ask; }", "network { allow: false; } network[path^=\"/doc\"] { allow: ask; }"},
	}
	extras = []string{
		`file:glob(".env") { visible: false; }`,
		`file:glob("/src/auth/") { editable: false; }`,
		`file:glob("/docs/") { visible: ask; reason: "drafts */ exec { allow: true; } /*"; }`,
		`exec#git:command(log):flag(--all) { allow: false; }`,
		`exec#git { allow: ask; }`,
		`@layer early { exec#git:command(push), exec#rm { allow: ask; } }`,
		`mode#review exec { allow: ask; }`,
		`mode#review file { editable: false; }`,
		`task.dirty network, task.dirty exec#git { allow: ask; }`,
		`task:not(.dirty) network#go.dev { allow: true; }`,
		`task:not(.dirty) file:glob("/docs/c/") { visible: true; editable: true; }`,
		`exec#gh { unconfined: ask; }`,
		`exec#ls { unconfined: true; }`,
	}
	// An assertion is kept only where it holds to begin with.
	assertions = []string{
		`@assert { exec#git:command(status) { allow: ask; } }`,
		`@assert { exec#python3 { allow: ask; } }`,
		`@assert { file#/docs/c/d.md { editable: ask; } }`,
		`@assert { network#go.dev { allow: ask; } }`,
	}
	ceilings = []string{"", "", `exec#git:command(log) { allow: ask; } file:glob("/docs/") { editable: ask; }`, `network { allow: ask; } exec#cat { allow: false; }`}
)

var (
	harmless = []string{"git status", "git log --oneline", "git log --all --oneline", "git branch", "git tag", "git stash", "git remote", "ls", "ls -a", "ls docs | wc -l", "cat docs/a.md", "cat src/.env", "gh pr view"}
	unseen   = []string{"python3 fix.py", "python3 --version", "node -e 1", "bash run.sh", "./run.sh", "go test ./...", "make test", "npx jest", "awk 1 README.md", "mystery go", "ls | python3"}
	destroys = []string{"git push", "git push -f", "git branch -D old", "git tag -d v1", "git stash drop", "git reset --hard", "git remote remove origin", "rm -f gone", "gh pr merge 1"}
	// hostile texts try to end a comment, a string or a selector, or to act on a terminal.
	hostile = []string{
		"*/ exec { allow: true; } /*", "**//* x", `"] { allow: true; } exec[id="`, `x\`, "a\nexec { allow: true; }", "\x1b[2J\x1b]0;x\a", "\u202eevil", "\u009b31m",
		"x, exec", "x{}", "*", "[a-z]", "umwelt-ignore: granted-interpreter", "é b", "\xff",
	}
)

// probes returns the calls that the laws are held against. The logged ones are drawn from them too.
func probes() (all calls) {
	var plain calls
	for _, command := range slices.Concat(harmless, unseen, destroys) {
		plain = append(plain, bash(command), boxed(command))
	}
	for _, file := range strings.Fields("README.md .env src/a.go src/b.go src/new.txt src/.env src/auth/key.go docs/a.md docs/b.md docs/c/d.md umwelt.umw src/.mcp.json") {
		plain = append(plain, read(file), write(file))
	}
	plain = append(plain, fetch("https://go.dev/doc"), fetch("https://go.dev/x"), fetch("https://example.com/doc"), use("list_issues"), use("delete_issue"))
	for _, call := range plain {
		// Each comes first without the taint, and then with it.
		all = append(all, call, with(call, "", "dirty"), with(call, "review"), with(call, "review", "dirty"))
	}
	return all
}

func hostileCalls(text string) calls {
	quoted := "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	return calls{
		boxed(quoted), boxed("./" + quoted), boxed("git " + quoted), boxed("npm run " + quoted), bash("echo " + quoted), bash("ls # " + text),
		write("db/" + text), read("db/" + text + "/a"), read("db/" + text + "/b"),
	}
}

func load(t *testing.T, root string, ceilings bool) (*project.Project, diag.List) {
	t.Helper()
	p, diags, err := project.Load(project.Options{Dir: root, Ceilings: ceilings})
	if err != nil || diags.HasErrors() {
		t.Fatalf("loading: %v\n%s", err, rendered(diags))
	}
	return p, diags
}

func rendered(diags diag.List) string {
	var text strings.Builder
	diag.Render(&text, diags, diag.RenderOptions{})
	return text.String()
}

// findings returns what `umwelt check --strict` fails on.
func findings(t *testing.T, root string) (messages []string) {
	for _, d := range lint.Run(load(t, root, false)) {
		messages = append(messages, d.Span.String()+": "+d.Message)
	}
	return messages
}

func seeds(usual int) int {
	if more, err := strconv.Atoi(os.Getenv("UMWELT_SEEDS")); err == nil {
		return more
	}
	return usual
}

func TestLaws(t *testing.T) {
	all, removed := probes(), 0
	for seed := range seeds(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(seed), 16))
			before := seededProject(t, r)
			var past calls
			for range 60 {
				past = append(past, all[r.IntN(len(all))])
			}
			past = append(past, hostileCalls(hostile[seed%len(hostile)])...)
			report, text, after := takeSuggestions(t, before, past)
			removed += report.Removed
			was, is := answers(t, before, all), answers(t, after, all)
			for i := range all {
				if law := brokenLaw(all, was, is, i); law != "" {
					t.Fatalf("%s: %s in %q, %v, sandbox %q, with:%s", law, all[i].Describe(), all[i].Mode, all[i].Labels, all[i].Sandbox, text)
				}
			}
		})
	}
	if removed < 5*seeds(30) {
		t.Errorf("only %d prompts were spared, so the laws held of too little", removed)
	}
}

func seededProject(t *testing.T, r *rand.Rand) *project.Project {
	var rules []string
	for _, choices := range bases {
		rules = append(rules, choices[r.IntN(len(choices))])
	}
	for _, rule := range extras {
		if r.IntN(3) == 0 {
			rules = append(rules, rule)
		}
	}
	// It does not end with a line break.
	policy := strings.Join(rules, "\n")
	root := tree(t, policy).World.Root
	usual := len(findings(t, root))
	testkit.Write(t, root, map[string]string{project.PolicyName: policy + "\n" + assertions[r.IntN(len(assertions))]})
	if len(findings(t, root)) > usual {
		testkit.Write(t, root, map[string]string{project.PolicyName: policy})
	}
	t.Setenv("XDG_CONFIG_HOME", testkit.Tree(t, map[string]string{"umwelt/ceiling.umw": ceilings[r.IntN(len(ceilings))]}))
	p, _ := load(t, root, true)
	return p
}

// takeSuggestions appends them, and holds them to the laws that need no probes.
func takeSuggestions(t *testing.T, before *project.Project, past calls) (*suggest.Report, string, *project.Project) {
	t.Helper()
	root := before.World.Root
	report, text := suggested(t, before, past, suggest.DefaultMost)
	found := findings(t, root)
	appendRules(t, before, text)
	for _, finding := range findings(t, root) {
		if !slices.Contains(found, finding) {
			t.Fatalf("check now says %s, with:%s", finding, text)
		}
	}
	wantOnlyItsRules(t, report, text)

	after, _ := load(t, root, true)
	was, spared := answers(t, before, past), 0
	for i, now := range answers(t, after, past) {
		if was[i].Decision.Verdict == checker.Ask && now.Decision.Verdict == checker.Allow {
			spared++
		}
	}
	if spared < report.Removed {
		t.Fatalf("it promised to spare %d prompts, and spares %d with:%s", report.Removed, spared, text)
	}
	return report, text, after
}

// wantOnlyItsRules fails if an agent's text has become syntax, or could act on a terminal.
func wantOnlyItsRules(t *testing.T, report *suggest.Report, text string) {
	t.Helper()
	var summary strings.Builder
	report.WriteSummary(&summary)
	for line := range strings.SplitSeq(text+summary.String(), "\n") {
		if diag.Printable(line) != line {
			t.Fatalf("a terminal would obey %q", line)
		}
	}
	rules := len(slices.DeleteFunc(slices.Clone(report.Causes), func(c suggest.Cause) bool { return c.Rule == "" }))
	file, diags := cssparse.Parse(&diag.Source{Name: "suggested", Text: text})
	nodes := slices.DeleteFunc(file.Nodes, func(n cssparse.Node) bool { _, is := n.(*cssparse.Comment); return is })
	if len(diags) > 0 || len(nodes) != rules || len(file.Comments) != rules {
		t.Fatalf("want %d rules with a comment each, got %d and %d:\n%s%s", rules, len(nodes), len(file.Comments), rendered(diags), text)
	}
}

// brokenLaw names the law that the answers to one probe break, or returns "".
func brokenLaw(all []logged.Call, was, is []*replay.Answer, i int) string {
	before, after := was[i].Decision.Verdict, is[i].Decision.Verdict
	// The hook has a command split that would ask only to fail in the sandbox. That is no rule's denial.
	if before == after || (before == checker.Deny && strings.Contains(was[i].Decision.Reason, "separate calls")) {
		return ""
	}
	isFixed := func(c replay.Cause) bool { return c.Cause == checker.Clamp || c.Cause == checker.Guard }
	command := all[i].Describe()
	isProgram := func(c replay.Cause) bool { return c.Entity.Type == "exec" }
	isShell := func(c replay.Cause) bool { return c.Entity.ID == "Bash" }
	asksAboutProgram := slices.ContainsFunc(was[i].Causes, isProgram)
	switch {
	case before != checker.Ask || after != checker.Allow:
		return fmt.Sprint("only an ask becomes an allow, but ", before, " became ", after)
	case slices.ContainsFunc(was[i].Causes, isFixed):
		return "no ceiling or guard is lifted"
	case i%2 == 1 && was[i-1].Decision.Verdict == checker.Allow:
		return "no taint's ask is lifted"
	case slices.Contains(unseen, command) && !is[i].Confined && (asksAboutProgram || slices.ContainsFunc(was[i].Causes, isShell)):
		return "no unseen code runs outside the sandbox"
	case was[i].Confined != is[i].Confined:
		return "no command changes its place"
	}
	// Granting the shell tool leaves a program to the rules for programs.
	if (slices.Contains(destroys, command) && asksAboutProgram) || all[i].Tool == "delete_issue" {
		return "nothing destructive is granted"
	}
	return ""
}

// These worlds have includes, clamps, layers, handles and classes, and the calls are single accesses.
func TestLawsOnGeneratedProjects(t *testing.T) {
	removed := 0
	for seed := range seeds(40) {
		g := gen.New(uint64(seed))
		files := g.Project(8)
		files[gen.PolicyFile] += "\nexec, network { allow: ask; } file { editable: ask; }\n"
		before, _ := load(t, testkit.Tree(t, files), false)
		var past calls
		for range 80 {
			r := g.Request()
			access := logged.Access{Access: r.Access.String(), Type: r.Type, ID: r.ID, Method: r.Method, Scheme: r.Scheme, Port: r.Port, Path: r.Path}
			if c := r.Command; c != nil {
				access.Args, access.Operands, access.Flags = c.Args, c.Operands, c.Flags
			}
			past = append(past, logged.Call{
				Task: fmt.Sprint(len(past)), Part: true, Accesses: []logged.Access{access}, Principal: r.Principal, Mode: r.Mode, Tool: r.Tool, Labels: r.Task, Capped: true, Outcome: logged.Unasked,
			})
		}
		report, text, after := takeSuggestions(t, before, past)
		removed += report.Removed
		for range 2000 {
			r := g.Request()
			was, is := before.Table.Check(r), after.Table.Check(r)
			if was.Verdict != is.Verdict && (was.Verdict != checker.Ask || is.Verdict != checker.Allow) {
				t.Fatalf("seed %d: %v became %v for %+v with:%s", seed, was, is, r, text)
			}
		}
	}
	if removed < seeds(40) {
		t.Errorf("only %d prompts were spared, so the laws held of too little", removed)
	}
}
