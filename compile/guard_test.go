package compile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func wideProject() map[string]string {
	return map[string]string{
		"umwelt.world.yml": `discover: [{matcher: filesystem, root: ., gitignore: false}]
projections: [{type: file, root: /, at: /.outside}, {type: file, root: "~", at: /.home}, {type: file, root: /tmp, at: /.tmp}]
entities: [{type: secret, id: a, attributes: {source: "file:token.txt"}}, {type: secret, id: b, attributes: {source: "file:~/token.txt"}}]`,
		"umwelt.umw":     `@import "more.css"; file { editable: true; } file:ignored:glob("*.db") { visible: ask; }`,
		"more.css":       "",
		".gitignore":     "build/\ntarget\nlogs/*\n*.db\nout\n!keep/out/\n",
		"pkg/.gitignore": "/gen\n",
	}
}

func TestWhatIsGuarded(t *testing.T) {
	p := projecttest.Load(t, testkit.Tree(t, wideProject()))
	reference := &cascade.Reference{Sheet: p.Sheet, Withheld: compile.Withheld(p.World)}
	reference.GuardPatterns, reference.GuardIDs = compile.Guards(p.World, p.Sheet)
	for want, ids := range map[checker.Verdict][]string{
		checker.Allow: {
			"/build/.gitignore", "/a/target/b/.gitignore", "/logs/old/.gitignore", "/pkg/gen/.gitignore", "/out/.gitignore",
			"/.ruff_cache/.gitignore", "/a/.pytest_cache/.gitignore", "/pytest-cache-files-x1/.gitignore", "/venv/.gitignore", "/.tmp/clone/.gitignore", "/.outside/var/tmp/a/.gitignore",
			"/node_modules/a/.claude/settings.local.json", "/.venv/lib/site-packages/a/.mcp.json", "/.home/a.db",
		},
		checker.Ask: {
			"/.gitignore", "/src/.gitignore", "/logs/.gitignore", "/gen/.gitignore", "/keep/out/.gitignore", "/lib/venv/.gitignore",
			"/.home/code/build/.gitignore", "/more.css", "/build/umwelt.umw", "/.tmp/umwelt.world.yml", "/a.db",
			"/.home/.claude/settings.json", "/.outside/home/ana/.claude/settings.json", "/build/.claude/settings.json", "/.claude/hooks/node_modules/a.js",
		},
		checker.Deny: {"/token.txt", "/.home/token.txt", "/.home/.local/state/umwelt/keys.json", "/.home/.local/state/umwelt/undo/a"},
	} {
		for _, id := range ids {
			request := &checker.Request{Access: checker.Write, Type: "file", ID: id}
			explained, err := reference.Explain(request)
			if err != nil {
				t.Fatal(err)
			}
			if got := p.Table.Check(request).Verdict; got != want || explained.Verdict != want {
				t.Errorf("writing %s: the table says %v and the reference %v, want %v", id, got, explained.Verdict, want)
			}
		}
	}
}

func TestATableDoesNotSayWhereItWasMade(t *testing.T) {
	digests := map[string]bool{}
	for _, place := range []string{"home/code/a", "elsewhere/b"} {
		disk := testkit.Tree(t, map[string]string{"home/.profile": ""})
		t.Setenv("HOME", filepath.Join(disk, "home"))
		testkit.Write(t, filepath.Join(disk, place), wideProject())
		digests[projecttest.Load(t, filepath.Join(disk, place)).Table.Digest()] = true
	}
	if len(digests) != 1 {
		t.Error("two checkouts have different tables")
	}
}

func TestOnlyAGitignoreWithAnEffectIsCompiled(t *testing.T) {
	root := testkit.Tree(t, wideProject())
	source, err := tablecache.Open(project.Options{Dir: root}, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	refresh := func(want bool, folders ...string) {
		t.Helper()
		if changed, err := source.Refresh(folders); err != nil || changed != want {
			t.Fatalf("%v: compiled again: %v (%v), want %v", folders, changed, err, want)
		}
	}
	refresh(true, "/pkg")
	testkit.Write(t, root, map[string]string{"build/a/.gitignore": "*", ".ruff_cache/.gitignore": "*", "pkg/gen/.gitignore": "*.txt"})
	refresh(false, "/build/a", "/.ruff_cache", "/pkg/gen")

	// Once its folder is no longer ignored, the file counts.
	if err := os.Remove(filepath.Join(root, "pkg/.gitignore")); err != nil {
		t.Fatal(err)
	}
	if _, err := source.Recheck(); err != nil {
		t.Fatal(err)
	}
	refresh(true, "/pkg/gen")
	refresh(true, "/pkg/gen")
	refresh(false, "/pkg/gen")
}
