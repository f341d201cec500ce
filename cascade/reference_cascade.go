package cascade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
)

// Outcome is how one property came out for one entity in one view.
type Outcome struct {
	Property *Property
	// Matches are in source order, with the clamps last.
	Matches []*Match
	Ruling
}

// Match is a declaration whose selector matches.
type Match struct {
	*Entry
	Certainty Certainty
	// Cause is checker.Rule, checker.Clamp or checker.Guard.
	Cause checker.Cause
	// Ceiling numbers the ceiling in whose own cascade the declaration contends. Its cause is checker.Clamp.
	Ceiling int
	// Level is a permission's own value; that of a `deny` list is Deny.
	Level checker.Verdict
	// Contests sets a certain permission against each stricter one of the policy.
	Contests []Contest
	// OverriddenBy is set on a cap that does not apply.
	OverriddenBy *Contest
}

// Contest is how a declaration stands to another.
type Contest struct {
	Other    *Match
	Relation Relation
	// Why gives the ground of an override or of a tie, in words.
	Why string
}

// permission is the policy's value, or a ceiling's if that is stricter.
func (e *evaluation) permission(on inCall, p *Property) *Outcome {
	o := &Outcome{Property: p, Matches: e.matches(on, p)}
	o.Ruling = e.cascade(inSheet(o.Matches, 0), p.Initial.Level, on.namingGrantsOnly)
	for i := range e.Sheet.Ceilings {
		most := e.cascade(inSheet(o.Matches, i+1), checker.Allow, false)
		refusesToo := most.Verdict == o.Verdict && most.Verdict != checker.Allow && most.Cause == checker.Clamp && o.Cause != checker.Guard
		if most.Verdict < o.Verdict || refusesToo {
			o.Ruling = most
		}
	}
	return o
}

// inSheet returns the matches of one ceiling, or for zero those of the policy and its clamps.
func inSheet(matches []*Match, ceiling int) []*Match {
	return slices.DeleteFunc(slices.Clone(matches), func(m *Match) bool { return m.Ceiling != ceiling })
}

// cascade settles one sheet. Each declaration that certainly matches is worth
// the lowest of its own value and those of all that it does not override. The
// best of these stands, and clamps come last.
func (e *evaluation) cascade(matches []*Match, initial checker.Verdict, namingGrantsOnly bool) Ruling {
	o := &Outcome{Matches: matches}
	var winner *Match
	for _, candidate := range o.Matches {
		if !candidate.canGrant() {
			continue
		}
		if namingGrantsOnly && !candidate.Shape.NamesAddress() {
			// A broad grant does not reach a private address.
			continue
		}
		worth := Ruling{Verdict: candidate.Level, Cause: candidate.Cause, By: candidate}
		for _, other := range o.Matches {
			if other.isClamp() || other.Level >= candidate.Level {
				// Clamps come last, and what is no stricter takes nothing away.
				continue
			}
			contest := e.contest(candidate, other)
			candidate.Contests = append(candidate.Contests, contest)
			if contest.Relation == Tie {
				// Without a ground for an override, the stricter value wins.
				worth = worth.limitedBy(other)
			}
		}
		isBetter := winner == nil || worth.Verdict > o.Verdict
		// Among equals, the strongest grant shows best what stood in its way.
		if isBetter || (worth.Verdict == o.Verdict && candidate.Level >= winner.Level) {
			o.Ruling, winner = worth, candidate
		}
	}
	if winner == nil {
		o.Ruling = Ruling{Verdict: initial, Cause: checker.Initial}
	}
	for _, m := range o.Matches {
		// Nothing overrides a clamp, and the initial value overrides nothing.
		if m.isClamp() || winner == nil {
			o.Ruling = o.limitedBy(m)
		}
	}
	return o.Ruling
}

// isClamp reports whether a match contends in no cascade, and so only restricts.
func (m *Match) isClamp() bool { return m.Cause != checker.Rule && m.Ceiling == 0 }

// canGrant reports whether a match may raise a value or override another.
func (m *Match) canGrant() bool { return !m.isClamp() && m.Certainty == Certain }

// limitedBy lowers a ruling to a declaration's value, or to `ask` if that only might match.
func (r Ruling) limitedBy(d *Match) Ruling {
	next := Ruling{Verdict: d.Level, Cause: d.Cause, By: d}
	if d.Certainty == Might {
		next.Verdict, next.Cause = max(d.Level, checker.Ask), checker.Uncertain
	}
	if next.Verdict < r.Verdict {
		return next
	}
	// The verdict stays. Of two that refuse alike, name one that is certain, then a
	// clamp, then one with a reason.
	refusesAlike := next.Verdict == r.Verdict && r.Verdict != checker.Allow && d.Certainty != Might
	namesNoCertainRule := r.By == nil || r.Cause == checker.Uncertain
	explainsBetter := namesNoCertainRule || d.Cause > r.Cause || (d.Cause == r.Cause && d.Rule.Reason != "")
	if refusesAlike && explainsBetter {
		return next
	}
	return r
}

// contest says whether g overrides d, and why.
func (e *evaluation) contest(g, d *Match) Contest {
	c := Contest{Other: d}
	if e.err != nil {
		return c
	}
	var context, target, around bool
	var err error
	c.Relation, err = Relate(g.Entry, d.Entry)
	if err == nil && c.Relation == Tie {
		// This only words the tie, so a comparison that is too costly is no failure.
		context, target, _ = g.Shape.Within(d.Shape)
		_, around, _ = d.Shape.Within(g.Shape)
	}
	if err != nil {
		e.fail(fmt.Errorf("%s (%s) and %s (%s) are too costly to compare", g.Selector.Text, g.Selector.Span, d.Selector.Text, d.Selector.Span))
	}
	switch {
	case c.Relation == ByException:
		c.Why = "it lies inside that rule, and its target is narrower"
	case c.Relation == ByLayer:
		c.Why = "it lies inside that rule, and is in a later layer"
	case c.Relation == ByHandle:
		c.Why = "a handle held in a narrower mode replaces that one"
	case c.Relation == ByImportance:
		c.Why = "it is !important, and that rule is not"
	case d.Declaration.Important:
		c.Why = "that rule is !important, so only an !important exception in its own layer overrides it"
	case g.Rule.Layer.Before(d.Rule.Layer):
		c.Why = "it is in an earlier layer"
	case !target && around:
		c.Why = "its target is broader than that rule's"
	case !target:
		c.Why = "the targets only overlap; an exception must repeat that rule's conditions"
	case !context:
		c.Why = "its context is not inside that rule's"
	default:
		c.Why = "its target is no narrower, and it is not in a later layer"
	}
	return c
}

// accumulate gathers a cap, a list or a fact, and marks the caps that are overridden.
func (e *evaluation) accumulate(on inCall, p *Property) *Outcome {
	o := &Outcome{Property: p, Matches: e.matches(on, p), Ruling: Ruling{Verdict: checker.Allow}}
	for _, d := range o.Matches {
		for _, g := range o.Matches {
			// Lists add up, facts have an order of their own, and nothing overrides a clamp.
			overridable := p.Kind == Cap && !d.isClamp() && g.Ceiling == d.Ceiling
			if !overridable || d.OverriddenBy != nil || !g.canGrant() {
				continue
			}
			c := e.contest(g, d)
			if c.Relation != Tie {
				d.OverriddenBy = &Contest{Other: g, Relation: c.Relation, Why: c.Why}
			}
		}
	}
	return o
}

// Resolved is the value of one property.
type Resolved struct {
	// Value is nil if the property has none. A list's Text is its sorted union.
	Value *Value
	// By is the declaration that gave it, if one did.
	By *Match
	// Outcomes has the workings in each view.
	Outcomes []*Outcome
}

// Resolve returns a property's value for the request's entity, as
// [checker.Table.Value] does. The entity's type must have the property.
func (r *Reference) Resolve(req *checker.Request, p *Property) (Resolved, error) {
	e := evaluation{Reference: r, req: req}
	w, exists := r.Sheet.world, true
	for _, ref := range append(e.context(), e.targets()...) {
		_, held := w.Facts(ref.Type, ref.ID, 0)
		exists = exists && held
	}
	var all []*Outcome
	for i, ref := range e.targets() {
		for view := range w.Views {
			on := inCall{Ref: ref, view: view, access: req.Access}
			if on.access == 0 && p.Kind == Permission && p.Name != "editable" {
				on.access = checker.AccessTo(req.Type)
			}
			switch {
			case !exists:
			case p.Kind == Permission:
				all = append(all, e.permissions(on, p)...)
				if o := e.privateAddress(on); o != nil && p.Name == "allow" && o.Verdict < lowest(all).Verdict {
					all[len(all)-1] = o
				}
			case p.Kind != Fact || (i == 0 && view == 0):
				all = append(all, e.accumulate(on, p))
			}
		}
	}
	out := Resolved{Outcomes: all}
	switch {
	case p.Kind == Permission:
		var ruling Ruling
		if exists {
			ruling = lowest(all)
		}
		out.Value, out.By = &Value{Text: p.Word(ruling.Verdict), Level: ruling.Verdict}, ruling.By
	case !exists:
	case p.Kind == Fact:
		out.Value, out.By = p.Initial, winningFact(all[0].Matches)
		if out.By != nil {
			out.Value = &out.By.Declaration.Value
		}
	default:
		for _, o := range all {
			out.combine(o)
		}
	}
	return out, e.err
}

// combine takes in the caps or lists of one view. Where no rule of the policy
// matches, the initial value stands beside the clamps.
func (r *Resolved) combine(o *Outcome) {
	add := func(v *Value, by *Match) {
		switch {
		case o.Property.Kind == List:
			items := slices.Clone(v.Items)
			if r.Value != nil {
				items = append(items, r.Value.Items...)
			}
			slices.Sort(items)
			items = slices.Compact(items)
			r.Value = &Value{Text: strings.Join(items, ", "), Items: items}
			if r.By == nil {
				r.By = by
			}
		case r.Value == nil, o.Property.Rising && v.Rank() > r.Value.Rank(), !o.Property.Rising && v.Rank() < r.Value.Rank():
			r.Value, r.By = v, by
		}
	}
	certain := false
	for _, m := range o.Matches {
		if m.OverriddenBy == nil {
			add(&m.Declaration.Value, m)
			certain = certain || (m.canGrant() && m.Ceiling == 0)
		}
	}
	if !certain && o.Property.Initial != nil {
		add(o.Property.Initial, nil)
	}
}

// winningFact picks among facts: by importance, layer, specificity and source order.
func winningFact(matches []*Match) *Match {
	matches = slices.DeleteFunc(slices.Clone(matches), func(m *Match) bool { return m.Certainty != Certain })
	var best *Match
	for _, m := range matches {
		beaten := slices.ContainsFunc(matches, func(other *Match) bool {
			if m.Declaration.Important != other.Declaration.Important {
				return other.Declaration.Important
			}
			return m.Rule.Layer.Before(other.Rule.Layer)
		})
		if !beaten && (best == nil || slices.Compare(m.Selector.Specificity[:], best.Selector.Specificity[:]) >= 0) {
			best = m
		}
	}
	return best
}
