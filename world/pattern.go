package world

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// gitFiles holds .git in any folder and any case, and all beneath it.
var gitFiles = sync.OnceValue(func() *a.Lang {
	either := func(lower, upper string) a.Expr { return a.Alt(a.Text(lower), a.Text(upper)) }
	return a.MustBuild(a.Seq(a.AnyText(), a.Text("/."), either("g", "G"), either("i", "I"), either("t", "T"),
		a.Alt(a.Seq(), a.Seq(a.Text("/"), a.AnyText()))))
})

// language returns the ids that a pattern spells.
func language(entityType string, p snapshot.Pattern) (*a.Lang, error) {
	ids := a.None()
	var err error
	apply := func(operation func(_, _ *a.Lang) (*a.Lang, error), operand *a.Lang, failed error) {
		if err == nil {
			err = failed
		}
		if err == nil {
			ids, err = operation(ids, operand)
		}
	}
	switch {
	case len(p.Match) > 0:
	case entityType == "file":
		// The root itself matches too, since it may be a file.
		apply(a.Union, a.All().Prepend("/"), nil)
		apply(a.Union, a.Literal(""), nil)
	default:
		ids = a.All()
	}
	for _, pattern := range p.Match {
		operand, failed := glob.Lang(entityType, pattern)
		apply(a.Union, operand, failed)
	}
	for _, pattern := range p.Exclude {
		operand, failed := glob.Lang(entityType, pattern)
		apply(a.Minus, operand, failed)
		if entityType == "file" && glob.SpellingMatters(pattern) {
			// What is left out stays out however the disk spells it.
			operand, failed = glob.AnySpelling(entityType, pattern)
			apply(a.Minus, operand, failed)
		}
	}
	if err == nil {
		ids = ids.Prepend(p.Root)
	}
	if p.NoGit {
		apply(a.Minus, gitFiles(), nil)
	}
	if err == nil {
		ids = ids.After(p.Up)
	}
	for _, other := range p.And {
		operand, failed := language(entityType, other)
		apply(a.Intersect, operand, failed)
	}
	for _, other := range p.Not {
		operand, failed := language(entityType, other)
		apply(a.Minus, operand, failed)
	}
	return ids, err
}

func tooComplex(diags *diag.List, at diag.Span, err error) {
	if !errors.Is(err, a.ErrSkipped) {
		diags.Errorf(at, "cannot work out this scope: %v", err).Helpf("split it into entries with fewer wildcards")
	}
}

// empty reports whether a scope holds no well-formed id.
func (s *Scope) empty() bool {
	_, found := s.IDs.Witness(glob.IDs(s.Type))
	return !found
}

// intersect narrows a scope to what another also holds.
func (s *Scope) intersect(other *Scope) error {
	ids, err := a.Intersect(s.IDs, other.IDs)
	switch {
	case err != nil:
		return err
	case ids.Key() == other.IDs.Key():
		s.Pattern = other.Pattern
	case ids.Key() != s.IDs.Key():
		s.Pattern.And = append(slices.Clip(s.Pattern.And), other.Pattern)
	}
	s.IDs, s.Ignorable, s.Enumerated = ids, s.Ignorable || other.Ignorable, s.Enumerated || other.Enumerated
	return nil
}

// subtract takes the ids that a pattern spells out of a scope.
func (s *Scope) subtract(p snapshot.Pattern) error {
	ids, err := language(s.Type, p)
	if err == nil {
		ids, err = a.Minus(s.IDs, ids)
	}
	if err == nil && ids.Key() != s.IDs.Key() {
		s.IDs, s.Pattern.Not = ids, append(slices.Clip(s.Pattern.Not), p)
	}
	return err
}

// checkMounts keeps each id to one meaning. Mounts that overlap must agree, and
// the scopes of the tree lose the ids that a mount has taken; otherwise a
// discovery of the whole tree would hold whatever anyone mounts.
func (l *loader) checkMounts() {
	var all []statedMount
	for _, d := range slices.Backward(l.documents) {
		all = append(all, d.mounts...)
	}
	for i, m := range all {
		for _, other := range all[:i] {
			if l.conflicts(m.Mount, other.Mount) || l.conflicts(other.Mount, m.Mount) {
				l.diags.Errorf(m.span, "%s is already the place of another folder", m.At).
					Notef(other.span, "%s is placed at %s here", other.Root, other.At).Helpf("give the same `root`, or another `at`")
				break
			}
		}
	}
	for _, d := range l.documents {
		for _, s := range d.scopes {
			for _, m := range all {
				if s.Type != "file" || s.mounted {
					break
				}
				if err := s.subtract(snapshot.Pattern{Root: m.At}); err != nil {
					tooComplex(&l.diags, s.Span, fmt.Errorf("beside the projection at %s, %w", m.At, err))
				}
			}
		}
	}
}

func (l *loader) conflicts(outer, inner Mount) bool {
	rest, nested := worldpath.BeneathID(outer.At, inner.At)
	return nested && join(l.root, path.Clean(outer.Root+rest)) != join(l.root, inner.Root)
}
