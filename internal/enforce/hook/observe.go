package hook

import (
	"context"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// observe logs what the policy would make of a call, and has an opinion only where a ceiling has.
func (s *session) observe(ctx context.Context) (harness.Answer, error) {
	e := s.event
	call := s.newCall(s.gate.Who(e.Tool))
	// The call is set up as if the policy were enforced, so that the log says what would
	// happen then. How it would be rewritten is dropped.
	if enforcing := (session{opts: s.opts, event: e, gate: s.gate.Policy()}); enforcing.gate.Err() == nil {
		if err := s.claimSavedOutput(ctx); err != nil {
			return harness.Answer{}, err
		}
		// After an error the gate finds the same fault, and logs it.
		if prepared, _, err := enforcing.prepare(ctx); err == nil {
			call = prepared
		}
	}
	if s.opts.Paired && e.Repeats {
		bare := toolcall.Call{Context: s.gate.Who(call.Context.Tool), Args: call.Args, Cwd: call.Cwd}
		if result, err := s.gate.Preview(bare); err == nil && result.Decision.Verdict != checker.Deny {
			return abstention(), nil
		}
	}
	result, approval, err := s.gate.Decide(ctx, call)
	verdict := result.Decision.Verdict
	if err != nil || verdict == checker.Allow || s.seenAgain(verdict) {
		return abstention(), err
	}
	if !e.CanAsk {
		verdict = checker.Deny
	}
	return harness.Answer{Verdict: verdict, Reason: s.reason(s.gate.Judge(), &result, approval)}, nil
}

// standAside returns what an observing hook says after a failure, and whether it may
// say that. Where there is a ceiling, a call that was not judged must not run.
func standAside(opts *Options) ([]byte, bool) {
	if !opts.Observe || gate.MustBind() {
		return nil, false
	}
	out, err := (&harness.Event{Harness: opts.Harness, Kind: harness.Other}).Render(abstention())
	return out, err == nil
}
