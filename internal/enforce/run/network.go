package run

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
)

// approvalPoll is how often the queue is read while a request waits for a person.
const approvalPoll = 100 * time.Millisecond

// context is the call's, with the classes that its task had when it was admitted.
func (r *Command) context(c *admitted) checker.Context {
	ctx := r.Context
	if c.run != nil {
		ctx.Task = slices.Concat(ctx.Task, c.run.Classes())
	}
	return ctx
}

// openGate gives an admitted call its way to the network.
func (r *Command) openGate(c *admitted, ask func(context.Context, *broker.Refusal) error) {
	c.gate = egress.New(egress.Options{Broker: c.broker, Caller: c.run, Context: r.context(c), Ask: ask})
}

// connect gives a sandbox the placeholders of its secrets, and the proxy if any host can be reached.
func (r *Command) connect(c *admitted, task *sandbox.Task) error {
	table := c.broker.Judge().Table()
	task.Secrets = egress.Placeholders(table, r.context(c))
	if !egress.Possible(table, r.context(c)) {
		return nil
	}
	if c.run == nil {
		task.Network = &sandbox.Network{CA: []byte{}} // a dry run serves nothing
		return nil
	}
	r.openGate(c, r.waiter(c))
	proxy, err := egress.NewProxy(c.gate)
	if err == nil {
		task.Network = &sandbox.Network{Serve: proxy.Serve, CA: proxy.CA()}
	}
	return err
}

// waiter returns what waits for the answer to a parked access, or nil without --wait.
func (r *Command) waiter(c *admitted) func(context.Context, *broker.Refusal) error {
	if !r.Wait {
		return nil
	}
	return func(ctx context.Context, parked *broker.Refusal) error {
		r.announce(parked)
		for {
			open, err := c.broker.Approvals(ctx)
			if err != nil || !slices.ContainsFunc(open, func(a broker.Approval) bool { return a.ID == parked.Approval }) {
				return err
			}
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-time.After(approvalPoll):
			}
		}
	}
}

func (r *Command) announce(parked *broker.Refusal) {
	fmt.Fprintf(r.Stderr, "umwelt: %s\numwelt: waiting for `umwelt approvals approve %s`\n", explain(parked.Decision), parked.Approval)
}
