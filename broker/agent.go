package broker

import "context"

// Agent is the broker as one task's agent may use it. It has none of the
// operator's methods, so code that holds only an Agent cannot approve its own
// calls, open a task or read the log. Every error of the broker's is a [*Refusal].
type Agent struct {
	broker *Broker
	handle Handle
}

// Agent returns the agent of a handle's task. The handle is checked on each use.
func (b *Broker) Agent(h Handle) *Agent { return &Agent{b, h} }

// Call decides a call and runs it; see [Broker.Call].
func (a *Agent) Call(ctx context.Context, call Call, tool Tool) ([]byte, error) {
	return a.broker.Call(ctx, a.handle, call, tool)
}

// Authorize returns a credential for an executor elsewhere; see [Broker.Authorize].
func (a *Agent) Authorize(ctx context.Context, call Call) (credential string, err error) {
	return a.broker.Authorize(ctx, a.handle, call)
}

// Wait returns once a person has answered a parked call; see [Broker.Wait].
func (a *Agent) Wait(ctx context.Context, approval string) error {
	return a.broker.Wait(ctx, a.handle, approval)
}

// Watch returns a context that ends with the task; see [Broker.Watch].
func (a *Agent) Watch(ctx context.Context) (watched context.Context, stop func(), err error) {
	return a.broker.Watch(ctx, a.handle)
}

// Delegate opens a sub-task and returns its agent; see [Broker.Delegate].
func (a *Agent) Delegate(ctx context.Context, spec SubTaskSpec) (Task, *Agent, error) {
	task, handle, err := a.broker.Delegate(ctx, a.handle, spec)
	if err != nil {
		return Task{}, nil, err
	}
	return task, a.broker.Agent(handle), nil
}

// Task describes the agent's own task.
func (a *Agent) Task(ctx context.Context) (Task, error) { return a.broker.TaskOf(ctx, a.handle) }

// End gives up the task and its sub-tasks; see [Broker.EndTask].
func (a *Agent) End(ctx context.Context) error { return a.broker.EndTask(ctx, a.handle) }

// String names no handle, so that printing an agent gives nothing away.
func (Agent) String() string { return "broker.Agent" }

// GoString does the same for %#v.
func (a Agent) GoString() string { return a.String() }
