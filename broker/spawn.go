package broker

import (
	"context"
	"fmt"
	"slices"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/acc"
	"github.com/umwelt-policy/umwelt/internal/harness"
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

// handedOn returns the most that a sub-agent can get of what its parent holds.
func handedOn(table *checker.Table, holds acc.Set, limits acc.Constraints) acc.Set {
	return limits.HandsOn(holds, func(role string) acc.Set {
		set, _ := authorityOf(table, "role", role)
		return set
	})
}

// actorOf follows a principal's authority down through each delegation to a task.
func actorOf(table *checker.Table, principal string, l *lineage) (a actor) {
	a.holds, a.limits = authorityOf(table, "principal", principal)
	for i := len(l.rows) - 2; i >= 0; i-- {
		if l.rows[i+1].Conversation != "" {
			continue // an operator opened this one beneath a conversation
		}
		role, inherited := l.rows[i].Role, a.limits.Inherited()
		a.holds = handedOn(table, a.holds, a.limits)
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

// actor returns who asks. A harness starts a sub-agent with no delegation, so
// what its parent may hand on is applied to each of its calls.
func (q *question) actor(table *checker.Table) actor {
	principal := q.call.Context.Principal
	a := actorOf(table, principal, q.lineage)
	if q.parent == "" {
		return a
	}
	holds, limits := authorityOf(table, "principal", q.parent)
	a.holds, a.limits = a.holds.Intersect(handedOn(table, holds, limits)), a.limits.And(limits.Inherited())
	if slices.Contains(limits.CannotSpawn, attributeOf(table, "principal", principal, acc.AttrRole)) {
		a.holds = acc.Set{}
	}
	a.isNarrowed = a.isNarrowed || len(limits.MaxDelegation)+len(limits.NeverDelegated)+len(limits.CannotSpawn) > 0
	return a
}

// judgeSpawn bounds a harness's sub-agent that starts another. The first agent's own part is in the table.
func (p *policy) judgeSpawn(q *question, j *judgement) {
	tool := q.call.Context.Tool
	isSpawn := q.requests == nil && slices.Contains(harness.SpawningTools(), tool)
	if q.parent == "" || !isSpawn || j.denied() {
		return
	}
	a := q.actor(p.judge.Table())
	d := checker.Decision{Cause: checker.Clamp, Entity: checker.Ref{Type: "tool", ID: tool}}
	switch depth := a.limits.MaxSpawnDepth; {
	case (depth != nil && *depth == 0) || slices.Contains(a.holds.Denied(), acc.Spawn("")):
		d.Reason = "a sub-agent of " + q.parent + " may start no other, by a max_spawn_depth or its role"
		j.Decision = d
	case depth != nil && j.allowed():
		d.Verdict, d.Reason = checker.Ask, "a max_spawn_depth applies, and the harness does not say how deep this sub-agent is"
		j.Decision = d
	}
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
