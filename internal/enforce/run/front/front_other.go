//go:build !linux

package front

// Front is the process that waits for this one's command. This system has none.
type Front struct{}

// Behind returns nil.
func Behind(func()) *Front { return nil }

// Detach does nothing.
func (*Front) Detach(int, bool) {}

// Interrupt does nothing.
func Interrupt() {}
