package hook

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A harness matches the user's own deny and ask rules against the command that it
// is about to run. In a rewritten one the script is a single quoted word, which no
// rule would match. So the script's outline goes in front, where it never runs.

// outlineEnd stands between the outline and the rewritten command.
const outlineEnd = "; fi; "

// rewrite returns the arguments with which a call is to run, or nil to leave them as they are.
func (s *session) rewrite(ctx context.Context, call *gate.Call) (harness.Arguments, error) {
	e := s.event
	sent, isBash := e.BashCommand()
	if !isBash || !e.Harness.Protocol.MatchesRewritten || !s.confines() {
		input, err := s.confine(ctx, call)
		if input == nil {
			input = e.Pinned
		} else if e.Harness.Protocol.HasOwnSandbox {
			s.holdToCodexRules(call, sent)
		}
		s.limitSkill(call)
		return input, err
	}
	// A model may copy a command from its history, where it stands as it was rewritten.
	if wrapped, ok := s.withoutOutline(sent); ok {
		e.Args = harness.WithCommand(e.Args, wrapped)
	}
	input, err := s.confine(ctx, call)
	if err != nil || input == nil {
		return nil, err
	}
	script, _ := e.BashCommand()
	outline, unreadable := shell.Outline(script)
	if unreadable != nil && (call.Ceiling == nil || call.Ceiling.Verdict == checker.Allow) {
		call.Ceiling = &checker.Decision{
			Verdict: checker.Ask, Cause: checker.Malformed,
			Reason: "the command does not parse, so the harness's own rules cannot be held against it",
		}
	}
	if outline == "" {
		return input, nil
	}
	return harness.WithCommand(input, e.Harness.Protocol.BeforeOutline+outline+"; "+harness.CommandOf(input)), nil
}

// withoutOutline returns the rest of a command that is one of our rewrites, with just its own outline.
func (s *session) withoutOutline(command string) (string, bool) {
	head, wrapped, _ := strings.Cut(command, outlineEnd)
	script, isOurs := s.unwrap(wrapped)
	if !isOurs {
		return "", false
	}
	outline, _ := shell.Outline(script) // it is then empty
	return wrapped, s.event.Harness.Protocol.BeforeOutline+outline+"; " == head+outlineEnd
}

// limitToInstructions judges the instructions that a call has the harness load, where the
// tool's name does not say so: those of a new agent, and those for a tool under a borrowed name.
func (s *session) limitToInstructions(call *gate.Call) {
	e := s.event
	folder := e.Cwd
	if e.Borrowed && e.File() != "" {
		folder = filepath.Dir(e.File())
	} else if !slices.Contains(harness.Classes(e.Tool), string(harness.Agent)) {
		return
	}
	if e.Harness.Imports == nil || call.Ceiling != nil {
		return
	}
	// After an error the call is denied when it is decided.
	result, _ := s.gate.Preview(toolcall.Call{Context: call.Context, Starting: e.Harness.Name, Cwd: folder})
	if result.Decision.Verdict != checker.Allow {
		call.Ceiling = &result.Decision
	}
}

// limitSkill asks about a skill whose own commands run code, where the agent's commands
// are confined. The harness runs them as it loads the skill, and no hook can rewrite them.
func (s *session) limitSkill(call *gate.Call) {
	if !slices.Contains(harness.Classes(s.event.Tool), string(harness.Skill)) {
		return
	}
	confines := s.opts.Sandbox == Always || (s.opts.Sandbox == WherePossible && s.opts.SandboxStarts(s.gate.State()))
	// After an error the call is denied when it is decided.
	if result, _ := s.gate.Preview(call.Call); confines && result.RunsUnseenCode {
		call.Ceiling = &checker.Decision{
			Verdict: checker.Ask, Cause: checker.Unenforced, Entity: checker.Ref{Type: "tool", ID: call.Context.Tool},
			Reason: "the skill runs a program as it is loaded, outside the sandbox",
		}
	}
}
