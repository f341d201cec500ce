package broker

import (
	"context"
	"net"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
)

func (r gateRun) Dial(ctx context.Context, connect checker.Request, mayBeHTTP bool) (net.Conn, []checker.Request, error) {
	b := r.broker
	q, err := r.question()
	if err != nil {
		return nil, nil, err
	}
	q.requests = []checker.Request{connect}
	if p := b.policy.Load(); p != nil && p.needsRequests(q, mayBeHTTP) {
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
func (p *policy) needsRequests(q *question, mayBeHTTP bool) bool {
	for _, answer := range p.evaluate(q, *q.lineage.taints.Load()).answers {
		for _, access := range answer.accesses {
			table := answer.judge.Table()
			low, high := table.Bounds(&access.Request)
			// Nobody is asked about a whole connection whose requests might need no question.
			if (mayBeHTTP && low != high) || hangsOnRequest(table, access.Request) {
				return true
			}
		}
	}
	return false
}

// hangsOnRequest says whether some of what could be sent over a connection is
// denied, or counted, and the rest is not.
func hangsOnRequest(table *checker.Table, connect checker.Request) bool {
	low, high := table.Bounds(&connect)
	// SSH carries no HTTP request, so it is judged as a hook judges the command `ssh`.
	if high == checker.Deny || connect.Scheme == "ssh" {
		return false
	}
	// A counter that only some requests meet is among the limits of an unknown one, and not of this.
	odd := connect
	odd.Method, odd.Path = "UMWELT", "/umwelt-no-such-path"
	return low == checker.Deny || len(table.Limits(&connect)) != len(table.Limits(&odd))
}
