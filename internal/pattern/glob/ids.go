package glob

import (
	"sync"

	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// but matches one character that is not NUL and not in the ranges.
func but(ranges ...a.RuneRange) a.Expr { return a.Runes(true, append(ranges, a.RuneRange{})...) }

func one(r rune) a.RuneRange { return a.RuneRange{Lo: r, Hi: r} }

func some(e a.Expr) a.Expr { return a.Seq(e, a.Star(e)) }

var (
	fileIDs = sync.OnceValue(func() *a.Lang {
		char, plain := but(one('/')), but(one('/'), one('.'))
		start := a.Alt(plain, a.Seq(a.Text("."), plain), a.Seq(a.Text(".."), char))
		return a.MustBuild(some(a.Seq(a.Text("/"), start, a.Star(char))))
	})
	hostIDs = sync.OnceValue(func() *a.Lang {
		upper := a.RuneRange{Lo: 'A', Hi: 'Z'}
		return a.MustBuild(a.Seq(a.Star(but(upper, one('/'))), but(upper, one('/'), one('.'))))
	})
	addressIDs = sync.OnceValue(func() *a.Lang { return a.MustBuild(some(but(a.RuneRange{Lo: 'A', Hi: 'Z'}))) })
	otherIDs   = sync.OnceValue(func() *a.Lang { return a.MustBuild(some(but())) })
	texts      = sync.OnceValue(func() *a.Lang { return a.MustBuild(a.Star(but())) })
)

// IDs returns the well-formed ids of a type: UTF-8 without NUL, never empty. A
// file's is a path from the root with no empty, "." or ".." segment. A host's
// or an address's has no capitals, and a host's no slash or final dot.
func IDs(entityType string) *a.Lang {
	switch entityType {
	case "file", "dir":
		return fileIDs()
	case "network":
		return hostIDs()
	case "recipient":
		return addressIDs()
	}
	return otherIDs()
}

// Texts returns all UTF-8 strings without NUL, the empty one included.
func Texts() *a.Lang { return texts() }
