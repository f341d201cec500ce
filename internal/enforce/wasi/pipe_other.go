//go:build !linux

package wasi

import "io"

// widen does nothing, since only Linux can change a pipe's size.
func widen(io.Closer) {}
