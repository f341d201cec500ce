//go:build !unix

package undo

import "io/fs"

// hasOneName cannot tell here, so every file is kept as a copy.
func hasOneName(fs.FileInfo) bool { return false }

func onOneDisk(_, _ fs.FileInfo) bool { return false }
