package suggest

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
)

// maxSeenExamples is how often the search for an example may come upon a command that was seen.
const maxSeenExamples = 8

// also says what a rule allows beyond the calls that it is for, with an example on which
// the tables before and after agree that it asked and is now allowed.
func also(space *prove.Space, r *rule, compiled []*compile.Rule) string {
	entityType := compiled[0].Shape.Type
	// Of `visible` and `editable`, the second says more.
	property := compiled[len(compiled)-1].Declaration.Property.Name
	var shapes []*cascade.Shape
	for _, one := range compiled {
		shapes = append(shapes, one.Shape)
	}
	before, after, of := space.Sides[0].Around(shapes...), space.Sides[1].Around(shapes...), prove.Subject{Type: entityType}
	var matches []solve.Lit
	for _, shape := range shapes {
		matches = append(matches, after.Matches(shape))
	}
	goal := space.And(space.Or(matches...), after.Situated(), space.Needing(property),
		after.Permits(of, property, checker.Allow).Holds, before.Permits(of, property, checker.Allow).Holds.Not())
	seen := r.seen()
	if entityType == "file" {
		goal = space.And(goal, space.OneOf(of, seen).Not())
	}
	// The example that comes back is cut down to what matters, so the whole command is noted here.
	var found query.Command
	rises := func(access query.Query) *prove.Example {
		if access.Command != nil {
			found = *access.Command
		}
		e := space.Ask(prove.ForProperty(access, property))
		was, _ := prove.Said(e.Answers[0])
		if is, _ := prove.Said(e.Answers[1]); was != "ask" || is != "true" {
			return nil
		}
		return e
	}
	scope := r.scope(entityType)
	for range maxSeenExamples {
		e, err := space.Find(goal, entityType, rises)
		switch {
		case err != nil:
			return scope
		case e == nil:
			return "nothing else"
		case entityType == "file":
			return scope + ", such as " + strings.TrimPrefix(e.Query.Entity, "file#")
		case entityType != "exec":
			return scope
		}
		if found.Args == nil {
			found.Args = slices.Concat(found.Operands, found.Flags)
		}
		words := strings.Join(found.Args, " ")
		e.Query.Command = &found
		if _, wasSeen := slices.BinarySearch(seen, words); !wasSeen {
			return scope + ", such as: " + prove.CommandLine(e.Query)
		}
		exactly, err := cascade.ShapeOf(&cascade.Selector{Target: cascade.Compound{Type: "exec", Conds: []cascade.Cond{{Kind: cascade.CondArgs, Value: words}}}})
		if err != nil {
			break
		}
		goal = space.And(goal, after.Matches(exactly).Not())
	}
	return scope
}

// excepts names the rules that ask somewhere within a suggested one, and no longer would.
func excepts(space *prove.Space, v *variant, compiled []*compile.Rule) (names []string) {
	for _, r := range compiled {
		side := space.Sides[1].Around(r.Shape)
		for _, asking := range r.Overrides {
			name := asking.Declaration.Span.String()
			if asking.Rule.Reason != "" {
				name += " (" + asking.Rule.Reason + ")"
			}
			if !asks(asking) || slices.Contains(names, name) {
				continue
			}
			// The policy may have exceptions of its own to it, which leave nothing of it here.
			stands := space.And(side.Matches(r.Shape), side.Exists(prove.Subject{Type: r.Shape.Type}))
			for _, other := range side.Rules(r.Shape.Type, r.Declaration.Property.Name) {
				if _, isNew := v.textAt(other.Declaration.Span); !isNew && !asks(other) && slices.Contains(other.Overrides, asking) {
					stands = space.And(stands, side.Matches(other.Shape).Not())
				}
			}
			if possible, err := space.Possible(stands); possible || err != nil {
				names = append(names, name)
			}
		}
	}
	return names
}

// scope words all that a rule's selector leaves open.
func (r *rule) scope(entityType string) string {
	runsUnseen := func(g *grant) bool {
		return slices.ContainsFunc(g.causes, func(c *replay.Cause) bool { return c.Unseen })
	}
	switch {
	case entityType == "file":
		return "the same for every file there that no other rule holds back"
	case entityType == "network":
		return "any path and query there, and a path can carry data out"
	case entityType != "exec":
		return "every use of it, as far as the other rules allow"
	case !strings.Contains(r.grants[0].head, "task.confined "):
		return "any other arguments, in the sandbox or outside it"
	case !slices.ContainsFunc(r.grants, runsUnseen):
		return "any other arguments"
	}
	return "any other arguments, and whatever code it runs in the sandbox"
}

// seen returns, sorted, the ids of the files that a rule is for, or the arguments of its commands.
func (r *rule) seen() (seen []string) {
	for _, g := range r.grants {
		for _, c := range g.causes {
			if command := c.Request.Command; command != nil {
				seen = append(seen, strings.Join(command.Args, " "))
			} else {
				seen = append(seen, c.Request.ID)
			}
		}
	}
	slices.Sort(seen)
	return slices.Compact(seen)
}
