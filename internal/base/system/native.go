//go:build !js

package system

import (
	"io/fs"
	"runtime"
)

// Name is spelt as runtime.GOOS is.
const Name = runtime.GOOS

// ModeOf returns the mode of what is at a path, without following a link there.
func ModeOf(path string) (fs.FileMode, error) { return lstatMode(path) }
