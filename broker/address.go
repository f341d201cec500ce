package broker

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"github.com/umwelt-policy/umwelt/checker"
)

// addresses returns where a request that is allowed may be sent. No name is
// looked up before this, since a look-up is itself a message.
func (b *Broker) addresses(ctx context.Context, q *question, r *judgement) ([]netip.Addr, error) {
	named := &r.Accesses[0].Request
	if a, err := netip.ParseAddr(named.ID); err == nil {
		// This very address has been judged.
		return []netip.Addr{a}, nil
	}
	found, err := b.pool.Resolve(ctx, named.ID)
	if err != nil {
		return nil, err
	}
	var usable []netip.Addr
	var ungranted *Refusal
	for _, a := range found {
		a = a.Unmap()
		if !checker.IsPrivate(a.String()) {
			usable = append(usable, a)
			continue
		}
		direct := *named
		direct.ID, direct.Requested = a.String(), q.lineage.requested("network", a.String())
		direct.Resolved = true
		d := r.table.Check(&direct)
		if d.Verdict == checker.Deny {
			ungranted = cmp.Or(ungranted, unnamed(named.ID, a))
			continue
		}
		// One request is counted once, so only what the name did not pay for is settled.
		if d.Verdict == checker.Ask || len(without(r.table.Taints(&direct), r.table.Taints(named)))+len(without(r.table.Limits(&direct), r.table.Limits(named))) > 0 {
			again := *q
			again.requests = []checker.Request{direct}
			if _, refused := b.access(ctx, &again); refused != nil {
				err = cmp.Or(err, refused)
				continue
			}
		}
		usable = append(usable, a)
	}
	switch {
	case len(usable) > 0:
		return usable, nil
	case err != nil:
		return nil, err
	case ungranted != nil:
		return nil, b.turnDown(ctx, q, ungranted)
	}
	return nil, fmt.Errorf("%s has no address", named.ID)
}

func refuseHost(host, reason string) *Refusal {
	return &Refusal{Control: Egress, Decision: checker.Decision{Entity: checker.Ref{Type: "network", ID: host}, Reason: reason}}
}

func unnamed(host string, a netip.Addr) *Refusal {
	selector := "network#" + a.String()
	if a.Is6() {
		selector = fmt.Sprintf("network[id=%q]", a)
	}
	return refuseHost(host, fmt.Sprintf("it leads to %s, a private or special address that is not granted by name; if that is meant, "+
		"add the address to the world's hosts and `%s { allow: true; }` to the policy", a, selector))
}
