//go:build linux && (amd64 || arm64)

package sandbox

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A search lists a folder and then opens each file in it. This file makes that cheap.

const (
	// freeFor is how long a file is taken to be free to read without asking the table again.
	freeFor = time.Second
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

// isFree says that the plain file at a path of the world may be read with nothing
// to count, log or ask. Unless mayAsk is set, only what is remembered counts.
func (s *supervisor) isFree(name string, mayAsk bool) bool {
	view, err := s.run.View()
	if err != nil {
		return false
	}
	f, judge := &s.free, view.Judge()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.view != view || f.judge != judge || len(f.paths) >= maxFree || time.Since(f.since) > freeFor {
		f.view, f.judge, f.since, f.paths = view, judge, time.Now(), map[string]struct{}{}
	}
	if _, known := f.paths[name]; known || !mayAsk {
		return known
	}
	if !view.ReadsFreely(s.idOf(name)) {
		return false
	}
	f.paths[name] = struct{}{}
	return true
}

// leavesToKernel says that an open(2) may go ahead by itself, which spares handing a descriptor over.
//
// That is safe only if the kernel cannot find another file than was judged. So the
// path must be one name, in a folder that is open already, and must not be followed
// if it is a link. And nobody must be able to change that name or that descriptor
// meanwhile: the caller has one thread, and the name is in memory that is its alone.
func (s *supervisor) leavesToKernel(c *notify.Call) bool {
	const harmless = unix.O_NOFOLLOW | unix.O_DIRECTORY | unix.O_CLOEXEC | unix.O_NOCTTY | unix.O_NONBLOCK | unix.O_LARGEFILE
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
		dir, err = s.folderOf(c, c.Path.Dir)
	}
	name := childOf(dir, base)
	if err != nil || s.zoneOf(name) != governed || s.git.Concerns(name) {
		return false
	}
	if c.Flags&unix.O_DIRECTORY != 0 {
		return s.run.Sees(s.idOf(name), gate.Folder)
	}
	// A listing has just shown it as a plain file, so it is no pipe of the host's.
	return s.isFree(name, false)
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

// memoryMap asks the kernel about the memory of the process that was last asked about.
type memoryMap struct {
	mu sync.Mutex
	// file is the open /proc/PID/maps, if pid is set. It speaks of the program that was loaded then.
	pid, file int
}

// forget is for a process that has loaded another program, and with zero for any.
func (m *memoryMap) forget(pid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pid != 0 && (m.pid == pid || pid == 0) {
		_, m.pid = unix.Close(m.file), 0
	}
}

// isPrivate says that some bytes lie in one page that belongs to no file and no
// other process. Before Linux 6.11 that cannot be asked, and the answer is no.
func (m *memoryMap) isPrivate(pid int, address uint64, size int) bool {
	const (
		procmapQuery = 0xc0686611
		shared       = 0x8 // PROCMAP_QUERY_VMA_SHARED
		page         = 4096
	)
	// The kernel may blank a page that was offered back to it, which would cut a longer name short.
	if address/page != (address+uint64(size)-1)/page {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pid != pid {
		fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/maps", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return false
		}
		if m.pid != 0 {
			_ = unix.Close(m.file)
		}
		m.pid, m.file = pid, fd
	}
	// This is struct procmap_query.
	query := struct {
		size, queryFlags, address, start, end, flags, pageSize, offset, inode uint64
		major, minor                                                          uint32
		_                                                                     [3]uint64
	}{address: address}
	query.size = uint64(unsafe.Sizeof(query))
	_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(m.file), procmapQuery, uintptr(unsafe.Pointer(&query)))
	return errno == 0 && query.flags&shared == 0 && query.inode == 0 && query.major == 0 && query.minor == 0
}
