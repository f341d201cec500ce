// Package diff says what a change to a world and its policy does to an agent's
// authority. Call [Revision], [Folders] or [Snapshots], then [Report.Write].
package diff

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
)

// Report is the outcome of a comparison.
type Report struct {
	Widened  []*Change `json:"widened"`
	Narrowed []*Change `json:"narrowed"`
	// World names what came or went without changing any answer.
	World []string `json:"world,omitempty"`
	// Observed names the hooks and proxies that do not enforce the policy after the change.
	Observed []string `json:"observed,omitempty"`
	// Incomplete names the questions that were left open.
	Incomplete []string `json:"incomplete,omitempty"`
	// Invalid holds the errors of the sides that could not be compared.
	Invalid []Invalid `json:"-"`

	// unseen counts those of Incomplete that are about files outside the repository's own history.
	unseen int
	// roots are the world's root on each side, from the folders that are compared.
	roots [2]string
}

// Change is all that one cause does in one direction.
type Change struct {
	// Example is a query for `umwelt decide`, and Before and After its answers.
	// An answer is nil where a property has no value.
	Example *query.Query `json:"example,omitempty"`
	Before  *string      `json:"before"`
	After   *string      `json:"after"`
	// Verb is what happened to Cause, which is a rule, an entity or a scope.
	Verb   string `json:"change"`
	Cause  string `json:"cause"`
	Source string `json:"source,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Note says what the example's answers cannot show.
	Note string `json:"note,omitempty"`
	// Worlds names those that it holds in, if there are several. Example is for the first.
	Worlds []string `json:"worlds,omitempty"`

	line int
}

// The verbs.
const (
	added     = "added"
	removed   = "removed"
	changed   = "changed"
	applies   = "now applies"
	lapsed    = "no longer applies"
	overrides = "now overrides a denial"
	yields    = "no longer overrides a denial"
)

func newReport() *Report { return &Report{Widened: []*Change{}, Narrowed: []*Change{}} }

// Safe reports whether it is proved that nothing widened.
func (r *Report) Safe() bool { return len(r.Widened)+len(r.Incomplete) == 0 }

// SafeToCommit is [Report.Safe] for the repository's own files. A commit cannot
// change the others, so that they were not compared is no reason to stop it.
func (r *Report) SafeToCommit() bool { return len(r.Widened)+len(r.Incomplete) == r.unseen }

func (r *Report) add(widens bool, ch *Change) {
	if widens {
		r.Widened = append(r.Widened, ch)
	} else {
		r.Narrowed = append(r.Narrowed, ch)
	}
}

// direction looks for what one side permits and the other does not.
type direction struct {
	widens     bool
	more, less *side
}

// side is a project with its rules told apart by meaning.
type side struct {
	*prove.Side
	ruleIndex
	focused map[string]*prove.Side
}

type comparison struct {
	*prove.Space
	before, after *side
	report        *Report
	// shown holds the change that each cause has so far.
	shown map[shownKey]*shown
	world []worldCause
	// touched holds, by type, the shapes of the permission rules that differ.
	touched map[string][]*cascade.Shape
	// What could not be settled, and why.
	open map[string]error
}

type shownKey struct {
	widens bool
	cause  string
}

type shown struct {
	change    *Change
	selectors []*cascade.Selector
}

// Compare finds every change in authority between two compiled projects.
func Compare(before, after *project.Project) (*Report, error) {
	return compare(before, after, solve.MaxSteps)
}

func compare(before, after *project.Project, budget int64) (*Report, error) {
	space, err := prove.NewSpace(before, after)
	if err != nil {
		return nil, err
	}
	space.Budget = budget
	names := namer{}
	c := &comparison{
		Space: space, report: newReport(), shown: map[shownKey]*shown{}, open: map[string]error{},
		before: &side{space.Sides[0], names.index(before.Program), map[string]*prove.Side{}},
		after:  &side{space.Sides[1], names.index(after.Program), map[string]*prove.Side{}},
	}
	c.world, c.touched = c.worldCauses(), c.touchedShapes()
	for _, d := range []direction{{true, c.after, c.before}, {false, c.before, c.after}} {
		c.permissions(d)
		c.capsAndLists(d)
		c.spanning(d)
	}
	c.assertions(names)
	c.descriptions()
	c.mounts()
	c.inert()
	c.finish()
	return c.report, nil
}

// properties returns the properties of a kind that a type has on either side.
func (c *comparison) properties(entityType string, kind cascade.Kind) []string {
	var names []string
	for _, s := range c.Sides {
		for _, p := range s.Sheet.Properties {
			if p.Kind == kind && s.Property(entityType, p.Name) != nil && !slices.Contains(names, p.Name) {
				names = append(names, p.Name)
			}
		}
	}
	return names
}

// types returns the types of target on either side, files first.
func (c *comparison) types() []string {
	names := []string{"file"}
	for _, s := range c.Sides {
		for _, t := range s.Sheet.Types {
			if t.Name != "task" && !slices.Contains(names, t.Name) {
				names = append(names, t.Name)
			}
		}
	}
	return names
}

// has reports whether a cause is already shown, with the same selector if it is a rule.
func (c *comparison) has(widens bool, why cause) bool {
	s := c.shown[shownKey{widens, why.key}]
	return s != nil && (why.rule == nil || slices.Contains(s.selectors, why.rule.Selector))
}

// show adds a change, or one more selector to the change of the same declaration.
func (c *comparison) show(widens bool, why cause, e *prove.Example, note string) {
	key := shownKey{widens, why.key}
	s := c.shown[key]
	if s == nil {
		s = &shown{change: &Change{
			Example: &e.Query, Before: said(e.Answers[0]), After: said(e.Answers[1]),
			Verb: why.verb, Cause: why.text, Source: why.at.String(), Reason: why.reason, Note: note, line: why.at.Line(),
		}}
		c.shown[key] = s
		c.report.add(widens, s.change)
	}
	if why.rule == nil || slices.Contains(s.selectors, why.rule.Selector) {
		return
	}
	s.selectors = append(s.selectors, why.rule.Selector)
	if len(s.selectors) > 1 && strings.HasPrefix(why.text, why.rule.Selector.Text) {
		slices.SortStableFunc(s.selectors, func(a, b *cascade.Selector) int { return a.Span.Start - b.Span.Start })
		var texts []string
		for _, sel := range s.selectors {
			if !slices.Contains(texts, sel.Text) {
				texts = append(texts, sel.Text)
			}
		}
		s.change.Cause = strings.Join(texts, ", ") + strings.TrimPrefix(why.text, why.rule.Selector.Text)
	}
}

func said(a query.Answer) *string {
	if text, ok := prove.Said(a); ok {
		return &text
	}
	return nil
}

// leaveOpen notes a question that could not be settled.
func (c *comparison) leaveOpen(widens bool, why cause, err error) {
	// What seems to narrow, and does so for no real call, is no loss to anyone.
	if !widens && errors.Is(err, prove.ErrUnconfirmed) {
		return
	}
	effect := "narrows"
	if widens {
		effect = "widens"
	}
	subject := why.text
	if at := why.at.String(); at != "" {
		subject += " (" + at + ")"
	}
	c.open[fmt.Sprintf("whether %s %s anything", subject, effect)] = err
}

const maxOpen = 20

func (c *comparison) finish() {
	r := c.report
	for question, err := range c.open {
		if errors.Is(err, prove.ErrUnconfirmed) {
			r.Incomplete = append(r.Incomplete, fmt.Sprintf("cannot show %s: it seems to, but %v", question, err))
		} else {
			r.Incomplete = append(r.Incomplete, fmt.Sprintf("%v before it settled %s", err, question))
		}
	}
	slices.Sort(r.Incomplete)
	if len(r.Incomplete) > maxOpen {
		r.Incomplete = append(r.Incomplete[:maxOpen], fmt.Sprintf("%d more questions are open", len(r.Incomplete)-maxOpen))
	}
	file := func(ch *Change) string { return ch.Source[:max(strings.LastIndexByte(ch.Source, ':'), 0)] }
	for _, list := range [][]*Change{r.Widened, r.Narrowed} {
		slices.SortStableFunc(list, func(a, b *Change) int { return cmp.Or(strings.Compare(file(a), file(b)), a.line-b.line) })
	}
}
