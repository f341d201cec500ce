package console

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/wording"
	"github.com/umwelt-policy/umwelt/internal/enforce/undo"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	// maxUndo is how many calls of a conversation can be undone on the page, and
	// maxUndoFiles how many files of each are named.
	maxUndo      = 5
	maxUndoFiles = 12
	undoLasts    = 2 * time.Second
)

// undoEntry is a call whose losses can be restored.
type undoEntry struct {
	undo.Call
	ID    string
	At    time.Time
	Files []undoFile
	// Count includes the files that are not named.
	Count int
}

type undoFile struct{ Path, State string }

type undoView struct {
	undoEntry
	// Address is where its form goes, and Shown proves that this session was offered it.
	Address, Shown string
}

func (c *Console) listUndoable() ([]undoEntry, error) {
	kept, err := undo.List(c.State, func(string) bool { return true })
	entries := make([]undoEntry, len(kept))
	for i, e := range kept {
		entries[i] = undoEntry{Call: e.Call, ID: e.ID, At: e.At, Count: len(e.Files)}
		entries[i].What = wording.Shorten(e.What, maxLine)
		for _, file := range e.Files[:min(len(e.Files), maxUndoFiles)] {
			path, isInside := worldpath.Rel(e.Root, file.Path)
			if !isInside {
				path = file.Path
			}
			entries[i].Files = append(entries[i].Files, undoFile{path, file.State.String()})
		}
	}
	return entries, err
}

// undo restores a call's files. Newer work is never replaced from here.
func (c *Console) undo(r *http.Request, s *session) (string, error) {
	id := r.PathValue("id")
	if !c.isSealed(r.PostFormValue("shown"), "undo", s.ID, id) {
		return "", errNotShown
	}
	defer c.undoable.forget()
	outcomes, err := undo.Restore(c.State, id, nil)
	if errors.Is(err, undo.ErrNotFound) {
		return "", &problem{http.StatusGone, "This has been undone already, or is no longer kept."}
	}
	restored, newer := 0, 0
	for _, o := range outcomes {
		switch {
		case o.Restored:
			restored++
		case o.Err == nil:
			newer++
		case err == nil:
			err = fmt.Errorf("%s: %w", o.Path, diag.WithoutPath(o.Err))
		}
	}
	var said strings.Builder
	fmt.Fprintf(&said, "Restored %s.", wording.Count(restored, "file"))
	if newer > 0 {
		fmt.Fprintf(&said, " Left %s with newer work; to replace that, run: umwelt undo %s --force", wording.Count(newer, "file"), id)
	}
	if err != nil {
		return "", &problem{http.StatusConflict, fmt.Sprintf("Not all could be restored (%s). %s", diag.Printable(err.Error()), &said)}
	}
	return said.String(), nil
}
