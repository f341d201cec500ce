package acc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Constraints bound what a principal or a role does with the capabilities that it
// holds. The zero Constraints bound nothing.
type Constraints struct {
	// MaxSpawnDepth is how many levels of sub-agents it may have, if that is limited.
	MaxSpawnDepth *int `json:"max_spawn_depth,omitempty"`
	// RequireApproval holds the capabilities for which a person is asked.
	RequireApproval []string `json:"require_approval,omitempty"`
	Rates           []Rate   `json:"rate_limits,omitempty"`
	// NeverDelegated holds the capabilities that no sub-agent gets.
	NeverDelegated []string `json:"never_delegated,omitempty"`
	// CannotSpawn holds the roles that it may not give a sub-agent.
	CannotSpawn []string `json:"cannot_spawn,omitempty"`
	// MaxDelegation holds the roles whose capabilities bound a sub-agent's. "" holds nothing.
	MaxDelegation []string `json:"max_delegation,omitempty"`
}

// Rate limits the uses of a capability by a principal and its sub-agents together.
type Rate struct {
	Principal  string        `json:"principal"`
	Capability string        `json:"capability"`
	Calls      int64         `json:"calls"`
	Per        time.Duration `json:"per"`
}

// ParseRate reads a rate such as "10/hour".
func ParseRate(text string) (calls int64, per time.Duration, err error) {
	const day = 24 * time.Hour
	windows := map[string]time.Duration{
		"s": time.Second, "second": time.Second, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour, "d": day, "day": day, "week": 7 * day,
	}
	count, window, _ := strings.Cut(strings.ToLower(text), "/")
	calls, err = strconv.ParseInt(strings.TrimSpace(count), 10, 32)
	per = windows[strings.TrimSpace(window)]
	if err != nil || calls < 1 || per == 0 {
		return 0, 0, fmt.Errorf("malformed rate %q", text)
	}
	return calls, per, nil
}

// ParseConstraints reads the attribute [AttrConstraints]. What is malformed may spawn nothing.
func ParseConstraints(text string) (c Constraints) {
	if text != "" && json.Unmarshal([]byte(text), &c) != nil {
		return Constraints{MaxSpawnDepth: new(int), RequireApproval: []string{"*"}}
	}
	return c
}

// String returns the value of [AttrConstraints], which is empty if nothing is bound.
func (c Constraints) String() string {
	data, _ := json.Marshal(c) // it has only numbers and strings
	return strings.TrimSuffix(string(data), "{}")
}

// And returns the constraints of both.
func (c Constraints) And(other Constraints) Constraints {
	both := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	if c.MaxSpawnDepth == nil || (other.MaxSpawnDepth != nil && *other.MaxSpawnDepth < *c.MaxSpawnDepth) {
		c.MaxSpawnDepth = other.MaxSpawnDepth
	}
	c.Rates = slices.Concat(c.Rates, other.Rates)
	slices.SortFunc(c.Rates, func(a, b Rate) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Capability, b.Capability), cmp.Compare(a.Per, b.Per), cmp.Compare(a.Calls, b.Calls))
	})
	c.Rates = slices.Compact(c.Rates)
	c.RequireApproval, c.NeverDelegated = both(c.RequireApproval, other.RequireApproval), both(c.NeverDelegated, other.NeverDelegated)
	c.CannotSpawn, c.MaxDelegation = both(c.CannotSpawn, other.CannotSpawn), both(c.MaxDelegation, other.MaxDelegation)
	return c
}

// Inherited returns those that bind a sub-agent too. Whom it may spawn follows from its own role.
func (c Constraints) Inherited() Constraints {
	if c.MaxSpawnDepth != nil {
		c.MaxSpawnDepth = new(max(*c.MaxSpawnDepth-1, 0))
	}
	c.CannotSpawn, c.MaxDelegation = nil, nil
	return c
}

// HandsOn returns the most of what an agent holds that its sub-agent can get.
func (c Constraints) HandsOn(held Set, role func(name string) Set) Set {
	for _, name := range c.MaxDelegation {
		held = held.Intersect(role(name))
	}
	return held.Without(c.NeverDelegated)
}

// Loosened names the constraints that next may not keep.
func (c Constraints) Loosened(next Constraints) (names []string) {
	note := func(name string, loosened bool) {
		if loosened {
			names = append(names, name)
		}
	}
	uncovered := func(was, now []string) bool {
		return slices.ContainsFunc(was, func(item string) bool { return !anyCovers(now, item) })
	}
	note("max_spawn_depth", c.MaxSpawnDepth != nil && (next.MaxSpawnDepth == nil || *next.MaxSpawnDepth > *c.MaxSpawnDepth))
	note("require_approval", uncovered(c.RequireApproval, next.RequireApproval))
	note("rate_limits", slices.ContainsFunc(c.Rates, func(was Rate) bool {
		return !slices.ContainsFunc(next.Rates, func(now Rate) bool {
			return now.Principal == was.Principal && covers(now.Capability, was.Capability) && now.Calls <= was.Calls && now.Per >= was.Per
		})
	}))
	note("Explicit Denials", uncovered(c.NeverDelegated, next.NeverDelegated))
	note("Can Spawn", uncovered(c.CannotSpawn, next.CannotSpawn))
	note("Max Delegation", uncovered(c.MaxDelegation, next.MaxDelegation))
	return names
}

// Spawn returns the capability to start a sub-agent with a role. With no role, it could be any.
func Spawn(role string) string { return "spawn:" + cmp.Or(role, "*") }

// Overlaps reports whether a capability, or part of it, is in a list.
func Overlaps(list []string, capability string) bool {
	return slices.ContainsFunc(list, func(other string) bool { return covers(other, capability) || covers(capability, other) })
}
