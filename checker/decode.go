package checker

import (
	"math"
	"slices"
	"time"
)

// decoder reads a table's body, in the order in which package compile writes
// it. It checks every index, so that no table can make a check panic or loop.
type decoder struct {
	reader
	t        Table
	machines []machine
	// outputs holds, for each machine, one more than its largest output.
	outputs   []int
	languages []language
	rules     []rule
}

const (
	maxViews       = 64
	maxBucketDepth = 4
	maxStates      = 1 << 17
)

// table reads the whole body. The result means nothing if d.failed is set.
func (d *decoder) table() *Table {
	r, t := &d.reader, &d.t
	// All strings are stored once, end to end, and later parts refer to them by number.
	text := string(r.bytes())
	r.strings = list(r, func() (s string) {
		n := r.below(len(text) + 1)
		s, text = text[:n], text[n:]
		return s
	})
	t.views = int32(r.below(maxViews + 1))
	t.inputs = list(r, func() Input {
		in := Input{Path: r.string()}
		copy(in.SHA256[:], r.bytes())
		return in
	})
	t.mounts = list(r, func() Mount { return Mount{r.string(), r.string()} })
	t.argNames, t.flags = list(r, r.string), list(r, r.string)
	t.properties = list(r, d.property)
	slots := list(r, r.string)
	// Without a view no rule would be looked at. A check also relies on the built-in properties and slots.
	r.require(t.views > 0 && len(t.properties) >= int(otherProperties) && len(slots) >= skill && len(slots) < maxSlots)
	t.slots = make([]*entityType, 1+len(slots))

	d.machines = list(r, d.machine)
	d.languages = list(r, func() language { return language{r.string(), pick(r, d.machines)} })
	d.rules = list(r, d.rule)
	for i := range d.rules {
		d.rules[i].number = int32(i)
		if name := d.rules[i].counter; name != "" {
			t.counters = append(t.counters, name)
		}
	}
	slices.Sort(t.counters)
	t.counters = slices.Compact(t.counters)
	t.types = list(r, d.entityType)
	for i, name := range slots {
		t.slots[i+1] = t.entityType(name)
		r.require(t.slots[i+1] != nil)
	}
	if d.failed {
		return nil
	}
	t.files = t.entityType("file")
	t.findOwnable()
	for _, et := range t.slots[principal:] {
		et.listEntities()
	}
	d.checkLinks()
	return t
}

// checkLinks refuses a link to a link, which a check would follow for ever.
func (d *decoder) checkLinks() {
	for i := range d.t.types {
		for _, a := range d.t.types[i].atoms {
			for _, s := range a.scopes {
				if s.symlink != "" {
					q := query{t: &d.t, req: &Request{Type: d.t.types[i].name, ID: s.symlink}}
					found, _ := q.resolve(nil)
					d.require(q.symlinkTarget(found) == "")
				}
			}
		}
	}
}

func (d *decoder) property() property {
	return property{
		name: d.string(), kind: d.below(factKind + 1), types: list(&d.reader, d.string), initial: d.verdict(),
		words: [3]string{d.string(), d.string(), d.string()}, fallback: d.value(), rising: d.bool(),
	}
}

func (d *decoder) verdict() Verdict { return Verdict(d.below(int(Allow) + 1)) }

func (d *decoder) value() Value {
	return Value{Text: d.string(), Amount: math.Float64frombits(d.uint64()), Unit: d.string()}
}

func (d *decoder) machine() machine {
	// Each cut is the first byte of a class.
	cuts := d.bytes()
	states := d.count()
	width := len(cuts)
	d.require(width > 0 && width <= 256)
	// A state takes four bytes or more, so a short file cannot claim much memory.
	d.require(states >= 2 && states <= maxStates && 4*states <= len(d.data))
	if d.failed {
		return machine{}
	}
	// A row has two cells before it, and is padded so that offsets stay even.
	stride := width + 2 + width%2
	m := machine{next: make([]int32, states*stride), start: int32(stride + dead), all: math.MinInt32, lists: make([][]int32, 1, 4)}
	for c, lo := range cuts {
		hi := 256
		if c+1 < width {
			hi = int(cuts[c+1])
		}
		for b := int(lo); b < hi; b++ {
			m.class[b] = uint8(c)
		}
	}
	// A cell first holds the number of a state. cells has what it is to hold in the end.
	cells := make([]int32, states)
	cells[0] = dead | slowPath // so that a run stops with one test
	outputs := 0
	output := func() int32 {
		n := d.int32()
		outputs = max(outputs, int(n)+1)
		return n
	}
	for state := range states {
		q := state*stride + dead
		for _, cell := range [...]int{passCell, finalCell} {
			outs := list(&d.reader, output)
			// Reading this back from m.next would fault each new page in twice.
			if outs != nil && cell == passCell {
				cells[state] |= slowPath
			}
			if outs != nil {
				m.next[q+cell] = int32(len(m.lists))
				m.lists = append(m.lists, outs)
			}
		}
		cells[state] |= int32(q)
		// A row is stored as an earlier one and the columns in which it differs.
		row := m.next[q:][:width]
		copy(row, m.next[d.below(max(state, 1))*stride+dead:])
		for range d.count() {
			column := d.below(width)
			row[column] = int32(d.below(states))
		}
		if m.next[q+finalCell] != 0 && leadsOnlyTo(row, int32(state)) {
			m.all = int32(q)
		}
	}
	// The empty language must be dead at once, or an unknown value might be in it.
	startHasOutput := m.next[m.start+passCell] != 0 || m.next[m.start+finalCell] != 0
	if !startHasOutput && leadsOnlyTo(m.next[m.start:][:width], 0) {
		m.start = dead
	}
	// To stay in the dead state is no news, so the rest of a team reads on undisturbed.
	for c := range width {
		m.next[dead+c] = dead
	}
	for q := dead + stride; q < len(m.next); q += stride {
		row := m.next[q:][:width]
		for c, to := range row {
			row[c] = cells[to]
		}
	}
	d.outputs = append(d.outputs, outputs)
	return m
}

func leadsOnlyTo(row []int32, state int32) bool {
	return !slices.ContainsFunc(row, func(to int32) bool { return to != state })
}

func (d *decoder) language() *language { return pick(&d.reader, d.languages) }

const maxCeilings = 8

func (d *decoder) rule() rule {
	r := rule{property: int32(d.below(len(d.t.properties))), level: d.verdict(), cause: Cause(d.below(int(Guard) + 1))}
	r.details = new(details)
	if d.failed {
		return r // there may be no property to look up
	}
	if r.cause == Clamp && d.t.version >= 2 {
		r.ceiling = uint8(d.below(maxCeilings + 1))
		d.t.ceilings = max(d.t.ceilings, r.ceiling)
	}
	r.bit, r.clamp = d.t.bitOf(r.property), r.cause != Rule && r.ceiling == 0
	r.important, r.named = d.bool(), d.bool()
	if d.t.version >= 2 {
		r.namesAddress = d.bool()
	}
	r.tests, r.overridden = list(&d.reader, d.test), list(&d.reader, d.int32)
	r.source, r.text, r.reason = d.string(), d.string(), d.string()
	r.value, r.items = d.value(), list(&d.reader, d.string)
	r.value.Source = r.source
	r.count, r.per, r.counter = int64(d.uint64()), time.Duration(d.uint64()), d.string()
	if r.counter != "" && d.t.version >= 2 {
		r.countedPer = d.string()
	}
	if r.bit == maxSum {
		r.argument, r.sum, r.admitted = d.string(), d.string(), d.language()
	}
	r.layer, r.layered = int(d.int32()), d.bool()
	r.positive, r.except = d.language(), d.language()
	r.lowerCaseSuffices = d.t.version >= 2 && d.bool()
	if r.property == visible || r.property == available {
		d.t.hidesByAccess = d.t.hidesByAccess || slices.ContainsFunc(r.tests, func(t test) bool { return t.field == accessField })
	}
	return r
}

func (d *decoder) test() test {
	t := test{field: field(d.below(int(fields))), slot: d.slot(), absent: d.bool(), fact: d.int32(), name: d.string(), values: d.language()}
	if t.field == argField && d.t.version >= 2 && d.bool() {
		t.doubtful = d.language()
	}
	// A target's id is matched by its atom, never by a test.
	d.require(t.field != idField || t.slot != target)
	return t
}

func (d *decoder) slot() uint8 { return uint8(d.below(len(d.t.slots))) }

func (d *decoder) entityType() entityType {
	r := &d.reader
	et := entityType{name: r.string()}
	et.entities = list(r, func() Entity { return d.entity(et.name) })
	et.atoms = list(r, func() atom {
		a := atom{ids: d.language(), malformed: r.bool(), ignored: r.bool()}
		a.inIgnoredFolder = d.t.version >= 2 && r.bool()
		a.scopes, a.rules = list(r, d.scope), d.bucket(&et, 0)
		for _, s := range a.scopes {
			a.exists, a.existsUnlessIgnored = a.exists || !s.ignorable, a.existsUnlessIgnored || s.ignorable
		}
		return a
	})
	count := r.count()
	// The root is node 1.
	et.tree, et.root = newTree(count), d.node(&et, 1)
	for id := int32(2); int(id) < count+2 && !r.failed; id++ {
		parent, name := r.int32(), firstSegment(r.string())
		n := d.node(&et, id)
		n.parent, n.segment = parent, name
		*et.tree.place(parent, name) = n
	}
	return et
}

func (d *decoder) node(et *entityType, id int32) node {
	r := &d.reader
	atom := func() int32 { return int32(r.below(len(et.atoms))) }
	hasChildren := r.bool()
	if !hasChildren {
		id = -id
	}
	return node{id: id, atoms: list(r, atom), matchers: inTeams(list(r, func() matcher {
		which := r.below(len(d.machines))
		atoms := list(r, atom)
		// Each output of the machine must stand for an atom.
		r.require(!r.failed && len(atoms) >= d.outputs[which])
		if r.failed {
			return matcher{}
		}
		m := matcher{machine: &d.machines[which], atoms: atoms}
		if d.t.version >= 2 {
			m.window = int(r.int32())
		}
		return m
	}))}
}

func (d *decoder) entity(entityType string) Entity {
	r := &d.reader
	return Entity{
		Type: entityType, ID: r.string(), Classes: list(r, r.string),
		Attributes: list(r, func() Attribute { return Attribute{r.string(), r.string()} }),
		Described:  r.bool(),
		Args:       list(r, func() ArgEffect { return ArgEffect{r.string(), r.string()} }),
		Usage:      list(r, r.string), Source: r.string(),
	}
}

func (d *decoder) scope() scope {
	return scope{ignorable: d.bool(), facts: list(&d.reader, d.int32), symlink: d.string()}
}

func (d *decoder) bucket(et *entityType, depth int) bucket {
	r := &d.reader
	r.require(depth <= maxBucketDepth)
	var b bucket
	b.rules = list(r, func() *rule {
		one := pick(r, d.rules)
		if r.failed {
			return one // it has no details
		}
		et.ruledProperties |= one.bit
		if et.name == "file" && one.level != Allow {
			et.restrictions = append(et.restrictions, one)
			if !one.lowerCaseSuffices {
				et.restrictionsWithCapitals = append(et.restrictionsWithCapitals, one)
			}
		}
		return one
	})
	b.branches = list(r, func() branch {
		br, size := branch{slot: d.slot()}, r.count()
		br.byValue = make(map[string]*bucket, size)
		for i := 0; i < size && !r.failed; i++ {
			key, child := r.string(), d.bucket(et, depth+1)
			br.byValue[key] = &child
		}
		return br
	})
	return b
}
