package broker

import (
	"bytes"
	"context"
	"errors"
	"slices"
)

// Tool does what run.Call asks, and must stop when ctx ends.
type Tool func(ctx context.Context, run *Run) ([]byte, error)

// Call decides a call and runs it, as [Broker.Authorize] and then [Broker.Execute]
// would. It does not wait for a person: see [Broker.Wait].
func (b *Broker) Call(ctx context.Context, h Handle, call Call, tool Tool) (result []byte, err error) {
	run, err := b.Start(ctx, h, call)
	if err != nil {
		return nil, err
	}
	toolCtx, span := b.telemetry.begin(run.Context(), "execute", call.Tool)
	defer func() { span.end(ctx, err) }()
	span.task(run.lineage)
	return b.runTool(toolCtx, run, tool)
}

// Start is [Broker.Call] for a caller that runs the tool itself, as [Broker.Spend] is to
// [Broker.Execute]. It mints and spends in one commit: the credential never leaves this
// process, so there is nothing to sign, and no gap after which to judge again.
func (b *Broker) Start(ctx context.Context, h Handle, call Call) (_ *Run, err error) {
	call = call.clone()
	spanCtx, span := b.telemetry.begin(ctx, "authorize", call.Tool)
	defer func() { span.end(spanCtx, err) }()
	q, err := b.callQuestion(spanCtx, span, h, call)
	if err != nil {
		return nil, err
	}
	run := &Run{Call: call, lineage: q.lineage, credential: newID()}
	finish := func(t *transaction) error {
		paid, err := b.admit(spanCtx, t, nil)
		t.log(t.decision())
		if err != nil || !t.allowed() {
			return err
		}
		t.logMint(run.credential)
		b.beginExecution(t, run, paid)
		return nil
	}
	return b.start(ctx, run, func() error { return outcome(b.decide(spanCtx, q, finish)) })
}

// runTool runs the tool of a call that has been let through, and ends the run.
func (b *Broker) runTool(ctx context.Context, run *Run, tool Tool) ([]byte, error) {
	defer run.End()
	result, err := tool(ctx, run)
	if ended, ok := errors.AsType[*Refusal](context.Cause(run.Context())); ok {
		return nil, ended // a task that was revoked meanwhile learns nothing more
	}
	scrubber := b.Scrubber()
	return scrubber.Bytes(result), scrubber.Error(err)
}

// clone gives the tool the bytes that were checked, whatever the caller does with its own.
func (c Call) clone() Call {
	c.Args, c.Argv = bytes.Clone(c.Args), slices.Clone(c.Argv)
	return c
}
