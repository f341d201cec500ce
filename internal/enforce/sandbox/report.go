package sandbox

import (
	"fmt"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// Report says what became of the command's changes, and what else it was refused.
type Report struct {
	// Applied counts the changes made to the real tree.
	Applied int
	Refused []Refusal
	// Kept is the folder that holds the refused writes, if there are any.
	Kept string
	// network tells of the requests that were refused.
	network string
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
	return gate.Refused{Access: r.Access, Decision: r.Decision}.String()
}

// String returns the lines to show a person, or "" if nothing was refused.
func (r Report) String() string {
	var b strings.Builder
	refusals := make([]gate.Refused, len(r.Refused))
	for i, refusal := range r.Refused {
		refusals[i] = gate.Refused{Access: refusal.Access, Decision: refusal.Decision}
	}
	b.WriteString(gate.Report(refusals) + r.network)
	if r.Kept != "" {
		fmt.Fprintf(&b, "umwelt: the refused writes are kept in %s\n", diag.Printable(r.Kept))
	}
	return b.String()
}
