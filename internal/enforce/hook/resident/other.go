//go:build !linux

package resident

import "errors"

// Offer does nothing on this system.
func Offer() {}

// Serve fails on this system.
func Serve(string, Command) error { return errors.ErrUnsupported }
