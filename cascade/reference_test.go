package cascade_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestTheReferenceMeetsTheContract(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(testkit.Repo(), "testdata", "cases", "cascade.json"))
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name    string
		Files   map[string]string
		Queries []struct {
			Ask  query.Query
			Want map[string]json.RawMessage
		}
	}
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		if len(c.Queries) == 0 {
			continue
		}
		p := projecttest.Load(t, testkit.Tree(t, c.Files))
		for _, q := range c.Queries {
			req, err := q.Ask.Request()
			if err != nil {
				t.Fatal(err)
			}
			got, want := verdictOf(t, p, req).String(), q.Want["decision"]
			if q.Ask.Property != "" {
				resolved, err := reference(p).Resolve(req, p.Sheet.Property(q.Ask.Property))
				if err != nil {
					t.Fatal(err)
				}
				got, want = resolved.Value.Text, q.Want["value"]
			}
			if !strings.Contains(string(want), `"`+got+`"`) {
				t.Errorf("%s: %+v: got %s, want %s", c.Name, q.Ask, got, want)
			}
		}
	}
}

// verdictOf returns the reference's verdict, which must be the table's too.
func verdictOf(t *testing.T, p *project.Project, req *checker.Request) checker.Verdict {
	t.Helper()
	x, err := reference(p).Explain(req)
	if err != nil {
		t.Fatal(err)
	}
	if got := p.Table.Check(req); got.Verdict != x.Verdict {
		t.Errorf("%s: the table says %+v, the reference %v", show(req), got, x.Verdict)
	}
	return x.Verdict
}

// These are what generated projects do not reach.
func TestTheReferenceOnRareRequests(t *testing.T) {
	root := testkit.Tree(t, map[string]string{
		"base.world.yml": `
discover: [{matcher: filesystem, root: .}]
tools: [Bash]
fixed:
  'file:glob("/pkg/locked/")': {editable: false}
  'file:glob("/other/")': {editable: false}
  'file[path*="pkg/half"]': {editable: ask}`,
		"pkg/umwelt.world.yml": "include: [../base.world.yml]\n",
		"pkg/umwelt.umw": `file { editable: true; }
			file:glob("/keys/"):not(#README) { visible: false; }
			file#/never { max-calls: 0; }
			tool:not([arg-x]) file#/arg { editable: false; }
			file#/each { ask-above: 0; }`,
	})
	p := projecttest.Load(t, filepath.Join(root, "pkg"))
	write := func(id string) checker.Request { return checker.Request{Access: checker.Write, Type: "file", ID: id} }
	with := func(req checker.Request, change func(*checker.Request)) checker.Request {
		change(&req)
		return req
	}
	anyCase := func(r *checker.Request) { r.IgnoreCase = true }
	for want, requests := range [...][]checker.Request{
		checker.Deny: {
			write("/locked/a"), write("/never"), write("/a/../b"), write("a"), write("/"), write("/\xff"),
			with(write("/KEYS/a"), anyCase), with(write("/KEYS/README"), anyCase),
			with(write("/a"), func(r *checker.Request) { r.Access = checker.Run }),
			with(write("/a"), func(r *checker.Request) { r.Tool = "Bash" }),
			with(write("/a"), func(r *checker.Request) { r.Other = []checker.Ref{{Type: "tool", ID: "Bash"}} }),
		},
		checker.Ask: {write("/half"), write("/each"), write("/deep/.mcp.json"), with(write("/UMWELT.UMW"), anyCase)},
		checker.Allow: {
			write("/other/a"), write("/pkg/locked/a"), write("/KEYS/a"), with(write("/keys/README"), anyCase),
			with(write("/a"), func(r *checker.Request) { r.Tool, r.Admitted = "Bash", true }),
			with(write("/arg"), func(r *checker.Request) { r.Args = []checker.Arg{{Name: "x", Unknown: true}} }),
		},
	} {
		for _, req := range requests {
			if got := verdictOf(t, p, &req); got != checker.Verdict(want) {
				t.Errorf("%s: got %v, want %v", show(&req), got, checker.Verdict(want))
			}
		}
	}
	if _, err := reference(p).Explain(&checker.Request{Access: checker.Read, Type: "file", ID: "/a", Open: true}); err == nil {
		t.Error("an open id was judged")
	}
}

func TestALinkInASnapshotGivesNothingThatItsTargetLacks(t *testing.T) {
	p := projecttest.FromText(t, "entities: [{type: file, id: /link}, {type: file, id: /secret}]", "file#/secret { visible: false; }")
	link, _ := p.World.Entity("file", "/link")
	link.Link = "/secret"
	if _, err := p.Compile(); err != nil {
		t.Fatal(err)
	}
	if got := verdictOf(t, p, &checker.Request{Access: checker.Read, Type: "file", ID: "/link"}); got != checker.Deny {
		t.Errorf("got %v", got)
	}
}

func TestUnmatched(t *testing.T) {
	root := testkit.Tree(t, map[string]string{
		".gitignore": "/built\n", "built": "", "src/auth.py": "", "src/gen/x.go": "", "docs/Guide.md": "", "secrets/k": "", "umwelt.umw": "",
		"base.world.yml": "tools: [Gone, Edit, mail]\nfixed: {'tool#Gone': {allow: false}}\n",
		"umwelt.world.yml": `
modes: [review]
execs: [/opt/bin/rm]
entities:
  - {type: tool, id: mail, classes: [risky], attributes: {vendor: acme}, args: {to: send recipient}}
  - {type: exec, id: git, classes: [safe]}
discover: [{matcher: filesystem, root: .}]
projections: [{type: network, match: "*.a.test"}]`,
	})
	if err := os.Symlink("secrets", filepath.Join(root, "alias")); err != nil {
		t.Fatal(err)
	}
	w := projecttest.Load(t, root).World
	for _, c := range [][2]string{
		{`mode#review tool#mail.risky[vendor=acme][arg-to=x], tool.shell, exec#git, network#x.a.test, network:glob("*.test") { allow: true; }`},
		{`file#auth.py, file#/src/auth.py, dir#gen, dir#/src > file, dir#/, file:glob("*.go"), file:glob("/src/*.rs"), file[access=write] { editable: true; }`},
		{`file:glob("*.pem"), file:glob("/vault/"), file#/built, file#built, file[name^=".env"] { visible: false; }`},
		{`file:not(:glob("*.pem")) { editable: true; } exec#rm, network:glob("*.evil") { allow: false; }`},
		{`network { taints: dirty; } task.dirty network { allow: false; }`},
		{`tool#mial { allow: false; }`, `did you mean "mail"?`},
		{`mode:not(#revoew) tool { allow: false; }`, `did you mean "review"?`},
		{`mode#a { tool, exec { allow: false; } }`, `there is no mode "a"`},
		{`@assert { tool.riski { allow: false; } }`, `did you mean "risky"?`},
		{`task.dirty network { allow: false; }`, `nothing gives a task`},
		{`network#b.test { allow: true; }`, `there is no network`},
		{`network:glob("*.b.org") { allow: true; }`, `cannot add one`},
		{`exec#git.safe { allow: true; }`, `exec.safe#git`},
		{`tool[vendor=acne] { allow: false; }`, `did you mean "acme"?`},
		{`tool#mail[arg-too=x] { allow: false; }`, `did you mean "arg-to"?`},
		{`file#/scr/auth.py { visible: false; }`, `did you mean "/src/auth.py"?`},
		{`file[id="` + root + `/src/auth.py"] { visible: false; }`, `did you mean "/src/auth.py"?`},
		{`file#atuh.py { visible: false; }`, `did you mean "auth.py"?`},
		{`dir#/secert { visible: false; }`, `there is no folder`},
		{`dir#/src/auth.py { visible: false; }`, `is a file`},
		{`file:glob("/secret/") { visible: false; }`, `did you mean "/secrets"?`},
		{`file[path^="SRC/"] { visible: false; }`, `did you mean "/src"?`},
		{`file:glob("/alias/") { visible: false; }`, `symbolic link`},
		{`file:glob("*.rs") { editable: true; }`, `no file in the world matches`},
		{`file#/built { editable: true; }`, `.gitignore:1 ignores it`},
	} {
		diags := mustLoad(t, w, c[0]).Unmatched()
		if got := rendered(diags); len(diags) != min(len(c[1]), 1) || !strings.Contains(got, c[1]) {
			t.Errorf("%s: want %q, got\n%s", c[0], c[1], got)
		}
	}

	// These stop every command, so Load itself must find them.
	for selector, want := range map[string]string{
		`file#gen`: "/src/gen is a folder", `file:glob("gen")`: "/src/gen is a folder", `file:glob("**/gen")`: "/src/gen is a folder",
		`file#guide.md`: `did you mean "Guide.md"?`, `dir#GEN > file`: `did you mean "gen"?`,
	} {
		sheet, diags := loadText(w, selector+" { visible: false; }")
		if got := rendered(append(diags, sheet.Unmatched()...)); !diags.HasErrors() || strings.Count(got, "help:") != 1 || !strings.Contains(got, want) {
			t.Errorf("%s: want one error with %s, got\n%s", selector, want, got)
		}
	}

	testkit.Write(t, root, map[string]string{"umwelt.world.yml": "include: [base.world.yml]\ntools: [Edit]\nfixed: {'tool#Edti': {allow: false}}\n"})
	if diags := projecttest.Load(t, root).Sheet.Unmatched(); len(diags) != 1 || !strings.Contains(diags[0].Message, "Edti") {
		t.Errorf("want a warning for the world's own clamp only, got\n%s", rendered(diags))
	}
}

func TestFaultsThatInvolveTheWorld(t *testing.T) {
	for _, c := range [][3]string{
		{"entities: [{type: pipline, id: a}]", "@entity pipeline { }", `umwelt.world.yml:1:19:`},
		{"entities: [{type: tool, id: a, attributes: {access: open}}]", "tool[access=open] { allow: true; }", ""},
		{"tools: [a,\u00a0b]", "", "no-break space"},
		{"tools:\u00a0[a]", "", "no-break space"},
		{"entities:\n  - type:\u00a0tool\n    id: a", "", "no-break space"},
		{"entities: [{type: pipline, id: a}]", "@entity pipeline { }", `did you mean "pipeline"?`},
		{"fixed:\n  'tool:hover': {allow: false}", "", `umwelt.world.yml:2:8: error: unknown pseudo-class`},
		{"fixed: {tool: {alow: false}}", "", `did you mean "allow"?`},
		{"fixed: {tool: {allow: false !important}}", "", `unexpected "!"`},
		{"fixed: {file: {language: go}}", "", `is a fact`},
		{"entities: [{type: resource, id: a}]\nfixed: {resource: {limit: 1GB}}", "resource#a { limit: 5s; }", `cannot be compared`},
		{"projections: [{type: resource, match: '*'}]", "resource { limit: 1GB; } resource#a { limit: 5; }", `cannot be compared`},
		{"entities: [{type: resource, id: a}]", "resource#a { limit: 2GB; limit: 1GB; } resource { limit: 60s; }", `cannot be compared`},
		{"entities: [{type: resource, id: a}]\nfixed: {resource: {limit: 90s}}", "resource#a { limit: 1B; } resource { limit: 1m; }", `cannot be compared`},
		{"projections: [{type: resource, match: '*'}]", "resource[id^=a] { limit: 1GB; } resource[id$=b] { limit: 5; }", `resource#ab is both`},
		{"projections: [{type: resource, match: '*'}]", "resource[id^=a] { limit: 1GB; } resource[id^=b] { limit: 5; }", ""},
		{"entities: [{type: resource, id: a}, {type: resource, id: b}]", "resource#a { limit: 1GB; } resource#b { limit: 5; }", ""},
		{"tools: [a]", "role { available: false; }", `principal[role=`},
		{"tools: [a]", "@entity role { context: true; } role tool { allow: true; }", ""},
	} {
		_, diags, err := project.Load(project.Options{Dir: testkit.Tree(t, map[string]string{project.WorldName: c[0], project.PolicyName: c[1]})})
		if got := rendered(diags); err != nil || diags.HasErrors() != (c[2] != "") || !strings.Contains(got, c[2]) {
			t.Errorf("%s and %s: want %q, got %v\n%s", c[0], c[1], c[2], err, got)
		}
	}
}

func TestFactsFollowImportanceLayerSpecificityAndOrder(t *testing.T) {
	for _, policy := range []string{
		`tool { --x: won !important; } @layer a { tool#a { --x: lost; } }`,
		`tool#a { --x: lost; } @layer a { tool { --x: won; } }`,
		`tool#a { --x: won; } tool[id=a][id] { --x: lost; }`,
		`tool { --x: lost; } tool { --x: won; }`,
		`tool { & { --x: lost; } --x: won; }`,
	} {
		p, req := projecttest.FromText(t, "tools: [a]", policy), &checker.Request{Type: "tool", ID: "a"}
		resolved, err := reference(p).Resolve(req, p.Sheet.Property("--x"))
		if value, _ := p.Table.Value(req, "--x"); err != nil || !slices.Equal([]string{value.Text, resolved.Value.Text}, []string{"won", "won"}) {
			t.Errorf("%s: the table gives %s, the reference %s", policy, value.Text, resolved.Value.Text)
		}
	}
}

func TestValuesThatHaveNoStricterOne(t *testing.T) {
	const integer = `@property n { entity: resource; syntax: "<integer>"; }`
	for _, c := range [][4]string{
		{"", `resource#a { limit: 2GB; limit: 1GB; }`, "limit", "1GB"},
		{"fixed: {resource: {limit: 90s}}", `resource { limit: 1m; }`, "limit", "1m"},
		{"", integer + integer + `resource#a { n: 10; } resource { n: 3; }`, "n", "10"},
		{"", `resource[id^=""] { limit: 1; } resource:not([id*=""]) { limit: 2; }`, "limit", "2"},
	} {
		p, req := projecttest.FromText(t, "entities: [{type: resource, id: a}]\n"+c[0], c[1]), &checker.Request{Type: "resource", ID: "a"}
		resolved, err := reference(p).Resolve(req, p.Sheet.Property(c[2]))
		if value, _ := p.Table.Value(req, c[2]); err != nil || value.Text != c[3] || resolved.Value.Text != c[3] {
			t.Errorf("%s: the table gives %s, the reference %v, want %s", c[1], value.Text, resolved.Value, c[3])
		}
	}
}
