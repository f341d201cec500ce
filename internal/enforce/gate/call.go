package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/enforce/undo"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Asking says what becomes of a call to which the policy says `ask`.
type Asking = inward.Asking

// The ways of asking; see package inward.
const (
	NobodyAsks  = inward.NobodyAsks
	Park        = inward.Park
	HarnessAsks = inward.HarnessAsks
)

// Proxied is how a proxy knows its call among those that a hook has seen.
type Proxied = inward.Proxied

// Call is one call of a tool, or one command.
type Call struct {
	// Call has the context from [Gate.Who], or one that the harness has changed.
	toolcall.Call
	Asking Asking
	// Person is asked about the call once it is parked, and about what it goes on to do.
	Person *Person
	// Counted says that a hook has already counted this very call.
	Counted bool
	// Sandbox is for the log: the hook's --sandbox, if it would confine this command.
	Sandbox string
	// ToProxy says that an MCP proxy may see the call next, and Proxied that the
	// caller is one. The call is then counted, and asked about, only once.
	ToProxy bool
	Proxied *Proxied
	// InSubAgent says that the harness has started the caller beneath the gate's own agent.
	InSubAgent bool
	// Hook names the hook that asks. A call that the harness puts to two is counted once.
	Hook string
	// SeenAgain, if set, says of a verdict that another event will bring the same
	// call, and will count and log it.
	SeenAgain func(checker.Verdict) bool

	// observed is the result of a policy that is only observed.
	observed toolcall.Result
}

// Decide judges, counts and logs a call that a harness will make itself. If the
// call was parked, approval is its id. After an error the call must be denied.
func (g *Gate) Decide(ctx context.Context, call Call) (result toolcall.Result, approval string, err error) {
	result, run, lost, err := g.admit(ctx, &call)
	if err == nil {
		run.End()
		lost.end((*undo.Keeper).Leave)
		if claims := g.claims(&call, result.Accesses); len(claims) > 0 {
			g.ownRecord().Leave(claims)
		}
		return result, "", nil
	}
	refusal, refused := errors.AsType[*broker.Refusal](err)
	if !refused || refusal.Control == broker.Unavailable {
		return toolcall.Result{}, "", err
	}
	result.Decision = refusal.Decision
	if refusal.Verdict == checker.Ask {
		approval = refusal.Approval
	}
	return result, approval, nil
}

// NeedsPerson says that a decided call runs only because a person has approved it, or is about to.
func NeedsPerson(d checker.Decision) bool {
	return d.Verdict == checker.Ask || d.Reason == inward.Approved
}

// Begin is [Gate.Decide] for a call that umwelt makes. One that may not run fails
// with a [*broker.Refusal]. One that may must be ended.
func (g *Gate) Begin(ctx context.Context, call Call) (*Run, error) {
	var result toolcall.Result
	var admitted inward.Run
	var lost *losses
	err := g.withApproval(ctx, call.Person, func() (err error) {
		result, admitted, lost, err = g.admit(ctx, &call)
		return err
	})
	if err != nil {
		return nil, err
	}
	run := g.newCall(admitted, call, result.Accesses)
	run.claims, run.losses = g.claims(&call, result.Accesses), lost
	return run, nil
}

// admit puts a call to the broker, which evaluates it once unless the table turns
// out to be stale for the files that it touches.
func (g *Gate) admit(ctx context.Context, call *Call) (toolcall.Result, inward.Run, *losses, error) {
	if err := g.Err(); err != nil {
		return toolcall.Result{}, nil, nil, g.FailCall(ctx, call.Call, err)
	}
	if own := g.Policy(); own.Err() == nil && own.Judge().TestsOwn("/") {
		g.settleOwn(ctx)
	}
	whole := inward.Call{
		Conversation: g.Conversation(), Call: call.Call,
		Asking: call.Asking, Counted: call.Counted, SeenAgain: call.SeenAgain, Refresh: g.refresh,
		ToProxy: call.ToProxy, Proxied: call.Proxied, Sandbox: call.Sandbox, Observed: &call.observed,
		Hook: call.Hook, ExpectsTwin: g.governsAll.Load(),
	}
	whole.Narrow = func(result *toolcall.Result) checker.Decision { return g.narrowCall(call.Cwd, result) }
	lost := &losses{gate: g, call: call}
	whole.Keep = lost.ahead
	whole.Parent = g.parentOf(call.Context)
	if call.InSubAgent {
		// Roles bound what an agent hands on, also to a sub-agent with no name of its own.
		whole.Parent = g.opts.Principal
	}
	result, run, err := g.inward.Begin(ctx, whole)
	if failure := g.Err(); err != nil && failure != nil {
		// A .gitignore on the call's way has broken the table.
		err = g.FailCall(ctx, call.Call, failure)
	}
	if err != nil {
		lost.end((*undo.Keeper).Discard)
	}
	return result, run, lost, err
}

// parentOf returns the principal that must be allowed a call too, if any. A
// sub-agent has no more than the principal that the operator set.
func (g *Gate) parentOf(who checker.Context) string {
	if who.Principal != g.opts.Principal {
		return g.opts.Principal
	}
	return ""
}

// Preview says what the table alone makes of a call. It counts and logs nothing.
func (g *Gate) Preview(call toolcall.Call) (toolcall.Result, error) {
	call.Context.Enforces |= taskDuties
	for {
		if err := g.Err(); err != nil {
			return toolcall.Result{}, err
		}
		judge := g.Judge()
		result := judge.Decide(call)
		if _, err := g.refresh(&result); err != nil || g.Judge() == judge {
			result.Decision = g.narrowCall(call.Cwd, &result)
			if g.Observes() {
				result.Decision = g.inward.Binding(&result)
			}
			return result, err
		}
	}
}

// Fail logs that a call is denied before it could be judged, as when the policy
// does not compile or the task has been revoked. It returns the cause.
func (g *Gate) Fail(ctx context.Context, who checker.Context, cause error) error {
	return g.fail(ctx, who, nil, cause)
}

// FailCall is [Gate.Fail] for a call whose text is known.
func (g *Gate) FailCall(ctx context.Context, call toolcall.Call, cause error) error {
	return g.fail(ctx, call.Context, &call, cause)
}

func (g *Gate) fail(ctx context.Context, who checker.Context, call *toolcall.Call, cause error) error {
	entry := inward.Entry{Decision: checker.Decision{Reason: g.Scrubber().String(cause.Error())}, Control: string(broker.Unavailable), Call: call}
	if refusal, refused := errors.AsType[*broker.Refusal](cause); refused {
		entry.Decision, entry.Control = refusal.Decision, string(refusal.Control)
	}
	_ = g.inward.Log(ctx, g.Conversation(), who, []inward.Entry{entry}) // the call is denied either way
	return cause
}

// ParseArgs reads a call's arguments. What it cannot read fails with a [*broker.Refusal].
func ParseArgs(text json.RawMessage) (args map[string]json.RawMessage, err error) {
	if len(text) > broker.MaxArgs {
		err = fmt.Errorf("the call is longer than %d bytes", broker.MaxArgs)
	} else if len(text) > 0 {
		args, err = toolcall.ParseArgs(text)
	}
	if err != nil {
		return nil, &broker.Refusal{Control: broker.Malformed, Decision: checker.Decision{Reason: err.Error()}}
	}
	return args, nil
}

// Access is [Run.Access] for what an enforcer does for the agent outside any tool.
func (g *Gate) Access(ctx context.Context, person *Person, request checker.Request) error {
	run, err := g.Join(ctx, person)
	if err != nil {
		return err
	}
	return cmp.Or(run.Access(ctx, request), run.End())
}

// Refuse logs that an enforcer has turned a tool's call down for a reason of its
// protocol, such as a tool that has changed since it was pinned.
func (g *Gate) Refuse(ctx context.Context, call toolcall.Call, reason string) {
	entry := inward.Entry{
		Decision: checker.Decision{Entity: checker.Ref{Type: "tool", ID: call.Context.Tool}, Reason: reason},
		Control:  string(broker.LeastPrivilege), Call: &call,
	}
	_ = g.inward.Log(ctx, g.Conversation(), call.Context, []inward.Entry{entry}) // the call is denied either way
}
