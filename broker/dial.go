package broker

import (
	"context"
	"net"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
)

func (r gateRun) Dial(ctx context.Context, connect checker.Request) (net.Conn, []checker.Request, error) {
	b := r.broker
	q, err := r.question()
	if err != nil {
		return nil, nil, err
	}
	q.requests = []checker.Request{connect}
	if p := b.policy.Load(); p != nil && p.needsRequests(q) {
		return nil, nil, inward.ErrConditional
	}
	judged, err := b.access(ctx, q)
	if err != nil {
		return nil, nil, err
	}
	w, err := b.findWay(ctx, q, judged)
	if err != nil {
		return nil, nil, err
	}
	conn, err := b.pool.Dial(ctx, w.Route, net.JoinHostPort(connect.ID, connect.Port))
	return conn, append(w.private, judged.Accesses[0].Request), err
}

// needsRequests says whether any table must see the requests on a connection.
func (p *policy) needsRequests(q *question) bool {
	for _, answer := range p.evaluate(q, *q.lineage.taints.Load()).answers {
		for _, access := range answer.accesses {
			if hangsOnRequest(answer.judge.Table(), access.Request) {
				return true
			}
		}
	}
	return false
}

// hangsOnRequest says whether the verdict on a connection, or what it counts
// towards, depends on what is then sent over it.
func hangsOnRequest(table *checker.Table, connect checker.Request) bool {
	low, high := table.Bounds(&connect)
	if high == checker.Deny {
		return false
	}
	// A counter that only some requests meet is among the limits of an unknown one, and not of this.
	odd := connect
	odd.Method, odd.Path = "UMWELT", "/umwelt-no-such-path"
	return low != high || len(table.Limits(&connect)) != len(table.Limits(&odd))
}
