//go:build !linux || !(amd64 || arm64)

package sandbox

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// Process is a running command. This system can start none.
type Process struct{}

// Available returns [ErrUnsupported].
func Available(string) error { return ErrUnsupported }

// Probe returns [ErrUnsupported].
func Probe(context.Context, string) error { return ErrUnsupported }

// End has nothing to end.
func End(_, _ string) error { return nil }

// Start returns [ErrUnsupported].
func Start(context.Context, Options) (*Process, error) { return nil, ErrUnsupported }

// Describe returns [ErrUnsupported].
func Describe(io.Writer, Options, *gate.Run) error { return ErrUnsupported }

// Bubblewrap returns [ErrUnsupported].
func Bubblewrap(Options, *gate.Run) (args [][]string, narrower []string, err error) {
	return nil, nil, ErrUnsupported
}

// Signal returns [ErrUnsupported].
func (*Process) Signal(os.Signal) error { return ErrUnsupported }

// BorrowTerminal returns false.
func (*Process) BorrowTerminal() (giveBack func(), ok bool) { return nil, false }

// Report returns nothing.
func (*Process) Report() Report { return Report{} }

// Wait returns [ErrUnsupported].
func (*Process) Wait() (Result, error) { return Result{}, ErrUnsupported }

// Lingers returns false.
func (*Process) Lingers() bool { return false }

// Linger returns [ErrUnsupported].
func (*Process) Linger(time.Duration) error { return ErrUnsupported }
