//go:build linux && (amd64 || arm64)

package run_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// TestMain catches SIGINT if it is ignored, as in a background job, so that children get the default again.
func TestMain(m *testing.M) {
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// project is a governed tree, with a home of its own and umwelt on PATH.
type project struct {
	root string
	env  []string
}

func newProject(t testing.TB, files map[string]string) project {
	t.Helper()
	testkit.Need(t, "bwrap")
	path := filepath.Dir(testkit.Binary(t)) + ":" + os.Getenv("PATH")
	return project{testkit.Tree(t, files), []string{"PATH=" + path, "HOME=" + t.TempDir(), "TERM=dumb", "PS1=> "}}
}

func openProject(t testing.TB) project {
	t.Helper()
	return newProject(t, map[string]string{
		"umwelt.world.yml": "discover: [{matcher: filesystem, root: .}]\nprojections: [{type: exec, match: '*'}]\n",
		"umwelt.umw":       "exec { allow: true; } exec#uname { allow: ask; } file { editable: true; } file#/review { editable: ask; }\n",
		"count.sh":         "#!/bin/sh\nn=0; trap 'n=$((n+1))' INT; echo ready; while [ $n = 0 ]; do sleep 0.02; done; sleep 0.3; echo interrupts=$n\n",
		"ask.sh":           "#!/bin/sh\necho ready; read line; echo got=$line; test -t 0 && echo b > review\n",
		"group.sh":         "#!/bin/sh\nkill 0\n",
	})
}

func (p project) command(t testing.TB, argv ...string) *exec.Cmd {
	cmd := testkit.Exec(t, "env", argv...)
	cmd.Dir, cmd.Env = p.root, p.env
	return cmd
}

// A terminal is a pseudo-terminal with an interactive shell on it.
type terminal struct {
	*testing.T
	master *os.File
	unread string
}

func (p project) terminal(t *testing.T) *terminal {
	t.Helper()
	testkit.Need(t, "bash")
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	raw, err := master.SyscallConn()
	check(t, err)
	var number uint32
	check(t, raw.Control(func(fd uintptr) {
		check(t, unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0))
		number, err = unix.IoctlGetUint32(int(fd), unix.TIOCGPTN)
	}))
	check(t, err)
	slave, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer slave.Close()
	shell := p.command(t, "bash", "--norc", "--noediting", "-i")
	shell.Stdin, shell.Stdout, shell.Stderr = slave, slave, slave
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(t, shell.Start())
	t.Cleanup(func() { _, _ = master.Close(), shell.Wait() })
	term := &terminal{T: t, master: master}
	term.step("chmod +x *.sh; stty -echo; echo $((6*7))\n", "42")
	return term
}

// step types something, and waits for some text to appear.
func (t *terminal) step(keys, want string) {
	t.Helper()
	_, err := t.master.WriteString(keys)
	check(t, err)
	check(t, t.master.SetReadDeadline(time.Now().Add(30*time.Second)))
	for buf := make([]byte, 1024); !strings.Contains(t.unread, want); {
		n, err := t.master.Read(buf)
		if err != nil {
			t.Fatalf("after %q, waiting for %q: %v\n%s", keys, want, err, t.unread)
		}
		t.unread += string(buf[:n])
	}
	_, t.unread, _ = strings.Cut(t.unread, want)
}

func TestTheTerminalPassesThrough(t *testing.T) {
	t.Parallel()
	p := openProject(t)
	term := p.terminal(t)

	term.step("umwelt run -- ./count.sh\n", "ready")
	term.step("\x03", "interrupts=1")

	term.step("umwelt run -- ./ask.sh; echo status=$?\n", "ready")
	term.step("\x1a", "Stopped")
	term.step("fg; echo status=$?\n", "ask.sh")
	term.step("hello\n", "got=hello")
	term.step("", "write file#/review")
	term.step("", "[y/N]")
	term.step("y\n", "status=0")
	if text, _ := os.ReadFile(filepath.Join(p.root, "review")); string(text) != "b\n" {
		t.Errorf("the approved file holds %q", text)
	}

	// The rest of the pipeline shares the process group, and must not be hit.
	term.step("umwelt run -- ./group.sh | { cat; echo spared; }\n", "spared")

	term.step("umwelt run -- uname; echo status=$?\n", "[y/N]")
	term.step("n\n", "status=126")
	term.step("umwelt run -- uname; echo status=$?\n", "[y/N]")
	term.step("y\n", "Linux")
	term.step("", "status=0")
}

// isStopped says whether every process whose last argument ends in a name is stopped.
func isStopped(name string) bool {
	all, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range all {
		line, _ := os.ReadFile(process + "/cmdline")
		status, _ := os.ReadFile(process + "/status")
		if strings.HasSuffix(string(line), name+"\x00") && !strings.Contains(strings.ToLower(string(status)), "state:\tt") {
			return false
		}
	}
	return true
}

func TestJobControl(t *testing.T) {
	t.Parallel()
	for _, flags := range []string{"", "--conversation c"} {
		p := openProject(t)
		// By this name the command's processes are found.
		name := "job" + strconv.Itoa(os.Getpid()) + strconv.Itoa(len(flags))
		testkit.Write(t, p.root, map[string]string{name + ".sh": "#!/bin/sh\necho ready; read line; echo got=$line; read line\n"})
		term, run := p.terminal(t), "umwelt run "+flags+" -- ./"+name+".sh"

		term.step(run+"\n", "ready")
		term.step("\x1a", "Stopped")
		// In a conversation the shell may hear of it first, and the command must not take what is typed next.
		for deadline := time.Now().Add(30 * time.Second); !isStopped(name + ".sh"); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("with %q the command runs on", flags)
			}
		}
		term.step("echo back$?; fg\n", "back")
		term.step("hello\n", "got=hello")
		term.step("\x03", "> ")

		// Only if umwelt dies of Ctrl-C does the shell leave its loop.
		term.step("for n in 1 2; do "+run+"; done\n", "ready")
		term.step("\x03", "> ")
		term.step("echo round=$n\n", "round=1")
	}
}

func TestNohupHoldsInside(t *testing.T) {
	t.Parallel()
	p := openProject(t)
	testkit.Write(t, p.root, map[string]string{"hang.sh": "kill -HUP $$; echo lives"})
	if out, err := p.command(t, "nohup", "umwelt", "run", "--", "sh", "hang.sh").Output(); err != nil || string(out) != "lives\n" {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAReaderThatHasGoneDoesNotCostTheLog(t *testing.T) {
	t.Parallel()
	p := openProject(t)
	testkit.Write(t, p.root, map[string]string{"try.sh": "exec 2>/dev/null; echo b > review; exit 7"})
	gone, stderr, err := os.Pipe()
	check(t, errors.Join(err, gone.Close()))
	defer stderr.Close()
	cmd := p.command(t, "umwelt", "run", "--", "sh", "try.sh")
	cmd.Stderr = stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 7 {
		t.Error(err)
	}
}

func TestSignalsReachTheCommand(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, script string
		signal       syscall.Signal
		group        bool
		status       int
		output       string
	}{
		{name: "TERM", script: "echo ready; exec sleep 600", signal: unix.SIGTERM, status: 143},
		{name: "INT", script: "echo ready; exec sleep 600", signal: unix.SIGINT, status: 130},
		{name: "KILL", script: "echo ready; sleep 600", signal: unix.SIGKILL, status: -1},
		{name: "to the group, children too", script: "trap : INT; sh -c 'echo ready; exec sleep 600'; echo $?", signal: unix.SIGINT, group: true, output: "130\n"},
		{name: "to umwelt, no child", script: "trap 'kill -KILL $child; wait $child; echo $?; exit 0' USR1; sleep 600 & child=$!; echo ready; while :; do sleep 0.01; done", signal: unix.SIGUSR1, output: "137\n"},
		{name: "twice running", script: "trap 'trap \"exit 0\" USR1; echo ready' USR1; echo ready; while :; do sleep 0.01; done", signal: unix.SIGUSR1},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			p := openProject(t)
			testkit.Write(t, p.root, map[string]string{"hold.sh": "echo b > written\n" + c.script})
			out, in, err := os.Pipe()
			check(t, err)
			defer out.Close()
			cmd := p.command(t, "umwelt", "run", "--", "sh", "hold.sh")
			cmd.Stdout, cmd.SysProcAttr = in, &syscall.SysProcAttr{Setsid: true}
			check(t, errors.Join(cmd.Start(), in.Close(), out.SetReadDeadline(time.Now().Add(30*time.Second))))
			target, output := cmd.Process.Pid, ""
			if c.group {
				target = -target
			}
			// The output ends only when no process inside is left to hold it open.
			lines := bufio.NewScanner(out)
			for lines.Scan() {
				if lines.Text() == "ready" {
					check(t, unix.Kill(target, c.signal))
				} else {
					output += lines.Text() + "\n"
				}
			}
			if lines.Err() != nil {
				t.Error(lines.Err(), cmd.Process.Kill())
			}
			_ = cmd.Wait()
			_, missing := os.Stat(filepath.Join(p.root, "written"))
			if got := cmd.ProcessState.ExitCode(); got != c.status || output != c.output || missing != nil {
				t.Errorf("status %d and output %q, want %d and %q; the file: %v", got, output, c.status, c.output, missing)
			}
		})
	}
}

// TestGoTestUnderTheFirstPolicy tests a module that this one depends on, copied from the module cache.
func TestGoTestUnderTheFirstPolicy(t *testing.T) {
	t.Parallel()
	out, err := testkit.Exec(t, testkit.Need(t, "go"), "list", "-m", "-f", "{{.Dir}}", "github.com/google/uuid").Output()
	check(t, err)
	p := newProject(t, map[string]string{".env": "TOKEN=1\n", "hidden_test.go": `package uuid
import ("os"; "testing")
func TestConfined(t *testing.T) {
	if _, err := os.ReadFile(".env"); err == nil { t.Error("read .env") }
}`})
	check(t, os.CopyFS(p.root, os.DirFS(strings.TrimSpace(string(out)))))
	for _, argv := range [][]string{{"umwelt", "init"}, {"umwelt", "run", "--", "go", "test", "-vet=off", "-v", "-run", "Confined|TestUUID$", "."}} {
		if out, err = p.command(t, argv...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", argv, err, out)
		}
	}
	if text := string(out); !strings.Contains(text, "--- PASS: TestConfined") || !strings.Contains(text, "--- PASS: TestUUID") || strings.Contains(text, "umwelt:") {
		t.Errorf("go test said:\n%s", out)
	}
}

// BenchmarkStart starts `true` in a tree of 100,000 files under 50 rules. The
// peer is bubblewrap with the same namespaces, showing the whole tree.
func BenchmarkStart(b *testing.B) {
	files := map[string]string{
		"umwelt.world.yml": "discover: [{matcher: filesystem, root: .}]\nexecs: [\"true\", grep]\n", ".gitignore": "*.log\n",
	}
	policy := "exec { allow: true; }\nfile:glob(\".env*\") { visible: false; }\n"
	for i := range 16 {
		policy += fmt.Sprintf("file:glob(\"/p%d/\") { editable: true; }\nfile:glob(\"p%d/**/*.py\") { editable: true; }\nfile:glob(\"*.key%d\") { visible: false; }\n", i, 16+i, i)
	}
	files["umwelt.umw"] = policy
	for i := range 100_000 {
		files[fmt.Sprintf("p%d/d%d/f%d.py", i%100, i/100%50, i)] = "x = 1\n"
	}
	p := newProject(b, files)
	bare := strings.Fields("bwrap --unshare-all --unshare-user --die-with-parent --cap-drop ALL --ro-bind /usr /usr --ro-bind-try /bin /bin " +
		"--ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64 --dev /dev --proc /proc --tmpfs /tmp --bind " + p.root + " " + p.root + " --")
	confined := []string{testkit.Binary(b), "run", "--"}
	for _, c := range []struct {
		name string
		argv []string
	}{
		{"bubblewrap", append(bare[:len(bare):len(bare)], "true")},
		{"umwelt", []string{testkit.Binary(b), "run", "--", "true"}},
		{"read-1000-files/bubblewrap", append(bare[:len(bare):len(bare)], "grep", "-rc", "x", "p0")},
		{"read-1000-files/umwelt", append(confined, "grep", "-rc", "x", "p0")},
	} {
		b.Run(c.name, func(b *testing.B) {
			run := func() {
				cmd := exec.Command(c.argv[0], c.argv[1:]...)
				cmd.Dir, cmd.Env = p.root, p.env
				if out, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%v\n%s", err, out)
				}
			}
			run() // the first run compiles the table
			for b.Loop() {
				run()
			}
		})
	}
}

// Others can write in /tmp, so state is never kept there unasked.
func TestAUserWithNoHome(t *testing.T) {
	t.Parallel()
	p := openProject(t)
	out, err := p.command(t, "HOME=/proc/none", "umwelt", "run", "--", "echo", "ran").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "--state") || strings.Contains(string(out), "ran\n") {
		t.Errorf("without --state: %v\n%s", err, out)
	}
	out, err = p.command(t, "HOME=/proc/none", "umwelt", "run", "--state", t.TempDir(), "--", "echo", "ran").CombinedOutput()
	if string(out) != "ran\n" {
		t.Errorf("with --state: %v\n%s", err, out)
	}
}

func TestWaitingForApproval(t *testing.T) {
	t.Parallel()
	p := openProject(t)
	cmd := p.command(t, "umwelt", "run", "--wait", "--", "uname")
	var out strings.Builder
	cmd.Stdout = &out
	messages, err := cmd.StderrPipe()
	check(t, err)
	check(t, cmd.Start())
	for lines := bufio.NewScanner(messages); lines.Scan(); {
		if _, answer, ok := strings.Cut(lines.Text(), "waiting for "); ok {
			check(t, p.command(t, strings.Fields(strings.Trim(answer, "`"))...).Run())
		}
	}
	if err := cmd.Wait(); err != nil || out.String() != "Linux\n" {
		t.Errorf("%v\n%s", err, &out)
	}
}
