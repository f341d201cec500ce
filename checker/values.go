package checker

import (
	"cmp"
	"slices"
	"strings"
)

// applicable returns the caps and lists of some properties that apply to the
// request's own entity in any view, in the table's order.
func (t *Table) applicable(req *Request, want mask) []*rule {
	q := query{t: t, req: req, assume: askIfUnsure}
	et := t.entityType(req.Type)
	if et == nil || et.ruledProperties&want == 0 {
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
	linked := q.symlinkTarget(found)
	if linked != "" {
		// Going through a link escapes neither the caps nor the taints of its target.
		through := *req
		through.ID = linked
		rules = append(rules, t.applicable(&through, want)...)
	}
	slices.SortFunc(rules, func(a, b *rule) int { return cmp.Compare(a.number, b.number) })
	return slices.Compact(rules)
}

// Limits returns the `max-calls`, `max-rate`, `max-sum` and `ask-above` rules that apply
// to the request's entity, each once. One that might apply does.
func (t *Table) Limits(req *Request) []Limit { return t.limits(req, stateful&^(1<<taints)) }

// Counters returns every [Limit.Counter] of the table, sorted.
func (t *Table) Counters() []string { return slices.Clone(t.counters) }

func (t *Table) limits(req *Request, want mask) []Limit {
	var limits []Limit
	for _, r := range t.applicable(req, want) {
		if !slices.ContainsFunc(limits, func(l Limit) bool { return l.Counter == r.counter }) {
			limits = append(limits, Limit{
				Property: t.properties[r.property].name, Counter: r.counter, Count: r.count, Per: r.per,
				CountedPer: r.countedPer, Argument: r.argument, Sum: r.sum, Source: r.source, Rule: r.text, Reason: r.reason,
			})
		}
	}
	return limits
}

// Taints returns the classes that a task gains by the access, sorted.
func (t *Table) Taints(req *Request) []string {
	// The compiler refuses a rule that gives this class, but an older one did not.
	return slices.DeleteFunc(union(t.applicable(req, 1<<taints)), func(class string) bool { return class == Confined })
}

// RunsOutside decides by `unconfined` whether the request's program runs outside
// the sandbox, where a hook would confine it. Deny means that it stays inside.
// Whether it may run at all is for [Table.Check] to say.
func (t *Table) RunsOutside(req *Request) (d Decision) {
	out := outcome{verdict: Deny, cause: Initial}
	index, known := t.property(req.Type, "unconfined")
	q := query{t: t, req: req, assume: askIfUnsure}
	found, existence := q.resolve(nil)
	// A program that is not known by name could be any.
	if known && existence.verdict == Allow && !req.Open {
		out = q.permissionValue(found, index)
	}
	t.describe(&d, req, out)
	return d
}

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
	q := query{t: t, req: req, assume: askIfUnsure}
	found, out := q.resolve(buffer[:0])
	if !q.resolved {
		// The rules could not be looked up, so a denial cannot be ruled out.
		t.describe(&d, req, out)
		return d, true
	}
	out = outcome{verdict: Allow}.lower(t.guarded(req, false, askIfUnsure))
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
	p := &t.properties[index]
	q := query{t: t, req: req, assume: askIfUnsure}
	found, out := q.resolve(nil)
	exists := out.verdict != Deny
	switch {
	case p.kind == permissionKind:
		if exists {
			out = q.permissionValue(found, index)
		}
		var d Decision
		t.describe(&d, req, out)
		return Value{Text: p.words[out.verdict], Source: d.Source}, true
	case !exists:
		return Value{}, false
	case p.kind == factKind:
		// Facts restrict nothing, so only the outermost world's view and certain matches count.
		hits := slices.DeleteFunc(q.hitsOn(found, index, 0), func(h hit) bool { return h.certainty != yes })
		return p.valueOf(winningFact(hits))
	}

	rules := slices.DeleteFunc(t.applicable(req, t.bitOf(index)), func(r *rule) bool { return r.property != index })
	if p.fallback.Text != "" && q.keepsInitial(found, index) {
		rules = append(rules, &rule{details: &details{value: p.fallback, items: strings.Split(p.fallback.Text, ", ")}})
	}
	if p.kind == listKind && len(rules) > 0 {
		return Value{Text: strings.Join(union(rules), ", "), Source: rules[0].source}, true
	}
	return p.valueOf(p.strictest(rules))
}

// valueOf returns a rule's value, or for nil the initial value if there is one.
func (p *property) valueOf(r *rule) (Value, bool) {
	if r == nil {
		return p.fallback, p.fallback.Text != ""
	}
	return r.value, true
}

// strictest returns the first of the strictest caps, or nil if there is none.
func (p *property) strictest(caps []*rule) *rule {
	var best *rule
	for _, r := range caps {
		switch {
		case best == nil:
			best = r
		case p.rising && r.value.Amount > best.value.Amount:
			best = r
		case !p.rising && r.value.Amount < best.value.Amount:
			best = r
		}
	}
	return best
}

// hitsOn returns the rules that set one property on the target, in a view.
func (q *query) hitsOn(found []match, property, view int32) []hit {
	hits, _ := q.hits(nil, found, search{target, view, q.req.Access, q.t.bitOf(property)})
	return slices.DeleteFunc(hits, func(h hit) bool { return h.rule.property != property })
}

// keepsInitial reports whether, in some view, no rule replaces a property's
// initial value. A clamp or a ceiling never grants, so it stands beside that value.
func (q *query) keepsInitial(found []match, property int32) bool {
	for view := range q.t.views {
		if !slices.ContainsFunc(q.hitsOn(found, property, view), func(h hit) bool { return h.rule.ceiling == 0 && q.canGrant(h) }) {
			return true
		}
	}
	return false
}

// permissionValue is [query.judge] for any one permission. It leaves out whether
// the context is allowed, and the caps and taints.
func (q *query) permissionValue(found []match, index int32) outcome {
	// The permission comes first, and then its prerequisites.
	needs := []int32{index, available}
	access := q.req.Access
	if index == editable {
		// Without an access, it stays unknown whether this is a write or a delete.
		needs = append(needs, visible)
	} else if access == noAccess {
		access = AccessTo(q.req.Type)
	}
	var out outcome
	for view := range q.t.views {
		for i, property := range needs {
			hits, _ := q.hits(nil, found, search{target, view, access, q.t.bitOf(property)})
			next := q.permission(hits, property, q.t.properties[property].initial)
			isFirst, isPrerequisite := view == 0 && i == 0, i > 0
			if isFirst || next.verdict < out.verdict {
				out = next
			}
			if index == editable && isPrerequisite && q.t.hidesByAccess {
				// A file that cannot be read must not be changed.
				hits, _ = q.hits(nil, found, search{target, view, Read, q.t.bitOf(property)})
				out = out.lower(q.permission(hits, property, Allow))
			}
		}
	}
	if index == editable || index == visible || index == allow {
		out = out.lower(q.t.guarded(q.req, index == editable, askIfUnsure))
	}
	if index == allow {
		out = out.lower(q.privateAddress(found))
	}
	linked := q.symlinkTarget(found)
	if linked != "" {
		// A link gives nothing that its target lacks.
		through := *q.req
		through.ID = linked
		next := query{t: q.t, req: &through, assume: askIfUnsure}
		found, existence := next.resolve(nil)
		if existence.verdict == Deny {
			return existence
		}
		out = out.lower(next.permissionValue(found, index))
	}
	return out
}
