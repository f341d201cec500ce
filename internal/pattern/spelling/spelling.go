// Package spelling matches a name however Unicode spells it. "ä" is one code
// point when composed and "a" with a combining mark when decomposed. People
// cannot tell the two apart, and disks and editors use both, so a pattern that
// restricts paths must hold every spelling that is canonically equivalent to its own.
//
// The spellings go into the automata, so a checker needs no Unicode tables.
package spelling

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// maxParts is the most code points that a letter may have, with its marks, for
// all their orders to be tried. A longer one is matched as written, composed and decomposed.
const maxParts = 5

// lastDecomposable ends the last block that has canonical decompositions.
const lastDecomposable = 0x2FA1F

// composite is a code point that has a canonical decomposition.
type composite struct {
	whole rune
	parts []rune
}

type characters struct {
	// byFirst holds the composites by the first of their parts.
	byFirst map[rune][]composite
	// marks are the code points that follow the first in some decomposition.
	marks []a.RuneRange
}

var unicodeData = sync.OnceValue(func() characters {
	data := characters{byFirst: map[rune][]composite{}}
	var marks []rune
	var text []byte
	for r := rune(utf8.RuneSelf); r <= lastDecomposable; r++ {
		text = utf8.AppendRune(text[:0], r)
		if norm.NFD.QuickSpan(text) == len(text) {
			continue
		}
		parts := []rune(norm.NFD.String(string(r)))
		data.byFirst[parts[0]] = append(data.byFirst[parts[0]], composite{r, parts})
		marks = append(marks, parts[1:]...)
	}
	data.marks = ranges(marks)
	return data
})

// ranges joins neighbouring code points.
func ranges(runes []rune) []a.RuneRange {
	slices.Sort(runes)
	var out []a.RuneRange
	for _, r := range runes {
		if last := len(out) - 1; last >= 0 && r <= out[last].Hi+1 {
			out[last].Hi = r
		} else {
			out = append(out, a.RuneRange{Lo: r, Hi: r})
		}
	}
	return out
}

// IsASCII reports whether a text is ASCII, which is only matched as written.
func IsASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

// Composed returns the one spelling by which two texts can be compared.
func Composed(s string) string { return norm.NFC.String(s) }

// FirstLetter returns the character that s starts with and its length in s. A
// decomposed one is composed, where one code point can hold it.
func FirstLetter(s string) (rune, int) {
	r, size := utf8.DecodeRuneInString(s)
	end := norm.NFC.NextBoundaryInString(s, true)
	if whole := []rune(Composed(s[:end])); end > size && len(whole) == 1 {
		return whole[0], end
	}
	return r, size
}

// Text matches every spelling of s, each letter by itself, so also mixed ones.
func Text(s string) a.Expr {
	var letters []a.Expr
	for s != "" {
		end := norm.NFC.NextBoundaryInString(s, true)
		var choices []a.Expr
		for _, spelt := range spellings(s[:end]) {
			choices = append(choices, a.Text(spelt))
		}
		letters, s = append(letters, a.Alt(choices...)), s[end:]
	}
	return a.Seq(letters...)
}

// Prepend returns a language with any spelling of s before each of its strings.
func Prepend(s string, l *a.Lang) (*a.Lang, error) {
	if IsASCII(s) {
		return l.Prepend(s), nil
	}
	return a.Build(a.Seq(Text(s), a.Of(l)))
}

// spellings returns the ways to write one letter with its marks.
func spellings(letter string) []string {
	if IsASCII(letter) || !utf8.ValidString(letter) {
		return []string{letter}
	}
	decomposed := norm.NFD.String(letter)
	all := []string{letter, decomposed, Composed(letter)}
	// Use up the parts in every order, alone or as a composite, and keep what means the same.
	var extend func(spelt string, left []rune)
	extend = func(spelt string, left []rune) {
		if len(left) == 0 && norm.NFD.String(spelt) == decomposed {
			all = append(all, spelt)
		}
		for i, r := range left {
			extend(spelt+string(r), slices.Concat(left[:i], left[i+1:]))
			for _, c := range unicodeData().byFirst[r] {
				if rest, ok := without(left, c.parts); ok {
					extend(spelt+string(c.whole), rest)
				}
			}
		}
	}
	if parts := []rune(decomposed); len(parts) <= maxParts {
		extend("", parts)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// without takes each of some parts out of a list, and reports whether all were there.
func without(list, parts []rune) ([]rune, bool) {
	if slices.ContainsFunc(parts, func(r rune) bool { return !slices.Contains(list, r) }) {
		return nil, false
	}
	list = slices.Clone(list)
	for _, r := range parts {
		i := slices.Index(list, r)
		if i < 0 {
			return nil, false
		}
		list = slices.Delete(list, i, i+1)
	}
	return list, true
}

// Mark matches one code point that can be the rest of a decomposed letter.
func Mark() a.Expr { return a.Runes(false, unicodeData().marks...) }

// OneOf matches every spelling of one character of some ranges.
func OneOf(members []a.RuneRange) a.Expr {
	choices := []a.Expr{a.Runes(false, members...)}
	if !slices.ContainsFunc(members, func(r a.RuneRange) bool { return r.Hi >= utf8.RuneSelf }) {
		return choices[0]
	}
	isMember := func(r rune) bool {
		return r >= utf8.RuneSelf && slices.ContainsFunc(members, func(m a.RuneRange) bool { return m.Lo <= r && r <= m.Hi })
	}
	// Spellings that differ only in their last code point share the rest, which
	// keeps a range such as all of Hangul small.
	ends := map[string][]rune{}
	for first, composites := range unicodeData().byFirst {
		for _, c := range composites {
			standsForMember := len(c.parts) == 1 && isMember(first)
			if !isMember(c.whole) && !standsForMember {
				continue
			}
			for _, spelt := range spellings(string(c.whole)) {
				last, size := utf8.DecodeLastRuneInString(spelt)
				start := spelt[:len(spelt)-size]
				ends[start] = append(ends[start], last)
			}
		}
	}
	for _, start := range slices.Sorted(maps.Keys(ends)) {
		choices = append(choices, a.Seq(a.Text(start), a.Runes(false, ranges(ends[start])...)))
	}
	return a.Alt(choices...)
}
