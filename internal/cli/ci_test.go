package cli_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// workshop runs programs in a folder, with a home and a git identity of its own.
type workshop struct {
	*testing.T
	dir string
	env []string
}

func newWorkshop(t *testing.T, files map[string]string) *workshop {
	testkit.Need(t, "git")
	w := &workshop{t, testkit.Tree(t, files), os.Environ()}
	// The build uses the caches that are already warm, no network and no optimiser.
	caches := strings.Split(w.must(testkit.Need(t, "go"), "env", "GOMODCACHE", "GOCACHE"), "\n")
	w.env = append(w.env, "HOME="+t.TempDir(), "XDG_CONFIG_HOME="+t.TempDir(), "PRE_COMMIT_HOME="+t.TempDir(),
		"GOMODCACHE="+caches[0], "GOCACHE="+caches[1], "GOPROXY=off", "CGO_ENABLED=0", "GOFLAGS='-gcflags=-N -l' -ldflags=-s",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com")
	w.must("git", "init", "-q")
	return w
}

func (w *workshop) run(args ...string) (string, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = w.dir, w.env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (w *workshop) must(args ...string) string {
	w.Helper()
	out, err := w.run(args...)
	if err != nil {
		w.Fatalf("%s: %v\n%s", args, err, out)
	}
	return out
}

func (w *workshop) commit() {
	w.Helper()
	w.must("git", "add", "-A")
	w.must("git", "commit", "-q", "-m", "change")
}

// sourceFiles returns what `go install` and pre-commit need of this checkout.
func sourceFiles(t *testing.T) map[string]string {
	files := map[string]string{}
	repo := os.DirFS(testkit.Repo())
	err := fs.WalkDir(repo, ".", func(path string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case e.IsDir() && slices.Contains([]string{".git", ".ci", "bench", "dist", "node_modules"}, e.Name()):
			return fs.SkipDir
		case e.IsDir() && e.Name() == "testdata" && !strings.HasPrefix(path, "cmd/attacker/"): // the attacker embeds its own
			return fs.SkipDir
		// In a linked worktree .git is a file, whose copy would point the test at this repository.
		case !e.Type().IsRegular() || path == "umwelt" || path == ".git" || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		data, err := fs.ReadFile(repo, path)
		files[path] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestPreCommit(t *testing.T) {
	preCommit := testkit.Need(t, "pre-commit")
	binary := testkit.Binary(t)
	t.Parallel()
	source := newWorkshop(t, sourceFiles(t))
	source.must("chmod", "-R", "+x", "scripts")
	source.commit()
	source.must(preCommit, "validate-config", ".pre-commit-config.yaml")

	const world = "discover: [{matcher: filesystem, root: .}]\n"
	w := newWorkshop(t, map[string]string{
		".pre-commit-config.yaml": "repos:\n  - repo: file://" + filepath.ToSlash(source.dir) + "\n    rev: " + source.must("git", "rev-parse", "HEAD") +
			"    hooks: [{id: umwelt-check, args: [--strict]}, {id: umwelt-outline}, {id: umwelt-diff}]\n",
		"shared/base.umw":    "file { editable: false; }\n",
		"a/umwelt.world.yml": world, "a/umwelt.umw": `@import "../shared/base.umw";`, "a/old name.txt": "",
		"b/umwelt.world.yml": world, "b/umwelt.umw": "",
	})
	w.must("git", "add", "-A")
	for _, folder := range []string{"a", "b"} {
		w.must(binary, "materialize", folder+"/umwelt.world.yml", "--level=outline", "-o", folder+"/umwelt.outline.yml")
	}
	w.commit()
	w.must(preCommit, "run", "--all-files")
	w.must(preCommit, "install", "--hook-type", "pre-commit", "--hook-type", "commit-msg")
	if out := w.must("git", "commit", "--allow-empty", "-m", "nothing"); strings.Count(out, "umwelt check") != 1 {
		t.Errorf("want each hook once:\n%s", out)
	}
	refused := func(want, unwanted string) {
		t.Helper()
		w.must("git", "add", "-A")
		if out, err := w.run("git", "commit", "-m", "change"); err == nil || !strings.Contains(out, want) || strings.Contains(out, unwanted) {
			t.Fatalf("want a refusal with %q and without %q, got %v:\n%s", want, unwanted, err, out)
		}
	}

	testkit.Write(t, w.dir, map[string]string{"b/new.txt": ""})
	refused("b/umwelt.outline.yml was stale", "a/umwelt")
	w.commit()

	w.must("git", "rm", "a/old name.txt")
	refused("a/umwelt.outline.yml was stale", "b/umwelt")
	w.commit()

	testkit.Write(t, w.dir, map[string]string{"b/umwelt.umw": "file { editable: true; }\n"})
	refused("added: file { editable: true; } (b/umwelt.umw:1)", "a/umwelt")
	refused("SKIP=umwelt-diff", "stale")
	w.must("env", "SKIP=umwelt-diff", "git", "commit", "-m", "meant")

	testkit.Write(t, w.dir, map[string]string{"shared/base.umw": "file#umwelt.umw { visible: true; }\n"})
	refused("shared/base.umw:1:1: warning", "b/umwelt")
	w.must("git", "rm", "-f", "shared/base.umw")
	refused(`a/umwelt.umw:1:9: error: cannot import`, "stale")
}

// workflows returns this repository's workflow and the one in the manual.
func workflows(t *testing.T) map[string]string {
	repo := os.DirFS(testkit.Repo())
	own, err := fs.ReadFile(repo, ".github/workflows/umwelt.yml")
	if err != nil {
		t.Fatal(err)
	}
	page, err := fs.ReadFile(repo, "docs/ci.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(page), "```yaml .github/workflows/umwelt.yml\n")
	documented, _, _ := strings.Cut(rest, "```")
	return map[string]string{".github/workflows/own.yml": string(own), ".github/workflows/documented.yml": documented}
}

func TestWorkflowsPassActionlint(t *testing.T) {
	files := workflows(t)
	// With the action in place, its inputs are checked too.
	files["judge/action.yml"] = readAction(t)
	newWorkshop(t, files).must(testkit.Need(t, "actionlint"))
}
