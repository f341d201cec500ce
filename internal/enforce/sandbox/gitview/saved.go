//go:build linux

package gitview

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Git also saves files' contents outside its objects: the patches of an unfinished rebase or
// `git am`, the diff under the message of `git commit -v`, what rerere has recorded of a
// conflict, and what `git fsck --lost-found` has written out.

var errSaved = Refusal{"git may have saved a part of a hidden file in it"}

// savedAt returns the store of a path at which git saves such things, or of a folder that
// holds them, and that path from the git folder. It reads no file.
func (v *View) savedAt(name string) (s *store, rest string) {
	top := v.gitTop(name)
	if top == "" {
		return nil, ""
	}
	at := len(top)
	for each := range strings.SplitSeq(name[at+1:], "/") {
		if oneOf("rebase-merge rebase-apply rr-cache lost-found COMMIT_EDITMSG ADD_EDIT.patch addp-hunk-edit.diff", each) {
			return v.store(repositoryOf(name[:at])), name[at+1:]
		} else if at == len(top) && (each == "refs" || each == "logs") {
			break // a branch may have any name
		}
		at += 1 + len(each)
	}
	return nil, ""
}

// checkSaved refuses the reading of a file if it may show a hidden one.
func (v *View) checkSaved(name string) error {
	s, rest := v.savedAt(name)
	if s == nil {
		return nil
	}
	return s.locked(func() error {
		var isWithheld bool
		var err error
		switch first, _, _ := strings.Cut(rest, "/"); {
		case s.top == "":
		case first == "rr-cache":
			isWithheld, err = s.withholdsImage(rest)
		case first == "lost-found":
			id, _ := hex.DecodeString(path.Base(rest)) // any other name is no object's
			err = s.learn()
			isWithheld = err == nil && s.masked.has(string(id))
		// Of a rebase's many small files only these hold patches.
		case first != "rebase-merge" || path.Base(rest) == "patch":
			var content []byte
			content, err = readExactly(name)
			isWithheld = s.patchesHidden(content)
		}
		if isWithheld {
			return errSaved
		}
		return err
	})
}

// checkSavedIn is [View.checkSaved] for a file or folder that is to get another name.
func (v *View) checkSavedIn(from string) error {
	if s, _ := v.savedAt(from); s == nil {
		return nil
	}
	return filepath.WalkDir(from, func(name string, e fs.DirEntry, err error) error {
		if err != nil || !e.Type().IsRegular() {
			return err
		}
		return v.checkSaved(name)
	})
}

// changeSaved is called before such a file is made or changed.
func (v *View) changeSaved(name string, caller Caller) error {
	s, rest := v.savedAt(name)
	if s == nil {
		return nil
	}
	info, err := os.Lstat(name)
	isImage := strings.HasPrefix(rest, "rr-cache/")
	switch {
	case errors.Is(err, fs.ErrNotExist) && isImage:
		return s.locked(func() error {
			if err := s.learn(); err != nil {
				return err
			}
			return s.noteMade(imageID(rest))
		})
	case err != nil || !info.Mode().IsRegular():
		return nil //nolint:nilerr // no file is there whose bytes could be kept
	case !isImage && caller.Flags&syscall.O_TRUNC != 0:
		return nil
	}
	// It may be open for reading too, and to overwrite what it says of its files would uncover the rest.
	return v.checkSaved(name)
}

// patchesHidden says whether some text has a patch to a hidden file.
func (s *store) patchesHidden(text []byte) bool {
	var before, head string
	for each := range bytes.Lines(text) {
		line := strings.TrimRight(string(each[:min(len(each), 2*maxName)]), "\r\n")
		var names []string
		switch {
		case strings.HasPrefix(before, "--- ") && strings.HasPrefix(line, "+++ "):
			names = []string{before[len("--- "):], line[len("+++ "):]}
		case strings.HasPrefix(line, "diff --git "):
			head = line
		case line == "GIT binary patch" && head != "":
			// Its file's name is only in its head.
			names = []string{head[max(strings.LastIndex(head, " b/"), strings.LastIndex(head, ` "b/`), len("diff --git"))+1:]}
		}
		if slices.ContainsFunc(names, s.hidesPatched) {
			return true
		}
		before = line
	}
	return false
}

// hidesPatched is told a file's name as a patch spells it.
func (s *store) hidesPatched(name string) bool {
	name, _, _ = strings.Cut(name, "\t")
	if unquoted, err := strconv.Unquote(name); err == nil {
		name = unquoted
	}
	// Unless diff.noprefix is set, a letter such as a or b stands before the path.
	if len(name) > 2 && name[1] == '/' {
		name = name[2:]
	}
	return name != "/dev/null" && s.view.Rules.Hides(path.Join(s.top, name), false)
}

// imageID stands for one of rerere's files among the objects that confined commands have made.
func imageID(rest string) string {
	id := sha256.Sum256([]byte(rest))
	return string(id[:])
}

// withholdsImage decides on one of rerere's files, which do not say what file they are of. One can
// be read if it was recorded in the sandbox, or if the resolution is a version of a visible file.
func (s *store) withholdsImage(rest string) (bool, error) {
	if err := s.learn(); err != nil || len(s.withheld) == 0 {
		return false, err
	}
	isMade, err := s.madeSoFar()
	if err != nil || isMade(imageID(rest)) {
		return false, err
	}
	// The ending tells apart the files that have had the same conflict.
	resolution := path.Dir(rest) + "/postimage" + path.Ext(rest)
	content, err := readExactly(s.dir + "/" + resolution)
	if isKnown := err == nil && !isMade(imageID(resolution)); !isKnown {
		return true, nil
	}
	id := s.blobID(content)
	for name, versions := range s.record.files {
		if !s.isWithheld(name) && name != nameless && bytes.Contains(versions, []byte(id)) {
			return s.masked.has(id), nil
		}
	}
	return true, nil
}
