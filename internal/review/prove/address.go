package prove

import (
	"net/netip"
	"strconv"
	"sync"

	"github.com/umwelt-policy/umwelt/checker"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
	"github.com/umwelt-policy/umwelt/world"
)

// NeedsNaming says that a host is a private address which only a rule that
// names it can grant.
func (s *Side) NeedsNaming(of Subject) solve.Lit {
	private := s.space.Is(of, privateAddresses())
	if of.Resolved {
		return private
	}
	listed := s.holding(of, func(*world.Entity) bool { return true }, func(*world.Scope) bool { return false })
	return s.space.And(private, listed.Not())
}

// namingPart is the cascade of `allow` in which only the rules that name an
// address grant. It holds for every host that needs no such rule.
func (s *Side) namingPart(of Subject, level checker.Verdict) *Part {
	key := partKey{of: of, property: "allow", level: level, namingGrantsOnly: true}
	if s.parts[key] == nil {
		c, part, needed := s.space, s.cut(key, false), s.NeedsNaming(of)
		part.Holds = c.Or(needed.Not(), part.Holds)
		for _, terms := range [][]Term{part.Grants, part.Denials} {
			for i := range terms {
				terms[i].When = c.And(terms[i].When, needed)
			}
		}
		s.parts[key] = part
	}
	return s.parts[key]
}

// privateAddresses is [checker.IsPrivate] as a language, for ids in their canonical spelling.
var privateAddresses = sync.OnceValue(func() *a.Lang {
	colon, dot := a.Text(":"), a.Text(".")
	var ipv4, ipv6, translated []a.Expr
	for _, block := range checker.PrivateBlocks() {
		first, second := hexGroup(block, 0), hexGroup(block, 1)
		bytes := block.Addr().AsSlice()
		firstCanBeZero, secondCanBeZero := bytes[0]|bytes[1] == 0, bytes[2]|bytes[3] == 0
		if block.Addr().Is4() {
			ipv4 = append(ipv4, a.Seq(octet(block, 0), dot, octet(block, 1), dot, octet(block, 2), dot, octet(block, 3)))
			translated = append(translated, a.Seq(first, colon, second))
			continue
		}
		// No IPv6 block is longer than two groups. Groups of zero may be left out.
		ipv6 = append(ipv6, a.Seq(first, colon, second, colon, a.AnyText()))
		if secondCanBeZero {
			ipv6 = append(ipv6, a.Seq(first, a.Text("::"), a.AnyText()))
		}
		if firstCanBeZero {
			ipv6 = append(ipv6, a.Seq(a.Text("::"), a.AnyText()))
		}
	}
	// NAT64 lies in a reserved block, but is as public as the IPv4 address at its end.
	anyGroup := hexGroup(netip.PrefixFrom(netip.IPv6Unspecified(), 0), 0)
	gateway := a.Text("64:ff9b::")
	without := func(all, excluded a.Expr) a.Expr {
		rest, err := a.Minus(a.MustBuild(all), a.MustBuild(excluded))
		if err != nil {
			panic(err) // the blocks are constants, and far below the budget
		}
		return a.Of(rest)
	}
	public := without(a.Seq(gateway, anyGroup, colon, anyGroup), a.Seq(gateway, a.Alt(translated...)))
	return a.MustBuild(a.Alt(a.Alt(ipv4...), without(a.Alt(ipv6...), public)))
})

// span returns the values that some bits of an address, all in one byte, take in a block.
func span(block netip.Prefix, offset, width int) (low, high int) {
	low = int(block.Addr().AsSlice()[offset/8]) >> (8 - width - offset%8) & (1<<width - 1)
	free := min(max(offset+width-block.Bits(), 0), width)
	return low, low + 1<<free - 1
}

func numbers(low, high, base int) a.Expr {
	var texts []a.Expr
	for n := low; n <= high; n++ {
		texts = append(texts, a.Text(strconv.FormatInt(int64(n), base)))
	}
	return a.Alt(texts...)
}

// octet spells one byte of a block in decimal.
func octet(block netip.Prefix, index int) a.Expr {
	low, high := span(block, 8*index, 8)
	if high-low == 255 {
		// The domain of hosts has only numbers that fit.
		digit := a.Bytes(a.ByteRange{Lo: '0', Hi: '9'})
		return a.Seq(digit, a.Star(digit))
	}
	return numbers(low, high, 10)
}

// hexGroup spells sixteen bits of a block in hex, with no leading zeros.
func hexGroup(block netip.Prefix, index int) a.Expr {
	low, high := span(block, 16*index+12, 4)
	// Both are built from the last digit: padded keeps its zeros.
	padded := numbers(low, high, 16)
	short := padded
	for digit := 2; digit >= 0; digit-- {
		low, high = span(block, 16*index+4*digit, 4)
		var ways []a.Expr
		if low == 0 {
			ways = append(ways, short)
		}
		if high > 0 {
			ways = append(ways, a.Seq(numbers(max(low, 1), high, 16), padded))
		}
		short, padded = a.Alt(ways...), a.Seq(numbers(low, high, 16), padded)
	}
	return short
}
