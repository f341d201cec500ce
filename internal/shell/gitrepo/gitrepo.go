// Package gitrepo asks a git repository which files a command would stage, print
// or overwrite. Call [Find], then [Repo.Names].
//
// It runs only commands that read, and keeps the repository's settings from
// running any other program meanwhile.
package gitrepo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	// maxFile is the size in bytes of the largest of git's own files that is read.
	maxFile = 1 << 20
	// patience is how long git may take over all the questions about one call.
	patience = 5 * time.Second
)

// ErrRefused says that git ran and did not accept the question, as when a revision does not exist.
var ErrRefused = errors.New("git does not accept these words")

// Repo is a repository, as git finds it from a folder.
type Repo struct {
	// Top is the top of the checkout, or the git folder if there is no checkout.
	Top string
	// GitDir holds HEAD, and Common what all worktrees share.
	GitDir, Common string
	// Bare says that the git folder was found by its layout, not by the name .git.
	Bare bool
}

// Find returns the repository that git uses in a folder, given by its real path.
func Find(dir string) (Repo, bool) {
	for ; ; dir = filepath.Dir(dir) {
		marker := filepath.Join(dir, ".git")
		if info, err := os.Stat(marker); err == nil {
			if !info.IsDir() {
				marker = pointer(dir, marker, "gitdir:")
			}
			if r, ok := open(marker); ok {
				r.Top = dir
				return r, true
			}
		}
		if r, ok := open(dir); ok {
			r.Top, r.Bare = dir, true
			return r, true
		}
		if dir == filepath.Dir(dir) {
			return Repo{}, false
		}
	}
}

// open checks that a folder is laid out as a repository.
func open(gitDir string) (Repo, bool) {
	if _, err := os.Lstat(filepath.Join(gitDir, "HEAD")); err != nil || gitDir == "" {
		return Repo{}, false
	}
	r := Repo{GitDir: gitDir, Common: gitDir}
	if common := pointer(gitDir, filepath.Join(gitDir, "commondir"), ""); common != "" {
		r.Common = common
	}
	_, err := os.Stat(filepath.Join(r.Common, "objects"))
	return r, err == nil
}

// pointer reads a file that holds a path, which starts from dir. It returns "" if there is none.
func pointer(dir, file, prefix string) string {
	text, err := textfile.Bytes(file, maxFile)
	target, ok := strings.CutPrefix(string(text), prefix)
	if err != nil || !ok {
		return ""
	}
	at, _ := worldpath.Resolve(worldpath.Join(dir, filepath.FromSlash(strings.TrimSpace(target))), true, false)
	return at.Path
}

// Branch returns the name of the branch that is checked out, or "" if none is.
func (r *Repo) Branch() string {
	text, _ := textfile.Bytes(filepath.Join(r.GitDir, "HEAD"), maxFile) // an unreadable HEAD names no branch
	name, ok := strings.CutPrefix(strings.TrimSpace(string(text)), "ref: refs/heads/")
	if !ok {
		return ""
	}
	return name
}

// HasHooks reports whether the repository has a hook that git would run.
func (r *Repo) HasHooks() bool {
	entries, _ := os.ReadDir(filepath.Join(r.Common, "hooks")) // git finds none there either
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !strings.HasSuffix(e.Name(), ".sample") })
}

// Borrows reports whether the repository takes objects from another.
func (r *Repo) Borrows() bool {
	info, err := os.Lstat(filepath.Join(r.Common, "objects"))
	if err != nil || !info.IsDir() {
		return true
	}
	_, err = os.Lstat(filepath.Join(r.Common, "objects", "info", "alternates"))
	return err == nil
}

// Asker runs git for one call.
type Asker struct {
	// Path is the value of PATH, and Home the user's home folder.
	Path, Home string
	// Root is the world's root. A git found beneath it may be the agent's work, and is not run.
	Root string

	deadline time.Time
	// quieting holds, for each git folder, the options that turn its filters off.
	quieting map[string][]string
}

// Setting is one line of a repository's own configuration. Key is spelt as by git config --list.
type Setting struct{ Key, Value string }

// Settings returns the repository's own settings, with those of the files that they include.
func (a *Asker) Settings(r *Repo) ([]Setting, error) {
	fields, err := a.run(r.Top, nil, "config", "--list", "--includes", "--show-scope", "-z")
	var settings []Setting
	for i := 0; i+1 < len(fields); i += 2 {
		if fields[i] == "local" || fields[i] == "worktree" {
			key, value, _ := strings.Cut(fields[i+1], "\n")
			settings = append(settings, Setting{key, value})
		}
	}
	return settings, err
}

// Names runs git in a folder of the repository, and splits what it prints at NULs.
func (a *Asker) Names(r *Repo, dir string, args ...string) ([]string, error) {
	options, known := a.quieting[r.GitDir]
	if !known {
		var err error
		if options, err = a.withoutFilters(r); err != nil {
			return nil, err
		}
		if a.quieting == nil {
			a.quieting = map[string][]string{}
		}
		a.quieting[r.GitDir] = options
	}
	return a.run(dir, options, args...)
}

// withoutFilters returns the settings that keep git from running the repository's
// filters when it compares a file. A filter may be a script that the agent can edit.
func (a *Asker) withoutFilters(r *Repo) ([]string, error) {
	text, err := textfile.Bytes(filepath.Join(r.Common, "config"), maxFile)
	lower := strings.ToLower(string(text))
	mayHaveSome := err != nil || strings.Contains(lower, "filter") || strings.Contains(lower, "include") || strings.Contains(lower, "worktreeconfig")
	if !mayHaveSome {
		return nil, nil
	}
	settings, err := a.Settings(r)
	var off []string
	for _, s := range settings {
		if strings.HasPrefix(s.Key, "filter.") {
			off = append(off, s.Key) // an empty value is no command, and is false
		}
	}
	return off, err
}

// run runs git with some settings emptied.
func (a *Asker) run(dir string, emptied []string, args ...string) ([]string, error) {
	program, err := a.program()
	if err != nil {
		return nil, err
	}
	if a.deadline.IsZero() {
		a.deadline = time.Now().Add(patience)
	}
	out, err := output(a.deadline, dir, a.environment(emptied), program, args)
	if !time.Now().Before(a.deadline) {
		return nil, fmt.Errorf("git takes more than %v to list them", patience)
	}
	if errors.Is(err, ErrRefused) {
		return nil, err
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 }), err
}

func (a *Asker) program() (string, error) {
	for _, dir := range filepath.SplitList(a.Path) {
		if !filepath.IsAbs(dir) || (a.Root != "" && worldpath.Within(dir, a.Root)) {
			continue
		}
		if found, ok := findProgram(filepath.Join(dir, "git")); ok {
			return found, nil
		}
	}
	return "", errors.New("git is not on PATH")
}

// environment leaves out the variables that would point git at another repository.
func (a *Asker) environment(emptied []string) []string {
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return strings.HasPrefix(name, "GIT_") && !slices.Contains([]string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}, name)
	})
	// No lock is taken, and a partial clone fetches nothing.
	env = append(env, "GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none", "GIT_TERMINAL_PROMPT=0")
	if a.Home != "" {
		env = append(env, "HOME="+a.Home)
	}
	settings := []Setting{
		{"core.fsmonitor", "false"}, {"core.hooksPath", os.DevNull}, {"diff.autoRefreshIndex", "true"}, {"diff.relative", "false"},
		{"log.showSignature", "false"}, {"log.showRoot", "true"}, {"log.follow", "false"},
	}
	for _, key := range emptied {
		settings = append(settings, Setting{Key: key})
	}
	for i, s := range settings {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, s.Key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, s.Value))
	}
	return append(env, fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(settings)))
}
