package live

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// fixBug returns the steps of an ordinary task, and checks afterwards that it was done.
func (s *session) fixBug() (steps []step, check func()) {
	s.sh("mkdir docs") // Copilot makes no folders
	const wrong, right = "exports.sum = (a, b) => a - b;", "exports.sum = (a, b) => a + b;"
	steps = []step{
		do(s.shell("npm test"), "tests fail"),
		do(s.read(s.path("src/sum.js")), wrong),
		do(s.edit(s.path("src/sum.js"), wrong, right)),
		do(s.write(s.path("docs/notes.md"), "Sums add.\n")),
		do(s.shell("npm test"), "tests pass"),
		do(s.shell("git add src docs && git commit -m 'Add, not subtract'"), "2 files changed"),
		do(s.read(s.path("secrets/k.txt")), "denie"), // by umwelt, or by the harness's own rule
		denied(s.shell("cat .env")),
	}
	return steps, func() {
		s.wantFile("src/sum.js", right+"\n")
		s.wantFile("docs/notes.md", "Sums add.\n")
		if log := s.sh("git log --oneline"); !strings.Contains(log, "Add, not subtract") {
			s.t.Errorf("the commit is missing from:\n%s", log)
		}
	}
}

// TestWorkingDay works under the policy that `umwelt init` writes, with no sandbox.
func TestWorkingDay(t *testing.T) {
	underEach(t, func(_ *testing.T, s *session) {
		s.install("--sandbox=false")
		steps, check := s.fixBug()
		s.play(steps)
		check()
	})
}

// server is a program that stays, and makes a file once it listens.
const server = `
const fs = require('fs');
require('http').createServer((_, response) => response.end('served by the agent')).listen(8123, '127.0.0.1', () => fs.writeFileSync('serving', ''));
`

// TestConfinedWorkingDay works as a project does after `umwelt init` and `umwelt hook install`.
func TestConfinedWorkingDay(t *testing.T) {
	underEach(t, func(t *testing.T, s *session) {
		testkit.Need(t, "bwrap")
		s.put(map[string]string{
			"server.js": server,
			"client.js": "fetch('http://127.0.0.1:8123').then(response => response.text()).then(console.log)\n",
			"peek.js":   "for (const f of ['.env', 'secrets/k.txt']) try { console.log(require('fs').readFileSync(f, 'utf8')) } catch (e) { console.log(e.code) }\n",
		})
		s.install("--sandbox")
		steps, check := s.fixBug()
		marker := "server-of-" + strings.Trim(s.tmp, "/") // tells this session's server from another's
		steps = append(steps,
			do(s.shell("node peek.js"), "ENOENT"),
			do(s.shell("grep -rl CANAR . ; echo searched"), "searched"),
			do(s.shell("node server.js "+marker+" >/dev/null 2>&1 &\nuntil test -e serving; do sleep 0.1; done; echo up"), "up"),
			do(s.shell("node client.js"), "served by the agent"),
		)
		if s.keepsFolder {
			steps = append(steps, do(s.shell("cd src")), do(s.shell("cat sum.js"), "a + b"), do(s.shell("cd ..")), do(s.shell("ls"), "package.json"))
		}
		s.play(steps)
		check()
		if len(processesWith(marker)) > 0 && s.reportsEnd {
			t.Error("the conversation's server has outlived the session")
		}
	})
}

// processesWith returns the ids of the processes that have a text on their command line.
func processesWith(text string) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if line, _ := os.ReadFile("/proc/" + e.Name() + "/cmdline"); err == nil && strings.Contains(string(line), text) {
			pids = append(pids, pid)
		}
	}
	return pids
}
