package compile

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// maxComparisons bounds the pairs of rules that are compared.
const maxComparisons = 20_000_000

// settle works out which rule overrides which.
func (p *Program) settle(diags *diag.List) {
	type key struct {
		entityType string
		property   *cascade.Property
		ceiling    int
	}
	var groups [][]*Rule
	places := map[key]int{}
	for _, r := range p.Rules {
		k := key{r.Shape.Type, r.Declaration.Property, r.Ceiling}
		isClamp := r.Cause != checker.Rule && r.Ceiling == 0
		if isClamp || (k.property.Kind != cascade.Permission && k.property.Kind != cascade.Cap) {
			continue
		}
		if _, known := places[k]; !known {
			places[k], groups = len(groups), append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], r)
	}
	s := settler{diags: diags}
	for _, group := range groups {
		s.group(group)
	}
}

type settler struct {
	diags       *diag.List
	comparisons int
	tooCostly   int
}

// maxTooCostly ends the search once the point is made; each such pair is slow.
const maxTooCostly = 5

// group settles the rules for one property of one type.
func (s *settler) group(rules []*Rule) {
	isCap := rules[0].Declaration.Property.Kind == cascade.Cap
	var grants, denials, handles []*Rule
	for _, r := range rules {
		if isCap || r.Declaration.Value.Level != checker.Deny {
			grants = append(grants, r)
		}
		if isCap || r.Declaration.Value.Level != checker.Allow {
			denials = append(denials, r)
			if r.Selector.Handle && !isCap {
				handles = append(handles, r)
			}
		}
	}
	if len(grants) == 0 || len(denials) == 0 {
		return
	}
	around := NewFinder(denials)
	var candidates []*Rule
	for _, g := range grants {
		candidates = around.Around(g.Shape, candidates[:0])
		if _, inMode := firstOf(g.Shape, "mode"); inMode && g.Selector.Handle {
			candidates = append(candidates, handles...)
		}
		slices.SortFunc(candidates, byNumber)
		for _, d := range slices.Compact(candidates) {
			if d == g || (!isCap && d.Declaration.Value.Level >= g.Declaration.Value.Level) {
				continue
			}
			if !s.compare(g, d) {
				return
			}
		}
	}
}

func (s *settler) compare(g, d *Rule) (goOn bool) {
	s.comparisons++
	if s.comparisons > maxComparisons {
		if s.comparisons == maxComparisons+1 {
			s.diags.Errorf(g.Selector.Span, "more than %d pairs of rules overlap and would have to be compared", maxComparisons).
				Helpf("merge rules that differ only in an id, by giving those entities a class")
		}
		return false
	}
	switch relation, err := cascade.Relate(g.Entry, d.Entry); {
	case err != nil:
		cascade.TooCostly(s.diags, g.Entry, d.Entry)
		s.tooCostly++
	case relation != cascade.Tie && relation != cascade.ByImportance:
		g.Overrides = append(g.Overrides, d)
	}
	return s.tooCostly < maxTooCostly
}

func firstOf(s *cascade.Shape, of string) (cascade.Dim, bool) {
	i := slices.IndexFunc(s.Dims, func(d cascade.Dim) bool { return d.Of == of })
	if i < 0 {
		return cascade.Dim{}, false
	}
	return s.Dims[i], true
}

// Finder finds, among many rules for one type, the few that a selector might
// lie inside. Such a rule must accept any sample of the selector, so an index
// of the rules narrows them down without comparing every pair.
type Finder struct {
	index *automata.Index
	rules []map[literal][]*Rule
	found []int32
}

// literal is a value that a rule demands in one dimension. The zero literal
// stands for the rules that demand none.
type literal struct {
	key   cascade.DimKey
	value string
}

// NewFinder indexes rules that all have one type of target.
func NewFinder(rules []*Rule) *Finder {
	f := &Finder{}
	var langs []*automata.Lang
	places := map[automata.Key]int{}
	for _, r := range rules {
		key := r.Shape.IDs.Key()
		if _, known := places[key]; !known {
			places[key], langs, f.rules = len(langs), append(langs, r.Shape.IDs), append(f.rules, map[literal][]*Rule{})
		}
		var demands literal
		for _, d := range r.Shape.Dims {
			// Of several, a principal or an operand is the likeliest to be rare.
			if value, ok := demanded(d); ok && (demands == literal{} || d.Of == "principal" || (demands.key.Kind != cascade.DimOperands && d.Of == "")) {
				demands = literal{d.DimKey, value}
			}
		}
		byLiteral := f.rules[places[key]]
		byLiteral[demands] = append(byLiteral[demands], r)
	}
	f.index = automata.NewIndex(langs)
	return f
}

// demanded returns the one value, or first operand, that a condition accepts.
func demanded(d cascade.Dim) (string, bool) {
	switch {
	case d.Absent:
		return "", false
	case d.Kind == cascade.DimOperands:
		first, _, ok := strings.Cut(d.Values.Prefix(), "\x00")
		return first, ok
	case d.Kind == cascade.DimClass || d.Kind == cascade.DimFlag:
		return "", true
	}
	return d.Values.Single()
}

// Around appends to dst each rule that the shape lies inside, and some others.
// It is not safe for concurrent use.
func (f *Finder) Around(s *cascade.Shape, dst []*Rule) []*Rule {
	f.found = f.index.Match(s.Sample, f.found[:0])
	for _, i := range f.found {
		dst = append(dst, f.rules[i][literal{}]...)
		for _, d := range s.Dims {
			value := d.Sample
			if d.Kind == cascade.DimOperands {
				value, _, _ = strings.Cut(value, "\x00")
			}
			dst = append(dst, f.rules[i][literal{d.DimKey, value}]...)
		}
	}
	return dst
}
