//go:build !unix

package run

import "github.com/umwelt-policy/umwelt/internal/enforce/sandbox"

// Front is the process that waits for this one's command. This system has none.
type Front struct{}

// Behind returns nil.
func Behind(func()) *Front { return nil }

// Detach does nothing.
func (*Front) Detach(int) {}

// BeFront returns [sandbox.ErrUnsupported].
func BeFront() (int, error) { return 0, sandbox.ErrUnsupported }

// PassInterrupt does nothing.
func (*Command) PassInterrupt(int) {}
