// Package checkout gives a repository's files as a revision, the index or the
// working tree has them, and loads projects from those. Call [Open] first.
//
// Only git's plumbing is used: it reads objects as they are stored, and touches
// no checkout, index, filter or hook.
package checkout

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/project/git"
)

// Repository is a checkout of git's.
type Repository struct {
	// Top is its top folder, absolute and free of links.
	Top string
	// inner says that it is a submodule of the one that was opened.
	inner bool
}

// Open returns the repository that holds a folder.
func Open(dir string) (*Repository, error) {
	top, err := git.Output(dir, "rev-parse", "--show-toplevel")
	if err == nil {
		top, err = filepath.EvalSymlinks(top)
	}
	if err != nil {
		return nil, err
	}
	return &Repository{Top: top}, nil
}

// Kind is what an entry is.
type Kind uint8

// The kinds of entry.
const (
	File Kind = iota
	Link
	Submodule
)

// Entry is one name in a listing.
type Entry struct {
	// Name is the path from the top, with forward slashes.
	Name string
	Kind Kind
	// Object is git's name for its content. It is empty for what is read from the disk.
	Object string
	// In is the submodule that holds the object, if one does.
	In string
	// Sparse says that a sparse checkout leaves it off the disk.
	Sparse bool
}

func kindOf(mode string) Kind { return map[string]Kind{"120000": Link, "160000": Submodule}[mode] }

// isSafe refuses the names that only a malformed tree has.
func isSafe(name string) bool {
	return filepath.IsLocal(name) && !strings.Contains("/"+name+"/", "/.git/")
}

func (r *Repository) path(name string) string { return filepath.Join(r.Top, filepath.FromSlash(name)) }

// HasSubmodule reports whether a submodule is checked out.
func (r *Repository) HasSubmodule(name string) bool { return isTop(r.path(name)) }

func isTop(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// Revision lists a revision, and the submodules that are checked out at the commits
// that it names. The HEAD of a repository with no commit yet is empty.
func (r *Repository) Revision(rev string) ([]Entry, error) {
	object, err := git.Output(r.Top, "rev-parse", "--verify", "--quiet", "--end-of-options", rev)
	if err == nil && !strings.HasPrefix(object, "^") {
		if tree, err := git.Output(r.Top, "rev-parse", "--verify", "--quiet", object+"^{tree}"); err == nil {
			return r.tree("", tree)
		}
	}
	if _, unborn := git.Output(r.Top, "symbolic-ref", "--quiet", "HEAD"); rev == "HEAD" && err != nil && unborn == nil {
		return nil, nil
	}
	return nil, fmt.Errorf("git knows no revision %q; name one commit, branch or tag, and in a shallow clone fetch it first", rev)
}

func (r *Repository) tree(in, object string) ([]Entry, error) {
	listing, err := git.Output(r.path(in), "ls-tree", "-r", "-z", "--full-tree", object)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for line := range strings.SplitSeq(listing, "\x00") {
		head, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(head); len(fields) == 3 && isSafe(name) {
			entries = append(entries, Entry{Name: path.Join(in, name), Kind: kindOf(fields[0]), Object: fields[2], In: in})
		}
	}
	return r.WithSubmodules(entries)
}

// WithSubmodules adds what the listed submodules hold, if they are checked out.
func (r *Repository) WithSubmodules(entries []Entry) ([]Entry, error) {
	all := slices.Clip(entries)
	for _, e := range entries {
		if e.Kind != Submodule || !r.HasSubmodule(e.Name) {
			continue
		}
		inner, err := r.tree(e.Name, e.Object)
		if err != nil {
			return nil, fmt.Errorf("the submodule %s lacks the commit %s; fetch it there: %w", e.Name, e.Object, err)
		}
		all = append(all, inner...)
	}
	return all, nil
}

func (r *Repository) listFiles(flags ...string) (string, error) {
	cmd := git.Command(r.Top, append([]string{"ls-files", "-z"}, flags...)...)
	if r.inner {
		// In a hook of git's, this names the index of the outer repository.
		cmd.Env = slices.DeleteFunc(cmd.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "GIT_INDEX_FILE=") })
	}
	return git.Run(cmd)
}

// Index lists what git tracks or has staged, sorted by name.
func (r *Repository) Index() ([]Entry, error) {
	listing, err := r.listFiles("--stage", "-t")
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, strings.Count(listing, "\x00"))
	for line := range strings.SplitSeq(listing, "\x00") {
		// A line is a tag, a mode, an object, a stage and a name.
		head, name, _ := strings.Cut(line, "\t")
		tag, head, _ := strings.Cut(head, " ")
		mode, head, _ := strings.Cut(head, " ")
		object, _, _ := strings.Cut(head, " ")
		// A conflict lists a name once for each side.
		isRepeat := len(entries) > 0 && entries[len(entries)-1].Name == name
		if isRepeat || !isSafe(name) {
			continue
		}
		e := Entry{Name: name, Kind: kindOf(mode), Object: object}
		// The tag alone is also on a file whose local changes git is told to overlook.
		if tag == "S" {
			_, missing := os.Lstat(r.path(name))
			e.Sparse = missing != nil
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// Working lists the working tree less what git ignores, and with what a sparse
// checkout leaves out. Tracked files that were deleted may be among it.
func (r *Repository) Working(index []Entry) ([]Entry, error) {
	entries := slices.Clone(index)
	for i, e := range index {
		if e.Kind == Submodule && r.HasSubmodule(e.Name) {
			inner := &Repository{Top: r.path(e.Name), inner: true}
			held, err := inner.Index()
			if err == nil {
				held, err = inner.Working(held)
			}
			if err != nil {
				return nil, fmt.Errorf("the submodule %s: %w", e.Name, err)
			}
			for _, one := range held {
				one.Name, one.In = path.Join(e.Name, one.Name), path.Join(e.Name, one.In)
				entries = append(entries, one)
			}
		} else if e.Kind != Submodule && !e.Sparse {
			entries[i].Object = ""
		}
	}
	untracked, err := r.others()
	for _, name := range untracked {
		// A repository that lies in this one is listed as a folder.
		if !strings.HasSuffix(name, "/") {
			entries = append(entries, Entry{Name: name})
		}
	}
	return entries, err
}

func (r *Repository) others(flags ...string) ([]string, error) {
	listing, err := r.listFiles(append([]string{"--others", "--exclude-standard"}, flags...)...)
	return strings.FieldsFunc(listing, func(c rune) bool { return c == 0 }), err
}

// Ignores reports whether git ignores a path from the top.
func (r *Repository) Ignores(name string) bool {
	_, err := git.Output(r.Top, "check-ignore", "--quiet", "--", "./"+name)
	return err == nil
}
