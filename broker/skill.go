package broker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/acc"
)

// judgeSkills holds the skills of a call to the roles of the task's ancestry,
// and notes them for the log. The principal's own part is in the table.
func (p *policy) judgeSkills(q *question, r *judgement) {
	var skills []string
	if skill := q.call.Context.Skill; skill != "" {
		skills = append(skills, skill)
	}
	for i := range r.Accesses {
		if a := &r.Accesses[i].Request; a.Type == "skill" && !slices.Contains(skills, a.ID) {
			skills = append(skills, a.ID)
		}
	}
	if len(skills) == 0 {
		return
	}
	table, principal := p.judge.Table(), q.call.Context.Principal
	a, agents := q.actor(table), agentChain(table, principal, q.lineage)
	held := a.holds
	for _, skill := range skills {
		required := strings.Fields(attributeOf(table, "skill", skill, acc.AttrRequired))
		r.skills = append(r.skills, audit.SkillUse{
			Agent: agents[0], Skill: clip(skill), Required: required,
			Granted: append([]string{}, held.Granted()...), Denied: held.Denied(), ParentChain: agents[1:],
		})
		deniedRoles := strings.Fields(attributeOf(table, "skill", skill, acc.AttrDeniedRoles))
		denied := slices.IndexFunc(a.roles, func(role string) bool { return slices.Contains(deniedRoles, role) })
		why := ""
		if missing := held.Missing(required); a.isNarrowed && len(missing) > 0 {
			why = fmt.Sprintf("it needs %s, which this sub-agent was not handed", strings.Join(missing, " and "))
		} else if denied >= 0 {
			why = "it denies the role " + a.roles[denied]
		}
		if why != "" && !r.denied() {
			r.Decision = checker.Decision{Cause: checker.Clamp, Entity: checker.Ref{Type: "skill", ID: skill}, Reason: why}
		}
	}
}

// agentChain names the agent and its ancestors: sub-tasks by their ids, then the
// principal and its parents.
func agentChain(table *checker.Table, principal string, l *lineage) []string {
	var chain []string
	for i := range len(l.rows) - 1 {
		chain = append(chain, l.rows[i].ID)
	}
	for {
		chain = append(chain, clip(principal))
		principal = attributeOf(table, "principal", principal, acc.AttrParent)
		if principal == "" || slices.Contains(chain, clip(principal)) {
			return chain
		}
	}
}

func attributeOf(table *checker.Table, entityType, id, name string) string {
	entity, ok := table.Entity(entityType, id)
	if !ok {
		return ""
	}
	value, _ := entity.Attribute(name)
	return value
}
