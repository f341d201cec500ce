package lint_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const usualWorld = `principals: [ana, root]
execs: [git, go, python3.12, bash, rm]
hosts: [example.com, api.github.com]
entities:
  - {type: mode, id: build}
  - {type: mode, id: review, classes: [read-only]}
  - {type: tool, id: Read}
  - {type: tool, id: Edit, classes: [risky]}
  - {type: tool, id: Bash, classes: [risky, trusted]}
  - {type: exec, id: curl, classes: [net], attributes: {vendor: acme}}
discover:
  - {matcher: filesystem, root: .}
  - {matcher: filesystem, root: docs/, classes: [prose]}
projections:
  - {type: network, match: "*.example.com"}
  - {type: recipient, match: "*"}
`

type files = map[string]string

func load(t testing.TB, tree files) diag.List {
	t.Helper()
	all := files{project.WorldName: usualWorld, project.PolicyName: "", "src/a.py": "", "src/gen/b.py": "", "src/.envrc": "", "docs/a.md": ""}
	maps.Copy(all, tree)
	p, diags, err := project.Load(project.Options{Dir: testkit.Tree(t, all)})
	if err != nil {
		t.Fatal(err)
	}
	return lint.Run(p, diags)
}

func render(diags diag.List) string {
	var text strings.Builder
	diag.Render(&text, diags, diag.RenderOptions{})
	return text.String()
}

// expect compares findings, written as "id:line", and looks for some text in them.
func expect(t *testing.T, diags diag.List, want string, says ...string) {
	t.Helper()
	var got []string
	for _, d := range diags {
		id := d.ID
		if d.Severity == diag.Error {
			id = "error"
		}
		got = append(got, fmt.Sprintf("%s:%d", id, d.Span.Line()))
	}
	text := render(diags)
	if diff := cmp.Diff(want, strings.Join(got, " ")); diff != "" {
		t.Errorf("findings (-want +got):\n%s\n%s", diff, text)
	}
	for _, phrase := range says {
		if !strings.Contains(text, phrase) {
			t.Errorf("missing %s in:\n%s", phrase, text)
		}
	}
}

// In these policies " | " ends a line.
func policy(text string) files {
	return files{project.PolicyName: strings.ReplaceAll(text, " | ", "\n")}
}

func TestIdiomsGiveNoWarning(t *testing.T) {
	for _, text := range []string{
		`file:glob("/src/") { editable: false; } | file:glob("/src/gen/") { editable: true; }`,
		`file { editable: false; } | dir#/src { editable: true; } | dir#/src/gen { editable: false; } | file#/src/gen/b.py { editable: true; }`,
		`file { visible: true; editable: false; }`,
		`file { visible: false; } | dir#/src { visible: true; }`,
		`dir#/src { visible: true; editable: true; }`,
		`file { editable: true; } | mode#review file { editable: false; }`,
		`dir#/src { editable: true; } | mode:not(#build) file { editable: false; }`,
		`file:glob(".env*") { visible: false; } | file#.envrc { visible: true; editable: true; }`,
		`tool.risky { allow: ask; } | tool#Edit.risky { allow: true; }`,
		`tool { allow: true; } | tool#Bash { allow: ask; }`,
		`tool#Bash { allow: false; }`,
		`exec { allow: ask; } | exec#git:command(status), exec#go { allow: true; } | exec#git:flag(-f, --force) { allow: false; }`,
		`exec#git:command(push) { allow: true; } | exec#git:command(push):flag(-f) { allow: false; }`,
		`exec#python3.12:command(manage.py), exec#python3.12:args("-m pytest*"), exec#python3.12:flag(--version) { allow: true; } | exec#bash { allow: ask; }`,
		`exec { allow: true; } | exec:is(#bash, #python3.12) { allow: ask; }`,
		`network { allow: false; } | network#example.com { allow: true; taints: untrusted; } | task.untrusted network { allow: ask; }`,
		`@layer org { file { editable: false; } } | @layer team { dir#/src { editable: true; } }`,
		`tool#Bash { allow: false; } | tool#Read { allow: true !important; }`,
		`tool { allow: true; max-calls: 100; } | tool#Bash { max-calls: 10; }`,
		`tool { max-rate: 100/hour; } | tool#Bash { max-rate: 10/min; }`,
		`tool { max-calls: 10; } | @layer more { tool#Read { max-calls: 100; } }`,
		`tool { allow: true; } | tool#Read { allow: true; reason: "reading is safe"; }`,
		`file[path^="src/"], file[path^="docs/a."] { editable: true; }`,
		`network[path^="/admin"], network[id$="example.com"] { allow: false; }`,
		`network:glob("*.example.com")[path^="/v1/"], recipient:glob("*@example.com") { allow: true; }`,
		`file#/umwelt.umw { editable: ask; }`,
		`file[access="delete"] { editable: ask; } | dir#/src { editable: true; }`,
	} {
		t.Run(text, func(t *testing.T) { expect(t, load(t, policy(text)), "") })
	}
}

func TestRules(t *testing.T) {
	for _, c := range []struct{ policy, want, says string }{
		{`tool#Bash { allow: false; } | principal#root tool#Bash { allow: true; }`, "dead-grant:2",
			"change `tool#Bash` to `principal:not(#root) tool#Bash`, or end the policy with `@layer exceptions { principal#root tool#Bash { allow: true; } }`"},
		{`tool.risky { allow: ask; } | tool#Edit.risky, | tool#Bash { allow: true; }`, "dead-grant:3", "write `tool#Bash.risky { allow: true; }`"},
		{`tool.risky { allow: false; } | tool.trusted { allow: true; }`, "dead-grant:2", "write `tool.trusted.risky { allow: true; }`"},
		{`exec[vendor="acme"] { allow: false; } | exec#curl { allow: true; }`, "dead-grant:2", "write `exec#curl[vendor=\"acme\"] { allow: true; }`"},
		{`exec.net { allow: false; } | exec#curl { allow: true; }`, "dead-grant:2", "write `exec.net#curl { allow: true; }`"},
		{`file.prose { editable: false; } | file:glob("/docs/*.md") { editable: true; }`, "dead-grant:2", "write `file.prose:glob(\"/docs/*.md\")"},
		{`dir#/docs { editable: false; } | file.prose { editable: true; }`, "dead-grant:2", "write `dir#/docs file.prose { editable: true; }`"},
		{`mode.read-only file { editable: false; } | mode#review dir#/docs { editable: true; }`, "dead-grant:2", "write `mode#review.read-only dir#/docs {"},
		{`file[path^="src/"] { editable: false; } | file:glob("src/**") { editable: true; }`, "dead-grant:2", "match the same calls"},
		{`tool#Edit { allow: false; } | tool#Bash { allow: false; } | tool.risky { allow: true; }`, "dead-grant:3", "`tool#Bash { allow: false; }` and `tool#Edit"},
		{`file:glob("*.py") { editable: false; } | file:glob("*.md") { editable: false; } | file:glob("*.{py,md}") { editable: true; }`, "dead-grant:3", ""},
		{`dir#/src { editable: false !important; } | dir#/src/gen { editable: true; }`, "dead-grant:2", "write `dir#/src/gen { editable: true !important; }` beside"},
		{`@layer a { dir#/src/gen { editable: true; } } | @layer b { dir#/src { editable: false; } }`, "dead-grant:1", "write `@layer b { dir#/src/gen { editable: true; } }`"},
		{`file:glob(".env*") { visible: false; } | file#.envrc { editable: true; }`, "dead-grant:2", "grant visible too: write `file#.envrc { visible: true; }`"},
		{`tool#Bash { available: false; } | tool#Bash { allow: ask; }`, "dead-grant:2", "never above available"},
		{`exec#git { allow: false; } | mode#build exec#git { allow: ask; }`, "dead-grant:2", ""},

		{`tool#Bash { allow: false; } | @layer glass { principal#root tool#Bash { allow: true; } }`, "lifted-denial:2", `in the later layer "glass"`},
		{`@layer base { tool#Bash { allow: false; } } | tool#Bash { allow: true; }`, "lifted-denial:2", `after the layer "base"`},
		{`dir#/src/gen { editable: false; } | dir#/src { editable: true !important; }`, "lifted-denial:2", "it is !important"},
		{`use[of="file#/src/a.py"] { editable: false; } | mode#build use[of-like="file#/src/**"] { editable: true; }`, "lifted-denial:2", "`file#/src/a.py { editable: false; }`"},
		{`use[of="file#/docs/a.md"] { editable: false; } | mode#build use[of-like="file#/src/**"] { editable: true; }`, "", ""},

		{`dir#/src { visible: true; }`, "no-effect:1", "add `file { visible: false; }`"},
		{`dir#/src { visible: true; reason: "only the sources"; }`, "no-effect:1", ""},
		{`tool#Read { available: true; }`, "no-effect:1", "add `tool { available: false; }`"},
		{`file:glob(".env*") { visible: false; } | mode#build file:glob("/src/") { visible: true; }`, "no-effect:2", "`mode#build file:glob(\"/src/\"):glob(\".env*\") { visible: true; }`"},
		{`dir#/src { editable: true; } | file#/src/a.py { editable: true; }`, "no-effect:2", "already says so"},
		{`exec#rm { allow: false; } | exec[id="rm"] { allow: false; }`, "no-effect:2", ""},
		{`tool { max-calls: 10; } | tool#Read { max-calls: 100; }`, "no-effect:2", "change `tool` to `tool:not(#Read)`"},

		{`network { deny: "*.example.com"; } | network#a.example.com { allow: true; }`, "clamped:2", "`network { deny: "},
		{`file#/umwelt.umw { editable: true; }`, "clamped:1", "write `file#/umwelt.umw { editable: ask; }`"},

		{`file[path^="src"] { editable: false; }`, "partial-name:1", "`[path^=\"/src/\"]`"},
		{`file[path^="src/ge"] { editable: true; }`, "partial-name:1", ""},
		{`dir[path^="src"] file { editable: true; }`, "partial-name:1", "`[path=\"/src\"]`"},
		{`network[path^="/repos/acme"] { allow: true; }`, "partial-name:1", "/repos/acme-other"},
		{`network[id$="example.com"] { allow: true; }`, "partial-name:1", `:glob("{example.com,*.example.com}")`},
		{`recipient:glob("*example.com") { allow: true; }`, "partial-name:1", `:glob("*@example.com")`},

		{`exec#bash { allow: true; }`, "granted-interpreter:1", "write `exec#bash { allow: ask; }`"},
		{`mode#build exec#python3.12:flag(-c) { allow: true; }`, "granted-interpreter:1", ""},
		{`exec { allow: true; } | exec#bash { allow: false; }`, "granted-interpreter:1", "grants python3.12 with"},

		{`file:glob("*.py"):glob("*.md") { editable: true; }`, "never-matches:1", ""},
		{`tool#Raed { allow: true; }`, "matches-nothing:1", `"Read"`},
		{`tool#Raed { allow: true; } | file { editabel: true; } | file[path^="src"] { editable: true; }`, "matches-nothing:1 error:2 partial-name:3", ""},
	} {
		t.Run(c.policy, func(t *testing.T) { expect(t, load(t, policy(c.policy)), c.want, c.says) })
	}
}

func TestWorlds(t *testing.T) {
	const (
		w        = project.WorldName
		p        = project.PolicyName
		discover = "discover:\n  - {matcher: filesystem, root: .}\n"
	)
	for name, c := range map[string]struct {
		tree       files
		want, says string
	}{
		"clamp":           {files{w: "tools: [Bash]\nfixed:\n  tool#Bash: {available: false}\n", p: "tool#Bash { allow: true; }"}, "clamped:1", "umwelt.world.yml:3"},
		"clamp on a part": {files{w: "tools: [Bash, Read]\nfixed:\n  tool#Bash: {available: false}\n", p: "tool { allow: true; }"}, "", ""},
		"clamp on a cap":  {files{w: "tools: [Bash]\nfixed:\n  tool: {max-calls: 3}\n", p: "tool#Bash { max-calls: 9; }"}, "clamped:1", "`tool#Bash { max-calls: 3; }`"},
		"clamp of true":   {files{w: "tools: [Bash]\nfixed:\n  tool#Bash: {allow: true}\n"}, "no-effect:3", "only takes away"},
		"clamp out of reach": {files{w: "root: src\ninclude: [../base.world.yml]\n", "base.world.yml": discover + "fixed:\n  'file:glob(\"/docs/\")': {editable: false}\n  'file:glob(\"*.md\")': {editable: false}\n"},
			"unreachable-clamp:4", "base.world.yml:4"},

		"missing folder": {files{w: "discover:\n  - {matcher: filesystem, root: doc/}\n"}, "empty-discovery:2", `did you mean "docs/"`},
		"wrong pattern":  {files{w: "discover:\n  - {matcher: filesystem, root: src/, include: [\"*.go\"]}\n"}, "empty-discovery:2", "start from"},
		"ignored folder": {files{w: "discover:\n  - {matcher: filesystem, root: docs/}\n", ".gitignore": "docs/\n"}, "empty-discovery:2", "gitignore: false"},
		"not yet built":  {files{w: discover + "  - {matcher: filesystem, root: dist/, gitignore: false}\n", ".gitignore": "/dist/\n"}, "", ""},
		"no cache yet":   {files{w: discover + "  - {matcher: filesystem, include: [\"**/__pycache__/\"], gitignore: false}\n"}, "", ""},
		"narrowed away":  {files{w: "include: [base.world.yml]\ndiscover:\n  - {matcher: filesystem, root: src/}\n", "base.world.yml": "discover:\n  - {matcher: filesystem, root: src/}\n  - {matcher: filesystem, root: docs/}\n"}, "", ""},
		"no roles found": {files{w: "discover:\n  - {matcher: acc, root: .}\n"}, "empty-discovery:2", "RBAC.md"},

		"secret":                       {files{w: discover, ".env": "A=1", "src/.env": "A=2"}, "visible-secret:2", "add `file:glob(\".env\") { visible: false; }`"},
		"hidden secret":                {files{w: discover, ".env": "", p: "file#.env { visible: false; }"}, "", ""},
		"ignored secret":               {files{w: discover, ".env": "", ".gitignore": ".env"}, "", ""},
		"secret that git would ignore": {files{w: discover, ".gitignore": ".env", p: "file#.env { visible: false; }"}, "", ""},
		"secret by mode":               {files{w: discover + "modes: [debug]", "src/id_rsa": "", p: "file { visible: false; } mode#debug dir#/src { visible: true; }"}, "visible-secret:2", "in mode#debug"},
		"excepted secret":              {files{w: discover, ".env.test": "", p: `file:glob(".env*") { visible: false; } file#.env.test { visible: true; }`}, "", ""},
		"not secrets":                  {files{w: discover, ".env.example": "", "ca.pem": "-----BEGIN CERTIFICATE-----", "testdata/k.key": "", "id_rsa.pub": "", ".npmrc": "//r/:_authToken=${T}"}, "", ""},
		"private key":                  {files{w: discover, "tls.pem": "-----BEGIN PRIVATE KEY-----"}, "visible-secret:2", "*.pem"},
		"projected secret":             {files{w: "root: src\nprojections:\n  - {type: file, root: ../home, at: /home}\n", "home/.ssh/id_rsa": ""}, "visible-secret:3", "/home/.ssh/id_rsa"},

		"banner":          {files{w: "# Code generated by helm. DO NOT EDIT.\ntools: [Read]\n"}, "generated-world:1", ""},
		"residue":         {files{w: "tools: [Read]\nprincipals: [\"<%= user %>\"]\n"}, "generated-world:2", ""},
		"template beside": {files{w: "tools: [Read]\n", w + ".j2": ""}, "generated-world:1", ".j2"},
		"ordinary words":  {files{w: "# Generated by umwelt init.\n# generated code is left out; agents do not edit it by hand\ntools: [Read]\n"}, "", ""},

		"undescribed":      {files{w: "tools: [Read, deploy]\n"}, "undescribed-tool:1", "tool#deploy"},
		"described":        {files{w: "entities:\n  - {type: tool, id: deploy, args: {env: none}}\n"}, "", ""},
		"pattern of tools": {files{w: "projections:\n  - {type: tool, match: \"mcp__*\"}\n", p: "tool { allow: true; }"}, "undescribed-tool:2", ""},
		"tools that ask":   {files{w: "projections:\n  - {type: tool, match: \"mcp__*\"}\n", p: "tool { allow: ask; }"}, "", ""},
		"errors in both":   {files{w: "tols: [Read]\n", p: "tool#Read { alow: true; }"}, "error:1 error:1", ""},
	} {
		t.Run(name, func(t *testing.T) { expect(t, load(t, c.tree), c.want, c.says) })
	}
}

func TestBadSecretIsNotEchoed(t *testing.T) {
	diags := load(t, files{project.WorldName: "tools: [Read]\nentities:\n  - {type: secret, id: k, attributes: {source: sk-live-123}}\n"})
	expect(t, diags, "error:3", "secret#k")
	if text := render(diags); strings.Contains(text, "sk-live") {
		t.Errorf("the value is shown:\n%s", text)
	}
}

func TestSilence(t *testing.T) {
	const denial, glass = "tool#Bash { allow: false; } | ", "@layer glass { principal#root tool#Bash { allow: true; } }"
	for text, want := range map[string]string{
		denial + "/* umwelt-ignore: lifted-denial */ | " + glass:                                        "",
		denial + glass + " /* umwelt-ignore: no-effect, lifted-denial because of incidents */":          "",
		denial + "/* umwelt-ignore: lifted-denial */ | /* For incidents. */ |  | " + glass:              "",
		denial + "/* umwelt-ignore: lifted-denial */ | @layer g { | tool#Bash { | allow: true; | } | }": "",
		denial + "@layer g { | tool#Bash { | allow: true; /* umwelt-ignore: lifted-denial */ | } | }":   "",
		"/* umwelt-ignore: lifted-denial */ | " + denial + glass:                                        "lifted-denial:3",
		"tool#Bash { allow: false; } /* umwelt-ignore: lifted-denial */ | " + glass:                     "lifted-denial:2",
		denial + "/* umwelt-ignore: no-effect */ | " + glass:                                            "lifted-denial:3",
		denial + "/* umwelt-ignore: lifted-denail */ | " + glass:                                        "bad-ignore:2 lifted-denial:3",
		"/* umwelt-ignore */": "bad-ignore:1",
		`dir#/src { visible: true; --x: "/* umwelt-ignore: no-effect */"; }`: "no-effect:1",
		"/* umwelt-ignore: error */ | file { editabel: true; }":              "bad-ignore:1 error:2",
	} {
		t.Run(text, func(t *testing.T) { expect(t, load(t, policy(text)), want) })
	}
	for text, want := range map[string]string{
		"tools: [deploy] # umwelt-ignore: undescribed-tool\r\n":                                              "",
		"# umwelt-ignore: undescribed-tool\ntools:\n- a\n- b\nmodes: [m]":                                    "",
		"entities:\n  # umwelt-ignore: undescribed-tool\n  - type: tool\n    id: a\n  - {type: tool, id: b}": "undescribed-tool:5",
		"discover:\n  - matcher: filesystem\n    root: new/ # umwelt-ignore: empty-discovery":                "",
		"tools: [\"a # umwelt-ignore: undescribed-tool\"]":                                                   "undescribed-tool:1",
		"# umwelt-ignore: undescribed\ntools: [Read]":                                                        "bad-ignore:1",
	} {
		t.Run(text, func(t *testing.T) { expect(t, load(t, files{project.WorldName: text}), want) })
	}
}

const openWorld = `harnesses: [claude-code]
entities:
  - {type: tool, id: mail, attributes: {digest: abc, server: post}, args: {to: send recipient}}
  - {type: tool, id: mcp__post__mail}
  - {type: tool, id: ping, args: {note: none}}
discover: [{matcher: filesystem, root: .}]
projections:
  - {type: tool, match: "*"}
  - {type: exec, match: "*"}
  - {type: file, root: /usr/share/dict, at: /dict}
`

// fixed returns a policy with its certain fixes, or else with the first that is offered.
func fixed(text string, diags diag.List) (result string, certain bool) {
	byFile, _ := lint.CertainEdits(diags)
	var edits []diag.Edit
	for _, list := range byFile {
		edits, certain = list, true
	}
	if !certain && len(diags) > 0 && len(diags[0].Fixes) > 0 {
		edits = diags[0].Fixes[0].Edits
	}
	for _, e := range slices.Backward(edits) {
		text = text[:e.Span.Start] + e.Text + text[e.Span.End:]
	}
	return text, certain
}

func TestHolesAndTheirFixes(t *testing.T) {
	const no, yes = " { allow: false; }", " { allow: true; }"
	for _, c := range []struct {
		policy, want, fixed string
		certain             bool
	}{
		{"exec#git:command(psuh)" + no, "misspelt-name:1", "exec#git:command(push)" + no, true},
		{"exec#git:command(psuh)" + yes, "misspelt-name:1", "exec#git:command(push)" + yes, false},
		{"exec#git:not(:command(satus))" + no, "misspelt-name:1", "exec#git:not(:command(status))" + no, false},
		{"exec#git:command(psuh) { allow: false; &:flag(-n) { allow: true; } }", "misspelt-name:1", "exec#git:command(push) { allow: false; &:flag(-n) { allow: true; } }", false},
		{"exec#git:command(stash dorp)" + no, "misspelt-name:1", "exec#git:command(stash drop)" + no, true},
		{"exec#npm:command(publsh)" + no, "misspelt-name:1", "exec#npm:command(publish)" + no, false},
		{"exec#git:command(git push)" + no, "never-matches:1", "exec#git:command(push)" + no, true},
		{"exec#git:command(push):flag(-f, --froce)" + no, "misspelt-name:1", "exec#git:command(push):flag(-f, --force)" + no, true},
		{`exec:args("* --no-verfiy*")` + no, "misspelt-name:1", `exec:args("* --no-verify*")` + no, true},
		{"exec#crul" + no, "misspelt-name:1", "exec#curl" + no, true},
		{"tool#Bahs" + no, "misspelt-name:1", "tool#Bash" + no, true},
		{"exec#.venv/bin/pytest" + yes, "never-matches:1", "exec#./.venv/bin/pytest" + yes, false},
		{"exec#/usr/bin/curl" + no, "never-matches:1", "exec#curl" + no, true},
		{`file:glob("/usr/share/dict/w*") { visible: false; }`, "error:1", `file:glob("/dict/w*") { visible: false; }`, true},
		{"tool#ping { ask-above: 3; }", "no-effect:1", "tool#ping { max-calls: 3; }", false},
		{"file { editabel: fasle; }", "error:1", "file { editable: fasle; }", true},
		{"exec#rm" + no + "\r\n  exec#rm" + no + "\r\n/* x */", "no-effect:2", "exec#rm" + no + "\r\n/* x */", true},
		{"exec#rm" + no + "\nexec#cp, exec#rm" + no, "no-effect:2", "exec#rm" + no + "\nexec#cp" + no, true},
		{"exec#rm" + no + "\nexec#rm { allow: false; max-calls: 2; }", "no-effect:2", "exec#rm" + no + "\nexec#rm { max-calls: 2; }", true},
		{"exec#rm" + no + "\nexec:is(#cp, #rm)" + no, "no-effect:2", "", false},
		{"file#/umwelt.umw { editable: true }", "clamped:1", "file#/umwelt.umw { editable: ask; }", true},
		{"tool.shell" + no + "\ntool#Bash" + yes, "dead-grant:2", "tool.shell" + no + "\ntool#Bash.shell" + yes, false},

		{"exec#git:is(:command(tags), :command(lg), :command(push mian)), exec#go:flag(-race), exec#make:command(tset), exec#bat" + no, "", "", false},
		{`exec#git:args("* --forc*"), exec#./run, tool#mcp__post__mail, tool#Deploy` + no, "", "", false},
		{`tool#mail, tool#Bash { ask-above: 3; } file:glob("/lib/") { editable: false; }`, "", "", false},
	} {
		t.Run(c.policy, func(t *testing.T) {
			diags := load(t, files{project.WorldName: openWorld, project.PolicyName: c.policy})
			expect(t, diags, c.want)
			want := c.fixed
			if want == "" {
				want = c.policy
			}
			if got, certain := fixed(c.policy, diags); got != want || certain != c.certain {
				t.Errorf("the fix gives %q, certain: %t", got, certain)
			}
		})
	}
}

func TestExceptionsInAnotherFile(t *testing.T) {
	const grant = "@import \"org.umw\";\nexec#git:command(push origin) { allow: true; }\n"
	for _, c := range []struct{ org, own, want, says string }{
		{"exec#git:command(push) { allow: false; }", grant, "excepted-denial:2", "in org.umw"},
		{"exec#git { allow: ask; }", grant + "exec#git:command(tag) { allow: true; }", "excepted-denial:1", "has 2 exceptions"},
		{"/* umwelt-ignore: excepted-denial */ exec#git { allow: ask; }", grant, "", ""},
		{"exec { allow: ask; }", grant, "", ""},
		{"exec#git:command(push) { allow: false !important; }", grant, "dead-grant:2", ""},
	} {
		t.Run(c.org, func(t *testing.T) {
			expect(t, load(t, files{"org.umw": c.org, project.PolicyName: c.own}), c.want, c.says)
		})
	}
}

func TestOneCauseIsOneFinding(t *testing.T) {
	const narrow = "exec#git:is(:command(status), :command(diff)) { allow: true; } | exec#git:command(log) { allow: true; } | "
	expect(t, load(t, policy(narrow+"exec#git { allow: true; }")), "no-effect:3", "all that 3 narrower rules do")
	expect(t, load(t, policy(narrow+"exec#git { allow: false !important; }")), "dead-grant:3", "leaves 3 grants")
	expect(t, load(t, policy(narrow+"/* umwelt-ignore: no-effect */ exec#git { allow: true; }")), "")
}
