package live

import (
	"os"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// putOnPath gives the harness the name by which people start it.
func (s *session) putOnPath() (name string) {
	s.t.Helper()
	name, bin := strings.TrimSuffix(s.name, "-code"), s.home+"/.local/bin"
	testkit.Write(s.t, bin, map[string]string{".keep": ""})
	if err := os.Symlink(s.command(s, "", nil)[0], bin+"/"+name); err != nil {
		s.t.Fatal(err)
	}
	for i, variable := range s.env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			s.env[i] = "PATH=" + bin + ":" + path
		}
	}
	return name
}

// wantDoctor wants doctor to say that all is fine, or else to fail and give a reason.
func (s *session) wantDoctor(reason string) {
	s.t.Helper()
	output, err := s.exec("/bin/sh", "-c", "umwelt doctor "+s.name)
	saysFine := strings.Contains(output, "ok       "+s.name)
	if wantFine := reason == ""; saysFine != wantFine || (err == nil) != wantFine || !strings.Contains(output, reason) {
		s.t.Errorf("doctor ended (%v), where it should say %q:\n%s", err, reason, output)
	}
}

func TestDoctorAsksClaudeCode(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	s.putOnPath()
	s.put(map[string]string{".claude/settings.json": "\ufeff" + `{"model": "opus", "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo 1 >started"}]}]}}`})
	s.install()
	s.wantDoctor("")
	s.wantFile("started", "")
	s.sh(`sed -i 's/"opus"/5/' .claude/settings.json`)
	s.wantDoctor(`because of "model"`)
}

func TestDoctorAsksCodex(t *testing.T) {
	t.Parallel()
	s := newSession(t, &codex)
	s.putOnPath()
	s.install()
	s.wantDoctor("untrusted")
	// This is what trusting it in /hooks writes.
	s.sh(`coproc codex app-server 2>/dev/null
		printf '%s\n' '{"id":1,"method":"initialize","params":{"clientInfo":{"name":"test","version":"1"}}}' '{"method":"initialized"}' \
			'{"id":2,"method":"hooks/list","params":{"cwds":["'$PWD'"]}}' >&${COPROC[1]}
		grep -m1 currentHash <&${COPROC[0]} >~/listed
		<~/listed sed 's/"key":/\n&/g' | grep currentHash | sed -E 's/.*"key":("[^"]*").*"currentHash":("[^"]*").*/[hooks.state.\1]\ntrusted_hash = \2/' >>~/.codex/config.toml`)
	s.wantDoctor("")
	s.install("--keep-prompts")
	s.wantDoctor("modified")
	s.sh(`sed -i 's/^.features.$/&\nhooks = false/' ~/.codex/config.toml`)
	s.wantDoctor("hooks = false")
}

func TestDoctorKnowsWhatCopilotTrusts(t *testing.T) {
	t.Parallel()
	s := newSession(t, &copilot)
	s.install()
	s.wantDoctor("")
	s.sh("echo {} >~/.copilot/config.json")
	s.wantDoctor("does not trust")
}

func TestATeammateIsToldHowToGetUmwelt(t *testing.T) {
	underEach(t, func(t *testing.T, s *session) {
		s.install()
		// The settings now name a program that this machine lacks.
		s.sh(`grep -rl 'is not installed here' . | xargs sed -i -E 's/(-v |; |\[")umwelt([ "])/\1umwelt-gone\2/g'`)
		// opencode stops at the prompt already.
		if s.name == "opencode" {
			if output, _ := s.exec(s.command(s, "Hello", nil)...); !strings.Contains(output, "Get it from") {
				t.Errorf("it said: %s", output)
			}
			return
		}
		s.play([]step{do(s.write(s.path("src/new.js"), "1\n"), "Get it from")})
		s.wantFile("src/new.js", "")
	})
}
