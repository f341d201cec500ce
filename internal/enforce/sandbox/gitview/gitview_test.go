//go:build linux

package gitview

import (
	"crypto/sha1"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// What git does with the view in a real sandbox is tested in e2e/realwork.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	testkit.Need(t, "git")
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func newView(t *testing.T, root string) *View {
	return New(Options{
		Context: t.Context(), Root: root, State: t.TempDir(), Installed: func(string) bool { return true },
		Rules: &byEnding{ending: ".key"},
	})
}

// byEnding hides the files with one ending, and all in one folder.
type byEnding struct {
	ending, folder string
	asked          int
}

func (r *byEnding) HasFolder(string) bool      { return true }
func (r *byEnding) Stamp() string              { return r.ending }
func (r *byEnding) IsPlain(folder string) bool { return folder != r.folder }

func (r *byEnding) Hides(name string, _ bool) bool {
	r.asked++
	return path.Ext(name) == r.ending || path.Dir(name) == r.folder
}

func (r *byEnding) Table() (string, func(string) bool) {
	return r.ending, func(name string) bool {
		r.asked++
		return path.Ext(name) != r.ending
	}
}

func TestTheSieveKeepsOnlyWhatStillHolds(t *testing.T) {
	names := []string{"a.key", "b.pem", "inner/c"}
	for i := range minSieved {
		names = append(names, "src/"+strconv.Itoa(i))
	}
	state := t.TempDir()
	for _, step := range []struct {
		name   string
		rules  byEnding
		change func()
		want   []int
		asks   bool
	}{
		{"at first", byEnding{ending: ".key"}, nil, []int{0}, true},
		{"again", byEnding{ending: ".key"}, nil, []int{0}, false},
		{"a folder has got a policy", byEnding{ending: ".key", folder: "/r/inner"}, nil, []int{0, 2}, false},
		{"another table", byEnding{ending: ".pem"}, nil, []int{1}, true},
		{"another name", byEnding{ending: ".pem"}, func() { names[3] = "src/x.pem" }, []int{1, 3}, true},
		{"a torn file", byEnding{ending: ".pem"}, func() { sh(t, state, "truncate -s -4 *.sieve") }, []int{1, 3}, true},
	} {
		if step.change != nil {
			step.change()
		}
		got := New(Options{Root: "/r", State: state, Rules: &step.rules}).sieve("/r", names, "index")
		if !cmp.Equal(got, step.want) || (step.rules.asked > 0) != step.asks {
			t.Errorf("%s: got %v after %d questions, want %v", step.name, got, step.rules.asked, step.want)
		}
	}
}

// The survey is held against git's own listing of every commit, as a history grows and is packed.
func TestTheSurveyFindsEveryVersion(t *testing.T) {
	for _, init := range []string{"", "--object-format=sha256"} {
		root, state := testkit.Tree(t, nil), t.TempDir()
		for _, step := range []string{
			"git init -qb main " + init + "; mkdir -p a/b c; echo 1 > a/b/x.key; echo 2 > c/y; echo 3 > z; ci",
			"echo 4 > a/b/x.key; ci; git mv c a/d; ci; git gc -q",
			"git checkout -qb side HEAD~2; echo 5 > c/w.key; ci; git checkout -q main; git merge -q --no-commit -s ours side; echo 6 > a/e.key; ci",
			"git rm -rq a; ci; echo 7 > lost.key; ci; git reset -q --hard HEAD~; git repack -qd",
		} {
			sh(t, root, `git() { command git -c user.name=A -c user.email=a@example.com "$@"; }; ci() { git add -A; git commit -qm x; }; `+step)
			v := newView(t, root)
			v.State = state
			s := v.store(root + "/.git")
			must(t, s.learn())
			var got []string
			for name, ids := range s.record.files {
				for id := range slices.Chunk(ids, int(s.hash)) {
					got = append(got, fmt.Sprintf("%x\t%s %v", id, name, s.masked.has(string(id))))
				}
			}
			slices.Sort(got)
			want := sh(t, root, `for c in $(git rev-list --all --reflog); do git ls-tree -r $c; done | cut -d' ' -f3 | sed '/key$/{s/$/ true/;b}; s/$/ false/' | sort -u`)
			if diff := cmp.Diff(strings.Split(strings.TrimSpace(want), "\n"), got); diff != "" {
				t.Fatalf("after %s (-want +got):\n%s", step, diff)
			}
		}
	}
}

func TestMarksComeAndGo(t *testing.T) {
	for name, c := range map[string]struct{ init, then string }{
		"version 2": {"", ""},
		"version 3": {"", "touch later; git add -N later"},
		"version 4": {"", "git update-index --index-version 4"},
		"SHA-256":   {"--object-format=sha256", ""},
		"split":     {"", "git -c splitIndex.maxPercentChange=100 update-index --split-index; echo 2 > a.key; echo 2 > f7; git -c splitIndex.maxPercentChange=100 add -A; git rm -qf f9"},
		"offsets":   {"", "git -c index.threads=2 -c index.recordOffsetTable=true update-index --force-write-index --untracked-cache"},
	} {
		t.Run(name, func(t *testing.T) {
			long := strings.Repeat("d", 200)
			root := testkit.Tree(t, map[string]string{"a.key": "1", long + "/b.key": "1", "own.key": "1", "z": "1"})
			sh(t, root, "git init -q "+c.init+"; for i in $(seq 150); do echo $i > f$i; done; git add -A; git update-index --skip-worktree own.key\n"+c.then)
			want := sh(t, root, "git ls-files -ts")
			v, name := newView(t, root), root+"/.git/index"
			actual, err := os.Open(name)
			must(t, err)
			defer actual.Close()
			served, err := v.Open(name, actual, Caller{})
			must(t, err)
			content, err := readAll(served)
			must(t, err)
			must(t, os.WriteFile(name+".lock", content, 0o644))
			if diff := cmp.Diff("a.key\n"+long+"/b.key\nown.key\n", sh(t, root, "GIT_INDEX_FILE=.git/index.lock git ls-files -t | sed -n 's/^S //p'")); diff != "" {
				t.Errorf("marked (-want +got):\n%s", diff)
			}
			must(t, v.Replace(name+".lock", name))
			must(t, os.Rename(name+".lock", name))
			if diff := cmp.Diff(want, sh(t, root, "git fsck >/dev/null 2>&1; git ls-files -ts")); diff != "" {
				t.Errorf("the host's index (-before +after):\n%s", diff)
			}
		})
	}
}

func TestPlainSettings(t *testing.T) {
	const before = "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://example.com/a\n[branch \"old\"]\n\tremote = origin\n"
	for after, want := range map[string]bool{
		before + "[branch \"x\"]\nremote = origin\nmerge = refs/heads/x\n[user]\nname = A": true,
		strings.Split(before, "[branch")[0]:                                                true,
		before + "[branch \"x\"]\nremote = ext::sh":                                        false,
		before + "[user] name = A\n[core] fsmonitor = ./x":                                 false,
		before + "[user]\nname = A \\\\\n[include]\npath = x":                              false,
		strings.Replace(before, "example.com", "other.net", 1):                             false,
		before + "[": false,
	} {
		root := testkit.Tree(t, map[string]string{".git/config": before, ".git/config.lock": after})
		name := root + "/.git/config"
		held, err := os.OpenFile(name+".lock", os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		content, got, _ := NewSettings(name, false)
		if got {
			must(t, SaveSettings(name, content))
		}
		_, err = held.WriteString("\n[core]\npager = late")
		must(t, err)
		must(t, held.Close())
		text, _ := os.ReadFile(name)
		if wantText := map[bool]string{true: after, false: before}[want]; got != want || string(text) != wantText {
			t.Errorf("for\n%s\ngot %v and\n%s", after, got, text)
		}
	}
}

func TestForcedTarget(t *testing.T) {
	for line, want := range map[string]string{
		"reset --hard": "HEAD", "reset -q --hard v1 --": "v1", "checkout -qf -": "@{-1}", "checkout -fB old": "HEAD",
		"switch --discard-changes -c new v1": "v1", "checkout --force -bfix v1": "v1",
		"checkout -bfix v1": "", "checkout v1": "", "checkout -f v1 -- a": "", "checkout -f v1 a": "", "clean -f": "",
	} {
		got, isForced := parseCommand("", strings.Fields("git "+line)).forcedTarget()
		if isForced != (want != "") || (isForced && got != want) {
			t.Errorf("git %s: got %q, %v, want %q", line, got, isForced, want)
		}
	}
}

func TestWhichPatchesAreOfAHiddenFile(t *testing.T) {
	s := &store{view: newView(t, "/r"), checkout: checkout{top: "/r"}}
	for text, want := range map[string]bool{
		"--- a/x.key\n+++ /dev/null\n":                       true,
		"--- /dev/null\r\n+++ b/x y.key\t\r\n":               true,
		"--- \"a/\\303\\244.key\"\n+++ \"b/plain\"\n":        true,
		"--- x.key\n+++ x.key\n":                             true,
		"diff --git a/x y.key b/x y.key\nGIT binary patch\n": true,
		"diff --git a/x.key b/x.key\nBinary files differ\n":  false,
		"--- a/notes\n+++ b/notes\n--- x.key\n+x.key\n":      false,
		"GIT binary patch\n":                                 false,
	} {
		if got := s.patchesHidden([]byte(text)); got != want {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func FuzzIndex(f *testing.F) {
	head := make([]byte, statSize+sha1.Size)
	for version := range uint32(3) {
		x := index{version: 2 + version, hash: sha1.Size, entries: []entry{{head: head, name: "a/b"}, {head: head, name: "a/c", extended: skipWorktree}}}
		f.Add(x.format())
		x.extensions = append([]byte("link\x00\x00\x00\x2c\x01"), make([]byte, 43)...)
		f.Add(x.format())
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if p, err := parsePackIndex(content, sha1.Size); err == nil {
			p.inPackOrder()
		}
		parseRecord(content)
		(&store{view: &View{Options: Options{Rules: &byEnding{}}}}).patchesHidden(content)
		x, err := parseIndex(content, sha1.Size, func(string) ([]byte, error) { return content, nil })
		if err != nil {
			return
		}
		again, err := parseIndex(x.format(), sha1.Size, nil)
		if err != nil || !cmp.Equal(x.format(), again.format()) {
			t.Errorf("written and read again, it differs: %v", err)
		}
	})
}
