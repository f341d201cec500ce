// Package diagnose says why a sandbox did not start, and what to do about it.
package diagnose

import (
	"fmt"
	"strings"
)

// Explain returns the error to show for a start that failed with cause, after
// bubblewrap or the first process inside wrote stderr. It wraps cause.
func Explain(stderr string, cause error) error {
	return fmt.Errorf("the sandbox did not start: %s (%w)", strings.TrimSpace(stderr), cause)
}
