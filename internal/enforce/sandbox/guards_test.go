//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const taintingMail = `file { editable: true; } file#/mail[access="read"] { taints: untrusted; } task.untrusted file#/code { editable: false; }`

func TestACallCoversOnlyTheStartsThatWereSettled(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, declared, script, refused string }{
		{"asked", "uname -a", "uname -a", ""},
		{"asked, with other arguments", "uname -a", "uname -a -s", "run uname"},
		{"asked, with arguments that were not known", "uname -a $x", "uname -a -s", ""},
		{"started again by itself", "bash again", "bash again", ""},
		{"started again by another", "bash again", "bash again; env bash -c true", "run bash"},
		{"a declared taint, and other arguments", "cat mail; id", "id -u", "run id"},
		{"not asked", "uname", "uname -a", "run uname"},
		{"a taint that the call declared", "cat mail; id", "id", ""},
		{"a taint that came later", "id", "cat mail; id", "run id"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := setUp(t, wholeTree+anyProgram, allowExec+taintingMail+"exec#uname:flag(-a), exec#bash, task.untrusted exec#id { allow: ask; }", map[string]string{"mail": "", "again": "bash -c true; true"})
			f.approve("sh", "-c", c.declared)
			_, result := f.sh(c.script)
			equal(t, "refused", refused(result.Report), c.refused)
		})
	}
}

func TestAnApprovedChangeReachesAFileThatCannotBeReadUnasked(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree+anyProgram, allowExec+`file { editable: true; } file:glob("*.db") { visible: ask; }`, map[string]string{"a.db": "a\n", "b.db": "b\n", "c.db": "c\n"})
	const script = "echo more >> a.db; rm b.db"
	f.approve("sh", "-c", script)
	before := contents(f.root)
	out, _ := f.sh("exec 2>/dev/null; cat b.db c.db; mv b.db moved; " + script + "; ls *.db")
	equal(t, "output", out, "a.db\n")
	equal(t, "changes", changes(before, f.root), map[string]string{"a.db": "a\nmore\n", "b.db": gone})
}

func TestAnotherNameKeepsTheRulesOnAProgram(t *testing.T) {
	testkit.Need(t, "git")
	testkit.Need(t, "bash")
	f := setUp(t, wholeTree+anyProgram, allowExec+"file { editable: true; } exec#git:command(var) { allow: false; }", map[string]string{"bin/x": ""})
	git, err := os.ReadFile(testkit.Need(t, "git"))
	must(errors.Join(err, os.WriteFile(f.path("copy"), git, 0o755)))
	t.Setenv("PATH", f.path("bin")+":"+os.Getenv("PATH"))
	for _, route := range []string{"./copy $0", "ln -sf $git bin/g; g $0", "exec -a git-$0 git", "ln -sf $git /tmp/git-$0; /tmp/git-$0"} {
		for command, want := range map[string]string{"var": "run git", "version": ""} {
			out, result := f.run("bash", "-c", "git=$(type -P git); "+route, command)
			equal(t, route+": "+out, refused(result.Report), want)
			equal(t, route+": ran", strings.Contains(out, "git version"), want == "")
		}
	}
}

func TestAProgramThatARuleLimitsCannotBeAltered(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	for policy, want := range map[string]string{"": "ran\nran\nran\n", "exec#git:command(var) { allow: false; }": "", "exec#git:command(var) { allow: ask; }": ""} {
		out, _ := setUp(t, wholeTree+anyProgram, allowExec+policy, nil).sh(`cd /tmp; exec 2>/dev/null; git init -q .
			for copy in 'cat $(command -v git)' 'cat $(git --exec-path)/git-add' 'git cat-file blob $(git hash-object -w --stdin-paths < list)'; do
				echo /proc/self/exe > list; eval "$copy" > g && echo >> g && chmod +x g && ./g var GIT_PAGER > /dev/null && echo ran
			done`)
		equal(t, policy, out, want)
	}
}

func TestAnotherRunsTaintEndsAWriterBeforeAnythingIsRead(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree+anyProgram, allowExec+taintingMail, map[string]string{"mail": "planted\n", "code": ""})
	writer := f.start(t.Context(), "sh", "-c", `exec 3>> code; echo ready; read x; echo "$x" >&3`)
	writer.expect("ready")
	reader := f.start(t.Context(), "cat", "mail")
	reader.expect("planted")
	_, _ = writer.in.WriteString("planted\n") // nobody should be left to read it
	if _, err := writer.Wait(); err == nil || !strings.Contains(err.Error(), "may no longer write") {
		t.Errorf("got %v", err)
	}
	reader.finish()
	equal(t, "the file", contents(f.root)["code"], "")
	equal(t, "sockets left", contents(f.opts.Gate.State()+"/peers"), map[string]string{})
}

func TestTheLoaderTellsItsVersionAndNoMore(t *testing.T) {
	t.Parallel()
	out, _ := usual(t).sh(`cd /tmp; exec 2>/dev/null; for l in /lib*/ld-linux-[xa]*; do break; done; $l --version | grep -c 'ld.so.*version'
		$l /bin/echo ran; $l --version /bin/echo ran; echo "#!$l --version" > s; chmod +x s; ./s; echo done`)
	equal(t, "output", out, "1\ndone\n")
}

func TestAProgramStartsAsSoonAsItIsWritten(t *testing.T) {
	t.Parallel()
	out, _ := usual(t).sh(`for j in 1 2 3; do (for i in $(seq 40); do echo '#!/bin/true' > out/p$j; chmod +x out/p$j; out/p$j; done) & done; wait; echo done`)
	equal(t, "output", out, "done\n")
}

func TestTheTerminalHasAName(t *testing.T) {
	t.Parallel()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	must(err)
	defer master.Close()
	must(unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	must(err)
	defer terminal.Close()
	f := usual(t)
	f.opts.Argv, f.opts.Stdin = []string{"sh", "-c", `name=$(tty) && ! chmod 666 $name 2>/dev/null && echo $name > $name`}, terminal
	p, err := sandbox.Start(testkit.Context(t), f.opts)
	must(err)
	if result, err := p.Wait(); err != nil || result.Status != 0 {
		t.Fatalf("status %d, %v", result.Status, err)
	}
	line, _ := bufio.NewReader(master).ReadString('\n')
	equal(t, "on the terminal", line, "/dev/console\r\n")
}

func TestADeletedFileIsNotReadThroughALink(t *testing.T) {
	t.Parallel()
	out, _ := setUp(t, wholeTree+anyProgram, allowExec+taintingMail, map[string]string{"mail": "planted"}).run("probe", "relink", "mail", "copy")
	equal(t, "output", out, "linked false\n")
}

func TestATaintFindsADescriptorInASocket(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree+anyProgram, allowExec+taintingMail, map[string]string{"mail": "", "code": ""})
	if _, err := f.start(t.Context(), "probe", "park", "code", "mail").Wait(); err == nil || !strings.Contains(err.Error(), "may no longer write") {
		t.Errorf("got %v", err)
	}
}

func TestALentFileOfTheProjectTaints(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree+anyProgram, allowExec+taintingMail, map[string]string{"mail": "", "code": ""})
	f.opts.ReadOnly = []string{f.path("mail")}
	_, result := f.sh("cat mail; echo b > code")
	equal(t, "refused", refused(result.Report), "write /code")
}

// A server's host does not end it with the task, as `umwelt run` does its command.
func TestARevokedServerStartsAndWritesNothingMore(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree+anyProgram, allowExec+"file { editable: true; }", nil)
	ctx, revoke := context.WithCancel(t.Context())
	defer revoke()
	f.opts.Begin = func() (*gate.Run, error) {
		run, err := f.opts.Gate.Join(ctx, nil)
		if err == nil {
			t.Cleanup(func() { must(run.End()) })
		}
		return run, err
	}
	starter := f.start(t.Context(), "sh", "-c", "/bin/echo ready; read x; /bin/echo started 2>/dev/null")
	starter.expect("ready")
	writer := f.start(t.Context(), "sh", "-c", "exec 3> log; echo ready; read x")
	writer.expect("ready")
	revoke()
	if _, err := writer.Wait(); err == nil || !strings.Contains(err.Error(), "may no longer write") {
		t.Errorf("got %v", err)
	}
	out, _ := starter.finish()
	equal(t, "output", out, "")
}

func TestAQuestionEndsWithItsCaller(t *testing.T) {
	t.Parallel()
	f := usual(t)
	asked := make(chan struct{}, 1)
	f.person = &gate.Person{Ask: func(context.Context, broker.Approval) gate.Reply {
		asked <- struct{}{}
		return gate.InQueue
	}}
	s := f.start(t.Context(), "sh", "-c", "echo b > out/review.txt")
	<-asked
	must(s.Signal(syscall.SIGTERM))
	_, result := s.finish()
	equal(t, "status", result.Status, 128+int(syscall.SIGTERM))
	equal(t, "refused", refused(result.Report), "write /out/review.txt")
}

func TestASocketInTheWorldKnowsItsPath(t *testing.T) {
	t.Parallel()
	f := usual(t)
	out, _ := f.run("probe", "address", f.path("out/s"))
	equal(t, "address", out, f.path("out/s")+"\n")
}

func TestWhereTmpIsTheHostsEachConversationKeepsItsOwnFolder(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	open := func(name string) *fixture {
		t.Cleanup(func() { must(sandbox.End(state, name)) })
		f := setUp(t, wholeTree+"projections: [{type: exec, match: '*'}, {type: file, root: /tmp, at: /.temporary}]", allowExec+"file { editable: true; }", nil,
			func(o *gate.Options) { o.Conversation, o.State = name, state })
		f.opts.Shared = true
		return f
	}
	f, other := open("one"), open("two")
	const network = "readlink /proc/self/ns/net"
	first := f.start(t.Context(), "sh", "-c", "mkdir $TMPDIR/d; echo kept > $TMPDIR/d/note; echo $TMPDIR/d; "+network+"; read x")
	dir, noDir := first.out.ReadString('\n')
	namespace, noNamespace := first.out.ReadString('\n')
	must(errors.Join(noDir, noNamespace))
	f.opts.Dir = strings.TrimSpace(dir)
	out, _ := f.sh("cat note; " + network)
	equal(t, "a command that starts there", out, "kept\n"+namespace)
	out, _ = other.sh("exec 2>/dev/null; cd " + f.opts.Dir + " || cat " + f.opts.Dir + "/note || echo absent")
	equal(t, "another conversation", out, "absent\n")
	first.finish()
}

func TestAGuestCannotOpenAHarnesssPipes(t *testing.T) {
	t.Parallel()
	f := usual(t)
	const script = "(echo forged > /proc/$$/fd/1) 2>/dev/null; echo own > /dev/stdout"
	out, _ := f.sh(script)
	equal(t, "with no harness", out, "forged\nown\n")
	f.opts.Harness = &sandbox.Harness{
		HookAddress: "@hook", Address: "@other", Needs: func(string) bool { return false },
		RoleOf: func(sandbox.Role, string, []string) sandbox.Role { return sandbox.Guest },
		Serve:  func(hooks, others *net.UnixListener) { _, _ = hooks.Close(), others.Close() },
	}
	s := f.start(t.Context(), "sh", "-c", script+"; read x")
	s.expect("own")
	must(s.in.Close())
	_, _ = s.Wait() // it may end before its hook's address is open
}

func TestGitLeavesNoCoreDump(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	out, _ := usual(t).sh("cd /tmp; git -c 'alias.limit=!ulimit -Hc' limit")
	equal(t, "the limit", out, "0\n")
}

// Only a process with one thread has its open(2) left to the kernel, and no Go program is one.
func TestANameInAMappedFileIsNotLeftToTheKernel(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "perl")
	f := setUp(t, wholeTree+anyProgram, allowExec+"file#/name { editable: true; } file#/d/hide { visible: false; }", map[string]string{
		"d/show": "plain", "d/hide": "SECRET", "name": "show\x00",
		"swap.pl": `open F, "+<", "name"; while (1) { for ("hide", "show") { sysseek F, 0, 0; syswrite F, $_ } }`,
		"open.pl": `($mmap, $openat, $noFollow) = map { $_ + 0 } @ARGV; open F, "name"; opendir D, "d";
			for $sharing (1, 2) {
				$name = syscall($mmap, 0, 4096, 1, $sharing + 0, fileno(F), 0);
				for (1 .. 1500) {
					rewinddir D; @all = readdir D;
					$fd = syscall($openat, fileno(D), $name, $noFollow);
					if ($fd >= 0) { open G, "<&=", $fd; $text = <G>; $seen{$text} = 1; close G }
				}
			}
			print grep { $_ ne "plain" } keys %seen; print "done"`,
	})
	out, _ := f.sh(fmt.Sprintf("perl swap.pl & perl open.pl %d %d %d; kill -9 $!", syscall.SYS_MMAP, syscall.SYS_OPENAT, syscall.O_NOFOLLOW))
	equal(t, "read", out, "done")
}
