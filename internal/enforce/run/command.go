// Package run is `umwelt run`: it puts a command to the broker as any call,
// and runs it in a sandbox if it is admitted.
package run

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// ErrRefused says that the command was not admitted.
var ErrRefused = errors.New("refused")

// Command is one command, with all that `umwelt run` was told.
type Command struct {
	Source  *tablecache.Source
	Context checker.Context
	Argv    []string
	Dir     string
	// State is the state folder, absolute.
	State string

	// Conversation joins the task of a hook's conversation.
	Conversation string
	// Approved says that a harness has judged the call and asked about it. Wait
	// says to wait for an answer to the approvals queue.
	Approved, Wait bool

	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

func (r *Command) options() (sandbox.Options, error) {
	judge, err := toolcall.New(r.Source.Table(), r.Source.Root(), toolcall.Options{})
	return sandbox.Options{
		Judge: judge, Context: r.Context, Argv: r.Argv, Dir: r.Dir, State: r.State,
		Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr, Foreground: true,
	}, err
}

// Native runs the command in the Linux sandbox, and returns its exit status.
func (r *Command) Native(ctx context.Context) (int, error) {
	opts, err := r.options()
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var call *admitted
	opts.Admit = func(task *sandbox.Task) (err error) {
		if call, err = r.admit(ctx); err != nil {
			return err
		}
		context.AfterFunc(call.run.Context(), func() { cancel(context.Cause(call.run.Context())) })
		*task = r.task(call)
		return r.connect(call, task)
	}
	defer func() { call.close() }()
	p, err := sandbox.Start(ctx, opts)
	if err != nil {
		return 0, err
	}
	result, err := p.Wait()
	return r.finish(ctx, call, result, err)
}

// finish reports how a command ended.
func (r *Command) finish(ctx context.Context, call *admitted, result sandbox.Result, err error) (int, error) {
	fmt.Fprint(r.Stderr, result.String(), call.gate.Report())
	if c := result.Exceeded; c.Set() {
		fmt.Fprintf(r.Stderr, "umwelt: the command was killed: it passed its %s of %s (%s)\n", c.Name, c.Text, c.Source)
	}
	if cause := context.Cause(ctx); cause != nil {
		err = errors.Join(err, fmt.Errorf("%w: %w", ErrRefused, cause))
	}
	return result.Status, err
}

// Describe writes the decision on the command, if there is one, and all that it would get.
func (r *Command) Describe() error {
	if err := sandbox.Available(); errors.Is(err, sandbox.ErrUnsupported) {
		return err
	}
	if _, err := r.describeCommand(); err != nil {
		return err
	}
	return r.rehearse(func(opts sandbox.Options) error { return sandbox.Describe(r.Stdout, opts) })
}

// Bubblewrap is [sandbox.Bubblewrap] for this context.
func (r *Command) Bubblewrap() (args [][]string, narrower []string, err error) {
	err = r.rehearse(func(opts sandbox.Options) error {
		opts.Meter, opts.Approve = nil, nil // mounts neither count nor ask
		args, narrower, err = sandbox.Bubblewrap(opts)
		return err
	})
	return args, narrower, err
}

// rehearse calls f with what a run would start from, and admits nothing.
func (r *Command) rehearse(f func(sandbox.Options) error) error {
	opts, err := r.options()
	if err != nil {
		return err
	}
	// The broker's judge hides its own files and those of the secrets.
	b, err := r.openBroker()
	if err != nil {
		return err
	}
	defer b.Close()
	call := &admitted{broker: b}
	opts.Task = r.task(call)
	if err := r.connect(call, &opts.Task); err != nil {
		return err
	}
	return f(opts)
}

// describeCommand writes the decision on the command, if there is one.
func (r *Command) describeCommand() (checker.Verdict, error) {
	for _, ref := range []checker.Ref{{Type: "principal", ID: r.Context.Principal}, {Type: "mode", ID: r.Context.Mode}, {Type: "tool", ID: r.Context.Tool}} {
		if ref.ID != "" && !r.Source.Table().Exists(ref.Type, ref.ID) {
			return checker.Deny, fmt.Errorf("%w: there is no %s %q in the world", ErrRefused, ref.Type, ref.ID)
		}
	}
	if len(r.Argv) == 0 {
		return checker.Allow, nil
	}
	result, err := r.decide()
	if err == nil {
		fmt.Fprintf(r.Stdout, "Command\n  %s: %s\n", result.Decision.Verdict, explain(result.Decision))
	}
	return result.Decision.Verdict, err
}

func (r *Command) openBroker() (*broker.Broker, error) {
	return broker.Open(broker.Options{Table: r.Source.Table(), Root: r.Source.Root(), State: r.State})
}
