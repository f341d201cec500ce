package gate

import (
	"cmp"
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/enforce/own"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// ReplayOptions say by which table past calls are judged.
type ReplayOptions struct {
	Table *checker.Table
	Root  string
	// State is the state folder, which is hidden from the calls and never opened.
	State string
	// Scratch is a folder for the tables of subfolders that have policies of their own.
	Scratch string
	Calls   toolcall.Options
	// Exhaustive is [toolcall.Call.Exhaustive].
	Exhaustive bool
}

// Replay is a gate for calls that have been made before. It has no state, so of a
// [Gate]'s methods only Judge, Preview and State may be used, and it needs no closing.
type Replay struct {
	*Gate
	broker     inward.Replayer
	exhaustive bool
}

// OpenReplay returns a gate that changes nothing.
func OpenReplay(opts ReplayOptions) (*Replay, error) {
	b, err := inward.NewReplayer(opts.Table, opts.Root, opts.State, opts.Calls)
	if err != nil {
		return nil, err
	}
	g := &Gate{opts: Options{State: opts.Scratch, Calls: opts.Calls}, inward: b, source: tablecache.Fixed(opts.Table, opts.Root)}
	return &Replay{g, b, opts.Exhaustive}, nil
}

// Recall returns a logged call as it was put to the gate, but for the task's taints.
func (r *Replay) Recall(past *logged.Call) Call {
	call := toolcall.Call{
		Context: past.Context(), Args: past.Args, Argv: past.Argv, Cwd: past.Cwd, Requested: past.WasRequested, Exhaustive: r.exhaustive,
	}
	call.Context.Task = slices.DeleteFunc(call.Context.Task, func(class string) bool { return class != checker.Confined })
	if limit := past.Limit; limit != nil {
		call.Ceiling = &checker.Decision{Cause: checker.Unenforced, Reason: limit.Reason}
		if limit.Verdict == checker.Ask.String() {
			call.Ceiling.Verdict = checker.Ask
		}
	}
	call.Owner = func(id string) checker.Ownership {
		switch {
		case slices.Contains(past.Own, id):
			return checker.Own
		case slices.Contains(past.NotOwn, id):
			return checker.NotOwn
		case past.Began.IsZero() || !r.Judge().TestsOwn(id):
			return checker.OwnershipUnknown
		}
		if path, placed := r.Judge().Path(id); placed && own.BornSince(path, past.Began) {
			return checker.Own
		}
		return checker.OwnershipUnknown
	}
	return Call{Call: call}
}

// Again is [Gate.Decide] for a call from [Replay.Recall]. With counted it is held to the
// caps, as the counted calls before it have left them; only the others may be judged side by side.
// If [Gate.Preview] has just been asked about this very call, its result spares judging it twice.
//
// What lowers the call as a whole, such as a subfolder's policy, is listed after its
// accesses, as one without a request.
func (r *Replay) Again(call Call, past *logged.Call, previewed *toolcall.Result, counted bool) (toolcall.Result, error) {
	narrowed := checker.Decision{Verdict: checker.Allow}
	result, err := r.broker.Replay(inward.Past{
		Call: call.Call, Requests: past.Requests(), Task: cmp.Or(past.Task, past.Conversation), Parent: past.Parent,
		Taints: past.Taints(), Time: past.Time, Counted: counted, Previewed: previewed,
		Narrow: func(result *toolcall.Result) checker.Decision {
			// The inner policies are heard even where the outer one is as strict.
			narrowed = r.narrowCall(call.Cwd, &toolcall.Result{Decision: narrowed, Accesses: result.Accesses})
			return narrowed
		},
	})
	for _, bound := range []*checker.Decision{call.Ceiling, &narrowed} {
		if bound != nil && bound.Verdict != checker.Allow {
			result.Accesses = append(result.Accesses, toolcall.Access{Decision: *bound, Incidental: true})
		}
	}
	return result, err
}
