package hook

import (
	"os"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// starts returns the folders from which to look for the policy, in order. The
// one in which the harness was started comes first, because the call's own
// folder follows the agent's `cd`.
func starts(e *harness.Event, here string) []string {
	dirs, working := []string{os.Getenv(e.Harness.Protocol.ProjectVariable), e.Workspace}, []string{e.Cwd}
	if e.Harness.Protocol.CallChoosesFolder && e.Cwd != here {
		// Its own calls never choose the policy, even where it was started without one.
		// An event that some other program pipes in has only its folder to go by.
		working = []string{here}
		if !e.IsFrom(gate.DescribeClient()) {
			working = append(working, e.Cwd)
		}
	}
	for _, dir := range working {
		dirs = append(dirs, dir)
		// Policy files that git does not track are only in the main checkout.
		if main, ok := worldpath.InMainCheckout(dir); ok {
			dirs = append(dirs, main)
		}
	}
	return slices.Compact(slices.DeleteFunc(append(dirs, here), func(dir string) bool { return dir == "" }))
}
