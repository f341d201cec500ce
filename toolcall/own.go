package toolcall

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/system"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Ownership returns what `:own` is to see of a request's file: what the request
// says, or else what the disk and [Options.Created] do. It stays unknown where no
// rule would ask, which spares most files a look at the disk.
func (j *Judge) Ownership(r *checker.Request) checker.Ownership {
	isOneFile := r.Type == "file" && !r.Open
	if r.Own != checker.OwnershipUnknown || !isOneFile || !j.TestsOwn(r.ID) {
		return r.Own
	}
	return j.ownershipOf(r.ID)
}

// withOwnership returns the request, or a copy that says whose its file is.
func (j *Judge) withOwnership(r *checker.Request) *checker.Request {
	own := j.Ownership(r)
	if own == r.Own {
		return r
	}
	known := *r
	known.Own = own
	return &known
}

// TestsOwn says whether a rule with `:own` can be about a file, or one beneath it.
func (j *Judge) TestsOwn(id string) bool { return j.table.TestsOwn(id, j.ignoreCase) }

func (j *Judge) ownershipOf(id string) checker.Ownership {
	path, placed := j.Path(id)
	if !placed {
		return checker.NotOwn
	}
	_, err := system.ModeOf(path)
	// Any other error hides what is there, and that may be somebody's file.
	isFree := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	if (isFree && !j.isInForeignCheckout(id, path)) || j.wasCreated(path) {
		return checker.Own
	}
	return checker.NotOwn
}

func (j *Judge) wasCreated(path string) bool { return j.created != nil && j.created(path) }

// isInForeignCheckout says whether a path outside the project lies in a git checkout that
// the task did not make. A new file there is no scratch work: its owner would run it, as a
// hook of git's or as a test's settings. The top of a projection does not count, since the
// world names it, and a stray /tmp/.git must not close all of /tmp.
func (j *Judge) isInForeignCheckout(id, path string) bool {
	if worldpath.Within(path, j.Root()) {
		return false
	}
	const namesOfTopAndFile = 2
	for range strings.Count(strings.TrimSuffix(id, "/"), "/") - namesOfTopAndFile {
		path = filepath.Dir(path)
		git := filepath.Join(path, ".git")
		if _, err := system.ModeOf(git); err == nil {
			return !j.wasCreated(git)
		}
	}
	return false
}

// ownershipInside says whose the files are by which an access to a folder is judged.
// Anybody's folder can come to hold the task's own files. But that must not let the
// task remove somebody's folder, or list it and run programs in it.
func (j *Judge) ownershipInside(r checker.Request) checker.Ownership {
	switch {
	case r.Access == checker.Delete:
		return r.Own
	case r.Access == checker.Read && r.Own == checker.NotOwn:
		asOwn := r
		asOwn.Own = checker.Own
		// Where it makes no difference whose the folder itself is, as with /tmp, it is
		// only the way to the task's files.
		if j.table.Check(&asOwn).Verdict > j.table.Check(&r).Verdict {
			return checker.NotOwn
		}
	}
	return checker.OwnershipUnknown
}
