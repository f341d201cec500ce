package toolcall

import (
	"errors"
	"fmt"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// A change is one thing that a patch does to one file.
type change struct {
	access checker.Access
	path   string
}

// parsePatch returns the changes in a patch of the apply_patch format. The
// tool tolerates space around its markers, so every line that could be taken
// for a header counts as one.
func parsePatch(text string) ([]change, error) {
	var changes []change
	begun, ended := false, false
	updated := ""
	for line := range strings.Lines(text) {
		marker, ok := strings.CutPrefix(strings.TrimSpace(line), "*** ")
		if !ok {
			continue
		}
		header, path, _ := strings.Cut(marker, ": ")
		switch header {
		case "Begin Patch":
			begun = true
		case "End Patch":
			ended = true
		case "End of File":
		case "Add File":
			changes = append(changes, change{checker.Write, path})
		case "Delete File":
			changes = append(changes, change{checker.Delete, path})
		case "Update File":
			changes, updated = append(changes, change{checker.Write, path}), path
		case "Move to":
			if updated == "" {
				return nil, errors.New(`the patch has "*** Move to:" with no "*** Update File:" before it`)
			}
			changes = append(changes, change{checker.Delete, updated}, change{checker.Write, path})
			// Some versions keep the space at the end of this line.
			if _, whole, _ := strings.Cut(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), ": "); whole != path {
				changes = append(changes, change{checker.Write, whole})
			}
		default:
			// An indented line is context, as in a patch to Markdown.
			if line[0] == '*' {
				return nil, fmt.Errorf("the patch has a header that is not understood: %.80q", strings.TrimSpace(line))
			}
		}
	}
	switch {
	case !begun || !ended:
		return nil, errors.New(`a patch must stand between "*** Begin Patch" and "*** End Patch"`)
	case len(changes) == 0:
		return nil, errors.New("the patch names no file")
	}
	return changes, nil
}

func (t *tracker) patch(text, dir string) {
	changes, err := parsePatch(text)
	if err != nil {
		t.refuse(err.Error())
	}
	for _, c := range changes {
		if dir == "" {
			t.unknownFile(c.access)
		} else {
			t.named(c.path, dir, shell.File{Access: c.access})
		}
	}
}
