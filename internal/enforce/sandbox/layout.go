//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// An area is a part of the host that has ids: the world's root, or a projection.
type area struct {
	path, id string
	isFile   bool
}

// layout says where things stand inside. All that comes from the host keeps its path.
type layout struct {
	areas []area
	// system holds the host's folders that are mounted read-only, and links the
	// links at the top that lead into them.
	system, links []string
	// covered holds the parts of system that the stage stands in for.
	covered []string
	// programs are the folders that hold only the programs that may start; path is PATH.
	programs, path []string
	// readOnly is [Options.ReadOnly], and lent those of them that lie in an area.
	readOnly, lent []string
	home, tmp, dir string
	state          string
	// alias is a link on the way to the working folder, as the caller spelt it.
	alias, aliasTarget string
}

func within(name, dir string) bool {
	return strings.HasPrefix(name, dir) && (len(name) == len(dir) || name[len(dir)] == '/' || dir == "/")
}

func withinAny(name string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(name, dir) })
}

// realFolder returns a folder's path without links, or "".
func realFolder(name string) string {
	if info, err := os.Stat(name); err != nil || !info.IsDir() || !path.IsAbs(name) {
		return ""
	}
	name, _ = filepath.EvalSymlinks(name)
	return name
}

func newLayout(opts *Options) (*layout, error) {
	l := &layout{areas: []area{{path: opts.Gate.Judge().Root(), id: "/"}}, state: realFolder(opts.Gate.State())}
	for _, top := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"} {
		if info, err := os.Lstat(top); err == nil && info.IsDir() {
			l.system = append(l.system, top)
		} else if err == nil {
			l.links = append(l.links, top)
		}
	}
	for _, m := range opts.Gate.Judge().Table().Mounts() {
		name, _ := opts.Gate.Judge().Path(m.At)
		if m.Root == "/" || m.Root == "~" || m.Root == "/tmp" {
			continue // too large to stage
		}
		if info, err := os.Lstat(name); err == nil && !within(name, opts.Gate.Judge().Root()) {
			l.areas = append(l.areas, area{name, m.At, !info.IsDir()})
		}
	}
	for _, a := range l.areas {
		if withinAny(a.path, []string{"/proc", "/dev", "/sys"}) && !within(a.path, "/dev/shm") ||
			slices.ContainsFunc(append(l.system, "/usr/lib", "/usr/lib64", "/dev/shm"), func(dir string) bool { return within(dir, a.path) }) ||
			a.isFile && withinAny(a.path, l.system) {
			return nil, fmt.Errorf("the world holds %s, which the sandbox takes from the system; give the world a folder that is only its own", a.path)
		}
	}
	for _, name := range opts.ReadOnly {
		resolved, err := filepath.EvalSymlinks(name)
		if err != nil || !path.IsAbs(name) {
			return nil, fmt.Errorf("%s is not the absolute path of a file or folder", name)
		}
		l.readOnly = append(l.readOnly, resolved)
		// A folder that holds a whole area is no grant of what the world leaves out of it.
		if _, governed := l.id(resolved); governed && !slices.ContainsFunc(l.areas, func(a area) bool { return within(a.path, resolved) }) {
			l.lent = append(l.lent, resolved)
		}
	}
	dir := cmp.Or(opts.Dir, opts.Gate.Judge().Root())
	if l.dir = realFolder(dir); l.dir == "" {
		return nil, fmt.Errorf("cannot work in %s: it is not the absolute path of a folder", dir)
	}
	for at := path.Clean(dir); at != "/" && dir != l.dir; at = path.Dir(at) {
		if info, err := os.Lstat(at); err == nil && info.Mode()&os.ModeSymlink != 0 {
			l.alias, l.aliasTarget = at, realFolder(at)
		}
	}
	l.tmp = l.private("/tmp", "tmp")
	l.home = l.private(realFolder(os.Getenv("HOME")), "home")
	l.findPrograms()
	return l, nil
}

// private keeps the usual path of a private folder, unless something else stands there.
func (l *layout) private(usual, name string) string {
	if _, governed := l.id(usual); governed || usual == "" || usual == "/" || withinAny(usual, l.readOnly) ||
		withinAny(usual, append(l.system, "/etc", "/proc", "/dev")) {
		return "/.umwelt/" + name
	}
	return usual
}

func (l *layout) findPrograms() {
	var foreign []string
	onPath := filepath.SplitList(os.Getenv("PATH"))
	for i, dir := range append(onPath, "/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin", "/usr/games") {
		if dir = realFolder(dir); dir == "" || dir == "/" || dir == "/usr" || slices.Contains(l.programs, dir) {
			continue
		}
		l.programs = append(l.programs, dir)
		if _, governed := l.id(dir); governed || withinAny(dir, l.system) || withinAny(dir, l.readOnly) {
			if i < len(onPath)+3 {
				l.path = append(l.path, dir)
			}
		} else {
			// These come without the files beside them, so the system's own are tried first.
			foreign = append(foreign, dir)
		}
	}
	l.path = append(l.path, foreign...)
	for _, dir := range slices.Concat(l.programs, []string{"/usr/src", "/usr/local/src", "/usr/local/etc", l.state}, l.folders()) {
		if withinAny(dir, l.system) && (slices.Contains(l.programs, dir) || realFolder(dir) == dir) {
			l.covered = append(l.covered, dir)
		}
	}
}

// id returns the id of a path that is free of links. The root comes first, then the deepest projection.
func (l *layout) id(name string) (id string, ok bool) {
	deepest := 0
	for i, a := range l.areas {
		if within(name, a.path) && len(a.path) > deepest {
			id, ok, deepest = path.Join(a.id, name[len(a.path):]), true, len(a.path)
			if i == 0 {
				break
			}
		}
	}
	return id, ok
}

// folders returns the outermost folders that hold the areas.
func (l *layout) folders() []string {
	var dirs []string
	for _, a := range l.areas {
		if a.isFile {
			a.path = path.Dir(a.path)
		}
		dirs = append(dirs, a.path)
	}
	return outermost(dirs)
}

func outermost(dirs []string) (kept []string) {
	for _, dir := range slices.Sorted(slices.Values(dirs)) {
		if !withinAny(dir, kept) {
			kept = append(kept, dir)
		}
	}
	return kept
}

func (l *layout) writable() []string {
	return outermost(append(l.folders(), l.tmp, l.home, "/dev/shm"))
}

// Mounted says that a path is the host's own, and not in the stage.
func (l *layout) Mounted(name string) bool {
	return withinAny(name, l.system) && !withinAny(name, l.covered)
}

// isolation is what every sandbox asks of bubblewrap.
func isolation() [][]string {
	return [][]string{
		{"--unshare-user"}, {"--unshare-pid"}, {"--unshare-net"}, {"--unshare-ipc"}, {"--unshare-uts"}, {"--unshare-cgroup-try"},
		{"--hostname", "umwelt"}, {"--die-with-parent"}, {"--cap-drop", "ALL"},
	}
}

// arguments are bubblewrap's, for a stage at root.
func (l *layout) arguments(root string) []string {
	args := append(slices.Concat(isolation()...), "--ro-bind", root, "/")
	if os.Geteuid() == 0 {
		args = append(args, "--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP") // see package inside
	}
	for _, dir := range l.system {
		args = append(args, "--ro-bind", dir, dir)
	}
	for _, dir := range outermost(l.covered) {
		args = append(args, "--ro-bind", root+dir, dir)
	}
	args = append(args, "--dev", "/dev", "--proc", "/proc")
	for _, dir := range l.writable() {
		args = append(args, "--bind", root+dir, dir)
	}
	// With /proc read-only, bubblewrap's own first process cannot be written to.
	args = append(args, "--remount-ro", "/dev", "--remount-ro", "/proc", "--chdir", "/")
	return append(args, "--setenv", "GOMAXPROCS", "1") // for package inside alone, which then starts fewer threads
}
