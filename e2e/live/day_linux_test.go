package live

import (
	"strings"
	"testing"
)

// TestWorkingDay fixes a bug under the policy that `umwelt init` writes.
func TestWorkingDay(t *testing.T) {
	underEach(t, func(t *testing.T, s *session) {
		s.install()
		s.sh("mkdir docs") // Copilot makes no folders
		const wrong, right = "exports.sum = (a, b) => a - b;", "exports.sum = (a, b) => a + b;"
		s.play([]step{
			do(s.shell("npm test"), "tests fail"),
			do(s.read(s.path("src/sum.js")), wrong),
			do(s.edit(s.path("src/sum.js"), wrong, right)),
			do(s.write(s.path("docs/notes.md"), "Sums add.\n")),
			do(s.shell("npm test"), "tests pass"),
			do(s.shell("git add src docs && git commit -m 'Add, not subtract'"), "2 files changed"),
			denied(s.read(s.path("secrets/k.txt"))),
			denied(s.shell("cat .env")),
		})
		s.wantFile("src/sum.js", right+"\n")
		s.wantFile("docs/notes.md", "Sums add.\n")
		if log := s.sh("git log --oneline"); !strings.Contains(log, "Add, not subtract") {
			t.Errorf("the commit is missing from:\n%s", log)
		}
	})
}
