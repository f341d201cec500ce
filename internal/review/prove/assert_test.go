package prove_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/gen"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const smallWorld = `tools: [Bash, Edit]
modes: [build, review]
execs: [git]
entities: [{type: resource, id: memory}]
discover: [{matcher: filesystem, root: .}]
projections: [{type: network, match: "*.a.test"}]
`

func load(t *testing.T, policy string) *project.Project {
	t.Helper()
	return projecttest.Load(t, testkit.Tree(t, map[string]string{
		gen.WorldFile: smallWorld, gen.PolicyFile: policy, ".gitignore": ".env\n", "src/a.py": "",
	}))
}

const lead = "counter-example for `umwelt decide`: "

func TestAssertions(t *testing.T) {
	for _, tc := range []struct{ name, policy, assert, want string }{
		{"holds", `file { editable: true; } file:glob("/.github/") { editable: false; }`, `file:glob("/.github/") { editable: false; }`, ""},
		{"a mode breaks it", `mode#build file:glob("*.yml") { editable: true; }`, `file:glob("/.github/") { editable: false; }`,
			`{"mode":"build","entity":"file#/.github/new.yml","property":"editable"}`},
		{"a context narrows it", `mode#build file { editable: true; }`, `mode#review file { editable: false; }`, ""},
		{"the nameless mode counts", `mode:not(#build, #review) file { editable: true; }`, `file { editable: false; }`, `{"entity":"file#/src/a.py","property":"editable"}`},
		{"ask is not false", `file#/src/a.py { editable: ask; }`, `file { editable: false; }`, `{"entity":"file#/src/a.py","property":"editable"}`},
		{"true skips guarded files", `file { editable: true; }`, `file { editable: true; }`, ""},
		{"only deleting", `file[access=delete] { editable: true; }`, `file#/src/a.py { editable: false; }`, `{"access":"delete","entity":"file#/src/a.py","property":"editable"}`},
		{"hidden from reads", `file { editable: true; } file[access=read] { visible: false; }`, `file#/src/a.py { editable: true; }`, `{"entity":"file#/src/a.py","property":"editable"}`},
		{"a command", `exec#git { allow: true; } exec#git:command(push):flag(-f) { allow: false; }`, `exec#git:command(push):flag(-f, --tags) { allow: false; }`,
			`{"entity":"exec#git","property":"allow","command":{"operands":["push"],"flags":["--tags"]}}`},
		{"a host", `network[method=POST] { allow: true; }`, `network { allow: false; }`, `{"entity":"network#www.a.test","property":"allow","method":"POST"}`},
		{"a cap in other units", `resource#memory { limit: 1024MB; wall-time: 60s; }`, `resource#memory { wall-time: 1m; }`, ""},
		{"a cap is missing", `mode#build resource { limit: 1GB; }`, `resource#memory { limit: 1GB; }`, `{"entity":"resource#memory","property":"limit"}`},
		{"a list", `network { taints: web; } mode#build network { taints: dirty; }`, `network { taints: web; }`, `{"mode":"build","entity":"network#www.a.test","property":"taints"}`},
		{"a fact", `file { language: text; } file[ext=py] { language: python; }`, `file:glob("/src/*.py") { language: python; }`, ""},
		{"an amount", `tool { allow: true; } tool[arg-n>100] { allow: ask; }`, `tool#Edit[arg-n>=100.5] { allow: ask; }`, ""},
		{"the amount itself", `tool { allow: true; } tool[arg-n>100] { allow: ask; }`, `tool#Edit[arg-n>=100] { allow: ask; }`,
			`{"args":{"n":100},"entity":"tool#Edit","property":"allow"}`},
		{"a budget", `tool { max-sum: n 5/d; max-sum: m 1; counted-per: all; }`, `tool { max-sum: n 5.0/24h; counted-per: all; }`, ""},
		{"a budget for each task", `tool { max-sum: n 5/d; }`, `tool#Edit { max-sum: n 5/d; counted-per: all; }`, `{"entity":"tool#Edit","property":"max-sum"}`},
		{"a file of the task's own", `file:own { editable: true; }`, `file#/src/a.py { editable: false; }`, `{"entity":"file#/src/a.py","property":"editable","own":true}`},
		{"nothing matches", ``, `network#b.test { allow: true; }`, prove.Vacuous},
		{"one member matches nothing", ``, `exec#git, exec#gti { allow: false; }`, prove.Vacuous},
		{"ignored by git", ``, `file#/.env { visible: false; }`, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var got []string
			for _, d := range prove.Assertions(load(t, tc.policy+"\n@assert { "+tc.assert+" }")) {
				if got = append(got, d.ID); d.ID == "" {
					got[len(got)-1] = strings.TrimPrefix(d.Help, lead)
				}
			}
			if diff := cmp.Diff(tc.want, strings.Join(got, "\n")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// The selector is also written as a rule for a marker, which the table then
// finds wherever the selector matches.
func TestAssertionsAgreeWithBruteForce(t *testing.T) {
	held, failed := 0, 0
	for seed := range uint64(250) {
		g := gen.New(seed)
		entityType := g.Types[g.IntN(len(g.Types))]
		g.Types = []string{entityType}
		selector, d := g.Selector(entityType), g.Declaration(entityType)
		files := g.Project(1 + g.IntN(6))
		files[gen.PolicyFile] += fmt.Sprintf("%s { --marked: yes; }\n@assert { %[1]s { %s: %s; } }\n", selector, d.Property, d.Value)
		if g.IntN(2) == 0 {
			files[gen.PolicyFile] += fmt.Sprintf("%s { %s: %s !important; }\n", selector, d.Property, d.Value)
		}
		p := projecttest.Load(t, testkit.Tree(t, files))
		want := p.Sheet.Asserts[0].Declarations[0].Value.Text
		if diags := prove.Assertions(p); diags.HasErrors() {
			failed++
			q, err := query.Parse([]byte(strings.TrimPrefix(diags[0].Help, lead)))
			if err != nil {
				t.Fatalf("seed %d: %s: %v", seed, diags[0].Message, err)
			}
			judge, _ := toolcall.New(p.Table, p.World.Root, toolcall.Options{})
			if got, _ := prove.Said(q.Answer(judge)); got == want {
				t.Errorf("seed %d: %s is no counter-example", seed, diags[0].Help)
			}
			continue
		}
		held++
		for range 600 {
			req := g.Request()
			if entityType == "file" && ((d.Property == "visible" && req.Access != checker.Read) || (d.Property == "editable" && req.Access == checker.Read)) {
				continue
			}
			if _, marked := p.Table.Value(req, "--marked"); !marked || (want == "true" && guarded(p, req)) {
				continue
			}
			if got, _ := p.Table.Value(req, d.Property); got.Text != want && (d.Property != "editable" || want != "false" || p.Table.Check(req).Verdict != checker.Deny) {
				t.Fatalf("seed %d: proved, but %s is %q for %+v\n%s", seed, d.Property, got.Text, req, files[gen.PolicyFile])
			}
		}
	}
	if held < 40 || failed < 40 {
		t.Errorf("%d held and %d failed, so one outcome is hardly tested", held, failed)
	}
}

func guarded(p *project.Project, req *checker.Request) bool {
	return req.Type == "file" && slices.ContainsFunc(p.Program.Rules, func(r *compile.Rule) bool {
		return r.Cause == checker.Guard && r.Shape.IDs.Matches(req.ID)
	})
}
