package diff

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
)

// restraint is one cap or list of one type, on the side that has more of it
// (strict) and on the other.
type restraint struct {
	*comparison
	direction
	of            prove.Subject
	property      *cascade.Property
	strict, loose []prove.Term
	// live holds where the two can be compared.
	live solve.Lit
}

func (c *comparison) capsAndLists(d direction) {
	for _, t := range c.types() {
		for _, name := range slices.Concat(c.properties(t, cascade.Cap), c.properties(t, cascade.List)) {
			r := restraint{comparison: c, direction: d, of: prove.Subject{Type: t}, property: d.less.Property(t, name)}
			// A `deny` list is compared as the clamps that it stands for.
			if name == "deny" || r.property == nil || !c.comparable(d, t, name) {
				continue
			}
			r.strict = d.less.Standing(r.of, name)
			if len(r.strict) == 0 {
				continue
			}
			r.loose, r.live = d.more.Standing(r.of, name), c.And(d.less.Situated(), d.more.Situated(), d.less.Exists(r.of))
			if exists := d.more.Exists(r.of); t != "resource" {
				r.live = c.And(r.live, exists)
			} else if exists != d.less.Exists(r.of) {
				// A resource that leaves the world takes its caps with it.
				for i := range r.loose {
					r.loose[i].When = c.And(r.loose[i].When, exists)
				}
			}
			if !r.mixesSums() {
				r.values()
			}
			if checker.ScopeOf(name) == checker.PerTask {
				r.counters()
			}
		}
	}
}

// mixesSums says that the caps are on several arguments. A query for the value then
// shows only one, so they are compared as budgets alone.
func (r *restraint) mixesSums() bool {
	argument := r.strict[0].Value(r.property).Argument
	return slices.ContainsFunc(slices.Concat(r.strict, r.loose), func(t prove.Term) bool {
		return t.Rule != nil && t.Rule.Declaration.Value.Argument != argument
	})
}

func (r *restraint) looseWhere(test func(cascade.Value) bool) solve.Lit {
	return r.Where(r.more.Property(r.of.Type, r.property.Name), r.loose, test)
}

// values finds where a cap is looser, or a list lacks an item.
func (r *restraint) values() {
	same := map[solve.Lit][]cascade.Value{}
	for _, t := range r.loose {
		same[t.When] = append(same[t.When], t.Value(r.more.Property(r.of.Type, r.property.Name)))
	}
	for _, t := range r.strict {
		want := t.Value(r.property)
		if r.property.Kind == cascade.Cap {
			asStrict := func(v cascade.Value) bool { return v.Unit == want.Unit && !prove.Stricter(r.property, want, v) }
			if !slices.ContainsFunc(same[t.When], asStrict) {
				hidden := r.Where(r.property, r.strict, func(v cascade.Value) bool { return prove.Stricter(r.property, v, want) })
				r.lost(t, r.And(hidden.Not(), r.looseWhere(asStrict).Not()))
			}
		}
		for _, item := range want.Items {
			if has := func(v cascade.Value) bool { return slices.Contains(v.Items, item) }; !slices.ContainsFunc(same[t.When], has) {
				lacking := r.looseWhere(has).Not()
				r.lost(t, lacking)
				if !r.widens && r.property.Name == "taints" && r.opens(item) {
					r.showAt(true, r.cause(t), r.of.Type, r.And(t.When, r.live, lacking), "taints", "a rule permits more to a task of the class "+item)
				}
			}
		}
	}
}

// opens reports whether gaining a class can give a task more than it had.
func (r *restraint) opens(class string) bool {
	return slices.ContainsFunc(r.after.Program.Rules, func(rule *compile.Rule) bool {
		d, tests := rule.Shape.Dim(cascade.DimKey{Of: "task", Kind: cascade.DimClass, Name: class})
		switch value := rule.Declaration.Value; {
		case !tests || rule.Declaration.Property.Kind == cascade.Fact:
			return false
		case rule.Declaration.Property.Kind != cascade.Permission:
			return d.Absent || len(rule.Overrides) > 0 || rule.Declaration.Important
		case d.Absent:
			return value.Level != checker.Allow
		default:
			return value.Level == checker.Allow || (value.Level == checker.Ask && r.lifts(rule))
		}
	})
}

// lifts reports whether a rule that asks is ever all that stands above a denial.
func (r *restraint) lifts(rule *compile.Rule) bool {
	var others, own []solve.Lit
	for _, g := range r.after.Permits(prove.Subject{Type: rule.Shape.Type}, rule.Declaration.Property.Name, checker.Ask).Parts[0].Grants {
		if g.Rule == rule {
			own = append(own, g.When)
		} else {
			others = append(others, g.When)
		}
	}
	found, err := r.Possible(r.And(r.Or(own...), r.Or(others...).Not(), r.after.Exists(prove.Subject{Type: rule.Shape.Type}), r.after.Situated()))
	return found || err != nil
}

func (r *restraint) cause(t prove.Term) cause {
	if t.Rule == nil {
		return r.initialCause(r.of.Type, r.property.Name)
	}
	return r.ruleCause(r.less, t.Rule, either(r.widens, lapsed, applies))
}

// lost shows a term that the other side does not make up for.
func (r *restraint) lost(t prove.Term, where solve.Lit) {
	why := r.cause(t)
	if r.has(r.widens, why) {
		return
	}
	e, err := r.Find(r.And(t.When, r.live, where), r.of.Type, r.valuesDiffer(r.property.Name))
	if err != nil {
		r.leaveOpen(r.widens, why, err)
	}
	if e == nil {
		return
	}
	// If this rule is as it was, the one that takes its place says more.
	for _, other := range r.loose {
		if source := e.Answers[slices.Index(r.Sides, r.more.Side)].Source; (t.Rule == nil || !r.more.lacks(t.Rule, r.less)) &&
			other.Rule != nil && r.less.lacks(other.Rule, r.more) && other.Rule.Declaration.Span.String() == source {
			why = r.ruleCause(r.more, other.Rule, changed)
			break
		}
	}
	r.show(r.widens, why, e, "")
}

// counter is a budget, and the requests that draw on it.
type counter struct {
	first prove.Term
	when  solve.Lit
}

func (c counter) value() cascade.Value { return c.first.Rule.Declaration.Value }

// admits is the most that a counter lets through of what another counts, in that one's window.
func (c counter) admits(other counter) float64 {
	own, theirs := c.value(), other.value()
	switch {
	case own.Argument != theirs.Argument:
		return math.Inf(1)
	case own.Amount == 0:
		return 0
	case !own.Shares(theirs) || (own.Per > 0 && theirs.Per == 0):
		// There may be any number of tasks, principals or windows, each with a budget of its own.
		return math.Inf(1)
	case own.Per == 0:
		return own.Amount
	}
	return own.Amount * math.Ceil(float64(theirs.Per)/float64(own.Per))
}

func (r *restraint) group(terms []prove.Term) []counter {
	var counters []counter
	places := map[string]int{}
	for _, t := range terms {
		key := t.Rule.Counter()
		if _, known := places[key]; !known {
			places[key], counters = len(counters), append(counters, counter{t, solve.False})
		}
		counters[places[key]].when = r.Or(counters[places[key]].when, t.When)
	}
	return counters
}

// counters finds the budgets that are looser in sum or in bursts, though no
// single request has a looser value.
func (r *restraint) counters() {
	loose := r.group(r.loose)
	for _, k := range r.group(r.strict) {
		why := r.ruleCause(r.less, k.first.Rule, changed)
		if r.shown[shownKey{r.widens, why.key}] != nil || (!r.widens && r.shown[shownKey{true, why.key}] != nil) {
			continue
		}
		kept, err := r.bounded(k, loose)
		if err != nil {
			r.leaveOpen(r.widens, why, err)
		} else if !kept {
			note := "calls that shared this budget can now exceed it, together or in a burst"
			if !r.widens {
				note = "calls that could exceed this budget, together or in a burst, now share it"
			}
			r.showAt(r.widens, why, r.of.Type, r.And(k.when, r.live), r.property.Name, note)
		}
	}
}

// bounded reports whether some of the other counters, together, hold all that
// draws on k to k's budget.
func (r *restraint) bounded(k counter, others []counter) (bool, error) {
	others = slices.DeleteFunc(slices.Clone(others), func(o counter) bool { return o.admits(k) > k.value().Amount })
	if slices.ContainsFunc(others, func(o counter) bool { return o.when == k.when }) {
		return true, nil
	}
	slices.SortStableFunc(others, func(a, b counter) int { return cmp.Compare(a.admits(k), b.admits(k)) })
	all := r.And(k.when, r.live)
	rest, sum := all, 0.0
	for _, o := range others {
		meets, err := r.Possible(r.And(all, o.when))
		if err != nil {
			return false, err
		}
		if !meets {
			continue
		}
		if beyond, err := r.Possible(r.And(all, o.when.Not())); err != nil || !beyond {
			return err == nil, err
		}
		if adds, err := r.Possible(r.And(rest, o.when)); err != nil {
			return false, err
		} else if adds {
			rest, sum = r.And(rest, o.when.Not()), sum+o.admits(k)
		}
	}
	left, err := r.Possible(rest)
	return !left && sum <= k.value().Amount, err
}

// spanning finds a budget that several types share on one side only. The other
// checks look at one type at a time.
func (c *comparison) spanning(d direction) {
	typesOf := func(s *side) (map[*compile.Rule][]string, []*compile.Rule) {
		byKey, types := map[string][]string{}, map[*compile.Rule][]string{}
		rules := slices.DeleteFunc(slices.Clone(s.Program.Rules), func(r *compile.Rule) bool {
			return checker.ScopeOf(r.Declaration.Property.Name) != checker.PerTask
		})
		for _, r := range rules {
			if key := r.Counter(); !slices.Contains(byKey[key], r.Shape.Type) {
				byKey[key] = append(byKey[key], r.Shape.Type)
			}
		}
		for _, r := range rules {
			types[r] = byKey[r.Counter()]
		}
		return types, rules
	}
	strict, rules := typesOf(d.less)
	loose, others := typesOf(d.more)
	for _, r := range rules {
		k := counter{first: prove.Term{Rule: r}}
		if len(strict[r]) < 2 || slices.ContainsFunc(others, func(o *compile.Rule) bool {
			return o.Declaration.Property.Name == r.Declaration.Property.Name && (counter{first: prove.Term{Rule: o}}).admits(k) <= k.value().Amount &&
				slices.ContainsFunc(d.more.byPlace[d.less.meanings[r].place], func(twin *compile.Rule) bool { return twin.Counter() == o.Counter() }) &&
				!slices.ContainsFunc(strict[r], func(t string) bool { return !slices.Contains(loose[o], t) })
		}) {
			continue
		}
		if why := c.ruleCause(d.less, r, changed); c.shown[shownKey{d.widens, why.key}] == nil {
			where := c.And(d.less.Matches(r.Shape), d.less.Situated(), d.less.Exists(prove.Subject{Type: r.Shape.Type}))
			c.showAt(d.widens, why, r.Shape.Type, where, r.Declaration.Property.Name,
				"this budget "+either(d.widens, "was", "is now")+" shared by "+strings.Join(strict[r], " and "))
		}
	}
}
