package hook

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// This file decides whether a command runs in the sandbox.

// Sandboxing says when commands are confined. It is the value of a flag.
type Sandboxing string

const (
	// Never judges each command by its text alone. So does the zero value.
	Never Sandboxing = "false"
	// WherePossible is Always on a machine where the sandbox starts, and Never elsewhere.
	WherePossible Sandboxing = "auto"
	// Always refuses a command that cannot be confined.
	Always Sandboxing = "true"
)

func (s Sandboxing) String() string { return string(s) }

// Type names the flag's value in the help.
func (Sandboxing) Type() string { return "WHEN" }

// Set reads the flag's value, which may be spelt as any switch is.
func (s *Sandboxing) Set(text string) error {
	on, err := strconv.ParseBool(text)
	switch {
	case text == string(WherePossible):
		*s = WherePossible
	case err != nil:
		return errors.New("write auto, true or false")
	default:
		*s = Sandboxing(strconv.FormatBool(on))
	}
	return nil
}

// confines says whether this event's command is to run in the sandbox, unless the policy lets it out.
func (s *session) confines() bool {
	e := s.event
	switch {
	case !e.RunsCommand() || (s.opts.Sandbox != Always && s.opts.Sandbox != WherePossible):
		return false
	case e.Harness.Protocol.HasOwnSandbox && s.staysWithCodex():
		return false
	case s.opts.Sandbox == WherePossible:
		return !e.InOwnSandbox() && s.opts.SandboxStarts(s.gate.State())
	}
	return s.opts.Sandbox == Always
}

// placesByPolicy says that the policy alone decides whether this event's command is confined.
func (s *session) placesByPolicy() bool {
	return s.confines() && s.event.CanRewrite && s.opts.Confined == nil && (s.opts.Sandbox != Always || !s.event.InOwnSandbox())
}

// confine sets a call up to be judged for where it will run. It returns the
// arguments with which it is to run, or nil to leave them as they are.
func (s *session) confine(ctx context.Context, call *gate.Call) (harness.Arguments, error) {
	e := s.event
	if !s.confines() {
		return nil, nil
	}
	text, isBash := e.BashCommand()
	if script, ok := s.unwrap(text); ok && isBash {
		// A harness may ask again about what has been rewritten.
		e.Args = harness.WithCommand(e.Args, script)
		call.Args = e.Args
		if !e.CanRewrite {
			call.Context = inSandbox(call.Context)
			return nil, nil
		}
		// The agent may have typed it, approval and all, so it is written anew.
		return s.keepInside(call, script, "")
	}
	if s.opts.Sandbox == Always && s.opts.Confined == nil && e.InOwnSandbox() {
		s.limit(call, "commands must run in umwelt's sandbox, which cannot start inside the harness's own; turn sandbox.enabled off, or install the hook with --sandbox=auto")
		return nil, nil
	}
	if !isBash {
		s.limit(call, "commands must run in the sandbox, which takes only bash commands")
		return nil, nil
	}
	where, verdict, err := s.placement(ctx, call.Call)
	switch {
	case err != nil:
		return nil, err
	// Beside a confined harness there is no outside to run it in.
	case where.Decision.Verdict != checker.Deny && s.opts.Confined == nil:
		return s.letOut(call, where.Decision, text), nil
	case !e.CanRewrite:
		s.limit(call, "commands must run in the sandbox, and this harness does not let the hook rewrite them")
		return nil, nil
	case where.Conflict != "" && verdict == checker.Ask && s.opts.Confined == nil:
		// A person would approve it, only to see it fail for want of credentials.
		call.Ceiling = &checker.Decision{Cause: checker.Malformed, Reason: where.Conflict}
	}
	// Such a harness lets only a single command out of its own sandbox.
	if where.Conflict != "" && !s.vouches() {
		return s.keepInside(call, text, conflictNotice)
	}
	return s.keepInside(call, text, "")
}

// keepInside sets a call up to run in the sandbox, after a command that prints a notice.
func (s *session) keepInside(call *gate.Call, script, notice string) (harness.Arguments, error) {
	command, err := s.wrap(script)
	call.Context, s.wrapped = inSandbox(call.Context), notice+command
	return harness.WithCommand(s.event.Sent, s.wrapped), err
}

func inSandbox(who checker.Context) checker.Context {
	who.Task = append(slices.Clip(who.Task), checker.Confined)
	who.Enforces |= checker.ProcessCaps
	return who
}

// limit lowers a command that ought to be confined and cannot be.
func (s *session) limit(call *gate.Call, reason string) {
	call.Ceiling = &checker.Decision{Cause: checker.Unenforced, Entity: checker.Ref{Type: "tool", ID: call.Context.Tool}, Reason: reason}
	if s.opts.Sandbox == WherePossible {
		// Choosing such a tool must not be a way out of the sandbox that nobody sees.
		call.Ceiling.Verdict, call.Ceiling.Reason = checker.Ask, "it would run outside the sandbox, since the hook cannot rewrite this call"
	}
}

// placement returns where the policy has a command run, and the table's verdict on it in the sandbox.
func (s *session) placement(ctx context.Context, call toolcall.Call) (toolcall.Placement, checker.Verdict, error) {
	place := func(who checker.Context) (toolcall.Placement, checker.Verdict, error) {
		call.Context = inSandbox(who)
		result, err := s.gate.Preview(call)
		s.inside = cmp.Or(s.inside, &result)
		return s.gate.Judge().Placement(&result), result.Decision.Verdict, err
	}
	who := call.Context
	where, verdict, err := place(who)
	if err != nil || where.Decision.Verdict == checker.Deny {
		// Staying inside is always safe, so most commands need no look at the task's state.
		return where, verdict, err
	}
	// A taint may keep it inside, and a sub-agent has no more than the principal that the operator set.
	if who.Task, err = s.taints(ctx); err != nil {
		return where, verdict, err
	}
	for _, who.Principal = range slices.Compact([]string{who.Principal, cmp.Or(s.opts.Principal, who.Principal)}) {
		other, _, err := place(who)
		if err != nil {
			return where, verdict, err
		}
		if other.Decision.Verdict < where.Decision.Verdict {
			where = other
		}
	}
	return where, verdict, nil
}

// taints returns the classes that the task has gained before this call.
func (s *session) taints(ctx context.Context) ([]string, error) {
	if s.replayed != nil {
		return s.replayed.Taints(), nil
	}
	view, err := s.gate.View(ctx, false)
	if err != nil {
		return nil, err
	}
	return view.Context.Task, nil
}

// letOut sets a call up to run outside the sandbox, as far as `unconfined` allows.
func (s *session) letOut(call *gate.Call, unconfined checker.Decision, script string) harness.Arguments {
	s.leaves, call.Ceiling = &unconfined, &unconfined
	trusted, writable := s.splitPath(inSandbox(call.Context))
	if len(writable) == 0 {
		return nil
	}
	// A confined script could have put a `gh` or a `git` of its own there.
	if !s.event.CanRewrite {
		if unconfined.Verdict == checker.Allow {
			call.Ceiling.Verdict, call.Ceiling.Reason = checker.Ask, "PATH has "+writable[0]+", which the agent can change"
		}
		return nil
	}
	if unconfined.Verdict == checker.Ask {
		// What a person approves must work, also if it is installed only there.
		trusted = append(trusted, writable...)
	}
	path := strings.Join(trusted, string(os.PathListSeparator))
	return harness.WithCommand(s.event.Sent, "PATH="+harness.Quote(path)+" "+harness.Quote("bash", "-c", script))
}

// splitPath sorts the folders on PATH by whether the agent may have put a program in them unasked.
func (s *session) splitPath(who checker.Context) (trusted, writable []string) {
	judge := s.gate.Judge()
	who.Admitted, who.Enforces = true, checker.AllDuties
	editable := func(path string) bool {
		id, inWorld := judge.ID(path)
		return inWorld && judge.Check(&checker.Request{Context: who, Access: checker.Write, Type: "file", ID: id}).Verdict == checker.Allow
	}
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		open := editable(filepath.Join(folder, "program"))
		if open && !worldpath.Within(folder, judge.Root()) {
			// Under /tmp any new name is editable. The user's own programs there must still be found.
			entries, _ := os.ReadDir(folder) // a missing one may yet be made by the agent
			open = len(entries) == 0 || slices.ContainsFunc(entries, func(e os.DirEntry) bool { return editable(filepath.Join(folder, e.Name())) })
		}
		// A relative folder follows the command wherever it goes.
		if open || !filepath.IsAbs(folder) {
			writable = append(writable, folder)
		} else {
			trusted = append(trusted, folder)
		}
	}
	return trusted, writable
}
