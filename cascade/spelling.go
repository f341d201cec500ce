package cascade

import (
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/pattern/spelling"
)

// A selector on files has two readings: as written, code point for code point,
// and as meant, in any Unicode spelling. Neither holds the other, since `:not()`
// turns them round. A grant matches where both do and a restriction where either
// does, so a second spelling never gains anything that the first is denied.

// spellingMatters reports whether the two readings of a condition on files can differ.
func (c Cond) spellingMatters() bool {
	switch c.Kind {
	case CondGlob:
		return glob.SpellingMatters(c.Value)
	case CondAttr:
		return attrKey("file", c.Name).Kind == DimID && !spelling.IsASCII(c.Value)
	}
	return slices.ContainsFunc(c.Folder, Cond.spellingMatters)
}

func (d *Declaration) grants() bool {
	return d.Property.Kind == Permission && d.Value.Level == checker.Allow
}

// readings holds the shapes of one selector.
type readings struct {
	written, meant *Shape
	// granted is what a grant matches, and restricted what any other declaration does.
	granted, restricted *Shape
}

// settleSpellings gives the shape as written its other readings.
func (s *Shape) settleSpellings(meant *Shape) error {
	s.readings = &readings{written: s, meant: meant}
	combine := func(op func(x, y *a.Lang) (*a.Lang, error)) (*Shape, error) {
		both := *s
		var err error
		if both.IDs, err = op(s.IDs, meant.IDs); err != nil {
			return nil, err
		}
		var inhabited bool
		both.Sample, inhabited = both.IDs.Witness(glob.IDs(s.Type))
		both.Empty = !inhabited || (s.Empty && meant.Empty)
		both.Positive, err = op(s.Positive, meant.Positive)
		return &both, err
	}
	var err error
	if s.readings.granted, err = combine(a.Intersect); err != nil {
		return err
	}
	s.readings.restricted, err = combine(a.Union)
	return err
}

// under returns what a selector matches under one of its declarations.
func (s *Shape) under(d *Declaration) *Shape {
	switch {
	case s.readings == nil:
		return s
	case d.grants():
		return s.readings.granted
	}
	return s.readings.restricted
}

// ranked returns the shape by which two rules are compared. Both are read the
// same way: else a grant would be narrower than a denial with the same selector,
// and so an exception to it.
func (s *Shape) ranked(anySpelling bool) *Shape {
	switch {
	case s.readings == nil:
		return s
	case anySpelling:
		return s.readings.meant
	}
	return s.readings.written
}

// spellsUnicode reports whether an entry names a path with a letter beyond ASCII.
func (e *Entry) spellsUnicode() bool {
	return e.Shape.readings != nil && slices.ContainsFunc(e.Selector.Target.Conds, Cond.beyondASCII)
}

func (c Cond) beyondASCII() bool {
	return !spelling.IsASCII(c.Value) || slices.ContainsFunc(c.Folder, Cond.beyondASCII)
}
