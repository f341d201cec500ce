package hook

import (
	"os"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// starts returns the folders from which to look for the policy, in order. The
// one in which the harness was started comes first, because the call's own
// folder follows the agent's `cd`.
func starts(e *event, here string) []string {
	dirs := []string{os.Getenv(e.harness.ProjectVariable()), e.workspace, e.cwd}
	// Policy files that git does not track are only in the main checkout.
	if main, ok := worldpath.InMainCheckout(e.cwd); ok {
		dirs = append(dirs, main)
	}
	return slices.Compact(slices.DeleteFunc(append(dirs, here), func(dir string) bool { return dir == "" }))
}
