package defaults

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// A machine is a scratch home folder with a project in it, which has the defaults and Claude Code's hook.
type machine struct {
	t          *testing.T
	home, root string
	// cwd is the folder of the harness's shell.
	cwd  string
	env  []string
	hook string
}

// newMachine takes files by their paths from the project, and variables for the harness.
func newMachine(t *testing.T, files map[string]string, env ...string) *machine {
	t.Helper()
	testkit.Need(t, "bwrap")
	testkit.Need(t, "git")
	home := filepath.Join(testkit.Tree(t, nil), "home")
	m := &machine{t: t, home: home, root: filepath.Join(home, "shop"), cwd: filepath.Join(home, "shop")}
	state := filepath.Join(home, ".state")
	m.env = append(env, "HOME="+home, "UMWELT_STATE="+state, "CLAUDE_PROJECT_DIR="+m.root,
		"PATH="+filepath.Dir(testkit.Binary(t))+":"+os.Getenv("PATH"))
	t.Cleanup(func() { _ = sandbox.End(state, conversation) })
	testkit.Write(t, m.root, map[string]string{"../.gitconfig": "[user]\nname = Test\nemail = test@example.com\n", "README": ""})
	testkit.Write(t, m.root, files)
	if out, err := m.outside("git init -qb main && umwelt init && umwelt hook install claude-code && git add -A && git commit -qm First"); err != nil {
		t.Fatal(err, out)
	}
	var settings struct {
		Hooks struct {
			PreToolUse []struct{ Hooks []struct{ Command string } }
		}
	}
	text, _ := os.ReadFile(filepath.Join(m.root, ".claude/settings.json"))
	if err := json.Unmarshal(text, &settings); err != nil {
		t.Fatal(err)
	}
	m.hook = settings.Hooks.PreToolUse[0].Hooks[0].Command
	return m
}

const conversation = "day"

// outside runs a command as Claude Code does, which keeps the folder that a successful one ends in.
func (m *machine) outside(command string) (string, error) {
	folder, output := filepath.Join(m.home, ".cwd"), filepath.Join(m.home, ".output")
	// A file, since a process in the background would hold a pipe open.
	cmd := exec.Command("bash", "-c", `{ eval "$1"; } >"$3" 2>&1 && pwd -P >"$2"`, "bash", command, folder, output)
	cmd.Dir, cmd.Env = m.cwd, m.env
	err := cmd.Run()
	if text, _ := os.ReadFile(folder); err == nil {
		m.cwd = strings.TrimSpace(string(text))
	}
	out, _ := os.ReadFile(output)
	_ = os.Remove(output)
	return string(out), err
}

// ask puts a call to the hook, requires a decision, and returns the arguments with which it is to run.
func (m *machine) ask(want, tool string, input map[string]string) map[string]string {
	m.t.Helper()
	event, _ := json.Marshal(map[string]any{"hook_event_name": "PreToolUse", "session_id": conversation, "cwd": m.cwd, "tool_name": tool, "tool_input": input})
	var stderr strings.Builder
	cmd := exec.Command("sh", "-c", m.hook)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = m.cwd, m.env, bytes.NewReader(event), &stderr
	out, err := cmd.Output()
	var answer struct {
		Specific struct {
			Decision string            `json:"permissionDecision"`
			Input    map[string]string `json:"updatedInput"`
		} `json:"hookSpecificOutput"`
	}
	if err != nil || json.Unmarshal(out, &answer) != nil || answer.Specific.Decision != want {
		m.t.Fatalf("%s %v: want %s, got %s%s (%v)", tool, input, want, out, &stderr, err)
	}
	if answer.Specific.Input != nil {
		return answer.Specific.Input
	}
	return input
}

// bash runs a command as the hook has it run. A person approves it if it asks.
func (m *machine) bash(want, command string) (string, error) {
	m.t.Helper()
	return m.outside(m.ask(want, "Bash", map[string]string{"command": command})["command"])
}

// works requires a command to succeed, and to print a text.
func (m *machine) works(want, command, text string) {
	m.t.Helper()
	if out, err := m.bash(want, command); err != nil || !strings.Contains(out, text) {
		m.t.Errorf("%s: want %q, got %v:\n%s", command, text, err, out)
	}
}
