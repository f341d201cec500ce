package checker

import "slices"

// permission is the policy's value, or a ceiling's if that is stricter.
func (q *query) permission(hits []hit, property int32, initial Verdict) outcome {
	out := q.cascade(hits, 0, property, initial)
	for ceiling := range q.t.ceilings {
		// In a ceiling, whatever no rule matches is unrestricted.
		most := q.cascade(hits, ceiling+1, property, Allow)
		// Where both refuse, it is no use changing the policy, so the ceiling is named.
		refusesToo := most.verdict == out.verdict && most.verdict != Allow && most.cause == Clamp && out.cause != Guard
		if most.verdict < out.verdict || refusesToo {
			out = most
		}
	}
	return out
}

// cascade settles one sheet, the policy or a ceiling, and is the rule on which
// everything rests. Each rule that matches is a candidate.
// A candidate is worth the lowest of its own value and
// the values of all that it does not override, and the best candidate stands.
func (q *query) cascade(hits []hit, ceiling uint8, property int32, initial Verdict) outcome {
	var best outcome
	var winner *rule
	someRuleIsCertain := false
	for _, h := range hits {
		candidate := h.rule
		if candidate.property != property || candidate.ceiling != ceiling || !q.canGrant(h) {
			continue
		}
		someRuleIsCertain = someRuleIsCertain || h.certainty == yes
		out := q.restrict(hits, ceiling, property, candidate, outcome{verdict: candidate.level, cause: candidate.cause, rule: candidate})
		isBetter := winner == nil || out.verdict > best.verdict
		// Among equals, the strongest grant shows best what stood in the way.
		if isBetter || (out.verdict == best.verdict && candidate.outranks(winner)) {
			best, winner = out, candidate
		}
	}
	if someRuleIsCertain {
		return best
	}
	// It may be that no rule matches, so the initial value is a candidate. It overrides nothing.
	out := q.restrict(hits, ceiling, property, nil, outcome{verdict: initial, cause: Initial})
	if winner == nil || out.verdict > best.verdict {
		return out
	}
	return best
}

// canGrant reports whether a hit may raise a value or override another rule. It
// must certainly match, and a clamp only ever restricts.
func (q *query) canGrant(h hit) bool {
	matches := h.certainty == yes || (h.certainty == maybe && q.assume == bestCase)
	return matches && !h.rule.clamp
}

// restrict lowers a candidate's value by each rule that it does not override. A
// nil candidate stands for the initial value.
func (q *query) restrict(hits []hit, ceiling uint8, property int32, candidate *rule, out outcome) outcome {
	for _, h := range hits {
		other := h.rule
		if other.property != property || other.ceiling != ceiling || other.level == Allow || other == candidate {
			continue
		}
		restriction := outcome{verdict: other.level, cause: other.cause, rule: other}
		if h.certainty == maybe {
			restriction.verdict, restriction.cause = q.assume.soften(other.level), Uncertain
		}
		if restriction.verdict > out.verdict {
			// Something stricter holds already.
			continue
		}
		overridden := candidate != nil && !other.clamp && other.level < candidate.level && candidate.overrides(other)
		if overridden {
			// This is the only way past a denial that matches.
			continue
		}
		if restriction.verdict < out.verdict || restriction.explainsBetter(out) {
			out = restriction
		}
	}
	return out
}

// overrides reports whether r overrides another rule of the same property.
// Importance is plain from the two rules. The compiler has listed the other
// grounds: an exception, a later layer and a handle.
func (r *rule) overrides(other *rule) bool {
	if r.important && !other.important {
		return true
	}
	_, listed := slices.BinarySearch(r.overridden, other.number)
	return listed
}

// outranks picks the rule to name, of two candidates that come to the same verdict.
func (r *rule) outranks(other *rule) bool {
	return r.level > other.level || (r.level == other.level && r.number > other.number)
}

// explainsBetter picks the outcome to name, of two with the same verdict: one
// whose rule certainly matches, and then the one that the table ranks highest.
func (o outcome) explainsBetter(other outcome) bool {
	certain, otherCertain := o.cause != Uncertain, other.cause != Uncertain
	if certain != otherCertain {
		return certain
	}
	return other.rule == nil || o.rule.number > other.rule.number
}

// applies is the cascade for caps and lists. Lists add up and nothing overrides a
// clamp, so only a cap can be set aside, by another in its own sheet.
func (q *query) applies(hits []hit, h hit) bool {
	if h.rule.clamp || q.t.properties[h.rule.property].kind != capKind {
		return true
	}
	for _, other := range hits {
		contends := other.rule.property == h.rule.property && other.rule.ceiling == h.rule.ceiling
		if contends && q.canGrant(other) && other.rule.overrides(h.rule) {
			return false
		}
	}
	return true
}

// winningFact is the cascade for facts: importance, then layer, then the table's
// order, which is specificity and then source order. It is nil without hits.
func winningFact(hits []hit) *rule {
	var best *rule
	for _, h := range hits {
		r := h.rule
		beaten := slices.ContainsFunc(hits, func(other hit) bool {
			if other.rule.important != r.important {
				return other.rule.important
			}
			// Of two rules in no layer, neither is the later.
			return (other.rule.layered || r.layered) && other.rule.layer > r.layer
		})
		if !beaten && (best == nil || r.number > best.number) {
			best = r
		}
	}
	return best
}
