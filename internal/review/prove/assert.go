package prove

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
)

// Vacuous is the id of the warning about an assertion that can match nothing.
const Vacuous = "vacuous-assertion"

// Assertions proves each `@assert` of a compiled project. One that fails, or
// cannot be settled within the budget, is an error.
func Assertions(p *project.Project) diag.List {
	if len(p.Sheet.Asserts) == 0 {
		return nil
	}
	var diags diag.List
	space, err := NewSpace(p)
	if err != nil {
		diags.Errorf(p.Sheet.Asserts[0].Span, "cannot prove the assertions: %v", err)
		return diags
	}
	for _, rule := range p.Sheet.Asserts {
		entries, found := cascade.Flatten([]*cascade.Rule{rule})
		diags = append(diags, found...)
		entries = slices.DeleteFunc(entries, func(e *cascade.Entry) bool { return e.Declaration.Property.IsAboutRule() })
		// Each member of a list, as it was written, must match something.
		meaningful := map[diag.Span]bool{}
		failed := map[*cascade.Declaration]bool{}
		for _, e := range entries {
			if failed[e.Declaration] {
				meaningful[e.Selector.Span] = true
				continue
			}
			before := len(diags)
			meaningful[e.Selector.Span] = space.Sides[0].assert(e, &diags) || meaningful[e.Selector.Span]
			failed[e.Declaration] = len(diags) > before
		}
		for _, e := range entries {
			if !meaningful[e.Selector.Span] {
				meaningful[e.Selector.Span] = true
				diags.Warnf(Vacuous, e.Selector.Span, "this assertion proves nothing: %s can match nothing in this world", e.Selector.Text).
					Helpf("correct the selector, or add what it names to the world; an assertion of true also skips the files that guard themselves")
			}
		}
	}
	return diags
}

// assert reports an entry that fails, and returns whether it says anything.
func (s *Side) assert(e *cascade.Entry, diags *diag.List) bool {
	if e.Shape.Empty {
		return false
	}
	c, d, of := s.space, e.Declaration, Subject{Type: e.Shape.Type}
	matched := c.And(s.Matches(e.Shape), s.Situated(), c.Needing(d.Property.Name))
	if of.Type == "file" && d.Property.Kind == cascade.Permission && d.Value.Level == checker.Allow {
		for _, r := range s.Rules("file", "editable") {
			if r.Cause == checker.Guard {
				matched = c.And(matched, s.Matches(r.Shape).Not())
			}
		}
	}
	if d.Property.Kind == cascade.Permission && d.Value.Level != checker.Deny {
		matched = c.And(matched, s.neverGranted(e).Not())
	}
	scope := c.And(matched, s.Exists(of))
	example, err := c.Find(c.And(scope, s.Around(e.Shape).equals(of, d).Not()), of.Type, s.refuting(d))
	meaningful := true
	if example == nil && err == nil {
		// That git ignores a file is one way to keep a promise that it stays out of reach.
		if of.Type == "file" && d.Property.Kind == cascade.Permission && d.Value.Level == checker.Deny {
			scope = c.And(matched, c.Or(s.Exists(of), s.ignored))
		}
		meaningful, err = c.Possible(scope)
	}
	claim := e.Text()
	switch {
	case errors.Is(err, solve.ErrBudget):
		diags.Errorf(d.Span, "cannot prove %s: %v", claim, err).Helpf("assert it for a narrower selector, or simplify the patterns that overlap it")
	case err != nil:
		diags.Errorf(d.Span, "cannot prove %s: it seems not to hold, though %v", claim, err).
			Helpf("flags, :command() and :args() are compared as they are written, so spell it as the rules do")
	case example != nil:
		s.refuted(e, claim, example, diags)
	}
	return meaningful || err != nil
}

// neverGranted says that no rule with an assertion's selector could grant the
// entity: it holds a secret's value, or is a private address that is not named.
func (s *Side) neverGranted(e *cascade.Entry) solve.Lit {
	entityType, property := e.Shape.Type, e.Declaration.Property.Name
	var ways []solve.Lit
	for _, r := range slices.Concat(s.Rules(entityType, "visible"), s.Rules(entityType, "allow")) {
		if r.Cause == checker.Guard {
			ways = append(ways, s.Matches(r.Shape))
		}
	}
	if entityType == "network" && property == "allow" && !e.Shape.NamesAddress() {
		ways = append(ways, s.NeedsNaming(Subject{Type: entityType}))
	}
	return s.space.Or(ways...)
}

// equals says that a property has exactly a declaration's value.
func (s *Side) equals(of Subject, d *cascade.Declaration) solve.Lit {
	c, p, want := s.space, d.Property, d.Value
	switch p.Kind {
	case cascade.Permission:
		l := solve.True
		if want.Level > checker.Deny {
			l = s.Permits(of, p.Name, want.Level).Holds
		}
		if want.Level < checker.Allow {
			l = c.And(l, s.Permits(of, p.Name, want.Level+1).Holds.Not())
		}
		return l
	case cascade.Cap:
		terms := s.Standing(of, p.Name)
		isIt := func(v cascade.Value) bool {
			sameWindow := want.Argument == "" || v.Per == want.Per
			return v.Unit == want.Unit && v.Rank() == want.Rank() && sameWindow && v.Shares(want)
		}
		// A cap on another argument, or one that others share, is another budget.
		takesItsPlace := func(v cascade.Value) bool {
			sameBudget := v.Argument == want.Argument && (want.CountedPer == "" || v.CountedPer == want.CountedPer)
			return sameBudget && (v.Unit != want.Unit || Stricter(p, v, want))
		}
		return c.And(c.Where(p, terms, isIt), c.Where(p, terms, takesItsPlace).Not())
	case cascade.List:
		terms := s.Standing(of, p.Name)
		l := c.Where(p, terms, func(v cascade.Value) bool {
			return slices.ContainsFunc(v.Items, func(item string) bool { return !slices.Contains(want.Items, item) })
		}).Not()
		for _, item := range want.Items {
			l = c.And(l, c.Where(p, terms, func(v cascade.Value) bool { return slices.Contains(v.Items, item) }))
		}
		return l
	}
	return c.Where(p, s.prevailing(of, p), func(v cascade.Value) bool { return v.Text == want.Text })
}

// refuting accepts the queries whose answer is not what a declaration says.
func (s *Side) refuting(d *cascade.Declaration) Confirm {
	return func(access query.Query) *Example {
		e := s.space.Ask(ForProperty(access, d.Property.Name))
		text, ok := Said(e.Answers[0])
		differs := !ok || text != d.Value.Text || s.sharing(e.Answers[0], d.Property) != d.Value.CountedPer
		if e.Answers[0].Decision == "" && differs {
			return e
		}
		return nil
	}
}

// sharing returns the `counted-per` of the cap that gave an answer, which does not show it.
func (s *Side) sharing(answer query.Answer, p *cascade.Property) string {
	for _, r := range s.Program.Rules {
		if r.Declaration.Property == p && r.Declaration.Span.String() == answer.Source {
			return r.Declaration.Value.CountedPer
		}
	}
	return ""
}

func (s *Side) refuted(e *cascade.Entry, claim string, example *Example, diags *diag.List) {
	answer, name := example.Answers[0], e.Declaration.Property.Name
	text, ok := Said(answer)
	if !ok {
		text = "not set"
	} else if e.Declaration.Value.CountedPer != "" {
		text += ", counted per " + cmp.Or(s.sharing(answer, e.Declaration.Property), "task") + ","
	}
	message := fmt.Sprintf("assertion failed: %s does not hold: %s is %s for %s", claim, name, text, describe(example.Query))
	if e.Rule.Reason != "" {
		message += " (" + e.Rule.Reason + ")"
	}
	d := diags.Errorf(e.Declaration.Span, "%s", message).Helpf("counter-example for `umwelt decide`: %s", example.JSON())
	for _, r := range s.Program.Rules {
		if answer.Source != "" && r.Shape.Type == e.Shape.Type && r.Declaration.Span.String() == answer.Source {
			d.Notef(r.Declaration.Span, "the value comes from %s", cmp.Or(r.Text(), "here"))
			break
		}
	}
}
