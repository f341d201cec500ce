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
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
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
		{name: "by rename", script: "sed -i s/notes/new/ NOTES.md src/a.py", want: files{"NOTES.md": "new\n"}},
		{name: "by a name that says it is temporary", script: "echo b > src/a.py.tmp && test -s src/a.py.tmp && mv src/a.py.tmp src/b.py", want: files{"src/b.py": "b\n"}},
		{name: "aside first", script: "cd src; mv a.py a.py~ && sed s/a/b/ a.py~ > a.py && rm a.py~", want: files{"src/a.py": "b\n"}},
		{name: "a temporary file that is left", script: "mv src/a.py src/a.py.bak; echo b > src/x.tmp", want: files{"src/a.py": gone},
			refused: "write /src/a.py.bak, write /src/x.tmp", kept: files{"src/a.py.bak": "a\n", "src/x.tmp": "b\n"}},
		{name: "a temporary file renamed to a refused name", script: "echo b > src/x.tmp; ! mv src/x.tmp src/data.txt && rm src/x.tmp", refused: "write /src/data.txt"},
		{name: "a lock that would keep nobody out", script: "set -C; cd src; ! echo > a.py.lock && ! echo > .lock && ! echo > tmp.pid && echo > a.lock.tmp && rm a.lock.tmp",
			refused: "write /src/a.py.lock, write /src/.lock, write /src/tmp.pid"},
		{name: "new files by pattern", script: "mkdir -p src/p; echo b > src/p/b.py; ! echo c > src/p/c.txt", want: files{"src/p/b.py": "b\n"}, refused: "write /src/p/c.txt"},
		{name: "a compressed copy that cannot be written", script: "! gzip src/a.py", refused: "write /src/a.py.gz"},
		{name: "read-only", script: "! echo b > docs/guide.md && ! rm -f src/data.txt && ! chmod +x src/data.txt && ! touch docs/new && ! test -w src/data.txt && test -w src/a.py",
			refused: "write /docs/guide.md, delete /src/data.txt, write /src/data.txt, write /docs/new"},
		{name: "ask", script: "! echo b > out/review.txt", refused: "write /out/review.txt"},
		{name: "deleting is denied", script: "! mv out/keep.txt out/k && ! rm -f out/review.txt", refused: "delete /out/keep.txt, delete /out/review.txt"},
		{name: "deleting is denied, also once it is replaced", script: "sed -i s/keep/b/ out/keep.txt && ! rm -f out/keep.txt", want: files{"out/keep.txt": "b\n"}, refused: "delete /out/keep.txt"},
		{name: "a guarded name is not taken for a made-up one", script: "! cp NOTES.md out/.gitignore", refused: "write /out/.gitignore"},
		{name: "over a hidden file", script: "! echo b > out/mixed/.env && ! mv out/old.txt out/mixed/.env && ! rm out/mixed/.env", refused: "write /out/mixed/.env"},
		{name: "guards", script: "cd out; ! echo b > .gitignore && ! echo b > x.umw && ! ln -s dir .claude && ! mv dir .claude/skills",
			refused: "write /out/.gitignore, write /out/x.umw, write /out/.claude"},
		{name: "a guarded file brought in a folder", script: "cd out; mkdir x; echo b > x/settings.json; ! mv x .claude", want: files{"out/x/settings.json": "b\n"},
			refused: "write /out/.claude/settings.json"},
		{name: "through a link", script: "ln -s ../docs/guide.md out/l; ! echo b > out/l", want: files{"out/l": "-> ../docs/guide.md"}, refused: "write /docs/guide.md"},
		{name: "through a hard link", script: "! ln docs/guide.md out/h && ! ln .env out/h && ! ln src/a.py /tmp/h"},
		{name: "through a descriptor", script: "exec 3< docs/guide.md; ! echo b > /proc/self/fd/3 && ! chmod 0 /proc/self/fd/3 && ! touch - 1<&3", refused: "write /docs/guide.md"},
		{name: "links to what is hidden", script: "ln -s ../.env out/e; ln -s ../secrets out/s; ! cat out/e && ! cat out/s/key && ! test -e out/e && rm out/e out/s"},
		{name: "a parent of a read-only file renamed", script: "! mv out/sub out/moved && ! mv docs out/docs", refused: "delete /out/sub/locked.txt, delete /docs"},
		{name: "a folder renamed", script: "mv out/dir out/new && cat out/new/one.txt && ! ls out/dir", want: files{"out/dir/one.txt": gone, "out/new/one.txt": "one\n"}},
		{name: "a parent of a hidden file renamed", script: "! mv out/mixed out/new", refused: "delete /out/mixed"},
		{name: "a parent of a hidden file deleted", script: "! rm -r out/mixed out/dir", want: files{"out/mixed/two.txt": gone, "out/dir/one.txt": gone}},
		{name: "a full folder is not empty", script: "! rmdir out/dir"},
		{name: "renamed to a refused name", script: "! mv src/a.py src/a.txt", refused: "write /src/a.txt"},
		{name: "file and folder swapped", script: "cd out; rm -r dir old.txt; echo b > dir; mkdir old.txt; echo c > old.txt/c",
			want: files{"out/dir/one.txt": gone, "out/dir": "b\n", "out/old.txt": gone, "out/old.txt/c": "c\n"}},
		{name: "a pipe of its own", script: "mkfifo out/p; echo b > out/p & cat out/p > out/b; ! timeout 0.1 cat out/p; rm out/p", want: files{"out/b": "b\n"}},
		{name: "outside the world", script: "echo b > /tmp/b && echo b > ~/b && ! touch /usr/b && ! touch /etc/b && ! touch /usr/bin/b && ! touch /b && ! chmod 600 /dev/null"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := usual(t)
			before := contents(f.root)
			out, result := f.sh(c.script)
			if (result.Status != 0) != (c.kept != nil) || strings.Contains(out, "SECRET") {
				t.Errorf("status %d\n%s", result.Status, out)
			}
			equal(t, "changes", fmt.Sprint(changes(before, f.root)), fmt.Sprint(c.want))
			equal(t, "refused", refused(result.Report), c.refused)
			if result.Kept != "" || c.kept != nil {
				equal(t, "kept", contents(result.Kept), c.kept)
			}
			equal(t, "left in the state folder", contents(filepath.Join(f.opts.Gate.State(), "places")), files{"changing": ""})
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

func TestAttributesAreTheFilesOwn(t *testing.T) {
	t.Parallel()
	f := usual(t)
	must(os.Chmod(f.path("src/data.txt"), 0o441))
	info, err := os.Stat(f.path("src/data.txt"))
	must(err)
	out, _ := f.sh("stat -c '%a %s %Y' src/data.txt; cat src/data.txt; tar cf /tmp/t . && cp -r . /tmp/c && diff -r . /tmp/c && chmod 4755 src/a.py")
	equal(t, "output", out, fmt.Sprintf("441 5 %d\ndata\n", info.ModTime().Unix()))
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

func TestAHardLinkChangesOnlyTheNamesThatMayChange(t *testing.T) {
	t.Parallel()
	f := usual(t)
	outside := testkit.Tree(t, map[string]string{"twin": "twin\n"})
	for name, old := range map[string]string{"a": f.path("out/old.txt"), "b": f.path("docs/guide.md"), "c": outside + "/twin"} {
		must(os.Link(old, f.path("out/"+name)))
	}
	before := contents(f.root)
	_, result := f.sh("cd out; chmod 700 c; for f in a b c; do echo new >> $f; done")
	equal(t, "refused", refused(result.Report), "")
	equal(t, "changes", changes(before, f.root), map[string]string{"out/a": "old\nnew\n", "out/old.txt": "old\nnew\n", "out/b": "guide\nnew\n", "out/c": "twin\nnew\n"})
	twin, err := os.Stat(outside + "/twin")
	must(err)
	equal(t, "outside", fmt.Sprint(contents(outside), twin.Mode()&0o100), "map[twin:twin\n] ----------")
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
	out, _ := f.sh("cd " + other + "; ls -A . lib; cat lib/words; echo b > lib/new; (echo b > stray) 2>/dev/null")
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

func TestWritesAreThereAtOnceAndLocksAreShared(t *testing.T) {
	t.Parallel()
	f := usual(t)
	host, err := os.OpenFile(f.path("out/old.txt"), os.O_WRONLY|os.O_APPEND, 0)
	must(err)
	defer host.Close()
	must(syscall.Flock(int(host.Fd()), syscall.LOCK_EX))
	s := f.start(t.Context(), "sh", "-c", "exec 3>> out/old.txt 4< out/old.txt; flock -n 3 || echo locked; read x; flock 3; echo ours >&3; cat <&4; read x")
	s.expect("locked")
	_, err = host.WriteString("theirs\n")
	must(errors.Join(err, syscall.Flock(int(host.Fd()), syscall.LOCK_UN)))
	s.send("")
	for _, line := range []string{"old", "theirs", "ours"} {
		s.expect(line)
	}
	equal(t, "while it runs", contents(f.root)["out/old.txt"], "old\ntheirs\nours\n")
	equal(t, "the host's lock", syscall.Flock(int(host.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), error(syscall.EWOULDBLOCK))
	s.finish()
}

func TestAPipeOfTheHostsIsNoWayOut(t *testing.T) {
	t.Parallel()
	f := usual(t)
	must(syscall.Mkfifo(f.path("out/pipe"), 0o666))
	_, result := f.sh("echo b > out/pipe")
	equal(t, "refused", refused(result.Report), "read /out/pipe")
}

func TestALinkThatTheHostMakesLeadsNowhereElse(t *testing.T) {
	t.Parallel()
	f := usual(t)
	outside := testkit.Tree(t, map[string]string{"one.txt": "outside\n"})
	before := contents(outside)
	s := f.start(t.Context(), "sh", "-c", "cd out; exec 3< dir; echo ready; read x; for f in dir/one.txt dir/new old.txt /dev/fd/3/new; do echo b > $f; done")
	s.expect("ready")
	for link, target := range map[string]string{"out/dir": outside, "out/old.txt": outside + "/one.txt"} {
		must(os.RemoveAll(f.path(link)))
		must(os.Symlink(target, f.path(link)))
	}
	s.finish()
	equal(t, "changes outside", changes(before, outside), map[string]string{})
}

func TestTwoRunsAtOnce(t *testing.T) {
	t.Parallel()
	f := usual(t)
	before := contents(f.root)
	var runs []*session
	for _, who := range []string{"x", "y"} {
		s := f.start(t.Context(), "sh", "-c", "mkdir -p out/new; echo $0 | tee -a out/new/$0 out/old.txt /tmp/mine; read z; cat /tmp/mine", who)
		s.expect(who)
		runs = append(runs, s)
	}
	outX, x := runs[0].finish()
	outY, y := runs[1].finish()
	equal(t, "private files", outX+outY, "x\ny\n")
	equal(t, "changes", changes(before, f.root), map[string]string{"out/new/x": "x\n", "out/new/y": "y\n", "out/old.txt": "old\nx\ny\n"})
	equal(t, "refused", []string{refused(x.Report), refused(y.Report)}, []string{"", ""})
}

func TestEachReportHasWhatIsNew(t *testing.T) {
	t.Parallel()
	s := usual(t).start(t.Context(), "sh", "-c", `exec 2>/dev/null; while read name; do echo b > $name; echo done; done`)
	for _, c := range [][2]string{{"src/c.txt", "write /src/c.txt"}, {"out/b", ""}, {"docs/x", "write /docs/x"}} {
		s.send(c[0])
		s.expect("done")
		equal(t, c[0], refused(s.Report()), c[1])
	}
	_, result := s.finish()
	equal(t, "at the end", result.String(), "")
}

func TestWritesSurviveAKill(t *testing.T) {
	t.Parallel()
	f := usual(t)
	before := contents(f.root)
	ctx, cancel := context.WithCancel(t.Context())
	s := f.start(ctx, "sh", "-c", "echo b > out/b; echo ready; sleep 60")
	s.expect("ready")
	cancel()
	_, result := s.finish()
	equal(t, "changes", changes(before, f.root), map[string]string{"out/b": "b\n"})
	equal(t, "status", result.Status, 137)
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
		want := map[string]string{"free": "b\n", "a": gone, "b": gone}
		if answer {
			want = map[string]string{"free": "b\n", "r": "b\n", "a": gone, "b": gone, "c": gone}
		}
		equal(t, "asked", asked, []string{"delete file#/c", "write file#/r"})
		equal(t, "changes", changes(before, f.root), want)
	}
}

func TestAnApprovalLastsUntilItIsWithdrawn(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree+anyProgram+"tools: [Edit]\n", allowExec+`tool { allow: true; } file:glob("/p/") { visible: ask; editable: ask; }`, map[string]string{"p/a": "a", "p/b": "b"})
	s := f.start(t.Context(), "sh", "-c", `exec 2>/dev/null; while read x; do seen=$(cat p/a p/b); (echo $x >> p/a); echo "[$seen]"; done`)
	edit := toolcall.Call{Context: f.opts.Gate.Who("Edit"), Args: map[string]json.RawMessage{"file_path": []byte(`"p/a"`)}}
	for i, want := range []string{"[]", "[a]", "[]"} {
		done := func() {}
		if i == 1 {
			call, err := f.opts.Gate.Begin(t.Context(), gate.Call{Call: edit, Asking: gate.HarnessAsks})
			must(err)
			done = f.lastRun.Serve(call)
		}
		s.send(fmt.Sprint(i))
		s.expect(want)
		done()
	}
	s.finish()
	equal(t, "the file", contents(f.root)["p/a"], "a1\n")
}

func TestCountersAndTaints(t *testing.T) {
	t.Parallel()
	const script = "exec 2>/dev/null; cat inbox/mail inbox/mail many/* private; echo b > out/a; echo b > out/b"
	f := setUp(t, wholeTree+anyProgram, allowExec+`file:glob("/inbox/") { taints: untrusted; } task.untrusted file#/private { visible: false; }
		file:glob("/many/") { ask-above: 2; } file:glob("/out/") { editable: true; } file:glob("/out/")[access="write"] { max-calls: 1; }`,
		map[string]string{"inbox/mail": "mail ", "private": "private ", "many/1": "1 ", "many/2": "2 ", "many/3": "3 ", "out/x": ""})
	before := contents(f.root)
	out, _ := f.sh(script)
	equal(t, "read", out, "mail mail 1 2 ")
	equal(t, "changes", changes(before, f.root), map[string]string{"out/a": "b\n"})
}

func TestATaintEndsAWriteThatWasOpenBeforeIt(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree+anyProgram, allowExec+`file#/mail { taints: untrusted; } file { editable: true; } task.untrusted file#/code { editable: false; }`,
		map[string]string{"mail": "planted", "code": ""})
	f.opts.Argv = []string{"sh", "-c", "cat mail >> code"}
	p, err := sandbox.Start(testkit.Context(t), f.opts)
	must(err)
	if _, err := p.Wait(); err == nil || !strings.Contains(err.Error(), "may no longer write") {
		t.Errorf("got %v", err)
	}
	equal(t, "the file", contents(f.root)["code"], "")
}

func TestAnApprovedCommandCoversItsPurposeButNoGuard(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree+anyProgram, allowExec+`file { editable: ask; }`, map[string]string{"lib/a": "", "other": ""})
	f.approve("mkdir", "lib/new")
	before := contents(f.root)
	_, result := f.sh("mkdir lib/new; for f in lib/new/a lib/new/x.umw lib/a other; do (echo b > $f); done")
	equal(t, "changes", changes(before, f.root), map[string]string{"lib/new/a": "b\n"})
	equal(t, "refused", refused(result.Report), "write /lib/new/x.umw, write /lib/a, write /other")
}

func TestReportsStayText(t *testing.T) {
	t.Parallel()
	_, result := usual(t).sh(`echo b > "src/$(printf '\033[2J\377')"`)
	if text := result.String(); !strings.Contains(text, `/src/\x1b[2J\xff`) || strings.Contains(text, "\x1b") {
		t.Errorf("report: %q", text)
	}
}
