package checker

import (
	"slices"
	"strings"
	"time"
)

// Table is a compiled world and policy.
type Table struct {
	digest  string
	version uint32
	// views is how many world files see the entities in a way of their own; at least one.
	views int32
	// ceilings is how many sheets lie over the policy.
	ceilings   uint8
	types      []entityType
	properties []property
	// slots holds the types that a context may name, from slots[principal] on.
	slots    []*entityType
	mounts   []Mount
	inputs   []Input
	argNames []string
	flags    []string
	guards   []guard
	// counters holds the name of every counter, sorted.
	counters []string
	// files is the type that most checks are about.
	files *entityType
	// hidesByAccess says that whether a file is visible can depend on the access.
	hidesByAccess bool
	// ownable holds the sets of files on which some rule tests `:own`.
	ownable []*language
}

// The slots of a query. Declared context types follow.
const (
	target = iota
	principal
	mode
	tool
	skill
	maxSlots = 16
)

// These properties come first in every table, in this order.
const (
	available int32 = iota
	allow
	visible
	editable
	maxCalls
	maxRate
	askAbove
	taints
	otherProperties
)

// mask is a set of the first properties, with one bit for all the others.
type mask uint16

func (t *Table) bitOf(property int32) mask {
	// In version 1 that name could only be one that the policy had declared.
	if t.version >= 2 && t.properties[property].name == "max-sum" {
		return maxSum
	}
	return 1 << min(property, otherProperties)
}

// stateful holds the properties that one check cannot enforce alone.
const stateful mask = 1<<maxCalls | 1<<maxRate | 1<<askAbove | 1<<taints | maxSum

// maxSum is the bit of `max-sum`, which has no fixed place among the properties.
const maxSum mask = 1 << (otherProperties + 1)

const (
	permissionKind = iota
	capKind
	listKind
	factKind
)

type property struct {
	name    string
	kind    int
	types   []string // none means all
	initial Verdict
	// words spells a permission's three levels.
	words [3]string
	// fallback is the initial value of any other kind.
	fallback Value
	// rising says of a cap that a higher value is the stricter.
	rising bool
}

// entityType is all that the table says of one type, such as file or tool.
type entityType struct {
	name string
	// root and tree lead from an id to the atoms that hold it.
	root  node
	tree  tree
	atoms []atom
	// restrictions holds a file's rules that do not allow, to try again when case is ignored.
	restrictions []*rule
	// restrictionsWithCapitals holds those for which lower case does not suffice.
	restrictionsWithCapitals []*rule
	// ruledProperties holds the properties that some rule sets on this type.
	ruledProperties mask
	entities        []Entity
	// listed saves a context's entities the walk through the tree.
	listed tree
}

// atom is one set of ids, with all that the table says of it. Atoms overlap.
type atom struct {
	// malformed marks the ids that are not canonical, and ignored those that git ignores.
	malformed bool
	ignored   bool
	// inIgnoredFolder marks those beneath an ignored folder, where git reads no .gitignore.
	inIgnoredFolder bool
	// exists and existsUnlessIgnored sum up the scopes.
	exists, existsUnlessIgnored bool
	rules                       bucket
	scopes                      []scope
	// ids is the set itself, for an Open id, which the tree cannot look up.
	ids *language
}

// scope says that an atom's ids exist.
type scope struct {
	// ignorable says that the scope leaves out what git ignores.
	ignorable bool
	// facts are the class and attribute tests that hold, as test*views + view, sorted.
	facts []int32
	// symlink is the id that a listed file leads to, if it is a link.
	symlink string
}

// bucket holds rules. Where many differ in one literal, such as the principal,
// a branch finds the few that can match.
type bucket struct {
	rules    []*rule
	branches []branch
}

type branch struct {
	// slot is a context's, or target for the first operand of a command.
	slot    uint8
	byValue map[string]*bucket
}

// rule is one declaration under one selector. It holds what most checks read,
// and is small so that many fit in the processor's cache.
type rule struct {
	// number rises with a rule's claim to be named, or with a fact's precedence.
	number   int32
	property int32
	// bit is the property as a mask.
	bit mask
	// level is a permission's value: Deny for false, Ask for ask and Allow for true.
	level Verdict
	// cause is Rule for a rule of the policy. Any other is a clamp, unless it is in a ceiling.
	cause            Cause
	clamp, important bool
	// ceiling numbers the ceiling that the rule is in, and is zero for any other rule.
	// A rule contends only with those that have the same number.
	ceiling uint8
	// named says that the selector picks out some entities, unlike a bare `exec`.
	named bool
	// namesAddress says that the rule can grant a private address.
	namesAddress bool
	// tests are the conditions other than the target's id. All must pass.
	tests                []test
	source, text, reason string
	*details
}

// details is the part of a rule that few checks read.
type details struct {
	// overridden holds the numbers of the rules that this one overrides, sorted.
	overridden []int32
	// value is a cap's or a fact's, and items are a list's.
	value Value
	items []string
	// count, per and counter are those of a [Limit].
	count   int64
	per     time.Duration
	counter string
	// countedPer, argument and sum are too. admitted holds the amounts from zero to sum.
	countedPer, argument, sum string
	admitted                  *language
	// layer is the rule's place in the order of layers, which one in no layer has too.
	layer   int
	layered bool
	// The rule's ids are those in positive and not in except.
	positive, except *language
	// lowerCaseSuffices says that positive holds an id in lower case if it holds any
	// spelling of it, as `*.pem` does and `CLAUDE.md` does not.
	lowerCaseSuffices bool
}

func (t *Table) entityType(name string) *entityType {
	if name == "file" && t.files != nil {
		return t.files
	}
	for i := range t.types {
		if t.types[i].name == name {
			return &t.types[i]
		}
	}
	return nil
}

// Digest identifies the table: it is the SHA-256 that ends its file, in hex.
func (t *Table) Digest() string { return t.digest }

// HasCeilings reports whether any ceiling lies over the policy.
func (t *Table) HasCeilings() bool { return t.ceilings > 0 }

// Mounts returns the folders that are projected from outside the root.
func (t *Table) Mounts() []Mount { return slices.Clone(t.mounts) }

// Inputs returns the files that the table was built from, the world file first.
func (t *Table) Inputs() []Input { return slices.Clone(t.inputs) }

// ArgNames returns the tool arguments that rules test, sorted.
func (t *Table) ArgNames() []string { return slices.Clone(t.argNames) }

// FlagNames returns the flags that rules test, sorted.
func (t *Table) FlagNames() []string { return slices.Clone(t.flags) }

// Entities returns the listed entities of a type, sorted by id. The caller
// must not change them.
func (t *Table) Entities(entityType string) []Entity {
	et := t.entityType(entityType)
	if et != nil {
		return et.entities
	}
	return nil
}

// Entity returns a listed entity, which the caller must not change.
func (t *Table) Entity(entityType, id string) (*Entity, bool) {
	all := t.Entities(entityType)
	i, found := slices.BinarySearchFunc(all, id, func(e Entity, id string) int { return strings.Compare(e.ID, id) })
	if !found {
		return nil, false
	}
	return &all[i], true
}

// HasPatterns reports whether the world holds entities of a type that it does not list.
func (t *Table) HasPatterns(entityType string) bool {
	et := t.entityType(entityType)
	return et != nil && slices.ContainsFunc(et.atoms, func(a atom) bool {
		if !a.exists && !a.existsUnlessIgnored {
			return false
		}
		for next := range 256 {
			if a.ids.holds(a.ids.prefix+string([]byte{byte(next)}), true) != no {
				return true
			}
		}
		_, isListed := t.Entity(entityType, a.ids.prefix)
		return !isListed
	})
}

// Exists reports whether the world holds an entity, listed or by pattern,
// whatever the policy says of it.
func (t *Table) Exists(entityType, id string) bool {
	var buffer [32]match
	q := query{t: t, req: &Request{Type: entityType, ID: id}, assume: askIfUnsure}
	_, out := q.resolve(buffer[:0])
	return out.verdict == Allow
}
