package gate

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
)

// maxAsks is how often one call is put to a person, if what it would do keeps changing.
const maxAsks = 3

// Parked is told of each call that any gate of this process parks, with its state folder.
// The command sets it before it opens one. It must return at once, since a hook ends only then.
var Parked func(state string, parked *broker.Approval)

func parkedIn(state string) func(context.Context, broker.Approval) {
	if Parked == nil {
		return nil
	}
	return func(_ context.Context, parked broker.Approval) { Parked(state, &parked) }
}

// Reply is what came of asking a person.
type Reply uint8

const (
	// Silence leaves the call refused, and parked in the approvals queue.
	Silence Reply = iota
	// Yes lets the call run, once.
	Yes
	// No denies it.
	No
	// InQueue says to wait, since the person will answer in the approvals queue.
	InQueue
)

// Person is somebody whom an enforcer can reach. A nil Person is nobody.
type Person struct {
	// Name stands for the person in the log.
	Name string
	// Ask shows a parked call, as [Describe] words it.
	Ask func(context.Context, broker.Approval) Reply
}

// withApproval runs decide, and again each time that the person has answered
// what it parked. Without an answer the refusal stands.
func (g *Gate) withApproval(ctx context.Context, person *Person, decide func() error) error {
	err := decide()
	for asked := 0; person != nil && asked < maxAsks; asked++ {
		approval, parked := g.parked(ctx, err)
		if !parked {
			break
		}
		switch reply := person.Ask(ctx, approval); reply {
		case Silence:
			return err
		case InQueue:
			if err := g.inward.Wait(ctx, g.Conversation(), approval.ID); err != nil {
				return err
			}
			err = decide()
		default:
			err = g.answer(ctx, approval, broker.Answer{Approve: reply == Yes, By: person.Name}, decide)
		}
	}
	return err
}

// parked returns the approval for which a refusal waits, if it does.
func (g *Gate) parked(ctx context.Context, err error) (broker.Approval, bool) {
	refusal, refused := errors.AsType[*broker.Refusal](err)
	if !refused || refusal.Verdict != checker.Ask || refusal.Approval == "" {
		return broker.Approval{}, false
	}
	approval, err := g.broker.Approval(ctx, refusal.Approval)
	return approval, err == nil
}

// answer records a person's answer, and decides the call again to use it.
func (g *Gate) answer(ctx context.Context, shown broker.Approval, answer broker.Answer, decide func() error) error {
	// Equal calls share one place in the queue, so they take turns at it.
	g.answering.Lock()
	defer g.answering.Unlock()
	if g.broker.Answer(ctx, shown.ID, answer) == nil {
		return decide()
	}
	// An equal call has used that place up.
	if !answer.Approve {
		return &broker.Refusal{Control: broker.Elevation, Decision: checker.Decision{Cause: checker.Rule, Reason: "a person denied it"}}
	}
	// The yes still stands for this call, if it is parked as the person saw it.
	err := decide()
	again, parked := g.parked(ctx, err)
	if parked && sameQuestion(again, shown) && g.broker.Answer(ctx, again.ID, answer) == nil {
		return decide()
	}
	return err
}

func sameQuestion(a, b broker.Approval) bool {
	return slices.Equal(a.Accesses, b.Accesses) && slices.Equal(a.Unknown, b.Unknown) && slices.Equal(a.Reasons, b.Reasons) &&
		slices.Equal(a.Argv, b.Argv) && bytes.Equal(a.Call.Args, b.Call.Args)
}
