//go:build linux && (amd64 || arm64)

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/gitview"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/trace"
)

// maxTries is how often a call starts again because its file was replaced meanwhile.
const maxTries = 16

// errReplaced says that what a call was judged on is no longer what is there.
var errReplaced = errors.New("the file was replaced")

// A supervisor does the work of a command's system calls, as far as the gate allows.
//
// It judges a path that is free of links, and then acts on that path in a way
// that follows no link. So it does not matter what the command changes meanwhile,
// in its memory or on the disk.
type supervisor struct {
	*box
	place    *place
	holder   *holder
	listener *notify.Listener
	tracer   atomic.Pointer[trace.Tracer]
	// lastUmask holds a thread's id above its umask, if that is known to be unchanged.
	lastUmask atomic.Uint64
	// main is the command's first process.
	main int
	// host is the host's root folder, through which the world's files are changed.
	host int
	git  *gitview.View
	// ctx ends with the last process, and so ends the questions that still wait.
	ctx    context.Context
	cancel context.CancelFunc

	// opening is done once a harness's hook has something to connect to.
	opening sync.WaitGroup

	changing      changeLock
	peers         peers
	links         linkIndex
	secrets       linkedSecrets
	cleaned       cleanedFiles
	free          freeFiles
	memory        memoryMap
	listed        listedFolder
	systemFolders systemFolders
	// parent is the folder that was last found for a new entry.
	parent atomic.Pointer[shownFolder]

	mu sync.Mutex
	// made holds the world's files that this run has created, with their times of
	// birth, since the number of one that the host removes is given to another.
	made map[inode]int64
	// writers holds those that it has opened for writing.
	writers writers
	// held holds, by path, the files that wait under a temporary name to be renamed.
	held map[string]*heldFile
	// loading holds what each thread is about to start, and mainPrograms counts what main has.
	loading      map[int]loading
	mainPrograms int
	lastDir      string
	// roles holds that of each process in a harness's sandbox that has loaded a program.
	roles map[int]Role
	// hints are what was missing on purpose. They are reported if the command fails.
	hints []gate.Refused
	// reported is how many of the run's refusals have been in a report.
	reported int
	// failed is why the supervisor has killed the command, if it has.
	failed error
}

func newSupervisor(b *box) *supervisor {
	s := &supervisor{box: b, host: -1, made: map[inode]int64{}, held: map[string]*heldFile{}, loading: map[int]loading{}, roles: map[int]Role{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.changing.fd = -1
	s.git = s.newGitView()
	return s
}

func (s *supervisor) openHost() (err error) {
	if s.host, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	return s.changing.open(s.state)
}

// release gives up all that the run has taken, however far it came.
func (s *supervisor) release() {
	s.cancel()
	s.leavePeers()
	if s.listener != nil {
		s.listener.Close()
	}
	if s.network != nil {
		_ = s.network.Close() // it only drops connections
	}
	if s.holder != nil {
		s.holder.close()
	}
	s.memory.close()
	s.cleaned.close()
	s.listed.set(0, "")
	_, _ = unix.Close(s.host), unix.Close(s.changing.fd)
	if s.place != nil {
		s.place.close()
	}
}

// Supervises says whether a system call waits for this supervisor.
func (s *supervisor) Supervises(number uint32) bool { return s.listener.Supervises(number) }

// Born is told of each new thread or process, before it runs.
func (s *supervisor) Born(thread int) { s.listener.Born(thread) }

// forgetThread is called when a process has ended, since another may get its id.
func (s *supervisor) forgetThread(pid int) {
	s.memory.forget(pid)
	s.git.Ended(pid)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.roles, pid)
}

// answer carries out one call.
func (s *supervisor) answer(c *notify.Call) (reply notify.Reply) {
	defer func() {
		// A fault here must neither let the call through nor lose the log.
		if fault := recover(); fault != nil {
			s.abort(fmt.Errorf("the supervisor failed, so the command was killed; please report this: %v\n%s", fault, debug.Stack()))
			reply = notify.Fail(unix.EIO)
		}
	}()
	for range maxTries {
		reply, err := s.carryOut(c)
		if err == nil {
			return reply
		} else if !errors.Is(err, errReplaced) {
			return notify.Fail(err)
		}
	}
	return notify.Fail(unix.EBUSY)
}

func (s *supervisor) carryOut(c *notify.Call) (notify.Reply, error) {
	switch c.Op {
	case notify.Connect, notify.Bind, notify.Listen:
		return s.socketCall(c)
	case notify.SetUmask:
		s.lastUmask.Store(0)
		return notify.Continue(), nil
	case notify.List:
		return s.list(c)
	case notify.Open:
		if s.leavesToKernel(c) {
			return notify.Continue(), nil
		}
	}
	n, err := s.resolveCall(c)
	if err != nil {
		return notify.Reply{}, err
	}
	defer n.close()
	if err := s.standInForHidden(c, &n); err != nil {
		return notify.Reply{}, err
	}
	switch c.Op {
	case notify.Open:
		return s.open(c, &n)
	case notify.Exec:
		return notify.Continue(), s.exec(c, &n)
	case notify.Stat, notify.Statx, notify.Access, notify.Look, notify.Chdir, notify.ReadLink, notify.GetXattr:
		return s.look(c, &n)
	case notify.MakeFolder, notify.MakeNode, notify.MakeLink:
		err = s.make(c, &n)
	case notify.Remove:
		err = s.remove(c, &n)
	case notify.Rename:
		err = s.rename(c, &n)
		s.parent.Store(nil)
		if n.is(unix.S_IFDIR) {
			s.listed.set(0, "") // its path may have changed
		}
	case notify.HardLink:
		err = s.hardLink(c, &n)
	default:
		err = s.setAttribute(c, &n)
	}
	return notify.Return(0), err
}

// permit puts needs to the gate, which counts, asks and logs. A refusal is EACCES.
func (s *supervisor) permit(c *notify.Call, needs ...gate.Need) error {
	if s.run.Permit(s.during(c), needs...) != nil {
		return unix.EACCES
	}
	return nil
}

// during returns the context of the questions about a call, which may be nil.
func (s *supervisor) during(c *notify.Call) context.Context {
	if c == nil {
		return s.ctx
	}
	return c.Context()
}

// abort kills the command for a reason that its result will give.
func (s *supervisor) abort(cause error) {
	s.mu.Lock()
	if s.failed == nil {
		s.failed = cause
	}
	s.mu.Unlock()
	if tracer := s.tracer.Load(); tracer != nil {
		tracer.Kill()
	}
}

func (s *supervisor) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

func (s *supervisor) lastFolder() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastDir
}
