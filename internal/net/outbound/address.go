package outbound

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// reserved holds the blocks that are not ordinary hosts of the internet, beyond
// those that netip knows, and Azure's address for the machine's own host.
var reserved = sync.OnceValue(func() (blocks []netip.Prefix) {
	for text := range strings.FieldsSeq(`0.0.0.0/8 100.64.0.0/10 168.63.129.16/32 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24
		198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4
		::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20`) {
		blocks = append(blocks, netip.MustParsePrefix(text))
	}
	return blocks
})

// Special says whether an address may lead somewhere other than the public internet.
func Special(a netip.Addr) bool {
	a = a.Unmap()
	if netip.MustParsePrefix("64:ff9b::/96").Contains(a) {
		// NAT64 passes it on to the IPv4 address at its end.
		b := a.As16()
		a = netip.AddrFrom4([4]byte(b[12:]))
	}
	return !a.IsGlobalUnicast() || a.IsPrivate() || a.Zone() != "" ||
		slices.ContainsFunc(reserved(), func(p netip.Prefix) bool { return p.Contains(a) })
}
