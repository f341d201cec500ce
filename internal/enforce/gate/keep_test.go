package gate_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/undo"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// newCheckout returns a machine whose project has committed, changed, new and ignored files.
func newCheckout(t *testing.T) *machine {
	testkit.Need(t, "git")
	m := &machine{t: t, state: t.TempDir()}
	m.root = testkit.Tree(t, map[string]string{
		"umwelt.world.yml": "tools: [Bash, Write, Edit]\nprojections: [{type: exec, match: '*'}, {type: file, root: .}]\n",
		"umwelt.umw":       mayRun + "file { editable: true; } file#locked { editable: false; }",
		".gitignore":       "build/\n*.db\n", "src/clean": "clean", "src/dirty": "old", "staged/a": "old",
	})
	m.tmp = m.root
	m.sh(`git init -q; git add -A; git -c user.name=t -c user.email=t@example.test commit -qm first
		echo new > src/dirty; echo new > staged/a; git add staged
		mkdir -p build node_modules/a drafts/private drafts/empty; echo x > build/out; echo x > node_modules/a/b
		echo data > local.db; echo one > drafts/private/one; echo two > drafts/run; echo notes > notes; echo x > locked
		chmod 750 drafts/run; chmod 700 drafts/private; ln -s run drafts/link`)
	return m
}

func (m *machine) sh(script string) {
	m.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = m.root, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + m.state}
	if out, err := cmd.CombinedOutput(); err != nil {
		m.t.Fatalf("%v: %s", err, out)
	}
}

// bash runs a command as a harness does, after its hook.
func (m *machine) bash(command string) {
	m.t.Helper()
	m.allow("Bash", map[string]string{"command": command})
	m.sh(command)
}

func (m *machine) entries() []undo.Entry {
	entries, err := undo.List(m.state, func(root string) bool { return root == m.root })
	m.must(err)
	return entries
}

// kept spells the files of each call, the latest first.
func (m *machine) kept() (calls []string) {
	for _, e := range m.entries() {
		var files []string
		for _, f := range e.Files {
			files = append(files, strings.TrimPrefix(f.Path, m.root+"/")+" "+f.State.String())
		}
		calls = append(calls, strings.Join(files, ", "))
	}
	return calls
}

func (m *machine) wantKept(want ...string) {
	m.t.Helper()
	if diff := cmp.Diff(want, m.kept()); diff != "" {
		m.t.Fatal(diff)
	}
}

// undo restores the last call that is not itself an undo.
func (m *machine) undo(force bool) []undo.Outcome {
	m.t.Helper()
	for _, e := range m.entries() {
		if !e.ByUndo {
			outcomes, err := undo.Restore(m.state, e.ID, func(undo.File) bool { return force })
			m.must(err)
			return outcomes
		}
	}
	m.t.Fatal("nothing is kept")
	return nil
}

// tree describes each file, link and folder of the project.
func (m *machine) tree() map[string]string {
	all := map[string]string{}
	m.must(filepath.Walk(m.root, func(path string, info fs.FileInfo, err error) error {
		if info.Name() == ".git" {
			return filepath.SkipDir
		}
		target, _ := os.Readlink(path)
		content, _ := os.ReadFile(path)
		all[path] = info.Mode().String() + target + string(content)
		return err
	}))
	return all
}

func (m *machine) wantTree(want map[string]string) {
	m.t.Helper()
	if diff := cmp.Diff(want, m.tree()); diff != "" {
		m.t.Fatal(diff)
	}
}

func TestWhatAHookKeeps(t *testing.T) {
	t.Parallel()
	for command, want := range map[string][]string{
		"rm src/clean; rm -r build node_modules": nil,
		"mv drafts elsewhere":                    nil,
		"touch notes; false && rm local.db; :":   nil,
		"rm -r src staged local.db":              {"src/dirty deleted, staged/a deleted, local.db deleted"},
		"mv notes local.db":                      {"local.db overwritten"},
		"mv notes x; rm x":                       {"notes deleted"},
		"echo > notes; sed -i s/n/m/ src/*":      {"notes overwritten, src/dirty overwritten"},
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			m := newCheckout(t)
			m.bash(command)
			m.wantKept(want...)
		})
	}
}

func TestUndoGoesBackCallByCall(t *testing.T) {
	t.Parallel()
	m := newCheckout(t)
	var trees []map[string]string
	for _, command := range []string{"echo second > notes", "echo third > notes", "rm -r drafts notes"} {
		trees = append(trees, m.tree())
		m.bash(command)
	}
	for i := len(trees) - 1; i >= 0; i-- {
		m.undo(false)
		m.wantTree(trees[i])
	}
}

func TestUndoLeavesNewerWork(t *testing.T) {
	t.Parallel()
	for name, work := range map[string]func(*machine){
		"after a write": func(m *machine) {
			m.allowWrite("notes", "agent")
			m.write("notes", "mine")
		},
		"after an edit": func(m *machine) {
			m.allow("Edit", map[string]string{"file_path": m.path("notes"), "old_string": "no", "new_string": "quo"})
			m.write("notes", "mine")
		},
		"after a command": func(m *machine) {
			m.bash("echo agent > notes")
			m.write("notes", "mine")
			m.must(os.Chtimes(m.path("notes"), time.Time{}, time.Now().Add(time.Minute)))
		},
		"after a delete": func(m *machine) {
			m.bash("rm notes")
			m.write("notes", "mine")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newCheckout(t)
			before := m.tree()
			work(m)
			newer := m.tree()
			m.undo(false)
			m.wantTree(newer)
			m.undo(true)
			m.wantTree(before)
			_, err := undo.Restore(m.state, m.entries()[0].ID, nil)
			m.must(err)
			m.wantTree(newer)
		})
	}
}

func TestUndoFollowsNoLink(t *testing.T) {
	t.Parallel()
	m, outside := newCheckout(t), t.TempDir()
	m.bash("rm -r drafts")
	m.must(os.Symlink(outside, m.path("drafts")))
	for _, o := range m.undo(true) {
		if o.Restored {
			t.Errorf("%s was restored", o.Path)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("undo wrote %v", entries)
	}
}

func TestWhatCannotBeKeptAsks(t *testing.T) {
	t.Parallel()
	m := newCheckout(t)
	m.must(os.Truncate(m.path("local.db"), 3<<30))
	for command, want := range map[string]checker.Verdict{"rm local.db": checker.Ask, "mv local.db b.db && ls": checker.Allow, "rm notes locked": checker.Deny} {
		if got := m.hook("one", "Bash", map[string]string{"command": command}); got != want {
			t.Errorf("%s: %v, want %v", command, got, want)
		}
	}
	run := begin(t, m.gate("one"), nil)
	if run.Keep(t.Context(), "/local.db", gate.Overwritten) == nil || len(run.Refusals()) != 1 {
		t.Error("a run may lose a file that cannot be kept")
	}
}

func TestWhatARunKeeps(t *testing.T) {
	t.Parallel()
	m := newCheckout(t)
	before := m.tree()
	run := begin(t, m.gate("one"), nil)
	remove := func(ids ...string) {
		for _, id := range ids {
			m.must(run.Keep(t.Context(), id, gate.Unlinked))
			m.must(os.Remove(m.path(id)))
		}
	}
	m.must(run.Keep(t.Context(), "/notes", gate.Overwritten))
	m.write("notes", "by the run")
	// This delete fails, and must leave no second name on the file.
	m.must(run.Keep(t.Context(), "/local.db", gate.Unlinked))
	m.write("made/new", "")
	run.Created("/made")
	run.Created("/made/new")
	run.Moving("/drafts", "/made/old")
	m.must(os.Rename(m.path("drafts"), m.path("made/old")))
	remove("/made/new", "/made/old/private/one", "/made/old/private", "/made/old/run", "/made/old/link", "/made/old/empty", "/made/old", "/made")
	m.must(run.End())

	m.wantKept("notes overwritten, drafts/private/one deleted, drafts/run deleted, drafts/link deleted, drafts/empty deleted")
	m.sh(`test -z "$(find local.db -links +1)"`)
	m.undo(false)
	m.wantTree(before)
}

// An MCP server outside the sandbox makes its changes unseen, but the proxy sees the call end.
func TestAServersCallIsKeptAheadAndOwnsWhatItMakes(t *testing.T) {
	t.Parallel()
	m := newCheckout(t)
	m.write("umwelt.umw", mayRun+"file:own, file#/notes { editable: true; }")
	g := m.gate("one")
	for _, name := range []string{"notes", "new", "new"} {
		args, err := gate.ParseArgs([]byte(`{"file_path":"` + name + `","content":"` + name + `!"}`))
		m.must(err)
		run, err := g.Begin(t.Context(), gate.Call{Call: toolcall.Call{Context: g.Who("Write"), Args: args}})
		m.must(err)
		m.write(name, name+"!")
		m.must(run.End())
	}
	m.wantKept("notes overwritten")
	m.write("notes", "mine")
	m.wantKept("notes changed since")
}
