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
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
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
	Harness Harness
	// Project names the world and the policy, or leaves them to be found. Table
	// and Root stand in its place.
	Project     gate.Project
	Table, Root string
	// State is the folder of the counters, the audit log and the compiled tables.
	State           string
	Mode, Principal string
	Deadline        time.Duration
	// Sandbox rewrites shell calls to run under `umwelt run`.
	Sandbox bool
	// KeepPrompts leaves allowed calls to the harness's own permissions.
	KeepPrompts bool
	// Paired says that Cursor's general and particular events are all hooked,
	// so that one call comes twice.
	Paired bool
}

// Run reads one event and writes the answer. After an error nothing has been
// written, and the call must be refused.
func Run(opts Options, stdin io.Reader, stdout io.Writer) error {
	deadline := cmp.Or(opts.Deadline, DefaultDeadline)
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	type outcome struct {
		out *Output
		err error
	}
	done := make(chan outcome, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil {
				done <- outcome{err: fmt.Errorf("internal error: %v; please report it", p)}
			}
		}()
		out, err := respond(ctx, opts, stdin)
		done <- outcome{out, err}
	}()
	select {
	case <-ctx.Done():
		return fmt.Errorf("no answer within %v, so the call is denied; try a call that reaches fewer files, or have a person raise --deadline", deadline)
	case o := <-done:
		if o.err != nil || o.out == nil {
			return o.err
		}
		enc := json.NewEncoder(stdout)
		enc.SetEscapeHTML(false)
		return enc.Encode(o.out)
	}
}

func respond(ctx context.Context, opts Options, stdin io.Reader) (*Output, error) {
	input, err := io.ReadAll(io.LimitReader(textfile.Decode(stdin), MaxEvent+1))
	if err == nil && len(input) > MaxEvent {
		err = fmt.Errorf("it is larger than %d MB", MaxEvent>>20)
	}
	var e *event
	if err == nil {
		e, err = parseEvent(opts.Harness, input)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the event on standard input, so the call is denied: %w", err)
	}
	if e.kind == bystander {
		return e.render(abstention()), nil
	}
	s, err := newSession(opts, e)
	if err != nil {
		return nil, err
	}
	a, err := s.handle(ctx)
	return e.render(a), errors.Join(err, s.gate.Close())
}

// A session is the handling of one event.
type session struct {
	opts  Options
	event *event
	gate  *gate.Gate
}

func newSession(opts Options, e *event) (*session, error) {
	here, err := os.Getwd()
	if err != nil && !filepath.IsAbs(e.cwd) {
		return nil, err
	}
	if e.cwd = cmp.Or(e.cwd, e.workspace, here); !filepath.IsAbs(e.cwd) {
		e.cwd = filepath.Join(cmp.Or(e.workspace, here), e.cwd)
	}
	opts.Mode, opts.Principal = cmp.Or(opts.Mode, os.Getenv(ModeVariable)), cmp.Or(opts.Principal, os.Getenv(PrincipalVariable))
	// The hook's own folder follows the agent, so it gives a relative path no meaning.
	for _, path := range []*string{&opts.State, &opts.Table, &opts.Root} {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(cmp.Or(os.Getenv(e.harness.ProjectVariable()), e.workspace, here), *path)
		}
	}
	g, err := gate.Open(gate.Options{
		Project: opts.Project, Folders: starts(e, here), TableFile: opts.Table, Root: opts.Root,
		RootFor: func(root string) string { return worldpath.RootFor(root, e.cwd) },
		State:   opts.State, Principal: opts.Principal, Mode: opts.Mode,
		Conversation: e.conversation, SharedByProject: true,
	})
	return &session{opts: opts, event: e, gate: g}, err
}

func (s *session) handle(ctx context.Context) (answer, error) {
	if s.event.kind != toolCall {
		return abstention(), cmp.Or(s.gate.Err(), s.gate.AddRequest(ctx, s.event.prompt))
	}
	if err := s.gate.Err(); err != nil {
		return answer{}, s.gate.Fail(ctx, s.gate.Who(s.event.tool), err)
	}
	return s.answer(ctx)
}

// worldRoot is the root in the checkout that holds the policy.
func (s *session) worldRoot() string {
	_, root := s.gate.Source()
	return root
}

// context says who makes the call. What the operator sets must exist; what the
// harness sends counts only where the world names it.
func (s *session) context() checker.Context {
	e, table := s.event, s.gate.Judge().Table()
	c := s.gate.Who(e.tool)
	if c.Mode == "" && e.permissionMode != "" && table.Exists("mode", e.permissionMode) {
		c.Mode = e.permissionMode
	}
	if e.agent != "" && table.Exists("principal", e.agent) {
		c.Principal = e.agent
	}
	// Cursor gives an MCP tool a prefix in one event and none in the other.
	if bare, ok := strings.CutPrefix(e.tool, "MCP:"); ok && e.harness == Cursor {
		if _, listed := table.Entity("tool", e.tool); !listed {
			c.Tool = bare
		}
	}
	return c
}

func (s *session) answer(ctx context.Context) (answer, error) {
	e := s.event
	wrapped := s.unwrap()
	call := gate.Call{Call: toolcall.Call{Context: s.context(), Args: e.args, Cwd: e.cwd}, SeenAgain: s.seenAgain}
	if e.canAsk() {
		call.Asking = gate.HarnessAsks
	}
	input, err := s.confine(&call.Call, wrapped)
	if err != nil {
		return answer{}, err
	}
	result, _, err := s.gate.Decide(ctx, call)
	if err != nil {
		return answer{}, err
	}
	if s.seenAgain(result.Decision.Verdict) {
		return answer{verdict: checker.Allow, input: input}, nil
	}

	a := answer{verdict: result.Decision.Verdict, reason: s.reason(s.gate.Judge(), &result)}
	if a.verdict == checker.Ask && !e.canAsk() {
		a.verdict = checker.Deny
	}
	if a.verdict != checker.Deny {
		a.input = input
	}
	a.abstain = a.verdict == checker.Allow && s.abstains(call.Context)
	// Claude Code promises to take a changed input only with a decision.
	if a.abstain && a.input != nil && e.harness == ClaudeCode {
		a.verdict, a.abstain = checker.Ask, false
	}
	return a, nil
}

// seenAgain says that, of two events for one call, the other is the one that is
// counted and logged. A refusal always is.
func (s *session) seenAgain(verdict checker.Verdict) bool {
	e := s.event
	askedLater := e.name == Cursor.ToolEvent() && (e.tool == "Shell" || strings.HasPrefix(e.tool, "MCP:"))
	askedBefore := e.name == ReadEvent
	return s.opts.Paired && ((askedLater && verdict != checker.Deny) || (askedBefore && verdict == checker.Allow))
}

// abstains says that an allowed call is left to the harness, because "allow"
// would skip a prompt about something that the policy was not asked.
func (s *session) abstains(c checker.Context) bool {
	e := s.event
	return s.opts.KeepPrompts || e.harness == ClaudeCode && (slices.Contains([]string{"AskUserQuestion", "ExitPlanMode"}, e.tool) ||
		e.permissionMode == "plan" && c.Mode != "plan" ||
		e.args["dangerouslyDisableSandbox"] != nil && string(e.args["dangerouslyDisableSandbox"]) != "false")
}
