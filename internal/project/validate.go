package project

import (
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/argeffect"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
	"github.com/umwelt-policy/umwelt/world"
)

// validateDescriptions reports the `args` and `usage` that toolcall would not
// understand, which the world passes on unread.
func validateDescriptions(w *world.World, diags *diag.List) {
	for _, e := range slices.Concat(w.Listed("tool"), w.Listed("exec")) {
		for _, a := range e.Args {
			if _, err := argeffect.Parse(a.Effect, checker.AccessTo); err != nil {
				diags.Errorf(a.Span, "%s#%s: %v", e.Type, e.ID, err)
			}
		}
		for _, line := range e.Usage {
			if err := usage.Check(line.Text); err != nil {
				diags.Errorf(line.Span, "%s#%s: %v", e.Type, e.ID, err)
			}
		}
	}
}
