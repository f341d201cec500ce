package compile

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/world"
)

// The checker finds these properties by position.
var firstProperties = []string{"available", "allow", "visible", "editable", "max-calls", "max-rate", "ask-above", "taints"}

// The checker's numbers for the parts of a request that a test looks at.
const (
	idField = iota
	factField
	taskField
	firstCallField // then in the order of cascade.DimAccess and those after it
)

type encoder struct {
	*layout
	program    *Program
	properties []*cascade.Property
	slots      []string
}

// Table returns the table's file. The same inputs always give the same bytes.
func (p *Program) Table() []byte {
	e := encoder{layout: p.layOut(), program: p, slots: contextTypes(p.Sheet)}
	for _, name := range firstProperties {
		e.properties = append(e.properties, p.property(name))
	}
	for _, prop := range p.Sheet.Properties {
		if !slices.Contains(e.properties[:len(firstProperties)], prop) {
			e.properties = append(e.properties, prop)
		}
	}
	numbers := make(map[*cascade.Property]int, len(e.properties))
	for i, prop := range e.properties {
		numbers[prop] = i
	}

	pools := newPools()
	head, body := &writer{pools: pools}, &writer{pools: pools}
	e.head(head)
	list(body, p.Rules, func(r *Rule) { e.rule(body, r, numbers[r.Declaration.Property]) })
	list(body, e.sections, func(s *section) { e.section(body, s) })

	size := len(pools.text) + len(pools.lengths.data) + len(head.data) + len(pools.machines.data) + len(pools.langs.data) + len(body.data)
	file := writer{data: binary.BigEndian.AppendUint32(append(make([]byte, 0, size+128), checker.Magic...), checker.FormatVersion)}
	file.bytes(pools.text)
	file.counted(len(pools.strings), &pools.lengths)
	file.data = append(file.data, head.data...)
	file.counted(pools.machineCount, &pools.machines)
	file.counted(len(pools.langNumbers), &pools.langs)
	file.data = append(file.data, body.data...)
	sum := sha256.Sum256(file.data)
	return append(file.data, sum[:]...)
}

func (e *encoder) head(w *writer) {
	w.int(e.views)
	list(w, e.program.Inputs(), func(in world.Input) {
		w.string(in.Path)
		w.bytes(in.SHA256[:])
	})
	list(w, e.program.World.Mounts, func(m world.Mount) { w.strings(m.At, m.Root) })
	for _, kind := range []cascade.DimKind{cascade.DimArg, cascade.DimFlag} {
		var names []string
		for _, r := range e.program.Rules {
			if kind == cascade.DimArg && r.Admitted != nil {
				names = append(names, r.Declaration.Value.Argument)
			}
			for _, d := range r.Shape.Dims {
				if d.Kind == kind {
					names = append(names, d.Name)
				}
			}
		}
		slices.Sort(names)
		list(w, slices.Compact(names), w.string)
	}
	list(w, e.properties, func(p *cascade.Property) {
		var initial cascade.Value
		if p.Initial != nil {
			initial = *p.Initial
		}
		w.string(p.Name)
		w.int(int(p.Kind))
		list(w, p.Types, w.string)
		w.int(int(initial.Level))
		if p.Kind == cascade.Permission && (initial.Text == "true") == (initial.Level == checker.Deny) && initial.Level != checker.Ask && p.Initial != nil {
			w.strings("true", "ask", "false")
		} else {
			w.strings("false", "ask", "true")
		}
		writeValue(w, initial)
		w.bool(p.Rising)
	})
	list(w, e.slots, w.string)
}

func writeValue(w *writer, v cascade.Value) {
	w.string(v.Text)
	w.uint64(math.Float64bits(v.Rank()))
	w.string(v.Unit)
}

func (e *encoder) rule(w *writer, r *Rule, property int) {
	d := r.Declaration
	w.int(property)
	if d.Property.Kind == cascade.Permission {
		w.int(int(d.Value.Level))
	} else {
		w.int(int(checker.Deny))
	}
	w.int(int(r.Cause))
	if r.Cause == checker.Clamp {
		w.int(r.Ceiling)
	}
	w.bool(d.Important)
	w.bool(r.Names())
	w.bool(r.Shape.NamesAddress() || e.program.NarrowsOnly || r.Ceiling != 0)
	list(w, r.Shape.Dims, func(dim cascade.Dim) { e.test(w, r, dim) })
	list(w, r.Overrides, func(o *Rule) { w.int(o.number) })
	w.strings(d.Span.String(), r.Text(), r.Rule.Reason)
	writeValue(w, d.Value)
	list(w, d.Value.Items, w.string)

	var counter string
	if scope := checker.ScopeOf(d.Property.Name); scope == checker.PerTask || scope == checker.PerCall {
		sum := sha256.Sum256([]byte(r.Counter()))
		counter = hex.EncodeToString(sum[:12])
	}
	w.uint64(uint64(min(max(d.Value.Amount, 0), 1<<62)))
	w.uint64(uint64(d.Value.Per))
	w.string(counter)
	if counter != "" {
		w.string(d.Value.CountedPer)
	}
	if r.Admitted != nil {
		w.strings(d.Value.Argument, d.Value.Sum)
		w.lang(r.Admitted)
	}
	w.int(max(r.Rule.Layer.Position, 0))
	w.bool(r.Rule.Layer.Name != "")

	positive, except, exact := automata.None(), automata.None(), true
	if r.Shape.Type == "file" && (d.Property.Kind != cascade.Permission || d.Value.Level != checker.Allow) {
		positive = r.Shape.Positive
		if positive != r.Shape.IDs {
			// Past the budget, a denial keeps no exceptions in other spellings.
			l, err := automata.Minus(positive, r.Shape.IDs)
			exact = err == nil
			if exact {
				except = l
			}
		}
	}
	w.lang(stored("file", positive))
	w.lang(stored("file", except))
	w.bool(exact && positive.LowerCaseSuffices())
}

// Names reports whether the rule picks entities or calls out, and is not a catch-all.
func (r *Rule) Names() bool {
	return !r.Shape.Positive.Covers("") ||
		slices.ContainsFunc(r.Shape.Dims, func(d cascade.Dim) bool { return d.Of == "" && !d.Absent })
}

func (e *encoder) test(w *writer, r *Rule, d cascade.Dim) {
	field, slot, fact := idField, e.slot(d.Of), 0
	switch {
	case isFact(d):
		field, fact = factField, e.fact(r.Shape.Type, d)
	case d.Kind == cascade.DimClass:
		field = taskField
	case d.Kind >= cascade.DimAccess:
		field = firstCallField + int(d.Kind-cascade.DimAccess)
	}
	w.int(field)
	w.int(slot)
	w.bool(d.Absent)
	w.int(fact)
	w.string(d.Name)
	w.lang(d.Values)
	if d.Kind == cascade.DimArg {
		w.bool(d.Doubtful != nil)
	}
	if d.Doubtful != nil {
		w.lang(d.Doubtful)
	}
}

// slot is zero for the target, and for the task, which has none.
func (e *encoder) slot(of string) int { return slices.Index(e.slots, of) + 1 }

func (e *encoder) section(w *writer, s *section) {
	w.string(s.name)
	list(w, s.entities, func(entity *world.Entity) { writeEntity(w, entity) })
	langs := make([]*automata.Lang, 0, len(s.atoms))
	list(w, s.atoms, func(a *atom) {
		langs = append(langs, a.ids)
		w.lang(a.ids)
		w.bool(a.malformed)
		w.bool(a.ignored)
		w.bool(a.inIgnoredFolder)
		list(w, a.scopes, func(sc scope) {
			w.bool(sc.ignorable)
			list(w, sc.facts, w.int)
			w.string(sc.link)
		})
		e.bucket(w, split(a.rules, nil))
	})
	nodes := automata.NewIndex(langs).Nodes
	w.int(len(nodes) - 1)
	for i, n := range nodes {
		if i > 0 {
			// The checker numbers nodes from one.
			w.int32(n.Parent + 1)
			w.string(n.Segment)
		}
		w.bool(len(n.Children) > 0)
		list(w, n.Hits, w.int32)
		list(w, n.Uses, func(u automata.Use) {
			w.machine(u.Machine)
			list(w, u.Langs, w.int32)
			w.int(u.Machine.Window)
		})
	}
}

func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}

func writeEntity(w *writer, e *world.Entity) {
	var facts world.Facts
	if len(e.Facts) > 0 {
		facts = e.Facts[0]
	}
	if len(e.Spellings) > 0 {
		facts.Attributes = maps.Clone(facts.Attributes)
		facts.Attributes[harness.SpellingsAttribute] = strings.Join(e.Spellings, "\n")
	}
	w.string(e.ID)
	list(w, facts.Classes, w.string)
	list(w, sortedKeys(facts.Attributes), func(name string) { w.strings(name, facts.Attributes[name]) })
	w.bool(e.Described)
	list(w, e.Args, func(a world.Arg) { w.strings(a.Name, a.Effect) })
	list(w, e.Usage, func(line world.Line) { w.string(line.Text) })
	w.string(e.Span.String())
}

func (e *encoder) bucket(w *writer, b *bucket) {
	list(w, b.rules, func(r *Rule) { w.int(r.number) })
	list(w, b.branches, func(br branch) {
		w.int(e.slot(br.key.Of))
		list(w, sortedKeys(br.byValue), func(value string) {
			w.string(value)
			e.bucket(w, br.byValue[value])
		})
	})
}

// Counter is the same text for the rules that draw on one budget. It has no
// position, and stored counters are named after it. The broker carries counts over an edit.
func (r *Rule) Counter() string {
	parts := []string{r.Rule.Layer.Name, r.Rule.Text, r.Declaration.Property.Name, r.Declaration.Value.Text}
	if r.Declaration.Value.CountedPer != "" {
		parts = append(parts, r.Declaration.Value.CountedPer)
	}
	return strings.Join(parts, "\x00")
}
