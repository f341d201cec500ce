package materialize_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/materialize"
	"github.com/umwelt-policy/umwelt/world"
)

type files = map[string]string

const top = "umwelt.world.yml"

var formats = []materialize.Format{materialize.YAML, materialize.JSON}

func sample(more files) files {
	tree := files{
		"base.yml": `
tools: [Read, "true", "1.0"]
entities:
  - {type: tool, id: mail, classes: [risky], attributes: {vendor: acme, empty: ""}, args: {to: send recipient}}
  - {type: exec, id: tar, usage: "-v"}
discover: [{matcher: filesystem, exclude: ["**/gen/"], classes: [source]}, {matcher: acc}]
projections: [{type: network, match: "*.example.com"}, {type: file, root: /usr/share/dict, at: /dict}]
fixed: {network: {deny: "bad.*"}}`,
		top:          "include: [base.yml]\nentities: [{type: tool, id: mail, classes: []}, {type: tool, id: 'true'}]",
		".gitignore": "*.log", "a.log": "", "src/a.py": "", "src/gen/b.py": "", "x/SKILL.md": "---\nacc: {required: [a:b]}\n---\n",
	}
	for _, name := range []string{"a b", "[id]", "a\nb", `"q'`, `b\s`, "{{x}}", "${x}", "# x", "a: b", "é😀", "\x1b[0m", "\u202e\u0085\u2028\ufeff", "\U000E0001", "x "} {
		tree["odd/"+name] = ""
	}
	maps.Copy(tree, more)
	return tree
}

func open(t testing.TB, path string) *world.World {
	t.Helper()
	w, diags, err := world.Load(path, world.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if diags.HasErrors() {
		t.Fatal(diags[0].Span, diags[0].Message)
	}
	return w
}

func write(t testing.TB, w *world.World, level materialize.Level, format materialize.Format) string {
	t.Helper()
	var out bytes.Buffer
	if err := materialize.Write(&out, w, materialize.Options{Level: level, Format: format}); err != nil {
		t.Fatal(err)
	}
	if format == materialize.JSON && !json.Valid(out.Bytes()) {
		t.Fatalf("invalid JSON:\n%s", &out)
	}
	return out.String()
}

func of(t testing.TB, tree files) *world.World {
	t.Helper()
	return open(t, filepath.Join(testkit.Tree(t, tree), top))
}

func TestEveryLevelReadsBackAndIsReproducible(t *testing.T) {
	w, elsewhere := of(t, sample(nil)), of(t, sample(nil))
	for _, level := range []materialize.Level{materialize.Summary, materialize.Outline, materialize.Full} {
		for _, format := range formats {
			text := write(t, w, level, format)
			if diff := cmp.Diff(text, write(t, elsewhere, level, format)); diff != "" {
				t.Errorf("%s %s differs between checkouts:\n%s", level, format, diff)
			}
			read, err := materialize.Read(filepath.Join(testkit.Tree(t, files{"s": text}), "s"))
			if err != nil {
				t.Fatalf("%v\n%s", err, text)
			}
			if diff := cmp.Diff(materialize.Take(w, level), read, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("%s %s:\n%s", level, format, diff)
			}
		}
	}
}

func TestProvenance(t *testing.T) {
	got := files{}
	s := materialize.Take(of(t, sample(files{top: "include: [base.yml]\ntools: [Read]\ndiscover: [{matcher: filesystem, root: src}]"})), materialize.Full)
	for _, e := range s.Entities {
		if e.Type != "role" {
			got[e.ID] = e.Provenance + " " + e.From
		}
	}
	want := files{"Read": "explicit " + top, "tar": "included base.yml", "/src/a.py": "discovered " + top, "x": "included x/SKILL.md"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOneNewThingIsOneAddedLine(t *testing.T) {
	const text = "discover: [{matcher: filesystem, root: src}]\n"
	for _, start := range []files{{top: text}, {top: text, "src/m.py": ""}} {
		for _, more := range []files{{"src/a.py": ""}, {"src/z.py": ""}, {"src/new/deep/a\nb": ""}, {"src/.gitignore": "x"}, {top: text + "tools: [Bash]"}} {
			changed := maps.Clone(start)
			maps.Copy(changed, more)
			for _, format := range formats {
				before := strings.Split(write(t, of(t, start), materialize.Outline, format), "\n")
				after := strings.Split(write(t, of(t, changed), materialize.Outline, format), "\n")
				kept := slices.DeleteFunc(slices.Clone(after), func(line string) bool { return !slices.Contains(before, line) })
				if len(after) != len(before)+1 || !slices.Equal(before, kept) {
					t.Errorf("%q:\n%s", more, cmp.Diff(before, after))
				}
			}
		}
	}
}

func TestStale(t *testing.T) {
	w := of(t, sample(nil))
	fresh := write(t, w, materialize.Outline, materialize.YAML)
	lines := strings.Count(fresh, "\n")
	for stored, want := range map[string]int{
		fresh: 0, strings.ReplaceAll(fresh, "\n", "\r\n"): 0, "": 1, fresh + "more\n": lines + 1, fresh[:len(fresh)-3]: lines,
		strings.Replace(fresh, "outline", "full", 1): 3,
	} {
		d, err := materialize.Stale(filepath.Join(testkit.Tree(t, files{"s": stored}), "s"), w, materialize.Options{Level: materialize.Outline, Format: materialize.YAML})
		if err != nil || (d == nil) != (want == 0) || (d != nil && d.Line != want) {
			t.Errorf("want line %d, got %+v, %v", want, d, err)
		}
	}
}

func TestASnapshotFindsItsRoot(t *testing.T) {
	w := of(t, sample(nil))
	text := write(t, w, materialize.Full, materialize.YAML)
	testkit.Write(t, w.Root, files{"saved/s.yml": text})
	if got := open(t, filepath.Join(w.Root, "saved/s.yml")).Root; got != w.Root {
		t.Errorf("the root is %s", got)
	}
}

func TestALargeSnapshotReplays(t *testing.T) {
	const count = 100_000
	for _, asJSON := range []bool{false, true} {
		var out bytes.Buffer
		err := snapshot.Write(&out, &snapshot.Snapshot{Version: 1, Level: snapshot.Full}, func(yield func(snapshot.Entity) bool) {
			for i := range count {
				id := fmt.Sprintf("/some/long/path/to/folder%d/file%d.go", i/20, i)
				if !yield(snapshot.Entity{Type: "file", ID: id, Provenance: snapshot.Discovered, From: top}) {
					return
				}
			}
		}, asJSON)
		if err != nil || out.Len() < 8<<20 {
			t.Fatal(out.Len(), err)
		}
		if got := len(of(t, files{top: out.String()}).Entities); got != count {
			t.Errorf("%d entities", got)
		}
	}
}

func FuzzNames(f *testing.F) {
	f.Add("a: \"b'\n")
	f.Add("No")
	f.Fuzz(func(t *testing.T, name string) {
		want := []snapshot.Entity{{Type: "tool", ID: strings.ToValidUTF8(name, "")}}
		for _, asJSON := range []bool{false, true} {
			var out strings.Builder
			if err := snapshot.Write(&out, &snapshot.Snapshot{Version: 1, Level: snapshot.Full}, slices.Values(want), asJSON); err != nil {
				t.Fatal(err)
			}
			if s, err := snapshot.Parse(out.String()); err != nil || !cmp.Equal(want, s.Entities) {
				t.Errorf("%v:\n%s", err, &out)
			}
		}
	})
}

func BenchmarkOutline(b *testing.B) {
	root := testkit.Tree(b, files{top: "discover: [{matcher: filesystem}]", ".gitignore": "*.log\nbuild/\n"})
	for i := range 20_000 {
		testkit.Write(b, root, files{fmt.Sprintf("p%d/q%d/f%d.go", i/1000, i/20, i): ""})
	}
	b.Run("umwelt", func(b *testing.B) {
		for b.Loop() {
			write(b, open(b, filepath.Join(root, top)), materialize.Outline, materialize.YAML)
		}
	})
	b.Run("filepath.WalkDir", func(b *testing.B) {
		for b.Loop() {
			if err := filepath.WalkDir(root, func(_ string, _ os.DirEntry, err error) error { return err }); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func TestAnAttributeOutlivesItsEntity(t *testing.T) {
	tree := files{
		"base.yml":   "entities: [{type: tool, id: A, attributes: {vendor: x}}, {type: tool, id: B}]\nfixed: {'tool[vendor=x]': {allow: ask}}",
		top:          "include: [base.yml]\ntools: [B]",
		"umwelt.umw": "tool:not([vendor]) { allow: true; }",
	}
	projecttest.Table(t, testkit.Tree(t, tree))
	tree[top] = write(t, of(t, tree), materialize.Full, materialize.YAML)
	request := &checker.Request{Access: checker.Use, Type: "tool", ID: "B"}
	if d := projecttest.Table(t, testkit.Tree(t, tree)).Check(request); d.Verdict != checker.Allow {
		t.Errorf("got %+v", d)
	}
}
