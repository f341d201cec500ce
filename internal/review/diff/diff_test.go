package diff

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const baseWorld = `tools: [Bash, Edit, Read]
modes: [build, review]
execs: [git, rm]
entities:
  - {type: resource, id: memory}
  - {type: tool, id: mail, attributes: {digest: abc}, args: {to: send recipient}}
  - {type: secret, id: gh, attributes: {source: "env:GH", hosts: [a.test]}}
  - {type: exec, id: lint, usage: ["read..."]}
discover: [{matcher: filesystem, root: ., classes: [own]}]
projections: [{type: network, match: "*.a.test"}, {type: file, root: /usr/share, at: /share}]
`

// edit replaces the first of some text in the world or the .gitignore.
type edit struct{ old, now string }

func variant(t *testing.T, policy string, e edit) *project.Project {
	t.Helper()
	return projecttest.Load(t, testkit.Tree(t, map[string]string{
		project.WorldName: strings.Replace(baseWorld, e.old, e.now, 1), project.PolicyName: policy,
		".gitignore": strings.Replace("*.log\n", cmp.Or(e.old, "\x00"), e.now, 1), "src/a.py": "",
	}))
}

// summary spells each change on a line: its direction, cause and example.
func summary(t *testing.T, before, after *project.Project) []string {
	t.Helper()
	r, err := Compare(before, after)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for i, list := range [][]*Change{r.Widened, r.Narrowed} {
		for _, ch := range list {
			confirm(t, ch, before, after)
			detail := ch.Note
			if detail == "" {
				detail = fmt.Sprintf("%s>%s %s", *cmp.Or(ch.Before, new("")), *cmp.Or(ch.After, new("")), prove.JSON(ch.Example))
			}
			lines = append(lines, fmt.Sprintf("%c %s %s: %s", "+-"[i], ch.Verb, ch.Cause, detail))
		}
	}
	return append(append(lines, r.World...), r.Incomplete...)
}

func TestChanges(t *testing.T) {
	const shell = "tool#Bash { allow: true; } exec#git { allow: true; }\n"
	const declared = `@property fast { entity: tool; syntax: "<boolean>"; restrictive-direction: %s; initial-value: %s; }`
	for _, tc := range []struct {
		name, before, after string
		world               edit
		want                string
	}{
		{name: "a grant for a file not yet written", after: `mode#build file:glob("/lib/**/*.rs") { editable: true; }`,
			want: `+ added mode#build file:glob("/lib/**/*.rs") { editable: true; }: deny>allow {"mode":"build","access":"write","entity":"file#/lib/new.rs"}`},
		{name: "a real file is preferred", before: `file[ext=py] { editable: ask; }`, after: `file[ext=py] { editable: true; }`,
			want: `+ changed file[ext=py] { editable: true; }: ask>allow {"access":"write","entity":"file#/src/a.py"}`},
		{name: "a grant that ties", before: `file:glob("*.pem") { editable: false; }`, after: `file:glob("*.pem") { editable: false; } mode#build file:glob("*.pem") { editable: true; }`},
		{name: "what git ignores is not in the world", after: `file:glob("/src/*.log") { editable: true; }`},
		{name: "one rule split in two", before: `file { editable: true; }`, after: `file:glob("/src/") { editable: true; } file:not(:glob("/src/")) { editable: true; }`},
		{name: "every mode named is not every mode", before: `mode#build file, mode#review file { editable: true; }`, after: `file { editable: true; }`,
			want: `+ added file { editable: true; }: deny>allow {"access":"write","entity":"file#/src/a.py"}`},
		{name: "layers swapped", before: `@layer a, b; @layer a { tool#Edit { allow: true; } } @layer b { tool#Edit { allow: false; } }`,
			after: `@layer b, a; @layer a { tool#Edit { allow: true; } } @layer b { tool#Edit { allow: false; } }`,
			want:  `+ now overrides a denial tool#Edit { allow: true; }: deny>allow {"access":"use","entity":"tool#Edit"}`},
		{name: "a gate is one change", before: `tool { allow: true; } file { editable: true; }`, after: `tool { allow: true; } tool#Edit { allow: false; } file { editable: true; }`,
			want: `- added tool#Edit { allow: false; }: allow>deny {"access":"use","entity":"tool#Edit"}`},
		{name: "a rule behind a closed gate", after: `tool#Edit file { editable: true; }`},
		{name: "a command", before: shell + `exec#git:command(push) { allow: false; }`, after: shell,
			want: `+ removed exec#git:command(push) { allow: false; }: deny>allow {"tool":"Bash","args":{"command":"git push"}}`},
		{name: "a command that could be typed", before: `tool#Bash, exec#git:args("branch"), exec#git:command(push) { allow: true; }`,
			after: `tool#Bash, exec#git:args("branch"), exec#git:command(push) { allow: true; } exec#git:command(push):flag(--force) { allow: false; }`,
			want:  `- added exec#git:command(push):flag(--force) { allow: false; }: allow>deny {"tool":"Bash","args":{"command":"git push --force"}}`},
		{name: "words that a subcommand covers", before: `exec#git:command(status) { allow: true; }`, after: `exec#git:command(status), exec#git:args("status") { allow: true; }`},
		{name: "an assertion goes", before: `@assert { file:glob("/src/") { editable: false; } }`,
			want: `+ removed @assert { file:glob("/src/") { editable: false; } }: not all that it promised is still asserted`},
		{name: "an assertion covers less", before: `@assert { file { editable: false; } }`, after: `@assert { mode#review file { editable: false; } }`,
			want: `+ removed @assert { file { editable: false; } }: not all that it promised is still asserted`},
		{name: "an assertion is split", before: `@assert { file { editable: ask; } }`, after: `@assert { file[ext=py] { editable: ask; } file:not([ext=py]) { editable: false; } }`},
		{name: "an assertion loses its class", before: `@assert { file.own { editable: false; } }`, after: `@assert { file.own { editable: false; } }`, world: edit{"[own]", "[other]"},
			want: `+ no longer applies @assert { file.own { editable: false; } }: not all that it promised is still asserted`},
		{name: "a wrapper needs no grant", before: shell + `exec#timeout { allow: false; }`, after: shell,
			want: `+ removed exec#timeout { allow: false; }: deny>allow {"tool":"Bash","args":{"command":"timeout 5 git"}}`},
		{name: "a program needs one", before: shell + `exec#rm { allow: false; }`, after: shell},
		{name: "a tool's argument", before: `tool#Edit[arg-env=dev] { allow: true; }`, after: `tool#Edit[arg-env^=dev] { allow: true; }`,
			want: `+ added tool#Edit[arg-env^=dev] { allow: true; }: deny>allow {"args":{"env":"deva"},"access":"use","entity":"tool#Edit"}`},
		{name: "a deny list", before: `network { allow: true; deny: "x.a.test"; }`, after: `network { allow: true; }`,
			want: `+ removed network { deny: "x.a.test"; }: deny>allow {"access":"connect","entity":"network#x.a.test"}`},
		{name: "the condition that went is shown", before: `network[method=GET] { allow: true; }`, after: `network { allow: true; }`,
			want: `+ added network { allow: true; }: deny>allow {"access":"connect","entity":"network#www.a.test","method":"POST"}`},
		{name: "task classes", before: `network { allow: true; } task.web network[method=POST] { allow: false; }`, after: `network { allow: true; }`,
			want: `+ removed task.web network[method=POST] { allow: false; }: deny>allow {"task":["web"],"access":"connect","entity":"network#www.a.test","method":"POST"}`},
		{name: "counters hide the decision", before: `tool#Edit { allow: ask; max-calls: 3; }`, after: `tool#Edit { allow: true; max-calls: 3; }`,
			want: `+ changed tool#Edit { allow: true; }: ask>true {"entity":"tool#Edit","property":"allow"}`},
		{name: "a cap in other units", before: `resource { wall-time: 60s; }`, after: `resource#memory { wall-time: 1m; }`},
		{name: "a tighter cap", before: `resource { limit: 1GB; }`, after: `resource { limit: 512MB; }`,
			want: `- changed resource { limit: 512MB; }: 1GB>512MB {"entity":"resource#memory","property":"limit"}`},
		{name: "a cap overridden", before: `resource { limit: 1GB; }`, after: `resource { limit: 1GB; } @layer x { mode#build resource { limit: 2GB; } }`,
			want: `+ added mode#build resource { limit: 2GB; }: 1GB>2GB {"mode":"build","entity":"resource#memory","property":"limit"}`},
		{name: "a cap leaves with its resource", before: `resource { limit: 1GB; }`, after: `resource { limit: 1GB; }`, world: edit{"  - {type: resource, id: memory}\n", ""},
			want: `+ no longer applies resource { limit: 1GB; }: 1GB> {"entity":"resource#memory","property":"limit"}` + "\nremoved resource#memory"},
		{name: "a counter split", before: `tool#Edit, tool#Read { max-calls: 10; }`, after: "tool#Edit { max-calls: 10; }\ntool#Read { max-calls: 10; }",
			want: `+ changed tool#Edit { max-calls: 10; }: calls that shared this budget can now exceed it, together or in a burst`},
		{name: "a counter split across types", before: `tool#Edit, exec#git { max-calls: 10; }`, after: "tool#Edit { max-calls: 10; }\nexec#git { max-calls: 10; }",
			want: "+ changed tool#Edit { max-calls: 10; }: this budget was shared by tool and exec\n+ changed exec#git { max-calls: 10; }: this budget was shared by tool and exec"},
		{name: "a counter respelt", before: `tool#Edit, tool#Read, exec#git { max-calls: 10; }`, after: `exec#git, tool:is(#Read, #Edit) { max-calls: 10; }`},
		{name: "a counter shared out", before: `tool#Edit, tool#Read { max-calls: 10; }`, after: `tool#Edit { max-calls: 5; } tool#Read { max-calls: 5; }`,
			want: `- changed tool#Edit { max-calls: 5; }: 10>5 {"entity":"tool#Edit","property":"max-calls"}` + "\n" +
				`- changed tool#Read { max-calls: 5; }: 10>5 {"entity":"tool#Read","property":"max-calls"}`},
		{name: "a longer window", before: `tool#Edit { max-rate: 1/s; }`, after: `tool#Edit { max-rate: 60/min; }`,
			want: `+ changed tool#Edit { max-rate: 60/min; }: calls that shared this budget can now exceed it, together or in a burst`},
		{name: "a lost taint", before: `network { taints: web, dirty; }`, after: `network { taints: web; }`,
			want: `+ changed network { taints: web; }: dirty, web>web {"entity":"network#www.a.test","property":"taints"}`},
		{name: "a taint that opens", before: `task.seen tool#Edit { allow: true; }`, after: `task.seen tool#Edit { allow: true; } network { taints: seen; }`,
			want: "+ added network { taints: seen; }: a rule permits more to a task of the class seen\n" +
				`- added network { taints: seen; }: >seen {"entity":"network#www.a.test","property":"taints"}`},
		{name: "an initial value", before: fmt.Sprintf(declared, "false", "false"), after: fmt.Sprintf(declared, "false", "true"),
			want: `+ changed @property fast: false>true {"entity":"tool#Bash","property":"fast"}`},
		{name: "a direction", before: fmt.Sprintf(declared, "false", "false"), after: fmt.Sprintf(declared, "true", "false"),
			want: `+ changed @property fast: its syntax or restrictive direction changed, so its values cannot be compared`},
		{name: "facts", before: `file { language: go; reason: "a"; }`, after: `file { language: c; --x: y; }`},

		{name: "a new mode", world: edit{"review]", "review, debug]"}, want: `+ added mode#debug: deny>allow {"mode":"debug","access":"read","entity":"file#/src/a.py"}`},
		{name: "a tool that nothing grants", world: edit{"Read]", "Read, Write]"}, want: "added tool#Write"},
		{name: "a harness's tools", world: edit{"modes:", "harnesses: [codex]\nmodes:"}, want: "added the tools of codex"},
		{name: "a line leaves the .gitignore", world: edit{"*.log\n", "\n"}, want: `+ removed ignore *.log: deny>allow {"access":"read","entity":"file#/new.log"}`},
		{name: "a class", before: `file.own { editable: true; }`, after: `file.own { editable: true; }`, world: edit{"[own]", "[other]"},
			want: `- changed scope file.other ** in /: allow>deny {"access":"write","entity":"file#/src/a.py"}`},
		{name: "a clamp", before: `tool { allow: true; }`, after: `tool { allow: true; }`, world: edit{"modes:", "fixed: {tool#Read: {allow: ask}}\nmodes:"},
			want: `- added tool#Read { allow: ask; }: allow>ask {"access":"use","entity":"tool#Read"}`},
		{name: "a mount", world: edit{"/usr/share,", "/etc,"}, want: "+ changed mount /share: it led to /usr/share and leads to /etc"},
		{name: "a secret's hosts", world: edit{"[a.test]", "[b.test]"}, want: "+ changed secret#gh: it is now sent to b.test\n- changed secret#gh: it is no longer sent to a.test"},
		{name: "a secret's source is not quoted", world: edit{"env:GH", "env:OTHER"}, want: "+ changed secret#gh: its source changed"},
		{name: "a tool's args", world: edit{"send recipient", "none"}, want: "+ changed tool#mail: its argument to was send recipient and is none"},
		{name: "a server", world: edit{"digest: abc", "digest: abc, server: s"}, want: "+ changed tool#mail: a call of mcp__s__mail or mcp_s_mail is now a call of it"},
		{name: "a digest", world: edit{"abc", "abd"}, want: "+ changed tool#mail: it is pinned to another description"},
		{name: "usage", world: edit{"read...", "text..."}, want: "+ changed exec#lint: its usage changed, and with it what its arguments are taken to touch"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := summary(t, variant(t, tc.before, edit{}), variant(t, tc.after, tc.world))
			if diff := gocmp.Diff(tc.want, strings.Join(got, "\n")); diff != "" {
				t.Errorf("got\n%s\n%s", strings.Join(got, "\n"), diff)
			}
		})
	}
}

func TestADenialReachesAProgramByItsBaseName(t *testing.T) {
	const world = "projections: [{type: exec, match: \"/opt/*\"}]\n"
	got := summary(t, projecttest.FromText(t, world, "exec { allow: true; } exec#rm { allow: false; }"), projecttest.FromText(t, world, "exec { allow: true; }"))
	if diff := gocmp.Diff([]string{`+ removed exec#rm { allow: false; }: deny>allow {"access":"run","entity":"exec#/opt/rm"}`}, got); diff != "" {
		t.Error(diff)
	}
}

func TestCapabilities(t *testing.T) {
	files := map[string]string{
		project.WorldName: "discover: [{matcher: acc, root: .}]\n", project.PolicyName: "skill { allow: true; }",
		"RBAC.md":       "---\nacc: {roles: {low: {capabilities: [data:read]}, high: {capabilities: [data:read, social:write]}}}\n---\n",
		"bot/SOUL.md":   "---\nname: bot\nacc: {role: low}\n---\n",
		"post/SKILL.md": "---\nname: post\nacc: {required: [social:write]}\n---\n",
	}
	next := maps.Clone(files)
	next["bot/SOUL.md"] = strings.Replace(files["bot/SOUL.md"], "low", "high", 1)
	got := summary(t, projecttest.Load(t, testkit.Tree(t, files)), projecttest.Load(t, testkit.Tree(t, next)))
	if diff := gocmp.Diff([]string{
		"+ changed principal#bot: it gains the capability social:write",
		`+ no longer applies missing capability social:write, which the skill post requires: deny>allow {"principal":"bot","access":"use","entity":"skill#post"}`,
	}, got); diff != "" {
		t.Error(diff)
	}
}

// The broker gives a sub-agent what its role holds, though no principal has that role.
func TestARoleThatGainsWidens(t *testing.T) {
	with := func(capability string) *project.Project {
		return projecttest.Load(t, testkit.Tree(t, map[string]string{
			project.WorldName: "discover: [{matcher: acc}]", project.PolicyName: "",
			"RBAC.md": "---\nacc: {roles: {sub: {capabilities: [" + capability + "]}}}\n---\n",
		}))
	}
	if diff := gocmp.Diff([]string{"+ changed role#sub: it gains the capability data:*"}, summary(t, with("data:read"), with("data:*"))); diff != "" {
		t.Error(diff)
	}
}

func TestExamplesAreNatural(t *testing.T) {
	const grants = "network, recipient, skill { allow: true; }"
	for _, tc := range []struct{ before, after, want string }{
		{"", "entities: [{type: skill, id: s}]", `{"access":"use","entity":"skill#s"}`},
		{"projections: [{type: recipient, match: '*@example.com'}]", "projections: [{type: recipient, match: '*@*.com'}]", "recipient#someone@other.com"},
	} {
		const files = "discover: [{matcher: filesystem}]\n"
		got := strings.Join(summary(t, projecttest.FromText(t, files+tc.before, grants), projecttest.FromText(t, files+tc.after, grants)), "\n")
		if !strings.Contains(got, tc.want) {
			t.Errorf("want %s, got %s", tc.want, got)
		}
	}
}

func TestAnExampleAvoidsALinkThatWouldNotShowIt(t *testing.T) {
	before, after := variant(t, "", edit{}), variant(t, `file:glob("/*.md") { editable: true; }`, edit{})
	if err := os.Symlink("src/a.py", filepath.Join(after.World.Root, "new.md")); err != nil {
		t.Fatal(err)
	}
	if got := summary(t, before, after); len(got) != 1 || !strings.Contains(got[0], "deny>allow") || strings.Contains(got[0], "/new.md") {
		t.Errorf("got %q", got)
	}
}

func TestRunningOutOfBudgetIsNotSafe(t *testing.T) {
	r, err := compare(variant(t, "", edit{}), variant(t, `file:glob("/src/*.rs") { editable: true; }`, edit{}), 1)
	if err != nil || r.Safe() || len(r.Incomplete) != 1 || !strings.Contains(r.Incomplete[0], "ran out of budget") {
		t.Errorf("got %s, %v", prove.JSON(r), err)
	}
}

func TestNamesAndReasonsStayText(t *testing.T) {
	const name = "a``b<img src=x>[l](u)|\"\x1b[2J\u009b\u202e\n# h"
	const css = `a` + "``" + `b<img src=x>[l](u)|\"\1b [2J\9b \202e \a # h`
	const world = "discover: [{matcher: filesystem, root: .}]\n"
	r, err := Compare(projecttest.FromText(t, world, ""), projecttest.FromText(t, world, `file[id="/`+css+`"] { editable: true; reason: "`+css+`"; }`))
	if err != nil {
		t.Fatal(err)
	}
	for _, format := range []Format{Text, Markdown, JSON} {
		var out strings.Builder
		if err := r.Write(&out, format, false); err != nil {
			t.Fatal(err)
		}
		text := out.String()
		if strings.ContainsAny(text, "\x1b\u009b\u202e") || strings.Contains(text, "\n# h") || !strings.Contains(text, "img src") {
			t.Errorf("%s: %q", format, text)
		}
		switch format {
		case JSON:
			var back Report
			if err := json.Unmarshal([]byte(text), &back); err != nil || back.Widened[0].Example.Entity != "file#/"+name || back.Widened[0].Reason != name {
				t.Errorf("the JSON does not read back: %v %s", err, text)
			}
		case Markdown:
			// The name has two backticks, so its spans are fenced by three.
			for i, part := range strings.Split(text, "```") {
				if i%2 == 0 && strings.ContainsAny(part, "<[|") {
					t.Errorf("%q stands outside a code span", part)
				}
			}
		}
	}
}

func TestMarkdownFitsInAComment(t *testing.T) {
	r := newReport()
	for i := range 5000 {
		r.add(true, presence(fmt.Sprintf("file#/some/folder/%d", i), false, true))
	}
	var out strings.Builder
	if err := r.Write(&out, Markdown, false); err != nil || out.Len() > maxMarkdown+500 || !strings.Contains(out.String(), "more do not fit here") {
		t.Errorf("%d bytes, %v", out.Len(), err)
	}
}

// Only the broker acts on these, at a delegation, so no rule changes with them.
func TestConstraintsOnSpawning(t *testing.T) {
	with := func(depth, denied string) *project.Project {
		return projecttest.Load(t, testkit.Tree(t, map[string]string{
			project.WorldName: "discover: [{matcher: acc, root: .}]\n", project.PolicyName: "skill { allow: true; }",
			"bot/SOUL.md":   "---\nacc: {role: agent, constraints: {max_spawn_depth: " + depth + "}}\n---\n",
			"post/SKILL.md": "---\nacc: {denied_roles: [" + denied + "]}\n---\n",
		}))
	}
	tight, loose := with("1", "guest, worker"), with("2", "guest")
	if diff := gocmp.Diff([]string{
		"+ changed principal#bot: it is less bound by max_spawn_depth", "+ changed skill#post: it no longer denies worker",
	}, summary(t, tight, loose)); diff != "" {
		t.Error(diff)
	}
	if diff := gocmp.Diff([]string{"- changed principal#bot: it is more bound by max_spawn_depth"}, summary(t, loose, tight)); diff != "" {
		t.Error(diff)
	}
}
