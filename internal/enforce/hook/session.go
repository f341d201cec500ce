package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A session is the handling of one event.
type session struct {
	opts  Options
	event *harness.Event
	gate  *gate.Gate
	// leaves is the `unconfined` of a command that the policy lets out of the sandbox.
	leaves *checker.Decision
	// wrapped is what a command that stays inside is rewritten to.
	wrapped string
	// runArgs follow "umwelt" in the command line that the call has been given.
	runArgs []string
	// inside is what the table first said of the command as if it ran in the sandbox.
	inside *toolcall.Result
	// replayed is set if the event stands for a past call; see [Replayer].
	replayed *logged.Call
}

func newSession(opts Options, e *harness.Event) (*session, error) {
	e.Cwd, e.Workspace = worldpath.Native(e.Cwd), worldpath.Native(e.Workspace)
	here, err := os.Getwd()
	if err != nil && !filepath.IsAbs(e.Cwd) {
		return nil, err
	}
	e.Cwd = cmp.Or(e.Cwd, e.Workspace, here)
	if !filepath.IsAbs(e.Cwd) {
		e.Cwd = filepath.Join(cmp.Or(e.Workspace, here), e.Cwd)
	}
	opts.Mode, opts.Principal = cmp.Or(opts.Mode, os.Getenv(ModeVariable)), cmp.Or(opts.Principal, os.Getenv(PrincipalVariable))
	// The hook's own folder follows the agent, so it gives a relative path no meaning.
	for _, path := range []*string{&opts.State, &opts.Table, &opts.Root} {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(cmp.Or(os.Getenv(e.Harness.Protocol.ProjectVariable), e.Workspace, here), *path)
		}
	}
	g, err := gate.Open(gate.Options{
		Project: opts.Project, Folders: starts(e, here), TableFile: opts.Table, Root: opts.Root,
		RootFor: func(root string) string { return worldpath.RootFor(root, e.Cwd) },
		Kept:    opts.Kept, Observe: opts.Observe, Enforcer: logged.Hook, Harness: e.Harness.Name,
		State: opts.State, Principal: opts.Principal, Mode: opts.Mode,
		Conversation: cmp.Or(opts.Conversation, e.Conversation), SharedByProject: true, Client: gate.LeadsClient,
		ClientName: opts.Confined.clientName(), Calls: toolcall.Options{HostListens: opts.HostListens},
	})
	return &session{opts: opts, event: e, gate: g}, err
}

func (s *session) handle(ctx context.Context) (harness.Answer, error) {
	if s.opts.Confined != nil {
		s.opts.Confined.Heard(s.event, s.gate.Conversation())
	}
	if s.event.Kind == harness.End {
		return abstention(), s.opts.EndSandbox(s.gate.State(), s.gate.Conversation())
	}
	isOnlyForHolds := s.event.Kind == harness.Batch || s.event.Kind == harness.Compact
	if err := cmp.Or(s.hold(), s.release(ctx)); err != nil || isOnlyForHolds {
		return abstention(), err
	}
	if s.event.Kind == harness.Prompt {
		return abstention(), s.prompt(ctx)
	}
	if err := s.gate.Err(); err != nil {
		return harness.Answer{}, s.gate.FailCall(ctx, toolcall.Call{Context: s.gate.Who(s.event.Tool), Args: s.event.Args, Cwd: s.event.Cwd}, err)
	}
	if err := s.noteScheduled(); err != nil {
		return harness.Answer{}, err
	}
	if s.opts.Observe {
		return s.observe(ctx)
	}
	return s.answer(ctx)
}

// prompt takes in what the operator typed. After an error the harness does not send it.
func (s *session) prompt(ctx context.Context) error {
	e := s.event
	switch err := s.gate.Err(); {
	case s.opts.ImportsOnly && errors.Is(err, gate.ErrNoWorld):
		return nil // outside any project nothing is hidden, and a person may still talk
	case err != nil:
		return err
	}
	if e.Harness.Imports != nil {
		// The harness has loaded its instructions by now, but sends them only with a prompt.
		call := toolcall.Call{Context: s.context(), Starting: e.Harness.Name, Cwd: e.Cwd}
		result, err := s.gate.Preview(call)
		if err != nil {
			return err
		}
		if d := result.Decision; d.Verdict != checker.Allow {
			return s.gate.Fail(ctx, call.Context, fmt.Errorf("the prompt is held back for the sake of %s: %s; undo that or let the policy show the file, then start %s again",
				part(d.Entity.ID), part(d.Reason), e.Harness))
		}
	}
	if s.opts.ImportsOnly || !s.isTyped() {
		return nil
	}
	return s.gate.AddRequest(ctx, e.Prompt)
}

// context says who makes the call. What the operator sets must exist; what the
// harness sends counts only where the world names it.
func (s *session) context() checker.Context {
	e, table := s.event, s.gate.Judge().Table()
	c := s.gate.Who(e.ToolID(table))
	if c.Mode == "" && e.PermissionMode != "" && table.Exists("mode", e.PermissionMode) {
		c.Mode = e.PermissionMode
	}
	if e.Agent != "" && table.Exists("principal", e.Agent) {
		c.Principal = e.Agent
	}
	return c
}

// newCall returns the event's call as the harness sent it.
func (s *session) newCall(who checker.Context) gate.Call {
	e := s.event
	call := gate.Call{Call: toolcall.Call{Context: who, Args: e.Args, Cwd: e.Cwd}, SeenAgain: s.seenAgain, Hook: s.installation()}
	call.ToProxy, call.InSubAgent = !harness.IsOwnTool(e.Tool), e.InSubAgent
	call.Asking = gate.Park
	e.SettleAsking(s.client)
	if e.CanAsk {
		call.Asking = gate.HarnessAsks
	}
	return call
}

// prepare returns the call as it is to be judged, and the arguments with which it is to run if those differ.
func (s *session) prepare(ctx context.Context) (gate.Call, harness.Arguments, error) {
	e, call := s.event, s.newCall(s.context())
	if s.placesByPolicy() {
		call.Sandbox = string(s.opts.Sandbox)
	}
	input, err := s.rewrite(ctx, &call)
	if err != nil {
		return call, nil, err
	}
	s.limitToInstructions(&call)
	if e.MistakenServer(s.gate.Judge().Table()) {
		call.Ceiling = &checker.Decision{
			Cause: checker.Absent, Entity: checker.Ref{Type: "tool", ID: e.Tool},
			Reason: "its name also spells a pinned tool of another server; rename the server or its tool",
		}
	}
	return call, input, nil
}

func (s *session) answer(ctx context.Context) (harness.Answer, error) {
	e := s.event
	if err := s.claimSavedOutput(ctx); err != nil {
		return harness.Answer{}, err
	}
	call, input, err := s.prepare(ctx)
	if err != nil {
		return harness.Answer{}, err
	}
	// The taints that the call gained at the first event must not turn it down at the second.
	if s.opts.Paired && e.Repeats {
		if result, err := s.gate.Preview(call.Call); err == nil && result.Decision.Verdict != checker.Deny {
			return harness.Answer{Verdict: checker.Allow, Input: input}, nil
		}
	}
	result, approval, err := s.gate.Decide(ctx, call)
	if err != nil {
		return harness.Answer{}, err
	}
	if gate.NeedsPerson(result.Decision) {
		input = s.asApproved(input)
	}
	if s.seenAgain(result.Decision.Verdict) {
		return harness.Answer{Verdict: checker.Allow, Input: input}, nil
	}

	a := harness.Answer{Verdict: result.Decision.Verdict, Reason: s.reason(s.gate.Judge(), &result, approval)}
	if a.Verdict == checker.Ask && !e.CanAsk {
		a.Verdict = checker.Deny
	}
	if a.Verdict != checker.Deny {
		a.Input = input
		if err := s.letThrough(call); err != nil {
			return harness.Answer{}, err
		}
	}
	// An "allow" skips the harness's own prompts and vouches for all that the call does.
	// That is more than the policy has said of code that it cannot see and does not confine.
	unvouched := result.RunsUnseenCode && !slices.Contains(call.Context.Task, checker.Confined)
	a.Abstain = a.Verdict == checker.Allow && (s.opts.KeepPrompts || unvouched || e.LeavesToHarness(call.Context.Mode, s.client))
	return a, nil
}

// seenAgain says that, of two events for one call, the first has counted and logged
// it, and has used up any approval. A refusal is always logged.
func (s *session) seenAgain(verdict checker.Verdict) bool {
	return s.opts.Paired && s.event.CameBefore && verdict != checker.Deny
}
