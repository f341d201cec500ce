package compile

import (
	"maps"
	"slices"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/world"
)

// section is all that the table says of one type.
type section struct {
	name     string
	entities []*world.Entity
	atoms    []*atom
	places   map[automata.Key]*atom
	// facts are the tests of classes and attributes that rules make on this
	// type, by dimension.
	facts map[cascade.DimKey][]fact
}

// atom is one set of ids, and what hangs on it.
type atom struct {
	ids                *automata.Lang
	malformed, ignored bool
	inIgnoredFolder    bool
	scopes             []scope
	rules              []*Rule
}

type scope struct {
	ignorable bool
	facts     []int
	link      string
}

// fact holds of an entity that has a value in the dimension, and whose being
// among the values is as wanted.
type fact struct {
	number int
	values *automata.Lang
	want   bool
}

type layout struct {
	sections []*section
	byName   map[string]*section
	facts    map[factKey]int
	views    int
}

type factKey struct {
	entityType string
	dim        cascade.DimKey
	values     automata.Key
	absent     bool
}

func (p *Program) layOut() *layout {
	l := &layout{byName: map[string]*section{}, facts: map[factKey]int{}, views: max(p.World.Views, 1)}
	for _, t := range p.Sheet.Types {
		if t.Name != "task" {
			s := &section{name: t.Name, places: map[automata.Key]*atom{}, facts: map[cascade.DimKey][]fact{}}
			l.sections, l.byName[t.Name] = append(l.sections, s), s
		}
	}
	for _, r := range p.Rules {
		if s := l.byName[r.Shape.Type]; s != nil {
			a := s.atom(r.Shape.IDs)
			a.rules = append(a.rules, r)
		}
		for _, d := range r.Shape.Dims {
			if isFact(d) {
				l.fact(r.Shape.Type, d)
			}
		}
	}
	for i := range p.World.Entities {
		e := &p.World.Entities[i]
		s := l.byName[e.Type]
		s.entities = append(s.entities, e)
		a := s.atom(automata.Literal(e.ID))
		a.scopes = append(a.scopes, scope{facts: l.holding(s, e.Facts), link: e.Link})
	}
	for _, sc := range p.World.Scopes {
		facts := make([]world.Facts, len(sc.Classes))
		for view, classes := range sc.Classes {
			facts[view].Classes = classes
		}
		s := l.byName[sc.Type]
		a := s.atom(sc.IDs)
		a.scopes = append(a.scopes, scope{ignorable: sc.Ignorable, facts: l.holding(s, facts)})
	}
	for _, ignore := range p.World.Ignored {
		l.byName["file"].atom(ignore.IDs).ignored = true
		if ignore.Beneath != nil {
			l.byName["file"].atom(ignore.Beneath).inIgnoredFolder = true
		}
	}
	for _, s := range l.sections {
		if len(s.atoms) > 0 {
			s.atom(automata.Complement(glob.IDs(s.name))).malformed = true
		}
	}
	return l
}

// stored returns ids as the table keeps them: a file's without its first slash.
func stored(entityType string, ids *automata.Lang) *automata.Lang {
	if entityType == "file" {
		return ids.After("/")
	}
	return ids
}

func (s *section) atom(ids *automata.Lang) *atom {
	ids = stored(s.name, ids)
	key := ids.Key()
	if s.places[key] == nil {
		s.places[key] = &atom{ids: ids}
		s.atoms = append(s.atoms, s.places[key])
	}
	return s.places[key]
}

func isFact(d cascade.Dim) bool {
	return (d.Kind == cascade.DimClass || d.Kind == cascade.DimAttr) && d.Of != "task"
}

// fact numbers the test in a dimension. A test that accepts absence is kept as
// the fact that makes it fail, since facts add up over an entity's scopes.
func (l *layout) fact(targetType string, d cascade.Dim) int {
	of := d.Of
	if of == "" {
		of = targetType
	}
	d.Of = ""
	key := factKey{of, d.DimKey, d.Values.Key(), d.Absent}
	number, known := l.facts[key]
	if !known {
		number = len(l.facts)
		l.facts[key] = number
		facts := l.byName[of].facts
		facts[d.DimKey] = append(facts[d.DimKey], fact{number, d.Values, !d.Absent})
	}
	return number
}

// holding returns the facts that hold in each view, as the checker numbers them.
func (l *layout) holding(s *section, views []world.Facts) []int {
	var out []int
	try := func(view int, kind cascade.DimKind, name, value string) {
		for _, f := range s.facts[cascade.DimKey{Kind: kind, Name: name}] {
			if f.values.Matches(value) == f.want {
				out = append(out, f.number*l.views+view)
			}
		}
	}
	for view, facts := range views {
		for _, class := range facts.Classes {
			try(view, cascade.DimClass, class, "")
		}
		for name, value := range facts.Attributes {
			try(view, cascade.DimAttr, name, value)
		}
	}
	slices.Sort(out)
	return slices.Compact(out)
}

// bucket holds an atom's rules, split by a literal where they are many.
type bucket struct {
	rules    []*Rule
	branches []branch
}

type branch struct {
	key     cascade.DimKey
	byValue map[string]*bucket
}

const (
	// Up to this many rules are quicker tried than looked up.
	smallBucket    = 3
	maxBucketDepth = 3
)

func split(rules []*Rule, used []cascade.DimKey) *bucket {
	b := &bucket{rules: rules}
	for len(b.rules) > smallBucket && len(used) < maxBucketDepth {
		groups := map[cascade.DimKey]map[string][]*Rule{}
		for _, r := range b.rules {
			for _, d := range r.Shape.Dims {
				value, ok := demanded(d)
				if !ok || (d.Kind != cascade.DimID && d.Kind != cascade.DimOperands) || slices.Contains(used, d.DimKey) {
					continue
				}
				if groups[d.DimKey] == nil {
					groups[d.DimKey] = map[string][]*Rule{}
				}
				groups[d.DimKey][value] = append(groups[d.DimKey][value], r)
			}
		}
		if len(groups) == 0 {
			break
		}
		key := slices.MaxFunc(slices.SortedFunc(maps.Keys(groups), cascade.DimKey.Compare),
			func(x, y cascade.DimKey) int { return len(groups[x]) - len(groups[y]) })
		br := branch{key, map[string]*bucket{}}
		for value, group := range groups[key] {
			br.byValue[value] = split(group, append(slices.Clip(used), key))
		}
		b.branches = append(b.branches, br)
		b.rules = slices.DeleteFunc(slices.Clone(b.rules), func(r *Rule) bool {
			d, _ := r.Shape.Dim(key)
			_, moved := demanded(d)
			return moved
		})
	}
	return b
}
