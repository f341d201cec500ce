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

// permission is the cascade. Each declaration that certainly matches is worth
// the lowest of its own value and those of all that it does not override. The
// best of these stands, and clamps come last.
func (e *evaluation) permission(on inCall, p *Property) *Outcome {
	o := &Outcome{Property: p, Matches: e.matches(on, p)}
	var winner *Match
	for _, g := range o.Matches {
		if g.Cause != checker.Rule || g.Certainty != Certain || (on.namingGrantsOnly && !g.Shape.NamesAddress()) {
			continue
		}
		worth := Ruling{Verdict: g.Level, Cause: checker.Rule, By: g}
		for _, d := range o.Matches {
			if d.Cause != checker.Rule || d.Level >= g.Level {
				continue
			}
			contest := e.contest(g, d)
			if g.Contests = append(g.Contests, contest); contest.Relation == Tie {
				worth = worth.limitedBy(d)
			}
		}
		// Among equals, the strongest grant shows best what stood in its way.
		if winner == nil || worth.Verdict > o.Verdict || worth.Verdict == o.Verdict && g.Level >= winner.Level {
			o.Ruling, winner = worth, g
		}
	}
	if winner == nil {
		o.Ruling = Ruling{Verdict: p.Initial.Level, Cause: checker.Initial}
	}
	for _, d := range o.Matches {
		if d.Cause != checker.Rule || winner == nil {
			o.Ruling = o.limitedBy(d)
		}
	}
	return o
}

// limitedBy lowers a ruling to a declaration's value, or to `ask` if that only
// might match. Of two that refuse alike it names a clamp, or one with a reason.
func (r Ruling) limitedBy(d *Match) Ruling {
	next := Ruling{Verdict: d.Level, Cause: d.Cause, By: d}
	if d.Certainty == Might {
		next.Verdict, next.Cause = max(d.Level, checker.Ask), checker.Uncertain
	}
	tells := next.Verdict == r.Verdict && r.Verdict != checker.Allow && d.Certainty != Might &&
		(r.By == nil || r.Cause == checker.Uncertain || d.Cause > r.Cause || d.Cause == r.Cause && d.Rule.Reason != "")
	if next.Verdict < r.Verdict || tells {
		return next
	}
	return r
}

func (e *evaluation) contest(g, d *Match) Contest {
	c := Contest{Other: d}
	if e.err != nil {
		return c
	}
	var context, target, around bool
	var err error
	if c.Relation, err = Relate(g.Entry, d.Entry); err == nil && c.Relation == Tie {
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
			if p.Kind != Cap || d.OverriddenBy != nil || d.Cause != checker.Rule || g.Cause != checker.Rule || g.Certainty != Certain {
				continue
			}
			if c := e.contest(g, d); c.Relation != Tie {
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
			case p.Kind != Fact || i == 0 && view == 0:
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
		if out.Value, out.By = p.Initial, precedent(all[0].Matches); out.By != nil {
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
			if r.Value = (&Value{Text: strings.Join(items, ", "), Items: items}); r.By == nil {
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
			certain = certain || m.Cause == checker.Rule && m.Certainty == Certain
		}
	}
	if !certain && o.Property.Initial != nil {
		add(o.Property.Initial, nil)
	}
}

// precedent picks among facts: by importance, layer, specificity and source order.
func precedent(matches []*Match) *Match {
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
