//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	wholeTree  = "discover: [{matcher: filesystem, root: .}]\n"
	anyProgram = "projections: [{type: exec, match: \"*\"}]\n"
	allowExec  = "exec { allow: true; }\n"
)

// TestMain gives the tests a home of their own, and puts this binary on PATH as `probe`.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "probe" {
		probe(os.Args[1], os.Args[2:])
		return
	}
	dir, err := os.MkdirTemp("", "sandbox")
	must(err)
	self, err := os.ReadFile("/proc/self/exe")
	must(err)
	must(os.Chmod(dir, 0o755))
	must(os.Mkdir(dir+"/home", 0o755))
	must(os.Mkdir(dir+"/bin", 0o755))
	must(os.WriteFile(dir+"/bin/probe", self, 0o755))
	must(os.Setenv("PATH", dir+"/bin:"+os.Getenv("PATH")))
	must(os.Setenv("HOME", dir+"/home"))
	status := m.Run()
	must(os.RemoveAll(dir))
	os.Exit(status)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// TestAsOrdinaryUser runs the other tests again as nobody.
func TestAsOrdinaryUser(t *testing.T) {
	if os.Getuid() != 0 {
		return // they have just run as one
	}
	t.Parallel()
	testkit.Need(t, "bwrap")
	cmd := testkit.Exec(t, testkit.Need(t, "probe"), "-test.short")
	cmd.Args[0], cmd.Dir = "sandbox.test", "/"
	cmd.Env = append(os.Environ(), "TMPDIR=/tmp")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("PASS")) {
		t.Errorf("%v\n%s", err, out)
	}
}

// A fixture is a governed tree.
type fixture struct {
	*testing.T
	root    string
	opts    sandbox.Options
	person  *gate.Person
	lastRun *gate.Run
}

func setUp(t *testing.T, world, policy string, files map[string]string, changes ...func(*gate.Options)) *fixture {
	t.Helper()
	testkit.Need(t, "bwrap")
	root := testkit.Tree(t, files)
	testkit.Write(t, root, map[string]string{"umwelt.world.yml": world, "umwelt.umw": policy})
	options := gate.Options{Table: projecttest.Table(t, root), Root: root, State: t.TempDir(), Confines: true}
	for _, change := range changes {
		change(&options)
	}
	g, err := gate.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { must(g.Close()) })
	f := &fixture{T: t, root: root}
	f.opts = sandbox.Options{Gate: g, Begin: func() (_ *gate.Run, err error) {
		run, err := g.Join(t.Context(), f.person, checker.Confined)
		if f.lastRun = run; err == nil {
			t.Cleanup(func() { must(run.End()) })
		}
		return run, err
	}}
	return f
}

// approve makes the next commands run as a call that a harness has asked about.
func (f *fixture) approve(argv ...string) {
	f.opts.Begin = func() (*gate.Run, error) {
		call := toolcall.Call{Context: f.opts.Gate.Who(""), Argv: argv}
		run, err := f.opts.Gate.Begin(f.Context(), gate.Call{Call: call, Asking: gate.HarnessAsks})
		if err == nil {
			f.Cleanup(func() { must(run.End()) })
		}
		return run, err
	}
}

func (f *fixture) path(name string) string { return filepath.Join(f.root, name) }

// A session is a command that the test talks to.
type session struct {
	*sandbox.Process
	f   *fixture
	in  *os.File
	out *bufio.Reader
}

func (f *fixture) start(ctx context.Context, argv ...string) *session {
	f.Helper()
	stdin, in, err := os.Pipe()
	must(err)
	out, stdout, err := os.Pipe()
	must(err)
	deadline, _ := testkit.Context(f).Deadline()
	must(out.SetReadDeadline(deadline))
	ctx, cancel := context.WithDeadline(ctx, deadline)
	f.Cleanup(cancel)
	opts := f.opts
	opts.Argv, opts.Stdin, opts.Stdout, opts.Stderr = argv, stdin, stdout, stdout
	p, err := sandbox.Start(ctx, opts)
	if err != nil {
		f.Fatal(err)
	}
	must(stdin.Close())
	must(stdout.Close())
	f.Cleanup(func() { _, _ = in.Close(), out.Close() })
	return &session{p, f, in, bufio.NewReader(out)}
}

// expect reads one line.
func (s *session) expect(want string) {
	s.f.Helper()
	if line, _ := s.out.ReadString('\n'); line != want+"\n" {
		s.f.Fatalf("the command said %q, want %q", line, want)
	}
}

func (s *session) send(line string) {
	_, err := s.in.WriteString(line + "\n")
	must(err)
}

// finish closes the command's input, and returns the rest of its output.
func (s *session) finish() (string, sandbox.Result) {
	s.f.Helper()
	must(s.in.Close())
	out, _ := io.ReadAll(s.out)
	result, err := s.Wait()
	if err != nil {
		s.f.Fatalf("%v\n%s", err, out)
	}
	return string(out), result
}

func (f *fixture) run(argv ...string) (string, sandbox.Result) {
	f.Helper()
	return f.start(f.Context(), argv...).finish()
}

func (f *fixture) sh(script string) (string, sandbox.Result) {
	f.Helper()
	return f.run("sh", "-c", script)
}

// contents returns what a folder holds: each file's text, "-> target" for a
// link, and "" under "name/" for an empty folder.
func contents(root string) map[string]string {
	all := map[string]string{}
	must(filepath.WalkDir(root, func(name string, e fs.DirEntry, err error) error {
		must(err)
		rel, _ := filepath.Rel(root, name)
		if target, err := os.Readlink(name); err == nil {
			all[rel] = "-> " + target
		} else if e.Type().IsRegular() {
			text, _ := os.ReadFile(name)
			all[rel] = string(text)
		} else if held, _ := os.ReadDir(name); len(held) == 0 && rel != "." {
			all[rel+"/"] = ""
		}
		return nil
	}))
	return all
}

const gone = "(gone)"

// changes returns how a folder differs from what it held.
func changes(before map[string]string, root string) map[string]string {
	after := contents(root)
	for name, text := range before {
		if now, ok := after[name]; !ok {
			after[name] = gone
		} else if now == text {
			delete(after, name)
		}
	}
	return after
}

func refused(r sandbox.Report) string {
	var all []string
	for _, refusal := range r.Refused {
		all = append(all, refusal.Access.String()+" "+refusal.Entity.ID)
	}
	return strings.Join(all, ", ")
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
