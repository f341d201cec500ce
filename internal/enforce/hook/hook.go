// Package hook answers the question that an agent harness asks before each
// tool call. Call [Run] once for each process.
//
// Every harness lets a call through when its hook exits with status 1 or takes
// too long. So whatever goes wrong here, in time or not, comes back as an
// error, which the command must turn into status 2 and a line on stderr.
package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	// DefaultDeadline is how long an answer may take.
	DefaultDeadline = 8 * time.Second
	// MaxEvent is the size of what a harness sends, in bytes.
	MaxEvent = 64 << 20

	// ModeVariable names the mode where no option does.
	ModeVariable = "UMWELT_MODE"
	// PrincipalVariable does the same for the principal.
	PrincipalVariable = "UMWELT_PRINCIPAL"
)

// Options say how to answer.
type Options struct {
	Harness *harness.Harness
	// Project names the world and the policy, or leaves them to be found. Table
	// and Root stand in its place.
	Project     gate.Project
	Table, Root string
	// State is the folder of the counters, the audit log and the compiled tables.
	State           string
	Mode, Principal string
	// Conversation names the task in place of the harness's own id.
	Conversation string
	// Spent is the part of the Deadline that has gone before [Run] is called.
	Deadline, Spent time.Duration
	// Sandbox says when shell calls are rewritten to run under `umwelt run`. For
	// WherePossible, SandboxStarts says whether that works with a state folder.
	Sandbox       Sandboxing
	SandboxStarts func(state string) bool
	// EndSandbox stops what a conversation has left running in the sandbox.
	EndSandbox func(state, conversation string) error
	// ImportsOnly says that a prompt is hooked only so that it can be stopped while the
	// harness's instructions import a hidden file. It is then no request for `:requested`.
	ImportsOnly bool
	// HostListens is [toolcall.Options.HostListens].
	HostListens func(port uint16) bool
	// KeepPrompts leaves allowed calls to the harness's own permissions.
	KeepPrompts bool
	// Observe logs what the policy says and gives no opinion, unless a ceiling has one.
	// Warnings then gets what would have been a failure.
	Observe  bool
	Warnings io.Writer
	// Kept, if set, holds the state open for later events.
	Kept *gate.Kept
	// GoOnCompiling, if set, starts a process that has CompileOnly and gets the event. With
	// that a hook only brings the tables up to date, and answers nothing.
	GoOnCompiling func(event []byte) error
	CompileOnly   bool
	// Paired says that all of a harness's events before a call are hooked, so
	// that one call may come twice.
	Paired bool
	// Confined is set if the harness itself runs in a sandbox.
	Confined *Confined
	// StandsDown says that another hook judges the calls, so this one has no opinion.
	StandsDown bool
}

// Run reads one event and writes the answer. After an error the call must be refused,
// and nothing has been written but a denial for a harness that shows no errors.
func Run(opts Options, stdin io.Reader, stdout io.Writer) error {
	err := runInTime(opts, stdin, stdout)
	if err != nil {
		if out, may := standAside(&opts); may {
			fmt.Fprintln(opts.Warnings, "umwelt: this call runs unjudged, since the hook only observes. Without --observe:", diag.Printable(err.Error()))
			_, err = stdout.Write(out)
			return err
		}
	}
	sender := opts.Harness
	if borrowed, ok := errors.AsType[*borrowedError](err); ok {
		sender = borrowed.sender
	}
	if failure := sender.Protocol.Failure; err != nil && failure != nil {
		fmt.Fprintf(stdout, "%s\n", failure("umwelt: "+err.Error()))
	}
	return err
}

func runInTime(opts Options, stdin io.Reader, stdout io.Writer) error {
	deadline := cmp.Or(opts.Deadline, DefaultDeadline)
	ctx, cancel := context.WithTimeout(context.Background(), deadline-opts.Spent)
	defer cancel()
	if opts.Spent >= deadline {
		return late(&opts, deadline, nil)
	}
	type outcome struct {
		out []byte
		err error
	}
	done := make(chan outcome, 1)
	var event atomic.Pointer[[]byte]
	event.Store(new([]byte))
	go func() {
		defer func() {
			if p := recover(); p != nil {
				done <- outcome{err: fmt.Errorf("internal error: %v; please report it", p)}
			}
		}()
		input, err := readInput(stdin)
		event.Store(&input)
		var out []byte
		if err == nil {
			out, err = respond(ctx, opts, input)
		}
		done <- outcome{out, err}
	}()
	select {
	case <-ctx.Done():
		return late(&opts, deadline, *event.Load())
	case o := <-done:
		if o.err != nil || o.out == nil {
			return o.err
		}
		_, err := stdout.Write(o.out)
		return err
	}
}

func unreadable(err error) error {
	return fmt.Errorf("cannot read the event on standard input, so the call is denied: %w", err)
}

func readInput(stdin io.Reader) ([]byte, error) {
	input, err := io.ReadAll(io.LimitReader(textfile.Decode(stdin), MaxEvent+1))
	if err == nil && len(input) > MaxEvent {
		err = fmt.Errorf("it is larger than %d MB", MaxEvent>>20)
	}
	if err != nil {
		return nil, unreadable(err)
	}
	return input, nil
}

func respond(ctx context.Context, opts Options, input []byte) ([]byte, error) {
	e, err := opts.Harness.ReadEvent(input, toolcall.ParseArgs)
	if err != nil {
		return nil, unreadable(err)
	}
	if e.Kind == harness.Other || opts.StandsDown || (e.Borrowed && hasOwnHook(e)) {
		return e.Render(abstention())
	}
	s, err := newSession(opts, e)
	if err != nil {
		return nil, failureFor(e, err)
	}
	if opts.CompileOnly {
		return nil, errors.Join(s.compileFor(), s.gate.Close())
	}
	a, err := s.handle(ctx)
	if err := errors.Join(err, s.gate.Close()); err != nil {
		return nil, failureFor(e, err)
	}
	return e.Render(a)
}

func abstention() harness.Answer { return harness.Answer{Verdict: checker.Allow, Abstain: true} }
