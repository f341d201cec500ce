package broker

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strconv"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
	"github.com/umwelt-policy/umwelt/internal/net/reserved"
)

// way is where a connection that is allowed may go.
type way struct {
	outbound.Route
	// private holds the private addresses among the route's, as they were judged.
	private []checker.Request
}

// findWay returns the way for a connection that is allowed. No name is looked up
// before this, since a look-up is itself a message.
func (b *Broker) findWay(ctx context.Context, q *question, r *judgement) (way, error) {
	w, err := b.lookUp(ctx, q, r)
	named := &r.Accesses[0].Request
	port, _ := strconv.ParseUint(named.Port, 10, 16) // nothing is dialled without a port
	if err == nil && reserved.Reaches(b.opts.State, w.Addresses, uint16(port)) {
		// Whoever uses a console approves calls, so no grant and no approval opens it.
		return way{}, b.turnDown(ctx, q, refuseHost(named.ID, "port "+named.Port+" is umwelt's console, which is closed to agents"))
	}
	return w, err
}

// lookUp finds the addresses of a connection that are public or granted, and its proxy.
func (b *Broker) lookUp(ctx context.Context, q *question, r *judgement) (way, error) {
	named := &r.Accesses[0].Request
	proxy, err := b.pool.ProxyFor(named)
	if err != nil {
		return way{}, err
	}
	if a, err := netip.ParseAddr(named.ID); err == nil {
		// This very address has been judged, and a proxy can make no other of it.
		return way{Route: outbound.Route{Addresses: []netip.Addr{a}, Proxy: proxy, ByName: proxy != nil && !a.IsUnspecified()}}, nil
	}
	// A proxy looks a name up again, where the answer cannot be checked. So it gets
	// only a name that a person chose, and of any other the checked addresses.
	mayPassName := proxy != nil && isChosen(r.table, named)
	var found []netip.Addr
	if mayPassName {
		found = b.pool.Glance(ctx, named.ID)
		if len(found) == 0 {
			return way{Route: outbound.Route{Proxy: proxy, ByName: true}}, nil
		}
	} else {
		found, err = b.pool.Resolve(ctx, named.ID)
	}
	switch {
	case err != nil && proxy != nil && ctx.Err() == nil:
		return way{}, b.turnDown(ctx, q, refuseHost(named.ID, "it cannot be looked up here, so the proxy might lead it to a private address, "+
			"and only a rule for any host grants it; if it is meant, add it to the world's hosts"))
	case err != nil:
		return way{}, err
	}
	w, err := b.checkAddresses(ctx, q, r, found)
	w.Proxy = proxy
	w.ByName = mayPassName && len(w.Addresses) == len(found) && !slices.ContainsFunc(w.Addresses, netip.Addr.IsLoopback)
	return w, err
}

// isChosen says that a host is allowed for its name: the world lists it, or a
// name that anybody could register beside it would not be allowed as it is.
func isChosen(table *checker.Table, named *checker.Request) bool {
	if _, listed := table.Entity("network", named.ID); listed {
		return true
	}
	stranger := *named
	stranger.ID, stranger.Requested = "umwelt-stranger"+path.Ext(named.ID), false
	return table.Check(&stranger).Verdict != checker.Allow
}

// checkAddresses keeps those of a name's addresses that are public or granted.
func (b *Broker) checkAddresses(ctx context.Context, q *question, r *judgement, found []netip.Addr) (w way, err error) {
	named := &r.Accesses[0].Request
	var ungranted *Refusal
	for _, a := range found {
		a = a.Unmap()
		if !checker.IsPrivate(a.String()) {
			w.Addresses = append(w.Addresses, a)
			continue
		}
		direct := *named
		direct.ID, direct.Requested = a.String(), q.lineage.requested("network", a.String())
		direct.Resolved = true
		d := r.table.Check(&direct)
		// Plain TCP is no request that could meet a condition on the address.
		isPlain := named.Method == ""
		if d.Verdict == checker.Deny || (isPlain && hangsOnRequest(r.table, direct)) {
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
		w.Addresses, w.private = append(w.Addresses, a), append(w.private, direct)
	}
	switch {
	case len(w.Addresses) > 0:
		return w, nil
	case err != nil:
		return w, err
	case ungranted != nil:
		return w, b.turnDown(ctx, q, ungranted)
	}
	return w, fmt.Errorf("%s has no address", named.ID)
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
