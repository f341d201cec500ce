package cascade

import (
	"slices"
	"strings"
)

// The reference evaluator matches patterns for itself, so that its agreement
// with the automata of a table means something.

// piece matches one character, or any number of them if it repeats.
type piece struct {
	accepts func(rune) bool
	repeats bool
	// optional says that this piece and the slash after it may both be left out.
	optional bool
}

type plainPattern []piece

func anyRune(rune) bool    { return true }
func notSlash(r rune) bool { return r != '/' }

func exactly(want rune) piece { return piece{accepts: func(r rune) bool { return r == want }} }

// globMatches is `:glob()` for a valid pattern without braces.
func globMatches(entityType, pattern, id string) bool {
	if entityType != "file" {
		return pattern == "*" || globPattern(pattern).matches(id)
	}
	if !strings.Contains(pattern, "/") {
		pattern = "**/" + pattern
	}
	pattern = "/" + strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	return globPattern(pattern).matches(id)
}

func globPattern(pattern string) plainPattern {
	var pieces plainPattern
	for p, i := []rune(pattern), 0; i < len(p); i++ {
		next := exactly(p[i])
		switch start := i; p[i] {
		case '*':
			for i+1 < len(p) && p[i+1] == '*' {
				i++
			}
			next = (piece{accepts: notSlash, repeats: true})
			if i > start {
				next.accepts, next.optional = anyRune, start > 0 && p[start-1] == '/' && i+1 < len(p) && p[i+1] == '/'
			}
		case '?':
			next.accepts = notSlash
		case '[':
			next, i = bracket(p, i)
		case '\\':
			i++
			next = exactly(p[i])
		}
		pieces = append(pieces, next)
	}
	return pieces
}

// bracket reads the set that opens at p[i], and returns the place of its "]".
func bracket(p []rune, i int) (piece, int) {
	negated := p[i+1] == '!' || p[i+1] == '^'
	if negated {
		i++
	}
	member := func() rune {
		i++
		if p[i] == '\\' {
			i++
		}
		return p[i]
	}
	var ranges [][2]rune
	for ranges == nil || p[i+1] != ']' {
		low := member()
		high := low
		if p[i+1] == '-' && p[i+2] != ']' {
			i++
			high = member()
		}
		ranges = append(ranges, [2]rune{low, high})
	}
	return piece{accepts: func(r rune) bool {
		return r != '/' && negated != slices.ContainsFunc(ranges, func(ends [2]rune) bool { return ends[0] <= r && r <= ends[1] })
	}}, i + 1
}

// argsPattern reads the pattern of `:args()`.
func argsPattern(pattern string) plainPattern {
	var pieces plainPattern
	for p, i := []rune(pattern), 0; i < len(p); i++ {
		if p[i] == '*' {
			pieces = append(pieces, piece{accepts: anyRune, repeats: true})
			continue
		}
		if p[i] == '\\' && i+1 < len(p) && (p[i+1] == '*' || p[i+1] == '\\') {
			i++
		}
		pieces = append(pieces, exactly(p[i]))
	}
	return pieces
}

func (p plainPattern) matches(text string) bool { return p.search(text, false) }

// couldMatch reports whether the pattern matches something that starts with text.
func (p plainPattern) couldMatch(text string) bool { return p.search(text, true) }

func (p plainPattern) search(text string, open bool) bool {
	s := []rune(text)
	// Remembering what failed keeps many stars from taking exponential time.
	tried := make([]bool, (len(p)+1)*(len(s)+1))
	var from func(i, j int) bool
	from = func(i, j int) bool {
		if i == len(p) || (j == len(s) && open) {
			return j == len(s)
		}
		if tried[i*(len(s)+1)+j] {
			return false
		}
		tried[i*(len(s)+1)+j] = true
		if p[i].optional && from(i+2, j) {
			return true
		}
		for ; p[i].repeats && !from(i+1, j); j++ {
			if j == len(s) || !p[i].accepts(s[j]) {
				return false
			}
		}
		return p[i].repeats || (j < len(s) && p[i].accepts(s[j]) && from(i+1, j+1))
	}
	return from(0, 0)
}
