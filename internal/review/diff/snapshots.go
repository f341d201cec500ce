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
	"github.com/umwelt-policy/umwelt/world"
)

// Snapshots compares two files from `umwelt materialize`. Whatever some policy
// could make into more authority is a widening, and so is more that an outline permits.
func Snapshots(from, to string) (*Report, error) {
	before, err := readStored(from)
	if err != nil {
		return nil, err
	}
	after, err := readStored(to)
	if err != nil {
		return nil, err
	}
	if before.Level != after.Level {
		return nil, fmt.Errorf("%s is at the level %s and %s at %s; write both with the same --level", from, before.Level, to, after.Level)
	}
	r := newReport()
	r.entities(before, after)
	r.scopes(before, after)
	r.counts(before.Snapshot, after.Snapshot)
	r.clamps(before.Snapshot, after.Snapshot)
	if before.Version == after.Version {
		r.permissions(before, after)
	} else {
		r.World = append(r.World, either(before.Version < after.Version, from, to)+" records no permissions, so only the worlds were compared")
	}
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

// entityKeys returns the types and ids that either snapshot lists, sorted.
func entityKeys(before, after *stored) [][2]string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before.entities)), maps.Keys(after.entities))
	slices.SortFunc(keys, func(a, b [2]string) int { return slices.Compare(a[:], b[:]) })
	return slices.Compact(keys)
}

func (r *Report) entities(before, after *stored) {
	for _, key := range entityKeys(before, after) {
		old, now := before.entity(key), after.entity(key)
		add := func(widens bool, note string) {
			ch := presence(key[0]+"#"+key[1], old != nil, now != nil)
			ch.Example, ch.Note = &query.Query{Entity: ch.Cause, Property: "available"}, note
			r.add(widens, ch)
		}
		if old == nil || now == nil {
			add(old == nil, "")
			continue
		}
		x, y := restored(old), restored(now)
		all := remarks(x, y)
		// A call is decided in every view and the lowest answer stands, so a further view cannot widen.
		losesView := slices.ContainsFunc(x.Facts, func(view world.Facts) bool { return !slices.ContainsFunc(y.Facts, view.Equal) })
		switch classes := classChange(old.Classes, now.Classes); {
		case classes != "":
			all = append(all, remark{widens: losesView, text: "rules may match it otherwise" + classes})
		case len(all) == 0 && losesView:
			all = append(all, remark{widens: true, text: "its attributes, or its classes in an included world, changed, so rules may match it otherwise"})
		}
		if old.Link != now.Link {
			all = append(all, remark{widens: true, text: "it leads to " + cmp.Or(now.Link, "no other file")})
		}
		for _, widens := range []bool{true, false} {
			if note, _ := joined(all, widens); note != "" {
				add(widens, note)
			}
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

// scopes compares what the scopes hold, however they are spelt.
func (r *Report) scopes(before, after *stored) {
	var types []string
	for _, scope := range after.scopes {
		if !before.covers(scope) {
			r.add(true, presence(scope.text, false, true))
		}
		if !slices.Contains(types, scope.Type) {
			types = append(types, scope.Type)
		}
	}
	for _, scope := range before.scopes {
		if !after.covers(scope) {
			ch := presence(scope.text, true, false)
			ch.Note = "some or all of what it held is gone"
			r.add(false, ch)
		}
	}
	for _, entityType := range types {
		if !keepsClasses(before, after, entityType) {
			r.add(true, &Change{Verb: changed, Cause: "the classes of the scopes of " + entityType, Note: "rules may match what they hold otherwise"})
		}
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
			ch.Before, ch.After = &k.value, other
			if !widens {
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
