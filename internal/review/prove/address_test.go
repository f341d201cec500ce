package prove

import (
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
)

func TestThePrivateLanguageIsTheCheckers(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, block := range checker.PrivateBlocks() {
		for range 400 {
			// A few flipped bits land both inside a block and just outside it.
			bytes := block.Addr().AsSlice()
			for range r.IntN(4) {
				bytes[r.IntN(min(len(bytes), 4+12*r.IntN(2)))] ^= 1 << r.IntN(8)
			}
			address, _ := netip.AddrFromSlice(bytes)
			spellings := []netip.Addr{address}
			if address.Is4() {
				spellings = append(spellings, netip.MustParseAddr("64:ff9b::"+address.String()))
			}
			for _, one := range spellings {
				if got := privateAddresses().Matches(one.String()); got != checker.IsPrivate(one.String()) {
					t.Fatalf("%s: the prover says private: %t", one, got)
				}
			}
		}
	}
}
