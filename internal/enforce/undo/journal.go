package undo

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	version     = 1
	journalName = "journal"
	// idLength is that of the random end of a call's folder, by which a person names the call.
	idLength = 6
)

// line is one line of a journal, in JSON. It has one of its fields.
type line struct {
	Start *start `json:"start,omitempty"`
	// File is a file, a link or an empty folder that the call was about to lose.
	File *record `json:"file,omitempty"`
	// Folder is a folder above such a file.
	Folder *record `json:"folder,omitempty"`
	// Left is a file as the call left it.
	Left *record `json:"left,omitempty"`
	// Finished says that every file without a Left was gone when the call ended.
	Finished bool `json:"finished,omitempty"`
}

type start struct {
	Version int `json:"version"`
	Call
	At time.Time `json:"at"`
}

// record is one file. Its names are bytes, since JSON would mend those that are not UTF-8.
type record struct {
	Path []byte    `json:"path"`
	Was  stamp     `json:"was"`
	At   time.Time `json:"at,omitzero"`
	// Overwritten says that the call was going to write the file, and not only remove it.
	Overwritten bool `json:"overwritten,omitempty"`
	// Target is a link's. Content names the file that holds a regular one's, and
	// Linked says that it is a hard link.
	Target  []byte `json:"target,omitempty"`
	Content string `json:"content,omitempty"`
	Linked  bool   `json:"linked,omitempty"`
	// Result is the SHA-256 of what the call said that it would leave in the file.
	Result string `json:"result,omitempty"`
}

// stamp tells one state of a file from another, as cheaply as git does.
type stamp struct {
	Mode     fs.FileMode `json:"mode"`
	Size     int64       `json:"size"`
	Modified int64       `json:"modified"`
}

func stampOf(info fs.FileInfo) stamp {
	return stamp{info.Mode(), info.Size(), info.ModTime().UnixNano()}
}

// unlinkIfInUse drops a hard link to a file that is still in its place. It was not
// lost, and with a second name the sandbox would not let it be changed.
func (r *record) unlinkIfInUse(folder string, now fs.FileInfo) {
	if !r.Linked {
		return
	}
	content := filepath.Join(folder, r.Content)
	if kept, err := os.Lstat(content); err == nil && os.SameFile(kept, now) {
		_ = os.Remove(content) // the next sweep tries again
	}
}

// journal is what was kept of one call.
type journal struct {
	start
	folder   string
	files    []*record
	folders  map[string]fs.FileMode
	left     map[string]stamp
	finished bool
	// byPath is filled when it is first needed.
	byPath map[string]*record
}

func storeOf(state string) string { return filepath.Join(state, "undo") }

func openJournal(folder string, flags int) (*os.File, error) {
	return os.OpenFile(filepath.Join(folder, journalName), os.O_WRONLY|os.O_APPEND|flags, 0o600)
}

func (j *journal) id() string {
	_, id, _ := strings.Cut(filepath.Base(j.folder), "-")
	return id
}

// callFolders returns the folders of all calls, the latest first.
func callFolders(state string) ([]string, error) {
	entries, err := os.ReadDir(storeOf(state))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var folders []string
	for _, e := range slices.Backward(entries) {
		if e.IsDir() {
			folders = append(folders, filepath.Join(storeOf(state), e.Name()))
		}
	}
	return folders, err
}

// readJournals returns the journals of all calls, the latest first.
func readJournals(state string) ([]*journal, error) {
	folders, err := callFolders(state)
	if err != nil {
		return nil, err
	}
	var all []*journal
	for _, folder := range folders {
		data, err := os.ReadFile(filepath.Join(folder, journalName))
		if errors.Is(err, fs.ErrNotExist) {
			continue // it is being made, or swept
		}
		if err != nil {
			return nil, err
		}
		j := parseJournal(data)
		if j.Version > version {
			return nil, fmt.Errorf("%s was written by a newer umwelt; upgrade this one", folder)
		}
		j.folder = folder
		all = append(all, j)
	}
	return all, nil
}

// parseJournal passes over a line that a crash has cut short, and saves the rest.
func parseJournal(data []byte) *journal {
	j := &journal{folders: map[string]fs.FileMode{}, left: map[string]stamp{}}
	for text := range bytes.Lines(data) {
		var l line
		switch err := json.Unmarshal(text, &l); {
		case err != nil:
		case l.Start != nil:
			j.start = *l.Start
		case l.File != nil && l.File.isSound():
			j.files = append(j.files, l.File)
		case l.Folder != nil:
			j.folders[string(l.Folder.Path)] = l.Folder.Was.Mode
		case l.Left != nil:
			j.left[string(l.Left.Path)] = l.Left.Was
		default:
			j.finished = j.finished || l.Finished
		}
	}
	return j
}

func (r *record) isSound() bool {
	path := string(r.Path)
	return filepath.IsAbs(path) && filepath.Clean(path) == path && strings.Trim(r.Content, "0123456789") == ""
}
