package toolcall

import (
	"io/fs"
	"path"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// rememberFor is how long it is taken as known which folders are worktrees, and
// which guarded names are links.
const rememberFor = time.Second

// surroundings is what a judge remembers of the disk for [Judge.CheckResolved].
type surroundings struct {
	mu    sync.Mutex
	since time.Time
	// unsettledUntil is when a worktree that is being made will be whole.
	unsettledUntil time.Time
	worktrees      *worldpath.Worktrees
	guardedLinks   []guardedLink
	linksSearched  bool
	// search has a lock of its own.
	search lastSearch
}

// ResolvedID returns the id of a path that is absolute and free of links.
func (j *Judge) ResolvedID(path string) (string, bool) { return j.paths.ID(path) }

// GitFolder returns the path of the git folder that has the id /.git although it lies outside the root, or "".
func (j *Judge) GitFolder() string { return j.paths.GitFolder() }

func (j *Judge) lockSurroundings() *surroundings {
	known := j.surroundings
	known.mu.Lock()
	if now := time.Now(); now.Sub(known.since) > rememberFor {
		known.since, known.worktrees, known.guardedLinks, known.linksSearched = now, j.paths.Worktrees(), nil, false
	} else if now.Before(known.unsettledUntil) {
		known.worktrees = j.paths.Worktrees()
	}
	return known
}

// GoesByTable says that the table is asked about such a file just as the request has it, and under no other name.
func (j *Judge) GoesByTable(r *checker.Request) bool {
	known := j.lockSurroundings()
	_, isCopy := known.worktrees.Original(r.ID, false)
	known.mu.Unlock()
	return !isCopy && !j.ignoreCase && harness.ToolID(j.table, r.Tool) == r.Tool
}

// CheckResolved is [Judge.Check], [Judge.CheckFolder] or [Judge.CheckLink], by the
// type in mode, for a caller that has followed the links itself and judges the
// names that it passed. It looks at the disk far less.
func (j *Judge) CheckResolved(r *checker.Request, mode fs.FileMode) checker.Decision {
	known := j.lockSurroundings()
	defer known.mu.Unlock()
	isRead := r.Access == checker.Read
	// These are the two files by which git marks a worktree.
	if name := path.Base(r.ID); !isRead && mode.IsRegular() && (name == ".git" || name == "gitdir") {
		known.unsettledUntil = time.Now().Add(rememberFor)
	}

	t := j.newTracker(r.Context)
	t.stated, t.worktrees, t.guardedLinks, t.linksSearched = r, known.worktrees, known.guardedLinks, known.linksSearched
	t.verdictOnly = true
	place, placed := j.Path(r.ID)
	switch at := (location{Path: place, Mode: mode, Exists: true}); {
	case !placed:
		t.refuse("the request does not name a file")
	case at.IsDir():
		t.folder(r.Access, at)
	default:
		t.fileAt(r.Access, at, counted)
	}
	known.guardedLinks, known.linksSearched = t.guardedLinks, t.linksSearched
	return t.result.Decision
}
