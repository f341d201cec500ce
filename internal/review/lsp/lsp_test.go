package lsp

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"
	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project/starter"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/gen"
	"github.com/umwelt-policy/umwelt/world"
)

func tree(t testing.TB) string {
	return testkit.Tree(t, map[string]string{
		"umwelt.world.yml": "tools: [Read, Bash]\nexecs: [git]\nentities: [{type: mode, id: review, classes: [careful]}]\ndiscover: [{matcher: filesystem}]\n",
		"umwelt.umw":       "file:glob(\"/src/\") { editable: false; }\nfile#/src/b.py { editable: true; }\n",
		"src/a.py":         "", "src/b.py": "", "more.umw": "",
	})
}

// open analyses a text in which | marks the cursor.
func open(w *workspace, path, text string) (*analysis, *document, int) {
	doc := &document{uriOf(path), path, &diag.Source{Text: strings.Replace(text, "|", "", 1)}}
	now := state{documents: map[string]*document{path: doc}}
	if doc.isWorld() {
		now.generation = len(text)
	}
	return w.current(now, doc), doc, max(strings.Index(text, "|"), 0)
}

func TestNeovimWithTheManualsLines(t *testing.T) {
	nvim := testkit.Need(t, "nvim")
	page, err := os.ReadFile(filepath.Join(testkit.Repo(), "docs", "editors.md"))
	if err != nil {
		t.Fatal(err)
	}
	home := testkit.Tree(t, map[string]string{"init.lua": string(regexp.MustCompile("(?s)```lua\n(.*?)```").FindSubmatch(page)[1])})
	path := filepath.Dir(testkit.Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	cmd := testkit.Exec(t, nvim, "--headless", "-n", "-u", filepath.Join(home, "init.lua"), "-l", filepath.Join(testkit.Repo(), "internal/review/lsp/testdata/session.lua"))
	cmd.Dir, cmd.Env = tree(t), []string{"HOME=" + home, "PATH=" + path}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "done") {
		t.Fatal(err, string(out))
	}
}

func TestCompletion(t *testing.T) {
	root := tree(t)
	for name, cases := range map[string]map[string]string{
		"umwelt.umw": {
			"ne|": "network", "mode#review to|": "tool", "tool#|": "Bash Read", "tool:is(#Read, #B|": "Bash", "mode.|": "careful", "task.|": "confined ignores-new-folder plain-git-settings",
			"file { e| }": "editable env exec", "tool { allow: | }": "ask false true", "exec#git:command(pus|": "push",
			"exec#git:command(stash dr|": "drop", "exec#git:flag(-f, --no-verif|": "--no-verify", "file#/src/|": "/src/a.py /src/b.py", "dir#/s|": "/src",
			`file:glob("/s|")`: "/src/", "file:gl|": "glob", "network[me|": "method", `@import "m|`: "more.umw", `@import "umwelt:se|`: "umwelt:secrets",
			"/* to|": "", `file:glob("{a,b}") { /* } */ vis|`: "visible", "@la|": "layer", "@layer a { tool { &#R|": "Read",
		},
		"umwelt.world.yml": {
			"pro|": "projections", "harnesses: [codex, cl|": "claude-code", "harnesses:\n  - ge|": "gemini", "discover:\n  - {matcher: f|": "filesystem",
			"discover:\n  - {matcher: acc, g|": "gitignore", "entities:\n- type: ne|": "network", "root: s|": "src/",
			"tools: [Read]\nfixed:\n  \"tool#R|": "Read", "fixed:\n  \"tool\": {av|": "available",
		},
	} {
		for text, want := range cases {
			var got []string
			w, path := &workspace{}, filepath.Join(root, name)
			saved, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			open(w, path, string(saved))
			a, doc, offset := open(w, path, text)
			for _, item := range complete(w.recent(a.state, doc), doc, offset).Items {
				got = append(got, item.Label)
			}
			if diff := cmp.Diff(want, strings.Join(got, " ")); diff != "" {
				t.Errorf("%q: %s", text, diff)
			}
		}
	}
}

func TestDefinitions(t *testing.T) {
	root := tree(t)
	for text, want := range map[string]string{
		`@import "mo|re.umw";`: "more.umw:0", "mode.care|ful tool { allow: true; }": "umwelt.world.yml:2", "file#/src/|a.py { visible: ask; }": "a.py:0",
		"jo|b { allow: true; }\n@entity job { context: false; }": "umwelt.umw:1",
	} {
		a, doc, offset := open(&workspace{}, filepath.Join(root, "umwelt.umw"), text)
		if found := a.definition(doc, offset); len(found) != 1 || fmt.Sprint(filepath.Base(found[0].URI), ":", found[0].Range.Start.Line) != want {
			t.Errorf("%q: got %v, want %s", text, found, want)
		}
	}
}

func FuzzCursor(f *testing.F) {
	f.Add(`a#b\ c:is("{", 'x') { &.d > e; } /* */ \`)
	f.Add(" \\")
	f.Fuzz(func(t *testing.T, text string) {
		if at := cursorAfter(text); len(at.compound) > len(text) || len(at.statement) > len(text) {
			t.Errorf("%+v", at)
		}
	})
}

func TestTheSchemaAgreesWithTheLoader(t *testing.T) {
	var s jsonschema.Schema
	if err := json.Unmarshal([]byte(WorldSchema), &s); err != nil {
		t.Fatal(err)
	}
	resolved, err := s.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	root := tree(t)
	judge := func(text string) (diag.List, error) {
		testkit.Write(t, root, map[string]string{"x.world.yml": text})
		_, diags, err := world.Load(filepath.Join(root, "x.world.yml"), world.Options{NoWalk: true})
		var value any
		if err != nil || yaml.Unmarshal([]byte(text), &value) != nil {
			t.Fatal(text, err)
		}
		return diags, resolved.Validate(value)
	}
	survey, err := starter.Look(root)
	if err != nil {
		t.Fatal(err)
	}
	texts := []string{
		survey.World(), "tools: Read", "tools:", "x-a: 1", "vars: {m: acc}\ndiscover: {matcher: '${m}', gitignore: 'False'}", "modes: [1, true]",
		"fixed: {network: {deny: [a.com, b.com]}, x-b: 1}", "entities: [{type: tool, id: t, args: {a: none}, attributes: {b: [1, 2]}, x-c: 1}]",
		"tool: [a]", "if: 1", "tools: [[a]]", "tools: ['']", "harnesses: [nobody]", "entities: [{type: tool}]", "entities: [{type: dir, id: a}]", "discover: [{root: src}]",
		"discover: [{matcher: files}]", "discover: [{matcher: acc, gitignore: maybe}]", "projections: [{type: exec}]", "fixed: {tool: false}", "root: [a]", "vars: [a]",
	}
	for seed := range 20 {
		texts = append(texts, gen.New(uint64(seed)).Standalone(".").String())
	}
	for _, text := range texts {
		if diags, invalid := judge(text); diags.HasErrors() != (invalid != nil) {
			t.Errorf("%s\nthe loader has errors: %v; the schema: %v", text, diags.HasErrors(), invalid)
		}
	}
	// The loader lists the words that it knows when it meets one that is like none.
	known := worldSchema()
	for text, want := range map[string]map[string]*schema{
		"qqqqqq: 1": known.Properties, "entities: [{type: tool, id: a, qqqqqq: 1}]": known.Defs["entity"].Properties,
		"discover: [{matcher: acc, qqqqqq: 1}]": known.Defs["discovery"].Properties, "projections: [{type: exec, match: a, qqqqqq: 1}]": known.Defs["projection"].Properties,
	} {
		diags, _ := judge(text)
		keys := strings.Split(strings.TrimPrefix(diags[0].Help, "use one of: "), ", ")
		if len(keys) != len(want) || slices.ContainsFunc(keys, func(key string) bool { return want[key] == nil }) {
			t.Errorf("%s: the loader knows %v, which are not the schema's keys", text, keys)
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(harness.Names())), known.Properties["harnesses"].Examples); diff != "" {
		t.Error(diff)
	}
}

// BenchmarkEdit times the findings after one edit of a policy with 1,000 rules.
func BenchmarkEdit(b *testing.B) {
	b.Run("alone", func(b *testing.B) { timeEdits(b, tree(b), "") })
	b.Run("with the packs", func(b *testing.B) {
		root := tree(b)
		survey, err := starter.Look(root)
		if err != nil {
			b.Fatal(err)
		}
		testkit.Write(b, root, map[string]string{"umwelt.world.yml": survey.World()})
		timeEdits(b, root, survey.Policy())
	})
}

func timeEdits(b *testing.B, root, start string) {
	var policy strings.Builder
	policy.WriteString(start)
	for i := range 500 {
		testkit.Write(b, root, map[string]string{fmt.Sprintf("pkg%d/gen/a.go", i): ""})
		fmt.Fprintf(&policy, "file:glob(\"/pkg%d/\") { editable: true; }\nfile:glob(\"/pkg%[1]d/gen/\") { editable: false; }\n", i)
	}
	w, path := &workspace{}, filepath.Join(root, "umwelt.umw")
	open(w, path, policy.String())
	for b.Loop() {
		doc := &document{uriOf(path), path, &diag.Source{Text: policy.String() + "tool#Raed { allow: true; }"}}
		if found := w.diagnostics(state{documents: map[string]*document{path: doc}}); len(found[doc.uri]) == 0 {
			b.Fatal("the slip was not found")
		}
	}
}
