package undo

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// soon is how long after a harness's call a change is taken for the call's own, where
// nothing else tells. No event says when such a call ends.
const soon = 5 * time.Second

// Entry is a call that lost something which can be restored.
type Entry struct {
	ID string
	Call
	At    time.Time
	Files []File
}

// File is one file, link or empty folder of an [Entry].
type File struct {
	// Path is absolute.
	Path  string
	State State

	record *record
}

// State is how what stands at a path today compares with what was kept.
type State uint8

const (
	// Unchanged says that nothing was lost, or that it is back.
	Unchanged State = iota
	// Missing says that nothing is there.
	Missing
	// Changed says that the file is as the call left it.
	Changed
	// Newer says that it has been worked on since, or may have been.
	Newer
)

// String returns the state in words for a person.
func (s State) String() string {
	return [...]string{"unchanged", "deleted", "overwritten", "changed since"}[s]
}

// List returns the calls that can be undone, the latest first. It looks only at the
// projects whose root is accepted.
func List(state string, accept func(root string) bool) ([]Entry, error) {
	sweep(state, time.Now())
	all, err := readJournals(state)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	history := history{all: all}
	defer history.disk.close()
	for i, j := range all {
		if !accept(j.Root) {
			continue
		}
		if e := history.entry(i); len(e.Files) > 0 {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// history compares the journals with the disk.
type history struct {
	// all has the latest first.
	all  []*journal
	disk disk
	// later holds, by path, what the calls before all[indexed] have kept.
	later   map[string][]*record
	indexed int
}

// entry returns what all[i] has lost. It must be called with i rising.
func (h *history) entry(i int) Entry {
	if h.later == nil {
		h.later = map[string][]*record{}
	}
	for ; h.indexed < i; h.indexed++ {
		for _, r := range h.all[h.indexed].files {
			if !h.all[h.indexed].ByUndo {
				h.later[string(r.Path)] = append(h.later[string(r.Path)], r)
			}
		}
	}
	j := h.all[i]
	e := Entry{ID: j.id(), Call: j.Call, At: j.At}
	for _, r := range j.files {
		if state := h.stateOf(j, r); state != Unchanged {
			e.Files = append(e.Files, File{string(r.Path), state, r})
		}
	}
	return e
}

func (h *history) stateOf(j *journal, r *record) State {
	if _, err := os.Lstat(j.content(r)); r.Linked && err != nil {
		return Unchanged // the call left it in its place
	}
	now, err := h.disk.find(string(r.Path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Missing
	case err != nil:
		return Newer
	case j.isSame(r, now):
		return Unchanged
	}
	for _, next := range h.later[string(r.Path)] {
		// A later call found the file already changed, and it has changed again.
		if next.Was != r.Was && next.Was != stampOf(now) {
			return Newer
		}
	}
	if j.isResult(r, stampOf(now), func() []byte { return digestOf(now.open()) }) {
		return Changed
	}
	return Newer
}

func (j *journal) content(r *record) string { return filepath.Join(j.folder, r.Content) }

// isSame says that a file has the content that was kept.
func (j *journal) isSame(r *record, now found) bool {
	switch {
	case now.Mode().Type() != r.Was.Mode.Type():
		return false
	case now.IsDir():
		return true
	case isLink(now.Mode()):
		target, err := now.folder.Readlink(now.Name())
		return err == nil && target == string(r.Target)
	case now.Size() != r.Was.Size:
		return false
	}
	// A file that was written just before the call may be written again within one step of the disk's clock.
	if now.ModTime().UnixNano() == r.Was.Modified && r.At.Sub(now.ModTime()) > 2*time.Second {
		return true
	}
	kept := digestOf(os.Open(j.content(r)))
	return kept != nil && bytes.Equal(kept, digestOf(now.open()))
}

// isResult says that a state of a file is the one in which the call left it.
func (j *journal) isResult(r *record, state stamp, digest func() []byte) bool {
	left, known := j.left[string(r.Path)]
	switch {
	case known || j.finished:
		return known && left == state
	case r.Result != "":
		return state.Mode.IsRegular() && hex.EncodeToString(digest()) == r.Result
	}
	return r.Overwritten && time.Unix(0, state.Modified).Sub(r.At) < soon
}

// digestOf returns the SHA-256 of a file that has just been opened, or nil.
func digestOf(file *os.File, err error) []byte {
	if err != nil {
		return nil
	}
	defer closeRead(file)
	return sumAfter(sha256.New(), file)
}
