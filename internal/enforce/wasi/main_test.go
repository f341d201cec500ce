package wasi_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/guests"
)

// scratch holds the probes, and the one state folder, so that each probe is compiled once.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "wasi"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// asBoth runs a test with the probe built as a module, and again as a component. The answers must be the same.
func asBoth(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	t.Run("module", test)
	t.Run("component", test)
}

// probes is held while one is built and compiled, so that parallel tests do not all do that.
var probes sync.Mutex

// probe returns the path of the probe, in the form that [asBoth] has named the test after.
func probe(t *testing.T) string {
	t.Helper()
	tag, mode := "module", "exe"
	if strings.HasSuffix(t.Name(), "/component") {
		tag, mode = "component", "c-shared"
		testkit.Need(t, "bwrap")
		guests.Tools(t)
	}
	probes.Lock()
	defer probes.Unlock()
	path := filepath.Join(scratch, tag+".wasm")
	if _, err := os.Stat(path); err == nil {
		return path
	}
	cmd := testkit.Exec(t, "go", "build", "-buildvcs=false", "-ldflags=-s", "-tags", tag, "-buildmode", mode, "-o", path, "./testdata/probe")
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if tag == "component" {
		guests.Jco(t, ".", "embed", path, "--wit", "testdata/probe/probe.wit", "-o", path)
		guests.Jco(t, ".", "new", path, "--wasi-reactor", "-o", path)
	}
	newProject(t, "", "", nil).umwelt("", "run", path)
	return path
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(outcome{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// project is a world, in the folder `world` of base, in which any module may run.
type project struct {
	*testing.T
	base, root, dir string
	env             []string
}

// newProject takes more lines for the world, which may go on with its projections, and more rules.
func newProject(t *testing.T, world, policy string, files map[string]string) *project {
	t.Helper()
	p := &project{T: t, base: testkit.Tree(t, nil), env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "UMWELT_STATE=" + filepath.Join(scratch, "state")}}
	p.root = filepath.Join(p.base, "world")
	testkit.Write(t, p.root, files)
	testkit.Write(t, p.root, map[string]string{
		"umwelt.world.yml": "discover: [{matcher: filesystem, root: .}]\nprojections:\n- {type: exec, match: '*'}\n" + world,
		"umwelt.umw":       "exec { allow: true; }\n" + policy,
	})
	return p
}

func (p *project) path(name string) string { return filepath.Join(p.root, name) }

func (p *project) command(args ...string) *exec.Cmd {
	cmd := testkit.Exec(p, testkit.Binary(p), args...)
	cmd.Dir, cmd.Env = p.path(p.dir), p.env
	return cmd
}

type outcome struct {
	status         int
	stdout, stderr string
}

func (p *project) umwelt(stdin string, args ...string) outcome {
	p.Helper()
	var stdout, stderr strings.Builder
	cmd := p.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		p.Fatal(err)
	}
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// play runs the probe on lines such as "read a.txt => its text", and returns what umwelt reported.
func (p *project) play(script string, flags ...string) string {
	p.Helper()
	var steps, want []string
	for line := range strings.Lines(strings.TrimSpace(script)) {
		step, answer, _ := strings.Cut(strings.TrimSpace(line), " => ")
		steps, want = append(steps, step), append(want, step+" => "+answer)
	}
	got := p.umwelt(strings.Join(steps, "\n")+"\n", append(append([]string{"run"}, flags...), probe(p.T))...)
	answers := strings.Split(strings.NewReplacer("No such file or directory", "absent", "Permission denied", "denied").Replace(got.stdout), "\n")
	if got.status != 0 || len(answers) != len(steps)+1 {
		p.Fatalf("%+v", got)
	}
	for i := range steps {
		steps[i] += " => " + answers[i]
	}
	same(p, "the probe's answers", want, steps)
	return got.stderr
}

func (p *project) holds(files map[string]string) {
	p.Helper()
	for name, want := range files {
		text, err := os.ReadFile(p.path(name))
		if err != nil {
			text = []byte("absent")
		}
		same(p, name, want, string(text))
	}
}
