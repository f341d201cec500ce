package worldpath

import (
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/system"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
)

// A git repository may have several checkouts: a main one, unless it is bare,
// and linked worktrees. They hold copies of the same files, so one policy
// governs them all. The layout is that of gitrepository-layout(5).

// maxGitFile is the size in bytes of the largest of git's own files that is read.
const maxGitFile = 1 << 20

// A checkout is a folder with a .git in it.
type checkout struct {
	// top is the real path of the folder, and repository is that of the git
	// folder which all checkouts of the repository share.
	top, repository string
	// linked is set for a worktree that `git worktree add` made.
	linked bool
}

// checkoutAt returns the checkout whose top is dir.
func checkoutAt(dir string) (checkout, bool) {
	marker := filepath.Join(dir, ".git")
	mode, err := system.ModeOf(marker)
	if err != nil {
		return checkout{}, false
	}
	gitDir := marker
	if mode.IsRegular() {
		gitDir = readPointer(marker, "gitdir:")
	}
	found := checkout{linked: isWorktreeGitDir(gitDir)}
	if found.linked {
		// The repository must point back, so a .git file that an agent wrote proves nothing.
		info, gone := os.Lstat(marker)
		back, err := os.Lstat(readPointer(filepath.Join(gitDir, "gitdir"), ""))
		if gone != nil || err != nil || !os.SameFile(info, back) {
			return checkout{}, false
		}
		gitDir = filepath.Dir(filepath.Dir(gitDir))
	}
	if found.repository, err = filepath.EvalSymlinks(gitDir); err != nil || gitDir == "" {
		return checkout{}, false
	}
	found.top, err = filepath.EvalSymlinks(dir)
	return found, err == nil
}

// isWorktreeGitDir tells REPOSITORY/worktrees/NAME from a submodule's git folder.
func isWorktreeGitDir(gitDir string) bool { return filepath.Base(filepath.Dir(gitDir)) == "worktrees" }

// MarksWorktree reports whether a .git file says that its folder is a linked
// worktree. It does not ask the repository, so use it only to leave files out.
func MarksWorktree(gitFile string) bool { return isWorktreeGitDir(readPointer(gitFile, "gitdir:")) }

// readPointer reads one of git's files that hold a path, or returns "".
func readPointer(file, prefix string) string {
	text, err := textfile.Bytes(file, maxGitFile)
	target, ok := strings.CutPrefix(string(text), prefix)
	if err != nil || !ok {
		return ""
	}
	target = filepath.FromSlash(strings.TrimSpace(target))
	if filepath.IsAbs(target) {
		return filepath.Clean(target)
	}
	// Git counts ".." from where the file really is.
	dir, err := filepath.EvalSymlinks(filepath.Dir(file))
	if err != nil {
		return ""
	}
	return filepath.Join(dir, target)
}

// enclosing returns the nearest checkout at or above dir that is wanted.
func enclosing(dir string, wanted func(checkout) bool) (checkout, bool) {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if found, ok := checkoutAt(dir); ok && wanted(found) {
			return found, true
		}
	}
	return checkout{}, false
}

// Top returns the top of the checkout that holds a real folder, or else the folder.
func Top(dir string) string {
	if found, ok := enclosing(dir, func(checkout) bool { return true }); ok {
		return found.top
	}
	return dir
}

func (c checkout) sameRepository(other checkout) bool { return c.repository == other.repository }

// main returns the top of the repository's main checkout. A bare one has none.
func (c checkout) main() (string, bool) {
	top := filepath.Dir(c.repository)
	if filepath.Base(c.repository) != ".git" {
		// A submodule's git folder lies elsewhere, and its settings name the checkout.
		config, _ := textfile.Bytes(filepath.Join(c.repository, "config"), maxGitFile)
		for line := range strings.Lines(string(config)) {
			if value, ok := strings.CutPrefix(strings.TrimSpace(line), "worktree = "); ok {
				if unquoted, err := strconv.Unquote(value); err == nil {
					value = unquoted
				}
				top = Join(c.repository, filepath.FromSlash(value))
			}
		}
	}
	found, ok := checkoutAt(filepath.Clean(top))
	return found.top, ok && c.sameRepository(found)
}

// worktreeOf returns the nearest linked worktree that holds an absolute path,
// and what follows its top in the real path.
func worktreeOf(dir string) (w checkout, rest string, ok bool) {
	at, err := Resolve(dir, true, false)
	if err != nil {
		return checkout{}, "", false
	}
	if w, ok = enclosing(at.Path, func(c checkout) bool { return c.linked }); !ok {
		return checkout{}, "", false
	}
	rest, ok = Beneath(w.top, at.Path)
	return w, rest, ok
}

// InMainCheckout returns the place in the main checkout that answers to a folder
// in a linked worktree. Policy files that git does not track are only there.
func InMainCheckout(dir string) (string, bool) {
	w, rest, ok := worktreeOf(dir)
	if !ok {
		return "", false
	}
	main, ok := w.main()
	return main + rest, ok
}

// RootFor returns the folder that stands for a world's root when a call works in
// the folder cwd. In a worktree of the root's repository, that is the root's
// counterpart there. Anywhere else it is the root.
func RootFor(root, cwd string) string {
	w, _, ok := worktreeOf(cwd)
	if !ok {
		return root
	}
	own, ok := enclosing(root, w.sameRepository)
	if !ok {
		return root
	}
	rest, _ := Beneath(own.top, root)
	// A branch may lack the folder, or have a link there that leads anywhere.
	if at, err := Resolve(w.top+rest, false, false); err != nil || !at.IsDir() || len(at.Links) > 0 {
		return root
	}
	return w.top + rest
}

// Worktrees finds the linked worktrees among a world's folders. It remembers
// each folder that it has looked at, so use one for one call, in one goroutine.
type Worktrees struct {
	m *Map
	// copies has, by a folder's id, the worktree that holds it, or the zero value.
	copies map[string]copyOf
}

// copyOf says that the folder with the id is a worktree, and repeats the checkout at original.
type copyOf struct{ id, original string }

// Worktrees returns a finder that knows nothing yet.
func (m *Map) Worktrees() *Worktrees { return &Worktrees{m: m, copies: map[string]copyOf{}} }

// Original returns the path of the file of which the one with the id is a
// worktree's copy. It returns false if the file lies in no worktree.
func (w *Worktrees) Original(id string, isFolder bool) (string, bool) {
	if !strings.HasPrefix(id, "/") {
		return "", false
	}
	folder := id
	if !isCleanID(id) {
		folder = path.Clean(id)
	}
	if !isFolder {
		folder = FolderOf(folder)
	}
	found := w.holding(folder)
	rest, ok := BeneathID(found.id, id)
	if found.id == "" || !ok {
		return "", false
	}
	return strings.TrimSuffix(found.original, separator) + filepath.FromSlash(rest), true
}

// holding returns the nearest worktree at or above a folder, short of the root.
func (w *Worktrees) holding(folder string) copyOf {
	found, known := w.copies[folder]
	if known || folder == "/" {
		return found
	}
	found = w.holding(FolderOf(folder))
	if original, ok := w.originalOf(folder); ok {
		found = copyOf{folder, original}
	}
	w.copies[folder] = found
	return found
}

// originalOf returns the top of the checkout that a folder repeats, if it is a worktree's top.
func (w *Worktrees) originalOf(folder string) (string, bool) {
	dir, ok := w.m.Path(folder)
	if !ok {
		return "", false
	}
	worktree, ok := checkoutAt(dir)
	if !ok || !worktree.linked {
		return "", false
	}
	// The policy speaks of the checkout that holds the root, which may itself be a worktree.
	if own, ok := enclosing(w.m.Root(), worktree.sameRepository); ok {
		return own.top, own.top != worktree.top
	}
	// Else this is another repository, such as a submodule. If its main checkout
	// is not in the world, the policy can only have meant the worktree itself.
	main, ok := worktree.main()
	return main, ok && Within(main, w.m.Root())
}

const gitFolderID = "/.git"

// gitFolder finds [Map.GitFolder]. The folder must point back at the root, so a
// .git file that someone else wrote opens nothing.
func gitFolder(root, home string) string {
	own, ok := enclosing(root, func(checkout) bool { return true })
	isPart := own.top != root
	// A repository of the home folder's settings is not that of each project in it.
	if realHome, err := filepath.EvalSymlinks(home); ok && isPart && err == nil && Within(realHome, own.top) {
		return ""
	}
	// A bare repository that holds the root would bring the other worktrees in it along.
	if !ok || Within(own.repository, root) || Within(root, own.repository) {
		return ""
	}
	// Only a .git file can lead to the git folder of some other checkout.
	if top, ok := own.main(); own.linked || (ok && top == own.top && (isPart || filepath.Base(own.repository) != ".git")) {
		return own.repository
	}
	return ""
}

// CheckoutOf returns the real path of the checkout whose index lies in a git folder.
func CheckoutOf(gitDir string) (string, bool) {
	if !isWorktreeGitDir(gitDir) {
		return checkout{repository: gitDir}.main()
	}
	marker := readPointer(filepath.Join(gitDir, "gitdir"), "")
	top, err := filepath.EvalSymlinks(filepath.Dir(marker))
	return top, marker != "" && err == nil
}

// EnclosingCheckout returns the real paths of the nearest checkout at or above a
// folder, and of the git folder that holds its index.
func EnclosingCheckout(dir string) (top, gitDir string, ok bool) {
	found, ok := enclosing(dir, func(checkout) bool { return true })
	if !found.linked {
		return found.top, found.repository, ok
	}
	name := filepath.Base(readPointer(filepath.Join(found.top, ".git"), "gitdir:"))
	return found.top, filepath.Join(found.repository, "worktrees", name), ok
}
