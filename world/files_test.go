//go:build unix

package world_test

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/world"
)

func TestListing(t *testing.T) {
	root := testkit.Tree(t, files{
		top:          all + "projections: [{type: file, root: bin}]\nentities: [{type: file, id: b.log}, {type: file, id: zz}, {type: file, id: named}]",
		".gitignore": "*.log\nbin/", "a.log": "", "b.log": "", "bin/x": "", ".git/HEAD": "",
		"a b": "", "a/[id]/x": "", "a-z": "", "a0": "", "line\nbreak": "", "日本語": "",
	})
	link(t, root, files{
		"good": "a0", "chain": "good", "tool": "bin/x", "hidden": "a.log", "named": "a.log", "out": "/etc/passwd",
		"dangling": "gone", "folder": "a", "a/up": "..", "loop1": "loop2", "loop2": "loop1",
	})
	if err := syscall.Mkfifo(filepath.Join(root, "a/.gitignore"), 0o600); err != nil {
		t.Fatal(err)
	}
	w := open(t, filepath.Join(root, top))
	equal(t, []string{
		"/.gitignore", "/a b", "/a-z", "/a/.gitignore", "/a/[id]/x", "/a0", "/b.log", "/chain -> /a0", "/good -> /a0",
		"/line\nbreak", "/tool -> /bin/x", "/" + top, "/zz", "/日本語",
	}, listing(w))
	equal(t, []string{"/a", "/a/[id]"}, slices.Collect(w.Folders()))
	if got := show(w.Skipped()); len(w.Skipped()) != 2 || !strings.Contains(got, "/loop1") {
		t.Errorf("skipped:\n%s", got)
	}
	equal(t, []bool{true, true, false, false}, []bool{w.HasName("a.log", false), w.HasName("bin", true), w.HasName("bin", false), w.HasName("HEAD", false)})
	if !load(t, files{top: "", "x/y/z": ""}).HasName("z", false) {
		t.Error("a name outside every scope is missed")
	}
	equal(t, []bool{true, false}, []bool{w.IsFolder("/a"), w.IsFolder("/a0")})
}

func TestANameThatIsNotUTF8IsReported(t *testing.T) {
	root := testkit.Tree(t, files{top: all})
	if err := os.WriteFile(filepath.Join(root, "caf\xe9"), nil, 0o600); err != nil {
		testkit.Skip(t, "this file system refuses the name")
	}
	w := open(t, filepath.Join(root, top))
	equal(t, []string{"/" + top}, listing(w))
	if !strings.Contains(show(w.Skipped()), "not valid UTF-8") || exists(w, "file#/caf\xe9") {
		t.Errorf("skipped:\n%s", show(w.Skipped()))
	}
}

func TestIgnoreFilesAbove(t *testing.T) {
	root := testkit.Tree(t, files{
		".gitignore": "*.txt", "repo/.git/info/exclude": "*.md", "repo/.gitignore": "*.key\ntmp/\n/pkg/gen",
		"repo/pkg/" + top: all, "repo/pkg/.gitignore": "!ok.key", "repo/tmp/" + top: all,
	})
	expect(t, open(t, filepath.Join(root, "repo/pkg", top)), "file#/a.txt file#/a.md file#/ok.key !file#/a.key !file#/gen/a file#/x/gen")
	expect(t, open(t, filepath.Join(root, "repo/tmp", top)), "file#/a !file#/a.key")
}

func TestLoadingWithoutAWalk(t *testing.T) {
	path := filepath.Join(testkit.Tree(t, files{
		top: "discover: [{matcher: filesystem}, {matcher: acc}]", "a/.gitignore": "*.log", "b/.gitignore": "*.tmp", "s/SKILL.md": "",
	}), top)
	walked := open(t, path)
	equal(t, []string{"a/.gitignore", "b/.gitignore", "s/SKILL.md"}, walked.TreeFiles)
	noWalk := world.Options{NoWalk: true, TreeFiles: walked.TreeFiles, Progress: func(int, bool) { t.Error("it walks") }}
	w, _ := try(t, path, noWalk)
	equal(t, walked.Inputs, w.Inputs)
	noWalk.TreeFiles = []string{"a/.gitignore", "gone/SKILL.md", "other.txt", "closed/"}
	w, diags := try(t, path, noWalk)
	equal(t, "", show(diags))
	expect(t, w, "!file#/a/x.log file#/b/x.tmp !skill#s !file#/closed/x")
}

// ignoredByGit asks git itself, with no configuration but the repository's.
func ignoredByGit(t *testing.T, root string, paths []string) map[string]bool {
	t.Helper()
	cmd := exec.Command(testkit.Need(t, "git"), "-c", "core.ignorecase=false", "-c", "core.excludesFile="+os.DevNull, "check-ignore", "--no-index", "-z", "--stdin")
	cmd.Dir, cmd.Stdin = root, strings.NewReader(strings.Join(paths, "\x00"))
	out, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || failed.ExitCode() != 1) {
		t.Fatal(err)
	}
	ignored := map[string]bool{}
	for path := range strings.SplitSeq(string(out), "\x00") {
		ignored[path] = true
	}
	return ignored
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	one := func(list ...string) string { return list[random.IntN(len(list))] }
	folders := []string{"a", "b", "ab", "c.d"}
	names := []string{"x", "ax", "x.log", "X.LOG", ".env", "é", "x y", "x ", "#x", "!x", "[x]", "*", "-", "]", "1", `\`}
	line := func() string {
		parts := make([]string, 1+random.IntN(3)*random.IntN(2))
		for i := range parts {
			parts[i] = one(one(folders...), one(folders...), one(names...), one(
				"*", "**", "***", "a*", "*b", "*.log", "?", "??", "x*g", "**x", "a?", `\#x`, `\!x`, `x\ `, `\*`, `\[x]`, `\\`, "x  ",
				"[a-c]", "[!a]", "[^x]*", "[]]", "[a-]", "[x", "[[:digit:]]", "[[:upper:]]*", "[[:nope:]]", "[[:x]", `[\]-a]`, "[z-a]", "[é]?"))
		}
		return one("", "", "", "!") + one("", "", "/") + strings.Join(parts, "/") + one("", "", "/") + one("\n", "\n", "\r\n")
	}
	// Each folder of one repository is a trial, so git runs once.
	tree, ignoredCount := files{top: all}, 0
	var written, unwritten []string
	for trial := range 200 {
		base := "t" + string(rune('a'+trial/26)) + string(rune('a'+trial%26)) + "/"
		for _, folder := range []string{"", one(folders...) + "/", one(folders...) + "/" + one(folders...) + "/"} {
			for range 1 + random.IntN(6) {
				tree[base+folder+".gitignore"] += line()
			}
		}
		for i := range 40 {
			path := base
			for range random.IntN(4) {
				path += one(folders...) + "/"
			}
			if path += one(names...); i < 8 {
				tree[path], written = "", append(written, path)
			} else {
				unwritten = append(unwritten, path)
			}
		}
	}
	root := testkit.Tree(t, tree)
	if out, err := exec.Command(testkit.Need(t, "git"), "init", "-q", "--template=", root).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	w, paths := open(t, filepath.Join(root, top)), slices.Concat(written, unwritten)
	ignored, listed := ignoredByGit(t, root, paths), listing(w)
	for i, path := range paths {
		_, found := slices.BinarySearch(listed, "/"+path)
		if exists(w, "file#/"+path) == ignored[path] || (i < len(written) && found == ignored[path]) {
			t.Fatalf("%q: git ignores it: %v; listed: %v; rules: %q", path, ignored[path], found, tree[path[:4]+".gitignore"])
		}
		if ignored[path] {
			ignoredCount++
		}
	}
	if ignoredCount < len(paths)/10 || ignoredCount > len(paths)*9/10 {
		t.Errorf("%d of %d paths are ignored, which tests little", ignoredCount, len(paths))
	}
}

func TestGoSourceTree(t *testing.T) {
	out, err := exec.Command(testkit.Need(t, "go"), "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	source, err := filepath.EvalSymlinks(filepath.Join(strings.TrimSpace(string(out)), "src"))
	if err != nil {
		t.Fatal(err)
	}
	var want []string
	err = fs.WalkDir(os.DirFS(source), ".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && strings.HasSuffix(path, ".go") && !strings.Contains("/"+path, "/testdata/") {
			want = append(want, "/"+path)
		}
		return err
	})
	if err != nil || len(want) < 3000 {
		t.Fatalf("%d files: %v", len(want), err)
	}
	slices.Sort(want)
	w := load(t, files{top: "root: " + source + "\ndiscover: [{matcher: filesystem, include: ['*.go'], exclude: ['**/testdata/'], gitignore: false}]"})
	var got []string
	for f := range w.Files() {
		got = append(got, f.ID)
	}
	equal(t, want, got)
}
