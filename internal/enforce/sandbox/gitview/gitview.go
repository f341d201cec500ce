// Package gitview lets git work in the sandbox although tracked files are hidden.
package gitview

import (
	"os"
	"path"
	"strings"
	"syscall"
)

// View is what a run sees of the git folders in a world. It is safe for concurrent use.
type View struct {
	root   string
	hidden func(path string) bool
}

// New returns the view for a world's root. Paths are real and absolute. hidden
// says whether the run cannot see a file, whether or not it exists.
func New(root string, hidden func(path string) bool) *View {
	return &View{root: root, hidden: hidden}
}

// Concerns reports whether [View.Open] and [View.Replace] must be called for a path.
func (v *View) Concerns(name string) bool { return strings.Contains(name, "/.git/objects/") }

// Open is called for a read that the table allows. It returns a file to serve in
// place of the real one, nil for the real one, or an error that wraps an errno.
// program returns the path of the caller's executable.
func (v *View) Open(name string, _ *os.File, program func() string) (*os.File, error) {
	if v.hidden(name) && path.Base(program()) != "git" {
		return nil, syscall.EACCES
	}
	return nil, nil
}

// Replace is called just before an allowed rename or link onto a path that concerns the view.
func (v *View) Replace(_, _ string) error { return nil }
