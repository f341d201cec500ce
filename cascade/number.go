package cascade

import (
	"math/big"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/internal/format/decimal"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// The plain decimals that lie above or below a number are a regular language, like
// every other condition. So comparisons need nothing of their own to be ranked or
// proved, and the checker does no arithmetic.

// maxNumber is the length of the longest number in a policy.
const maxNumber = 100

func digitFrom(lowest byte) a.Expr { return a.Bytes(a.ByteRange{Lo: lowest, Hi: '9'}) }
func optional(e a.Expr) a.Expr     { return a.Alt(a.Seq(), e) }
func anyDigits() a.Expr            { return a.Star(digitFrom('0')) }
func anyFraction() a.Expr          { return optional(a.Seq(a.Text("."), digitFrom('0'), anyDigits())) }

func unsigned() a.Expr {
	return a.Seq(a.Alt(a.Text("0"), a.Seq(digitFrom('1'), anyDigits())), anyFraction())
}

// numbers holds the texts of which [decimal.IsPlain] holds.
var numbers = sync.OnceValue(func() *a.Lang { return a.MustBuild(a.Seq(optional(a.Text("-")), unsigned())) })

// magnitude is a number without its sign, and without zeros at the end of its fraction.
type magnitude struct{ whole, fraction string }

func (m magnitude) equal() a.Expr {
	zeros := a.Star(a.Text("0"))
	if m.fraction == "" {
		return a.Seq(a.Text(m.whole), optional(a.Seq(a.Text(".0"), zeros)))
	}
	return a.Seq(a.Text(m.whole+"."+m.fraction), zeros)
}

// greater holds the unsigned numbers that are longer, or have a higher digit where they first differ.
func (m magnitude) greater() a.Expr {
	count := func(n int) a.Expr {
		each := make([]a.Expr, n)
		for i := range each {
			each[i] = digitFrom('0')
		}
		return a.Seq(each...)
	}
	ways := []a.Expr{
		a.Seq(digitFrom('1'), count(len(m.whole)), anyDigits(), anyFraction()),
		a.Seq(a.Text(m.whole+"."+m.fraction), anyDigits(), digitFrom('1'), anyDigits()),
	}
	for i := range len(m.whole) {
		if m.whole[i] < '9' {
			ways = append(ways, a.Seq(a.Text(m.whole[:i]), digitFrom(m.whole[i]+1), count(len(m.whole)-i-1), anyFraction()))
		}
	}
	for i := range len(m.fraction) {
		if m.fraction[i] < '9' {
			ways = append(ways, a.Seq(a.Text(m.whole+"."+m.fraction[:i]), digitFrom(m.fraction[i]+1), anyDigits()))
		}
	}
	return a.Alt(ways...)
}

// compared returns the numbers that stand to a plain decimal as an operator says.
func compared(op, number string) (*a.Lang, error) {
	text, negative := strings.CutPrefix(number, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	m := magnitude{whole, strings.TrimRight(fraction, "0")}
	// Zero is spelt with a sign too, and is not negative for that.
	sign := a.Seq()
	switch {
	case m == magnitude{"0", ""}:
		sign, negative = optional(a.Text("-")), false
	case negative:
		sign = a.Text("-")
	}
	// Outer holds what lies further from zero than the number, on its side.
	outer, outward := m.greater(), ">"
	if negative {
		outer, outward = a.Seq(sign, outer), "<"
	}
	isOutward, takesEqual := strings.HasPrefix(op, outward), strings.HasSuffix(op, "=")
	// The inward side is all the rest, so it has the equal ones just if they are left out here.
	if isOutward == takesEqual {
		outer = a.Alt(outer, a.Seq(sign, m.equal()))
	}
	l, err := a.Build(outer)
	if err != nil || isOutward {
		return l, err
	}
	return a.Minus(numbers(), l)
}

// Admitted returns the amounts that one call may have under a `max-sum`.
func (v Value) Admitted() (*a.Lang, error) {
	below, err := compared("<=", v.Sum)
	if err != nil {
		return nil, err
	}
	negative, err := compared("<", "0")
	if err != nil {
		return nil, err
	}
	return a.Minus(below, negative)
}

// checkComparison checks a condition such as [arg-amount<=100].
func (r *resolver) checkComparison(c Cond, isArgument bool) {
	switch {
	case !isArgument:
		r.diags.Errorf(c.Span, "only a tool's argument can be compared with %s", c.Op).Helpf("write it as in tool#refund[arg-amount%s100]", c.Op)
	case !decimal.IsPlain(c.Value) || len(c.Value) > maxNumber:
		r.diags.Errorf(c.Span, "%q is not a number to compare with", c.Value).
			Helpf("write plain digits, as in 1000, 0.5 or -3, with no exponent, separator, unit or leading zero")
	}
}

// compareNumbers applies an operator to two plain decimals, without automata.
func compareNumbers(actual, op, value string) bool {
	x, _ := new(big.Rat).SetString(actual)
	y, _ := new(big.Rat).SetString(value)
	if x == nil || y == nil {
		return false // it has more digits than can be computed with
	}
	sign := "<=>"[x.Cmp(y)+1]
	return strings.IndexByte(op, sign) >= 0
}
