//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	// plainModes leaves out set-uid and set-gid, with which a file would run as the user for anybody.
	plainModes = 0o1777
	// lockWait is how long a change waits for another run's.
	lockWait = 10 * time.Second
)

// A changeLock keeps a rename, in this run or another, from moving a folder
// between the judging of a path and the change to it. Nobody is asked under it.
type changeLock struct {
	mu sync.Mutex
	fd int
}

func (l *changeLock) open(state string) (err error) {
	l.fd, err = unix.Open(path.Join(state, placesFolder, "changing"), unix.O_RDONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	return err
}

// during runs a change under the lock. how is LOCK_EX for a rename, and else LOCK_SH.
func (l *changeLock) during(how int, change func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The other run may have been stopped, so the wait has an end.
	for waited, pause := time.Duration(0), 20*time.Microsecond; unix.Flock(l.fd, how|unix.LOCK_NB) != nil; waited += pause {
		if waited > lockWait {
			return unix.EBUSY
		}
		pause = min(2*pause, time.Millisecond)
		time.Sleep(pause)
	}
	defer unix.Flock(l.fd, unix.LOCK_UN) //nolint:errcheck // it is held
	return change()
}

// isChangedOnHost says that a change to a node is the table's to allow, and is made
// on the host's side. Any other is made inside, where only the private folders are writable.
func (s *supervisor) isChangedOnHost(n *node) bool {
	// A projection may hold a toolchain or a part of the system.
	return n.zone == governed || ((n.zone == lent || n.zone == system) && s.governs(n.path))
}

// changeNeeds is [node.needs] for a change.
func (s *supervisor) changeNeeds(n *node, access checker.Access, kind gate.Kind) []gate.Need {
	needs := n.needs(access, kind)
	if n.id == "" && s.isChangedOnHost(n) {
		needs = append(needs, need(access, s.idOf(n.path), kind))
	}
	return needs
}

// changedID returns the id of a node that is changed on the host.
func (s *supervisor) changedID(n *node) string {
	if n.id == "" {
		return s.idOf(n.path)
	}
	return n.id
}

func (s *supervisor) rootFor(n *node) int {
	if s.isChangedOnHost(n) || s.isHarnessFile(n.path) {
		return s.host
	}
	return s.holder.root
}

// reach returns an O_PATH descriptor through which a node can be changed.
func (s *supervisor) reach(n *node) (int, error) {
	fd, err := openBeneath(s.rootFor(n), n.path, unix.O_PATH)
	if err != nil {
		return -1, errReplaced
	}
	var info unix.Stat_t
	if unix.Fstat(fd, &info) != nil || inodeOf(&info) != inodeOf(&n.info) {
		_ = unix.Close(fd)
		return -1, errReplaced
	}
	return fd, nil
}

// openParent returns the folder in which a node's entry is changed, and the entry's name.
func (s *supervisor) openParent(n *node) (parent int, base string, err error) {
	parent, err = openBeneath(s.rootFor(n), parentOf(n.path), unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ELOOP) {
		err = errReplaced
	}
	return parent, n.path[strings.LastIndexByte(n.path, '/')+1:], err
}

// atEntry runs a change to a node's entry in its folder.
func (s *supervisor) atEntry(n *node, change func(parent int, base string) error) error {
	how := unix.LOCK_SH
	// A socket is bound by its whole path, so no folder on that may become a link meanwhile.
	if n.caller != nil && n.caller.Op == notify.Bind {
		how = unix.LOCK_EX
	}
	act := func() error {
		parent, base, err := s.openParent(n)
		if err != nil {
			return err
		}
		defer unix.Close(parent)
		return change(parent, base)
	}
	if !s.isChangedOnHost(n) {
		return act()
	}
	return s.changing.during(how, act)
}

// withUmaskOf runs create with the caller's umask, on a thread that has its own.
func (s *supervisor) withUmaskOf(c *notify.Call, create func() error) error {
	const maskBits = 16
	known := s.lastUmask.Load()
	// Among several threads, one might be just changing it.
	if known>>maskBits != uint64(c.Thread) || !s.tracer.Load().IsAlone(c.Thread) {
		mask, err := strconv.ParseUint(c.Status().Field("Umask"), 8, maskBits)
		if err != nil {
			return unix.ESRCH
		}
		known = uint64(c.Thread)<<maskBits | mask
		s.lastUmask.Store(known)
	}
	defer unix.Umask(unix.Umask(int(uint16(known))))
	return create()
}

// checkFree fails unless a new entry could stand at a node's path, as far as the command can tell.
func (s *supervisor) checkFree(n *node) error {
	if s.shows(n) {
		return unix.EEXIST
	}
	switch {
	case n.exists() && !s.showsFolder(parentOf(n.path)):
		return unix.ENOENT
	case n.zone == private && s.liesBesideWorld(n.path):
		// The command takes it for the host's own folder, and what it wrote there would be lost.
		return s.refuse(checker.Write, n.path, "it lies outside the world")
	case n.zone != private && !n.forHarness && !s.isChangedOnHost(n):
		return unix.EROFS
	}
	return nil
}

// liesBesideWorld says that a path is in a private folder that is only there to hold the world's root.
func (s *supervisor) liesBesideWorld(name string) bool {
	dir := parentOf(name)
	return worldpath.Within(s.root, dir) && dir != s.regionOf(name).path
}

// permitNew asks for a new entry at a path at which the command sees none.
func (s *supervisor) permitNew(n *node, kind gate.Kind) error {
	if n.exists() && n.origin != standIn {
		// Something hidden is there. If the table would let it be written, that is a new file's due.
		if d := s.check(checker.Write, s.idOf(n.path), n.kind()); d.Verdict != checker.Allow {
			s.run.Refuse(checker.Write, d)
			return unix.EACCES
		}
		return s.refuse(checker.Write, s.idOf(n.path), "the name is taken by something that cannot be shown")
	}
	return s.permit(n.caller, s.changeNeeds(n, checker.Write, kind)...)
}

// makeEntry judges a new entry, and has create make it.
func (s *supervisor) makeEntry(c *notify.Call, n *node, kind gate.Kind, create func(parent int, base string) error) error {
	if err := s.gitAllowsChange(c, n); err != nil {
		return err
	}
	if err := s.permitNew(n, kind); err != nil {
		return err
	}
	var made unix.Statx_t
	err := s.atEntry(n, func(parent int, base string) error {
		err := s.withUmaskOf(c, func() error { return create(parent, base) })
		if err == nil && s.isChangedOnHost(n) {
			made = identityOf(parent, base)
		}
		return err
	})
	if err == nil && made.Ino != 0 {
		s.noteMade(n, &made)
	}
	return err
}

// make answers mkdir(2), mknod(2) and symlink(2).
func (s *supervisor) make(c *notify.Call, n *node) error {
	if err := s.checkFree(n); err != nil {
		return err
	}
	mode := uint32(c.Args[0])
	switch kind := mode & unix.S_IFMT; {
	case c.Op == notify.MakeFolder:
		return s.makeEntry(c, n, gate.Folder, func(parent int, base string) error { return unix.Mkdirat(parent, base, mode) })
	case n.hasSlash:
		return unix.ENOENT
	case c.Op == notify.MakeLink:
		target, err := c.Text(c.Args[0])
		if err != nil {
			return err
		}
		return s.makeEntry(c, n, gate.Link, func(parent int, base string) error { return unix.Symlinkat(target, parent, base) })
	case kind == unix.S_IFCHR || kind == unix.S_IFBLK:
		return unix.EPERM
	}
	return s.makeEntry(c, n, gate.Regular, func(parent int, base string) error {
		return unix.Mknodat(parent, base, mode&(unix.S_IFMT|plainModes), 0)
	})
}
