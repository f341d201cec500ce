package cascade

import (
	"strings"
	"unicode"

	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// As in CSS, the flag `i` disregards the case of ASCII letters, and of no others.

// inAnyCase matches a value so. Other letters are matched by text.
func inAnyCase(value string, text func(string) a.Expr) a.Expr {
	var parts []a.Expr
	for _, r := range value {
		if r <= unicode.MaxASCII && unicode.IsLetter(r) {
			parts = append(parts, a.Alt(a.Text(string(unicode.ToLower(r))), a.Text(string(unicode.ToUpper(r)))))
		} else {
			parts = append(parts, text(string(r)))
		}
	}
	// A letter and the marks after it may have a spelling together.
	return a.Alt(a.Seq(parts...), text(value))
}

func lowerASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, s)
}

// anyCase applies the flag `i` to a condition.
func (r *resolver) anyCase(entityType string, c *Cond) {
	switch attrKey(entityType, c.Name).Kind {
	case DimAccess, DimMethod, DimScheme, DimPort:
		return // requests spell these in one case, whatever the call does
	case DimID:
		if entityType == "network" || entityType == "recipient" {
			return
		}
	default:
	}
	c.AnyCase = true
	if strings.ContainsFunc(c.Value, func(r rune) bool { return r > unicode.MaxASCII && unicode.SimpleFold(r) != r }) {
		r.doubt(c.Span, "as in CSS, the flag i covers only the letters A to Z, so %q matches no other case of its other letters", c.Value).
			Helpf("name each spelling in an :is()")
	}
}

// meets applies a condition to an attribute's value.
func (c Cond) meets(actual string) bool {
	switch {
	case c.Compares():
		return compareNumbers(actual, c.Op, c.Value)
	case c.AnyCase:
		return compare(lowerASCII(actual), c.Op, lowerASCII(c.Value))
	}
	return compare(actual, c.Op, c.Value)
}
