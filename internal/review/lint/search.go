package lint

import (
	"cmp"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/compile"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
)

// These bound the searches, so that lints take time in proportion to the rules.
const (
	// maxCover is the most rules that together are found to cover another.
	maxCover = 16
	// searchBudget comparisons are shared out among the rules, each of which
	// gets at least minSearch for one search.
	searchBudget = 500_000
	minSearch    = 32
)

// ruleSet is some rules about one type, indexed on first use.
type ruleSet struct {
	rules    []*compile.Rule
	finder   *compile.Finder
	byPrefix map[string][]*compile.Rule
	prefixes []string
}

// around returns each rule that a shape lies inside, and some others.
func (s *ruleSet) around(shape *cascade.Shape) []*compile.Rule {
	if len(s.rules) == 0 {
		return nil
	}
	if s.finder == nil {
		s.finder = compile.NewFinder(s.rules)
	}
	return s.finder.Around(shape, nil)
}

// near yields the rules whose ids start as a shape's do, the nearest first.
func (s *ruleSet) near(shape *cascade.Shape, yield func(*compile.Rule) bool) {
	if s.byPrefix == nil {
		s.byPrefix = map[string][]*compile.Rule{}
		for _, r := range s.rules {
			prefix := r.Shape.IDs.Prefix()
			if s.byPrefix[prefix] == nil {
				s.prefixes = append(s.prefixes, prefix)
			}
			s.byPrefix[prefix] = append(s.byPrefix[prefix], r)
		}
		slices.Sort(s.prefixes)
	}
	visit := func(prefix string) bool {
		return !slices.ContainsFunc(s.byPrefix[prefix], func(r *compile.Rule) bool { return !yield(r) })
	}
	mine := shape.IDs.Prefix()
	first, _ := slices.BinarySearch(s.prefixes, mine)
	for _, prefix := range s.prefixes[first:] {
		if !strings.HasPrefix(prefix, mine) {
			break
		}
		if !visit(prefix) {
			return
		}
	}
	for n := len(mine) - 1; n >= 0; n-- {
		if !visit(mine[:n]) {
			return
		}
	}
}

// meeting returns up to most wanted rules that might match the same call as a
// shape. Unless sure is set, the budget ran out and there may be more.
func (l *linter) meeting(set *ruleSet, shape *cascade.Shape, most int, wanted func(*compile.Rule) bool) (found []*compile.Rule, sure bool) {
	budget := l.budget()
	set.near(shape, func(r *compile.Rule) bool {
		budget--
		if wanted(r) && l.model.overlap(shape, r.Shape) {
			found = append(found, r)
		}
		return len(found) < most && budget > 0
	})
	return found, budget > 0
}

// alone reports whether it is certain that no wanted rule meets a shape.
func (l *linter) alone(set *ruleSet, shape *cascade.Shape, wanted func(*compile.Rule) bool) bool {
	found, sure := l.meeting(set, shape, 1, wanted)
	return sure && len(found) == 0
}

func (l *linter) budget() int { return max(minSearch, searchBudget/max(len(l.Program.Rules), 1)) }

// covering returns wanted rules of which one matches whenever g does in this
// world. It returns nil if there are no such rules, or if g matches nothing.
func (l *linter) covering(set *ruleSet, g *compile.Rule, wanted func(*compile.Rule) bool) []*compile.Rule {
	if len(set.rules) == 0 {
		return nil
	}
	situation, possible := l.model.situation(g.Shape)
	if !possible {
		return nil
	}
	// about yields the candidates for one target that hold in all of g's calls.
	about := func(e sample.Entity, yield func(*compile.Rule) bool) {
		near := set.around(&cascade.Shape{Sample: e.ID, Dims: slices.Concat(situation, describe("", e))})
		near = near[:min(len(near), l.budget())]
		// The strictest is the one to name, and then the most particular.
		slices.SortStableFunc(near, func(x, y *compile.Rule) int {
			return cmp.Or(cmp.Compare(x.Declaration.Value.Level, y.Declaration.Value.Level), cmp.Compare(len(y.Shape.IDs.Prefix()), len(x.Shape.IDs.Prefix())),
				cmp.Compare(x.Selector.Span.Start, y.Selector.Span.Start))
		})
		for _, d := range near {
			if d != g && l.model.sameCalls(d.Shape, g.Shape) && wanted(d) && !yield(d) {
				return
			}
		}
	}
	list, listable := l.model.members(g.Shape, "")
	if !listable {
		return l.coveringScopes(g.Shape, about)
	}
	var cover []*compile.Rule
	for _, e := range list {
		holds := func(d *compile.Rule) bool { return sample.Accepts(d.Shape, "", e) }
		if slices.ContainsFunc(cover, holds) {
			continue
		}
		before := len(cover)
		about(e, func(d *compile.Rule) bool {
			if holds(d) {
				cover = append(cover, d)
			}
			return len(cover) == before
		})
		if len(cover) == before || len(cover) > maxCover {
			return nil
		}
	}
	return cover
}

// coveringScopes is covering for targets that cannot be listed. It takes an id
// that is not yet covered, finds a rule for it, and takes that rule's ids away.
func (l *linter) coveringScopes(g *cascade.Shape, about func(sample.Entity, func(*compile.Rule) bool)) []*compile.Rule {
	var cover []*compile.Rule
	left := l.model.possibleIDs(g)
	for len(cover) <= maxCover {
		id, more := g.Sample, true
		if !left.Matches(id) {
			id, more = left.Witness(glob.IDs(g.Type))
		}
		if !more {
			return cover
		}
		facts, _ := l.World.Facts(g.Type, id, 0)
		before := len(cover)
		about(sample.Entity{ID: id, Facts: facts}, func(d *compile.Rule) bool {
			if ids := l.model.certainIDs(d.Shape, g); ids.Matches(id) {
				if rest, err := a.Minus(left, ids); err == nil {
					left, cover = rest, append(cover, d)
				}
			}
			return len(cover) == before
		})
		if len(cover) == before {
			break
		}
	}
	return nil
}

// possibleIDs returns at least the ids that a shape matches in this world.
func (m *model) possibleIDs(s *cascade.Shape) *a.Lang {
	ids := s.IDs
	narrow := func(class string) {
		if having := m.having(s.Type, class); having != nil {
			if both, err := a.Intersect(ids, having); err == nil {
				ids = both
			}
		}
	}
	narrow("")
	for _, d := range s.Dims {
		if d.Of == "" && d.Kind == cascade.DimClass && !d.Absent {
			narrow(d.Name)
		}
	}
	return ids
}

// certainIDs returns ids on which outer's target matches wherever inner's does.
func (m *model) certainIDs(outer, inner *cascade.Shape) *a.Lang {
	ids := outer.IDs
	for _, d := range outer.Dims {
		if d.Of != "" || !sample.Own(d) || implies(inner, d) {
			continue
		}
		if d.Kind != cascade.DimClass || d.Absent || m.world.Views > 1 {
			return a.None()
		}
		having := m.having(outer.Type, d.Name)
		if having == nil {
			return a.None()
		}
		var err error
		if ids, err = a.Intersect(ids, having); err != nil {
			return a.None()
		}
	}
	return ids
}
