package diff

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/materialize"
	"github.com/umwelt-policy/umwelt/world"
)

// Snapshots compares two files from `umwelt materialize`. With no policy to go
// by, whatever some policy could make into more authority is a widening.
func Snapshots(from, to string) (*Report, error) {
	before, err := materialize.Read(from)
	if err != nil {
		return nil, err
	}
	after, err := materialize.Read(to)
	if err != nil {
		return nil, err
	}
	if before.Level != after.Level {
		return nil, fmt.Errorf("%s is at the level %s and %s at %s; write both with the same --level", from, before.Level, to, after.Level)
	}
	r := newReport()
	r.entities(before, after)
	r.texts(scopeTexts(before), scopeTexts(after))
	r.counts(before, after)
	r.clamps(before, after)
	for _, m := range after.Mounts {
		if i := slices.IndexFunc(before.Mounts, func(old snapshot.Mount) bool { return old.At == m.At }); i >= 0 && before.Mounts[i] != m {
			r.add(true, &Change{Verb: changed, Cause: "mount " + m.At, Before: &before.Mounts[i].Root, After: &m.Root})
		}
	}
	return r, nil
}

func presence(name string, before, after bool) *Change {
	return &Change{
		Verb: either(before == after, changed, either(after, added, removed)), Cause: name,
		Before: new(strconv.FormatBool(before)), After: new(strconv.FormatBool(after)),
	}
}

func (r *Report) entities(before, after *snapshot.Snapshot) {
	add := func(widens bool, e *snapshot.Entity, was, is bool, note string) {
		ch := presence(e.Type+"#"+e.ID, was, is)
		ch.Example, ch.Note = &query.Query{Entity: ch.Cause, Property: "available"}, note
		r.add(widens, ch)
	}
	left := map[[2]string]*snapshot.Entity{}
	for i, e := range before.Entities {
		left[[2]string{e.Type, e.ID}] = &before.Entities[i]
	}
	for i := range after.Entities {
		e := &after.Entities[i]
		old := left[[2]string{e.Type, e.ID}]
		if delete(left, [2]string{e.Type, e.ID}); old == nil {
			add(true, e, false, true, "")
			continue
		}
		x, y := restored(old), restored(e)
		all := remarks(x, y)
		switch classes := classChange(old.Classes, e.Classes); {
		case classes != "":
			all = append(all, remark{widens: true, text: "rules may match it otherwise" + classes})
		case old.Link != e.Link:
			all = append(all, remark{widens: true, text: "it leads to " + cmp.Or(e.Link, "no other file")})
		case len(all) == 0 && !sameViews(x.Facts, y.Facts, world.Facts.Equal):
			all = append(all, remark{widens: true, text: "its attributes changed, so rules may match it otherwise"})
		}
		for _, widens := range []bool{true, false} {
			if note, _ := joined(all, widens); note != "" {
				add(widens, e, true, true, note)
			}
		}
	}
	for i, e := range before.Entities {
		if left[[2]string{e.Type, e.ID}] != nil {
			add(false, &before.Entities[i], true, false, "")
		}
	}
}

func restored(stored *snapshot.Entity) *world.Entity {
	e := &world.Entity{Type: stored.Type, ID: stored.ID, Described: stored.Described, Facts: []world.Facts{world.Facts(stored.Facts)}}
	for _, view := range stored.Views {
		e.Facts = append(e.Facts, world.Facts(view))
	}
	for _, arg := range stored.Args {
		e.Args = append(e.Args, world.Arg{Name: arg.Name, Effect: arg.Effect})
	}
	for _, line := range stored.Usage {
		e.Usage = append(e.Usage, world.Line{Text: line})
	}
	return e
}

func scopeTexts(s *snapshot.Snapshot) []string {
	var texts []string
	for i, scope := range slices.Concat(s.Discoveries, s.Projections) {
		p := scope.Pattern
		p.Match, p.Exclude = slices.Sorted(slices.Values(p.Match)), slices.Sorted(slices.Values(p.Exclude))
		text := scopeText(scope.Type, p, scope.Classes, i < len(s.Discoveries) && !scope.Gitignore)
		for _, view := range scope.Views {
			text += fmt.Sprintf(", in an included world %v", view.Classes)
		}
		texts = append(texts, text)
	}
	return texts
}

func (r *Report) texts(before, after []string) {
	for _, text := range without(after, before) {
		r.add(true, presence(text, false, true))
	}
	for _, text := range without(before, after) {
		r.add(false, presence(text, true, false))
	}
}

func (r *Report) counts(before, after *snapshot.Snapshot) {
	counts := map[string][2]int{}
	for i, s := range []*snapshot.Snapshot{before, after} {
		for _, count := range s.Counts {
			pair := counts[count.Type]
			pair[i] = count.Count
			counts[count.Type] = pair
		}
	}
	for _, t := range slices.Sorted(maps.Keys(counts)) {
		if n := counts[t]; n[0] != n[1] {
			r.add(n[0] < n[1], &Change{Verb: changed, Cause: "count of " + t, Before: new(strconv.Itoa(n[0])), After: new(strconv.Itoa(n[1]))})
		}
	}
}

type clamp struct {
	fixed           snapshot.Fixed
	property, value string
}

func clampsOf(s *snapshot.Snapshot) []clamp {
	var all []clamp
	for _, f := range s.Fixed {
		for _, property := range slices.Sorted(maps.Keys(f.Clamps)) {
			if property != "reason" {
				all = append(all, clamp{f, property, f.Clamps[property]})
			}
		}
	}
	return all
}

// clamps shows each clamp for which the other snapshot has none as strict.
func (r *Report) clamps(before, after *snapshot.Snapshot) {
	for i, pair := range [][2]*snapshot.Snapshot{{before, after}, {after, before}} {
		widens, others := i == 0, clampsOf(pair[1])
		for _, k := range clampsOf(pair[0]) {
			var other *string
			if slices.ContainsFunc(others, func(o clamp) bool {
				place := func(c clamp) snapshot.Fixed {
					return snapshot.Fixed{Selector: c.fixed.Selector, Down: c.fixed.Down, Up: c.fixed.Up, Apart: c.fixed.Apart, Mounts: c.fixed.Mounts}
				}
				if o.property != k.property || o.fixed.Selector != k.fixed.Selector || !reflect.DeepEqual(place(o), place(k)) {
					return false
				}
				other = &o.value
				return asStrict(k.property, o.value, k.value)
			}) {
				continue
			}
			ch := &Change{Verb: either(widens, removed, added), Cause: "clamp on " + k.property + " of " + k.fixed.Selector, Reason: k.fixed.Clamps["reason"]}
			if ch.Before, ch.After = &k.value, other; !widens {
				ch.Before, ch.After = ch.After, ch.Before
			}
			if other != nil {
				ch.Verb = changed
			}
			r.add(widens, ch)
		}
	}
}

// asStrict compares two values of a built-in property, by reading them as rules.
func asStrict(property, x, y string) bool {
	if x == y {
		return true
	}
	for _, target := range []string{"network", "resource", "file"} {
		text := fmt.Sprintf("%s { %s: %s; }\n%[1]s { %[2]s: %[4]s; }", target, property, x, y)
		sheet, diags := cascade.LoadText(&world.World{Views: 1}, &diag.Source{Text: text})
		if diags.HasErrors() || len(sheet.Rules) != 2 || len(sheet.Rules[0].Declarations) != 1 || len(sheet.Rules[1].Declarations) != 1 {
			continue
		}
		first, second := sheet.Rules[0].Declarations[0], sheet.Rules[1].Declarations[0].Value
		return first.Value.Level <= second.Level && first.Value.Unit == second.Unit &&
			!prove.Stricter(first.Property, second, first.Value) && len(without(second.Items, first.Value.Items)) == 0
	}
	return false
}
