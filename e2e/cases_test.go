// Package e2e tests the product from outside: the contract's cases, the
// manual's examples, the import rules, the limits and the installation.
package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

type contractCase struct {
	Name         string
	Files, Links map[string]string
	Error        string
	// Init says that `umwelt init` writes the world and the policy, and Commit that git commits all.
	Init, Commit bool
	Queries      []struct {
		Ask  json.RawMessage
		Want map[string]oneOf
	}
}

type oneOf []string

func (o *oneOf) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		data = []byte("[" + string(data) + "]")
	}
	return json.Unmarshal(data, (*[]string)(o))
}

// outcome runs a command, and returns its status and all that it printed.
func outcome(t *testing.T, cmd *exec.Cmd) (int, string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), string(out)
}

func TestContractCases(t *testing.T) {
	wasm := startWasmChecker(t)
	for _, name := range []string{"cascade.json", "calls.json", "defaults.json", "programs.json"} {
		data, err := os.ReadFile(filepath.Join("..", "testdata", "cases", name))
		if err != nil {
			t.Fatal(err)
		}
		var cases []contractCase
		if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
			t.Fatal(name, err)
		}
		for _, c := range cases {
			t.Run(c.Name, func(t *testing.T) { c.run(t, wasm) })
		}
	}
}

// outsideTemporary returns a new folder in the home folder. In the temporary one, the
// defaults would give the agent every free path beside the repository.
func outsideTemporary(t *testing.T) string {
	home, err := os.UserHomeDir()
	if err != nil {
		t.Fatal(err)
	}
	dir, err := os.MkdirTemp(home, "umwelt-case-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (c contractCase) run(t *testing.T, wasm *wasmChecker) {
	top := outsideTemporary(t)
	testkit.Write(t, top, map[string]string{"home/.keep": ""})
	root := filepath.Join(top, "repo")
	testkit.Write(t, root, c.Files)
	// The case has a home of its own, and no variable that points git or umwelt elsewhere.
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(top, "home")}
	inside := func(program, stdin string, args ...string) (int, string) {
		cmd := testkit.Exec(t, program, args...)
		cmd.Dir, cmd.Stdin = root, strings.NewReader(stdin)
		cmd.Env = env
		return outcome(t, cmd)
	}
	must := func(program string, args ...string) {
		if status, out := inside(program, "", args...); status != 0 {
			t.Fatal(out)
		}
	}
	binary, git := testkit.Binary(t), testkit.Need(t, "git")
	must(git, "init", "-q", "--template=")
	if c.Init {
		must(binary, "init")
	}
	if c.Commit {
		must(git, "add", "-A")
		must(git, "-c", "user.name=t", "-c", "user.email=t@example.test", "commit", "-qm", "first")
	}
	for name, target := range c.Links {
		if err := os.Symlink(target, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	if c.Error != "" {
		if status, out := inside(binary, "", "check"); status != 1 || !strings.Contains(out, c.Error) {
			t.Errorf("want status 1 and %q, got %d:\n%s", c.Error, status, out)
		}
		return
	}
	var asked strings.Builder
	for _, q := range c.Queries {
		line, _ := json.Marshal(q.Ask)
		asked.WriteString(strings.ReplaceAll(string(line), "$ROOT", root) + "\n")
	}
	table := filepath.Join(t.TempDir(), "table")
	must(binary, "compile", "-o", table)
	for _, args := range [][]string{{"decide"}, {"decide", "--table", table}} {
		_, out := inside(binary, asked.String(), args...)
		lines := slices.Collect(strings.Lines(out))
		if len(lines) != len(c.Queries) {
			t.Fatalf("%d answers to %d queries:\n%s", len(lines), len(c.Queries), out)
		}
		if wasm != nil && slices.Contains(args, "--table") {
			wasm.agrees(t, wasmCase{root, env, table, slices.AppendSeq([]string{}, strings.Lines(asked.String()))}, lines)
		}
		for i, q := range c.Queries {
			var got map[string]string
			err := json.Unmarshal([]byte(lines[i]), &got)
			for key, want := range q.Want {
				if err != nil || !slices.Contains(want, got[key]) {
					t.Errorf("%v %s: want %s %v, got %s", args, q.Ask, key, want, lines[i])
				}
			}
		}
	}
}
