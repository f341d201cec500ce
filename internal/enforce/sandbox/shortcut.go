//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// This file makes the commonest calls cheap, as when a search lists a folder and then opens each file in it.

const (
	// freeFor is how long a file is taken to be free to read without asking the table again.
	freeFor = time.Second
	// parentFor is how long a folder in which a file was made is taken to be there still.
	parentFor = 10 * time.Millisecond
	// harmless are the flags of an open(2) that only reads.
	harmless = unix.O_NOFOLLOW | unix.O_DIRECTORY | unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK | unix.O_LARGEFILE
	// maxFree bounds the memory for that.
	maxFree = 50_000
)

// freeFiles remembers the files that may simply be read, and were plain files when last seen.
type freeFiles struct {
	mu    sync.Mutex
	view  *gate.View
	judge *toolcall.Judge
	since time.Time
	paths map[string]struct{}
}

func (s *supervisor) isFree(name string, mayAsk bool) bool {
	view, err := s.run.View()
	if err != nil {
		return false
	}
	f := &s.free
	f.mu.Lock()
	defer f.mu.Unlock()
	f.renew(view)
	if _, known := f.paths[name]; known || !mayAsk {
		return known
	}
	if !view.ReadsFreely(s.idOf(name)) {
		return false
	}
	f.paths[name] = struct{}{}
	return true
}

// renew forgets what may have stopped being true. It needs the lock.
func (f *freeFiles) renew(view *gate.View) {
	if judge := view.Judge(); f.view != view || f.judge != judge || len(f.paths) >= maxFree || time.Since(f.since) > freeFor {
		f.view, f.judge, f.since, f.paths = view, judge, time.Now(), map[string]struct{}{}
	}
}

// freeIn returns a quicker [supervisor.isFree] for the files in a folder of the project, or nil.
func (s *supervisor) freeIn(dir string) func(name string) bool {
	view, err := s.run.View()
	// A file may be a region of its own.
	holdsRegion := slices.ContainsFunc(s.regions, func(r region) bool { return parentOf(r.path) == dir })
	if err != nil || !worldpath.Within(dir, s.root) || s.zoneOf(dir) != governed || holdsRegion || s.opts.Harness != nil {
		return nil
	}
	judge := view.Judge()
	reads := view.FreeReads(cmp.Or(dir[len(s.root):], "/"))
	if reads == nil {
		return nil
	}
	f := &s.free
	f.mu.Lock()
	defer f.mu.Unlock()
	f.renew(view)
	return func(name string) bool {
		if !reads(name[len(s.root):]) {
			return false
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		// An answer of a table that has been replaced meanwhile is not kept.
		if f.view == view && f.judge == judge {
			f.paths[name] = struct{}{}
		}
		return true
	}
}

// leavesToKernel says that an open(2) may go ahead by itself, which spares handing a descriptor over.
//
// That is safe only if the kernel cannot find another file than was judged. So the
// path must be one name, in a folder that is open already, and must not be followed
// if it is a link. And nobody must be able to change that name or that descriptor
// meanwhile: the caller has one thread, and the name is in memory that is its alone.
func (s *supervisor) leavesToKernel(c *notify.Call) bool {
	onlyReads := c.Flags&^harmless == 0 && c.Flags&unix.O_NOFOLLOW != 0
	if !onlyReads || c.Path.Dir == unix.AT_FDCWD || !s.tracer.Load().IsAlone(c.Thread) {
		return false
	}
	base, err := c.Text(c.Path.Address)
	if err != nil || base == "" || base[0] == '.' || strings.IndexByte(base, '/') >= 0 || !s.memory.isPrivate(c.Thread, c.Path.Address, len(base)+1) {
		return false
	}
	dir, isKnown := s.listed.pathOf(c, c.Path.Dir)
	if !isKnown {
		// A search has come back up from a folder, and goes on with the files beside that.
		fd, err := c.Descriptor(c.Path.Dir)
		if err != nil {
			return false
		}
		dir = pathOf(fd)
		if dir == "" {
			_ = unix.Close(fd)
		}
		s.listed.set(fd, dir)
	}
	name := childOf(dir, base)
	if !strings.HasPrefix(dir, "/") || s.zoneOf(name) != governed || s.git.Concerns(name) {
		return false
	}
	if c.Flags&unix.O_DIRECTORY != 0 {
		return s.run.Sees(s.idOf(name), gate.Folder)
	}
	return s.isFree(name, false) && s.listed.holdsLoneFile(dir, base)
}

// leavesFolderToKernel says that the kernel may open a folder that is shown. Should
// it find another, each use of the descriptor is still judged by its path.
func (s *supervisor) leavesFolderToKernel(n *node, o opening) bool {
	isPlain := o.flags&^harmless == 0 && o.has(unix.O_DIRECTORY) && n.origin == onDisk && n.is(unix.S_IFDIR)
	// Whoever has a folder of a harness's open is taken for the harness. Root's
	// supervisor can open a folder that is closed to the command.
	return isPlain && s.opts.Harness == nil && n.info.Mode&0o005 == 0o005 && s.shows(n)
}

// leavesSystemFileToKernel says that the kernel may open a library or a header that was judged.
// It will find the same file, since nobody can change either the text of the path or where it leads.
func (s *supervisor) leavesSystemFileToKernel(c *notify.Call, n *node, o opening) bool {
	// A file that can be run may be one that must not be copied.
	isPlain := o.flags&^harmless == 0 && n.origin == onDisk && n.is(unix.S_IFREG) && n.info.Mode&0o115 == 0o004
	return isPlain && n.fixedLength > 0 && s.shows(n) &&
		s.tracer.Load().IsAlone(c.Thread) && s.memory.isPrivate(c.Thread, c.Path.Address, n.fixedLength+1)
}

// isFixed says that no command can change what stands at a node's path. A toolchain's link
// further down may lie in a private folder, which the conversation's other commands have too.
func (s *supervisor) isFixed(n *node) bool {
	return n.zone == system && !s.governs(n.path) && parentOf(s.regionOf(n.path).path) == "/"
}

// systemFolders remembers paths of the system's that are folders. A compiler asks
// of each folder above each header whether it is a link.
type systemFolders struct {
	mu sync.Mutex
	// seen holds when each was last looked at.
	seen map[string]time.Time
}

func (f *systemFolders) note(n *node) {
	if n.fixedLength == 0 || !n.is(unix.S_IFDIR) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.seen == nil {
		f.seen = map[string]time.Time{}
	}
	f.seen[n.path] = time.Now()
}

func (f *systemFolders) has(text string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	at, isKnown := f.seen[text]
	return isKnown && time.Since(at) < freeFor
}

// A shownFolder is one that was there for the command a moment ago.
type shownFolder struct {
	path string
	at   time.Time
}

// showsParent says whether the folder of a path is there for the command. It may be
// a moment late in seeing the host remove one, and the change then fails by itself.
func (s *supervisor) showsParent(name string) bool {
	dir := parentOf(name)
	if last := s.parent.Load(); last != nil && last.path == dir && time.Since(last.at) < parentFor {
		return true
	}
	isShown := s.showsFolder(dir)
	if isShown {
		s.parent.Store(&shownFolder{dir, time.Now()})
	}
	return isShown
}

// listedFolder keeps the folder that was last listed open, since to compare a
// descriptor with it is far quicker than to ask for a descriptor's path. What it
// says is used only for names that the listing has just shown.
type listedFolder struct {
	mu sync.Mutex
	// fd is set if path is.
	fd   int
	path string
}

// set takes over a descriptor. With an empty path it only lets go of the last,
// which must happen soon, as a lock on the folder lasts as long.
func (l *listedFolder) set(fd int, path string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.path != "" {
		_ = unix.Close(l.fd)
	}
	l.fd, l.path = fd, path
}

func (l *listedFolder) pathOf(c *notify.Call, fd int) (string, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.path, l.path != "" && c.HasOpen(fd, l.fd)
}

// holdsLoneFile says that a name in the folder is that of a plain file with no other.
// A pipe of the host's would be a way out, and another name may be a hidden one.
func (l *listedFolder) holdsLoneFile(dir, base string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	var info unix.Stat_t
	isThere := l.path == dir && unix.Fstatat(l.fd, base, &info, unix.AT_SYMLINK_NOFOLLOW) == nil
	return isThere && info.Mode&unix.S_IFMT == unix.S_IFREG && info.Nlink == 1
}

// walksOnlyWithGit says that a command is one of git's that look at every tracked
// file, and starts nothing else but filters. Its lstat(2) is then left to the kernel,
// as most of its time goes there. That shows git the size and times of a hidden
// file, and never the bytes.
func (b *box) walksOnlyWithGit() (walks bool) {
	for _, run := range withPrograms(b, func(p *programs) []shell.Run { return p.runs(b.opts.Argv, false) }) {
		switch operands := run.Command.Operands; {
		case run.ID == "git" && len(operands) > 0 && slices.Contains([]string{"status", "diff", "add", "log"}, operands[0]):
			walks = true
		case !run.Free && !slices.Contains([]string{"cd", "echo", "head", "tail", "wc", "sort", "grep", "cat"}, run.ID):
			return false
		}
	}
	return walks
}
