//go:build !unix

package toolcall

import "io/fs"

// hasOtherNames cannot tell here without opening each file.
func hasOtherNames(fs.FileInfo) bool { return false }
