package world

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/format/acc"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// anyID returns the argument of an :is() or a :not() that matches these ids.
func anyID(ids []string) string {
	tests := make([]string, len(ids))
	for i, id := range ids {
		tests[i] = "[id=" + cssparse.Quote(id) + "]"
	}
	return strings.Join(tests, ", ")
}

// usesOf returns a selector for the uses that some principals make of some capabilities: the
// skills that require one, and a harness's tools that spawn. It is empty if there are none.
func usesOf(principals, capabilities []string, skills []Entity) string {
	var needing, selectors []string
	for _, skill := range skills {
		required := strings.Fields(skill.Facts[0].Attributes[acc.AttrRequired])
		if slices.ContainsFunc(required, func(c string) bool { return acc.Overlaps(capabilities, c) }) {
			needing = append(needing, skill.ID)
		}
	}
	who := "principal:is(" + anyID(principals) + ") "
	if needing != nil {
		selectors = append(selectors, who+"skill:is("+anyID(needing)+")")
	}
	// A harness does not say which role its sub-agent has, so it could be any.
	if acc.Overlaps(capabilities, acc.Spawn("")) {
		selectors = append(selectors, who+"tool.agent:is("+anyID(harness.SpawningTools())+")")
	}
	return strings.Join(selectors, ", ")
}

// clampConstraints turns the principals' constraints into clamps.
func clampConstraints(principals, skills []Entity) (clamps []Fixed) {
	var rates []acc.Rate
	sharers, declared := map[acc.Rate][]string{}, map[string]Entity{}
	for _, e := range principals {
		a, self := authorityOf(e), []string{e.ID}
		declared[e.ID] = e
		for _, capability := range a.limits.RequireApproval {
			if selector := usesOf(self, []string{capability}, skills); selector != "" {
				clamps = append(clamps, generated(selector, "allow", "ask", e.ID+" needs approval for "+capability, e.Span))
			}
		}
		depth := a.limits.MaxSpawnDepth
		if (depth != nil && *depth == 0) || slices.Contains(a.holds.Denied(), acc.Spawn("")) {
			clamps = append(clamps, generated(usesOf(self, []string{acc.Spawn("")}, nil), "allow", "false", e.ID+" may start no sub-agent", e.Span))
		}
		for _, rate := range a.limits.Rates {
			if sharers[rate] == nil {
				rates = append(rates, rate)
			}
			sharers[rate] = append(sharers[rate], e.ID)
		}
	}
	for _, rate := range rates {
		selector := usesOf(sharers[rate], []string{rate.Capability}, skills)
		if selector == "" {
			continue
		}
		at := cmp.Or(declared[rate.Principal].Span, declared[sharers[rate][0]].Span)
		clamp := generated(selector, "max-rate", fmt.Sprintf("%d/%ds", rate.Calls, rate.Per/time.Second), rate.Principal+" has a rate limit on "+rate.Capability, at)
		// One counter serves all the tasks of the principal and of its sub-agents.
		clamp.Clamps = append(clamp.Clamps, Clamp{Line{"counted-per", at}, Line{"all", at}})
		clamps = append(clamps, clamp)
	}
	return clamps
}

// rolesOf returns the roles of a principal and of its parents, in every view. It is empty if it has none itself.
func rolesOf(w *World, principal string) (roles []string) {
	chain := []string{principal}
	for i := 0; i < len(chain); i++ {
		e, listed := w.Entity("principal", chain[i])
		if !listed {
			// It is a person, written as ROLE:NAME.
			role, person, isPerson := strings.Cut(chain[i], ":")
			if isPerson {
				roles, chain = append(roles, role), append(chain, person)
			}
			continue
		}
		for _, facts := range e.Facts {
			role, parent := facts.Attributes[acc.AttrRole], facts.Attributes[acc.AttrParent]
			if role == "" && i == 0 {
				return nil
			}
			roles = append(roles, role)
			if parent != "" && !slices.Contains(chain, parent) {
				chain = append(chain, parent)
			}
		}
	}
	return roles
}
