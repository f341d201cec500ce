package toolcall

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// selection judges the files that git picks for a command.
func (t *tracker) selection(e *shell.Selection) {
	// The sandbox shows git no hidden file, on the disk or in the history.
	if t.denied() || (t.confined && e.Access == checker.Read) {
		return
	}
	names, err := e.List()
	if err != nil {
		t.unknown(fmt.Sprintf("the files that git would %s cannot be told: %v", e.Access, err))
		return
	}
	t.inPassing = true
	for _, name := range names {
		if t.denied() {
			break
		}
		// Git follows no link: it stages, prints and replaces the link itself.
		at := location{Path: filepath.Join(e.Top, filepath.FromSlash(name))}
		if strings.HasSuffix(name, "/") {
			t.folder(e.Access, at) // a repository within this one
		} else {
			t.fileAt(e.Access, at, counted)
		}
	}
	t.inPassing = false
}
