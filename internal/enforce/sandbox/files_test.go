//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const usualPolicy = allowExec + `
file:glob("/out/"), file:glob("src/**/*.py"), file#/NOTES.md { editable: true; }
file#/out/sub/locked.txt { editable: false; }
file#/out/review.txt { editable: ask; }
file#/out/keep.txt[access="delete"] { editable: false; }
file:glob(".env*"), file:glob("/secrets/") { visible: false; }
`

func usual(t *testing.T) *fixture {
	t.Helper()
	return setUp(t, wholeTree+anyProgram, usualPolicy, map[string]string{
		"NOTES.md": "notes\n", "docs/guide.md": "guide\n", "src/a.py": "a\n", "src/data.txt": "data\n",
		"out/old.txt": "old\n", "out/keep.txt": "keep\n", "out/review.txt": "review\n", "out/sub/locked.txt": "locked\n",
		"out/dir/one.txt": "one\n", "out/mixed/.env": "SECRET\n", "out/mixed/two.txt": "two\n",
		".env": "SECRET\n", "secrets/key": "SECRET\n", ".gitignore": "*.log\n", "debug.log": "SECRET\n", ".git/config": "SECRET\n",
	})
}

func TestWrites(t *testing.T) {
	t.Parallel()
	type files = map[string]string
	for _, c := range []struct {
		name, script string
		want         files
		refused      string
		kept         files
	}{
		{name: "in place", script: "echo b >> src/a.py", want: files{"src/a.py": "a\nb\n"}},
		{name: "by rename", script: "sed -i s/notes/new/ NOTES.md", want: files{"NOTES.md": "new\n"}},
		{name: "by a temporary folder", script: "mkdir t && echo b > t/x && mv t/x NOTES.md && rmdir t", want: files{"NOTES.md": "b\n"}},
		{name: "aside first, where deleting is denied", script: "cd out; mv keep.txt keep~ && echo b > keep.txt && rm keep~", want: files{"out/keep.txt": "b\n"}},
		{name: "new files by pattern", script: "mkdir -p src/p src/q; echo b > src/p/b.py; echo c > src/q/c.txt",
			want: files{"src/p/b.py": "b\n"}, refused: "write /src/q/c.txt", kept: files{"src/q/c.txt": "c\n"}},
		{name: "read-only", script: "! echo b > docs/guide.md && ! rm -f src/data.txt && ! chmod +x src/data.txt && ! touch docs/new && ! test -w src/data.txt",
			refused: "write /docs/guide.md, delete /src/data.txt, write /src/data.txt, write /docs/new"},
		{name: "ask", script: "! echo b > out/review.txt", refused: "write /out/review.txt"},
		{name: "deleting is denied", script: "mv out/keep.txt /tmp/keep; ! rm out/review.txt", refused: "delete /out/keep.txt, delete /out/review.txt"},
		{name: "over a hidden file", script: "echo b > out/mixed/.env", refused: "write /out/mixed/.env", kept: files{"out/mixed/.env": "b\n"}},
		{name: "guards", script: "cd out; mkdir .claude; for f in .gitignore x.umw .claude/settings.json; do echo b > $f; done",
			refused: "write /out/.claude/settings.json, write /out/.gitignore, write /out/x.umw",
			kept:    files{"out/.claude/settings.json": "b\n", "out/.gitignore": "b\n", "out/x.umw": "b\n"}},
		{name: "a guarded folder as a link", script: "ln -s dir out/.claude", refused: "write /out/.claude", kept: files{"out/.claude": "dir\n"}},
		{name: "through a link", script: "ln -s ../docs/guide.md out/l; ! echo b > out/l", want: files{"out/l": "-> ../docs/guide.md"}, refused: "write /docs/guide.md"},
		{name: "through a hard link", script: "ln docs/guide.md out/h && echo b > out/h",
			want: files{"out/h": "b\n"}, refused: "write /docs/guide.md", kept: files{"docs/guide.md": "b\n"}},
		{name: "through a descriptor", script: "exec 3< docs/guide.md; echo b > /proc/self/fd/3", refused: "write /docs/guide.md", kept: files{"docs/guide.md": "b\n"}},
		{name: "links to what is hidden", script: "ln -s ../.env out/e; ln -s /var out/v", refused: "write /out/e, write /out/v", kept: files{"out/e": "../.env\n", "out/v": "/var\n"}},
		{name: "a parent of a read-only file renamed", script: "! mv out/sub out/moved && ! mv docs out/docs", refused: "delete /out/sub/locked.txt, delete /docs/guide.md"},
		{name: "a folder renamed", script: "mv out/dir out/new && cat out/new/one.txt && ! ls out/dir", want: files{"out/dir/one.txt": gone, "out/new/one.txt": "one\n"}},
		{name: "a parent of a hidden file renamed", script: "mv out/mixed out/new && ! cat out/new/.env", want: files{"out/mixed/two.txt": gone, "out/new/two.txt": "two\n"}},
		{name: "a parent of a hidden file deleted", script: "rm -r out/mixed out/dir", want: files{"out/mixed/two.txt": gone, "out/dir/one.txt": gone}},
		{name: "a full folder is not empty", script: "! rmdir out/dir"},
		{name: "renamed to a refused name", script: "mv src/a.py src/a.txt", refused: "write /src/a.txt, delete /src/a.py", kept: files{"src/a.txt": "a\n"}},
		{name: "file and folder swapped", script: "cd out; rm -r dir old.txt; echo b > dir; mkdir old.txt; echo c > old.txt/c",
			want: files{"out/dir/one.txt": gone, "out/dir": "b\n", "out/old.txt": gone, "out/old.txt/c": "c\n"}},
		{name: "an empty folder", script: "mkdir out/empty; mkfifo out/pipe", want: files{"out/empty/": ""}},
		{name: "modes that shut the owner out", script: "mkdir out/m; echo b > out/m/f; echo c > src/c.txt; chmod 0 out/m src/c.txt",
			want: files{"out/m/f": "b\n"}, refused: "write /src/c.txt", kept: files{"src/c.txt": "c\n"}},
		{name: "opened and left as it was", script: ": >> out/old.txt"},
		{name: "outside the world", script: "echo b > /tmp/b && echo b > ~/b && ! touch /usr/b && ! touch /etc/b && ! touch /usr/bin/b && ! touch /b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := usual(t)
			before := contents(f.root)
			out, result := f.sh(c.script)
			if result.Status != 0 || strings.Contains(out, "SECRET") {
				t.Errorf("status %d\n%s", result.Status, out)
			}
			equal(t, "changes", fmt.Sprint(changes(before, f.root)), fmt.Sprint(c.want))
			equal(t, "refused", refused(result.Report), c.refused)
			if result.Kept != "" || c.kept != nil {
				equal(t, "kept", contents(result.Kept), c.kept)
			}
			equal(t, "left in the state folder", contents(filepath.Join(f.opts.Gate.State(), "runs")), files{})
		})
	}
}

func TestOnlyWhatIsVisibleIsThere(t *testing.T) {
	t.Parallel()
	f := usual(t)
	outside := testkit.Tree(t, map[string]string{"file": "SECRET\n"})
	testkit.Write(t, os.Getenv("HOME"), map[string]string{".cloud/credentials": "SECRET\n"})
	for link, target := range map[string]string{"env": "../.env", "folder": "../secrets", "out": outside, "good": "../src/a.py", "dir": "../out/dir"} {
		must(os.Symlink(target, f.path("docs/"+link)))
	}
	out, _ := f.sh(`find . ! -type d | LC_ALL=C sort; ls -d secrets .git 2>/dev/null
		cat docs/good docs/dir/one.txt /proc/self/cwd/NOTES.md
		cat .env docs/env docs/folder/key docs/out/file src/../.env debug.log .git/config /proc/1/root$PWD/.env /proc/self/root$PWD/.env \
			~/.cloud/credentials /etc/shadow ` + outside + `/file 2>/dev/null`)
	equal(t, "output", strings.Fields(out), strings.Fields(`./.gitignore ./NOTES.md ./docs/dir ./docs/good ./docs/guide.md
		./out/dir/one.txt ./out/keep.txt ./out/mixed/two.txt ./out/old.txt ./out/review.txt ./out/sub/locked.txt
		./src/a.py ./src/data.txt ./umwelt.umw ./umwelt.world.yml a one notes`))
}

func TestCopiesLookLikeTheOriginals(t *testing.T) {
	t.Parallel()
	f := usual(t)
	must(os.Chmod(f.path("src/data.txt"), 0o441))
	info, err := os.Stat(f.path("src/data.txt"))
	must(err)
	out, result := f.sh("stat -c '%a %s %Y' src/data.txt; cat src/data.txt; tar cf /tmp/t . && cp -r . /tmp/c && diff -r . /tmp/c && chmod 4755 src/a.py")
	equal(t, "output", out, fmt.Sprintf("441 5 %d\ndata\n", info.ModTime().Unix()))
	equal(t, "applied", result.Applied, 1)
	info, err = os.Stat(f.path("src/a.py"))
	must(err)
	equal(t, "mode, without set-uid", info.Mode(), 0o755)
}

func TestFoldersKeepTheirModes(t *testing.T) {
	t.Parallel()
	f := usual(t)
	must(os.Chmod(f.path("out/dir"), 0o777))
	must(os.Mkdir(f.path("out/own"), 0o755))
	testkit.Write(t, f.root, map[string]string{"out/own/a": ""})
	_, result := f.sh("cd out; mv dir moved; mkdir -m 1770 new; chmod 700 own mixed")
	modes := map[string]os.FileMode{}
	for _, name := range []string{"moved", "new", "own", "mixed"} {
		info, err := os.Stat(f.path("out/" + name))
		must(err)
		modes[name] = info.Mode() &^ os.ModeDir
	}
	equal(t, "modes", modes, map[string]os.FileMode{"moved": 0o777, "new": 0o770 | os.ModeSticky, "own": 0o700, "mixed": 0o755})
	equal(t, "refused", refused(result.Report), "write /out/mixed")
}

func TestEveryNameOfAHardLinkCanChange(t *testing.T) {
	t.Parallel()
	f := usual(t)
	for _, name := range []string{"a", "b", "c", "d"} {
		must(os.Link(f.path("out/old.txt"), f.path("out/"+name)))
	}
	before := contents(f.root)
	_, result := f.sh("cd out; echo a > a; echo b >> b; rm c; mv d e")
	equal(t, "refused", refused(result.Report), "")
	equal(t, "changes", changes(before, f.root), map[string]string{"out/a": "a\n", "out/b": "old\nb\n", "out/c": gone, "out/d": gone, "out/e": "old\n"})
}

func TestAFolderThatTheUserCannotWriteIn(t *testing.T) {
	t.Parallel()
	f := usual(t)
	must(os.Chmod(f.path("out/dir"), 0o555))
	t.Cleanup(func() { must(os.Chmod(f.path("out/dir"), 0o755)) })
	before := contents(f.root)
	out, _ := f.sh("cd out/dir; exec 2>/dev/null; echo b > one.txt && echo changed; touch new && echo made; rm new")
	want := "changed\n"
	if os.Getuid() == 0 {
		want += "made\n"
	}
	equal(t, "output", out, want)
	equal(t, "changes", changes(before, f.root), map[string]string{"out/dir/one.txt": "b\n"})
}

func TestAFolderWithAHiddenFileIsNotReplaced(t *testing.T) {
	t.Parallel()
	f := usual(t)
	_, result := f.sh("rm -r out/mixed; echo b > out/mixed")
	equal(t, "kept", contents(result.Kept), map[string]string{"out/mixed": "b\n"})
	if report := result.String(); !strings.Contains(report, "a folder stands there") {
		t.Errorf("the report is %q", report)
	}
}

func TestHolesAndOwnersSurvive(t *testing.T) {
	t.Parallel()
	f := usual(t)
	owner := os.Getuid()
	if owner == 0 {
		owner = 65534
	}
	must(os.Lchown(f.path("out/old.txt"), owner, -1))
	must(os.Chmod(f.path("out/old.txt"), 0o644))
	f.sh("truncate -s 32M out/s; echo middle >> out/s; truncate -s 64M out/s; mv out/old.txt out/new.txt")
	out, _ := f.sh(`tr -d '\0' < out/s; echo end >> out/s`)
	equal(t, "output", out, "middle\n")
	var sparse, moved syscall.Stat_t
	must(errors.Join(syscall.Stat(f.path("out/s"), &sparse), syscall.Stat(f.path("out/new.txt"), &moved)))
	equal(t, "size, megabytes on the disk, owner", []int64{sparse.Size, sparse.Blocks >> 11, int64(moved.Uid)}, []int64{64<<20 + 4, 0, int64(owner)})
}

func TestAFileIsWholeByEveryRoute(t *testing.T) {
	t.Parallel()
	out, _ := usual(t).sh("ls docs src >/dev/null; cat /proc/$$/cwd/docs/guide.md; probe undumpable src a.py; probe bind out/dir/s")
	equal(t, "output", out, "guide\na\nbound true\n")
}

func TestProjectionsStandAtTheirHostPaths(t *testing.T) {
	t.Parallel()
	other := testkit.Tree(t, map[string]string{"lib/words": "words\n", "lib/.env": "SECRET\n", "private": "SECRET\n", "one.conf": "one\n"})
	f := setUp(t, wholeTree+fmt.Sprintf("projections: [{type: exec, match: '*'}, {type: file, root: %s/lib, at: /dict}, {type: file, root: %[1]s/one.conf, at: /conf}]", other),
		usualPolicy+"file#/dict/new { editable: true; }", nil)
	before := contents(other)
	out, _ := f.sh("cd " + other + "; ls -A . lib; cat lib/words; echo b > lib/new; echo b > stray")
	equal(t, "output", strings.Fields(out), strings.Fields(".: lib one.conf lib: words words"))
	equal(t, "changes", changes(before, other), map[string]string{"lib/new": "b\n"})
}

func TestTheHostChangesFilesDuringTheRun(t *testing.T) {
	t.Parallel()
	f := usual(t)
	s := f.start(t.Context(), "sh", "-c", "cat docs/guide.md; ls -A src >/dev/null; echo ready; read x; cat docs/guide.md src/late.py; ls -A src; cat .env src/.env.new out/dir/key 2>/dev/null")
	s.expect("guide")
	s.expect("ready")
	testkit.Write(t, f.root, map[string]string{"next": "SECRET\n", "src/.env.new": "SECRET\n", "src/late.py": "late\n", "docs/guide.md": "edited\n"})
	must(os.Rename(f.path("next"), f.path(".env")))
	must(os.Remove(f.path("src/data.txt")))
	must(os.RemoveAll(f.path("out/dir")))
	must(os.Symlink("../secrets", f.path("out/dir")))
	out, result := s.finish()
	equal(t, "output", strings.Fields(out), strings.Fields("edited late a.py late.py"))
	equal(t, "report", result.String(), "")
}

func TestAnEditOnTheHostIsNeverLost(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, first, then, file string }{
		{"written first", "echo ours > out/old.txt", ":", "out/old.txt"},
		{"read first, written afterwards", "cat out/old.txt > /dev/null", "echo ours > out/old.txt", "out/old.txt"},
		{"saved over it unseen", ":", "echo ours > out/t; mv out/t out/old.txt", "out/old.txt"},
		{"created on both sides", "echo ours > out/new.txt", ":", "out/new.txt"},
		{"deleted", "rm out/old.txt", ":", "out/old.txt"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := usual(t)
			before := contents(f.root)
			s := f.start(t.Context(), "sh", "-c", c.first+"; sleep 0.02; echo ready; read x; "+c.then)
			s.expect("ready")
			testkit.Write(t, f.root, map[string]string{c.file: "theirs\n"})
			_, result := s.finish()
			equal(t, "changes", changes(before, f.root), map[string]string{c.file: "theirs\n"})
			if len(result.Refused) != 1 || !strings.Contains(result.Refused[0].Reason, "changed outside") {
				t.Fatalf("refused: %v", result.Refused)
			}
			if c.name != "deleted" {
				equal(t, "kept", contents(result.Kept), map[string]string{c.file: "ours\n"})
			}
		})
	}
}

func TestApplyingFollowsNoLink(t *testing.T) {
	t.Parallel()
	f := usual(t)
	outside := testkit.Tree(t, map[string]string{"one.txt": "outside\n", "twin": "twin\n"})
	must(os.Link(outside+"/twin", f.path("out/twin")))
	before := contents(outside)
	s := f.start(t.Context(), "sh", "-c", "cd out; for f in dir/one.txt dir/new old.txt twin; do echo b > $f; done; echo ready; read x")
	s.expect("ready")
	for link, target := range map[string]string{"out/dir": outside, "out/old.txt": outside + "/one.txt"} {
		must(os.RemoveAll(f.path(link)))
		must(os.Symlink(target, f.path(link)))
	}
	_, result := s.finish()
	equal(t, "changes outside", changes(before, outside), map[string]string{})
	equal(t, "refused", refused(result.Report), "write /out/dir/new, write /out/dir/one.txt, write /out/old.txt")
	equal(t, "the other name", contents(f.root)["out/twin"], "b\n")
}

func TestTwoRunsAtOnce(t *testing.T) {
	t.Parallel()
	f := usual(t)
	before := contents(f.root)
	var runs []*session
	for _, who := range []string{"x", "y"} {
		s := f.start(t.Context(), "sh", "-c", "mkdir out/new; echo $0 | tee out/new/$0 out/old.txt /tmp/mine; read z; cat /tmp/mine", who)
		s.expect(who)
		runs = append(runs, s)
	}
	outX, x := runs[0].finish()
	outY, y := runs[1].finish()
	equal(t, "private files", outX+outY, "x\ny\n")
	equal(t, "changes", changes(before, f.root), map[string]string{"out/new/x": "x\n", "out/new/y": "y\n", "out/old.txt": "x\n"})
	equal(t, "refused", []string{refused(x.Report), refused(y.Report)}, []string{"", "write /out/old.txt"})
}

func TestSyncAppliesWhileTheCommandRuns(t *testing.T) {
	t.Parallel()
	f := usual(t)
	s := f.start(t.Context(), "sh", "-c", `while read line; do eval "$line"; echo done; done`)
	step := func(script, output, wantRefused string, want map[string]string) {
		t.Helper()
		before := contents(f.root)
		s.send(script)
		for line := range strings.FieldsSeq(output + " done") {
			s.expect(line)
		}
		report, err := s.Sync()
		must(err)
		equal(t, script, changes(before, f.root), want)
		equal(t, script, refused(report), wantRefused)
	}
	step("echo b > out/b; echo c > src/c.txt", "", "write /src/c.txt", map[string]string{"out/b": "b\n"})
	step("echo bb >> out/b; exec 3> out/log", "", "", map[string]string{"out/b": "b\nbb\n", "out/log": ""})
	testkit.Write(t, f.root, map[string]string{"out/b": "host\n"})
	step("cat out/b; echo line >&3", "host", "", map[string]string{"out/log": "line\n"})
	step("rm out/b", "", "", map[string]string{"out/b": gone})
	_, result := s.finish()
	equal(t, "at the end", result.String(), "")
}

func TestCancellingAppliesNothing(t *testing.T) {
	t.Parallel()
	f := usual(t)
	before := contents(f.root)
	ctx, cancel := context.WithCancel(t.Context())
	s := f.start(ctx, "sh", "-c", "echo b > out/b; echo ready; sleep 60")
	s.expect("ready")
	cancel()
	_, result := s.finish()
	equal(t, "changes", changes(before, f.root), map[string]string{})
	equal(t, "kept", contents(result.Kept), map[string]string{"out/b": "b\n"})
}

func TestApproval(t *testing.T) {
	t.Parallel()
	for _, answer := range []bool{false, true} {
		f := setUp(t, wholeTree+anyProgram, allowExec+`file { editable: true; } file#/r { editable: ask; } file#/n { editable: false; }
			file[access="delete"] { ask-above: 2; }`, map[string]string{"r": "", "n": "", "a": "", "b": "", "c": ""})
		var asked []string
		f.person = &gate.Person{Ask: func(_ context.Context, a broker.Approval) gate.Reply {
			asked = append(asked, a.Accesses...)
			return map[bool]gate.Reply{true: gate.Yes, false: gate.No}[answer]
		}}
		before := contents(f.root)
		f.sh("rm a b c; for f in r n free; do echo b > $f; done")
		want := map[string]string{"free": "b\n", "b": gone, "c": gone}
		if answer {
			want = map[string]string{"free": "b\n", "r": "b\n", "a": gone, "b": gone, "c": gone}
		}
		equal(t, "asked", asked, []string{"write file#/r", "delete file#/a"})
		equal(t, "changes", changes(before, f.root), want)
	}
}

func TestAnApprovalLastsUntilItIsWithdrawn(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree+anyProgram+"tools: [Edit]\n", allowExec+`tool { allow: true; } file:glob("/p/") { visible: ask; editable: ask; }`, map[string]string{"p/a": "a", "p/b": "b"})
	s := f.start(t.Context(), "sh", "-c", `exec 2>/dev/null; while read x; do seen=$(cat p/a p/b); echo $x >> p/a; echo "[$seen]"; done`)
	edit := toolcall.Call{Context: f.opts.Gate.Who("Edit"), Args: map[string]json.RawMessage{"file_path": []byte(`"p/a"`)}}
	for i, want := range []string{"[]", "[a]", "[]"} {
		done := func() {}
		if i == 1 {
			call, err := f.opts.Gate.Begin(t.Context(), gate.Call{Call: edit, Asking: gate.HarnessAsks})
			must(err)
			done = f.lastRun.Serve(call)
		}
		must(s.Renew())
		s.send(fmt.Sprint(i))
		s.expect(want)
		_, err := s.Sync()
		must(err)
		done()
	}
	s.finish()
	equal(t, "the file", contents(f.root)["p/a"], "a1\n")
}

func TestCountersAndTaints(t *testing.T) {
	t.Parallel()
	const script = "cat inbox/mail inbox/mail many/* private 2>/dev/null; echo b > out/a; echo b > out/b"
	f := setUp(t, wholeTree+anyProgram, allowExec+`file:glob("/inbox/") { taints: untrusted; } task.untrusted file#/private { visible: false; }
		file:glob("/many/") { ask-above: 2; } file:glob("/out/") { editable: true; } file:glob("/out/")[access="write"] { max-calls: 1; }`,
		map[string]string{"inbox/mail": "mail ", "private": "private ", "many/1": "1 ", "many/2": "2 ", "many/3": "3 ", "out/x": ""})
	before := contents(f.root)
	out, _ := f.sh(script)
	equal(t, "read", out, "mail mail 1 2 ")
	equal(t, "changes", changes(before, f.root), map[string]string{"out/a": "b\n"})
}

func TestReportsStayText(t *testing.T) {
	t.Parallel()
	_, result := usual(t).sh(`echo b > "src/$(printf '\033[2J\377')"`)
	if text := result.String(); !strings.Contains(text, `/src/\x1b[2J\xff`) || strings.Contains(text, "\x1b") {
		t.Errorf("report: %q", text)
	}
}
