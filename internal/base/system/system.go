//go:build !js

// Package system names the operating system on which calls run.
package system

import "runtime"

// Name is spelt as runtime.GOOS is.
const Name = runtime.GOOS
