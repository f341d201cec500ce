package hook

import (
	"os"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// starts returns the folders from which to look for the policy, in order. The
// one in which the harness was started comes first, because the call's own
// folder follows the agent's `cd`.
func starts(e *harness.Event, here string) []string {
	cwd := e.Cwd
	if e.Harness.Protocol.CallChoosesFolder {
		cwd = here
	}
	dirs := []string{os.Getenv(e.Harness.Protocol.ProjectVariable), e.Workspace, cwd}
	// Policy files that git does not track are only in the main checkout.
	if main, ok := worldpath.InMainCheckout(cwd); ok {
		dirs = append(dirs, main)
	}
	return slices.Compact(slices.DeleteFunc(append(dirs, here), func(dir string) bool { return dir == "" }))
}
