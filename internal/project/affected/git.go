package affected

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/git"
)

// repository is where worlds are looked for. Outside git, its top is the folder
// of the nearest world, or else the current one.
type repository struct {
	here, top string
	isGit     bool
}

func openRepository() (repository, error) {
	here, err := os.Getwd()
	if err == nil {
		here, err = filepath.EvalSymlinks(here)
	}
	if err != nil {
		return repository{}, err
	}
	if out, err := git.Output(here, "rev-parse", "--show-cdup"); err == nil {
		return repository{here, filepath.Join(here, strings.TrimSpace(out)), true}, nil
	}
	if files, _ := project.Find(project.Options{Dir: here}); files.World != "" {
		return repository{here, filepath.Dir(files.World), false}, nil
	}
	return repository{here, here, false}, nil
}

// list runs a git command that prints paths from the top, and makes them absolute.
func (r repository) list(args ...string) ([]string, error) {
	out, err := git.Output(r.top, args...)
	var paths []string
	for name := range strings.SplitSeq(out, "\x00") {
		if name != "" {
			paths = append(paths, filepath.Join(r.top, filepath.FromSlash(name)))
		}
	}
	return paths, err
}

// worlds returns the world files that are there and that git does not ignore.
func (r repository) worlds() ([]string, error) {
	if r.isGit {
		paths, err := r.list("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", "*"+worldSuffix)
		return slices.DeleteFunc(paths, func(path string) bool { _, err := os.Lstat(path); return err != nil }), err
	}
	var paths []string
	err := filepath.WalkDir(r.top, func(path string, e fs.DirEntry, unreadable error) error {
		if unreadable == nil && !e.IsDir() && strings.HasSuffix(path, worldSuffix) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths, err
}

// unknown returns the first of some missing files that git has never heard of,
// which is more likely a typing error than a deletion.
func (r repository) unknown(missing []string) (string, bool) {
	if len(missing) == 0 {
		return "", false
	}
	known := map[string]bool{}
	if r.isGit {
		// Either fails in a repository without commits, and then adds nothing.
		absent, _ := r.list("ls-files", "-z", "--deleted")
		deleted, _ := r.deleted()
		for _, path := range slices.Concat(absent, deleted) {
			known[path] = true
		}
	}
	folders := map[string]string{}
	for _, name := range missing {
		if path := resolve(r.here, name, folders); !known[path] && !r.remembers(path) {
			return name, true
		}
	}
	return "", false
}

// remembers reports whether some commit had a file.
func (r repository) remembers(path string) bool {
	if !r.isGit {
		return false
	}
	out, _ := git.Output(r.top, "--literal-pathspecs", "rev-list", "-1", "HEAD", "--", path)
	return out != ""
}

func (r repository) deleted() ([]string, error) {
	args := []string{"diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", "--diff-filter=D"}
	if from, to := os.Getenv("PRE_COMMIT_FROM_REF"), os.Getenv("PRE_COMMIT_TO_REF"); from != "" && to != "" {
		return r.list(append(args, "--end-of-options", from+"..."+to, "--")...)
	}
	return r.list(append(args, "--cached")...)
}

// Deleted returns the files that the change under pre-commit deletes or renames
// away, since pre-commit never names those.
func Deleted() ([]string, error) {
	repo, err := openRepository()
	if err != nil {
		return nil, err
	}
	return repo.deleted()
}
