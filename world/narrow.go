package world

import (
	"maps"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

// narrowing builds what one document holds from what it includes.
type narrowing struct {
	diags *diag.List
	d     *document
	w     *World
	bases []base
}

// base is an included world, whose views start at first among the new world's.
type base struct {
	*World
	first int
}

// resolve returns what a document holds.
func (l *loader) resolve(d *document) *World {
	if d.held != nil {
		return d.held
	}
	n := &narrowing{diags: &l.diags, d: d, w: &World{Views: 1, Ignored: l.ignored}}
	for _, included := range d.includes {
		held := l.resolve(included)
		n.bases = append(n.bases, base{held, n.w.Views})
		n.w.Views += held.Views
	}
	l.declareRoles(d, n.bases)
	if d.incomplete {
		// The load has failed already. Without all the includes, narrowing would
		// only add false errors.
		n.bases, n.w.Views = nil, 1
	}
	n.narrowScopes()
	n.narrowEntities()
	n.narrowMounts()
	n.w.dropRepeatedViews()
	if n.w.Views > maxViews {
		l.diags.Errorf(d.source.At(1, 1, 0), "the included worlds give entities their classes in more than %d different ways", maxViews).
			Helpf("restate classes and attributes in fewer files")
		n.w.keepViews([]int{0})
	}
	d.held = n.w
	return n.w
}

func (n *narrowing) narrowScopes() {
	for _, own := range n.d.scopes {
		own.Origin.From = n.d.source.Name
		if n.bases == nil && !own.empty() {
			n.w.Scopes = append(n.w.Scopes, own.Scope)
		}
	}
	met := map[*statedScope]bool{}
	for _, b := range n.bases {
		for _, s := range b.Scopes {
			classes := make([][]string, n.w.Views)
			classes[0] = s.Classes[0]
			copy(classes[b.first:], s.Classes)
			s.Classes, s.Origin.Provenance = classes, snapshot.Included
			if !n.d.narrows[s.Type] {
				n.addScope(s, b)
				continue
			}
			for _, own := range n.d.scopes {
				if own.Type == s.Type && n.meet(own, s, b) {
					met[own] = true
				}
			}
			if len(n.w.Scopes) > maxScopes {
				break
			}
		}
	}
	n.mergeScopes()
	if len(n.w.Scopes) > maxScopes {
		n.diags.Errorf(n.d.source.At(1, 1, 0), "a world may have at most %d scopes, counting each overlap with an included one", maxScopes).
			Helpf("join entries by giving each several patterns")
		n.w.Scopes = nil
		return
	}
	for _, own := range n.d.scopes {
		if n.bases != nil && !met[own] && !own.clipped && !n.holdsListed(own) {
			n.diags.Errorf(own.Span, "the included worlds hold nothing of this scope, %s", describe(&own.Scope)).
				Helpf("`include` only narrows; add it to an included world, or remove it here")
		}
	}
}

// meet adds the overlap of a stated scope and an inherited one, and reports
// whether there is any.
func (n *narrowing) meet(own *statedScope, s Scope, from base) bool {
	if automata.Disjoint(own.IDs, s.IDs) {
		return false
	}
	if err := s.intersect(&own.Scope); err != nil {
		tooComplex(n.diags, own.Span, err)
		return true
	}
	if s.empty() {
		return false
	}
	s.Span, s.Origin = own.Span, own.Origin
	if own.hasClasses {
		s.Classes = slices.Concat(own.Classes, s.Classes[1:])
	}
	n.addScope(s, from)
	return own.Ignorable || !s.Ignorable || !slices.ContainsFunc(n.w.Ignored, func(line Ignore) bool {
		all, err := automata.Subset(s.IDs, line.IDs, beneathRoot(own))
		return all && err == nil
	})
}

// beneathRoot returns the well-formed ids beneath a scope's root.
func beneathRoot(s *statedScope) *automata.Lang { return glob.IDs("file").Prepend(s.Pattern.Root) }

// addScope adds a scope that comes from one include. In the views of the others,
// what they lack of it gets this world's own classes.
func (n *narrowing) addScope(s Scope, from base) {
	n.w.Scopes = append(n.w.Scopes, s)
	for _, other := range n.bases {
		if other == from || len(s.Classes[0]) == 0 {
			continue
		}
		rest := s
		if err := rest.subtractWorld(other.World); err != nil {
			tooComplex(n.diags, s.Span, err)
		} else if !rest.empty() {
			rest.Classes = make([][]string, n.w.Views)
			for view := range other.Views {
				rest.Classes[other.first+view] = s.Classes[0]
			}
			n.w.Scopes = append(n.w.Scopes, rest)
		}
	}
}

func (s *Scope) subtractWorld(w *World) error {
	for _, other := range w.Scopes {
		if other.Type == s.Type {
			if err := s.subtract(other.Pattern); err != nil {
				return err
			}
		}
	}
	for _, e := range w.Listed(s.Type) {
		if s.IDs.Matches(e.ID) {
			if err := s.subtract(snapshot.Pattern{Match: []string{glob.Escape(e.ID)}}); err != nil {
				return err
			}
		}
	}
	return nil
}

// mergeScopes joins the scopes that hold the same ids.
func (n *narrowing) mergeScopes() {
	type identity struct {
		entityType            string
		ids                   automata.Key
		ignorable, enumerated bool
	}
	var merged []Scope
	places := map[identity]int{}
	for _, s := range n.w.Scopes {
		key := identity{s.Type, s.IDs.Key(), s.Ignorable, s.Enumerated}
		if place, known := places[key]; known {
			for view, classes := range s.Classes {
				merged[place].Classes[view] = union(merged[place].Classes[view], classes)
			}
			continue
		}
		s.Classes = slices.Clone(s.Classes)
		places[key], merged = len(merged), append(merged, s)
	}
	n.w.Scopes = merged
}

// holdsListed reports whether a stated scope holds an entity that an include lists.
func (n *narrowing) holdsListed(own *statedScope) bool {
	return slices.ContainsFunc(n.bases, func(b base) bool {
		return slices.ContainsFunc(b.Listed(own.Type), func(e Entity) bool { return n.w.Holds(&own.Scope, e.ID) })
	})
}

func describe(s *Scope) string {
	if s.Type != "file" {
		return s.Type + " " + s.Pattern.Match[0]
	}
	return "the files in " + s.Pattern.Root + "/"
}

// narrowMounts keeps the mounts in which something exists. A world that includes
// others adds none of its own.
func (n *narrowing) narrowMounts() {
	var mounts []Mount
	for _, b := range n.bases {
		mounts = append(mounts, b.Mounts...)
	}
	if n.bases == nil {
		for _, m := range n.d.mounts {
			mounts = append(mounts, m.Mount)
		}
	}
	byID := map[string]Mount{}
	for _, m := range mounts {
		if slices.ContainsFunc(n.w.Scopes, func(s Scope) bool { return s.Type == "file" && (s.IDs.Viable(m.At+"/") || s.IDs.Matches(m.At)) }) ||
			slices.ContainsFunc(n.w.Listed("file"), func(e Entity) bool { return underAny([]string{m.At}, e.ID) }) {
			byID[m.At] = m
		}
	}
	// Nested mounts agree with each other, so the outer one says it all.
	var kept []string
	for _, at := range slices.Sorted(maps.Keys(byID)) {
		if !underAny(kept, at) {
			kept, n.w.Mounts = append(kept, at), append(n.w.Mounts, byID[at])
		}
	}
}

func (w *World) dropRepeatedViews() {
	kept := []int{0}
	for view := 1; view < w.Views && len(kept) <= maxViews; view++ {
		if !slices.ContainsFunc(kept, func(other int) bool { return w.sameView(view, other) }) {
			kept = append(kept, view)
		}
	}
	w.keepViews(kept)
}

func (w *World) sameView(a, b int) bool {
	return !slices.ContainsFunc(w.Scopes, func(s Scope) bool { return !slices.Equal(s.Classes[a], s.Classes[b]) }) &&
		!slices.ContainsFunc(w.Entities, func(e Entity) bool { return !e.Facts[a].Equal(e.Facts[b]) })
}

// Equal reports whether two readings of an entity are the same.
func (f Facts) Equal(other Facts) bool {
	return slices.Equal(f.Classes, other.Classes) && maps.Equal(f.Attributes, other.Attributes)
}

func (w *World) keepViews(views []int) {
	if len(views) == w.Views {
		return
	}
	w.Views = len(views)
	for i := range w.Scopes {
		w.Scopes[i].Classes = pick(w.Scopes[i].Classes, views)
	}
	for i := range w.Entities {
		w.Entities[i].Facts = pick(w.Entities[i].Facts, views)
	}
}

func pick[T any](list []T, places []int) []T {
	picked := make([]T, len(places))
	for i, place := range places {
		picked[i] = list[place]
	}
	return picked
}
