package cli

import (
	"fmt"
	"os"

	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
	"github.com/umwelt-policy/umwelt/internal/project/git"
	"github.com/umwelt-policy/umwelt/internal/review/diff"
)

// hookReader lets diff see the installed hooks, which it may not import.
func hookReader() diff.HookReader {
	return diff.HookReader{Names: wiring.SettingsNames(), Read: func(dir string, names []string) []diff.Hook {
		var hooks []diff.Hook
		for _, h := range wiring.Installed(dir, names) {
			hooks = append(hooks, diff.Hook{Harness: h.Harness, Server: h.Server, Observes: h.Observes, File: h.File, Commands: h.Commands, Faults: h.Faults})
		}
		return hooks
	}}
}

// preCommitBase returns what the change under pre-commit starts from. With
// --from-ref, as in CI, that is where the branch left it.
func preCommitBase() (string, error) {
	from := os.Getenv("PRE_COMMIT_FROM_REF")
	if from == "" {
		return "HEAD", nil
	}
	base, err := git.Output(".", "merge-base", "--end-of-options", from, "HEAD")
	if err != nil {
		return "", fmt.Errorf("cannot find where HEAD left %s; in a shallow clone, fetch more of the history: %w", from, err)
	}
	return base, nil
}
