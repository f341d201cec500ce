// Package glob turns the patterns of `:glob()` and `:args()` into languages.
package glob

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/spelling"
)

// The limits on one pattern.
const (
	maxLength  = 4096
	maxChoices = 1024
	maxCached  = 1 << 14
)

var errTooLong = fmt.Errorf("the pattern is longer than %d bytes; shorten it", maxLength)

// Lang returns the ids of a type that a pattern matches, code point for code point.
func Lang(entityType, pattern string) (*a.Lang, error) { return lang(entityType, pattern, false) }

// AnySpelling is [Lang], but a path matches in every Unicode spelling; see package spelling.
func AnySpelling(entityType, pattern string) (*a.Lang, error) {
	return lang(entityType, pattern, IsPath(entityType))
}

// SpellingMatters reports whether [AnySpelling] can differ from [Lang] on a pattern of paths.
func SpellingMatters(pattern string) bool {
	return !spelling.IsASCII(pattern) || strings.ContainsAny(pattern, "?[")
}

func lang(entityType, pattern string, anySpelling bool) (*a.Lang, error) {
	choices, err := Expand(pattern)
	if err != nil {
		return nil, err
	}
	all := a.None()
	for _, p := range choices {
		if p, err = Anchor(entityType, p); err != nil {
			return nil, err
		}
		l, err := compile(p, anySpelling)
		if err != nil {
			return nil, err
		}
		if all, err = a.Union(all, l); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// IsPath reports whether the ids of a type are paths.
func IsPath(entityType string) bool { return entityType == "file" || entityType == "dir" }

// Anywhere returns the files that match any of some patterns, which have no
// braces and each start with "**/". That start crosses no folder with one of the names in notIn.
func Anywhere(patterns []string, notIn ...string) (*a.Lang, error) {
	// Patterns that end alike share their end. Apart, the automaton would have
	// to remember each subset of their starts.
	var tails []string
	heads := map[string][]a.Expr{}
	for _, p := range patterns {
		head, tail := strings.TrimPrefix(p, "**"), ""
		if n := strings.Index(head, "/**"); n >= 0 {
			head, tail = head[:n], head[n:]
		}
		e, err := parse(head, false)
		if err != nil {
			return nil, err
		}
		if heads[tail] == nil {
			tails = append(tails, tail)
		}
		heads[tail] = append(heads[tail], e)
	}
	var choices []a.Expr
	for _, tail := range tails {
		e, err := parse(tail, false)
		if err != nil {
			return nil, err
		}
		choices = append(choices, a.Seq(a.Alt(heads[tail]...), e))
	}
	var names []a.Expr
	for _, name := range notIn {
		names = append(names, a.Text("/"+name))
	}
	crossing, err := a.Build(a.Seq(a.AnyText(), a.Alt(names...), a.Alt(a.Seq(), a.Seq(a.Text("/"), a.AnyText()))))
	if err != nil {
		return nil, err
	}
	return a.Build(a.Seq(a.Of(a.Complement(crossing)), a.Alt(choices...)))
}

// Anchor rewrites a pattern without braces so that it speaks of the whole id:
// for a file, "*.py" becomes "/**/*.py" and "/src/" becomes "/src/**".
func Anchor(entityType, p string) (string, error) {
	switch {
	case p == "":
		return "", errors.New(`an empty pattern matches nothing; write "**" for everything`)
	case !IsPath(entityType):
		if p == "*" {
			return "**", nil
		}
		if entityType == "network" || entityType == "recipient" {
			return strings.ToLower(p), nil
		}
		return p, nil
	case strings.HasPrefix(p, "~/"):
		return "", errors.New(`a pattern starts from the world's root, not from "~"; bring that folder in with a projection and use its "at" path, which in a ceiling is /.home`)
	case strings.HasPrefix(p, "!"):
		return "", errors.New(`"!" does not negate a pattern; use :not(…) or "exclude", or write [\!] for the character itself`)
	}
	rest, rooted := strings.CutPrefix(p, "./")
	if !rooted {
		rest, rooted = strings.CutPrefix(p, "/")
	}
	body, folder := strings.CutSuffix(rest, "/")
	if rest == "" {
		return "/**", nil
	}
	for segment := range strings.SplitSeq(body, "/") {
		if segment == "" || segment == "." || segment == ".." {
			return "", fmt.Errorf("%q can match no file, since ids have no empty, \".\" or \"..\" part; write the path from the root", p)
		}
	}
	if !rooted && !strings.Contains(body, "/") {
		if folder && body != "**" {
			return "", fmt.Errorf("%q is ambiguous; write %q for that folder at the root, or %q for it at any depth", p, "/"+p, "**/"+p)
		}
		body = "**/" + body
	}
	if folder {
		body += "/**"
	}
	return "/" + body, nil
}

// Escape returns a pattern that matches exactly s.
func Escape(s string) string {
	var out strings.Builder
	for i := range len(s) {
		if strings.IndexByte(`\*?[]{},!~`, s[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(s[i])
	}
	return out.String()
}

var cache struct {
	sync.Mutex
	tails map[tailKey]*a.Lang
}

type tailKey struct {
	pattern     string
	anySpelling bool
}

// compile builds only what follows the literal start, which most rules share.
func compile(p string, anySpelling bool) (*a.Lang, error) {
	n := strings.IndexAny(p, `\*?[`)
	if anySpelling && !spelling.IsASCII(p) {
		// Its start is not literal, since it has several spellings.
		e, err := parse(p, anySpelling)
		if err != nil {
			return nil, err
		}
		return a.Build(e)
	}
	if n < 0 {
		return a.Literal(p), nil
	}
	// A slash before the tail tells whether a "**" there is a whole segment.
	lead := ""
	if n > 0 && p[n-1] == '/' {
		lead = "/"
	}
	cache.Lock()
	defer cache.Unlock()
	key := tailKey{p[n-len(lead):], anySpelling}
	tail, known := cache.tails[key]
	if !known {
		e, err := parse(key.pattern, anySpelling)
		if err != nil {
			return nil, err
		}
		if tail, err = a.Build(e); err != nil {
			return nil, err
		}
		if cache.tails == nil || len(cache.tails) > maxCached {
			cache.tails = map[tailKey]*a.Lang{}
		}
		cache.tails[key] = tail
	}
	return tail.Prepend(p[:n-len(lead)]), nil
}

func parse(p string, anySpelling bool) (a.Expr, error) {
	var parts []a.Expr
	text := a.Text
	if anySpelling {
		text = spelling.Text
	}
	// afterExclusion is where the last [!…] ended.
	afterExclusion := -1
	for i := 0; i < len(p); {
		size := 1
		switch p[i] {
		case '*':
			size = len(p[i:]) - len(strings.TrimLeft(p[i:], "*"))
			switch {
			case size == 1:
				parts = append(parts, a.Star(a.Except("/")))
			case i > 0 && p[i-1] == '/' && strings.HasPrefix(p[i+size:], "/"):
				parts = append(parts, a.Alt(a.Seq(), a.Seq(a.AnyText(), a.Text("/"))))
				size++
			default:
				parts = append(parts, a.AnyText())
			}
			if anySpelling && i == afterExclusion {
				// Else "[!ä]*" would match a decomposed "ä", as "a" and then its mark.
				star, err := minus(parts[len(parts)-1], a.Seq(spelling.Mark(), a.AnyText()))
				if err != nil {
					return nil, err
				}
				parts[len(parts)-1] = star
			}
		case '?':
			parts = append(parts, anyCharacter(anySpelling))
		case '[':
			set, n, err := class(p[i:], anySpelling)
			if err != nil {
				return nil, err
			}
			e, err := set.expr(anySpelling)
			if err != nil {
				return nil, err
			}
			parts, size = append(parts, e), n
			if set.negated {
				afterExclusion = i + n
			}
		case '\\':
			if i+1 == len(p) || isWordByte(p[i+1]) {
				return nil, errors.New(`a backslash only escapes a special character; separate folders with "/"`)
			}
			parts, size = append(parts, a.Text(p[i+1:i+2])), 2
		default:
			size = strings.IndexAny(p[i:]+"*", `\*?[`)
			parts = append(parts, text(p[i:i+size]))
		}
		i += size
	}
	return a.Seq(parts...), nil
}

func isWordByte(b byte) bool {
	return (b >= '0' && b <= '9') || (b|0x20 >= 'a' && b|0x20 <= 'z') || b >= utf8.RuneSelf
}

// Wildcard returns the strings that a pattern of `:args()` matches. There "*"
// matches any text, and "\*" and "\\" stand for the characters themselves.
func Wildcard(pattern string) (*a.Lang, error) {
	if len(pattern) > maxLength {
		return nil, errTooLong
	}
	var parts []a.Expr
	var start, text []byte
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\' && i+1 < len(pattern) && (pattern[i+1] == '*' || pattern[i+1] == '\\'):
			i++
			text = append(text, pattern[i])
		case c != '*':
			text = append(text, c)
		case parts == nil:
			start, text, parts = text, nil, []a.Expr{a.AnyText()}
		default:
			text, parts = nil, append(parts, a.Text(string(text)), a.AnyText())
		}
	}
	l, err := a.Build(a.Seq(append(parts, a.Text(string(text)))...))
	if err != nil {
		return nil, err
	}
	return l.Prepend(string(start)), nil
}
