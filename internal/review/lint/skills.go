package lint

import (
	"slices"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// skillContexts reports a rule that waits for a call to be made in a skill, where the
// world is a harness's. A harness says when a skill is loaded, but never that a call is part of it.
func (l *linter) skillContexts(rule *cascade.Rule) {
	for _, s := range rule.Selectors {
		needsSkill := slices.ContainsFunc(s.Context, func(c cascade.Compound) bool { return c.Type == "skill" && len(c.Conds) > 0 })
		if needsSkill && l.hasHarnessTools() {
			l.diags.Warnf(skillContext, s.Span, "under a hook no call is made in a skill, so this rule does not follow the agent's use of one").
				Helpf("let the skill mark the task, as in `skill#audit { taints: audit; } task.audit file { editable: false; }`; "+
					"if a broker's caller names the skill, put /* %s %s */ above the rule", marker, skillContext)
			return
		}
	}
}

// hasHarnessTools says whether the world holds a built-in tool of some harness.
func (l *linter) hasHarnessTools() bool {
	return slices.ContainsFunc(harness.Names(), func(name string) bool {
		return slices.ContainsFunc(harness.Tools(name), func(tool string) bool {
			_, exists := l.World.Facts("tool", tool, 0)
			return exists
		})
	})
}
