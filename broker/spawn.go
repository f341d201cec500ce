package broker

import (
	"context"
	"fmt"
	"slices"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/acc"
)

// actor is what the world's roles give a task.
type actor struct {
	holds  acc.Set
	limits acc.Constraints
	// roles are those that its ancestry was delegated with.
	roles []string
	// isNarrowed says that a delegation may have left it less than its principal holds.
	isNarrowed bool
}

func authorityOf(table *checker.Table, entityType, id string) (acc.Set, acc.Constraints) {
	// What is malformed or gone from the world holds nothing.
	set, _ := acc.Parse(attributeOf(table, entityType, id, acc.AttrCapabilities), attributeOf(table, entityType, id, acc.AttrDenied))
	return set, acc.ParseConstraints(attributeOf(table, entityType, id, acc.AttrConstraints))
}

// actorOf follows a principal's authority down through each delegation to a task.
func actorOf(table *checker.Table, principal string, l *lineage) (a actor) {
	roleHolds := func(role string) acc.Set {
		set, _ := authorityOf(table, "role", role)
		return set
	}
	a.holds, a.limits = authorityOf(table, "principal", principal)
	for i := len(l.rows) - 2; i >= 0; i-- {
		if l.rows[i+1].Conversation != "" {
			continue // an operator opened this one beneath a conversation
		}
		role, inherited := l.rows[i].Role, a.limits.Inherited()
		a.holds = a.limits.HandsOn(a.holds, roleHolds)
		a.isNarrowed = a.isNarrowed || role != "" || len(a.limits.MaxDelegation)+len(a.limits.NeverDelegated) > 0
		if role == "" {
			// It keeps its parent's role, and with it that role's rules on spawning.
			a.limits = inherited.And(a.limits)
			continue
		}
		holds, limits := authorityOf(table, "role", role)
		a.holds, a.limits, a.roles = a.holds.Intersect(holds), inherited.And(limits), append(a.roles, role)
	}
	return a
}

// checkSpawn refuses a sub-task that the agent's constraints forbid.
func (a actor) checkSpawn(role string) error {
	capability, depth := acc.Spawn(role), a.limits.MaxSpawnDepth
	switch {
	case depth != nil && *depth == 0:
		return refuse(LeastPrivilege, "this agent may start no more sub-agents, by its max_spawn_depth or its role")
	case role == "" && len(a.limits.CannotSpawn) > 0:
		return refuse(LeastPrivilege, "the attenuation rules limit which roles this agent may spawn: name one")
	case slices.Contains(a.limits.CannotSpawn, role):
		return refuse(LeastPrivilege, "this agent cannot spawn the role %s, by the attenuation rules", role)
	case acc.Overlaps(a.holds.Denied(), capability):
		return refuse(LeastPrivilege, "this agent is denied %s", capability)
	case acc.Overlaps(a.limits.RequireApproval, capability):
		return refuse(Elevation, "this agent needs approval for %s, and a delegation cannot wait for one: have the operator open the task", capability)
	}
	return nil
}

// countSpawn adds a sub-task to the agent's rate limits on spawning, or refuses it.
func (a actor) countSpawn(ctx context.Context, tx *ledger.Tx, role string) error {
	counted := map[string]counter{}
	for _, rate := range a.limits.Rates {
		if !acc.Overlaps([]string{rate.Capability}, acc.Spawn(role)) {
			continue
		}
		// The number is no part of the key, so that editing it refills nothing.
		key := fmt.Sprintf("%s%s/spawns/%s/%v", counterPrefix, sharedBudget(checker.Ref{Type: "principal", ID: rate.Principal}), rate.Capability, rate.Per)
		limit := checker.Limit{Count: rate.Calls, Per: rate.Per}
		spawns, err := ledger.Get[counter](ctx, tx, key)
		if err != nil {
			return err
		}
		spawns = spawns.inWindow(rate.Per, tx.Now)
		if full := spawns.refusal(limit, "", tx.Now); full != "" {
			return refuse(RateCount, "%s has a rate limit on %s: %s", rate.Principal, rate.Capability, full)
		}
		counted[key] = spawns.add(limit, "", tx.Now)
	}
	for key, spawns := range counted {
		ledger.Put(tx, key, spawns)
	}
	return nil
}
