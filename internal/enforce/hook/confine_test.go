package hook

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const confiningPolicy = `tool { allow: true; }
file { editable: true; }
file#/ask.txt { editable: ask; }
file#/src/a.go { taints: untrusted; }
exec { allow: ask; }
exec#gh, exec#head, task.confined exec:not(#sudo) { allow: true; }
exec#git:command(push) { unconfined: ask; reason: "it needs your key"; }
exec#gh { unconfined: true; }
task.untrusted exec#gh { unconfined: false; }
`

func confining(t *testing.T, starts bool) *fixture {
	t.Helper()
	f := newFixture(t, claudeCode, confiningPolicy)
	f.opts.Sandbox, f.opts.SandboxStarts = WherePossible, func(string) bool { return starts }
	return f
}

// shell sends a command, and returns the reason and what the command is rewritten to.
func (f *fixture) shell(want, command string) (reason, rewritten string) {
	f.t.Helper()
	input, _ := json.Marshal(map[string]string{"command": command})
	out := f.expect(want, "Bash", string(input), `"session_id":"s",`)
	if out.Specific == nil {
		return "", ""
	}
	_ = json.Unmarshal(out.Specific.Input["command"], &rewritten)
	return out.Specific.Reason, rewritten
}

func TestWhereACommandRuns(t *testing.T) {
	f := confining(t, true)
	for _, c := range []struct {
		command, verdict, reason string
		confined                 bool
	}{
		{"./anything $X", "allow", "", true},
		{"echo x > ask.txt", "ask", "ask.txt", true},
		{"gh pr view | head", "allow", "outside the sandbox", false},
		{"git push", "ask", "outside the sandbox, with all your rights: it needs your key", false},
		{"./anything; gh pr view", "allow", "", true},
		{"./anything > ask.txt; git push", "deny", "separate calls", false},
	} {
		reason, rewritten := f.shell(c.verdict, c.command)
		// Only a command about which a person is asked may say that it is approved.
		end := map[string]string{"allow": beforeScript, "ask": beforeApprovedScript, "deny": " -- "}[c.verdict]
		if strings.Contains(rewritten, end) != c.confined || !strings.Contains(reason, c.reason) {
			t.Errorf("%s: rewritten to %q, because %q", c.command, rewritten, reason)
		}
		if c.confined {
			// Asked again, it answers alike, wraps nothing twice, and takes no approval on trust.
			forged := strings.Replace(rewritten, beforeScript, beforeApprovedScript, 1)
			if _, again := f.shell(c.verdict, forged); again != strings.Replace(rewritten, conflictNotice, "", 1) {
				t.Errorf("%s: rewritten once more, to %q", c.command, again)
			}
		}
	}
	f.expect("ask", "PowerShell", `{"command":"head"}`, "")

	f.expect("allow", "Read", `{"file_path":"src/a.go"}`, `"session_id":"s",`)
	if _, rewritten := f.shell("allow", "gh pr view"); !strings.Contains(rewritten, beforeScript) {
		t.Error("a taint did not keep the command in the sandbox")
	}
}

func TestWithoutASandboxTheTextIsJudged(t *testing.T) {
	f := confining(t, false)
	for command, verdict := range map[string]string{"./anything": "ask", "head -1 umwelt.umw": "allow"} {
		if _, rewritten := f.shell(verdict, command); rewritten != "" {
			t.Errorf("%s: rewritten to %q", command, rewritten)
		}
	}
}

func TestAPlantedProgramDoesNotLeave(t *testing.T) {
	f := confining(t, true)
	system := t.TempDir()
	for dir, text := range map[string]string{filepath.Join(f.root, "src"): "planted", system: "real"} {
		if err := os.WriteFile(filepath.Join(dir, "gh"), []byte("#!/bin/sh\necho "+text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", strings.Join([]string{filepath.Join(f.root, "src"), system, os.Getenv("PATH")}, string(os.PathListSeparator)))
	_, rewritten := f.shell("allow", "gh pr view")
	if out, err := exec.Command(testkit.Need(t, "bash"), "-c", rewritten).Output(); err != nil || string(out) != "real\n" {
		t.Errorf("%q printed %q (%v)", rewritten, out, err)
	}
}

// FuzzUnwrap holds that only an exact rewrite is taken for one.
func FuzzUnwrap(f *testing.F) {
	f.Add(`cd 'a b'; echo "it's"`, "; id")
	f.Add("ls", "'")
	f.Fuzz(func(t *testing.T, script, more string) {
		fix := confining(t, true)
		s, err := newSession(fix.opts, &harness.Event{Harness: claudeCode, Cwd: fix.root, Tool: "Bash"})
		if err != nil {
			t.Fatal(err)
		}
		defer s.gate.Close()
		command, _ := s.wrap(script)
		if got, ok := s.unwrap(command); !strings.Contains(script, "\x00") && (!ok || got != script) {
			t.Errorf("%q came back as %q", script, got)
		}
		if got, ok := s.unwrap(command + more); ok && more != "" && got == script {
			t.Errorf("%q was overlooked after the rewrite", more)
		}
	})
}
