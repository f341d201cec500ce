//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// Python, uv and other tools make a folder, under any name, and write a .gitignore in it that
// ignores it all. That changes nothing for any file of the user's. Only its content tells
// such a .gitignore from others, so it is held until its program has ended.

// maxIgnoreAll is the size in bytes that such a file stays below.
const maxIgnoreAll = 4096

// ignoreAllNeed returns the write of a .gitignore at a path, with the class [checker.IgnoresNewFolder].
// It says whether that is in a folder which this run has made, and the table allows it.
func (s *supervisor) ignoreAllNeed(name string) (write gate.Need, isAllowed bool) {
	if path.Base(name) != ".gitignore" || !s.hasMade(parentOf(name)) {
		return write, false
	}
	write = need(checker.Write, s.idOf(name), gate.Regular)
	write.Class = checker.IgnoresNewFolder
	return write, s.run.Check(write).Verdict == checker.Allow
}

// mayIgnoreAll says that a new file is likely to be one. Any other .gitignore is asked about at once.
func (s *supervisor) mayIgnoreAll(n *node) bool {
	if _, isAllowed := s.ignoreAllNeed(n.path); !isAllowed || n.exists() || len(n.aliases) > 0 || s.check(checker.Write, n.id, gate.Regular).Verdict == checker.Allow {
		return false
	}
	// uv has tagged the folder by then, virtualenv has written its settings, and Python has made the library.
	dir := parentOf(n.path)
	isMark := func(name string) bool { return name == "CACHEDIR.TAG" || name == "pyvenv.cfg" }
	hasPackages := func(version string) bool { return realFolder(path.Join(dir, "lib", version, "site-packages")) != "" }
	return slices.ContainsFunc(namesIn(dir), isMark) || slices.ContainsFunc(namesIn(dir+"/lib"), hasPackages)
}

// saveIgnoreAll gives a held file its name if it is one, and says whether it has been dealt with.
func (s *supervisor) saveIgnoreAll(name string, file *heldFile) bool {
	if path.Base(name) != ".gitignore" {
		return false
	}
	content := make([]byte, maxIgnoreAll)
	size, err := unix.Pread(file.fd, content, 0)
	if err != nil || size == maxIgnoreAll || !ignoresAll(string(content[:size])) {
		return false
	}
	if realFolder(parentOf(name)) == "" {
		return true // the command has deleted the folder again
	}
	write, isAllowed := s.ignoreAllNeed(name)
	if !isAllowed || s.run.Permit(s.run.Context(), write) != nil {
		return false
	}
	// A process may still have the held file open, so what was checked goes into a new one.
	return s.atEntry(&node{path: name, zone: governed}, func(parent int, base string) error {
		var info unix.Stat_t
		if err := unix.Fstat(file.fd, &info); err != nil {
			return err
		}
		fd, err := unix.Openat(parent, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		saved := os.NewFile(uintptr(fd), name)
		_, err = saved.Write(content[:size])
		return errors.Join(err, unix.Fchmod(fd, info.Mode&0o666), saved.Close())
	}) == nil
}

// ignoresAll says that the only pattern in a .gitignore is "*".
func ignoresAll(text string) bool {
	patterns := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return line == "" || line[0] == '#' })
	return slices.Equal(patterns, []string{"*"})
}
