package prove

import (
	"encoding/binary"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// Region says how all the requests that a shape matches begin. Two shapes can
// match the same request only if, in each part, one's beginning starts the other's.
type Region struct {
	// id begins the target's id. Call begins a command's operands, or a URL's path.
	id, call string
}

// RegionOf returns a shape's region.
func RegionOf(shape *cascade.Shape) Region {
	r := Region{id: shape.IDs.Prefix()}
	id, single := shape.IDs.Single()
	switch {
	case shape.Type == "exec" && single:
		// A denial also reaches a program through the base name of its path.
		r.id = path.Base(id) + "\x00"
	case shape.Type == "exec":
		r.id = ""
	case single:
		r.id = id + "\x00"
	}
	for _, d := range shape.Dims {
		if d.Of == "" && !d.Absent && (d.Kind == cascade.DimOperands || d.Kind == cascade.DimPath) {
			r.call = d.Values.Prefix()
		}
	}
	return r
}

// In returns the side with only those rules for a type that can match in a
// region, where it is the same as the whole. Its cost follows their number.
func (s *Side) In(entityType string, region Region) *Side {
	// A snapshot's link takes its target's rules, wherever that lies.
	if entityType == "file" && len(s.links) > 0 {
		return s
	}
	if s.regions[entityType] == nil {
		index := &prefixMap[*prefixMap[[]int]]{}
		for i, r := range s.Program.Rules {
			if r.Shape.Type != entityType {
				continue
			}
			at := RegionOf(r.Shape)
			if index.values[at.id] == nil {
				index.set(at.id, &prefixMap[[]int]{})
			}
			calls := index.values[at.id]
			calls.set(at.call, append(calls.values[at.call], i))
		}
		s.regions[entityType] = index
	}
	var numbers []int
	for _, calls := range s.regions[entityType].related(region.id) {
		numbers = append(numbers, slices.Concat(calls.related(region.call)...)...)
	}
	slices.Sort(numbers)
	less := *s
	less.rules, less.parts, less.selection = map[[2]string][]*compile.Rule{}, map[partKey]*Part{}, map[[2]string][]byte{}
	id, single := strings.CutSuffix(region.id, "\x00")
	mayMatch := s.mayMatch(entityType, id, !single)
	for _, i := range numbers {
		r := s.Program.Rules[i]
		if !mayMatch(r) {
			continue
		}
		key := [2]string{entityType, r.Declaration.Property.Name}
		less.rules[key], less.selection[key] = append(less.rules[key], r), binary.AppendUvarint(less.selection[key], uint64(i))
	}
	return &less
}

// mayMatch returns a test of whether a rule for a type can be about an id, or if that is
// open, about one that starts so. A pattern such as "*.example.com" has no beginning,
// and yet matches few hosts.
func (s *Side) mayMatch(entityType, id string, open bool) func(*compile.Rule) bool {
	switch {
	case entityType == "exec":
		// A denial also reaches a program through its base name.
		return func(*compile.Rule) bool { return true }
	case open:
		return func(r *compile.Rule) bool { return r.Shape.IDs.Viable(id) }
	}
	if s.indexes[entityType] == nil {
		langs := slices.Repeat([]*automata.Lang{automata.None()}, len(s.Program.Rules))
		for i, r := range s.Program.Rules {
			if r.Shape.Type == entityType {
				langs[i] = r.Shape.IDs
			}
		}
		s.indexes[entityType] = automata.NewIndex(langs)
	}
	matching := map[*compile.Rule]bool{}
	for _, i := range s.indexes[entityType].Match(id, nil) {
		matching[s.Program.Rules[i]] = true
	}
	return func(r *compile.Rule) bool { return matching[r] }
}

// Like returns the side without the rules that refuse the simplest call of a
// shape. It is the same as the whole for that call only.
func (s *Side) Like(shape *cascade.Shape) *Side {
	refuses := func(d cascade.Dim) bool {
		if d.Absent || d.Kind < cascade.DimAccess {
			return false
		}
		own, tested := shape.Dim(d.DimKey)
		if !tested {
			// The simplest call has no flag or argument that the shape does not ask for.
			return d.Kind == cascade.DimFlag || d.Kind == cascade.DimArg
		}
		return !d.Values.Matches(own.Sample)
	}
	less := *s
	less.rules, less.parts, less.selection = map[[2]string][]*compile.Rule{}, map[partKey]*Part{}, nil
	mayMatch := s.mayMatch(shape.Type, shape.Sample, false)
	for key, rules := range s.rules {
		for _, r := range rules {
			if (key[0] != shape.Type || mayMatch(r)) && !slices.ContainsFunc(r.Shape.Dims, refuses) {
				less.rules[key] = append(less.rules[key], r)
			}
		}
	}
	return &less
}

// prefixMap finds the keys that start a text, and those that it starts.
type prefixMap[T any] struct {
	values map[string]T
	// sorted holds the keys, from the first search on.
	sorted []string
}

func (m *prefixMap[T]) set(key string, value T) {
	if m.values == nil {
		m.values = map[string]T{}
	}
	m.values[key] = value
}

func (m *prefixMap[T]) related(text string) []T {
	if m.sorted == nil {
		for key := range m.values {
			m.sorted = append(m.sorted, key)
		}
		slices.Sort(m.sorted)
	}
	var found []T
	for n := range len(text) {
		if value, has := m.values[text[:n]]; has {
			found = append(found, value)
		}
	}
	first, _ := slices.BinarySearch(m.sorted, text)
	for _, key := range m.sorted[first:] {
		if !strings.HasPrefix(key, text) {
			break
		}
		found = append(found, m.values[key])
	}
	return found
}
