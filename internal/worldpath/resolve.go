package worldpath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/umwelt-policy/umwelt/internal/base/system"
)

const (
	// maxLinks is how many links one path may pass through, as on Linux.
	maxLinks = 40
	// MaxPath is the greatest length of a path, in bytes.
	MaxPath = 32 << 10
)

// A Location is where a path leads.
type Location struct {
	// Path is a real path, but for a last link that was not to be followed.
	Path string
	// Mode is that of the file, if Exists is set.
	Mode   fs.FileMode
	Exists bool
	// Links are the links passed through, in order.
	Links []string
	// Names are the other paths by which the file was reached: each link,
	// followed by what was left of the path at that point.
	Names []string
}

// IsDir reports whether there is a folder.
func (l Location) IsDir() bool { return l.Exists && l.Mode.IsDir() }

// IsLink reports whether there is a link that was not followed.
func (l Location) IsLink() bool { return l.Exists && IsLink(l.Mode) }

// IsLink reports whether a mode is a link's. Go reports a Windows junction as irregular.
func IsLink(mode fs.FileMode) bool {
	return mode&fs.ModeSymlink != 0 || (windows && mode&fs.ModeIrregular != 0)
}

// Resolve follows an absolute path as the kernel does, link by link. It goes on
// past what does not exist, since a call may create that. With an error it
// returns how far it came. A link that [IsWayToRoot] adds none of the Names.
func (m *Map) Resolve(path string, followLast bool) (Location, error) {
	at, err := resolve(m.Root(), path, followLast, m.opts.IgnoreCase)
	for _, link := range at.Links {
		if IsWayToRoot(link, m.Root()) {
			at.Names = slices.DeleteFunc(at.Names, func(name string) bool { return Within(name, link) })
		}
	}
	return at, err
}

// IsWayToRoot says whether a link outside a root leads to it, or to a folder above it, as
// ~/src may lead to /data/src. That is how a person reaches the project, and no name for
// its files that a rule about the outside should judge. The root must be a real path.
func IsWayToRoot(link, root string) bool {
	if Within(link, root) {
		return false
	}
	target, err := filepath.EvalSymlinks(link)
	return err == nil && Within(root, target)
}

// Resolve is [Map.Resolve] for a caller that has no world.
func Resolve(path string, followLast, ignoreCase bool) (Location, error) {
	return resolve("", path, followLast, ignoreCase)
}

// resolve does not look at the folders down to known, which is a real path or "".
func resolve(known, path string, followLast, ignoreCase bool) (Location, error) {
	switch {
	case len(path) > MaxPath:
		return Location{}, errors.New("the path is too long")
	case strings.IndexByte(path, 0) >= 0:
		return Location{}, errors.New("the path holds a NUL")
	case !filepath.IsAbs(path):
		return Location{}, errors.New("the folder that the path starts from is not known")
	}
	top, todo := split(path)
	if rest, ok := Beneath(known, path); known != "" && ok {
		top, todo = known, strings.Split(filepath.ToSlash(rest), "/")
	}
	return follow(Location{Path: top, Mode: fs.ModeDir, Exists: true}, todo, followLast, ignoreCase)
}

// ResolveInHome is [Map.Resolve] for a path that may lie beneath the home folder as it was when
// the map was made. The way to that is then not followed again, nor are its links listed.
func (m *Map) ResolveInHome(path string) (Location, error) {
	rest, inHome := Beneath(m.opts.Home, path)
	if !inHome || strings.IndexByte(path, 0) >= 0 {
		return m.Resolve(path, true)
	}
	home, err := m.realHome()
	if err != nil {
		return home, err
	}
	home.Links, home.Names = nil, nil
	return follow(home, strings.Split(filepath.ToSlash(rest), "/"), true, m.opts.IgnoreCase)
}

// follow goes on from a place through some names.
func follow(at Location, todo []string, followLast, ignoreCase bool) (Location, error) {
	for len(todo) > 0 {
		name := todo[0]
		todo = todo[1:]
		if name == "" || name == "." {
			continue
		}
		dir := at.Path
		if err := at.descend(name, ignoreCase); err != nil {
			return at, err
		}
		stopsHere := len(todo) == 0 && !followLast
		if !at.IsLink() || stopsHere {
			continue
		}
		if strings.HasPrefix(at.Path, "/proc/") {
			return at, errors.New("links under /proc lead somewhere else for each process")
		}
		if len(at.Links) == maxLinks {
			return at, errors.New("the path has too many links")
		}
		target, err := os.Readlink(at.Path)
		if err != nil {
			if at.Mode&fs.ModeSymlink == 0 {
				continue // an irregular file that is no junction
			}
			return at, err
		}
		at.Links = append(at.Links, at.Path)
		// With ".." still to come, the text would name another file than the kernel finds.
		if !slices.Contains(todo, "..") {
			at.Names = append(at.Names, filepath.Join(append([]string{at.Path}, todo...)...))
		}
		top, more := split(Join(dir, target))
		at.Path, at.Mode, todo = top, fs.ModeDir, append(more, todo...)
	}
	return at, nil
}

// RealRoot returns the real path of a folder that exists. Paths are compared as
// text, so where the disk ignores case the result is spelt as on the disk.
func RealRoot(folder string, ignoreCase bool) (string, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	if folder, err = filepath.EvalSymlinks(folder); err != nil || !ignoreCase {
		return folder, err
	}
	spelt, err := Resolve(folder, true, true)
	return spelt.Path, err
}

// descend moves to the entry with a name, or to the parent for "..".
func (l *Location) descend(name string, ignoreCase bool) error {
	if name != ".." {
		if windows && (strings.Contains(name, ":") || strings.TrimRight(name, ". ") != name) {
			return errors.New("a name with a colon, or a dot or space at its end, may stand for another file")
		}
		if ignoreCase {
			name = spelling(l.Path, name)
		}
	}
	l.Path = filepath.Join(l.Path, name)
	// Nothing lies beneath what is missing, but ".." may lead back.
	if !l.Exists && name != ".." {
		return nil
	}
	mode, err := system.ModeOf(l.Path)
	l.Exists = err == nil
	switch {
	case err == nil:
		l.Mode = mode
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR):
		// What cannot be looked at might be a link to anywhere.
		return err
	}
	return nil
}

func split(path string) (top string, names []string) {
	volume := filepath.VolumeName(path)
	return volume + separator, strings.Split(filepath.ToSlash(path[len(volume):]), "/")
}

// spelling returns a name as the folder itself spells it.
func spelling(dir, name string) string {
	// A folder that cannot be listed keeps the name as typed; denials ignore case anyway.
	entries, _ := os.ReadDir(dir)
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name }) {
		return name
	}
	for _, e := range entries {
		if strings.EqualFold(e.Name(), name) {
			return e.Name()
		}
	}
	// The name may be in another Unicode form, or be a short name on Windows.
	typed, err := os.Lstat(filepath.Join(dir, name))
	if err != nil {
		return name
	}
	for _, e := range entries {
		if info, err := os.Lstat(filepath.Join(dir, e.Name())); err == nil && os.SameFile(typed, info) {
			return e.Name()
		}
	}
	return name
}

// DiskIgnoresCase looks for a file that is known to exist under another spelling.
func DiskIgnoresCase(known string) bool {
	dir, name := filepath.Split(known)
	swapped := strings.Map(func(r rune) rune {
		if unicode.IsUpper(r) {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}, name)
	info, err := os.Lstat(known)
	if err != nil || swapped == name {
		// There is nothing to try, so take what is usual on the system.
		return windows || system.Name == "darwin"
	}
	other, err := os.Lstat(dir + swapped)
	return err == nil && os.SameFile(info, other)
}
