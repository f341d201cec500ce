//go:build !unix

package run

import "os"

// isOwn cannot tell on this system, so it says no.
func isOwn(os.FileInfo) bool { return false }
