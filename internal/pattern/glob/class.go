package glob

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/spelling"
)

// characterSet is a bracket expression, such as [a-z] or [!.].
type characterSet struct {
	members []a.RuneRange
	negated bool
}

// class reads a bracket expression at the start of p and returns its length.
func class(p string, anySpelling bool) (characterSet, int, error) {
	i, negate := 1, false
	if i < len(p) && (p[i] == '!' || p[i] == '^') {
		i, negate = i+1, true
	}
	next := func() rune {
		if p[i] == '\\' && i+1 < len(p) {
			i++
		}
		r, size := utf8.DecodeRuneInString(p[i:])
		if anySpelling {
			r, size = spelling.FirstLetter(p[i:])
		}
		i += size
		return r
	}
	var ranges []a.RuneRange
	for i < len(p) && (p[i] != ']' || ranges == nil) {
		if strings.HasPrefix(p[i:], "[:") {
			return characterSet{}, 0, errors.New("named classes such as [:alpha:] are not supported; write a range such as [a-z]")
		}
		r := one(next())
		if i+1 < len(p) && p[i] == '-' && p[i+1] != ']' {
			i++
			r.Hi = next()
			if r.Hi < r.Lo {
				return characterSet{}, 0, fmt.Errorf("the range %c-%c runs backwards; swap its ends", r.Lo, r.Hi)
			}
		}
		ranges = append(ranges, r)
	}
	if i == len(p) {
		return characterSet{}, 0, errors.New(`"[" is never closed; add "]", or write [[] for the character itself`)
	}
	return characterSet{ranges, negate}, i + 1, nil
}

// expr matches one character of the set, and never a slash.
func (s characterSet) expr(anySpelling bool) (a.Expr, error) {
	members := a.InvertRunes(append(a.InvertRunes(s.members), one('/')))
	listed := a.Runes(false, members...)
	if anySpelling {
		listed = spelling.OneOf(members)
	}
	if s.negated {
		return minus(anyCharacter(anySpelling), listed)
	}
	return listed, nil
}

// anyCharacter is "?". In any spelling, a decomposed letter is one character too.
func anyCharacter(anySpelling bool) a.Expr {
	codePoint := a.Runes(true, one('/'))
	if anySpelling {
		return a.Seq(codePoint, a.Star(spelling.Mark()))
	}
	return codePoint
}

// minus matches what x does and y does not.
func minus(x, y a.Expr) (a.Expr, error) {
	kept, err := a.Build(x)
	if err != nil {
		return nil, err
	}
	dropped, err := a.Build(y)
	if err != nil {
		return nil, err
	}
	if kept, err = a.Minus(kept, dropped); err != nil {
		return nil, err
	}
	return a.Of(kept), nil
}
