//go:build !(linux && (amd64 || arm64))

package whole

import (
	"context"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
)

// Run fails here, where there is no sandbox.
func Run(context.Context, Options) (int, error) { return 0, sandbox.ErrUnsupported }

// Inside is never so here.
func Inside() bool { return false }

// Relay has nothing to relay to here.
func Relay([]string) (int, error) { return 0, sandbox.ErrUnsupported }
