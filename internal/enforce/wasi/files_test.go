//go:build unix

package wasi_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
)

const filePolicy = `file:glob("/out/"), file:glob("/src/**/*.py") { editable: true; }
file:glob(".env*"), file:glob("/private/") { visible: false; }
file#/out/keep/fixed { editable: false; } file#/out/review { editable: ask; }`

func fileProject(t *testing.T) *project {
	t.Helper()
	p := newProject(t, "- {type: file, root: ../dict, at: /share/dict}\n", filePolicy, map[string]string{
		"README": "hello", ".env": "key", "private/a": "key", "src/a.py": "a", "src/b.txt": "b", "src/.gitignore": "*.log\n", "src/x.log": "log",
		"out/keep/fixed": "fixed", "out/mixed/.env": "key", "out/plain/deep/f": "f", "out/review": "old", "../outside": "key", "../dict/words": "words",
	})
	for name, target := range map[string]string{
		"out/to-env": "../.env", "out/to-readme": "../README", "out/to-outside": "../../outside", "out/to-private": "../private",
		"out/up": "../..", "out/loop": "loop", "out/absolute": p.path("README"), "out/to-src": "../src", "out/dangling": "../new", "src/.env.link": "a.py",
	} {
		check(t, os.Symlink(target, p.path(name)))
	}
	check(t, os.Link(p.path("README"), p.path("out/hard")))
	check(t, syscall.Mkfifo(p.path("out/pipe"), 0o644))
	return p
}

func TestWhatIsHiddenIsNotThere(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		fileProject(t).play(`
		ls / => <README><out><share><src><umwelt.umw><umwelt.world.yml>
		ls src => <.gitignore><a.py><b.txt>
		ls out => <absolute><dangling><hard><keep><mixed><plain><review><to-readme><to-src>
		ls out/to-src => <.gitignore><a.py><b.txt>
		ls out/mixed => ok
		ls private => absent
		ls share => <dict>
		read share/dict/words => words
		read README => hello
		read out/to-readme => hello
		read out/absolute => hello
		readlink out/absolute => /README
		readlink out/to-readme => ../README
		read .env => absent
		stat .env => absent
		stat .env/ => absent
		read .env/x => absent
		read src/x.log => absent
		read src/.env.link => absent
		read ../outside => absent
		read out/to-env => absent
		lstat out/to-env => absent
		readlink out/to-env => absent
		read out/to-outside => absent
		read out/to-private/a => absent
		read out/up/outside => absent
		read out/loop => absent
		read out/pipe => absent
		unlink .env => absent
		rename .env out/taken => absent
		link .env out/taken => absent
		times .env => absent
		create .env => denied
		create .env.other => denied`)
	})
}

func TestOnlyWhatIsEditableChanges(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		p := fileProject(t)
		before, err := os.Stat(p.path("src/b.txt"))
		check(t, err)
		report := p.play(`
		write src/b.txt x => denied
		append src/b.txt x => denied
		read-trunc src/b.txt => denied
		read-write src/b.txt x => Bad file number
		read-ftruncate src/b.txt => Bad file number
		read-times src/b.txt => denied
		times src/b.txt => denied
		unlink src/b.txt => denied
		rename src/b.txt out/b => denied
		rename src/a.py src/b.txt => denied
		link src/b.txt out/b => denied
		link src/a.py src/a.txt => denied
		create src/new.txt => denied
		write out/to-readme x => denied
		write out/to-src/b.txt x => denied
		write out/dangling x => denied
		write out/to-outside x => absent
		write out/hard x => denied
		write out/review x => denied
		write out/.gitignore x => denied
		write umwelt.umw x => denied
		write share/dict/words x => denied
		write out/pipe x => denied
		mkdir elsewhere => denied
		rmdir out/mixed => Directory not empty
		rename out/keep out/freed => denied
		rename out/mixed out/shown => denied
		rename out/plain src/plain => denied
		rename share out/share => denied
		symlink ../.env out/s => denied
		symlink ../../outside out/s => denied
		symlink later/../../README out/s => denied
		symlink /README out/s => denied
		symlink plain out/.claude => denied
		symlink ../README out/s => ok
		rename out/s s => denied
		write src/new.py new => ok
		append src/new.py er => ok
		times src/new.py => ok
		mkdir src/pkg => ok
		write out/tmp saved => ok
		rename out/tmp src/pkg/m.py => ok
		rename out/plain out/moved => ok
		link src/a.py out/a => ok
		write out/a changed => ok
		unlink out/to-readme => ok
		mkdir out/empty => ok
		rmdir out/empty => ok`)
		contains(t, report, "umwelt: refused to write /src/b.txt: no rule grants it")
		p.holds(map[string]string{
			"README": "hello", "src/b.txt": "b", "../outside": "key", "new": "absent", "out/review": "old", "src/new.txt": "absent", "out/keep/fixed": "fixed",
			"src/new.py": "newer", "src/pkg/m.py": "saved", "out/moved/deep/f": "f", "src/a.py": "changed", "out/s": "hello",
		})
		after, err := os.Stat(p.path("src/b.txt"))
		check(t, err)
		same(t, "the time", before.ModTime(), after.ModTime())
	})
}

func TestAStateFolderInTheWorldIsHiddenAndHoldsNoCode(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "file { editable: true; }", nil)
	p.play("ls / => <umwelt.umw><umwelt.world.yml>\nmkdir state/wasi => denied\nwrite state/x x => denied", "--state", "state")
	if _, err := os.Stat(p.path("state/wasi")); err == nil {
		t.Error("compiled code is kept in the world")
	}
}

func TestCountersAndTaintsOnFiles(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		newProject(t, "", `file { editable: true; } file[ext="few"] { max-calls: 2; } file[ext="bulk"] { ask-above: 1; }
		file#/mail { taints: untrusted; } task.untrusted file#/notes { editable: false; } task.untrusted file#/key { visible: false; }`,
			map[string]string{"a.few": "a", "b.few": "b", "c.few": "c", "mail": "mail", "notes": "", "key": "key"}).play(`
		read a.few => a
		read a.few => a
		read b.few => b
		read c.few => denied
		write a.bulk x => ok
		write b.bulk x => denied
		read key => key
		hold notes => ok
		use before => ok
		read mail => mail
		use after => denied
		read key => absent
		read notes => before`, "--conversation", t.Name())
	})
}

// For generated policies, a module can read, change, create and delete exactly what the table allows.
func TestTheGuestGetsWhatTheTableAllows(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		names := strings.Fields("a.py b.md .env src/a.py src/b.md src/.env src/gen/a.py src/gen/b.md docs/a.py docs/b.md")
		patterns := strings.Fields("*.py *.md .env /src/ /src/gen/ /docs/ /src/*.py /src/**/*.md a.* new* **")
		for seed := range uint64(12) {
			random := rand.New(rand.NewPCG(seed, 0))
			pick := func(from ...string) string { return from[random.IntN(len(from))] }
			var policy, script strings.Builder
			for range 5 {
				fmt.Fprintf(&policy, "file:glob(%q) { %s; }\n", pick(patterns...),
					pick("editable: true", "editable: true", "editable: true", "editable: false", "editable: ask", "visible: false", "visible: true"))
			}
			files := map[string]string{}
			for _, name := range names {
				files[name] = "text"
			}
			p := newProject(t, "", policy.String(), files)
			table := projecttest.Table(t, p.root)
			answer := func(access checker.Access, name, yes, no string) string {
				if table.Check(&checker.Request{Access: access, Type: "file", ID: "/" + name}).Verdict == checker.Allow {
					return yes
				}
				return no
			}
			for _, name := range names {
				fresh := path.Join(path.Dir(name), "new"+path.Base(name))
				fmt.Fprintf(&script, "read %s => %s\n", name, answer(checker.Read, name, "text", "absent"))
				fmt.Fprintf(&script, "write %s x => %s\n", name, answer(checker.Write, name, "ok", "denied"))
				fmt.Fprintf(&script, "write %s x => %s\n", fresh, answer(checker.Write, fresh, "ok", "denied"))
				fmt.Fprintf(&script, "unlink %s => %s\n", name, answer(checker.Delete, name, "ok", answer(checker.Read, name, "denied", "absent")))
				files[name], files[fresh] = answer(checker.Delete, name, "absent", "text"), answer(checker.Write, fresh, "x", "absent")
			}
			p.play(script.String())
			p.holds(files)
		}
	})
}

// out/hard is editable, but is another name of README, which is not.
func TestAHardLinkGivesNoRightToItsOtherNames(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		p := fileProject(t)
		before, err := os.Stat(p.path("README"))
		check(t, err)
		// A link that the module made would count as its own, and open the file under every name.
		report := p.play(`
		times out/hard => denied
		link out/hard out/third => denied
		write out/hard x => denied
		link README out/fourth => denied
		link out/plain/deep/f out/second => ok
		write out/second changed => ok`)
		contains(t, report, "/out/hard: it has other hard links")
		p.holds(map[string]string{"README": "hello", "out/third": "absent", "out/fourth": "absent", "out/plain/deep/f": "changed"})
		after, err := os.Stat(p.path("README"))
		check(t, err)
		same(t, "the time of README", before.ModTime(), after.ModTime())
	})
}

func TestOwnFilesAndUndo(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		p := newProject(t, "", `file:own, file:glob("/drafts/"), file[access="delete"] { editable: true; }`, map[string]string{
			"theirs": "theirs", "drafts/a": "a", "drafts/b": "b", "drafts/c": "c",
		})
		p.play(`
		mkdir mine => ok
		write mine/f one => ok
		write mine/f two => ok
		write theirs x => denied
		rename theirs mine/taken => ok
		write mine/taken x => denied
		unlink mine/taken => ok
		write drafts/a x => ok
		rename mine/f drafts/b => ok
		unlink drafts/c => ok`)
		same(t, "the status of undo", 0, p.umwelt("", "undo").status)
		p.holds(map[string]string{"theirs": "theirs", "drafts/a": "a", "drafts/b": "b", "drafts/c": "c", "mine/taken": "absent"})
	})
}

func TestLargeFilesSizesAndOddNames(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		large := strings.Repeat("0123456789abcde", 300_000)
		p := newProject(t, "", "file { editable: true; }", map[string]string{"large": large, "short": "abcdef", "Gehälter": "pay"})
		p.play("copy large copy => ok\nsize short xx => ok\nread Gehälter => pay\nread short/x => absent")
		p.holds(map[string]string{"copy": large, "short": "ab"})
	})
}

// The starter world projects the home folder and the whole disk.
func TestAStateFolderInAProjectionIsHiddenAndHoldsCode(t *testing.T) {
	t.Parallel()
	p := newProject(t, "- {type: file, root: '~', at: /home}\n", "file { editable: true; }", nil)
	p.env = append(p.env, "HOME="+p.base)
	p.play("mkdir home/state/wasi/x => denied\nwrite home/state/wasi/y x => denied", "--state", filepath.Join(p.base, "state"))
	if kept, _ := filepath.Glob(filepath.Join(p.base, "state", "wasi", "*")); len(kept) != 1 {
		t.Errorf("the cache holds %q", kept)
	}
}
