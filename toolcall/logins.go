package toolcall

import (
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/gitconfig"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// Git cannot work without its settings, so no policy hides them, though they may hold a token.
// The sandbox serves them without it. Anything else that would show one asks.

// maxGitSettings is the size in bytes of the largest settings file that is looked through.
const maxGitSettings = 16 << 20

// leftToSupervisor says that a file is opened by the sandbox, which looks at it then.
func (t *tracker) leftToSupervisor() bool {
	return t.confined || t.verdictOnly || (t.stated != nil && t.inSandbox())
}

// guardLogins asks before a repository's settings are read, if they hold a login.
func (t *tracker) guardLogins(id string, at location) {
	_, rel, inGitFolder := strings.Cut(id, "/.git/")
	if !inGitFolder || !at.Exists || !gitconfig.IsSettingsFile(rel) || t.leftToSupervisor() {
		return
	}
	text, err := textfile.Bytes(at.Path, maxGitSettings)
	if err != nil || gitconfig.Masked(string(text)) != string(text) {
		t.guard(checker.Read, at, "it holds a password or a token, which a command in the sandbox does not see; a credential helper keeps it out of this file")
	}
}

// settings judges a git that prints its settings.
func (t *tracker) settings(e *shell.Settings) {
	if t.confined || t.denied() {
		return
	}
	switch haveLogin, err := e.HaveLogin(); {
	case err != nil:
		t.unknown("what git would print of its settings cannot be told: " + err.Error())
	case haveLogin:
		t.keepLowest(checker.Decision{Verdict: checker.Ask, Cause: checker.Guard, Reason: "outside the sandbox, git would print a password or a token from its settings"})
	}
}
