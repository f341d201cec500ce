package sqlitedb_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
	"github.com/umwelt-policy/umwelt/internal/review/sqlitedb"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/gen"
)

func build(t testing.TB, p *project.Project) []byte {
	t.Helper()
	data, err := sqlitedb.Build(p)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// ask runs a query in the real sqlite3.
func ask(t *testing.T, database []byte, mode, query string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "policy.db")
	if err := os.WriteFile(file, database, 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.Command(testkit.Need(t, "sqlite3"), "-init", os.DevNull, "-batch", "-bail", mode, file, query).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

type cell struct{ Principal, Mode, Tool, Skill, Task, Stage, Type, ID, Property string }

// answers asks the checker about every entity, property and context.
func answers(p *project.Project, contexts []cell) map[cell]string {
	var refs []checker.Ref
	for _, e := range p.World.Entities {
		if e.Type != "file" {
			refs = append(refs, checker.Ref{Type: e.Type, ID: e.ID})
		}
	}
	for f := range p.World.Files() {
		refs = append(refs, checker.Ref{Type: "file", ID: f.ID})
	}
	want := map[cell]string{}
	for _, c := range contexts {
		context := checker.Context{Principal: c.Principal, Mode: c.Mode, Tool: c.Tool, Skill: c.Skill}
		sample.Enter(&context, "task", c.Task)
		sample.Enter(&context, "stage", c.Stage)
		for _, ref := range refs {
			// A database knows of no task, so only a file that is not there is its own.
			own := checker.NotOwn
			if _, err := os.Lstat(p.World.PathOf(ref.ID)); ref.Type == "file" && err != nil {
				own = checker.Own
			}
			for _, property := range p.Sheet.Properties {
				if v, ok := p.Table.Value(&checker.Request{Context: context, Type: ref.Type, ID: ref.ID, Own: own}, property.Name); ok {
					c.Type, c.ID, c.Property = ref.Type, ref.ID, property.Name
					want[c] = v.Text + " @" + v.Source
				}
			}
		}
	}
	return want
}

func rows(t *testing.T, database []byte, query string) map[cell]string {
	var list []struct {
		cell
		Value, Source string
	}
	if err := json.Unmarshal([]byte(ask(t, database, "-json", query)), &list); err != nil {
		t.Fatal(err)
	}
	got := map[cell]string{}
	for _, r := range list {
		got[r.cell] = r.Value + " @" + r.Source
	}
	if len(got) != len(list) {
		t.Errorf("%d rows are repeated", len(list)-len(got))
	}
	return got
}

func equal(t *testing.T, want, got map[cell]string) {
	t.Helper()
	for c, value := range want {
		if got[c] != value {
			t.Fatalf("%+v: the view has %q, and the checker %q", c, got[c], value)
		}
	}
	if len(got) != len(want) {
		t.Fatalf("the view has %d rows, and the checker %d answers", len(got), len(want))
	}
}

func TestViewsEqualTheChecker(t *testing.T) {
	for seed := range uint64(15) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g := gen.New(seed)
			p := projecttest.Load(t, testkit.Tree(t, g.Project(30)))
			database := build(t, p)
			ids := func(entityType string) []string {
				list := []string{""}
				for _, e := range p.World.Listed(entityType) {
					list = append(list, e.ID)
				}
				return list
			}
			var contexts []cell
			for _, principal := range ids("principal") {
				for _, mode := range ids("mode") {
					contexts = append(contexts, cell{Principal: principal, Mode: mode})
				}
			}
			equal(t, answers(p, contexts), rows(t, database, "SELECT * FROM effective_properties"))

			pick := func(list []string) string { return list[g.IntN(len(list))] }
			tasks := append(strings.Fields(ask(t, database, "-list", "SELECT id FROM contexts WHERE type = 'task'")), "")
			var queries []string
			contexts = nil
			for range 12 {
				c := cell{Principal: pick(ids("principal")), Mode: pick(ids("mode")), Tool: pick(ids("tool")), Skill: pick(ids("skill")), Task: pick(tasks), Stage: pick(ids("stage"))}
				contexts, queries = append(contexts, c), append(queries, fmt.Sprintf(
					"SELECT *, context_stage AS stage FROM effective_properties_full WHERE (principal, mode, tool, skill, task, context_stage) = ('%s', '%s', '%s', '%s', '%s', '%s')",
					c.Principal, c.Mode, c.Tool, c.Skill, c.Task, c.Stage))
			}
			equal(t, answers(p, contexts), rows(t, database, strings.Join(queries, " UNION ")))
		})
	}
}

func TestTablesAndLinks(t *testing.T) {
	tree := map[string]string{
		project.WorldName: `entities:
  - {type: tool, id: "x'); DROP TABLE rules;--", classes: [odd], attributes: {vendor: acme}}
  - {type: stage, id: prod}
discover: [{matcher: filesystem, root: src/}]
fixed: {tool: {max-calls: 3}}`,
		project.PolicyName: `@entity stage { context: true; }
file { visible: false; }
file:glob("*.{py,go}") { visible: true; reason: "it's \"code\""; }
stage#prod file#a.py { editable: true; }`,
		"src/a.py": "", "src/key": "",
	}
	var databases [][]byte
	for range 2 {
		root := testkit.Tree(t, tree)
		if err := os.Symlink("key", filepath.Join(root, "src", "link.py")); err != nil {
			testkit.Skip(t, "needs symbolic links")
		}
		databases = append(databases, build(t, projecttest.Load(t, root)))
	}
	if !bytes.Equal(databases[0], databases[1]) {
		t.Error("two checkouts give different databases")
	}
	got := ask(t, databases[0], "-list", `PRAGMA integrity_check; PRAGMA user_version;
		SELECT id, provenance, origin, link FROM entities WHERE type IN ('file', 'tool');
		SELECT class, name, value FROM classes JOIN attributes USING (type, id);
		SELECT g.reason, ground, d.source FROM overrides JOIN rules g ON g.number = rule JOIN rules d ON d.number = overridden;
		SELECT selector, property, value FROM clamps;
		SELECT id, value FROM effective_properties WHERE property = 'visible';
		SELECT context_stage, value FROM effective_properties_full WHERE id = '/src/a.py' AND property = 'editable' AND tool = ''`)
	const want = `ok
1
/src/a.py|discovered|umwelt.world.yml|
/src/key|discovered|umwelt.world.yml|
/src/link.py|discovered|umwelt.world.yml|/src/key
x'); DROP TABLE rules;--|explicit|umwelt.world.yml|
odd|vendor|acme
it's "code"|exception|umwelt.umw:2
tool|max-calls|3
/src/a.py|true
/src/key|false
/src/link.py|false
|false
prod|true
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// The view here has 12 million rows about files, and almost none of them is stored.
func TestSizeIsNotAProduct(t *testing.T) {
	const principals, modes, folders = 200, 100, 200
	tree := map[string]string{}
	world, policy := "discover: [{matcher: filesystem, root: src/}]\nentities:\n", "file { editable: false; }\n"
	for i := range principals {
		world += fmt.Sprintf("  - {type: principal, id: p%d}\n", i)
		policy += fmt.Sprintf("principal#p%d dir#/src/d%d { editable: true; }\n", i, i%folders)
		tree[fmt.Sprintf("src/d%d/f", i%folders)] = ""
	}
	for i := range modes {
		world += fmt.Sprintf("  - {type: mode, id: m%d}\n", i)
		policy += fmt.Sprintf("mode#m%d file { editable: ask; }\n", i)
	}
	tree[project.WorldName], tree[project.PolicyName] = world, policy
	database := build(t, projecttest.Load(t, testkit.Tree(t, tree)))
	if len(database) > 4<<20 {
		t.Errorf("the database has %d bytes", len(database))
	}
	got := ask(t, database, "-list", "SELECT mode, id, value FROM effective_properties WHERE principal = 'p7' AND mode = '' AND property = 'editable' AND value <> 'false'")
	if want := "|/src/d7/f|true\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
