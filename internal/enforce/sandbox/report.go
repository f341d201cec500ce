package sandbox

import (
	"fmt"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// maxShown is how many refusals a report prints.
const maxShown = 20

// Report says what became of the command's changes, and what else it was refused.
type Report struct {
	// Applied counts the changes made to the real tree.
	Applied int
	Refused []Refusal
	// Kept is the folder that holds the refused writes, if there are any.
	Kept string
}

// Refusal is one access that did not happen.
type Refusal struct {
	Access checker.Access
	checker.Decision
	// Kept is the file that holds what was written, if anything was.
	Kept string
}

// String says what was refused and why, in one line.
func (r Refusal) String() string {
	line := fmt.Sprintf("%s %s: %s", r.Access, diag.Printable(r.Entity.ID), diag.Printable(r.Reason))
	if r.Source != "" {
		line += " (" + diag.Printable(r.Source) + ")"
	}
	return line
}

// String returns the lines to show a person, or "" if nothing was refused.
func (r Report) String() string {
	var b strings.Builder
	for _, refusal := range r.Refused[:min(len(r.Refused), maxShown)] {
		fmt.Fprintf(&b, "umwelt: refused to %s\n", refusal)
	}
	if more := len(r.Refused) - maxShown; more > 0 {
		fmt.Fprintf(&b, "umwelt: and %d more\n", more)
	}
	if r.Kept != "" {
		fmt.Fprintf(&b, "umwelt: the refused writes are kept in %s\n", diag.Printable(r.Kept))
	}
	return b.String()
}
