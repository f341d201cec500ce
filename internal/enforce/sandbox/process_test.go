//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// withCopyOfEcho puts a program in the tree.
func withCopyOfEcho(f *fixture) *fixture {
	program, err := os.ReadFile("/bin/echo")
	must(err)
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(os.WriteFile(f.path("tool"), program, 0o755))
	must(os.WriteFile(f.path("script"), []byte("#!/bin/echo ran\n"), 0o755))
	return f
}

func TestAProgramThatCannotStartHasNoRoute(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	loaders, _ := filepath.Glob("/lib*/ld-linux-[xa]*")
	routes := []string{
		"env echo ran", "/bin/echo ran", "/usr/bin/../bin/echo ran", "cp /bin/echo /tmp/e && /tmp/e ran", "./script",
		"./tool ran", "cp tool /tmp/e && /tmp/e ran", "probe memfd tool",
		"mkdir -p /tmp/pkg/tool && cp tool /tmp/pkg/tool/e && /tmp/pkg/tool/e ran",
		loaders[0] + " ./tool ran", "cp " + loaders[0] + " /tmp/l && /tmp/l ./tool ran",
		"/usr/lib/git-core/git -c x.y=ran config x.y", "cp /usr/lib/git-core/git /tmp/git && /tmp/git -c x.y=ran config x.y",
	}
	for name, c := range map[string]struct {
		world, policy string
		starts        bool
	}{
		"absent":      {"execs: [sh, cp, rm, mkdir, probe, go]\n", allowExec, false},
		"not granted": {anyProgram, "exec#sh, exec#cp, exec#rm, exec#mkdir, exec#probe, exec#go { allow: true; }", false},
		"denied":      {anyProgram, allowExec + "exec#echo, exec#git { allow: false; }", false},
		"control":     {anyProgram, allowExec, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := withCopyOfEcho(setUp(t, wholeTree+c.world, c.policy, nil))
			for _, route := range routes {
				out, _ := f.sh("echo began; " + route)
				ran := slices.ContainsFunc(strings.Split(out, "\n"), func(line string) bool { return strings.HasPrefix(line, "ran") })
				if !strings.HasPrefix(out, "began\n") || ran != (c.starts && !strings.Contains(route, loaders[0])) {
					t.Errorf("%s:\n%s", route, out)
				}
			}
		})
	}
}

func TestTheUserKeepsTheirName(t *testing.T) {
	t.Parallel()
	who, err := user.Current()
	must(err)
	out, _ := setUp(t, wholeTree+anyProgram, allowExec, nil).sh("echo $(whoami) $USER $LOGNAME")
	if want := []string{who.Username, who.Username, who.Username}; !slices.Equal(strings.Fields(out), want) {
		t.Errorf("got %q, want %q", out, want)
	}
}

func TestProgramsThatCanStart(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	f := withCopyOfEcho(setUp(t, wholeTree+"execs: [sh, git, awk, ls, ./tool, ./run]\n",
		"exec { allow: ask; } exec#git:command(tag) { allow: false; }", nil))
	must(os.WriteFile(f.path("run"), []byte(`#!/usr/bin/env sh
		awk 'BEGIN { print "awk" }'; ./tool tool; ls /usr/bin; cd /tmp
		/usr/lib/git-core/git init -q r 2>/dev/null && git -C r remote && echo git
		{ git -C r tag; } 2>/dev/null || echo no-tag; cat 2>/dev/null`), 0o755))
	out, result := f.run("./run")
	equal(t, "output", strings.Fields(out), strings.Fields("awk tool awk env git ls sh git no-tag"))
	equal(t, "refused", refused(result.Report), "run git, run cat")
}

func TestAScriptIsJudgedByItsArguments(t *testing.T) {
	t.Parallel()
	scripts := map[string]string{"plain": "#!/bin/sh\necho $1", "flag": "#!/bin/sh -e\necho $1", "found": "#!/usr/bin/env sh\necho $1"}
	f := setUp(t, wholeTree+anyProgram, allowExec+"exec:is(#plain, #flag, #found):command(publish) { allow: false; }", scripts)
	for name := range scripts {
		must(os.Chmod(f.path(name), 0o755))
	}
	out, result := f.sh("exec 2>/dev/null; for s in plain flag found; do ./$s publish; ./$s test publish; done")
	equal(t, "output", out, "test\ntest\ntest\n")
	equal(t, "refused", refused(result.Report), "run ./plain, run ./flag, run ./found")
}

func TestStartingFails(t *testing.T) {
	f := setUp(t, wholeTree+"execs: [sh]\n", allowExec, nil)
	refusal := errors.New("not admitted")
	for _, c := range []struct {
		program string
		admit   error
		want    error
	}{{"cat", nil, gate.ErrNotStartable}, {"no-such-program", nil, sandbox.ErrNotFound}, {"sh", refusal, refusal}} {
		opts := f.opts
		opts.Argv = []string{c.program}
		if c.admit != nil {
			opts.Begin = func() (*gate.Run, error) { return nil, c.admit }
		}
		if _, err := sandbox.Start(testkit.Context(t), opts); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", c.program, err, c.want)
		}
	}
	f.opts.Argv = []string{"sh"}
	broken := testkit.Tree(t, map[string]string{"bwrap": "#!/bin/sh\nexit 1\n"})
	must(os.Chmod(broken+"/bwrap", 0o755))
	for path, want := range map[string]string{t.TempDir(): "apt install bubblewrap", broken: "could not make the sandbox"} {
		t.Setenv("PATH", path)
		if _, err := sandbox.Start(testkit.Context(t), f.opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	equal(t, "left in the state folder", contents(f.opts.Gate.State()+"/places"), map[string]string{"changing": ""})
}

func TestATrustedCommandNeedNotBeInTheWorld(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree, "", nil)
	server := testkit.Tree(t, map[string]string{"serve": "#!/usr/bin/env sh\n. ${0%/*}/lib/part; cat 2>/dev/null || echo alone", "lib/part": "echo part"})
	must(os.Chmod(server+"/serve", 0o755))
	f.opts.Trusted, f.opts.ReadOnly = true, []string{server + "/lib"}
	out, _ := f.run(server + "/serve")
	equal(t, "output", out, "part\nalone\n")
}

func TestEnvironment(t *testing.T) {
	for _, pair := range strings.Fields("GRANTED=1 ASKED=1 OTHER=1 TOKEN=real LANG=C TZ=UTC GOFLAGS=-v") {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	f := setUp(t, wholeTree+anyProgram+"entities: [{type: env, id: GRANTED}, {type: env, id: ASKED}, {type: env, id: TOKEN}, {type: env, id: TZ}, {type: env, id: GOFLAGS}]",
		allowExec+"env { allow: true; } env#ASKED { allow: ask; } env#TZ, env#GOFLAGS { allow: false; }", nil)
	f.opts.Env = []string{"TOKEN=placeholder"}
	out, _ := f.sh(`env; tr '\0' '\n' < /proc/1/environ 2>/dev/null`)
	got := slices.DeleteFunc(strings.Fields(out), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.Contains(strings.Fields("GRANTED ASKED OTHER TOKEN LANG TZ GOFLAGS"), name)
	})
	slices.Sort(got)
	equal(t, "variables", got, strings.Fields("GRANTED=1 LANG=C TOKEN=placeholder"))
}

func TestNoSocketOfTheHostIsInReach(t *testing.T) {
	t.Parallel()
	f := usual(t)
	var addresses []string
	for _, at := range [][2]string{{"tcp", "127.0.0.1:0"}, {"unix", f.path("out/s")}, {"unix", fmt.Sprintf("@umwelt-test-%d", os.Getpid())}} {
		l, err := net.Listen(at[0], at[1])
		must(err)
		defer l.Close()
		addresses = append(addresses, at[0]+":"+l.Addr().String())
	}
	datagrams, err := net.ListenPacket("unixgram", f.path("out/d"))
	must(err)
	defer datagrams.Close()
	out, _ := f.run("probe", "send", f.path("out/d"))
	equal(t, "sent", out, "sent false\n")
	out, _ = f.run(append([]string{"probe", "dial"}, addresses...)...)
	equal(t, "connected", out, "tcp false\nunix false\nunix false\n")

	f = setUp(t, wholeTree+anyProgram+"hosts: [api.test]", allowExec+"network { allow: true; }", nil)
	out, _ = f.sh("probe dial tcp:${HTTPS_PROXY#http://}; head -1 $SSL_CERT_FILE; probe dial " + addresses[0])
	equal(t, "with a proxy", out, "tcp true\n-----BEGIN CERTIFICATE-----\ntcp false\n")
}

func TestNoPowerOrDescriptorIsInherited(t *testing.T) {
	t.Parallel()
	f := usual(t)
	fd, err := syscall.Open(f.path(".env"), syscall.O_RDONLY, 0) // left open across exec
	must(err)
	defer syscall.Close(fd)
	out, _ := f.sh(`ls /proc/$$/fd; grep -E 'CapEff|CapPrm|NoNewPrivs' /proc/self/status; unshare -U true 2>/dev/null || echo no-namespace
		test -w /proc/sys/kernel/hostname || echo read-only; cat /proc/1/mem /proc/self/mem /proc/kallsyms /proc/1/fd/* 2>/dev/null || echo no-memory
		renice 19 -g 0 >/dev/null 2>&1 || echo no-group; nice -n 40 nice`)
	equal(t, "output", strings.Fields(out), strings.Fields("0 1 2 CapPrm: 0000000000000000 CapEff: 0000000000000000 NoNewPrivs: 1 no-namespace read-only no-memory no-group 19"))
}

func TestStatusAndSignals(t *testing.T) {
	t.Parallel()
	f := usual(t)
	for script, want := range map[string]int{"exit 7": 7, "kill -SEGV $$": 139, "sleep 600 & exit 0": 0, "sleep 600 & kill 0": 143, "yes | head -1": 0} {
		_, result := f.sh(script)
		equal(t, script, result.Status, want)
	}
	s := f.start(t.Context(), "sh", "-c", "trap 'echo b > out/b; exit 9' TERM; echo ready; sleep 600 & wait")
	s.expect("ready")
	must(s.Signal(syscall.SIGTERM))
	_, result := s.finish()
	equal(t, "status and changes", fmt.Sprint(result.Status, contents(f.root)["out/b"]), "9b\n")
}

func TestCapsHoldForTheWholeTree(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ policy, script, exceeded, output string }{
		{"resource#memory { limit: 96MB; }", "probe hold 40 0s", "", "held 40\n"},
		{"resource#memory { limit: 96MB; }", "for i in 1 2 3; do probe hold 40 60s & done; wait", "memory", ""},
		{"resource { wall-time: 1h; } resource#job { wall-time: 0.2s; }", "setsid sleep 600 & sleep 600", "wall-time", ""},
		{"resource#job { cpu-time: 0.2s; }", "while :; do (i=0; while [ $i -lt 300 ]; do i=$((i+1)); done); done", "cpu-time", ""},
		{"resource#job { cpu-time: 1s; }", "sleep 1.1; echo idle", "", "idle\n"},
		{"resource#max-fds { limit: 32; }", "ulimit -n 64 2>/dev/null; probe open 10 0s; probe open 40 0s", "", "opened true\nopened false\n"},
		{"resource#max-fds { limit: 32; }", "for i in 1 2 3; do probe open 15 60s & done; wait", "max-fds", ""},
	} {
		t.Run(c.script, func(t *testing.T) {
			t.Parallel()
			world := "entities: [{type: resource, id: memory}, {type: resource, id: max-fds}, {type: resource, id: job}]"
			out, result := setUp(t, wholeTree+anyProgram+world, allowExec+c.policy, nil).sh(c.script)
			equal(t, "output", out, c.output)
			equal(t, "cap", result.Exceeded.Name, c.exceeded)
			equal(t, "status", result.Status, map[string]int{"memory": 137, "cpu-time": 137, "max-fds": 137, "wall-time": 124}[c.exceeded])
		})
	}
}

func TestTheCommandCannotTypeIntoItsTerminal(t *testing.T) {
	t.Parallel()
	f := usual(t)
	// Without the filter, this would be "inappropriate ioctl": the input is a pipe.
	out, _ := f.run("probe", "type")
	equal(t, "output", out, "typing: operation not permitted\n")
	out, _ = f.run("probe", "snapshot")
	equal(t, "output", out, "snapshot: operation not permitted\n")
}

func TestRedirectedFilesGiveNoMoreThanTheirDirection(t *testing.T) {
	t.Parallel()
	f := usual(t)
	in, err := os.Open(f.path("docs/guide.md"))
	must(err)
	defer in.Close()
	out, err := os.Create(f.path("out/log"))
	must(err)
	defer out.Close()
	f.opts.Stdin, f.opts.Stdout = in, out
	f.opts.Argv = []string{"sh", "-c", "chmod 700 /proc/self/fd/0; cat /dev/stdin >> /dev/stdout; echo b > /proc/self/fd/0"}
	before := contents(f.root)
	p, err := sandbox.Start(testkit.Context(t), f.opts)
	must(err)
	_, err = p.Wait()
	must(err)
	info, err := in.Stat()
	must(err)
	equal(t, "changes", changes(before, f.root), map[string]string{"out/log": "guide\n"})
	equal(t, "executable", info.Mode()&0o100, 0)
}

func TestARedirectedFileIsReadOnlyAsFarAsTheCommandReads(t *testing.T) {
	t.Parallel()
	f := setUp(t, wholeTree+anyProgram, allowExec, map[string]string{"list": "1\n2\n3\n"})
	in, err := os.Open(f.path("list"))
	must(err)
	defer in.Close()
	var out strings.Builder
	f.opts.Stdin, f.opts.Stdout = in, &out
	for _, f.opts.Argv = range [][]string{{"true"}, {"head", "-n1"}, {"echo", "then"}, {"cat"}} {
		p, err := sandbox.Start(testkit.Context(t), f.opts)
		must(err)
		_, err = p.Wait()
		must(err)
	}
	equal(t, "output", out.String(), "1\nthen\n2\n3\n")
}

func TestAProgramOutsideTheWorldComesAlone(t *testing.T) {
	t.Parallel()
	dir := testkit.Tree(t, map[string]string{"tool": "#!/bin/sh\nls ${0%/*}", "beside": ""})
	must(os.Chmod(dir+"/tool", 0o755))
	out, _ := usual(t).run(dir + "/tool")
	equal(t, "output", out, "tool\n")
}

func TestASignalDoesNotCutAFileCallShort(t *testing.T) {
	t.Parallel()
	out, _ := usual(t).run("probe", "signalled")
	equal(t, "output", out, "interrupted 0\n")
}

func TestProbe(t *testing.T) {
	testkit.Need(t, "bwrap")
	state := t.TempDir()
	if err := errors.Join(sandbox.Probe(t.Context(), state), sandbox.Available(state)); err != nil {
		t.Fatal(err)
	}
	broken := testkit.Tree(t, map[string]string{"bwrap": "#!/bin/sh\necho \"bwrap: Can't mount proc on /newroot/proc: Operation not permitted\" >&2\n"})
	must(os.Chmod(broken+"/bwrap", 0o755))
	t.Setenv("PATH", broken)
	if err := sandbox.Available(state); err == nil || !strings.Contains(err.Error(), "/proc") {
		t.Errorf("with another bubblewrap: %v", err)
	}
}

func TestGitIsToldWhyThereIsNoRepository(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "git")
	_, result := usual(t).run("git", "status")
	equal(t, "refused", refused(result.Report), "read /.git")
}

func TestOneRunLeavesNoProgramToTheNext(t *testing.T) {
	t.Parallel()
	wide := usual(t)
	narrow := setUp(t, wholeTree+"execs: [ls]", allowExec, nil, func(o *gate.Options) { o.State = wide.opts.Gate.State() })
	wide.sh("cat NOTES.md")
	out, _ := narrow.run("ls", "/usr/bin")
	equal(t, "programs", out, "env\nls\n")
}
