package hook

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// starts returns the folders from which to look for the policy, in order. The
// one in which the harness was started comes first, because the call's own
// folder follows the agent's `cd`.
func starts(e *event, here string) []string {
	dirs := []string{os.Getenv(e.harness.ProjectVariable()), e.workspace, e.cwd}
	// Policy files that git does not track are only in the main checkout.
	if w, ok := findWorktree(e.cwd); ok {
		dirs = append(dirs, w.toMain(e.cwd))
	}
	return slices.Compact(slices.DeleteFunc(append(dirs, here), func(dir string) bool { return dir == "" }))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// A worktree is a second checkout of the repository at main.
type worktree struct{ top, main string }

// findWorktree returns the linked git worktree that holds dir. The repository
// must know it too, so a .git file that an agent wrote proves nothing.
func findWorktree(dir string) (worktree, bool) {
	if !filepath.IsAbs(dir) {
		return worktree{}, false
	}
	for top := filepath.Clean(dir); top != filepath.Dir(top); top = filepath.Dir(top) {
		marker := filepath.Join(top, ".git")
		info, err := os.Lstat(marker)
		if err != nil {
			continue
		}
		if info.IsDir() {
			break
		}
		admin := pointedAt(marker, "gitdir:")
		common := filepath.Dir(filepath.Dir(admin))
		if filepath.Base(filepath.Dir(admin)) != "worktrees" || filepath.Base(common) != ".git" {
			continue // a submodule
		}
		if back, err := os.Lstat(pointedAt(filepath.Join(admin, "gitdir"), "")); err == nil && os.SameFile(info, back) {
			main, err := filepath.EvalSymlinks(filepath.Dir(common))
			return worktree{top, main}, err == nil
		}
	}
	return worktree{}, false
}

// pointedAt reads one of git's files that hold a path.
func pointedAt(file, prefix string) string {
	const maxPointer = 32 << 10
	text, err := textfile.Bytes(file, maxPointer)
	if err != nil {
		return ""
	}
	path := filepath.FromSlash(strings.TrimSpace(strings.TrimPrefix(string(text), prefix)))
	if !filepath.IsAbs(path) {
		return filepath.Join(filepath.Dir(file), path)
	}
	return path
}

func (w worktree) toMain(dir string) string {
	rel, _ := filepath.Rel(w.top, dir) // dir lies beneath top
	return filepath.Join(w.main, rel)
}

// rootFor returns the folder that stands for the world's root in a call. In a
// worktree, the main checkout's policy governs the worktree's own files.
func rootFor(root, cwd string) string {
	w, ok := findWorktree(cwd)
	if !ok {
		return root
	}
	own, inWorktree := findWorktree(root)
	base := w.main
	if inWorktree && own.main == w.main {
		base = own.top
	}
	rel, err := filepath.Rel(base, root)
	if err != nil || !filepath.IsLocal(rel) {
		return root
	}
	moved, err := filepath.EvalSymlinks(filepath.Join(w.top, rel))
	if err != nil {
		return root
	}
	return moved
}

// inWorktrees judges the files that a call touches in a worktree inside the
// root as it would the main checkout's, and returns the lowest decision.
func (s *session) inWorktrees(judge *toolcall.Judge, result *toolcall.Result) checker.Decision {
	// roots holds, for each folder, the id that stands for the root there.
	roots := map[string]string{"/": "/"}
	var rootOf func(folder string) string
	rootOf = func(folder string) string {
		root, known := roots[folder]
		if known {
			return root
		}
		root = rootOf(path.Dir(folder))
		if dir, ok := judge.Path(folder); ok && exists(filepath.Join(dir, ".git")) {
			if id, ok := judge.ID(rootFor(s.worldRoot(), dir)); ok && id != "/" {
				root = id
			}
		}
		roots[folder] = root
		return root
	}
	lowest := checker.Decision{Verdict: checker.Allow}
	for _, a := range result.Accesses {
		r := a.Request
		if r.Type != "file" || r.Open || a.Incidental {
			continue
		}
		if rest, ok := strings.CutPrefix(r.ID, rootOf(path.Dir(r.ID))+"/"); ok {
			r.ID = "/" + rest
			if d := judge.Check(&r); d.Verdict < lowest.Verdict {
				lowest = d
			}
		}
	}
	return lowest
}
