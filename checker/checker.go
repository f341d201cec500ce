// Package checker answers from a compiled permission table. Call [Open] or
// [Load], then [Table.Check] for each access.
//
// It imports only the standard library, and knows nothing of YAML, CSS or the
// disk: package toolcall turns paths, URLs and commands into requests. A Table
// never changes, so it is safe for concurrent use.
package checker

import "strings"

// Check decides one access. It is allowed when the context's entities exist,
// the tool is allowed, the entity exists, the cascade grants the access and no
// clamp takes it away. It does not allocate.
func (t *Table) Check(req *Request) (d Decision) {
	out := t.decide(req, asked)
	if req.Open && out.verdict == Allow {
		out = outcome{verdict: Ask, cause: Uncertain}
	}
	t.describe(&d, req, out)
	return d
}

// Bounds returns verdicts between which Check stays, however an Open id and
// the unknown conditions turn out. They are safe, though not always tight.
func (t *Table) Bounds(req *Request) (low, high Verdict) {
	return t.decide(req, atWorst).verdict, t.decide(req, atBest).verdict
}

// A stance is the least that a rule which only might match can leave.
type stance = Verdict

const (
	atWorst stance = Deny
	asked   stance = Ask
	atBest  stance = Allow // and such a rule may also grant
)

// outcome is a Decision before its text is looked up.
type outcome struct {
	verdict Verdict
	cause   Cause
	slot    uint8
	rule    *rule
}

// lower keeps the first of two equal outcomes.
func (o outcome) lower(other outcome) outcome {
	if other.verdict < o.verdict {
		return other
	}
	return o
}

func (t *Table) decide(req *Request, s stance) outcome {
	if !wellFormed(req) {
		return outcome{cause: Malformed}
	}
	var buffer [32]match
	q := query{t: t, req: req, stance: s}
	found, out := q.resolve(buffer[:0])
	if out.verdict == Deny {
		return out
	}
	gate := q.gates(found)
	if gate.verdict == Deny {
		return gate
	}
	out = q.judge(found, target, req.Access).lower(gate).lower(q.privateAddress(found))
	if req.Access == Run && out.verdict == Allow {
		// A program would escape its caps, unless the caller confines it.
		out = out.lower(t.unconfined(&req.Context))
	}

	if link := q.link(found); link != "" {
		through := *req
		through.ID = link
		// The table has no link to a link, so this goes one level deep.
		out = out.lower(t.decide(&through, s))
	}
	if len(t.guards) > 0 {
		out = out.lower(t.guarded(req, req.Access != Read, s))
	}
	return out
}

func wellFormed(req *Request) bool {
	if c := req.Command; c != nil {
		for _, operand := range c.Operands {
			if strings.IndexByte(operand, 0) >= 0 {
				return false
			}
		}
	}
	if req.Type == "file" {
		return req.Access >= Read && req.Access <= Delete
	}
	return req.Access == AccessTo(req.Type)
}

// gates judges the context: its entities must exist, and its tool be allowed.
func (q *query) gates(found []match) outcome {
	out := outcome{verdict: Allow}
	for slot := uint8(principal); int(slot) < len(q.t.slots); slot++ {
		switch {
		case q.id(slot) == "":
		case slot == tool && !q.req.Admitted:
			out = out.lower(q.judge(found, slot, Use))
		case q.t.slots[slot].concerns&(1<<available) != 0:
			out = out.lower(q.judge(found, slot, 0))
		}
	}
	return out
}

// judge applies the rules to the entity in a slot, in every view. With no
// access, it asks only whether the entity is available.
func (q *query) judge(found []match, slot uint8, access Access) outcome {
	needs, want := available, mask(1<<available)
	switch access {
	case 0:
	case Read:
		needs, want = visible, want|1<<visible|stateful
	case Write, Delete:
		needs, want = editable, want|1<<visible|1<<editable|stateful
	default:
		needs, want = allow, want|1<<allow|stateful
	}
	var buffer [16]hit
	var out outcome
	for view := range q.t.views {
		hits, seen := q.hits(buffer[:0], found, search{slot, view, access, want})
		next := q.permission(hits, needs, q.t.properties[needs].initial)
		if needs == editable && seen&(1<<visible) != 0 {
			next = next.yield(q.permission(hits, visible, Allow))
		}
		if needs != available && seen&(1<<available) != 0 {
			next = next.yield(q.permission(hits, available, Allow))
		}
		if seen&stateful != 0 {
			next = next.lower(q.unenforced(hits))
		}
		if needs == editable && q.t.hidesByAccess {
			hits, _ = q.hits(buffer[:0], found, search{slot, view, Read, 1<<visible | 1<<available})
			next = next.lower(q.permission(hits, visible, Allow)).lower(q.permission(hits, available, Allow))
		}
		if view == 0 || next.verdict < out.verdict {
			out = next
		}
	}
	out.slot = slot
	return out
}

// yield is lower, but of two equal refusals it keeps the more basic one.
func (o outcome) yield(basic outcome) outcome {
	if basic.verdict == Allow {
		return o
	}
	return basic.lower(o)
}

// permission is the cascade. Each matching declaration is worth the lowest of
// its own value and those of all that it does not override, and the best of
// these stands. Clamps come last.
func (q *query) permission(hits []hit, property int32, initial Verdict) outcome {
	var best outcome
	var winner *rule
	certain := false
	for _, h := range hits {
		g := h.rule
		if g.property != property || g.clamp || h.strength != yes && (h.strength != maybe || q.stance != atBest) {
			continue
		}
		certain = certain || h.strength == yes
		worth := q.limited(hits, property, g, outcome{verdict: g.level, cause: Rule, rule: g})
		// Among equals, the strongest grant shows best what stood in the way.
		if winner == nil || worth.verdict > best.verdict ||
			worth.verdict == best.verdict && (g.level > winner.level || g.level == winner.level && g.number > winner.number) {
			best, winner = worth, g
		}
	}
	if !certain {
		if worth := q.limited(hits, property, nil, outcome{verdict: initial, cause: Initial}); winner == nil || worth.verdict > best.verdict {
			best = worth
		}
	}
	return best
}

// limited lowers a value by each clamp, and each declaration that g does not override.
func (q *query) limited(hits []hit, property int32, g *rule, worth outcome) outcome {
	for _, h := range hits {
		d := h.rule
		if d.property != property || d.level == Allow || d == g {
			continue
		}
		next := outcome{verdict: d.level, cause: d.cause, rule: d}
		if h.strength == maybe {
			next.verdict, next.cause = max(d.level, q.stance), Uncertain
		}
		if next.verdict > worth.verdict || g != nil && !d.clamp && d.level < g.level && g.overrides(d) {
			continue
		}
		// On a tie, name a certain rule, and of those the one that the table ranks highest.
		doubt, doubted := h.strength == maybe, worth.cause == Uncertain
		if next.verdict < worth.verdict || doubted && !doubt || doubt == doubted && (worth.rule == nil || d.number > worth.rule.number) {
			worth = next
		}
	}
	return worth
}

// unenforced lowers the verdict where a cap is already spent, or where a cap
// or taint applies that the caller does not enforce.
func (q *query) unenforced(hits []hit) outcome {
	out := outcome{verdict: Allow}
	for _, h := range hits {
		r := h.rule
		next := outcome{verdict: Ask, cause: Unenforced, rule: r}
		switch {
		case mask(1)<<r.property&stateful == 0 || !q.applies(hits, h):
			continue
		case r.property == taints:
			if q.req.Enforces&Taints != 0 || len(r.items) == 0 {
				continue
			}
		case r.count == 0 && r.property == askAbove:
			next.cause = r.cause
		case r.count == 0:
			next.verdict, next.cause = Deny, r.cause
		case r.property == askAbove || q.req.Enforces&Counters != 0:
			continue
		}
		if h.strength == maybe {
			next.verdict = max(next.verdict, q.stance)
		}
		out = out.lower(next)
	}
	return out
}

// applies reports whether a cap or a list stands: no certain rule overrides it.
func (q *query) applies(hits []hit, d hit) bool {
	if d.rule.clamp || q.t.properties[d.rule.property].kind != capKind {
		return true
	}
	for _, g := range hits {
		if (g.strength == yes || g.strength == maybe && q.stance == atBest) &&
			g.rule.property == d.rule.property && !g.rule.clamp && g.rule.overrides(d.rule) {
			return false
		}
	}
	return true
}

// guarded applies what [Table.Guarding] and [Table.Hiding] added.
func (t *Table) guarded(req *Request, changes bool, s stance) outcome {
	out := outcome{verdict: Allow, cause: Guard}
	for _, g := range t.guards {
		if req.Type != g.entityType || (g.most == Ask && !changes) {
			continue
		}
		head := req.ID[:min(len(g.id), len(req.ID))]
		rest := req.ID[len(head):]
		same := head == g.id || req.IgnoreCase && strings.EqualFold(head, g.id)
		if same && (strings.HasPrefix(rest, "/") || rest == "" && !req.Open) {
			out.verdict = min(out.verdict, g.most)
		} else if req.Open && strings.HasPrefix(g.id, req.ID) {
			out.verdict = min(out.verdict, max(g.most, s))
		}
	}
	return out
}

var stockReasons = [...][3]string{
	Malformed:      {"the request is malformed: its id is not canonical, or its type has no such access"},
	Absent:         {"it is not in the world"},
	Initial:        {"no rule grants it", "no rule grants it", "it is in the world, and no rule restricts it"},
	Rule:           {"a rule denies it", "a rule asks for a person's approval", "a rule allows it"},
	Clamp:          {"a fixed clamp or a deny list refuses it", "a fixed clamp asks for a person's approval"},
	Guard:          {"it holds umwelt's own keys, state or secrets", "this file governs the agent, so a person must approve a change to it"},
	Uncertain:      {"it might be denied", "part of the call cannot be known before it runs"},
	Unenforced:     {Ask: "a cap or taint applies that needs a task's state, which is not kept here"},
	PrivateAddress: {"it is a private or special address that is not granted by name; if that is meant, list it in the world's hosts, or allow it in a rule that names it"},
}

// StockReason is the reason for a verdict whose rule gives none.
func StockReason(c Cause, v Verdict) string { return stockReasons[c][v] }

// describe fills in d, which is too big to copy for nothing.
func (t *Table) describe(d *Decision, req *Request, out outcome) {
	d.Verdict, d.Cause, d.Reason = out.verdict, out.cause, stockReasons[out.cause][out.verdict]
	d.Entity.Type, d.Entity.ID = req.Type, req.ID
	if out.slot != target {
		d.Entity = Ref{t.slots[out.slot].name, (&query{t: t, req: req}).id(out.slot)}
	} else if out.cause == Absent {
		if ref, found := t.unknownContext(req); found {
			d.Entity = ref
		}
	}
	if r := out.rule; r != nil {
		d.Source, d.Rule = r.source, r.text
		if r.reason != "" && out.cause != Unenforced {
			d.Reason = r.reason
		}
		if out.cause == Unenforced && r.bit&stateful == 0 {
			d.Reason = UnconfinedReason
		}
	}
}
