package automata

import (
	"slices"
	"strconv"
	"strings"
)

// Index finds which of many languages hold a string, at a cost that depends
// on the string more than on how many they are. It is a tree of their literal
// prefixes, by path segment; where a prefix ends, merged automata take over.
type Index struct {
	// Nodes[0] is the root.
	Nodes []Node
}

// Node stands for the strings that start with some segments.
type Node struct {
	// Children is keyed by the next segment with its slash, or by all the rest
	// of the string if that has no slash.
	Children map[string]int32
	// Segment is this node's key among its Parent's children.
	Parent  int32
	Segment string
	// Hits are the languages that hold every string that gets here.
	Hits []int32
	// Uses are run on the rest of the string.
	Uses []Use
}

// Use is a machine, and the language for which each of its outputs stands.
type Use struct {
	Machine *Machine
	Langs   []int32
}

// NewIndex indexes languages by their position in the slice.
func NewIndex(langs []*Lang) *Index {
	x := &Index{Nodes: make([]Node, 1)}
	type tail struct {
		lang *Lang
		id   int32
	}
	tails := map[int32][]tail{}
	for id, l := range langs {
		if l.Empty() {
			continue
		}
		node, rest := int32(0), l.prefix
		for {
			slash := strings.IndexByte(rest, '/')
			if slash < 0 {
				break
			}
			node, rest = x.child(node, rest[:slash+1]), rest[slash+1:]
		}
		if _, single := l.Single(); single && rest != "" {
			node = x.child(node, rest)
		} else if rest != "" || l.rest.all != 1 {
			tails[node] = append(tails[node], tail{&Lang{rest, l.rest}, int32(id)})
			continue
		}
		x.Nodes[node].Hits = append(x.Nodes[node].Hits, int32(id))
	}

	// Many folders have the same patterns beneath them, and share machines.
	built, numbers := map[string][]*part{}, map[Key]int{}
	for node, list := range tails {
		var key []byte
		for _, t := range list {
			k := t.lang.Key()
			if _, known := numbers[k]; !known {
				numbers[k] = len(numbers)
			}
			key = append(strconv.AppendInt(key, int64(numbers[k]), 36), ' ')
		}
		parts, known := built[string(key)]
		if !known {
			parts = make([]*part, len(list))
			for i, t := range list {
				parts[i] = newPart(t.lang, int32(i))
			}
			parts = mergeAll(parts)
			built[string(key)] = parts
		}
		for _, p := range parts {
			use := Use{Machine: p.Machine, Langs: make([]int32, len(p.members))}
			for i, member := range p.members {
				use.Langs[i] = list[member].id
			}
			x.Nodes[node].Uses = append(x.Nodes[node].Uses, use)
		}
	}
	return x
}

func (x *Index) child(node int32, key string) int32 {
	child, known := x.Nodes[node].Children[key]
	if !known {
		if x.Nodes[node].Children == nil {
			x.Nodes[node].Children = map[string]int32{}
		}
		child = int32(len(x.Nodes))
		x.Nodes[node].Children[key] = child
		if len(x.Nodes) == cap(x.Nodes) {
			// Append would grow a long slice by only a quarter, and copy it far more often.
			x.Nodes = slices.Grow(x.Nodes, len(x.Nodes))
		}
		x.Nodes = append(x.Nodes, Node{Parent: node, Segment: key})
	}
	return child
}

// Match appends the languages that hold s, each once and in order, to dst.
func (x *Index) Match(s string, dst []int32) []int32 {
	before := len(dst)
	for node := &x.Nodes[0]; ; {
		dst = append(dst, node.Hits...)
		for _, use := range node.Uses {
			dst = use.run(s, dst)
		}
		n := strings.IndexByte(s, '/') + 1
		if n == 0 {
			n = len(s)
		}
		child, ok := node.Children[s[:n]]
		if !ok {
			break
		}
		node, s = &x.Nodes[child], s[n:]
	}
	slices.Sort(dst[before:])
	return dst[:before+len(slices.Compact(dst[before:]))]
}

func (u Use) run(s string, dst []int32) []int32 {
	m, q := u.Machine, int32(1)
	if m.Window > 0 {
		s = s[max(len(s)-m.Window, 0):]
	}
	for i := 0; i < len(s) && q != 0; i++ {
		q = m.Next[int(q)*len(m.Cuts)+int(m.class[s[i]])]
		for _, out := range m.Pass[q] {
			dst = append(dst, u.Langs[out])
		}
	}
	for _, out := range m.Final[q] {
		dst = append(dst, u.Langs[out])
	}
	return dst
}
