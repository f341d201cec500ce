package world

import (
	"cmp"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/acc"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

// clampSkills refuses each skill to whoever lacks a capability that it requires.
// An entity holds only what it holds in every view, so an include is never
// widened.
func (l *loader) clampSkills(w *World) {
	if !w.readsRoles() {
		return
	}
	l.refuseStatedCapabilities()
	principals, skills := w.Listed("principal"), w.Listed("skill")
	for _, e := range slices.Concat(principals, w.Listed("role")) {
		if _, capable := e.Facts[0].Attributes[acc.AttrCapabilities]; capable {
			authorityOf(e).store(&e.Facts[0])
		}
	}
	held, roles := make([]acc.Set, len(principals)), make([][]string, len(principals))
	for i, e := range principals {
		held[i], roles[i] = authorityOf(e).holds, rolesOf(w, e.ID)
	}
	// allowOnly refuses a skill to all but some principals, and so to a call that names none.
	allowOnly := func(skill string, may func(principal int) bool, reason string, at diag.Span) {
		var allowed []string
		for i, e := range principals {
			if may(i) {
				allowed = append(allowed, e.ID)
			}
		}
		selector := "skill" + anyID([]string{skill})
		if allowed != nil {
			selector = "principal:not(" + anyID(allowed) + ") " + selector
		}
		w.Fixed = append(w.Fixed, generated(selector, "allow", "false", reason, at))
	}
	for _, skill := range skills {
		if denied := joinViews(skill, acc.AttrDeniedRoles); len(denied) > 0 {
			isDenied := func(role string) bool { return slices.Contains(denied, role) }
			allowOnly(skill.ID, func(i int) bool { return len(roles[i]) > 0 && !slices.ContainsFunc(roles[i], isDenied) },
				"the skill "+skill.ID+" needs a role other than "+strings.Join(denied, " or "), skill.Span)
		}
		for _, capability := range joinViews(skill, acc.AttrRequired) {
			allowOnly(skill.ID, func(i int) bool { return held[i].Holds(capability) },
				"missing capability "+capability+", which the skill "+skill.ID+" requires", cmp.Or(l.required[[2]string{skill.ID, capability}], skill.Span))
		}
	}
	w.Fixed = append(w.Fixed, clampConstraints(principals, skills)...)
}

func (w *World) readsRoles() bool {
	return slices.ContainsFunc(w.Discoveries, func(found Discovery) bool { return found.Matcher == "acc" })
}

// joinViews gives a skill, and returns, all that any of its views lists in an attribute.
func joinViews(skill Entity, attribute string) (all []string) {
	for _, facts := range skill.Facts {
		all = union(all, strings.Fields(facts.Attributes[attribute]))
	}
	if len(all) > 0 {
		skill.Facts[0].Attributes = withAttribute(skill.Facts[0].Attributes, attribute, strings.Join(all, " "))
	}
	return all
}

// refuseStatedCapabilities keeps world files from handing out what only a role can.
func (l *loader) refuseStatedCapabilities() {
	reserved := map[string]string{"principal": acc.AttrCapabilities, "role": acc.AttrCapabilities, "skill": acc.AttrRequired}
	for _, d := range l.documents {
		for _, e := range d.entities {
			if _, set := e.Facts[0].Attributes[reserved[e.Type]]; set && !e.declared {
				l.diags.Errorf(e.Span, "with the acc matcher, %q cannot be set as an attribute", reserved[e.Type]).
					Helpf("declare %s#%s in an RBAC.md, a SOUL.md or a SKILL.md", e.Type, e.ID)
			}
		}
	}
}

// guardRoleFiles guards every file that an acc discovery could come to read.
func guardRoleFiles(s *statedScope) []Fixed {
	if s.IDs.Empty() {
		return nil
	}
	pattern := glob.Escape(s.Pattern.Root) + "/**/{" + strings.Join(roleFileNames(), ",") + "}"
	return []Fixed{guard("file:glob("+cssparse.Quote(pattern)+")", "this file declares roles or capabilities", s.Span)}
}

func guard(selector, reason string, at diag.Span) Fixed {
	f := generated(selector, "editable", "ask", reason, at)
	f.Guard = true
	return f
}

func generated(selector, property, value, reason string, at diag.Span) Fixed {
	return Fixed{Selector: Line{selector, at}, Generated: true, Clamps: []Clamp{
		{Line{property, at}, Line{value, at}},
		{Line{"reason", at}, Line{cssparse.Quote(reason), at}},
	}}
}
