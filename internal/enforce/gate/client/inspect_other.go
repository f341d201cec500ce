//go:build !linux && !darwin && !windows

package client

import "errors"

func inspect(int) (process, error) { return process{}, errors.ErrUnsupported }

func hasTerminal(int) bool { return false }
