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
	if t.denied() {
		return
	}
	names, err := e.List()
	if err != nil {
		// The sandbox sees each write, but not what git reads in its history.
		confined := t.confined
		t.confined = confined && e.Access != checker.Read
		t.unknown(fmt.Sprintf("the files that git would %s cannot be told: %v", e.Access, err))
		t.confined = confined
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
