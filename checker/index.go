package checker

import "math/bits"

// node is a place in a tree of path segments. All but the root are kept in one
// hash table, by parent and segment, so that a step is one memory access.
type node struct {
	segment segment
	// id is zero for a free node, and negative for one without children.
	id, parent int32
	// matchers run on the rest of the id.
	matchers []matcher
	// atoms hold every id that reaches this node.
	atoms []int32
}

// tree is the hash table. Its size is a power of two, and it is never full.
type tree []node

// newTree returns a table with room to spare, so that a search for a missing node ends.
func newTree(nodes int) tree { return make(tree, 1<<bits.Len(uint(nodes+nodes/2))) }

// place returns a child, or the free node where it would be.
func (t tree) place(parent int32, s segment) *node {
	// This is Fibonacci hashing, with linear probing.
	for at := int((s.hash ^ uint64(parent)<<32) * 0x9E3779B97F4A7C15 >> 33); ; at++ {
		n := &t[at&(len(t)-1)]
		if n.id == 0 || (n.parent == parent && n.segment.equal(s)) {
			return n
		}
	}
}

// segment is a part of an id, up to and with a slash.
type segment struct {
	text string
	// hash is the text as a number in base 256, with the digits that overflow added in again.
	hash uint64
}

func firstSegment(s string) segment {
	var hash uint64
	for i := range len(s) {
		hash = bits.RotateLeft64(hash, 8) + uint64(s[i])
		if s[i] == '/' {
			return segment{s[:i+1], hash}
		}
	}
	return segment{s, hash}
}

func (s segment) equal(other segment) bool {
	// Up to eight bytes, the hash is the text.
	return s.hash == other.hash && len(s.text) == len(other.text) && (len(s.text) <= 8 || s.text == other.text)
}

// match is an atom that holds an entity, or for an Open id might.
type match struct {
	atom  int32
	maybe bool
}

func (m match) certainty() certainty {
	if m.maybe {
		return maybe
	}
	return yes
}

// find appends the atoms that hold an id.
func (et *entityType) find(found []match, id string) []match {
	for n := &et.root; n.id != 0; {
		found = n.appendAtoms(found)
		matchers := n.matchers
		for ; len(matchers) >= teamSize; matchers = matchers[teamSize:] {
			found = (*team)(matchers).run(found, id)
		}
		for i := range matchers {
			found = matchers[i].run(found, id)
		}
		if n.id < 0 || id == "" {
			break
		}
		first := firstSegment(id)
		n, id = et.tree.place(n.id, first), id[len(first.text):]
	}
	return found
}

func (n *node) appendAtoms(found []match) []match {
	for _, a := range n.atoms {
		found = append(found, match{atom: a})
	}
	return found
}

// listEntities fills in [entityType.listed].
func (et *entityType) listEntities() {
	et.listed = newTree(len(et.entities))
	for _, e := range et.entities {
		n := node{id: 1, segment: firstSegment(e.ID)}
		for _, m := range et.find(nil, e.ID) {
			n.atoms = append(n.atoms, m.atom)
		}
		if n.segment.text == e.ID {
			*et.listed.place(0, n.segment) = n
		}
	}
}

// findListed is a quicker [entityType.find] for most of a context's entities that the world lists.
func (et *entityType) findListed(found []match, id string) ([]match, bool) {
	first := firstSegment(id)
	n := et.listed.place(0, first)
	if n.id == 0 || len(first.text) < len(id) {
		return found, false
	}
	return n.appendAtoms(found), true
}

// findOpen appends the atoms that hold all or some of the ids with a prefix.
func (et *entityType) findOpen(found []match, prefix string) []match {
	for i := range et.atoms {
		held := et.atoms[i].ids.holds(prefix, true)
		if held != no {
			found = append(found, match{atom: int32(i), maybe: held == maybe})
		}
	}
	return found
}
