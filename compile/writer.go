package compile

import (
	"encoding/binary"

	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// pools hold what the table stores once and refers to by number.
type pools struct {
	strings        map[string]int
	text           []byte
	lengths        writer
	machines       writer
	machineCount   int
	machineNumbers map[*automata.Machine]int
	tails          map[string]int
	langs          writer
	langNumbers    map[automata.Key]int
}

func newPools() *pools {
	p := &pools{strings: map[string]int{}, machineNumbers: map[*automata.Machine]int{}, tails: map[string]int{}, langNumbers: map[automata.Key]int{}}
	p.langs.pools = p
	return p
}

// writer is the counterpart of the checker's reader.
type writer struct {
	data  []byte
	pools *pools
}

func (w *writer) uint64(n uint64) { w.data = binary.AppendUvarint(w.data, n) }
func (w *writer) int(n int)       { w.uint64(uint64(n)) }
func (w *writer) int32(n int32)   { w.uint64(uint64(n)) }

func (w *writer) bool(b bool) {
	if b {
		w.int(1)
	} else {
		w.int(0)
	}
}

func (w *writer) bytes(b []byte) {
	w.int(len(b))
	w.data = append(w.data, b...)
}

func (w *writer) string(s string) {
	p := w.pools
	number, known := p.strings[s]
	if !known {
		number = len(p.strings)
		p.strings[s], p.text = number, append(p.text, s...)
		p.lengths.int(len(s))
	}
	w.int(number)
}

func (w *writer) strings(all ...string) {
	for _, s := range all {
		w.string(s)
	}
}

// counted appends the count elements that another writer holds.
func (w *writer) counted(count int, other *writer) {
	w.int(count)
	w.data = append(w.data, other.data...)
}

func list[T any](w *writer, elements []T, write func(T)) {
	w.int(len(elements))
	for _, e := range elements {
		write(e)
	}
}

func (w *writer) lang(l *automata.Lang) {
	p, key := w.pools, l.Key()
	number, known := p.langNumbers[key]
	if !known {
		if _, known := p.tails[key.Rest]; !known {
			p.tails[key.Rest] = p.addMachine(l.Tail())
		}
		number = len(p.langNumbers)
		p.langNumbers[key] = number
		p.langs.string(key.Prefix)
		p.langs.int(p.tails[key.Rest])
	}
	w.int(number)
}

func (w *writer) machine(m *automata.Machine) {
	if _, known := w.pools.machineNumbers[m]; !known {
		w.pools.machineNumbers[m] = w.pools.addMachine(m)
	}
	w.int(w.pools.machineNumbers[m])
}

func (p *pools) addMachine(m *automata.Machine) int {
	w := &p.machines
	w.bytes(m.Cuts)
	w.int(len(m.Pass))
	row := func(q int) []int32 { return m.Next[q*len(m.Cuts):][:len(m.Cuts)] }
	for q := range m.Pass {
		list(w, m.Pass[q], w.int32)
		list(w, m.Final[q], w.int32)
		// Most rows are nearly that of the state to which they usually lead.
		base, changes := 0, differences(row(0), row(q))
		for _, other := range [...]int32{int32(q - 1), row(q)[0], row(q)[1%len(m.Cuts)], row(q)[len(m.Cuts)/2]} {
			if other > 0 && int(other) < q && len(changes) > 1 {
				if found := differences(row(int(other)), row(q)); len(found) < len(changes) {
					base, changes = int(other), found
				}
			}
		}
		w.int(base)
		list(w, changes, func(column int) {
			w.int(column)
			w.int32(row(q)[column])
		})
	}
	p.machineCount++
	return p.machineCount - 1
}

func differences(a, b []int32) []int {
	var columns []int
	for c := range a {
		if a[c] != b[c] {
			columns = append(columns, c)
		}
	}
	return columns
}
