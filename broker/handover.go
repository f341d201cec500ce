package broker

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// maxHandovers is how many calls of one task can be on their way to a proxy. One
// that is forgotten is only counted and asked about again.
const maxHandovers = 64

// handover is what a hook leaves for the MCP proxy that will see the same call.
// The proxy still judges the call by its own table, but does not count it again,
// ask again, or hold against it the classes that it has itself given the task.
type handover struct {
	// Tool is the hook's name for the tool, and Args the digest of the arguments.
	Tool string    `json:"tool"`
	Args string    `json:"args"`
	Made time.Time `json:"made"`

	Paid   []receipt `json:"paid,omitempty"`
	Gained []string  `json:"gained,omitempty"`
	// Asked has what the harness was told to ask a person about; see [askedAbout].
	Asked []string `json:"asked,omitempty"`
}

func argsDigest(args map[string]json.RawMessage) string { return credential.Call{Args: args}.Digest() }

// askedAbout lists all that a judgement needs a person for, each with its rule.
func askedAbout(j *judgement) []string {
	if !j.needsPerson() {
		return nil
	}
	asked := union([]string{"rule " + j.Decision.Rule}, j.Unknown)
	for i := range j.asks {
		asked = append(asked, askText(&j.asks[i]))
	}
	return union(asked, nil)
}

func askText(a *toolcall.Access) string {
	if a.Request.Type == "tool" {
		return "rule " + a.Decision.Rule // the two may spell the tool differently
	}
	return detailText(&a.Request) + " by rule " + a.Decision.Rule
}

// handOver leaves word of a call that a hook has let through.
func (b *Broker) handOver(ctx context.Context, t *transaction, run *Run) error {
	key := handoverPrefix + t.lineage.task().ID
	list, err := ledger.Get[[]handover](ctx, t.tx, key)
	list = slices.DeleteFunc(list, func(h handover) bool { return b.expired(&h) })
	list = append(list, handover{
		Tool: t.call.Context.Tool, Args: argsDigest(t.call.Args), Made: t.tx.Now,
		Paid: run.paid, Gained: run.gained, Asked: askedAbout(t.judgement),
	})
	ledger.Put(t.tx, key, list[max(len(list)-maxHandovers, 0):])
	return err
}

// expired gives a person as long to answer the harness as to answer the queue.
func (b *Broker) expired(h *handover) bool { return b.opts.Now().Sub(h.Made) >= b.opts.ApprovalTTL }

// latestHandover returns the place of the last handover of a proxy's call, or -1.
// An earlier one may be of a call that the person turned down.
func (b *Broker) latestHandover(list []handover, call *inward.Proxied) int {
	if len(list) == 0 {
		return -1
	}
	args := argsDigest(call.Args)
	for i, h := range slices.Backward(list) {
		if h.Args == args && call.IsTool(h.Tool) && !b.expired(&h) {
			return i
		}
	}
	return -1
}

// findHandover returns the conversation of a call, and the handover for it if there
// is one. A client can be in several conversations, and only its hook knows in which.
func (b *Broker) findHandover(ctx context.Context, call *inward.Call) (conversation string, _ *handover, _ error) {
	if call.Proxied == nil {
		return call.Conversation, nil, nil
	}
	recent, err := conversationsOf(ctx, b.opts.Store, call.Conversation)
	if err != nil {
		return "", nil, err
	}
	conversation = call.Conversation
	var found *handover
	for _, candidate := range recent {
		list, err := ledger.Get[[]handover](ctx, b.opts.Store, handoverPrefix+ConversationTask(candidate))
		if err != nil {
			return "", nil, err
		}
		i := b.latestHandover(list, call.Proxied)
		if i >= 0 && (found == nil || list[i].Made.After(found.Made)) {
			conversation, found = candidate, &list[i]
		}
	}
	return conversation, found, nil
}

// takeHandover credits a proxy's call with what its hook has done, and returns the
// receipts. Calling use deletes the handover, since it is good for one call.
func (b *Broker) takeHandover(ctx context.Context, t *transaction, call *inward.Proxied) (paid []receipt, use func(), err error) {
	key := handoverPrefix + t.lineage.task().ID
	list, err := ledger.Get[[]handover](ctx, t.tx, key)
	if err != nil {
		return nil, nil, err
	}
	i := b.latestHandover(list, call)
	if i < 0 {
		// An equal call has just used it up, so this one is judged again as a new call.
		t.handed = nil
		return nil, nil, errStale
	}
	h := list[i]
	// The harness sends a call on only after a yes. But a proxy that is younger than
	// the question may have been started by the agent, to get round a no.
	answered := call.Started.Before(h.Made)
	if t.needsPerson() && answered && len(without(askedAbout(t.judgement), h.Asked)) == 0 {
		t.Decision.Verdict, t.Decision.Reason, t.control = checker.Allow, approvedInHarness, ""
	}
	return h.Paid, func() {
		if len(list) == 1 {
			t.tx.Set(key, nil)
		} else {
			ledger.Put(t.tx, key, slices.Delete(list, i, i+1))
		}
	}, nil
}
