//go:build linux

package gitview

import (
	"context"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Options describe a run. All paths in this package are real and absolute.
type Options struct {
	// Context ends with the run, and so ends a survey that nobody waits for.
	Context context.Context
	// Root is the world's root, and GitFolder its git folder if that lies elsewhere.
	Root, GitFolder string
	// State is a folder that no confined command can reach. What is learnt of a history is kept there.
	State string
	Rules Rules
	// Installed says whether a program is the host's own, which no confined command can have written.
	Installed func(path string) bool
	// Hint is told of a file that was served with something left out, which may be why a command fails.
	Hint func(path string, why Refusal)
}

// Rules say which files a run may see, whether or not they exist.
type Rules interface {
	// Hides says that a file or link may not simply be read.
	Hides(path string, isLink bool) bool
	// HasFolder says that a folder is there for the run, or may be made.
	HasFolder(path string) bool
	// Stamp changes when those answers may have.
	Stamp() string
	// IsPlain says that the table alone decides on the files directly in a folder.
	IsPlain(folder string) bool
	// Table returns a quick test of whether a file in such a folder may be read, which
	// may say no in doubt. The same identity, in whatever run, stands for the same answers.
	Table() (identity string, allows func(path string) bool)
}

// View is what a run sees of the git folders in a world. It is safe for concurrent use.
type View struct {
	Options
	// outside is GitFolder with a final slash.
	outside string
	// tampered says that a git of this run was started with code of the command's choosing.
	tampered atomic.Bool
	// elsewhere has the checkout of each index that GIT_INDEX_FILE has named. It is replaced, never changed.
	elsewhere atomic.Pointer[map[string]string]

	// gits holds, by process id, the *gitCommand of each process of the host's own git.
	gits sync.Map

	mu sync.Mutex
	// scans are by an index's path, and stores by their repository's.
	scans  map[string]*scan
	stores map[string]*store
}

// New returns the view for a run. It walks nothing.
func New(opts Options) *View {
	v := &View{Options: opts, scans: map[string]*scan{}, stores: map[string]*store{}}
	if opts.GitFolder != "" {
		v.outside = opts.GitFolder + "/"
	}
	return v
}

// Refusal is the error for something that the table allows and the view does not.
type Refusal struct{ Reason string }

func (r Refusal) Error() string { return r.Reason }

// Unwrap gives the number that the program gets.
func (Refusal) Unwrap() error { return syscall.EACCES }

// errHolds gives the cure too, since git's own words for it would have its user repair the repository.
var errHolds = Refusal{"it holds a version of a hidden file, which git may call missing or corrupt and is neither; a command that needs it must be run outside the sandbox"}

// Concerns reports whether the view's other methods must be called for a path. It reads no file.
func (v *View) Concerns(name string) bool { return v.gitTop(name) != "" || v.IsNamedIndex(name) }

// IsNamedIndex reports whether GIT_INDEX_FILE has named a path. [View.Open] can
// serve such a file from a private folder too.
func (v *View) IsNamedIndex(name string) bool { return v.checkoutFor(name) != "" }

// gitTop returns the outermost git folder in which a path lies, or "".
func (v *View) gitTop(name string) string {
	if v.outside != "" && strings.HasPrefix(name, v.outside) {
		return v.outside[:len(v.outside)-1]
	}
	if at := strings.LastIndex(name, "/.git/"); at >= 0 {
		return name[:at+len("/.git")]
	}
	return ""
}

// Open is called for a read that the table allows, with the real file. It returns
// a file to serve in its place, nil for the real one, or an error. That wraps an
// errno if the program is to get a particular one.
func (v *View) Open(name string, actual *os.File, caller Caller) (*os.File, error) {
	if s, rest := v.storeOf(name); s != nil {
		return s.open(rest, actual, caller)
	}
	if v.checkoutFor(name) == "" && !isIndexName(path.Base(name)) {
		return nil, v.checkSaved(name)
	}
	return v.openIndex(name, actual)
}

// Described returns the file that [View.Open] would serve for a path, if stat(2) must describe that
// one, and else nil. Programs compare the two to see whether a file was replaced meanwhile.
func (v *View) Described(name string, caller Caller) *os.File {
	// After a failure it is the opening that fails, and says why.
	switch {
	case path.Base(name) == "index" && v.commandOf(caller).process == "":
		actual, err := openExactly(name, os.O_RDONLY)
		if err != nil {
			return nil
		}
		defer actual.Close()
		served, _ := v.openIndex(name, actual)
		return served
	case oneOf(siftedEndings, path.Ext(name)):
		if s, rest := v.storeOf(name); s != nil && path.Dir(rest) == "objects/pack" {
			return s.describedPack(path.Base(rest), caller)
		}
	}
	return nil
}

// Missed is told of a path at which a program has found nothing. Git looks for a loose
// object when it cannot read a packed one, and then calls that corrupt.
func (v *View) Missed(name string) {
	id, isLoose := looseID(path.Base(path.Dir(name)) + "/" + path.Base(name))
	if !isLoose {
		return
	}
	if s, _ := v.storeOf(name); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.masked.has(id) {
			v.Hint(name, errHolds)
		}
	}
}

// Change is called before a file is made, or opened for writing or truncated.
func (v *View) Change(name string, caller Caller) error {
	if IsDraft(name) {
		return Refusal{"the name is the sandbox's own"}
	}
	if s, rest := v.storeOf(name); s != nil {
		return s.change(rest, caller)
	}
	// Such a command only brings the index's times up to date.
	if isIndexPart(name) && v.commandOf(caller).isQuiet {
		return nil
	}
	if path.Base(name) == "index.lock" {
		return v.checkForced(v.commandOf(caller))
	}
	if err := v.changeSaved(name, caller); err != nil {
		return err
	}
	return v.learn(name)
}

// Remove is called before a file is deleted.
func (v *View) Remove(name string, caller Caller) error {
	if s, rest := v.storeOf(name); s != nil {
		return s.remove(rest, caller)
	}
	// Git takes a worktree that it cannot see for one that is gone, and prunes its index and HEAD.
	if before, rest, ok := strings.Cut(name, "/worktrees/"); ok && before == v.gitTop(name) && !oneOf(".lock .new", path.Ext(name)) {
		worktree, _, _ := strings.Cut(rest, "/")
		top, ok := worldpath.CheckoutOf(before + "/worktrees/" + worktree)
		if ok && v.Rules.Hides(top+"/.git", false) && worldpath.MarksWorktree(top+"/.git") {
			return Refusal{"it belongs to a worktree that still exists, outside the sandbox"}
		}
	}
	return v.learn(name)
}

// learn notes what is hidden while an index at a path, which may tell it, is still there.
func (v *View) learn(name string) error {
	if !isIndexPart(name) {
		return nil
	}
	s := v.store(repositoryOf(path.Dir(name)))
	return s.locked(s.learn)
}

// Move is called before a rename or a hard link of which either end concerns the
// view.
func (v *View) Move(from, to string, caller Caller) error {
	if err := v.checkSavedIn(from); err != nil {
		return err
	}
	for _, name := range []string{from, to} {
		if err := v.Change(name, caller); err != nil {
			return err
		}
	}
	if s, rest := v.storeOf(from); s != nil {
		if err := s.leave(rest, to); err != nil {
			return err
		}
	}
	if s, rest := v.storeOf(to); s != nil {
		return s.enter(from, rest, caller)
	}
	return nil
}

// Unlisted returns a test for the names that a listing of a folder leaves out, or nil if there are none.
func (v *View) Unlisted(folder string, caller Caller) func(base string) bool {
	if s, rest := v.storeOf(folder); s != nil && path.Dir(rest) == "objects" {
		return s.unlisted(rest, caller)
	}
	return nil
}

// Blocks says that a git which is about to change a checkout's files looks for one that it
// cannot have. If it is told that the file is absent, it moves the branch and leaves the file
// as it was. With any other error it stops before it has changed anything.
func (v *View) Blocks(name string, caller Caller) bool {
	known, isGit := v.gits.Load(caller.Pid)
	if !isGit || !caller.Relative || !oneOf(switchers, known.(*gitCommand).name) || v.Concerns(name) {
		return false
	}
	at := known.(*gitCommand).checkout()
	rest, isInside := strings.CutPrefix(name, at.top+"/")
	if at.top == "" || !isInside {
		return false
	}
	isFile, isFolder := v.store(repositoryOf(at.gitDir)).withholds(rest)
	// Git looks for a new file's folders first, and no further if one is missing.
	return (isFile && v.Rules.Hides(name, false)) || (isFolder && !v.Rules.HasFolder(name))
}

// Replace is called when a rename has been allowed, just before it is made. It may rewrite the file at from.
func (v *View) Replace(from, to string) error {
	if path.Base(to) == "index" && v.gitTop(to) != "" {
		return v.unmark(from, to)
	}
	return nil
}
