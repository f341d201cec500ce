//go:build linux && (amd64 || arm64)

package sandbox

import (
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
)

// The table judges names, and a change to a file shows under all its names. So a
// file is changed in place only if each of them may be written.

const (
	// maxSearched is how many entries of the project are looked at for a file's other names.
	maxSearched = 500_000
	// searchedFor is how long the result stands for the links that the host has made.
	searchedFor = 5 * time.Second
)

// hardLink answers link(2).
func (s *supervisor) hardLink(c *notify.Call, from *node) error {
	_, isOpenToWrite := openModes(from.fd)
	isUnnamed := from.origin == held || (from.origin == descriptor && from.info.Nlink == 0 && isOpenToWrite)
	if !isUnnamed && (!s.byName(from) || !s.shows(from)) {
		return unix.ENOENT
	}
	to, err := s.resolveArgument(c, c.To, asEntry, false)
	if err != nil {
		return err
	}
	defer to.close()
	if err := s.checkFree(&to); err != nil {
		return err
	}
	switch {
	case to.hasSlash:
		return unix.ENOENT
	case from.is(unix.S_IFDIR):
		return unix.EPERM
	case isUnnamed:
		return s.makeEntry(c, &to, gate.Regular, func(parent int, base string) error {
			if s.isChangedOnHost(&to) {
				s.noteWriter(from.fd, s.idOf(to.path))
			}
			if from.origin == held {
				return linkOrCopy(from, parent, base)
			}
			// The kernel names only what O_TMPFILE has made. A copy of a deleted file would be a read that nobody judged.
			return unix.Linkat(unix.AT_FDCWD, selfLink(from.fd), parent, base, unix.AT_SYMLINK_FOLLOW)
		})
	case from.origin == standIn || s.isChangedOnHost(from) != s.isChangedOnHost(&to) || s.areaOf(from.path) != s.areaOf(to.path):
		return unix.EXDEV
	}
	if err := s.gitAllowsMove(c, from, &to, false); err != nil {
		return err
	}
	if s.holdsGitLogin(from) {
		return unix.EXDEV
	}
	kind := from.kind()
	// Whoever has the new name can write the file. A program that may only read it makes a copy instead.
	if slices.ContainsFunc(s.changeNeeds(from, checker.Write, kind), func(n gate.Need) bool { return s.run.Check(n).Verdict != checker.Allow }) {
		return unix.EXDEV
	}
	if err := s.permit(from.caller, s.readNeeds(from)...); err != nil {
		return err
	}
	if err := s.permitNew(&to, kind); err != nil {
		return err
	}
	if s.isChangedOnHost(from) {
		s.run.Moving(s.idOf(from.path), s.idOf(to.path))
	}
	err = s.atEntry(&to, func(parent int, base string) error {
		source, err := s.reach(from)
		if err != nil {
			return err
		}
		defer unix.Close(source)
		return unix.Linkat(unix.AT_FDCWD, selfLink(source), parent, base, unix.AT_SYMLINK_FOLLOW)
	})
	if err == nil && s.isChangedOnHost(from) {
		from.info.Nlink++
		s.links.add(&from.info, from.path, to.path)
	}
	return err
}

// reachAlone is [supervisor.reach] for a change to a file's bytes or mode. If the
// file has another name that may not be written, this name first gets a copy.
func (s *supervisor) reachAlone(n *node) (int, error) {
	if !s.isChangedOnHost(n) || !n.is(unix.S_IFREG) || n.info.Nlink <= 1 {
		return s.reach(n)
	}
	// The copy could be read.
	if err := s.checkOtherNames(n); err != nil {
		return -1, err
	}
	names := s.links.namesOf(&n.info, s.root, n.path)
	mayWrite := func(name string) bool {
		return s.zoneOf(name) == governed && s.check(checker.Write, s.idOf(name), gate.Regular).Verdict == checker.Allow
	}
	others := slices.DeleteFunc(names, func(name string) bool { return name == n.path || !mayWrite(name) })
	if uint64(len(others))+1 == uint64(n.info.Nlink) { //nolint:unconvert // it is 32 bits on arm64
		return s.reach(n)
	}
	fd := -1
	err := s.atEntry(n, func(parent int, base string) (err error) {
		if !isStill(parent, base, n) {
			return errReplaced
		}
		passing := ".umwelt-" + rand.Text()
		if err := copyTo(parent, passing, n); err != nil {
			return err
		}
		defer unix.Unlinkat(parent, passing, 0) //nolint:errcheck // it is there only after a failure
		if fd, err = unix.Openat(parent, passing, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err != nil {
			return err
		}
		s.run.Moving(s.idOf(n.path), s.idOf(n.path))
		return unix.Renameat(parent, passing, parent, base)
	})
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, err
}

// A linkIndex finds the names of files that have several. It errs by missing one, which only costs a copy.
type linkIndex struct {
	mu sync.Mutex
	// own are names that this run has given, and found those that a search of the project saw.
	own, found map[uint64][]string
	searchedAt time.Time
}

func (x *linkIndex) add(info *unix.Stat_t, names ...string) {
	if info.Nlink <= 1 || kindOf(info.Mode) != gate.Regular {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.own == nil {
		x.own = map[uint64][]string{}
	}
	x.own[info.Ino] = append(x.own[info.Ino], names...)
}

// forget makes the next search a new one, since a folder has moved.
func (x *linkIndex) forget() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.searchedAt = time.Time{}
}

// namesOf returns the paths that a file is known to have now.
func (x *linkIndex) namesOf(info *unix.Stat_t, root, known string) []string {
	x.mu.Lock()
	defer x.mu.Unlock()
	confirmed := func() []string {
		names := slices.Compact(slices.Sorted(slices.Values(slices.Concat(x.own[info.Ino], x.found[info.Ino], []string{known}))))
		return slices.DeleteFunc(names, func(name string) bool { return !isNameOf(name, info) })
	}
	if names := confirmed(); len(names) == int(info.Nlink) || time.Since(x.searchedAt) < searchedFor {
		return names
	}
	x.found = map[uint64][]string{}
	budget := maxSearched
	x.search(root, make([]byte, maxListing), &budget)
	x.searchedAt = time.Now()
	return confirmed()
}

// isNameOf follows no link, or one name could count twice.
func isNameOf(name string, info *unix.Stat_t) bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var now unix.Stat_t
	return unix.Fstat(fd, &now) == nil && inodeOf(&now) == inodeOf(info)
}

// search reads only folders, whose entries carry each file's number.
func (x *linkIndex) search(dir string, buffer []byte, budget *int) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	var folders []string
	for *budget > 0 {
		size, err := unix.Getdents(fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if size <= 0 {
			break
		}
		eachEntry(buffer[:size], func(_ []byte, name string, number uint64, kind byte) {
			*budget--
			if kind == unix.DT_REG {
				x.found[number] = append(x.found[number], childOf(dir, name))
			} else if kind == unix.DT_DIR && name != "." && name != ".." {
				folders = append(folders, childOf(dir, name))
			}
		})
	}
	_ = unix.Close(fd)
	for _, folder := range folders {
		x.search(folder, buffer, budget)
	}
}
