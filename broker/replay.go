package broker

import (
	"context"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/toolcall"
)

func init() {
	inward.NewReplayer = func(table *checker.Table, root, state string, calls toolcall.Options) (inward.Replayer, error) {
		b := &Broker{opts: Options{Root: root, State: state, Calls: calls}}
		if err := b.opts.fill(); err != nil {
			return nil, err
		}
		return &replayer{gateSide: gateSide{b}}, b.Reload(table, nil)
	}
}

// replayer takes the steps of [Broker.decide] that lead to a verdict, with counters of its own.
type replayer struct {
	gateSide
	counters ledger.Scratch
}

func (r *replayer) Replay(call inward.Past) (toolcall.Result, error) {
	l := &lineage{rows: []taskRow{{Task: Task{ID: call.Task}}}, grants: []*toolcall.Judge{nil}, requested: call.Requested}
	q := &question{lineage: l, call: call.Call, requests: call.Requests, parent: call.Parent}
	if len(call.Taints) == 0 && call.Parent == "" {
		q.judged = call.Previewed
	}
	j := r.b.policy.Load().evaluate(q, call.Taints)
	if d := call.Narrow(&j.Result); d.Verdict < j.Decision.Verdict {
		j.Decision = d
	}
	if !call.Counted {
		return j.Result, nil
	}
	err := r.counters.Update(call.Time, func(tx *ledger.Tx) error {
		pay, err := j.count(context.Background(), tx, nil)
		if err == nil && !j.denied() {
			pay()
		}
		return err
	})
	return j.Result, err
}
