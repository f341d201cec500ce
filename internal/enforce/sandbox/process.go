//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/caps"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/inside"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/network"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/trace"
)

const (
	// statusTimedOut is the status that timeout(1) gives.
	statusTimedOut = 124
	// busyEvery is how often a command that runs long says that its conversation is not idle.
	busyEvery = 10 * time.Second
)

// Process is a command running in a sandbox.
type Process struct {
	*supervisor
	bwrap    string
	streams  *streams
	terminal *terminal
	limits   caps.Caps

	// ended gets the result when the command's first process has ended, and done is
	// closed when the last has.
	ended, done chan struct{}
	result      Result
	err         error
	lingers     bool
}

// Start starts a command in a sandbox, or fails without running it. If ctx
// ends, the command is killed.
func Start(ctx context.Context, opts Options) (*Process, error) {
	if len(opts.Argv) == 0 {
		return nil, errors.New("there is no command to run")
	}
	l, err := newLayout(&opts)
	if err != nil {
		return nil, err
	}
	p := &Process{supervisor: newSupervisor(&box{layout: l, opts: &opts}), ended: make(chan struct{}), done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Only the thread that attached can trace. Never unlocking ends that thread,
		// and so every process, with this goroutine.
		runtime.LockOSThread()
		defer close(p.done)
		if err := p.start(ctx); err != nil {
			p.release()
			p.terminal.release()
			started <- err
			return
		}
		close(started)
		p.follow(ctx)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Process) start(ctx context.Context) (err error) {
	g, conversation := p.opts.Gate, ""
	if p.opts.Shared {
		conversation = g.Conversation()
	}
	if p.place, err = openPlace(p.state, conversation, p.root, g.Who("").Principal); err != nil {
		return err
	}
	if p.opts.Foreground {
		p.terminal = openTerminal(p.opts.Shared)
	}
	if p.bwrap, err = findBubblewrap(p.layout); err != nil {
		return err
	}
	// The sandbox is made while the call is judged. Seldom does that call for other mounts.
	begin := sync.OnceValues(p.opts.Begin)
	go begin() //nolint:errcheck // the call below has the result
	if err = p.findLent(p.opts); err == nil {
		err = p.raise()
	}
	run, refusal := begin()
	if err = cmp.Or(refusal, err); err == nil {
		err = p.consult(run, p.mayHaveGained)
	}
	if err == nil && p.widen(run, p.view()) {
		err = p.raise()
	}
	if err == nil {
		err = p.meetPeers()
	}
	if err != nil {
		return err
	}
	if p.tmp != "/tmp" {
		run.Created(p.idOf(p.tmp))
	}
	var servers egress.Detour
	if p.opts.Harness != nil {
		servers = p.opts.Harness.Servers
	}
	p.network, err = network.Open(ctx, network.Options{Run: run, Harness: servers, Place: p.place.dir, Sockets: func(domain, kind, protocol int) (*os.File, error) {
		return p.holder.socket(domain, kind, protocol)
	}})
	if err != nil {
		return err
	}
	if p.limits, err = p.caps(); err != nil {
		return err
	}
	spec := &inside.Spec{Dir: p.dir, Argv: p.opts.Argv, Env: p.environment(), Umask: ownUmask()}
	// The variables that it got are logged meanwhile, and not while its caller waits for the end.
	go run.Flush() //nolint:errcheck // a failure stays, and refuses all that follows
	p.readyPrograms()
	spec.Filter = notify.Filter(notify.Options{CountsMemory: p.limits.Memory.Set(), LeavesLstat: p.walksOnlyWithGit()})
	p.terminal.catch()

	if err = p.holder.greet(); errors.Is(err, errHolderGone) {
		if err = p.raise(); err == nil {
			err = p.holder.greet()
		}
	}
	if err == nil {
		err = p.openHost()
	}
	if err == nil {
		spec.Program, err = p.lookPath(p.opts.Argv[0])
	}
	if err != nil {
		return err
	}
	return p.launch(spec)
}

// raise starts or joins a sandbox with the layout's mounts, in place of any earlier one.
func (p *Process) raise() error {
	if err := p.settle(p.place.hostTemp); err != nil {
		return err
	}
	// A cap on memory may hold only in some context, so any at all counts here.
	table := p.opts.Gate.Judge().Table()
	mayBeCapped := len(table.Entities("resource")) > 0 || table.Exists("resource", "memory")
	args, err := p.arguments(p.place, !p.opts.Shared && !mayBeCapped)
	if err != nil {
		return err
	}
	if h := p.opts.Harness; h != nil && h.Hostname != "" {
		args = append(args, "--hostname", h.Hostname) // the last one counts
	}
	if p.holder != nil {
		p.holder.close()
	}
	if p.opts.Shared {
		p.holder, err = join(p.place, p.bwrap, args)
	} else {
		p.holder, err = startAlone(p.bwrap, args, !p.opts.Foreground)
	}
	return err
}

func ownUmask() int {
	// Reading it with umask(2) would change it for a moment, under the other threads.
	text, _ := os.ReadFile("/proc/self/status")
	mask, err := strconv.ParseUint(notify.Status(text).Field("Umask"), 8, 16)
	if err != nil {
		return 0o077
	}
	return int(mask)
}

// launch has the holder start the command, and supervises it from its first call.
func (p *Process) launch(spec *inside.Spec) (err error) {
	if p.streams, err = openStreams(p.opts.Stdin, p.opts.Stdout, p.opts.Stderr); err != nil {
		return err
	}
	defer p.streams.handedOver()
	fd, err := p.holder.start(spec, p.streams.descriptors())
	if err != nil {
		return err
	}
	p.listener = notify.NewListener(fd)
	limits := trace.Caps{Memory: p.limits.Memory.Count(), FDs: int(p.limits.MaxFDs.Count()), Wall: p.limits.WallTime.Duration(), CPU: p.limits.CPUTime.Duration()}
	first, tracer, err := attach(p.holder, p.listener, p.supervisor, limits)
	if err != nil {
		return err
	}
	if err := limitFiles(first.Thread, uint64(limits.FDs)); err != nil {
		tracer.Kill()
		return fmt.Errorf("applying max-fds: %w", err)
	}
	p.main, tracer.Ended = first.Thread, p.forgetThread
	p.tracer.Store(tracer)
	listener := p.listener
	p.terminal.attend(tracer, func() {
		// Other runs do not wait for one that is stopped to hear of a taint.
		if p.peers.listener != nil {
			defer p.reconsider()
		}
		// Stopped with the lock, it would keep other runs waiting.
		p.changing.mu.Lock()
		defer p.changing.mu.Unlock()
		defer listener.Hold()()
		stopSelf()
	})
	p.serveHarness()
	p.listener.Serve(p.ctx, first, p.answer)
	return nil
}

func limitFiles(pid int, limit uint64) error {
	if limit == 0 {
		return nil
	}
	var now unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &now); err != nil {
		return err
	}
	limit = min(limit, now.Max)
	return unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil)
}

// follow traces the command until no process is left.
func (p *Process) follow(ctx context.Context) {
	tracer := p.tracer.Load()
	defer context.AfterFunc(ctx, tracer.Kill)()
	go p.keepWatch()
	if p.opts.Shared {
		tracer.Outlived = func(end trace.End) {
			p.lingers = true
			p.conclude(end, nil)
		}
	}
	end, err := tracer.Run()
	tracer.Kill()
	p.cancel()
	p.listener.Close()
	p.listener = nil
	if p.lingers {
		p.Report() // what it was still refused is for the log alone
		p.release()
		return
	}
	p.streams.drain()
	// What the command has sent must leave before its caller ends the run.
	_ = p.network.Close() // it never fails
	p.conclude(end, err)
	p.release()
}

// conclude makes the result known.
func (p *Process) conclude(end trace.End, err error) {
	defer close(p.ended)
	p.terminal.release()
	_ = p.place.touch()
	result := Result{Status: end.Status.ExitStatus(), Dir: p.lastFolder()}
	if end.Status.Signaled() {
		result.Status = 128 + int(end.Status.Signal())
	}
	for _, c := range p.limits.List() {
		if c.Name == end.Exceeded {
			result.Exceeded = c
		}
	}
	if end.Exceeded != "" && end.Exceeded == p.limits.WallTime.Name {
		result.Status = statusTimedOut
	}
	if result.Status != 0 {
		p.explainFailure()
	}
	result.Report = p.Report()
	result.network = p.network.Report()
	// The command believes that it has written those files.
	if result.Kept != "" && result.Status == 0 {
		result.Status = 1
	}
	p.result, p.err = result, errors.Join(err, p.notStarted(), p.failure())
}

// notStarted says why the command's own program could not be loaded, if it could not.
func (p *Process) notStarted() error {
	errno, failed := errors.AsType[unix.Errno](p.holder.started())
	name := diag.Printable(p.opts.Argv[0])
	switch {
	case !failed:
		return nil
	case errno == unix.ENOENT:
		return fmt.Errorf("%s %w: its interpreter is not there", name, gate.ErrNotStartable)
	}
	return fmt.Errorf("%s %w: %w", name, gate.ErrNotStartable, errno)
}

// keepWatch does what must happen without a call to prompt it.
func (p *Process) keepWatch() {
	writers, busy := time.NewTicker(writersEvery), time.NewTicker(busyEvery)
	defer writers.Stop()
	defer busy.Stop()
	for ended := p.ended; ; {
		select {
		case <-p.done:
			return
		case <-ended:
			ended = nil
			busy.Stop()
		case <-writers.C:
			p.checkWriters()
			p.listed.set(0, "")
		case <-busy.C:
			_ = p.place.touch()
		}
	}
}

// Signal sends a signal to the command's first process.
func (p *Process) Signal(sig os.Signal) error {
	number, ok := sig.(unix.Signal)
	if !ok {
		return unix.EINVAL
	}
	return p.tracer.Load().Signal(number)
}

// BorrowTerminal holds the command still, and takes from the terminal whatever it
// may have typed, so that a person can be asked there. It fails in the background.
func (p *Process) BorrowTerminal() (giveBack func(), ok bool) {
	return p.terminal.borrow(p.tracer.Load())
}

// Wait waits for the command. What it left running is killed, unless the sandbox
// is shared. The result is filled in even with an error.
func (p *Process) Wait() (Result, error) {
	<-p.ended
	if !p.lingers {
		<-p.done
	}
	return p.result, p.err
}

// Lingers says, after [Process.Wait], that the command has left processes running.
func (p *Process) Lingers() bool { return p.lingers }

// Linger supervises those processes until they end. It kills them when the
// conversation has run no command for the time idle.
func (p *Process) Linger(idle time.Duration) error {
	for {
		left := idle - p.place.idleFor()
		if left <= 0 {
			p.tracer.Load().Kill()
			left = time.Second
		}
		select {
		case <-p.done:
			return p.failure()
		case <-time.After(left):
		}
	}
}
