package checker

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// PrivateBlocks returns the addresses that are not ordinary hosts of the
// internet: loopback, private, link-local, multicast and reserved ones, and
// Azure's address for the machine's own host.
func PrivateBlocks() []netip.Prefix { return slices.Clone(privateBlocks()) }

var privateBlocks = sync.OnceValue(func() (blocks []netip.Prefix) {
	for text := range strings.FieldsSeq(`0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12
		192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
		::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20`) {
		blocks = append(blocks, netip.MustParsePrefix(text))
	}
	return blocks
})

// nat64 is the start of the addresses that a gateway passes on to the IPv4
// address in their last four bytes.
var nat64 = [12]byte{1: 0x64, 2: 0xff, 3: 0x9b}

// IsPrivate reports whether a host's id is an address that may lead somewhere
// other than the public internet. A name is not: where it leads is known only to
// whoever dials it, who asks again with [Request.Resolved].
func IsPrivate(host string) bool {
	isName := !strings.Contains(host, ":") && strings.Trim(host, "0123456789.") != ""
	if isName {
		return false
	}
	address, err := netip.ParseAddr(host)
	if err != nil || address.Zone() != "" {
		// Some resolver may read "127.1" as an address, and a zone means a local link.
		return true
	}
	address = address.Unmap()
	bytes := address.As16()
	if [12]byte(bytes[:12]) == nat64 {
		address = netip.AddrFrom4([4]byte(bytes[12:]))
	}
	return slices.ContainsFunc(privateBlocks(), func(block netip.Prefix) bool { return block.Contains(address) })
}

// privateAddress keeps a broad grant, such as `network { allow: true; }`, from
// reaching this machine and its neighbours. For a private address the cascade
// runs once more, and only the rules that name the address can grant it.
func (q *query) privateAddress(found []match) outcome {
	allowed := outcome{verdict: Allow}
	req := q.req
	if req.Type != "network" {
		return allowed
	}
	if req.Open {
		// The verdict is at most Ask already. Only the lower bound needs more.
		mayBeAddress := strings.Trim(req.ID, "0123456789abcdef.:") == ""
		if mayBeAddress && q.assume == worstCase {
			return outcome{verdict: Deny, cause: PrivateAddress}
		}
		return allowed
	}
	if !IsPrivate(req.ID) {
		return allowed
	}
	// The world's author meant an address that they listed, but did not mean
	// that any granted name may lead there.
	_, listed := q.t.Entity("network", req.ID)
	if listed && !req.Resolved {
		return allowed
	}

	var buffer [16]hit
	out := allowed
	for view := range q.t.views {
		hits, _ := q.hits(buffer[:0], found, search{target, view, Connect, 1 << allow})
		if q.t.version == 1 {
			// Version 1 asked more: the very rule that decides must name the address.
			decider := q.permission(hits, allow, Deny).rule
			if decider == nil || !decider.namesAddress {
				return outcome{verdict: Deny, cause: PrivateAddress}
			}
		}
		for i := range hits {
			if !hits[i].rule.namesAddress {
				// It can still deny or ask, but no longer grant.
				hits[i].certainty = min(hits[i].certainty, denialOnly)
			}
		}
		out = out.lower(q.permission(hits, allow, Deny))
	}
	if out.verdict == Deny {
		return outcome{verdict: Deny, cause: PrivateAddress}
	}
	return out
}
