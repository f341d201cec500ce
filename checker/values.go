package checker

import (
	"cmp"
	"slices"
	"strings"
)

// standing returns the caps and lists of some properties that apply to the
// request's own entity in any view, in the table's order.
func (t *Table) standing(req *Request, want mask) []*rule {
	q := query{t: t, req: req, stance: asked}
	if et := t.entityType(req.Type); et == nil || et.concerns&want == 0 {
		return nil
	}
	var buffer [32]match
	// Caps hold also for what need not exist, such as a wrapper.
	found, _ := q.resolve(buffer[:0])
	var rules []*rule
	for view := range t.views {
		hits, _ := q.hits(nil, found, search{target, view, req.Access, want})
		for _, h := range hits {
			if q.applies(hits, h) {
				rules = append(rules, h.rule)
			}
		}
	}
	if link := q.link(found); link != "" {
		through := *req
		through.ID = link
		rules = append(rules, t.standing(&through, want)...)
	}
	slices.SortFunc(rules, func(a, b *rule) int { return cmp.Compare(a.number, b.number) })
	return slices.Compact(rules)
}

// Limits returns the `max-calls`, `max-rate` and `ask-above` rules that apply
// to the request's entity, each once. One that might apply does.
func (t *Table) Limits(req *Request) []Limit { return t.limits(req, stateful&^(1<<taints)) }

func (t *Table) limits(req *Request, want mask) []Limit {
	var limits []Limit
	for _, r := range t.standing(req, want) {
		if !slices.ContainsFunc(limits, func(l Limit) bool { return l.Counter == r.counter }) {
			limits = append(limits, Limit{t.properties[r.property].name, r.counter, r.count, r.per, r.source, r.text, r.reason})
		}
	}
	return limits
}

// Taints returns the classes that a task gains by the access, sorted.
func (t *Table) Taints(req *Request) []string { return union(t.standing(req, 1<<taints)) }

func union(rules []*rule) []string {
	var items []string
	for _, r := range rules {
		items = append(items, r.items...)
	}
	slices.Sort(items)
	return slices.Compact(items)
}

// Denial returns the strictest rule that names the request's entity and is not
// overridden, whether or not the entity exists. Catch-all rules do not count.
// It is for a wrapper such as `timeout`, which needs no grant.
func (t *Table) Denial(req *Request) (d Decision, denied bool) {
	var buffer [32]match
	q := query{t: t, req: req, stance: asked}
	found, out := q.resolve(buffer[:0])
	if !q.resolved {
		t.describe(&d, req, out)
		return d, true
	}
	out = outcome{verdict: Allow}.lower(t.guarded(req, false, asked))
	for view := range t.views {
		hits, _ := q.hits(nil, found, search{target, view, req.Access, 1<<available | 1<<allow | stateful})
		hits = slices.DeleteFunc(hits, func(h hit) bool { return !h.rule.named })
		out = out.lower(q.permission(hits, available, Allow)).lower(q.permission(hits, allow, Allow)).lower(q.unenforced(hits))
	}
	t.describe(&d, req, out)
	return d, out.verdict != Allow
}

// DeclaredContexts returns the types that [Context.Other] can name.
func (t *Table) DeclaredContexts() []string {
	var names []string
	for _, et := range t.slots[skill+1:] {
		names = append(names, et.name)
	}
	return names
}

// HasProperty reports whether the table's vocabulary gives a type a property.
func (t *Table) HasProperty(entityType, name string) bool {
	_, ok := t.property(entityType, name)
	return ok
}

func (t *Table) property(entityType, name string) (int32, bool) {
	i := slices.IndexFunc(t.properties, func(p property) bool {
		return p.name == name && (len(p.types) == 0 || slices.Contains(p.types, entityType))
	})
	return int32(i), i >= 0 && t.entityType(entityType) != nil
}

// Value returns a property's value for the request's entity, if it has one. A
// permission always has, and is at its most restrictive for what is absent. Of
// several caps the strictest is returned. The request needs no Access.
func (t *Table) Value(req *Request, name string) (Value, bool) {
	index, ok := t.property(req.Type, name)
	if !ok {
		return Value{}, false
	}
	p, bit := &t.properties[index], mask(1)<<min(index, otherProperties)
	q := query{t: t, req: req, stance: asked}
	found, out := q.resolve(nil)
	if p.kind == permissionKind {
		if out.verdict != Deny {
			out = q.level(found, index)
		}
		var d Decision
		t.describe(&d, req, out)
		return Value{Text: p.words[out.verdict], Source: d.Source}, true
	}
	if out.verdict == Deny {
		return Value{}, false
	}
	others := func(r *rule) bool { return r.property != index }
	var best *rule
	// A clamp never grants, so where no rule matches the initial value stands beside it.
	var initial []*rule
	for view := int32(0); view < t.views && p.fallback.Text != ""; view++ {
		hits, _ := q.hits(nil, found, search{target, view, req.Access, bit})
		if !slices.ContainsFunc(hits, func(h hit) bool { return !others(h.rule) && !h.rule.clamp && h.strength == yes }) {
			initial = []*rule{{details: &details{value: p.fallback, items: strings.Split(p.fallback.Text, ", ")}}}
		}
	}
	switch p.kind {
	case factKind:
		hits, _ := q.hits(nil, found, search{target, 0, req.Access, bit})
		best = precedent(slices.DeleteFunc(hits, func(h hit) bool { return others(h.rule) || h.strength != yes }))
	case listKind:
		if rules := append(slices.DeleteFunc(t.standing(req, bit), others), initial...); len(rules) > 0 {
			return Value{Text: strings.Join(union(rules), ", "), Source: rules[0].source}, true
		}
	default:
		for _, r := range append(slices.DeleteFunc(t.standing(req, bit), others), initial...) {
			if best == nil || r.value.Amount != best.value.Amount && r.value.Amount > best.value.Amount == p.rising {
				best = r
			}
		}
	}
	if best == nil {
		return p.fallback, p.fallback.Text != ""
	}
	return best.value, true
}

// level is a permission's value, apart from the context's gates and from state.
func (q *query) level(found []match, index int32) outcome {
	needs := []int32{index, available}
	access := q.req.Access
	if index == editable {
		needs = append(needs, visible)
	} else if access == 0 {
		access = AccessTo(q.req.Type)
	}
	out := outcome{verdict: Allow}
	for view := range q.t.views {
		for i, property := range needs {
			hits, _ := q.hits(nil, found, search{target, view, access, 1 << min(property, otherProperties)})
			if next := q.permission(hits, property, q.t.properties[property].initial); view == 0 && i == 0 || next.verdict < out.verdict {
				out = next
			}
			if index == editable && i > 0 && q.t.hidesByAccess {
				hits, _ = q.hits(nil, found, search{target, view, Read, 1 << property})
				out = out.lower(q.permission(hits, property, Allow))
			}
		}
	}
	if index == editable || index == visible || index == allow {
		out = out.lower(q.t.guarded(q.req, index == editable, asked))
	}
	if index == allow {
		out = out.lower(q.privateAddress(found))
	}
	if link := q.link(found); link != "" {
		through := *q.req
		through.ID = link
		next := query{t: q.t, req: &through, stance: asked}
		found, exists := next.resolve(nil)
		if exists.verdict == Deny {
			return exists
		}
		out = out.lower(next.level(found, index))
	}
	return out
}

// precedent picks among facts: importance, then layer, then the table's order,
// which is specificity and then source order.
func precedent(hits []hit) *rule {
	var best *rule
	for _, h := range hits {
		r := h.rule
		beaten := slices.ContainsFunc(hits, func(other hit) bool {
			o := other.rule
			return o.important && !r.important || o.important == r.important && (o.layered || r.layered) && o.layer > r.layer
		})
		if !beaten && (best == nil || r.number > best.number) {
			best = r
		}
	}
	return best
}
