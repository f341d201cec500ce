// Package packages_test runs the tests of the npm and Python packages as they are once installed,
// and the programs that use them: the manual's, and the support agent.
package packages_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// site is a user's project, with both packages installed and both commands on the PATH.
type site struct {
	dir string
	env []string
}

func newSite(t *testing.T) site {
	dir, python := testkit.NodeProject(t), testkit.Need(t, "python3")
	installed := filepath.Join(dir, "python")
	testkit.Command(t, "umwelt-broker")
	s := site{dir, []string{
		"PATH=" + filepath.Dir(testkit.Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + t.TempDir(),
		"PYTHONPATH=" + installed, "PYTHONDONTWRITEBYTECODE=1", "TEST_KEY=sesame-8f3a61c2",
		"UMWELT_TEST_PROJECT=" + filepath.Join(testkit.Repo(), "packages", "testdata", "project"),
	}}
	source := filepath.Join(testkit.Repo(), "packages", "python")
	s.run(t, ".", testkit.Need(t, "uv"), "pip", "install", "--quiet", "--offline", "--no-cache", "--python", python, "--target", installed, source)
	s.copy(t, "packages/npm/test", "test")
	s.copy(t, "examples/support", "support")
	return s
}

func (s site) copy(t *testing.T, from, to string) {
	t.Helper()
	if err := os.CopyFS(filepath.Join(s.dir, to), os.DirFS(filepath.Join(testkit.Repo(), from))); err != nil {
		t.Fatal(err)
	}
}

func (s site) command(t *testing.T, folder string, argv ...string) *exec.Cmd {
	cmd := testkit.Exec(t, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = filepath.Join(s.dir, folder), s.env
	return cmd
}

func (s site) run(t *testing.T, folder string, argv ...string) string {
	t.Helper()
	out, err := s.command(t, folder, argv...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", argv, err, out)
	}
	return string(out)
}

func TestPackages(t *testing.T) {
	s := newSite(t)
	manual := s.writeManual(t)

	t.Run("node", func(t *testing.T) {
		if out := s.run(t, "test", "node", "--test", "--test-reporter=tap", "*.test.ts"); !regexp.MustCompile(`# pass [1-9]`).MatchString(out) {
			t.Errorf("no test ran:\n%s", out)
		}
	})
	t.Run("python", func(t *testing.T) {
		s.copy(t, "packages/python/tests", "tests")
		if out := s.run(t, "tests", "python3", "-m", "unittest"); !regexp.MustCompile(`Ran [1-9]`).MatchString(out) {
			t.Errorf("no test ran:\n%s", out)
		}
	})
	t.Run("manual", func(t *testing.T) {
		s.run(t, "manual", testkit.Binary(t), "compile", "-o", "policy.umwt")
		for _, name := range manual {
			program := map[string]string{".ts": "node", ".py": "python3"}[filepath.Ext(name)]
			if out := s.run(t, "manual", program, name); out != "" {
				testkit.Quoted(t, "docs/packages.md", out)
			}
		}
	})
	// The tests, the manual and the example are checked against the types in the archive and in the real libraries.
	t.Run("types", func(t *testing.T) {
		testkit.Write(t, s.dir, map[string]string{"tsconfig.json": `{"extends": "./test/tsconfig.json", "include": ["test", "manual", "support"]}`})
		s.run(t, ".", "node", "node_modules/typescript/bin/tsc")
		s.run(t, ".", testkit.Need(t, "mypy"), "--strict", "manual", "support")
	})
	t.Run("support", s.testSupport)
}

// writeManual writes the files that the manual names, and returns the programs among them.
func (s site) writeManual(t *testing.T) (programs []string) {
	page, err := os.ReadFile(filepath.Join(testkit.Repo(), "docs", "packages.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range regexp.MustCompile("(?ms)^```(\\w+) (\\S+)\n(.*?)^```$").FindAllStringSubmatch(string(page), -1) {
		testkit.Write(t, filepath.Join(s.dir, "manual"), map[string]string{block[2]: block[3]})
		if block[1] == "ts" || block[1] == "python" {
			programs = append(programs, block[2])
		}
	}
	if len(programs) == 0 {
		t.Fatal("the manual has no programs")
	}
	return programs
}

func (s site) testSupport(t *testing.T) {
	built := filepath.Join(s.dir, "support", "support")
	if out, err := testkit.Exec(t, "go", "build", "-o", built, "../examples/support").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	agents := [][]string{{built}, {"node", "agent.ts"}, {"python3", "agent.py"}}
	for _, argv := range agents {
		testkit.Quoted(t, "examples/support/README.md", s.run(t, "support", argv...))
	}

	// All three race for one budget, each through a broker of its own.
	state, paid := filepath.Join(t.TempDir(), "state"), 0
	racing := map[*exec.Cmd]*bytes.Buffer{}
	for _, argv := range agents {
		cmd, out := s.command(t, "support", append(argv, state)...), new(bytes.Buffer)
		cmd.Stdout, cmd.Stderr, racing[cmd] = out, out, out
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
	}
	for cmd, out := range racing {
		var n int
		err := cmd.Wait()
		_, count, _ := strings.Cut(out.String(), "each: ")
		if _, unread := fmt.Sscan(count, &n); err != nil || unread != nil {
			t.Errorf("%s: %v\n%s", cmd, err, out)
		}
		paid += n
	}
	if paid != 40 {
		t.Errorf("%d refunds of 12.5 were paid from a budget of 500", paid)
	}
	s.run(t, ".", testkit.Binary(t), "audit", "verify", "--state", state)
}
