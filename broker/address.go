package broker

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
)

// addresses returns where a request that is allowed may be sent. No name is
// looked up before this, since a look-up is itself a message.
func (b *Broker) addresses(ctx context.Context, q *question, r *judgement) ([]netip.Addr, error) {
	named := &r.Accesses[0].Request
	if a, err := netip.ParseAddr(named.ID); err == nil {
		// This very address has been judged.
		if _, listed := r.table.Entity("network", named.ID); outbound.Special(a) && !listed && !spells(r.table.Check(named).Rule, named.ID) {
			return nil, b.turnDown(ctx, q, unnamed(named.ID, a))
		}
		return []netip.Addr{a}, nil
	}
	found, err := b.pool.Resolve(ctx, named.ID)
	if err != nil {
		return nil, err
	}
	var usable []netip.Addr
	var ungranted *Refusal
	for _, a := range found {
		if a = a.Unmap(); !outbound.Special(a) {
			usable = append(usable, a)
			continue
		}
		direct := *named
		direct.ID, direct.Requested = a.String(), q.lineage.requested("network", a.String())
		d := r.table.Check(&direct)
		if d.Verdict == checker.Deny || !spells(d.Rule, direct.ID) {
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

// spells says whether a rule that matched an address names it: whole, or by its
// first numbers, as in "10.1.*".
func spells(rule, address string) bool {
	rule, _, _ = strings.Cut(rule, " { ")
	words := strings.FieldsFunc(strings.ToLower(rule), func(r rune) bool { return strings.ContainsRune("#\"'=[](){}, \t\n", r) })
	return slices.ContainsFunc(words, func(word string) bool {
		if !strings.Contains(address, ":") {
			word, _, _ = strings.Cut(word, ":") // a pseudo-class may follow
		}
		start, open := strings.CutSuffix(word, "*")
		return word == address || open && strings.HasPrefix(address, start) && strings.ContainsAny(start, ".:")
	})
}
