package world_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/world"
)

type files = map[string]string

const (
	top = "umwelt.world.yml"
	all = "discover: [{matcher: filesystem, root: .}]\n"
)

func show(diags diag.List) string {
	var out strings.Builder
	for _, d := range diags {
		fmt.Fprintf(&out, "%s:%d %s; %s\n", d.Span, d.Span.Column(), d.Message, d.Help)
	}
	return out.String()
}

func try(t testing.TB, path string, opts world.Options) (*world.World, diag.List) {
	t.Helper()
	w, diags, err := world.Load(path, opts)
	if err != nil {
		t.Fatal(err)
	}
	return w, diags
}

func open(t testing.TB, path string) *world.World {
	t.Helper()
	w, diags := try(t, path, world.Options{})
	if diags.HasErrors() {
		t.Fatal(show(diags))
	}
	return w
}

func load(t testing.TB, tree files) *world.World {
	t.Helper()
	return open(t, filepath.Join(testkit.Tree(t, tree), top))
}

func exists(w *world.World, entity string) bool {
	entityType, id, _ := strings.Cut(entity, "#")
	_, ok := w.Facts(entityType, id, 0)
	return ok
}

// expect checks entities such as "tool#Read", which exists, and "!tool#Bash".
func expect(t testing.TB, w *world.World, entities string) {
	t.Helper()
	for _, word := range strings.Fields(entities) {
		if entity, absent := strings.CutPrefix(word, "!"); exists(w, entity) == absent {
			t.Errorf("%s: exists = %v", entity, absent)
		}
	}
}

func equal[T any](t testing.TB, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func link(t testing.TB, root string, links files) {
	t.Helper()
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWhatExists(t *testing.T) {
	for _, c := range [][2]string{
		{"", "!tool#Read !file#/a"},
		{"# nothing\n---\ntools:\nentities:\n---\n", "!tool#Read"},
		{"tools: [Read]\nmodes: review\nprincipals: [ana]\nexecs: [go, 7z]", "tool#Read mode#review principal#ana exec#7z !tool#read"},
		{"hosts: [API.Example.com., bücher.example, '[::1]']", "network#api.example.com network#xn--bcher-kva.example network#::1"},
		{"entities: [{type: recipient, id: Help@Example.com}, {type: file, id: ./a/../b.txt}, {type: pipeline, id: 1.10}]", "recipient#help@example.com file#/b.txt pipeline#1.10"},
		{"harnesses: [claude-code]\ntools: [Bash]", "tool#Read tool#Bash !tool#apply_patch"},
		{all, "file#/a file#/new/b file#/.github/x file#/a.git !file#/.git !file#/.git/config !file#/x/.GIT/HEAD !file#/a/../b"},
		{`discover: [{matcher: filesystem, root: src/, include: ["**/*.py"], exclude: ["**/gen/**"]}]`, "file#/src/a.py file#/src/x/a.py !file#/a.py !file#/src/gen/a.py !file#/src/a.go !file#/src2/a.py"},
		{`discover: [{matcher: filesystem, root: "app/[id]", include: "/*.ts"}]`, "file#/app/[id]/a.ts !file#/app/i/a.ts !file#/app/[id]/x/a.ts"},
		{"discover: [{matcher: filesystem, root: .git, gitignore: False}]", "!file#/.git/config"},
		{"projections: [{type: file, root: .git}, {type: file, root: .env}]", "file#/.git/config file#/.env !file#/a"},
		{all + `projections: [{type: file, root: /usr/share/dict, at: /dict, match: "*.txt"}]`, "file#/dict/a.txt !file#/dict/words file#/dictionary"},
		{`projections: [{type: network, match: "*.Bücher.example.", exclude: "x.*"}, {type: exec, match: "*"}]`, "network#a.xn--bcher-kva.example !network#x.xn--bcher-kva.example exec#/bin/ls"},
		{"vars: {b: '${a}2', a: x}\ntools: ['${b}', '$${a}']", "tool#x2 tool#${a}"},
		{"x-base: &base {type: tool, x-why: '{{ no }}'}\nentities: [{<<: *base, id: A}, {<<: [*base], type: mode, id: B}]", "tool#A mode#B !tool#B"},
	} {
		t.Run(c[0], func(t *testing.T) { expect(t, load(t, files{top: c[0]}), c[1]) })
	}
}

func TestErrors(t *testing.T) {
	bomb := "x-0: &a0 [x, x]\n"
	doubling := "vars:\n  v0: xx\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		doubling += fmt.Sprintf("  v%d: ${v%d}${v%[2]d}\n", i, i-1)
	}
	for _, c := range [][2]string{
		{"tools: [a]\nfixd: {}", `:2:1 unknown key "fixd" in a world; did you mean "fixed"?`},
		{"entities: [{type: tool, id: a, class: b}]", `:1:32 unknown key "class"`},
		{"tools: [a]\ntools: [b]", `:2:1 duplicate key "tools"`},
		{"tools: [a]\nentities: [{type: tool, id: a}]", ":2:29 duplicate id"},
		{"hosts: [a.com, A.com.]", ":1:16 duplicate id"},
		{"hosts: ['https://a.com']", "is not a host"},
		{"hosts: ['*.a.com']", "under `projections`"},
		{"tools: Read, Edit", "write a list"},
		{"tools: ['${HOME}']", ":1:9 undeclared variable ${HOME}"},
		{"vars: {a: '${b}', b: '${a}'}", "defined by itself"},
		{"tools: ['${a']", "never closed"},
		{"tools: [${a}]", "needs quotes"},
		{"tools: ['{{ x }}']", ":1:9 template residue"},
		{"tools: ['${{ x }}']", "template residue"},
		{"tools:\n  - {{ x }}", ":2:5 template residue"},
		{"tools: [a]\n{% if x %}\nmodes: [b]", ":2:1 template residue"},
		{"entities: [{type: tool, id: a, when: x}]", `:1:32 conditional key "when"`},
		{"fixed: {tool: {if: x}}", "conditional key"},
		{"fixed: {tool: }", "is empty"},
		{"fixed: {tool: {allow: }}", "is empty"},
		{"tools: [a, ~]", "is null"},
		{"tools:\n  - a\n  -\n", "is empty"},
		{"tools: [a]\n---\ntools: [b]", ":3:1 a second YAML document"},
		{"discover:\n  - matcher: filesystem\n    include: [**/*.py]", ":3:15 in YAML, a value that starts with *"},
		{"discover:\n\t- matcher: filesystem", ":2:1 YAML does not allow a tab"},
		{"tools: [“Read”]", ":1:9 curly quotes"},
		{"```yaml\ntools: [a]\n```", "Markdown code fence"},
		{"tools: [a\n", "invalid YAML"},
		{"tools: [caf\xe9]", ":1:12 the file is not UTF-8"},
		{"tools: [a] # \u202e", "control character U+202E"},
		{"tools: !include x.yml", "YAML tag"},
		{"- a", "a world must be a mapping"},
		{"entities: [{id: a}]", `needs "type"`},
		{"entities: [{type: dir, id: a}]", "not a type of entity"},
		{"entities: [{type: file, id: ../a}]", "outside the root"},
		{"entities: [{type: file, id: src}]", "does not name a file"},
		{"entities: [{type: mode, id: a, args: {}}]", "only an entity of type tool"},
		{"entities: [{type: tool, id: a, args: {to: send}}]", "unknown effect"},
		{"entities: [{type: tool, id: a, classes: a b}]", "not a class name"},
		{"entities: [{type: tool, id: a, attributes: {name: b}}]", "is built in"},
		{"harnesses: [claude]", "unknown harness"},
		{"discover: [{matcher: filesytem}]", `did you mean "filesystem"?`},
		{"discover: [{matcher: filesystem, root: ..}]", "outside this world's root"},
		{"discover: [{matcher: filesystem, root: /src}]", `write "./src"`},
		{"discover: [{matcher: filesystem, root: src/a.py}]", "not a folder"},
		{"discover: [{matcher: filesystem, exclude: [gen/]}]", "ambiguous"},
		{"discover: [{matcher: filesystem, exclude: [src]}]", "is a folder"},
		{"discover: [{matcher: filesystem, include: []}]", "matches nothing"},
		{"discover: [{matcher: filesystem, gitignore: never}]", "true or false"},
		{"projections: [{type: file, root: /usr}]", "at: /name"},
		{"projections: [{type: file, root: ~/x}]", "at: /name"},
		{"projections: [{type: file, root: /usr, at: /}]", "not a place"},
		{"projections: [{type: file, root: /usr, at: /a}, {type: file, root: /etc, at: /a/b}]", "already the place"},
		{"projections: [{type: exec}]", "does not say what it holds"},
		{"root: nowhere", "not a folder"},
		{"include: [missing.yml]", ":1:11 cannot include"},
		{"include: [umwelt.world.yml]", "include cycle"},
		{"snapshot: 3\nlevel: full\nnew: 1", "newer"},
		{"snapshot: 1\nlevel: outline", "only a full snapshot"},
		{"x-a: &a [*a]", "nested more than 64"},
		{"x-a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100), "nested more than 64"},
		{bomb, "more than 1000000 values"},
		{"tools: [" + strings.Repeat("a,", 2_000_000) + "]", "more than 1000000 values or lines"},
		{"snapshot: 1\ninputs: [" + strings.Repeat("a,", 2_000_000) + "]", "use --format json"},
		{"discover: [{matcher: filesystem, exclude: ['**/gen']}]", `/src/gen is a folder`},
		{"discover: [{matcher: filesystem, exclude: [gen]}]", `write "**/gen/"`},
		{"discover: [{matcher: filesystem, exclude: ['**/src/gen']}]", `write "**/src/gen/"`},
		{"discover: [{matcher: filesystem, exclude: ['{gen,out}']}]", `write "**/gen/" for`},
		{doubling, "longer than 64 KB"},
		{`discover: [{matcher: filesystem, include: "*a` + strings.Repeat("?", 20) + `"}]`, "too complex"},
		{strings.Repeat("#\n", 8<<20), "at most 8 MB"},
	} {
		t.Run(c[1], func(t *testing.T) {
			_, diags := try(t, filepath.Join(testkit.Tree(t, files{top: c[0], "src/a.py": "", "src/gen/b.py": ""}), top), world.Options{})
			if got := show(diags); !diags.HasErrors() || !strings.Contains(got, c[1]) {
				t.Errorf("got:\n%s", got)
			}
		})
	}
}

func TestEveryErrorComesInOneRun(t *testing.T) {
	w, diags := try(t, filepath.Join(testkit.Tree(t, files{top: "tools: [a, a, '${x}']\nmods: [b]\nhosts: [c.com]\ninclude: [gone.yml]"}), top), world.Options{})
	if len(diags) != 4 {
		t.Errorf("got:\n%s", show(diags))
	}
	expect(t, w, "tool#a network#c.com")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "tools:\n  - Read\n  - Édit\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, text := range []string{"\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), string(wide), `{"tools": ["Read", "Édit"]}`} {
		expect(t, load(t, files{top: text}), "tool#Read tool#Édit")
	}
}

func TestVarsOverrideOnlyTheOutermostFile(t *testing.T) {
	path := filepath.Join(testkit.Tree(t, files{
		"base.yml": "vars: {t: A}\ntools: ['${t}', B]\nmodes: ['${t}']",
		top:        "include: [base.yml]\nvars: {t: A}\ntools: ['${t}']",
	}), top)
	w, _ := try(t, path, world.Options{Vars: files{"t": "B"}})
	expect(t, w, "tool#B !tool#A mode#A !mode#B")
	if _, diags := try(t, path, world.Options{Vars: files{"tt": "B"}}); !diags.HasErrors() {
		t.Error("an undeclared --var is accepted")
	}
}

func TestFactsAndClamps(t *testing.T) {
	w := load(t, files{top: `
entities: [{type: file, id: a, classes: [z], attributes: {owners: [ana, bo], hot: True}}]
discover: [{matcher: filesystem, classes: [source]}]
fixed:
  network: {deny: ["*", "{a, b}.com c.com"], reason: say "no", allow: False, x-note: 1}
`})
	facts, _ := w.Facts("file", "/a", 0)
	equal(t, world.Facts{Classes: []string{"source", "z"}, Attributes: files{"owners": "ana bo", "hot": "true"}}, facts)
	var clamps []string
	for _, c := range w.Fixed[0].Clamps {
		clamps = append(clamps, c.Property.Text+": "+c.Value.Text)
	}
	equal(t, []string{`deny: "*", "{a,b}.com", "c.com"`, `reason: "say \"no\""`, "allow: false"}, clamps)
	if facts, _ := load(t, files{top: "tools: [Bash]"}).Facts("tool", "Bash", 0); len(facts.Classes) == 0 {
		t.Error("Bash lacks its built-in classes")
	}
}

func TestAnotherRevisionInACopy(t *testing.T) {
	outer := testkit.Tree(t, files{"org.yml": all + "tools: [A, B]", ".gitignore": "*.key", "repo/" + top: "tools: [Z]"})
	copied := testkit.Tree(t, files{top: "include: [../org.yml]\ntools: [A]", "old.txt": "", ".gitignore": "*.log"})
	w, diags := try(t, filepath.Join(copied, top), world.Options{Copy: copied, Original: filepath.Join(outer, "repo")})
	equal(t, "", show(diags))
	equal(t, copied, w.Root)
	expect(t, w, "tool#A !tool#B !file#/a.key !file#/a.log")
	if !slices.Contains(listing(w), "/old.txt") {
		t.Errorf("listed %q", listing(w))
	}
}

func listing(w *world.World) []string {
	var ids []string
	for f := range w.Files() {
		if f.Link != "" {
			f.ID += " -> " + f.Link
		}
		ids = append(ids, f.ID)
	}
	return ids
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{
		all + "tools: [a]\nfixed: {tool: {allow: false}}",
		"include: [base.yml]\nvars: {a: b}\nentities: [{type: tool, id: '${a}', args: {to: read file}, classes: [c]}]",
		"x-a: &a {type: exec, match: '*'}\nprojections: [{<<: *a}, {type: file, root: x, at: /y}]",
		"discover: [{matcher: acc, include: ['*.md'], gitignore: false}]",
		"snapshot: 1\nlevel: full\nviews: 2\nentities: [{type: tool, id: a, views: [{}]}]\nprojections: [{type: file, and: [{root: /a}]}]",
		"---\nname: a\nacc: {required: [a:b], role: admin, parent: a, roles: {a: {}}}\n---\n",
	} {
		f.Add(seed)
	}
	root := testkit.Tree(f, files{"base.yml": all + "tools: [a, b]", "acc.yml": "discover: [{matcher: acc}]"})
	f.Fuzz(func(t *testing.T, text string) {
		if (strings.Contains(text, "root") && strings.Contains(text, "..")) || strings.Contains(text, "root: /") {
			return // The walk stays in the test's own folder.
		}
		testkit.Write(t, root, files{top: text, "RBAC.md": text, "a/SOUL.md": text, "a/SKILL.md": text, "a/.gitignore": text})
		for _, name := range []string{top, "acc.yml"} {
			w, diags := try(t, filepath.Join(root, name), world.Options{})
			show(diags)
			for _, e := range w.Entities {
				if _, ok := w.Facts(e.Type, e.ID, w.Views-1); !ok {
					t.Errorf("%s#%s is listed and does not exist", e.Type, e.ID)
				}
			}
		}
	})
}

func TestAnExcludedNameMayBeAFolderWhereThatHidesNothing(t *testing.T) {
	load(t, files{
		top: "discover: [{matcher: filesystem, root: src, exclude: [build, .env, lib]}, {matcher: filesystem, root: other}]", ".gitignore": ".env/",
		"src/a/build/x": "", "src/b/build": "", "src/a/.env/x": "", "other/lib/x": "",
	})
}
