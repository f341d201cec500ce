package cascade_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/gen"
	"github.com/umwelt-policy/umwelt/world"
)

func listedWorld(tb testing.TB) *world.World {
	tb.Helper()
	root := testkit.Tree(tb, map[string]string{"src/a.py": "", "src/gen/b.py": "", "README.md": "", "test/x": "", "bin/test": ""})
	entity := func(entityType, id string, attributes map[string]string) world.Entity {
		return world.Entity{Type: entityType, ID: id, Facts: []world.Facts{{Attributes: attributes}}}
	}
	return &world.World{Root: root, Views: 1, Entities: []world.Entity{
		entity("mode", "review", nil), entity("tool", "Bash", map[string]string{"vendor": "acme"}), entity("tool", "fs.read", nil),
	}}
}

func loadText(w *world.World, text string) (*cascade.Sheet, diag.List) {
	return cascade.LoadText(w, &diag.Source{Name: "p.umw", Text: text})
}

func mustLoad(t *testing.T, w *world.World, text string) *cascade.Sheet {
	t.Helper()
	sheet, diags := loadText(w, text)
	if len(diags) > 0 {
		t.Fatalf("%s:\n%s", text, rendered(diags))
	}
	return sheet
}

func rendered(diags diag.List) string {
	var b strings.Builder
	diag.Render(&b, diags, diag.RenderOptions{})
	return b.String()
}

func showConds(conds []cascade.Cond) string {
	var shown []string
	for _, c := range conds {
		text := [...]string{"", ".", "glob ", "beneath ", "within ", "command ", "flag ", "args ", "requested"}[c.Kind] +
			c.Name + c.Op + c.Value + strings.Join(c.Words, "+")
		if c.Kind == cascade.CondBeneath || c.Kind == cascade.CondWithin {
			text += showConds(c.Folder)
		}
		if c.Negated {
			text = "!" + text
		}
		shown = append(shown, text)
	}
	return "(" + strings.Join(shown, ", ") + ")"
}

func showSelectors(rules []*cascade.Rule) string {
	var shown []string
	for _, rule := range rules {
		for _, s := range rule.Selectors {
			text := ""
			for _, c := range s.Context {
				text += c.Type + showConds(c.Conds) + " "
			}
			if s.Handle {
				text += "use "
			}
			shown = append(shown, text+s.Target.Type+showConds(s.Target.Conds))
		}
	}
	return strings.Join(shown, " | ")
}

func TestSelectors(t *testing.T) {
	w := listedWorld(t)
	for _, c := range [][2]string{
		{`mode#review.read-only tool#Edit`, `mode(id=review, .read-only) tool(id=Edit)`},
		{`file#/src/auth.py, file#src/x.py, file#./x.py`, `file(id=/src/auth.py) | file(id=/src/x.py) | file(id=/x.py)`},
		{`file#README.md, file#.env, file[id="a b"], file#test`, `file(name=README.md) | file(name=.env) | file(name=a b) | file(name=test)`},
		{`file.source#/a.py`, `file(.source, id=/a.py)`},
		{`file[path^="./src/"][path$=".py"][ext=py]`, `file(path^=/src/, path$=.py, ext=py)`},
		{`network#API.GitHub.com.[method=get][port="0443"][scheme=HTTPS]`, `network(id=api.github.com, method=GET, port=443, scheme=https)`},
		{`network#bücher.example, network:glob("*.BÜCHER.example."), network[id="[::FFFF:1.2.3.4]"]`, `network(id=xn--bcher-kva.example) | network(glob *.xn--bcher-kva.example) | network(id=1.2.3.4)`},
		{`network[path^="/%7ea/é %2f"]:glob("?.[a-c].COM")`, `network(path^=/~a/%C3%A9%20%2F, glob ?.[a-c].com)`},
		{`dir:glob("/") > file`, `file(within (id=/))`},
		{`recipient#Help+x@Example.com:requested`, `recipient(id=help+x@example.com, requested)`},
		{`exec#python3.12, exec#./scripts/x.sh, exec#g++, exec#7z`, `exec(id=python3.12) | exec(id=./scripts/x.sh) | exec(id=g++) | exec(id=7z)`},
		{`exec#git:command(stash drop):flag(-f, --force)`, `exec(id=git, command stash+drop, flag -f) | exec(id=git, command stash+drop, flag --force)`},
		{`exec:not(:flag(-f, -9)):args("* \*")`, `exec(!flag -f, !flag -9, args * \*)`},
		{`file:glob("*.{c,h}")`, `file(glob *.c) | file(glob *.h)`},
		{`file:not(:glob("*.{c,h}"), :is(.a, #b))`, `file(!glob *.c, !glob *.h, !.a, !name=b)`},
		{`file:glob("/app/\[id\]/"), file:glob("/app/\\[id\\]/")`, `file(glob /app/\[id\]/) | file(glob /app/\[id\]/)`},
		{`dir#/src, dir#/src/ > file, dir#/ > file`, `file(beneath (id=/src)) | file(within (id=/src)) | file(within (id=/))`},
		{`dir#a > dir#b mode#m file.c`, `mode(id=m) file(.c, beneath (name=b, within (name=a)))`},
		{`dir:glob("/src/") file`, `file(beneath (glob /src))`},
		{`mode.a principal#p mode.b tool`, `mode(.a, .b) principal(id=p) tool()`},
		{`:is(mode#a, principal#b tool#c) file`, `mode(id=a) file() | principal(id=b) tool(id=c) file()`},
		{`tool:is(#a, #b):is(#b)`, `tool(id=a, id=b) | tool(id=b, id=b)`},
		{`file:glob("{src,*.pem}"), file[id="/a*b"]`, `file(glob src) | file(glob *.pem) | file(id=/a*b)`},
		{`use[of="file#/my file"][access=delete]`, `use file(id=/my file, access=delete)`},
		{`use[of-like="network#*.A.com"]`, `use network(glob *.a.com)`},
		{`tool[vendor^=ac][arg-env="prod"][name=x] task:not(.a) env`, `tool(vendor^=ac, arg-env=prod, id=x) task(!.a) env()`},
		{`tool#fs\.read, tool[id="fs.read"]`, `tool(id=fs.read) | tool(id=fs.read)`},
		{`tool#Bash/* note */`, `tool(id=Bash)`},
		{`mode#a, mode#b { tool#x`, `mode(id=a) tool(id=x) | mode(id=b) tool(id=x)`},
		{`file:glob("/src/") { mode#a &:glob("*.py")`, `mode(id=a) file(glob /src/, glob *.py)`},
		{`dir#/src { > file`, `file(within (id=/src))`},
		{`dir#/src > file { mode#a &.b`, `mode(id=a) file(.b, within (id=/src))`},
		{`task.untrusted { & network`, `task(.untrusted) network()`},
	} {
		text := c[0] + " { available: false; }" + strings.Repeat("}", strings.Count(c[0], " { "))
		if got := showSelectors(mustLoad(t, w, text).Rules); got != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestErrors(t *testing.T) {
	w := listedWorld(t)
	for _, c := range [][2]string{
		{`file { editible: false; }`, `did you mean "editable"?`},
		{`tool { allow: flase; }`, `did you mean "false"?`},
		{`tool { allow: true false; }`, `is not a value of allow`},
		{`file { allow: false; }`, `file has no property "allow"`},
		{`tool, file { allow: false; }`, `file has no property "allow"`},
		{`mode#review { max-calls: 1; }`, `is a context`},
		{`task.a { available: false; }`, `only a context`},
		{`task#a tool { allow: false; }`, `only classes`},
		{`fiel { editable: true; }`, `did you mean "file"?`},
		{`.risky { allow: false; }`, `names no type`},
		{`file { :glob("a") { editable: true; } }`, `start it with "&"`},
		{`& { allow: false; }`, `there is none here`},
		{`tool { & & { allow: false; } }`, `only once`},
		{`tool:is(file) { available: false; }`, `nothing is both`},
		{`file tool { allow: false; }`, `not a context`},
		{`mode > file { visible: false; }`, `only between a dir`},
		{`dir#/src tool { allow: false; }`, `holds only files`},
		{`dir#gen/ { visible: false; }`, `ambiguous`},
		{`dir.a { visible: false; }`, `no classes`},
		{`use { visible: false; }`, `what the handle is on`},
		{`use[of="file#/*.py"] { visible: false; }`, `of-like`},
		{`use[of="tool#a"] file { visible: false; }`, `must come last`},
		{`use[of="/a.py"] { visible: false; }`, `a type, "#" and an id`},
		{`tool#bash { allow: false; }`, `did you mean "Bash"?`},
		{`mode:not(#Review) tool { allow: false; }`, `did you mean "review"?`},
		{`skill#v1.2 { allow: false; }`, `[id="v1.2"]`},
		{`file#/SRC/A.py { visible: false; }`, `did you mean "/src/a.py"?`},
		{`file#readme.md { visible: false; }`, `did you mean "README.md"?`},
		{`dir#/Src { visible: false; }`, `did you mean "/src"?`},
		{`file#/src/gen { visible: false; }`, `dir#/src/gen`},
		{`file#src { visible: false; }`, `is a folder`},
		{`file[path="src"] { visible: false; }`, `is a folder`},
		{`file:glob("**/src/gen") { visible: false; }`, `is a folder`},
		{`file:glob("src/gen") { visible: false; }`, `is a folder`},
		{`file#/new/ { visible: false; }`, `:glob("/new/")`},
		{`file#/src/../a { visible: false; }`, `can never match`},
		{`file[path^="../"] { visible: false; }`, `can never match`},
		{`file#~/.ssh/id { visible: false; }`, `projection`},
		{`file[name="a/b"] { visible: false; }`, `no slash`},
		{`file[ext=".py"] { visible: false; }`, `[ext="py"]`},
		{`file[ext="tar.gz"] { visible: false; }`, `[name$=".tar.gz"]`},
		{`file[pth] { visible: false; }`, `did you mean "path"?`},
		{`file[access=remove] { visible: false; }`, `read, write, delete`},
		{`file[arg-x] { visible: false; }`, `belong to a tool`},
		{`file:glob("gen/") { visible: false; }`, `**/gen/`},
		{`file:glob("[a") { visible: false; }`, `never closed`},
		{`file:glob("a", "b") { visible: false; }`, `one pattern`},
		{`file:hover { visible: false; }`, `unknown pseudo-class`},
		{`file:not(.a.b) { visible: false; }`, `simple selectors`},
		{`tool:not(#a.b) { allow: false; }`, `simple selectors`},
		{`file:not(:not(.a)) { visible: false; }`, `simple selectors`},
		{`file:flag(-f) { visible: false; }`, `about a program`},
		{`tool:requested { allow: false; }`, `what a call reaches`},
		{`exec:command(push --force) { allow: false; }`, `:flag(--force)`},
		{`exec:command(push, pull) { allow: false; }`, `:is(`},
		{`exec:command() { allow: false; }`, `wrong arguments`},
		{`exec:flag(force) { allow: false; }`, `not a flag`},
		{`exec:flag(--force=x) { allow: false; }`, `without values`},
		{`network[id="a.com:80"] { allow: false; }`, `host alone`},
		{`network#a.com/x { allow: false; }`, `host alone`},
		{`network#.a.com { allow: false; }`, `subdomains`},
		{`network#127.1 { allow: false; }`, `IP address`},
		{`network[method=GTE] { allow: false; }`, `did you mean "GET"?`},
		{`network[port=70000] { allow: false; }`, `not a port`},
		{`network[scheme="https://"] { allow: false; }`, `not a scheme`},
		{`network[path^="repos"] { allow: false; }`, `starts with a slash`},
		{`network[path="/a?b"] { allow: false; }`, `no query`},
		{`network { deny: true; }`, `not a switch`},
		{`network { deny: "https://a.com"; }`, `host alone`},
		{`network { taints: .bad; }`, `without a dot`},
		{`network { taints: a,, b; }`, `separates nothing`},
		{`tool { max-calls: -1; }`, `whole number`},
		{`tool { max-calls: 1e3; }`, `whole number`},
		{`tool { max-calls: 99999999999999999999; }`, `too large`},
		{`tool { max-rate: 10; }`, `10/min`},
		{`tool { max-rate: 10/0s; }`, `10/min`},
		{`resource { memory: 512; }`, `512MB`},
		{`resource { limit: 512M; }`, `512MB`},
		{`resource { wall-time: 1GB; }`, `90s`},
		{`@media print { }`, `unknown at-rule`},
		{`@layer { }`, `one name`},
		{`@layer a b;`, `commas`},
		{`@layer a.b;`, `no dots`},
		{`@layer a { @layer b { } }`, `cannot be nested`},
		{`@layer a { allow: true; }`, `in no rule`},
		{`tool { @layer a { } }`, `inside a rule`},
		{`@import url(x.umw);`, `in quotes`},
		{`@import "https://example.com/x.umw";`, `only local`},
		{`@import "missing.umw";`, `cannot import`},
		{`@assert file { }`, `only a block`},
		{`@assert { tool { allow: true !important; } }`, `cannot be !important`},
		{`@entity tool { }`, `built in`},
		{`@entity a { } @entity a { context: true; }`, `twice`},
		{`@property a { entity: tool; syntax: "<integer>"; } tool { a: many; }`, `whole number`},
		{`file:glob("{src,bin}") { visible: false; }`, `is a folder`},
		{`@entity a { contxt: true; }`, `did you mean "context"?`},
		{`@entity a { } a tool { allow: true; }`, `not a context`},
		{`@property a { entity: tool; }`, `lacks "syntax"`},
		{`@property a { entity: tol; syntax: "<list>"; }`, `did you mean "tool"?`},
		{`@property a { entity: tool; syntax: "<int>"; }`, `<integer>`},
		{`@property a { entity: tool; syntax: "<boolean>"; } tool { a: ask; }`, `true or false`},
	} {
		_, diags := loadText(w, c[0])
		if got := rendered(diags); len(diags) != 1 || !diags.HasErrors() || !strings.Contains(got[strings.Index(got, "\n"):]+diags[0].Message, c[1]) {
			t.Errorf("%s: want one error with %s, got\n%s", c[0], c[1], got)
		}
	}
}

func TestLikelySlipsThatTheLanguageAllowsAreWarnings(t *testing.T) {
	w := listedWorld(t)
	for _, c := range [][2]string{
		{`tool#Bash tool#Bash { allow: false; }`, `put a comma`},
		{`tool#fs.read { allow: false; }`, `tool[id="fs.read"]`},
		{`file[path^="src\\gen"] { visible: false; }`, `backslash`},
		{`file[path^="src/*"] { visible: false; }`, `:glob(`},
		{`file[name="*.py"] { visible: false; }`, `:glob("*.py")`},
		{`file[path^=""] { visible: false; }`, `matches nothing`},
		{`file[path~="a b"] { visible: false; }`, `one word`},
		{`exec:command("stash drop") { allow: false; }`, `:command(stash drop)`},
		{`exec[id="git push"] { allow: false; }`, `exec#git:command(push)`},
	} {
		diags := mustLoad(t, w, c[0]).Unmatched()
		got := rendered(diags)
		if diags.HasErrors() || !strings.Contains(got, c[1]) || len(diags) != 1 {
			t.Errorf("%s: want a warning with %s, got\n%s", c[0], c[1], got)
		}
	}
}

func TestValues(t *testing.T) {
	w := listedWorld(t)
	const declared = `@property open { entity: tool; syntax: "<boolean>"; restrictive-direction: true; }
		@property floor { entity: tool; syntax: "<number>"; restrictive-direction: max; }`
	for _, c := range [][2]string{
		{`tool { ALLOW: True }`, `{true allow 0  0s []}`},
		{`tool { allow: "ask" ! IMPORTANT }`, `{ask ask 0  0s []}`},
		{`tool { open: true }`, `{true deny 0  0s []}`},
		{`tool { floor: -2.5 }`, `{-2.5 deny -2.5  0s []}`},
		{`tool { max-rate: 10/min }`, `{10/min deny 10 rate 1m0s []}`},
		{`tool { max-rate: 5 / 30s }`, `{5 / 30s deny 5 rate 30s []}`},
		{`resource { memory: 1.5 kb }`, `{1.5 kb deny 1500 bytes 0s []}`},
		{`resource { limit: 2KiB }`, `{2KiB deny 2048 bytes 0s []}`},
		{`resource { limit: 1m }`, `{1m deny 60 seconds 0s []}`},
		{`resource { limit: 7 }`, `{7 deny 7  0s []}`},
		{`resource { wall-time: 1h30m }`, `{1h30m deny 5400 seconds 0s []}`},
		{`network { deny: *.A.com "{b,c}.org" }`, `{*.A.com "{b,c}.org" deny 0  0s [*.a.com b.org c.org]}`},
		{`file { taints: a, b }`, `{a, b deny 0  0s [a b]}`},
		{`file { reason: "it's \"so\"" }`, `{it's "so" deny 0  0s []}`},
		{`file { --Ticket: https://a.test/1 }`, `{https://a.test/1 deny 0  0s []}`},
	} {
		v := mustLoad(t, w, c[0]+declared).Rules[0].Declarations[0].Value
		if got := fmt.Sprintf("{%s %v %v %s %v %v}", v.Text, v.Level, v.Amount, v.Unit, v.Per, v.Items); got != c[1] {
			t.Errorf("%s: got %s, want %s", c[0], got, c[1])
		}
	}
}

func TestImportsAndLayers(t *testing.T) {
	root := testkit.Tree(t, map[string]string{
		"a.umw":     `tool#1{allow:ask} @layer x, y; @import "sub/b.umw" layer(y); tool#4{allow:ask} @layer x { tool#5{allow:ask} }`,
		"sub/b.umw": "\ufeff@import 'c.umw';\r\ntool#3{allow:ask}",
		"sub/c.umw": `tool#2{allow:ask}`,
		"d.umw":     `@layer z { tool#6{allow:ask} }`,
	})
	sheet, diags, err := cascade.Load(&world.World{Root: root}, []string{filepath.Join(root, "a.umw"), filepath.Join(root, "d.umw")})
	if err != nil || len(diags) > 0 {
		t.Fatal(err, rendered(diags))
	}
	var got []string
	for _, r := range sheet.Rules {
		got = append(got, fmt.Sprint(r.Text, " ", r.Span, " ", r.Layer))
	}
	for _, input := range sheet.Inputs {
		got = append(got, input.Path)
	}
	want := []string{
		"tool#1 a.umw:1 { 0}", "tool#2 sub/c.umw:1 {y 3}", "tool#3 sub/b.umw:2 {y 3}", "tool#4 a.umw:1 { 4}", "tool#5 a.umw:1 {x 1}",
		"tool#6 d.umw:1 {z 5}", "a.umw", "sub/b.umw", "sub/c.umw", "d.umw",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if _, _, err := cascade.Load(&world.World{Root: root}, []string{filepath.Join(root, "none.umw")}); err == nil {
		t.Error("a missing policy gave no error")
	}
}

func TestALinkedPolicyAndItsTargetAreBothInputs(t *testing.T) {
	root := testkit.Tree(t, map[string]string{"real.txt": ""})
	if err := os.Symlink("real.txt", filepath.Join(root, "a.umw")); err != nil {
		t.Fatal(err)
	}
	sheet, _, err := cascade.Load(&world.World{Root: root}, []string{filepath.Join(root, "a.umw")})
	if err != nil || len(sheet.Inputs) != 2 || sheet.Inputs[1].Path != "real.txt" {
		t.Errorf("got %v, %v", sheet, err)
	}
}

func TestLimits(t *testing.T) {
	chain := func(n int, text string) map[string]string {
		files := map[string]string{fmt.Sprintf("%d.umw", n): ""}
		for i := range n {
			files[fmt.Sprintf("%d.umw", i)] = fmt.Sprintf(text, i+1)
		}
		return files
	}
	one := func(text string) map[string]string { return map[string]string{"0.umw": text} }
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"cycle":          {map[string]string{"0.umw": `@import "1.umw";`, "1.umw": `@import "./0.umw";`}, "import cycle"},
		"import depth":   {chain(33, `@import "%d.umw";`), "nested more than"},
		"import bomb":    {chain(30, `@import "%d.umw"; @import "%[1]d.umw";`), "past its budget"},
		":is bomb":       {one("tool" + strings.Repeat(":is(.a, .b)", 40) + "{allow:true}"), "expands to more than"},
		":flag bomb":     {one("exec" + strings.Repeat(":flag(-a, -b)", 80) + "{allow:true}"), "expands to more than"},
		"nesting bomb":   {one("tool{" + strings.Repeat("&.a,&.b{", 30) + strings.Repeat("}", 31)), "expands"},
		"errors":         {one(strings.Repeat("tool{a:b}", 100_000)), "too many errors"},
		"square":         {one(strings.Repeat("tool,", 2000) + "tool{" + strings.Repeat("allow:ask;", 2000) + "}"), "past its budget"},
		"many expansion": {one(strings.Repeat("exec"+strings.Repeat(":flag(-a, -b)", 13)+"{allow:true}", 200)), "past its budget"},
	} {
		root := testkit.Tree(t, c.files)
		_, diags, err := cascade.Load(&world.World{Root: root}, []string{filepath.Join(root, "0.umw")})
		if got := rendered(diags); err != nil || !strings.Contains(got, c.want) {
			t.Errorf("%s: want %q, got %v\n%.500s", name, c.want, err, got)
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{10_000, 100_000} {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, [...]string{
				"file[path^=\"pkg%d/\"] { editable: true; }\n", "mode#review file:glob(\"/pkg%d/**/*.py\") { editable: false; }\n",
				"file#/src/f%d.py { visible: false; }\n", "exec#git:command(c%d) { allow: ask; }\n",
			}[i%4], i)
		}
		w := listedWorld(b)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, diags := loadText(w, text.String()); len(diags) > 0 {
					b.Fatal(rendered(diags))
				}
			}
		})
	}
}

// FuzzLoad holds that whatever loads can be given a meaning and explained.
func FuzzLoad(f *testing.F) {
	f.Add(gen.New(0).Policy(2).String())
	for seed := range uint64(40) {
		g := gen.New(seed)
		f.Add(g.Rule(g.Types[g.IntN(len(g.Types))]).String())
	}
	f.Add(`network#é.a[path^="/%7e é"]:glob("[a-c]*.{b,c}") { deny: "*"; } resource { limit: 1s; limit: 2; }`)
	w := listedWorld(f)
	f.Fuzz(func(t *testing.T, text string) {
		tree, _ := cssparse.Parse(&diag.Source{Text: text})
		if slices.ContainsFunc(tree.Nodes, func(n cssparse.Node) bool { at, ok := n.(*cssparse.AtRule); return ok && at.Name == "import" }) {
			return // it could read files outside the test's own
		}
		sheet, diags := loadText(w, text)
		if rendered(append(diags, sheet.Unmatched()...)); diags.HasErrors() {
			return
		}
		for _, rule := range sheet.Rules {
			for _, s := range rule.Selectors {
				cascade.Matcher(t, s.Target.Type, "/src/a.py", world.Facts{}, &checker.Request{})(s.Target)
			}
		}
	})
}
