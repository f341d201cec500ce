//go:build linux && (amd64 || arm64)

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/caps"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/inside"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/trace"
)

// statusTimedOut is the status that timeout(1) gives.
const statusTimedOut = 124

// Process is a command running in a sandbox.
type Process struct {
	ended      atomic.Bool
	supervisor *supervisor
	scratch    *scratch
	launcher   *launcher
	tracer     *trace.Tracer
	terminal   *terminal
	listener   net.Listener
	caps       caps.Caps
	borrowed   bool
	inputDone  func()

	// closing keeps Sync away from a stage that is being removed.
	closing sync.Mutex
	closed  bool

	done   chan struct{}
	result Result
	err    error
}

// Start starts a command in a sandbox, or fails without running it. If ctx
// ends, the command is killed, and its changes are kept but not applied.
func Start(ctx context.Context, opts Options) (*Process, error) {
	if len(opts.Argv) == 0 {
		return nil, errors.New("there is no command to run")
	}
	if err := Available(); err != nil {
		return nil, err
	}
	scratch, err := newScratch(opts.Gate.State())
	if err != nil {
		return nil, err
	}
	p := &Process{scratch: scratch, inputDone: func() {}, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Only the thread that attached can trace, and bubblewrap dies with the
		// thread that started it. Never unlocking ends that thread with this goroutine.
		runtime.LockOSThread()
		defer close(p.done)
		if err := p.start(&opts); err != nil {
			p.abort()
			started <- err
			return
		}
		close(started)
		p.result, p.err = p.run(ctx)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Process) start(opts *Options) error {
	b, err := newBox(opts)
	if err != nil {
		return err
	}
	if err := p.setStage(b); err != nil {
		return err
	}
	if opts.Foreground {
		p.terminal = openTerminal()
	}
	stdin, done, err := privateInput(opts.Stdin, filepath.Join(p.scratch.dir, "input"))
	if err != nil {
		return err
	}
	p.inputDone = done
	if p.launcher, err = launch(b, p.scratch.root(), stdin); err != nil {
		return err
	}
	// All that follows, up to the greeting, is done while bubblewrap starts.
	run, err := opts.Begin()
	if err == nil {
		err = b.consult(run)
	}
	if err != nil {
		return err
	}
	spec, limits, err := p.plan(b)
	if err != nil {
		return err
	}
	p.terminal.catch()
	hello, err := p.launcher.receive()
	if err != nil || hello.kind != inside.Hello {
		return errors.Join(err, errors.New("bubblewrap could not make the sandbox, so the command was not run; "+
			"it needs user namespaces, which a container, AppArmor or the setting user.max_user_namespaces may forbid"))
	}
	if p.tracer, err = trace.Attach(hello.pid, p.supervisor, limits); err != nil {
		return fmt.Errorf("cannot trace the sandbox, so the command was not run: %w; leave any debugger, and set kernel.yama.ptrace_scope below 3", err)
	}
	if err := p.launcher.send(spec); err != nil {
		return err
	}
	p.terminal.attend(p.tracer)
	return nil
}

func (p *Process) setStage(b *box) error {
	st, err := stage.New(p.scratch.root(), filepath.Join(p.scratch.dir, "spare"), b)
	if err != nil {
		return err
	}
	p.supervisor = &supervisor{box: b, stage: st, read: map[string]bool{}, scripts: map[int]script{}}
	if p.borrowed = !slices.ContainsFunc(b.writable(), func(dir string) bool { return within(dir, "/usr") }); p.borrowed {
		p.scratch.borrow()
	}
	for _, dir := range slices.Concat([]string{"/proc"}, b.system, b.covered, b.writable(), b.folders(), []string{b.tmp, b.home}) {
		if err := st.Pin(dir); err != nil {
			return err
		}
	}
	// The kernel follows these to the dynamic loader without a system call.
	for _, link := range b.links {
		if _, err := st.Resolve(0, link, false); err != nil {
			return err
		}
	}
	return nil
}

// plan settles all that the first process inside needs to know.
func (p *Process) plan(b *box) (spec *inside.Spec, limits trace.Caps, err error) {
	if p.caps, err = b.caps(); err != nil {
		return nil, limits, err
	}
	limits = trace.Caps{Memory: p.caps.Memory.Count(), FDs: int(p.caps.MaxFDs.Count()), Wall: p.caps.WallTime.Duration(), CPU: p.caps.CPUTime.Duration()}
	st := p.supervisor.stage
	if at, err := st.Resolve(0, b.dir, true); err != nil || !at.Mounted && at.Kind != stage.Folder {
		if err := st.Pin(b.dir); err != nil {
			return nil, limits, err
		}
	}
	spec = &inside.Spec{Dir: b.dir, Argv: b.opts.Argv, Env: b.environment(), Writable: b.writable(), Filter: trace.Filter(limits), MaxFDs: uint64(limits.FDs)}
	if b.proxy != nil {
		spec.ProxyPort = proxyPort
	}
	b.provide(b.opts.Argv[0], maxInterpreters)
	spec.Program, err = p.supervisor.lookPath(b.opts.Argv[0])
	return spec, limits, err
}

// caps are the strictest in any context that the run can reach.
func (b *box) caps() (caps.Caps, error) { return caps.For(b.rules.judge.Table(), b.rules.contexts...) }

// abort undoes a start that failed.
func (p *Process) abort() {
	if p.launcher != nil {
		_ = unix.Close(p.launcher.control) // which ends the process inside
		if p.tracer != nil {
			_ = p.tracer.Signal(os.Kill)
			_, _, _ = p.tracer.Run()
		}
		_ = p.launcher.wait()
	}
	p.inputDone()
	p.terminal.release()
	if p.supervisor != nil {
		_ = p.supervisor.stage.Close()
	}
	_ = p.scratch.discard() // a later run sweeps it
}

// converse reads the rest of what the first process says, until it becomes the command.
func (p *Process) converse() error {
	defer unix.Close(p.launcher.control)
	for {
		m, err := p.launcher.receive()
		switch {
		case err != nil || m.kind == 0:
			return err
		case m.kind == inside.NotBegun:
			errno := unix.Errno(append(p.launcher.rest(), byte(unix.EIO))[0])
			if errno == unix.ENOENT {
				return fmt.Errorf("%s %w: its interpreter is not there", diag.Printable(p.supervisor.opts.Argv[0]), gate.ErrNotStartable)
			}
			return fmt.Errorf("%s %w: %w", diag.Printable(p.supervisor.opts.Argv[0]), gate.ErrNotStartable, errno)
		case m.listener != nil:
			p.listener, err = net.FileListener(m.listener)
			if _ = m.listener.Close(); err != nil {
				return errors.Join(err, p.tracer.Signal(os.Kill))
			}
			go p.supervisor.proxy.Serve(p.listener)
		}
	}
}

func (p *Process) run(ctx context.Context) (Result, error) {
	defer p.terminal.release()
	conversed := make(chan error, 1)
	go func() { conversed <- p.converse() }()
	keep := context.AfterFunc(ctx, func() { _ = p.tracer.Signal(os.Kill) })
	status, exceeded, err := p.tracer.Run()
	keep()
	if err != nil {
		_ = p.launcher.cmd.Process.Kill()
	}
	err = errors.Join(err, <-conversed)
	if p.listener != nil {
		_ = p.listener.Close()
	}
	p.inputDone()
	p.terminal.reclaim()
	p.ended.Store(true)

	result := Result{Status: status.ExitStatus()}
	if status.Signaled() {
		result.Status = 128 + int(status.Signal())
	}
	for _, c := range p.caps.List() {
		if c.Name == exceeded {
			result.Exceeded = c
		}
	}
	if exceeded == p.caps.WallTime.Name {
		result.Status = statusTimedOut
	}

	p.closing.Lock()
	defer p.closing.Unlock()
	p.closed = true
	var lost error
	result.Report, lost = p.supervisor.commit(context.Cause(ctx))
	result.network = p.supervisor.network.Report()
	result.Refused = append(result.Refused, p.supervisor.unreported(result.Status, result.Report)...)
	err = errors.Join(err, p.launcher.wait())
	if p.borrowed {
		p.scratch.giveBack(p.supervisor.stage)
	}
	_ = p.supervisor.stage.Close()
	if lost != nil {
		return result, errors.Join(err, fmt.Errorf("%w; the sandbox's files are in %s", lost, p.scratch.rescue()))
	}
	_ = p.scratch.discard() // a later run sweeps it
	return result, err
}

// TerminalIsFree says that the command has ended, and that nothing which it typed
// is left on the terminal, so that a person can be asked there.
func (p *Process) TerminalIsFree() bool { return p.ended.Load() && p.terminal.reset() }

// Signal sends a signal to the command's first process.
func (p *Process) Signal(sig os.Signal) error { return p.tracer.Signal(sig) }

// Renew brings the sandbox up to date with the table, the task's classes and the
// calls that its run is serving. Call it before such a call, and again after the
// Sync that follows it. After an error nothing has changed.
func (p *Process) Renew() error {
	s := p.supervisor
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.programs
	rules, err := newRules(s.rules.run)
	if err != nil {
		return err
	}
	same := rules.judge == s.rules.judge && rules.view == s.rules.view
	if s.rules = rules; !same {
		s.programs = newPrograms(s.box)
		s.programs.called, s.programs.trusted, s.programs.reached = old.called, old.trusted, old.reached
	}
	clear(s.visible)
	return nil
}

// Sync applies the changes made so far, as [Process.Wait] does at the end, but
// asks nobody. A server's host calls it before and after each request.
func (p *Process) Sync() (Report, error) {
	p.closing.Lock()
	defer p.closing.Unlock()
	if p.closed {
		return Report{}, nil
	}
	return p.supervisor.commit(nil)
}

// Wait waits for the command, kills what it left running, and applies its
// changes. The result is filled in even with an error.
func (p *Process) Wait() (Result, error) {
	<-p.done
	return p.result, p.err
}
