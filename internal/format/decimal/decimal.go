// Package decimal computes exactly with numbers that are written as plain decimals:
// as in JSON, but without an exponent.
package decimal

import (
	"math/big"
	"strconv"
	"strings"
)

// MaxLength is the length of the longest number that is computed with.
const MaxLength = 1000

// IsPlain says whether a text is a plain decimal, of any length.
func IsPlain(text string) bool {
	whole, fraction, hasPoint := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	hasLeadingZero := len(whole) > 1 && whole[0] == '0'
	return isDigits(whole) && !hasLeadingZero && (!hasPoint || isDigits(fraction))
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// Parse reads a plain decimal. It fails on any other text, and on a very long one.
func Parse(text string) (*big.Rat, bool) {
	if len(text) > MaxLength || !IsPlain(text) {
		return nil, false
	}
	return new(big.Rat).SetString(text)
}

// Format writes a sum of decimals in its shortest plain form.
func Format(n *big.Rat) string {
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}

// FromJSON returns the shortest plain form of a JSON number, unless that is very long.
func FromJSON(number string) (string, bool) {
	if len(number) <= MaxLength && IsPlain(number) {
		return shortest(number), true
	}
	mantissa, exponent, hasExponent := strings.Cut(strings.ToLower(number), "e")
	power, err := strconv.Atoi(exponent)
	// The exponent is checked first, since 1e999999999 would fill the memory.
	isVast := hasExponent && (err != nil || power < -MaxLength || power > MaxLength)
	if isVast || len(mantissa) > MaxLength || !IsPlain(mantissa) {
		return "", false
	}
	n, ok := new(big.Rat).SetString(number)
	if !ok {
		return "", false
	}
	plain := Format(n)
	return plain, len(plain) <= MaxLength
}

// shortest drops the zeros that end a plain decimal's fraction, and the sign of zero.
func shortest(plain string) string {
	if strings.Contains(plain, ".") {
		plain = strings.TrimSuffix(strings.TrimRight(plain, "0"), ".")
	}
	if plain == "-0" {
		return "0"
	}
	return plain
}
