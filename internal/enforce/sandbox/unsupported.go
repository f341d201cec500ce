//go:build !linux || !(amd64 || arm64)

package sandbox

import (
	"context"
	"io"
	"os"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// Process is a running command. This system can start none.
type Process struct{}

// Available returns [ErrUnsupported].
func Available() error { return ErrUnsupported }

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

// Renew returns [ErrUnsupported].
func (*Process) Renew() error { return ErrUnsupported }

// TerminalIsFree returns false.
func (*Process) TerminalIsFree() bool { return false }

// Sync returns [ErrUnsupported].
func (*Process) Sync() (Report, error) { return Report{}, ErrUnsupported }

// Wait returns [ErrUnsupported].
func (*Process) Wait() (Result, error) { return Result{}, ErrUnsupported }
