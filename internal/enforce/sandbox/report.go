package sandbox

import (
	"fmt"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// Report says what a command was refused.
type Report struct {
	Refused []gate.Refused
	// Kept is the folder with the files that were written under a temporary name
	// which the policy does not allow, and never renamed. With any, the run has failed.
	Kept string
	// network tells of the requests that were refused.
	network string
}

// String returns the lines to show a person, or "" if nothing was refused.
func (r Report) String() string {
	var b strings.Builder
	b.WriteString(gate.Report(r.Refused) + r.network)
	if r.Kept != "" {
		fmt.Fprintf(&b, "umwelt: the refused writes are kept in %s\n", diag.Printable(r.Kept))
	}
	return b.String()
}
