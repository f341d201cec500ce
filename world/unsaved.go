package world

import (
	"crypto/sha256"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
)

// Unsaved holds an editor's texts, by the real paths of the files that they stand in for.
type Unsaved map[string]string

// Read returns the editor's text of a world or a policy, or else the file's.
func (u Unsaved) Read(path, name string, limit int64) (*diag.Source, [32]byte, error) {
	if len(u) > 0 {
		realPath, _ := filepath.EvalSymlinks(path) // reading it reports the fault
		if text, ok := u[realPath]; ok {
			return &diag.Source{Name: name, Text: text}, sha256.Sum256([]byte(text)), nil
		}
	}
	return textfile.Read(path, name, limit)
}
