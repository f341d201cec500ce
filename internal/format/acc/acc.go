// Package acc is the algebra of Agent Capability Control: what a role or a
// principal holds, and what is left when one hands on to another.
//
// A capability is two or more words joined by colons, such as "data:read". A
// last word of "*" stands for all that begins with the words before it, and a
// lone "*" for everything.
package acc

import (
	"fmt"
	"slices"
	"strings"
)

// The attributes under which a world's principals, roles and skills carry what
// was declared. Lists are joined with spaces.
const (
	AttrCapabilities = "capabilities"
	AttrDenied       = "denied"
	AttrRole         = "role"
	AttrParent       = "parent"
	AttrRequired     = "required"
	// These are set only where there are any. The second holds a [Constraints].
	AttrDeniedRoles = "acc-denied-roles"
	AttrConstraints = "acc-constraints"
)

// Check reports what is wrong with a capability, or nil.
func Check(capability string) error {
	if capability == "*" {
		return nil
	}
	words := strings.Split(capability, ":")
	if len(words) < 2 {
		return fmt.Errorf("malformed capability %q: it needs a domain and an action", capability)
	}
	for i, word := range words {
		switch {
		case word == "*" && i == len(words)-1:
		case word == "":
			return fmt.Errorf("malformed capability %q: one of its parts is empty", capability)
		case strings.Contains(word, "*"):
			return fmt.Errorf("malformed capability %q: * can only be the whole last part", capability)
		case strings.Trim(word, "abcdefghijklmnopqrstuvwxyz0123456789_-.") != "":
			return fmt.Errorf("malformed capability %q: its parts take only a-z, 0-9, dots, _ and -", capability)
		}
	}
	return nil
}

// Set is what its grants cover, less what its denials cover. The zero Set holds
// nothing.
type Set struct{ granted, denied []string }

// New returns the set with these grants and denials.
func New(granted, denied []string) (Set, error) {
	for _, capability := range slices.Concat(granted, denied) {
		if err := Check(capability); err != nil {
			return Set{}, err
		}
	}
	return tidy(granted, denied), nil
}

// Parse reads a set from the attributes [AttrCapabilities] and [AttrDenied].
func Parse(granted, denied string) (Set, error) {
	return New(strings.Fields(granted), strings.Fields(denied))
}

// Granted returns the grants, sorted. Parts of a wildcard may still be denied.
func (s Set) Granted() []string { return slices.Clone(s.granted) }

// Denied returns the denials, sorted.
func (s Set) Denied() []string { return slices.Clone(s.denied) }

// Holds reports whether the set holds a capability; of a wildcard, all of it.
func (s Set) Holds(capability string) bool {
	return anyCovers(s.granted, capability) && Check(capability) == nil && !Overlaps(s.denied, capability)
}

// Missing returns those of the required capabilities that the set does not hold.
func (s Set) Missing(required []string) []string {
	return slices.DeleteFunc(slices.Clone(required), s.Holds)
}

// Intersect returns what both sets hold. It keeps the denials of both.
func (s Set) Intersect(other Set) Set {
	var granted []string
	for _, capability := range s.granted {
		if anyCovers(other.granted, capability) {
			granted = append(granted, capability)
		}
	}
	for _, capability := range other.granted {
		if anyCovers(s.granted, capability) {
			granted = append(granted, capability)
		}
	}
	return tidy(granted, slices.Concat(s.denied, other.denied))
}

// Without returns the set with more denials.
func (s Set) Without(denied []string) Set { return tidy(s.granted, slices.Concat(s.denied, denied)) }

// Everything returns the set that holds every capability.
func Everything() Set { return Set{granted: []string{"*"}} }

// DefaultRoles returns the roles of a world that has no RBAC.md.
func DefaultRoles() map[string]Set {
	return map[string]Set{
		"admin":  Everything(),
		"agent":  {granted: []string{"data:*", "external:*", "social:*"}},
		"worker": {granted: []string{"data:read", "external:fetch"}},
		"guest":  {granted: []string{"data:read"}},
	}
}

func tidy(granted, denied []string) Set {
	denied = widest(denied)
	granted = slices.DeleteFunc(widest(granted), func(c string) bool { return anyCovers(denied, c) })
	return Set{granted, denied}
}

// widest sorts a list and drops what another member covers. A wildcard sorts
// just before all that it covers, since "*" is below every other character.
func widest(list []string) []string {
	var kept []string
	for _, capability := range slices.Sorted(slices.Values(list)) {
		if len(kept) == 0 || !covers(kept[len(kept)-1], capability) {
			kept = append(kept, capability)
		}
	}
	return kept
}

func anyCovers(list []string, capability string) bool {
	return slices.ContainsFunc(list, func(wide string) bool { return covers(wide, capability) })
}

func covers(wide, narrow string) bool {
	prefix, wild := strings.CutSuffix(wide, "*")
	return wide == narrow || (wild && strings.HasPrefix(narrow, prefix))
}
