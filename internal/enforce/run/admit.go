package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// An admitted is a command that the broker has let through.
type admitted struct {
	broker *broker.Broker
	// run judges, counts and logs what the command goes on to do. It is nil in a dry run.
	run *broker.Run

	// handle is that of the task opened to ask a person, if one was.
	handle broker.Handle
	// asked says that a person saw the call's accesses.
	asked bool
	// gate is the way to the network, if there is one.
	gate *egress.Gate
}

func (r *Command) call() toolcall.Call {
	return toolcall.Call{Context: r.Context, Argv: r.Argv, Cwd: r.Dir}
}

// decide judges the command by the table alone, once that is current for the files that it names.
func (r *Command) decide() (toolcall.Result, error) {
	for {
		judge, err := toolcall.New(r.Source.Table(), r.Source.Root(), toolcall.Options{})
		if err != nil {
			return toolcall.Result{}, err
		}
		call := r.call()
		call.Context.Enforces = checker.AllDuties
		result := judge.Decide(call)
		if changed, err := r.Source.Refresh(&result); err != nil || !changed {
			return result, err
		}
	}
}

// admit puts the command to the broker, and to a person if need be. Close the call afterwards.
func (r *Command) admit(ctx context.Context) (*admitted, error) {
	result, err := r.decide()
	if err != nil {
		return nil, err
	}
	b, err := r.openBroker()
	if err != nil {
		return nil, err
	}
	c := &admitted{broker: b}
	// A conversation's taints can make a call ask that the table alone would allow.
	if mayAsk := result.Decision.Verdict == checker.Ask || r.Conversation != ""; mayAsk && !r.Approved && (r.Wait || r.canPrompt()) {
		err = r.admitAsking(ctx, c)
	} else {
		c.run, err = b.Begin(ctx, broker.HookCall{
			Conversation: cmp.Or(r.Conversation, "run "+rand.Text()), Call: r.call(), CanAsk: r.Approved, Counted: r.Approved,
		})
		c.asked = err == nil && r.Approved && (result.Decision.Verdict == checker.Ask || c.tableAsks())
	}
	if err != nil {
		c.close()
		if refusal, ok := errors.AsType[*broker.Refusal](err); ok && refusal.Control != broker.Unavailable {
			return nil, refused(refusal.Decision)
		}
		return nil, err
	}
	return c, nil
}

// tableAsks says that one of the call's accesses needs approval, given the task's taints.
func (c *admitted) tableAsks() bool {
	return slices.ContainsFunc(c.run.Accesses, func(a toolcall.Access) bool { return a.Decision.Verdict == checker.Ask })
}

func refused(d checker.Decision) error {
	if d.Verdict == checker.Ask {
		return fmt.Errorf("%w: the command needs approval: %s; run it on a terminal, or with --wait and answer with `umwelt approvals`", ErrRefused, explain(d))
	}
	if d.Entity.Type == "file" && d.Cause == checker.Absent {
		return fmt.Errorf("%w: %s; a command line is judged as any call is, so add a projection for the file, or name /tmp, the home folder and system files only in a script", ErrRefused, explain(d))
	}
	return fmt.Errorf("%w: %s", ErrRefused, explain(d))
}

func explain(d checker.Decision) string {
	text := d.Reason
	if d.Entity.ID != "" {
		text = d.Entity.Type + "#" + d.Entity.ID + ": " + text
	}
	if d.Source != "" {
		text += " (" + d.Source + ")"
	}
	return diag.Printable(text)
}

// admitAsking takes the longer way, on which a call can be parked for a person.
func (r *Command) admitAsking(ctx context.Context, c *admitted) (err error) {
	b := c.broker
	spec := broker.TaskSpec{Principal: r.Context.Principal, Mode: r.Context.Mode, Conversation: r.Conversation, TTL: broker.MaxTaskTTL}
	if _, c.handle, err = b.OpenTask(ctx, spec); err != nil {
		return err
	}
	call := broker.Call{Tool: r.Context.Tool, Argv: r.Argv, Cwd: r.Dir}
	credential, err := b.Authorize(ctx, c.handle, call)
	if refusal, ok := errors.AsType[*broker.Refusal](err); ok && refusal.Verdict == checker.Ask {
		if err := r.ask(ctx, c, refusal); err != nil {
			return err
		}
		c.asked = true
		credential, err = b.Authorize(ctx, c.handle, call)
	}
	if err == nil {
		c.run, err = b.Spend(ctx, credential, call)
	}
	return err
}

// ask returns once a parked call has its answer.
func (r *Command) ask(ctx context.Context, c *admitted, parked *broker.Refusal) error {
	if r.Wait {
		r.announce(parked)
		return c.broker.Wait(ctx, c.handle, parked.Approval)
	}
	approval, err := c.broker.Approval(ctx, parked.Approval)
	if err != nil {
		return err
	}
	lines := append(append(approval.Accesses, approval.Unknown...), approval.Reasons...)
	return c.broker.Answer(ctx, parked.Approval, broker.Answer{Approve: r.confirm("The command needs your approval:", lines), By: "the terminal"})
}

// close ends the call and its task. A nil call is left alone.
func (c *admitted) close() {
	if c == nil {
		return
	}
	if c.run != nil {
		c.run.End()
	}
	if c.handle != "" {
		_ = c.broker.EndTask(context.Background(), c.handle) // its handle dies with this process anyway
	}
	_ = c.broker.Close() // every record is already on disk
}

// task ties a sandbox to the call.
func (r *Command) task(c *admitted) sandbox.Task {
	task := sandbox.Task{
		Current: func(folder string) (*toolcall.Judge, error) {
			changed, err := r.Source.Enter(folder)
			if err == nil && changed {
				err = c.broker.Reload(r.Source.Table(), nil)
			}
			return c.broker.Judge(), err
		},
		Meter: func(request checker.Request) error {
			if c.run == nil {
				return nil // a dry run counts nothing
			}
			err := c.run.Access(c.run.Context(), request)
			if refusal, ok := errors.AsType[*broker.Refusal](err); ok && refusal.Verdict == checker.Ask {
				return fmt.Errorf("%w: %s", sandbox.ErrAsk, refusal.Reason)
			}
			return err
		},
	}
	if c.run != nil {
		task.Classes = c.run.Classes()
	}
	for i := 0; c.asked && i < len(c.run.Accesses); i++ {
		task.Approved = append(task.Approved, c.run.Accesses[i].Request)
	}
	if r.canPrompt() {
		task.Approve = func(changes []sandbox.Refusal) bool {
			var lines []string
			for _, change := range changes {
				lines = append(lines, change.String())
			}
			return r.confirm("These changes need your approval:", lines)
		}
	}
	return task
}
