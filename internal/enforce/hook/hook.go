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

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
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
	Project     project.Options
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
	return e.render(a), err
}

// A session is the handling of one event.
type session struct {
	opts   Options
	event  *event
	source *tablecache.Source
	// root stands for the world's root in this call.
	root string
	// starts are the folders from which the policy is looked for.
	starts []string
	state  *state
}

func newSession(opts Options, e *event) (*session, error) {
	here, err := os.Getwd()
	if err != nil && !filepath.IsAbs(e.cwd) {
		return nil, err
	}
	if e.cwd = cmp.Or(e.cwd, e.workspace, here); !filepath.IsAbs(e.cwd) {
		e.cwd = filepath.Join(cmp.Or(e.workspace, here), e.cwd)
	}
	dirs := starts(e, here)
	opts.Mode, opts.Principal = cmp.Or(opts.Mode, os.Getenv(ModeVariable)), cmp.Or(opts.Principal, os.Getenv(PrincipalVariable))
	if opts.State == "" {
		if opts.State, err = broker.DefaultState(); err != nil {
			return nil, err
		}
	}
	// The hook's own folder follows the agent, so it gives a relative path no meaning.
	for _, path := range []*string{&opts.State, &opts.Table, &opts.Root} {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(cmp.Or(os.Getenv(e.harness.ProjectVariable()), e.workspace, here), *path)
		}
	}
	return &session{opts: opts, event: e, starts: dirs}, nil
}

func (s *session) handle(ctx context.Context) (a answer, err error) {
	defer func() { err = errors.Join(err, s.state.close()) }()
	if err := s.load(); err != nil {
		return answer{}, err
	}
	s.root = rootFor(s.source.Root(), s.event.cwd)
	if s.event.kind == toolCall {
		return s.answer(ctx)
	}
	b, err := s.broker()
	if err != nil {
		return answer{}, err
	}
	return abstention(), b.AddRequest(ctx, s.conversation(), s.event.prompt)
}

// load finds the table.
func (s *session) load() (err error) {
	if s.opts.Table != "" {
		table, root, err := project.OpenTable(s.opts.Table, s.opts.Root)
		s.source = tablecache.Fixed(table, root)
		return err
	}
	files, err := findFiles(s.opts.Project, s.starts)
	if err != nil {
		return fmt.Errorf("there is no policy to decide by, so every call is denied until a person repairs this: %w", err)
	}
	// Opening the state takes as long as loading the table, so the two overlap.
	s.state = openState(s.opts.State, filepath.Dir(files.World))
	s.source, err = tablecache.Open(project.Options{World: files.World, Policies: files.Policies, Reading: s.opts.Project.Reading}, s.opts.State)
	return err
}

// conversation is the key of the counters and taints. Events that carry none share one.
func (s *session) conversation() string {
	return cmp.Or(s.event.conversation, "unnamed:"+s.source.Root())
}

// context says who makes the call. What the operator sets must exist; what the
// harness sends counts only where the world names it.
func (s *session) context() checker.Context {
	e, table := s.event, s.source.Table()
	c := checker.Context{Tool: e.tool, Mode: s.opts.Mode, Principal: s.opts.Principal}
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

// preview decides the call without state, on a table that is fresh for it.
func (s *session) preview() (*toolcall.Judge, toolcall.Call, toolcall.Result, error) {
	for {
		judge, err := toolcall.New(s.source.Table(), s.root, toolcall.Options{})
		if err != nil {
			return nil, toolcall.Call{}, toolcall.Result{}, err
		}
		call := toolcall.Call{Context: s.context(), Args: s.event.args, Cwd: s.event.cwd}
		trial := call
		trial.Context.Enforces = checker.Counters | checker.Taints
		result := judge.Decide(trial)
		again, err := s.source.Refresh(&result)
		if again && err == nil {
			continue
		}
		// A sub-agent has no more than the principal that the operator set.
		if parent := s.opts.Principal; parent != "" && parent != call.Context.Principal {
			trial.Context.Principal = parent
			lower(&call, judge.Decide(trial).Decision)
		}
		lower(&call, s.inWorktrees(judge, &result))
		return judge, call, result, err
	}
}

func lower(call *toolcall.Call, d checker.Decision) {
	if d.Verdict < checker.Allow && (call.Ceiling == nil || d.Verdict < call.Ceiling.Verdict) {
		call.Ceiling = &d
	}
}

func (s *session) answer(ctx context.Context) (answer, error) {
	e := s.event
	wrapped := s.unwrap()
	for {
		judge, call, result, err := s.preview()
		if err != nil {
			return answer{}, err
		}
		input, err := s.confine(&call, &result, wrapped)
		if err != nil {
			return answer{}, err
		}
		verdict := result.Decision.Verdict
		if call.Ceiling != nil {
			verdict = min(verdict, call.Ceiling.Verdict)
		}
		// Of two events for one call, only one is counted and logged. A refusal always is.
		askedLater := s.opts.Paired && e.name == Cursor.ToolEvent() && (e.tool == "Shell" || strings.HasPrefix(e.tool, "MCP:"))
		if askedLater && verdict != checker.Deny || s.opts.Paired && e.name == ReadEvent && verdict == checker.Allow {
			return answer{verdict: checker.Allow, input: input}, nil
		}
		b, err := s.broker()
		if err != nil {
			return answer{}, err
		}
		result, err = b.Hook(ctx, broker.HookCall{Conversation: s.conversation(), Call: call, CanAsk: e.canAsk()})
		if err != nil {
			return answer{}, err
		}
		// The task's state may have let the call reach further than the preview did.
		if again, err := s.source.Refresh(&result); err != nil {
			return answer{}, err
		} else if again {
			continue
		}
		a := answer{verdict: result.Decision.Verdict, reason: s.reason(judge, &result)}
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
}

// abstains says that an allowed call is left to the harness, because "allow"
// would skip a prompt about something that the policy was not asked.
func (s *session) abstains(c checker.Context) bool {
	e := s.event
	return s.opts.KeepPrompts || e.harness == ClaudeCode && (slices.Contains([]string{"AskUserQuestion", "ExitPlanMode"}, e.tool) ||
		e.permissionMode == "plan" && c.Mode != "plan" ||
		e.args["dangerouslyDisableSandbox"] != nil && string(e.args["dangerouslyDisableSandbox"]) != "false")
}
