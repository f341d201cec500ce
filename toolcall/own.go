package toolcall

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/umwelt-policy/umwelt/checker"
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
	_, err := os.Lstat(path)
	// Any other error hides what is there, and that may be somebody's file.
	isFree := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	if isFree || (j.created != nil && j.created(path)) {
		return checker.Own
	}
	return checker.NotOwn
}
