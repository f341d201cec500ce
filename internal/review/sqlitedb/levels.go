package sqlitedb

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
	"github.com/umwelt-policy/umwelt/world"
)

// views has a bit for each view of the world in which a rule matches.
type views uint64

func matches(r *compile.Rule, of, id string, facts []world.Facts) views {
	var in views
	for view, f := range facts {
		if sample.Accepts(r.Shape, of, sample.Entity{ID: id, Facts: f}) {
			in |= 1 << view
		}
	}
	return in
}

// level is one type of context. Its first member is the nameless one.
type level struct {
	name    string
	ids     []string
	facts   [][]world.Facts
	byRules map[*compile.Rule]*reading
}

// reading is how one rule divides a level.
type reading struct {
	nameless views
	// others holds the members that the rule may treat otherwise than the nameless one.
	others []difference
}

type difference struct {
	member int
	views  views
}

func newLevels(p *project.Project) []*level {
	names := slices.Clone(builtInLevels)
	for _, t := range p.Sheet.Types {
		if t.Context && !slices.Contains(names, t.Name) {
			names = append(names, t.Name)
		}
	}
	var levels []*level
	for _, name := range names {
		l := &level{name: name, ids: []string{""}, facts: [][]world.Facts{make([]world.Facts, p.World.Views)}, byRules: map[*compile.Rule]*reading{}}
		levels = append(levels, l)
		if name == "task" {
			for _, class := range taskClasses(p.Program) {
				l.ids, l.facts = append(l.ids, class), append(l.facts, slices.Repeat([]world.Facts{{Classes: []string{class}}}, p.World.Views))
			}
			continue
		}
		for _, e := range p.World.Listed(name) {
			l.ids, l.facts = append(l.ids, e.ID), append(l.facts, allFacts(p.World, name, e.ID))
		}
	}
	return levels
}

func taskClasses(p *compile.Program) []string {
	var classes []string
	for _, r := range p.Rules {
		for _, d := range r.Shape.Dims {
			if d.Of == "task" && d.Kind == cascade.DimClass {
				classes = append(classes, d.Name)
			}
		}
	}
	slices.Sort(classes)
	return slices.Compact(classes)
}

// read returns nil for a rule that says nothing of the level.
func (l *level) read(r *compile.Rule) *reading {
	if !slices.ContainsFunc(r.Shape.Dims, func(d cascade.Dim) bool { return d.Of == l.name }) {
		return nil
	}
	if known := l.byRules[r]; known != nil {
		return known
	}
	out := &reading{nameless: matches(r, l.name, "", l.facts[0])}
	// A named tool has arguments that are unknown, where the nameless one has none.
	onCall := slices.ContainsFunc(r.Shape.Dims, func(d cascade.Dim) bool { return d.Of == l.name && !sample.Own(d) })
	first, prefix := 1, ""
	if id, _ := r.Shape.Dim(cascade.DimKey{Of: l.name, Kind: cascade.DimID}); !id.Absent {
		prefix = id.Values.Prefix()
		first, _ = slices.BinarySearch(l.ids, prefix)
	}
	for i := max(first, 1); i < len(l.ids) && strings.HasPrefix(l.ids[i], prefix); i++ {
		if in := matches(r, l.name, l.ids[i], l.facts[i]); in != out.nameless || (onCall && in != 0) {
			out.others = append(out.others, difference{i, in})
		}
	}
	l.byRules[r] = out
	return out
}
