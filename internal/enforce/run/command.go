// Package run is `umwelt run`: it puts a command to the gate as any call, and runs
// it in a sandbox if it is let through.
package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/caps"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/run/front"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// ErrRefused says that the command was not let through.
var ErrRefused = errors.New("refused")

// Command is one command, with all that `umwelt run` was told.
type Command struct {
	Gate *gate.Gate
	// Tool is the one through which the command runs, if any.
	Tool string
	Argv []string
	Dir  string
	// Invoke is a call of a component's function, such as `summarize("x")`.
	Invoke string
	// Approved says that a harness has judged the call and asked about it. Wait
	// says to wait for an answer to the approvals queue.
	Approved, Wait bool
	// Judged says that a hook has allowed and counted the call, and has asked nobody.
	Judged         bool
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Shared is [sandbox.Options.Shared]. What the command leaves running is then
	// ended once the conversation has run nothing for the time Idle.
	Shared bool
	Idle   time.Duration
	// Front, if set, is told the exit status when the command has ended, since this
	// process may have to stay for what it left running.
	Front *front.Front
	// DirFile, if set, gets the folder in which the command's shell ended.
	DirFile string

	// process is the sandbox, once it has started.
	process atomic.Pointer[sandbox.Process]
}

func (c *Command) call() toolcall.Call {
	return toolcall.Call{Context: c.who(), Argv: c.Argv, Cwd: c.Dir}
}

// who is the context of the command, which runs in one sandbox or another.
func (c *Command) who() checker.Context {
	who := c.Gate.Who(c.Tool)
	who.Task = append(who.Task, checker.Confined)
	return who
}

// begin puts the command to the gate, and to a person if need be.
func (c *Command) begin(ctx context.Context) (*gate.Run, error) {
	call := gate.Call{Call: c.call(), Person: c.person(), Counted: c.Approved || c.Judged}
	if c.Approved {
		call.Asking = gate.HarnessAsks
	} else if call.Person != nil {
		call.Asking = gate.Park
	}
	run, err := c.Gate.Begin(ctx, call)
	refusal, refused := errors.AsType[*broker.Refusal](err)
	if !refused || refusal.Control == broker.Unavailable {
		return run, err
	}
	switch why := gate.Explain(refusal.Decision); {
	case refusal.Verdict == checker.Ask:
		return nil, fmt.Errorf("%w: the command needs approval: %s; run it on a terminal, or with --wait and answer with `umwelt approvals`", ErrRefused, why)
	case refusal.Entity.Type == "file" && refusal.Cause == checker.Absent:
		return nil, fmt.Errorf("%w: %s; if the command needs it, add a projection of its folder", ErrRefused, why)
	default:
		return nil, fmt.Errorf("%w: %s", ErrRefused, why)
	}
}

func (c *Command) options() sandbox.Options {
	return sandbox.Options{
		Gate: c.Gate, Argv: c.Argv, Dir: c.Dir, Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, Foreground: true, Shared: c.Shared,
	}
}

// Native runs the command in the Linux sandbox, and returns its exit status.
func (c *Command) Native(ctx context.Context) (int, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A reader that has gone, as after `| head`, must not end this process before the log is written.
	broken := make(chan os.Signal, 1)
	signal.Notify(broken, syscall.SIGPIPE)
	defer signal.Stop(broken)
	var run *gate.Run
	opts := c.options()
	opts.Begin = func() (_ *gate.Run, err error) {
		if run, err = c.begin(ctx); err == nil {
			context.AfterFunc(run.Context(), func() { cancel(context.Cause(run.Context())) })
		}
		return run, err
	}
	process, err := sandbox.Start(ctx, opts)
	c.process.Store(process)
	if err != nil {
		if run != nil {
			err = errors.Join(err, run.End())
		}
		return 0, err
	}
	result, err := process.Wait()
	fmt.Fprint(c.Stderr, result.String())
	err = errors.Join(err, c.writeDir(result.Dir))
	if process.Lingers() {
		// The caller hears of the end only once the log has what the command did.
		if err = errors.Join(err, run.Flush()); err != nil {
			cancel(err)
		} else if c.Front != nil {
			c.Finish(result.Status)
		}
		err = errors.Join(err, process.Linger(c.Idle))
	}
	return result.Status, errors.Join(err, c.end(run, result.Exceeded))
}

// Finish lets whoever waits for the command go on. It may end this process.
func (c *Command) Finish(status int) {
	interrupts := status == 128+int(syscall.SIGINT) && c.isWatched()
	if c.Front != nil {
		c.Front.Detach(status, interrupts)
	} else if interrupts {
		front.Interrupt()
	}
}

func (c *Command) writeDir(dir string) error {
	if c.DirFile == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(c.DirFile), 0o700); err != nil {
		return err
	}
	return os.WriteFile(c.DirFile, []byte(cmp.Or(dir, c.Dir)+"\n"), 0o600)
}

// end closes a run, and says what stopped it if it did not stop by itself.
func (c *Command) end(run *gate.Run, exceeded caps.Cap) (err error) {
	if exceeded.Set() {
		fmt.Fprintf(c.Stderr, "umwelt: the command was killed: it passed its %s of %s (%s)\n", exceeded.Name, exceeded.Text, exceeded.Source)
	}
	if cause := context.Cause(run.Context()); cause != nil {
		err = fmt.Errorf("%w: %w", ErrRefused, cause)
	}
	return errors.Join(err, run.End())
}

// Describe writes the decision on the command, if there is one, and all that it would get.
func (c *Command) Describe(ctx context.Context) error {
	run, err := c.dryRun(ctx)
	if err != nil {
		return err
	}
	defer run.End() //nolint:errcheck // a dry run logs nothing
	if _, err := c.describeDecision(); err != nil {
		return err
	}
	return sandbox.Describe(c.Stdout, c.options(), run)
}

// Bubblewrap is [sandbox.Bubblewrap] for this context.
func (c *Command) Bubblewrap(ctx context.Context) (args [][]string, narrower []string, err error) {
	run, err := c.dryRun(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer run.End() //nolint:errcheck // a dry run logs nothing
	return sandbox.Bubblewrap(c.options(), run)
}

func (c *Command) dryRun(ctx context.Context) (*gate.Run, error) {
	run, err := c.Gate.DryRun(ctx, c.who())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return run, nil
}

// describeDecision writes the decision on the command, if there is a command.
func (c *Command) describeDecision() (checker.Verdict, error) {
	if len(c.Argv) == 0 {
		return checker.Allow, nil
	}
	result, err := c.Gate.Preview(c.call())
	if err == nil {
		fmt.Fprintf(c.Stdout, "Command\n  %s: %s\n", result.Decision.Verdict, gate.Explain(result.Decision))
	}
	return result.Decision.Verdict, err
}
