package diff

import (
	"slices"
	"sync"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// aspect is one permission at one level: that of a target, or of a context.
//
// A call is as low as the lowest of its contexts and its target. Each of these
// is compared by itself, in calls where the others let it matter, so a tool that
// is no longer allowed is one change and not one for each file.
type aspect struct {
	of         prove.Subject
	more, less prove.Form
	// differs holds where only one side reaches the level, less what is explained.
	differs solve.Lit
	ways    []way
	// form makes more and less of the sides. It is nil where they cannot be cut into regions.
	form func(*prove.Side) prove.Form
	// guess, if set, tries cheaply to show a rule before the whole formula is asked.
	guess func(*compile.Rule)
}

// way is a kind of request in which a difference can show.
type way struct {
	entityType string
	when       func() solve.Lit
	confirm    prove.Confirm
}

// permissions explains each difference by a rule if it can, and else by the world.
func (c *comparison) permissions(d direction) {
	var aspects []*aspect
	for _, level := range []checker.Verdict{checker.Allow, checker.Ask} {
		aspects = append(aspects, c.aspects(d, level)...)
	}
	aspects = slices.DeleteFunc(aspects, func(a *aspect) bool { return a.differs == solve.False })
	for _, a := range aspects {
		c.byRegions(d, a)
	}
	for _, w := range c.world {
		// What matters first of a file that git ignored is that it can be read, and
		// of any other that it can be written.
		first := either(w.owner != nil && w.scope == nil, "visible", "editable")
		for _, early := range []bool{true, false} {
			for _, a := range aspects {
				// A skill is shown by its use, where that is allowed.
				if ((a.of.Context && a.of.Type != "skill") || a.more.Parts[0].Property == first) != early {
					continue
				}
				// Listed files can be many thousands, and none overlaps another.
				if when := w.when(c, d, a.of); when != solve.False && c.explain(d, a, w.cause, when) && (w.ids != nil || w.entityType != "file") {
					a.differs = c.And(a.differs, when.Not())
				}
			}
		}
	}
}

func (c *comparison) aspects(d direction, level checker.Verdict) []*aspect {
	var aspects []*aspect
	add := func(of prove.Subject, more, less *prove.Side, form func(*prove.Side) prove.Form, ways ...way) *aspect {
		aspects = append(aspects, c.aspect(d, of, more, less, form, ways))
		return aspects[len(aspects)-1]
	}
	permits := func(of prove.Subject, property string) func(*prove.Side) prove.Form {
		return func(s *prove.Side) prove.Form { return s.Permits(of, property, level) }
	}
	gates := sync.OnceValue(func() solve.Lit { return d.more.Gates(level) })
	var accesses []way
	for _, t := range c.types() {
		of := prove.Subject{Type: t}
		for _, property := range c.properties(t, cascade.Permission) {
			if property == "available" || !c.comparable(d, t, property) {
				continue
			}
			shows := way{t, sync.OnceValue(d.more.Situated), c.valuesDiffer(property)}
			if slices.Contains([]string{"visible", "editable", "allow"}, property) {
				open := sync.OnceValue(func() solve.Lit { return c.And(gates(), c.Needing(property), d.more.Spent(of, level).Not()) })
				shows = way{t, open, c.rises(d, func(q query.Query) query.Query { return prove.ForProperty(q, property) })}
				accesses = append(accesses, way{entityType: t, when: func() solve.Lit { return c.And(open(), d.more.Permits(of, property, level).Holds) }})
			} else if !c.sameInitial(t, property) {
				// The initial value holds in every region.
				add(of, d.more.Side, d.less.Side, permits(of, property), shows).form = nil
				continue
			}
			if more, less, differ := c.focus(d, t); differ {
				add(of, more, less, permits(of, property), shows)
			}
		}
	}
	if more, less, differ := c.focus(d, "network"); differ {
		// Listing a private address opens it to a URL that holds it. A name can
		// lead there only once a rule names it, which is a change of its own.
		address := prove.Subject{Type: "network", Resolved: true}
		reached := func() solve.Lit { return c.And(gates(), more.NeedsNaming(address), d.more.Spent(address, level).Not()) }
		rises := c.rises(d, func(q query.Query) query.Query { return prove.ForProperty(q, "allow") })
		add(address, more, less, permits(address, "allow"), way{"network", reached, func(q query.Query) *prove.Example {
			q.Resolved = true
			return rises(q)
		}})
	}
	for _, t := range c.Contexts {
		// A tool's gate is its own `allow`, which is compared above.
		if t == "tool" {
			continue
		}
		ways := slices.Clone(accesses)
		for i := range ways {
			ways[i].confirm = c.rises(d, func(q query.Query) query.Query { return availability(q, t) })
		}
		add(prove.Subject{Type: t, Context: true}, d.more.Side, d.less.Side, func(s *prove.Side) prove.Form { return s.Gate(t, level) }, ways...).form = nil
	}
	if tools := c.shellTools(); len(tools) > 0 && (len(c.world) > 0 || c.touched["exec"] != nil) {
		exec := prove.Subject{Type: "exec"}
		add(exec, d.more.Side, d.less.Side, func(s *prove.Side) prove.Form { return s.Passes(level) }, way{"exec", func() solve.Lit {
			return c.And(gates(), c.OneOf(exec, shell.Free()), c.OneOf(prove.Subject{Type: "tool", Context: true}, tools))
		}, c.wrapped(d)})
	}
	return aspects
}

var ignoreFiles = sync.OnceValue(func() *automata.Lang {
	return automata.MustBuild(automata.Seq(automata.AnyText(), automata.Text("/.gitignore")))
})

// idleIgnoreFile says that a file is a .gitignore which is no longer guarded only
// because its folder has come to be ignored. It has no effect there, so that is no change.
func (c *comparison) idleIgnoreFile(d direction, of prove.Subject) solve.Lit {
	if of.Type != "file" || len(c.world) == 0 {
		return solve.False
	}
	return c.And(c.Is(of, ignoreFiles()), c.Reading().Not(), d.more.InIgnoredFolder(of), d.less.InIgnoredFolder(of).Not())
}

func (c *comparison) aspect(d direction, of prove.Subject, moreSide, lessSide *prove.Side, form func(*prove.Side) prove.Form, ways []way) *aspect {
	more, less := form(moreSide), form(lessSide)
	return &aspect{of, more, less, c.And(more.Holds, less.Holds.Not(), c.idleIgnoreFile(d, of).Not()), ways, form, nil}
}

func (c *comparison) sameInitial(entityType, property string) bool {
	x, y := c.before.Property(entityType, property), c.after.Property(entityType, property)
	return x != nil && y != nil && x.Initial != nil && y.Initial != nil && x.Initial.Level == y.Initial.Level
}

// focus returns the sides with only those rules for a type that can overlap a
// rule which changed, and whether the type can differ at all.
func (c *comparison) focus(d direction, entityType string) (more, less *prove.Side, differ bool) {
	shapes := c.touched[entityType]
	if len(c.world) > 0 || len(shapes) > maxFocus {
		return d.more.Side, d.less.Side, true
	}
	if shapes == nil {
		return nil, nil, false
	}
	for _, s := range []*side{d.more, d.less} {
		if s.focused[entityType] == nil {
			s.focused[entityType] = s.Around(shapes...)
		}
	}
	return d.more.focused[entityType], d.less.focused[entityType], true
}

// Past this many changed rules, each region is looked at by itself.
const maxFocus = 32

// availability asks about one of an access's contexts.
func availability(q query.Query, entityType string) query.Query {
	id, builtIn := map[string]string{"principal": q.Principal, "mode": q.Mode, "skill": q.Skill}[entityType]
	if !builtIn {
		id = q.Context[entityType]
	}
	return query.Query{
		Principal: q.Principal, Mode: q.Mode, Tool: q.Tool, Skill: q.Skill, Task: q.Task, Context: q.Context, Args: q.Args,
		Requested: q.Requested, Entity: entityType + "#" + id, Property: "available",
	}
}

// rises accepts an access whose decision moves in a direction. Counters make
// `decide` ask on both sides, so a query for the value may stand in.
func (c *comparison) rises(d direction, value func(query.Query) query.Query) prove.Confirm {
	return func(access query.Query) *prove.Example {
		if e := c.Ask(access); d.shownBy(e) {
			return e
		}
		if e := c.Ask(value(access)); d.shownBy(e) {
			return e
		}
		return nil
	}
}

func (d direction) shownBy(e *prove.Example) bool {
	rank := func(a query.Answer) int {
		text, _ := prove.Said(a)
		return max(slices.Index([]string{"deny", "ask", "allow"}, text), slices.Index([]string{"false", "ask", "true"}, text))
	}
	before, after := rank(e.Answers[0]), rank(e.Answers[1])
	return before != after && before < after == d.widens
}

func (c *comparison) valuesDiffer(property string) prove.Confirm {
	return func(access query.Query) *prove.Example {
		e := c.Ask(prove.ForProperty(access, property))
		if x, y := e.Answers[0], e.Answers[1]; x.Decision == y.Decision && string(x.Value) == string(y.Value) {
			return nil
		}
		return e
	}
}

// byRegions is byRules for any number of changed rules. A question about one rule
// needs only the rules that overlap it, so the work grows with their number and
// not with its square.
func (c *comparison) byRegions(d direction, a *aspect) {
	shapes := c.touched[a.of.Type]
	if len(shapes) <= maxFocus || a.form == nil || c.before.Sheet.Type(a.of.Type) == nil || c.after.Sheet.Type(a.of.Type) == nil {
		c.byRules(d, a, func(*compile.Rule) bool { return true })
		return
	}
	var explained []solve.Lit
	seen, sizes := map[prove.Region]bool{}, map[prove.Region]int{}
	for _, shape := range shapes {
		sizes[prove.RegionOf(shape)]++
	}
	for _, shape := range shapes {
		region := prove.RegionOf(shape)
		if seen[region] {
			continue
		}
		seen[region] = true
		more, less := d.more.In(a.of.Type, region), d.less.In(a.of.Type, region)
		part := c.aspect(d, a.of, more, less, a.form, a.ways)
		if sizes[region] > maxFocus {
			part.guess = func(r *compile.Rule) { c.guess(d, part, more, less, r) }
		}
		if part.differs != solve.False {
			explained = append(explained, c.byRules(d, part, func(r *compile.Rule) bool { return prove.RegionOf(r.Shape) == region })...)
		}
	}
	a.differs = c.And(a.differs, c.Or(explained...).Not())
}

// guess looks for a rule's example among the few rules that match its simplest
// call. That is for many rules in one region, such as those that differ only in a
// flag. The tables confirm what it finds; where it finds nothing, that proves nothing.
func (c *comparison) guess(d direction, a *aspect, more, less *prove.Side, r *compile.Rule) {
	open := c.open
	c.open = map[string]error{}
	c.byRules(d, c.aspect(d, a.of, more.Like(r.Shape), less.Like(r.Shape), a.form, a.ways), func(other *compile.Rule) bool { return other == r })
	c.open = open
}

// byRules tries each wanted rule that can be behind a difference, and returns
// where it explained one. With the world the same, the grant that wins on one
// side is either new or overrides more, or else a denial that stopped it is gone.
func (c *comparison) byRules(d direction, a *aspect, wanted func(*compile.Rule) bool) (explained []solve.Lit) {
	try := func(r *compile.Rule, why cause, when solve.Lit) {
		if a.guess != nil && r != nil && !c.has(d.widens, why) {
			a.guess(r)
		}
		if c.explain(d, a, why, when) {
			a.differs, explained = c.And(a.differs, when.Not()), append(explained, when)
		}
	}
	for i, more := range a.more.Parts {
		less := a.less.Parts[i]
		if more.Holds == less.Holds {
			continue
		}
		var kept []solve.Lit
		cleared := map[meaning][]solve.Lit{}
		for _, g := range more.Grants {
			if g.Rule == nil {
				if len(less.Grants) > 0 && less.Grants[0].Rule == nil {
					kept = append(kept, g.When)
				} else if d.less.Sheet.Type(a.of.Type) != nil {
					try(nil, c.initialCause(a.of.Type, more.Property), g.When)
				}
			} else if theirs, same := d.more.twin(g.Rule, d.less); same {
				kept = append(kept, g.When)
				for m := range theirs {
					cleared[m] = append(cleared[m], g.When)
				}
			} else if wanted(g.Rule) {
				try(g.Rule, c.ruleCause(d.more, g.Rule, either(d.widens, overrides, yields)), g.When)
			}
		}
		grants := c.Pool(kept)
		for _, denial := range less.Denials {
			if !d.more.lacks(denial.Rule, d.less) || !wanted(denial.Rule) {
				continue
			}
			when := denial.When
			if denial.Rule.Cause == checker.Rule {
				when = c.And(when, grants.Any(cleared[d.less.meanings[denial.Rule]]...))
			}
			try(denial.Rule, c.ruleCause(d.less, denial.Rule, changed), when)
		}
	}
	return explained
}

func either[T string | *side | *version](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}

// explain shows a cause if it makes a difference, and reports whether it is
// shown now or was before.
func (c *comparison) explain(d direction, a *aspect, why cause, when solve.Lit) bool {
	if c.has(d.widens, why) {
		return true
	}
	for _, w := range a.ways {
		goal := c.And(when, a.differs, w.when())
		if a.of.Context {
			goal = c.And(goal, c.Named(a.of.Type))
		}
		e, err := c.Find(goal, w.entityType, w.confirm)
		if err != nil {
			c.leaveOpen(d.widens, why, err)
			return false
		}
		if e != nil {
			note := ""
			if e.Answers[0].Decision != "" && e.Answers[0].Decision == e.Answers[1].Decision {
				note = wrapperNote
			}
			c.show(d.widens, why, e, note)
			return true
		}
	}
	return false
}

func (c *comparison) initialCause(entityType, property string) cause {
	why := cause{verb: changed, text: "@property " + property}
	if c.before.Property(entityType, property) == nil {
		why.verb = added
	} else if c.after.Property(entityType, property) == nil {
		why.verb = removed
	}
	why.key = why.text
	return why
}

// comparable reports whether a property ranks its values alike on both sides.
// One that does not is shown as a widening.
func (c *comparison) comparable(d direction, entityType, property string) bool {
	x, y := c.before.Property(entityType, property), c.after.Property(entityType, property)
	inverted := func(p *cascade.Property) bool {
		return p.Kind == cascade.Permission && p.Initial != nil && (p.Initial.Text == "true") == (p.Initial.Level == checker.Deny)
	}
	if x == nil || y == nil || (x.Kind == y.Kind && x.Rising == y.Rising && inverted(x) == inverted(y)) {
		return true
	}
	if why := c.initialCause(entityType, property); d.widens && !c.has(true, why) {
		c.showAt(true, why, entityType, c.after.Exists(prove.Subject{Type: entityType}), property,
			"its syntax or restrictive direction changed, so its values cannot be compared")
	}
	return false
}

// showAt shows a change that no answer shows, at some entity where it holds.
func (c *comparison) showAt(widens bool, why cause, entityType string, where solve.Lit, property, note string) {
	e, err := c.Find(where, entityType, func(q query.Query) *prove.Example { return c.Ask(prove.ForProperty(q, property)) })
	if err != nil {
		c.leaveOpen(widens, why, err)
	} else if e != nil {
		c.show(widens, why, e, note)
	}
}
