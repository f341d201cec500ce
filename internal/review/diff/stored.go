package diff

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/materialize"
	"github.com/umwelt-policy/umwelt/world"
)

// stored is a snapshot with what an outline abbreviates spelt out.
type stored struct {
	*snapshot.Snapshot
	scopes   []storedScope
	entities map[[2]string]*snapshot.Entity
	// folders holds the rights that an outline gives a folder, by its id with a final slash.
	folders map[string]snapshot.Rights
}

type storedScope struct {
	snapshot.Scope
	text      string
	ids       *automata.Lang
	projected bool
}

func readStored(path string) (*stored, error) {
	read, err := materialize.Read(path)
	if err != nil {
		return nil, err
	}
	s := &stored{Snapshot: read, entities: map[[2]string]*snapshot.Entity{}, folders: map[string]snapshot.Rights{}}
	for i, scope := range slices.Concat(s.Discoveries, s.Projections) {
		one := storedScope{Scope: scope, projected: i >= len(s.Discoveries)}
		one.Not = slices.DeleteFunc(slices.Clone(one.Not), s.IsMount)
		one.text = storedText(one)
		for _, m := range s.Mounts {
			if scope.Type == "file" && !strings.HasPrefix(scope.Root+"/", m.At+"/") {
				one.Not = append(one.Not, snapshot.Pattern{Root: m.At})
			}
		}
		if one.ids, err = world.StoredIDs(one.Scope); err != nil {
			return nil, fmt.Errorf("cannot read the snapshot %s: %w; write it anew with `umwelt materialize`", path, err)
		}
		s.scopes = append(s.scopes, one)
	}
	for i := range s.Entities {
		switch e := &s.Entities[i]; {
		case e.Type == snapshot.Folder:
			s.folders[e.ID] = e.Rights
		case e.Harness != "":
			s.addHarness(e)
		default:
			s.entities[[2]string{e.Type, e.ID}] = e
		}
	}
	return s, nil
}

// addHarness comes before the line of any tool that has its own.
func (s *stored) addHarness(line *snapshot.Entity) {
	for _, id := range harness.Tools(line.Harness) {
		e := &snapshot.Entity{Type: "tool", ID: id, Facts: snapshot.Facts{Classes: harness.Classes(id)}, Rights: line.Rights}
		if i := slices.IndexFunc(line.Except, func(x snapshot.Exception) bool { return slices.Contains(x.Tools, id) }); i >= 0 {
			e.Rights = line.Except[i].Rights
		}
		s.entities[[2]string{e.Type, id}] = e
	}
}

func storedText(scope storedScope) string {
	p := scope.Pattern
	p.Match, p.Exclude = slices.Sorted(slices.Values(p.Match)), slices.Sorted(slices.Values(p.Exclude))
	text := scopeText(scope.Type, p, scope.Classes, !scope.projected && !scope.Gitignore)
	for _, view := range scope.Views {
		text += fmt.Sprintf(", in an included world %v", view.Classes)
	}
	return text
}

// entity returns what is listed under an id, or else what the projections make of it.
func (s *stored) entity(key [2]string) *snapshot.Entity {
	if e := s.entities[key]; e != nil {
		return e
	}
	var e *snapshot.Entity
	for _, scope := range s.scopes {
		// Whether a file is there is a fact about the tree, which a projection does not settle.
		if !scope.projected || scope.Type != key[0] || scope.Type == "file" || !scope.ids.Matches(key[1]) {
			continue
		}
		if e == nil {
			e = &snapshot.Entity{Type: key[0], ID: key[1], Rights: scope.Rights, Views: scope.Views}
		}
		e.Classes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(e.Classes, scope.Classes))))
	}
	return e
}

// inherited returns the rights of the nearest folder above a file or at a folder.
func (s *stored) inherited(id string) snapshot.Rights {
	for end := strings.LastIndexByte(id, '/'); end >= 0; end = strings.LastIndexByte(id[:end], '/') {
		if rights, given := s.folders[id[:end+1]]; given {
			return rights
		}
	}
	return snapshot.Rights{}
}

// union joins the ids of the scopes of a type that pass a test. It is nil past the budget.
func (s *stored) union(entityType string, wanted func(storedScope) bool) *automata.Lang {
	all := automata.None()
	for _, scope := range s.scopes {
		if scope.Type != entityType || !wanted(scope) {
			continue
		}
		var err error
		if all, err = automata.Union(all, scope.ids); err != nil {
			return nil
		}
	}
	return all
}

// covers reports whether it is certain that the snapshot holds all that another's scope does.
func (s *stored) covers(other storedScope) bool {
	// A scope that keeps what git ignores is covered only by others that do.
	held := s.union(other.Type, func(own storedScope) bool { return other.Gitignore || !own.Gitignore })
	if held == nil {
		return false
	}
	within, err := automata.Subset(other.ids, held, glob.IDs(other.Type))
	return within && err == nil
}

// classesIn returns a scope's classes in one view.
func (scope storedScope) classesIn(view int) []string {
	if view == 0 || view > len(scope.Views) {
		return scope.Classes
	}
	return scope.Views[view-1].Classes
}

func (s *stored) viewCount() int {
	n := 1
	for _, scope := range s.scopes {
		n = max(n, 1+len(scope.Views))
	}
	return n
}

// keepsClasses reports whether each reading that before has of a type's scopes
// is one of after's, on the ids that both hold. A call is decided in every
// reading and the lowest answer stands, so a further one can only narrow.
func keepsClasses(before, after *stored, entityType string) bool {
	classes := map[string]bool{}
	for _, scope := range slices.Concat(before.scopes, after.scopes) {
		for view := 0; view <= len(scope.Views) && scope.Type == entityType; view++ {
			for _, class := range scope.classesIn(view) {
				classes[class] = true
			}
		}
	}
	agree := func(old, now int, class string, ignored bool) bool {
		counts := func(scope storedScope) bool { return !ignored || !scope.Gitignore }
		langs := []*automata.Lang{
			before.union(entityType, counts), after.union(entityType, counts),
			before.union(entityType, func(s storedScope) bool { return counts(s) && slices.Contains(s.classesIn(old), class) }),
			after.union(entityType, func(s storedScope) bool { return counts(s) && slices.Contains(s.classesIn(now), class) }),
		}
		if slices.Contains(langs, nil) {
			return false
		}
		had, errHad := automata.Intersect(langs[2], langs[1])
		has, errHas := automata.Intersect(langs[3], langs[0])
		return errHad == nil && errHas == nil && had.Key() == has.Key()
	}
	for old := range before.viewCount() {
		isKept := false
		for now := range after.viewCount() {
			isKept = isKept || !slices.ContainsFunc(slices.Collect(maps.Keys(classes)), func(class string) bool {
				return !agree(old, now, class, false) || !agree(old, now, class, true)
			})
		}
		if !isKept {
			return false
		}
	}
	return true
}
