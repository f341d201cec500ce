//go:build linux && (amd64 || arm64)

package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
)

// To save a file, many programs write a temporary one beside it and rename that.
// A pattern such as src/**/*.py does not allow the temporary name. So a file with
// such a name is held: it is in no folder on the disk until it gets a name that is allowed.

const (
	// maxHeld is how many files may be held at once. Each takes a descriptor.
	maxHeld = 512
	// refusedFolder, in the state folder, keeps those that were never renamed.
	refusedFolder = "refused"
)

// temporaryNames matches the names that say that they are temporary, and
// madeUpNames those that mkstemp(3) and its kin make, which are created with O_EXCL.
var (
	temporaryNames = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(^|[^a-z])te?mp($|[^a-z])|^\.?tmp|~$|^\.?#|\.(new|bak|old|orig|part|partial|sw[a-px]|[0-9]+)$|^[0-9]+$`)
	})
	madeUpNames = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Za-z0-9_-]{6,}$|^\.`) })
	// lockNames matches those of files that are there to keep others out, which a held one would not.
	lockNames = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(lock(file)?|[._-]lck|\.pid)$|^\.(#|~?lock\b)`) })
)

type heldFile struct {
	fd int
	// thread made it.
	thread int
	// why is the table's decision on its name.
	why checker.Decision
}

// heldAt returns a new descriptor for the file that is held at a path.
func (s *supervisor) heldAt(name string) (int, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	file := s.held[name]
	if file == nil {
		return -1, false
	}
	fd, err := unix.FcntlInt(uintptr(file.fd), unix.F_DUPFD_CLOEXEC, 0)
	return fd, err == nil
}

func (s *supervisor) dropHeld(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if file := s.held[name]; file != nil {
		_ = unix.Close(file.fd)
		delete(s.held, name)
	}
}

// shouldHold says that a free name is not allowed, but may be on the way to one that is.
func (s *supervisor) shouldHold(n *node, isExclusive bool) bool {
	if n.zone != governed || n.exists() {
		return false
	}
	base := path.Base(n.path)
	isAllowed := func(id string) bool { return s.check(checker.Write, id, gate.Regular).Verdict == checker.Allow }
	saysSo := temporaryNames().MatchString(base)
	looksTemporary := saysSo || (isExclusive && madeUpNames().MatchString(base))
	if !looksTemporary || isAllowed(n.id) || lockNames().MatchString(base) {
		return false
	}
	// Where a made-up name would be allowed, this one is meant, as when cp makes a .gitignore.
	isMeant := !saysSo && isAllowed(path.Join(path.Dir(n.id), anyProgram))
	return !isMeant && s.mayWriteIn(path.Dir(n.id))
}

// hold takes over a descriptor as the file at a node's path.
func (s *supervisor) hold(n *node, fd, thread int, isExclusive bool) error {
	file := &heldFile{fd: fd, thread: thread, why: s.check(checker.Write, n.id, gate.Regular)}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch old := s.held[n.path]; {
	case len(s.held) >= maxHeld:
		_ = unix.Close(fd)
		return unix.EDQUOT
	case old != nil && isExclusive:
		_ = unix.Close(fd)
		return errReplaced
	case old != nil:
		_ = unix.Close(old.fd)
	}
	s.held[n.path] = file
	return nil
}

// unnamedBeside makes a file with no name, if it can on the disk of a node, so that to name it takes no copy.
func (s *supervisor) unnamedBeside(n *node, mode uint32) (int, error) {
	const flags = unix.O_TMPFILE | unix.O_RDWR | unix.O_CLOEXEC
	parent, _, err := s.openParent(n)
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	fd, err := unix.Openat(parent, ".", flags, mode)
	if !errors.Is(err, unix.EOPNOTSUPP) {
		return fd, err
	}
	name := rand.Text()
	defer unix.Unlinkat(s.place.fd(), name, 0) //nolint:errcheck // it goes with the place
	return unix.Openat(s.place.fd(), name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
}

func (s *supervisor) createHeld(c *notify.Call, n *node, o opening, mode uint32) (opened int, err error) {
	var fd int
	if err := s.withUmaskOf(c, func() (err error) { fd, err = s.unnamedBeside(n, mode); return err }); err != nil {
		return -1, err
	}
	// A new file is open as asked, even if its mode would not allow that again.
	if opened, err = o.again(fd); errors.Is(err, unix.EACCES) {
		opened, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	if err := s.hold(n, fd, c.Thread, true); err != nil {
		_ = unix.Close(opened)
		return -1, err
	}
	return opened, nil
}

// renameHeld renames from or to a name that is held.
func (s *supervisor) renameHeld(from, to *node, flags uint) error {
	switch {
	case from.origin != held:
		return s.setAside(from, to)
	case to.origin == held || s.shouldHold(to, false):
		fd, _ := s.heldAt(from.path)
		s.dropHeld(from.path)
		return s.hold(to, fd, 0, false)
	}
	var err error
	if s.shows(to) {
		if err = s.permit(from.caller, s.changeNeeds(to, checker.Write, to.kind())...); err == nil {
			err = s.keep(to)
		}
	} else {
		err = s.permitNew(to, gate.Regular)
	}
	if err == nil {
		err = s.giveName(from, to, flags)
	}
	if err == nil {
		s.dropHeld(from.path)
	}
	return err
}

// giveName puts a file that has no name at a path, in one step.
func (s *supervisor) giveName(file, to *node, flags uint) error {
	var named unix.Statx_t
	err := s.atEntry(to, func(parent int, base string) error {
		if !isStill(parent, base, to) {
			return errReplaced
		}
		// Only rename(2) can replace, so the file has a name of umwelt's for a moment.
		passing := ".umwelt-" + rand.Text()
		if err := linkOrCopy(file, parent, passing); err != nil {
			return err
		}
		defer unix.Unlinkat(parent, passing, 0) //nolint:errcheck // it is there only after a failure
		if s.git.Concerns(to.path) {
			if err := s.git.Replace(childOf(parentOf(to.path), passing), to.path); err != nil {
				return err
			}
		}
		named = identityOf(parent, passing)
		return unix.Renameat2(parent, passing, parent, base, flags)
	})
	if err != nil {
		return err
	}
	s.noteWriter(file.fd, s.idOf(to.path))
	if to.exists() {
		s.forget(&to.info)
	} else {
		s.noteMade(to, &named)
	}
	return nil
}

func linkOrCopy(file *node, parent int, name string) error {
	if unix.Linkat(unix.AT_FDCWD, selfLink(file.fd), parent, name, unix.AT_SYMLINK_FOLLOW) == nil {
		return nil
	}
	return copyTo(parent, name, file)
}

// copyTo makes a copy of a file, with its mode, owner and times.
func copyTo(parent int, name string, file *node) error {
	fd, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err = copyWhole(fd, file); err != nil {
		_ = unix.Unlinkat(parent, name, 0)
	}
	return err
}

func copyWhole(to int, file *node) error {
	if err := copyContents(to, file.fd); err != nil {
		return err
	}
	_ = unix.Fchown(to, int(file.info.Uid), int(file.info.Gid)) // only root can give a file away
	return errors.Join(unix.Fchmod(to, file.info.Mode&plainModes), unix.UtimesNano(selfLink(to), []unix.Timespec{file.info.Atim, file.info.Mtim}))
}

func copyContents(to, from int) error {
	source, err := os.Open(selfLink(from))
	if err != nil {
		return err
	}
	defer source.Close()
	fd, err := unix.FcntlInt(uintptr(to), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	target := os.NewFile(uintptr(fd), "copy")
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// setAside renames a file of the world to a name that is held, as an editor does before it writes the new one.
func (s *supervisor) setAside(from, to *node) error {
	if !from.is(unix.S_IFREG) {
		return unix.EACCES
	}
	if err := s.permit(from.caller, append(s.removalNeeds(from), s.readNeeds(from)...)...); err != nil {
		return err
	}
	if err := s.keep(from); err != nil {
		return err
	}
	// A file that has lost its last name can never get another, so a copy is held.
	fd, err := s.unnamedBeside(to, 0o600)
	if err != nil {
		return err
	}
	if err := copyWhole(fd, from); err != nil {
		_ = unix.Close(fd)
		return err
	}
	if err := s.hold(to, fd, 0, false); err != nil {
		return err
	}
	err = s.atEntry(from, func(parent int, base string) error {
		if !isStill(parent, base, from) {
			return errReplaced
		}
		return unix.Unlinkat(parent, base, 0)
	})
	if err != nil {
		s.dropHeld(to.path)
	}
	return err
}

// keepLeftovers moves the held files that nobody will rename into the state folder,
// as refused writes. It returns the folder, if there were any.
func (s *supervisor) keepLeftovers() (kept string) {
	var living []int
	if tracer := s.tracer.Load(); tracer != nil {
		living = tracer.Threads()
	}
	s.mu.Lock()
	left := maps.Clone(s.held)
	maps.DeleteFunc(left, func(_ string, file *heldFile) bool {
		return slices.Contains(living, file.thread) || (file.thread == 0 && len(living) > 0)
	})
	maps.DeleteFunc(s.held, func(name string, _ *heldFile) bool { return left[name] != nil })
	s.mu.Unlock()

	for _, name := range slices.Sorted(maps.Keys(left)) {
		if s.saveIgnoreAll(name, left[name]) {
			_ = unix.Close(left[name].fd)
			continue
		}
		if kept == "" {
			kept = path.Join(s.state, refusedFolder, time.Now().Format("20060102-150405-")+strings.ToLower(rand.Text()[:6]))
		}
		why := left[name].why
		if path.Base(name) != ".gitignore" {
			why.Reason += "; it was taken for a temporary file, but was never renamed"
		}
		s.run.Refuse(checker.Write, why)
		if err := keepAt(path.Join(kept, s.idOf(name)), left[name].fd); err != nil {
			s.abort(fmt.Errorf("cannot keep the refused write to %s: %w", name, err))
		}
	}
	return kept
}

func keepAt(name string, fd int) error {
	var file node
	if err := errors.Join(file.adopt(fd, held), os.MkdirAll(path.Dir(name), 0o700)); err != nil {
		return err
	}
	defer file.close()
	return linkOrCopy(&file, unix.AT_FDCWD, name)
}
