package lint

import (
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
	"github.com/umwelt-policy/umwelt/world"
)

// maxUnion bounds the scopes and entities that are joined into one language.
const maxUnion = 128

// model compares selectors in one world. The cascade compares them in every
// possible world, so it cannot know that tool#Edit is always a tool.risky.
type model struct {
	world *world.World
	// open holds the types that have scopes, so that their entities cannot be listed.
	open    map[string]bool
	all     map[string][]sample.Entity
	matched map[string][]sample.Entity
	ids     map[[2]string]*a.Lang
}

func newModel(w *world.World) *model {
	m := &model{
		world: w, open: map[string]bool{"task": true},
		all: map[string][]sample.Entity{}, matched: map[string][]sample.Entity{}, ids: map[[2]string]*a.Lang{},
	}
	for i := range w.Scopes {
		m.open[w.Scopes[i].Type] = true
	}
	return m
}

func (m *model) views(entityType, id string) []sample.Entity {
	var out []sample.Entity
	for view := range m.world.Views {
		if facts, exists := m.world.Facts(entityType, id, view); exists {
			out = append(out, sample.Entity{ID: id, Facts: facts})
		}
	}
	return out
}

// members lists the entities that a shape's target or context matches, if they
// can be listed. The caller must not change them.
func (m *model) members(s *cascade.Shape, of string) (list []sample.Entity, listable bool) {
	entityType, ids, nameless := s.Type, s.IDs, false
	if of != "" {
		d, _ := s.Dim(cascade.DimKey{Of: of, Kind: cascade.DimID})
		entityType, ids, nameless = of, d.Values, d.Absent
	}
	refused := func(e sample.Entity) bool { return !sample.Accepts(s, of, e) }
	if id, single := ids.Single(); single && !nameless {
		return slices.DeleteFunc(m.views(entityType, id), refused), true
	}
	if m.open[entityType] {
		return nil, false
	}
	key := []string{entityType, strconv.FormatBool(nameless), ids.Key().Prefix, ids.Key().Rest}
	for _, d := range s.Dims {
		if d.Of == of && sample.Own(d) {
			key = append(key, strconv.Itoa(int(d.Kind)), d.Name, strconv.FormatBool(d.Absent), d.Values.Key().Prefix, d.Values.Key().Rest)
		}
	}
	name := strings.Join(key, "\x00\x01")
	list, cached := m.matched[name]
	if !cached {
		if nameless && !refused(sample.Entity{}) {
			list = append(list, sample.Entity{})
		}
		all := m.population(entityType)
		first, _ := slices.BinarySearchFunc(all, ids.Prefix(), func(e sample.Entity, id string) int { return strings.Compare(e.ID, id) })
		for _, e := range all[first:] {
			if !strings.HasPrefix(e.ID, ids.Prefix()) {
				break
			}
			if !refused(e) {
				list = append(list, e)
			}
		}
		m.matched[name] = list
	}
	return list, true
}

func (m *model) population(entityType string) []sample.Entity {
	all, cached := m.all[entityType]
	if !cached {
		for _, e := range m.world.Listed(entityType) {
			for _, facts := range e.Facts {
				all = append(all, sample.Entity{ID: e.ID, Facts: facts})
			}
		}
		m.all[entityType] = all
	}
	return all
}

// having returns the ids of a type that have a class in some view, or that
// exist if the class is empty. It returns nil if they are too many to join.
func (m *model) having(entityType, class string) *a.Lang {
	key := [2]string{entityType, class}
	if l, cached := m.ids[key]; cached {
		return l
	}
	has := func(classes []string) bool { return class == "" || slices.Contains(classes, class) }
	var parts []*a.Lang
	for _, s := range m.world.Scopes {
		if s.Type == entityType && slices.ContainsFunc(s.Classes, has) {
			parts = append(parts, s.IDs)
		}
	}
	for _, e := range m.population(entityType) {
		if has(e.Classes) {
			parts = append(parts, a.Literal(e.ID))
		}
	}
	m.ids[key] = nil
	if len(parts) > maxUnion {
		return nil
	}
	union := a.None()
	for _, part := range parts {
		var err error
		if union, err = a.Union(union, part); err != nil {
			return nil
		}
	}
	m.ids[key] = union
	return union
}

// contexts returns the types of context that a shape restricts.
func contexts(s *cascade.Shape) []string {
	var types []string
	for _, d := range s.Dims {
		if d.Of != "" && !slices.Contains(types, d.Of) {
			types = append(types, d.Of)
		}
	}
	return types
}

// implies reports whether all that a shape accepts meets a condition, in any world.
func implies(s *cascade.Shape, d cascade.Dim) bool {
	inside, _ := s.Inside(&cascade.Shape{Type: s.Type, IDs: a.All(), Dims: []cascade.Dim{d}})
	return inside
}

// sameCalls reports whether outer accepts every context and every condition on
// the call that inner does. It leaves the target's own id and facts aside.
func (m *model) sameCalls(outer, inner *cascade.Shape) bool {
	for _, d := range outer.Dims {
		if (d.Of == "" && sample.Own(d)) || implies(inner, d) {
			continue
		}
		if !sample.Own(d) {
			return false
		}
		list, listable := m.members(inner, d.Of)
		if !listable || slices.ContainsFunc(list, func(e sample.Entity) bool { return !sample.Accepts(outer, d.Of, e) }) {
			return false
		}
	}
	return true
}

// overlap reports whether two shapes of one type might match the same call.
func (m *model) overlap(x, y *cascade.Shape) bool {
	for _, d := range x.Dims {
		if other, both := y.Dim(d.DimKey); both && (!d.Absent || !other.Absent) && (!d.HasValues || !other.HasValues || a.Disjoint(d.Values, other.Values)) {
			return false
		}
	}
	if a.Disjoint(x.IDs, y.IDs) {
		return false
	}
	for _, of := range append(contexts(x), "") {
		xs, xListable := m.members(x, of)
		ys, yListable := m.members(y, of)
		list, other := xs, y
		if yListable && (!xListable || len(ys) < len(xs)) {
			list, other = ys, x
		}
		if (xListable || yListable) && !slices.ContainsFunc(list, func(e sample.Entity) bool { return sample.Accepts(other, of, e) }) {
			return false
		}
	}
	return true
}

// situation returns a shape's dimensions, with each context that can be listed
// replaced by one entity that meets it. It fails if a context matches nothing.
func (m *model) situation(s *cascade.Shape) ([]cascade.Dim, bool) {
	dims := slices.Clone(s.Dims)
	for _, of := range contexts(s) {
		list, listable := m.members(s, of)
		if !listable {
			continue
		}
		if len(list) == 0 {
			return nil, false
		}
		dims = append(slices.DeleteFunc(dims, func(d cascade.Dim) bool { return d.Of == of && sample.Own(d) }), describe(of, list[0])...)
	}
	return dims, true
}

// describe turns an entity into the samples that compile.Finder looks up.
func describe(of string, e sample.Entity) []cascade.Dim {
	dim := func(kind cascade.DimKind, name, value string) cascade.Dim {
		return cascade.Dim{DimKey: cascade.DimKey{Of: of, Kind: kind, Name: name}, Sample: value, HasValues: true}
	}
	dims := []cascade.Dim{dim(cascade.DimID, "", e.ID)}
	for _, class := range e.Classes {
		dims = append(dims, dim(cascade.DimClass, class, ""))
	}
	for name, value := range e.Attributes {
		dims = append(dims, dim(cascade.DimAttr, name, value))
	}
	return dims
}
