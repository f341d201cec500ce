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
	if !slices.ContainsFunc(w.Discoveries, func(found Discovery) bool { return found.Matcher == "acc" }) {
		return
	}
	l.refuseStatedCapabilities()
	principals := w.Listed("principal")
	for _, entities := range [][]Entity{principals, w.Listed("role")} {
		for _, e := range entities {
			if _, capable := e.Facts[0].Attributes[acc.AttrCapabilities]; capable {
				setCapabilities(&e.Facts[0], capabilitiesOf(e))
			}
		}
	}
	held := make([]acc.Set, len(principals))
	for i, e := range principals {
		held[i] = capabilitiesOf(e)
	}
	for _, skill := range w.Listed("skill") {
		var required []string
		for _, facts := range skill.Facts {
			required = union(required, strings.Fields(facts.Attributes[acc.AttrRequired]))
		}
		if len(required) > 0 {
			skill.Facts[0].Attributes = withAttribute(skill.Facts[0].Attributes, acc.AttrRequired, strings.Join(required, " "))
		}
		for _, capability := range required {
			var holders []string
			for i, e := range principals {
				if held[i].Holds(capability) {
					holders = append(holders, "[id="+cssparse.Quote(e.ID)+"]")
				}
			}
			selector := "skill[id=" + cssparse.Quote(skill.ID) + "]"
			if holders != nil {
				selector = "principal:not(" + strings.Join(holders, ", ") + ") " + selector
			}
			at := cmp.Or(l.required[[2]string{skill.ID, capability}], skill.Span)
			w.Fixed = append(w.Fixed, generated(selector, "allow", "false", "missing capability "+capability+", which the skill "+skill.ID+" requires", at))
		}
	}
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

// capabilitiesOf returns what a principal or a role holds in all its views.
func capabilitiesOf(e Entity) acc.Set {
	var held acc.Set
	for view, facts := range e.Facts {
		// What is malformed holds nothing.
		set, _ := acc.Parse(facts.Attributes[acc.AttrCapabilities], facts.Attributes[acc.AttrDenied])
		if view == 0 {
			held = set
		}
		held = held.Intersect(set)
	}
	return held
}

func setCapabilities(facts *Facts, set acc.Set) {
	facts.Attributes = withAttribute(facts.Attributes, acc.AttrCapabilities, strings.Join(set.Granted(), " "))
	facts.Attributes[acc.AttrDenied] = strings.Join(set.Denied(), " ")
}

// guardRoleFiles guards every file that an acc discovery could come to read.
func guardRoleFiles(s *statedScope) []Fixed {
	if s.IDs.Empty() {
		return nil
	}
	pattern := glob.Escape(s.Pattern.Root) + "/**/{" + rolesName + "," + skillName + "," + soulName + "}"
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
