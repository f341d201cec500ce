package starter

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project/importer"
)

// Sources returns what a survey reads at the top of a repository, the folder itself first.
func Sources() []string { return append([]string{".", ".npmrc"}, settingsNames()...) }

func settingsNames() []string {
	return []string{".claude/settings.json", ".claude/settings.local.json"}
}

// ForStranger returns a world and a policy for a repository that nobody has looked at.
// They are those of [Look], but of the repository's settings they take over only what
// restricts, and the world can be kept in any folder.
func ForStranger(root string) (world, policy string, err error) {
	target, err := importer.TargetAt(root)
	if err != nil {
		return "", "", err
	}
	target.OnlyRestrictions = true
	s, err := survey(root, target)
	if err != nil {
		return "", "", err
	}
	for _, note := range s.Notes {
		if note.Severity == diag.Error {
			return "", "", fmt.Errorf("%s: %s, so its denials would be lost; repair it", note.Span, note.Message)
		}
	}
	// Such a path would be read as a template, or as one of the world's variables.
	if strings.Contains(target.Root, "${") || strings.Contains(target.Root, "{{") || strings.Contains(target.Root, "{%") {
		return "", "", fmt.Errorf("a world cannot name the folder %q; rename it, or run `umwelt init` there", target.Root)
	}
	// The repository's own policy, or a ceiling, may speak of any mode and principal.
	const contexts = "  - {type: mode, match: \"*\"}\n  - {type: principal, match: \"*\"}\n"
	return s.World() + contexts + "\nroot: " + strconv.Quote(target.Root) + "\n", s.Policy(), nil
}
