package toolchain

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxLinks is the most links that Linux follows in one path.
const maxLinks = 40

// maxEntries is the most names that are read of one folder, so that a huge one cannot slow every start.
const maxEntries = 4096

// systemFolders are the sandbox's own business.
var systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/proc", "/sys", "/dev"}

// A step is what stands at one path.
type step struct {
	exists bool
	mode   fs.FileMode
	// target is that of a link.
	target string
}

func (f *finder) look(name string) step {
	s, known := f.steps[name]
	if known {
		return s
	}
	if info, err := os.Lstat(name); err == nil {
		s = step{exists: true, mode: info.Mode()}
	}
	if s.mode&fs.ModeSymlink != 0 {
		s.target, _ = os.Readlink(name) // a link that has just gone leads nowhere
		s.exists = s.target != ""
	}
	f.steps[name] = s
	return s
}

func (f *finder) exists(name string) bool { return f.look(name).exists }

// list returns a folder's entries in no order. One that cannot be read has none.
func list(dir string) []fs.DirEntry {
	// With the slash, opening a pipe fails where it would block.
	folder, err := os.Open(dir + "/")
	if err != nil {
		return nil
	}
	defer folder.Close()
	entries, _ := folder.ReadDir(maxEntries)
	return entries
}

// A place is where a path leads.
type place struct {
	// realPath is "" if nothing is there.
	realPath string
	isDir    bool
	links    []string
}

// resolve follows an absolute path, and notes each link on the way.
func (f *finder) resolve(name string) place {
	if !path.IsAbs(name) {
		return place{}
	}
	at := place{realPath: "/", isDir: true}
	for rest := name; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if part == "" || part == "." {
			continue
		}
		next := path.Join(at.realPath, part)
		s := f.look(next)
		switch {
		case !s.exists || len(at.links) > maxLinks:
			return place{}
		case s.target == "":
			at.realPath, at.isDir = next, s.mode.IsDir()
		default:
			at.links = append(at.links, next)
			rest = s.target + "/" + rest
			if path.IsAbs(s.target) {
				at.realPath = "/"
			}
		}
	}
	return at
}

// throughRoot reports whether a link that a confined command could have made leads to a place.
func (f *finder) throughRoot(at place) bool {
	return slices.ContainsFunc(at.links, func(link string) bool { return worldpath.Within(link, f.Root) })
}

// keepLinks makes the links on the way to a place exist inside.
func (f *finder) keepLinks(at place) {
	for _, link := range at.links {
		if !f.provided(link) {
			f.links[link] = f.look(link).target
		}
	}
}

// provided reports whether the sandbox has a path without this package's help.
func (f *finder) provided(name string) bool {
	return worldpath.Within(name, f.Root) || worldpath.WithinAny(name, systemFolders)
}

// inHome returns a path in the home folder, or "" if the user has none.
func (f *finder) inHome(name string) string {
	if f.Home == "" {
		return ""
	}
	return path.Join(f.Home, name)
}

// locate returns the first of some places that is set. Each is written as
// "$VARIABLE", "$VARIABLE/rest" or "~/rest", and they are separated by spaces.
func (f *finder) locate(places string) string {
	for written := range strings.FieldsSeq(places) {
		first, rest, _ := strings.Cut(written, "/")
		base := f.Home
		if first != "~" {
			base = f.host[first[1:]]
		}
		if path.IsAbs(base) {
			return path.Join(base, rest)
		}
	}
	return ""
}

// matchesAny reports whether a name fits one of some patterns, separated by spaces.
func matchesAny(patterns, name string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if pattern == name {
			return true
		}
		if !strings.Contains(pattern, "*") {
			continue
		}
		// The patterns are this package's own, and well formed.
		if fits, _ := path.Match(pattern, name); fits {
			return true
		}
	}
	return false
}
