package world

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/internal/format/acc"
)

// ownerRole is the ACC specification's role for a person, who holds everything.
const ownerRole = "owner"

// authority is what a principal or a role holds, and what bounds its use.
type authority struct {
	holds  acc.Set
	limits acc.Constraints
}

// soul is a principal, with its authority before its parent has a say.
type soul struct {
	authority
	entity       *listing
	role, parent Line
	// open is set while its parents are followed, and done after.
	open, done bool
}

// agentFiles returns the files that declare principals. AGENT.md and IDENTITY.md have other uses
// too, so they count only with an `acc` block, and a SOUL.md beside one is then just more prose.
func agentFiles(files map[string][]*frontMatter) []*frontMatter {
	hasNoBlock := func(m *frontMatter) bool { return m.block == nil }
	others := slices.DeleteFunc(slices.Concat(files[agentName], files[identityName]), hasNoBlock)
	declared := map[string]bool{}
	for _, m := range others {
		declared[m.name.Text] = true
	}
	souls := slices.DeleteFunc(files[soulName], func(m *frontMatter) bool { return hasNoBlock(m) && declared[m.name.Text] })
	return append(souls, others...)
}

func (r *roster) readSoul(m *frontMatter) {
	const what = "an agent's `acc` block"
	e := r.declare("principal", m.name, m.classes)
	values := m.keys(m.block, what, "role", "capabilities", "denied", "parent", "constraints")
	if e == nil {
		return
	}
	s := &soul{entity: e}
	r.souls[e.ID] = s
	own := m.set(values, "*")
	s.limits = m.constraints(values["constraints"], e.ID)
	if role, ok := m.need(m.block, values, "role", what); ok {
		given, known := r.role(role)
		s.role, s.holds, s.limits = role, given.holds.Intersect(own), s.limits.And(given.limits)
		e.Facts[0].Attributes = withAttribute(e.Facts[0].Attributes, acc.AttrRole, role.Text)
		beyond := slices.DeleteFunc(own.Granted(), func(c string) bool { return c == "*" || acc.Overlaps(given.holds.Granted(), c) })
		if known && len(beyond) > 0 {
			m.diags.Warnf(NoEffect, m.span(values["capabilities"]), "%s does not get %s, since its role %s lacks that", e.ID, strings.Join(beyond, ", "), role.Text).
				Helpf("`capabilities` only narrows a role: give that to the role in RBAC.md, or remove it here")
		}
	}
	if isNull(values["parent"]) {
		return
	}
	if parent, ok := m.word(values["parent"], `"parent"`); ok {
		s.parent = parent
		e.Facts[0].Attributes = withAttribute(e.Facts[0].Attributes, acc.AttrParent, parent.Text)
	}
}

// role returns a role's authority. One that is unknown is an error, and holds nothing.
func (r *roster) role(name Line) (authority, bool) {
	found, known := r.roles[name.Text]
	if known {
		return found, true
	}
	d := r.l.diags.Errorf(name.Span, "unknown role %q", name.Text)
	if len(r.roles) == 0 {
		d.Helpf("define it in RBAC.md, or exclude that file from the discovery to get the default roles")
	} else {
		suggest(d, name.Text, slices.Sorted(maps.Keys(r.roles)))
	}
	return authority{}, false
}

func (m *frontMatter) constraints(n *yaml.Node, principal string) (limits acc.Constraints) {
	values := m.record(n, `"constraints"`, "max_spawn_depth", "require_approval", "rate_limits")
	if text, ok := m.word(values["max_spawn_depth"], `"max_spawn_depth"`); ok {
		depth, err := strconv.Atoi(text.Text)
		if err != nil || depth < 0 {
			m.diags.Errorf(text.Span, "max_spawn_depth must be a whole number, from 0").Helpf("write 0 for an agent that starts no others")
		}
		limits.MaxSpawnDepth = &depth
	}
	limits.RequireApproval = texts(m.capabilities(values["require_approval"], `"require_approval"`))
	for _, limit := range m.fields(values["rate_limits"], `"rate_limits"`) {
		text, ok := m.word(limit.value, "a rate")
		if len(m.wellFormed([]Line{limit.key})) == 0 || !ok {
			continue
		}
		calls, per, err := acc.ParseRate(text.Text)
		if err != nil {
			m.diags.Errorf(text.Span, "%v", err).Helpf("write a number from 1, a slash, and second, minute, hour, day or week, as in 10/hour")
			continue
		}
		limits.Rates = append(limits.Rates, acc.Rate{Principal: principal, Capability: limit.key.Text, Calls: calls, Per: per})
	}
	return limits
}

// settle narrows a principal's authority to what its parents hand on. Chain lists
// the children that led to it.
func (r *roster) settle(s *soul, chain []string) authority {
	if s.done {
		return s.authority
	}
	chain, s.open = append(chain, s.entity.ID), true
	if s.parent.Text != "" {
		parent := r.parent(s.parent, chain)
		depth := parent.limits.MaxSpawnDepth
		switch {
		case slices.Contains(parent.limits.CannotSpawn, s.role.Text):
			r.l.diags.Errorf(s.parent.Span, "%s cannot spawn the role %s, by the attenuation rules", s.parent.Text, s.role.Text).
				Helpf("choose a role from Can Spawn in RBAC.md")
		case depth != nil && *depth == 0:
			r.l.diags.Errorf(s.parent.Span, "%s can have no sub-agents: a max_spawn_depth is used up", s.parent.Text).Helpf("raise it, or choose another parent")
		}
		handed := parent.limits.HandsOn(parent.holds, func(role string) acc.Set { return r.roles[role].holds })
		s.holds, s.limits = s.holds.Intersect(handed), s.limits.And(parent.limits.Inherited())
	}
	s.open, s.done = false, true
	s.store(&s.entity.Facts[0])
	return s.authority
}

// parent returns the authority of whoever `parent` names: a principal, or a person as ROLE:NAME.
func (r *roster) parent(name Line, chain []string) authority {
	if s := r.souls[name.Text]; s != nil && s.open {
		cycle := append(chain[slices.Index(chain, name.Text):], name.Text)
		r.l.diags.Errorf(name.Span, "cycle of parents: %s", strings.Join(cycle, " -> ")).Helpf("remove `parent` from one of them")
		return authority{}
	} else if s != nil {
		return r.settle(s, chain)
	}
	for _, b := range r.bases {
		if e, listed := b.Entity("principal", name.Text); listed {
			return authorityOf(*e)
		}
	}
	if r.listed[[2]string{"principal", name.Text}] != nil {
		r.l.diags.Warnf("parent-holds-nothing", name.Span, "%s has no SOUL.md, so it has no capability to hand on", name.Text).
			Helpf("give it a SOUL.md with a role, or remove `parent`")
		return authority{}
	}
	role, person, _ := strings.Cut(name.Text, ":")
	if person == "" {
		suggest(r.l.diags.Errorf(name.Span, "unknown parent %q", name.Text), name.Text, slices.Sorted(maps.Keys(r.souls)))
		return authority{}
	}
	// A parent only narrows, so an owner whom no role describes gives no more than no parent would.
	found := authority{holds: acc.Everything()}
	if _, defined := r.roles[role]; defined || role != ownerRole {
		found, _ = r.role(Line{role, name.Span})
	}
	if r.souls[person] != nil {
		own := r.parent(Line{person, name.Span}, chain)
		found = authority{found.holds.Intersect(own.holds), found.limits.And(own.limits)}
	}
	return found
}

// authorityOf returns what a principal or a role has in all its views.
func authorityOf(e Entity) authority {
	all := authority{holds: acc.Everything()}
	for _, facts := range e.Facts {
		// What is malformed holds nothing.
		set, _ := acc.Parse(facts.Attributes[acc.AttrCapabilities], facts.Attributes[acc.AttrDenied])
		all = authority{all.holds.Intersect(set), all.limits.And(acc.ParseConstraints(facts.Attributes[acc.AttrConstraints]))}
	}
	return all
}

func (a authority) store(facts *Facts) {
	facts.Attributes = withAttribute(facts.Attributes, acc.AttrCapabilities, strings.Join(a.holds.Granted(), " "))
	facts.Attributes[acc.AttrDenied] = strings.Join(a.holds.Denied(), " ")
	// And puts them in order, so that the same files give the same table.
	if limits := a.limits.And(acc.Constraints{}).String(); limits != "" {
		facts.Attributes[acc.AttrConstraints] = limits
	}
}
