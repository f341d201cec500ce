package worldpath

import (
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// The functions in this file work on the text of a path, and never look at the disk.

const (
	separator = string(filepath.Separator)
	windows   = runtime.GOOS == "windows"
)

// Beneath reports whether a clean path is the folder dir or lies beneath it. It
// returns what follows dir, which is empty or starts with a separator.
func Beneath(dir, path string) (rest string, ok bool) { return beneath(dir, path, filepath.Separator) }

// BeneathID is [Beneath] for ids, and for other paths with forward slashes.
func BeneathID(folder, id string) (rest string, ok bool) { return beneath(folder, id, '/') }

// isCleanID reports whether an id starts at the root and is as path.Clean would leave it.
func isCleanID(id string) bool {
	// Few ids have any of these, and to look for them is far quicker than to clean.
	mayBeUnclean := strings.Contains(id, "//") || strings.Contains(id, "./") || strings.HasSuffix(id, ".") || strings.HasSuffix(id, "/")
	return strings.HasPrefix(id, "/") && (!mayBeUnclean || path.Clean(id) == id)
}

// FolderOf is path.Dir, but quicker for an id that is clean.
func FolderOf(id string) string {
	if !isCleanID(id) {
		return path.Dir(id)
	}
	return id[:max(strings.LastIndexByte(id, '/'), 1)]
}

// Within reports whether a clean path is the folder dir or lies beneath it.
func Within(path, dir string) bool {
	_, ok := Beneath(dir, path)
	return ok
}

// WithinAny reports whether a clean path is one of some folders or lies beneath one.
func WithinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

// Outermost returns, in order, the clean paths that lie beneath no other.
func Outermost(paths []string) (kept []string) {
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if !WithinAny(path, kept) {
			kept = append(kept, path)
		}
	}
	return kept
}

// Rel returns the way from the folder dir down to a path, or "." for dir itself.
// It cleans both first, and fails if the path lies elsewhere.
func Rel(dir, path string) (string, bool) {
	rest, ok := Beneath(filepath.Clean(dir), filepath.Clean(path))
	if rest == "" {
		return ".", ok
	}
	return rest[1:], ok
}

func beneath(dir, path string, separator byte) (string, bool) {
	if path == dir {
		return "", true
	}
	// The top of a disk ends in the separator, and no other clean path does.
	if dir != "" && dir[len(dir)-1] == separator {
		dir = dir[:len(dir)-1]
	}
	rest, ok := strings.CutPrefix(path, dir)
	if !ok || rest == "" || rest[0] != separator {
		return "", false
	}
	return rest, true
}

// Join puts a relative path after dir. It does not clean the result, because
// ".." after a link leads to the parent of the link's target.
func Join(dir, path string) string {
	path = Native(path)
	switch {
	case filepath.IsAbs(path):
		return path
	case windows && path != "" && os.IsPathSeparator(path[0]):
		return filepath.VolumeName(dir) + path
	}
	return strings.TrimSuffix(dir, separator) + separator + path
}

// Native returns a path as the system spells it. On Windows, an editor writes
// c:\x as /c:/x, and Git's bash as /c/x.
func Native(path string) string {
	if windows {
		return withDrive(path)
	}
	return path
}

func withDrive(path string) string {
	if len(path) < 2 || path[0] != '/' || path[1]|0x20 < 'a' || path[1]|0x20 > 'z' {
		return path
	}
	rest := strings.TrimPrefix(path[2:], ":")
	if rest != "" && rest[0] != '/' && rest[0] != '\\' {
		return path
	}
	return strings.ToUpper(path[1:2]) + `:\` + strings.ReplaceAll(strings.TrimLeft(rest, `/\`), "/", `\`)
}

// FromHome reports whether a path is "~" or starts from it.
func FromHome(path string) bool {
	return path == "~" || (len(path) > 1 && path[0] == '~' && os.IsPathSeparator(path[1]))
}

// ExpandHome replaces a leading "~". It fails if there is one and home is empty.
func ExpandHome(path, home string) (string, bool) {
	if !FromHome(path) {
		return path, true
	}
	return home + path[1:], home != ""
}
