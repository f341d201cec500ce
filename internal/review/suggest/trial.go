package suggest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A trial compiles the policy with grants at its end, and refuses those that do harm.
// It leaves the ceilings out, as `umwelt check` does. They could only allow less.
type trial struct {
	before *project.Project
	// findings counts what `umwelt check` says already, which is no grant's fault.
	findings map[string]int
}

// A variant is the policy with some texts at its end.
type variant struct {
	*project.Project
	diags diag.List
	// starts says how far from the end of the file each text starts.
	starts []int
	// rules has what each text was compiled to.
	rules [][]*compile.Rule
}

func newTrial(p *project.Project) (*trial, error) {
	if len(p.Files.Policies) == 0 {
		return nil, project.ErrNoPolicy
	}
	v, err := appendTo(p, nil)
	if err != nil {
		return nil, err
	}
	if v.Table == nil {
		return nil, errors.New("the policy has changed and no longer compiles; run `umwelt check`")
	}
	t := &trial{before: v.Project, findings: map[string]int{}}
	for _, d := range lint.Run(v.Project, v.diags) {
		t.findings[findingKey(d)]++
	}
	return t, nil
}

// findingKey leaves out the message of an error, since a failed assertion's example may change.
func findingKey(d *diag.Diagnostic) string {
	if d.Severity == diag.Error {
		return d.Span.String()
	}
	return d.Span.String() + " " + d.Message
}

// marker ends what is appended, and so tells which source that went to.
const marker = "/* suggested */\n"

func appendTo(p *project.Project, texts []string) (*variant, error) {
	addition := "\n" + strings.Join(texts, "\n") + "\n" + marker
	next, diags, err := p.Appended(addition)
	if err != nil {
		return nil, err
	}
	if !diags.HasErrors() {
		more, err := next.Compile()
		if err != nil {
			return nil, err
		}
		diags = append(diags, more...)
	}
	v := &variant{Project: next, diags: diags, rules: make([][]*compile.Rule, len(texts))}
	// Offsets are kept from the end, since the file's own length is known only from a span in it.
	for _, text := range slices.Backward(texts) {
		fromEnd := len(text) + len("\n") + len(marker)
		if len(v.starts) > 0 {
			fromEnd += v.starts[0] - len(marker)
		}
		v.starts = slices.Insert(v.starts, 0, fromEnd)
	}
	if next.Program != nil {
		for _, r := range next.Program.Rules {
			if i, ok := v.textAt(r.Declaration.Span); ok {
				v.rules[i] = append(v.rules[i], r)
			}
		}
	}
	return v, nil
}

// textAt returns the number of the appended text that holds a place.
func (v *variant) textAt(at diag.Span) (i int, ok bool) {
	if at.Source == nil || !strings.HasSuffix(at.Source.Text, marker) {
		return 0, false
	}
	fromEnd := len(at.Source.Text) - at.Start
	after := slices.IndexFunc(v.starts, func(start int) bool { return start < fromEnd })
	if after < 0 {
		after = len(v.starts)
	}
	return after - 1, after > 0
}

// blame returns, by the number of a text, the first new finding that points at it. The
// last result is a new finding that points at none, if there is one.
func (t *trial) blame(v *variant, diags diag.List) (faults map[int]string, stray string) {
	faults = map[int]string{}
	seen := map[string]int{}
	for _, d := range diags {
		k := findingKey(d)
		seen[k]++
		if seen[k] <= t.findings[k] {
			continue
		}
		why := "`umwelt check` would say: " + d.Message
		places := []diag.Span{d.Span}
		for _, note := range d.Notes {
			places = append(places, note.Span)
		}
		at := slices.IndexFunc(places, func(place diag.Span) bool { _, ok := v.textAt(place); return ok })
		if at < 0 {
			stray = why
			continue
		}
		if i, _ := v.textAt(places[at]); faults[i] == "" {
			faults[i] = why
		}
	}
	return faults, stray
}

// vet refuses the grants that do not work or do harm, and notes which of the rest lie within others.
func (t *trial) vet(grants []*grant) error {
	isProved := false
	for {
		grants = slices.DeleteFunc(grants, func(g *grant) bool { return g.why != "" })
		if len(grants) == 0 {
			return nil
		}
		texts := make([]string, len(grants))
		for i, g := range grants {
			texts[i] = g.text()
		}
		v, err := appendTo(t.before, texts)
		if err != nil {
			return err
		}
		findings := slices.DeleteFunc(slices.Clone(v.diags), func(d *diag.Diagnostic) bool { return d.Severity != diag.Error })
		if v.Table != nil {
			findings = prove.Assertions(v.Project)
		}
		faults, stray := t.blame(v, findings)
		if len(faults) == 0 && stray != "" {
			return t.vetHalves(grants, stray)
		}
		if v.Table != nil && !isProved {
			// What holds of a grant beside all these holds beside fewer, so once is enough.
			if err := t.refuseHarm(v, grants); err != nil {
				return err
			}
			isProved = true
		}
		for i, why := range faults {
			grants[i].why = why
		}
		if len(faults) == 0 {
			nest(v, grants)
			return nil
		}
	}
}

// vetHalves searches for the grants behind a finding that points at none of them.
func (t *trial) vetHalves(grants []*grant, why string) error {
	if len(grants) == 1 {
		grants[0].why = why
		return nil
	}
	half := len(grants) / 2
	return errors.Join(t.vet(slices.Clone(grants[:half])), t.vet(slices.Clone(grants[half:])))
}

func asks(r *compile.Rule) bool { return r.Declaration.Value.Level == checker.Ask }

// refuseHarm refuses each grant that lifts what it must not, or does not spare its prompts.
func (t *trial) refuseHarm(v *variant, grants []*grant) error {
	space, err := prove.NewSpace(t.before, v.Project)
	if err != nil {
		return err
	}
	for i, g := range grants {
		for _, r := range v.rules[i] {
			if g.why == "" {
				g.why = t.harm(space, r)
			}
		}
		if g.why == "" {
			g.why = shortfall(space.Sides[1].Judge, g, v.rules[i])
		}
	}
	return nil
}

// harm says what one compiled grant would lift that it must not, or returns "".
func (t *trial) harm(space *prove.Space, r *compile.Rule) string {
	for _, other := range r.Overrides {
		// The packs stand in an earlier layer, so the very same selector would override theirs.
		_, isSameTarget, err := other.Shape.Within(r.Shape)
		if asks(other) && (isSameTarget || err != nil) {
			return onPurpose(other.Declaration.Span.String(), other.Rule.Reason)
		}
	}
	for _, other := range t.before.Program.Rules {
		// Such a grant is how a policy asks only once a task has taken something in.
		isConditional := other.Declaration.Value.Level == checker.Allow && other.Declaration.Property.Name == r.Declaration.Property.Name &&
			other.Shape.Type == r.Shape.Type && testsTaint(other.Shape)
		if isConditional && mayOverlap(other.Shape, r.Shape) {
			return "whether it asks depends on what the task has taken in (" + other.Declaration.Span.String() + ")"
		}
	}
	before, after := space.Sides[0].Around(r.Shape), space.Sides[1].Around(r.Shape)
	of, property := prove.Subject{Type: r.Shape.Type}, r.Declaration.Property.Name
	lifts, err := space.Possible(space.And(after.Matches(r.Shape), space.Needing(property),
		after.Permits(of, property, checker.Ask).Holds, before.Permits(of, property, checker.Ask).Holds.Not()))
	switch {
	case err != nil:
		return "it cannot be proved that a rule for it lifts no denial"
	case lifts:
		return "a rule for it would also allow something that is denied now"
	}
	return ""
}

func onPurpose(source, reason string) string {
	if reason != "" {
		reason = ": " + reason
	}
	return "a rule asks about just this" + reason + " (" + source + ")"
}

func mayOverlap(a, b *cascade.Shape) bool {
	both, err := automata.Intersect(a.IDs, b.IDs)
	if err != nil {
		return true
	}
	_, inhabited := both.Witness(glob.IDs(a.Type))
	return inhabited
}

// shortfall says why a grant does not spare its causes, or returns "". One that spares
// only some is kept for those, and the rest are counted once the rules are known.
func shortfall(after *toolcall.Judge, g *grant, compiled []*compile.Rule) string {
	if len(compiled) > 0 && slices.ContainsFunc(g.causes, func(c *replay.Cause) bool { return isSpared(after, c) }) {
		return ""
	}
	r := *g.causes[0].Request
	return fmt.Sprintf("no narrower rule overrides the one that asks (%s)", after.Table().Check(&r).Source)
}

// nest notes which grants lie within others, as `git status` in the sandbox does within `git status` anywhere.
func nest(v *variant, grants []*grant) {
	for i, inner := range grants {
		for n, outer := range grants {
			isComparable := i != n && inner.why == "" && outer.why == "" && outer.within == nil && inner.declarations == outer.declarations
			if !isComparable {
				continue
			}
			x, y := v.rules[i][0].Shape, v.rules[n][0].Shape
			if x.Type != y.Type || automata.Disjoint(x.IDs, y.IDs) {
				continue
			}
			// What cannot be compared stays apart.
			if inside, _ := x.Inside(y); inside {
				inner.within, outer.causes = outer, append(outer.causes, inner.causes...)
				break
			}
		}
	}
}

// settle chooses the rules, and chooses again until `umwelt check` has nothing to say of them.
func (t *trial) settle(prompts []*prompt, most int) ([]*rule, error) {
	for {
		rules := choose(prompts, most)
		if len(rules) == 0 {
			return nil, nil
		}
		v, faults, err := t.check(rules)
		if err != nil {
			return nil, err
		}
		for i, why := range faults {
			for _, g := range rules[i].grants {
				g.why = why
			}
		}
		if len(faults) > 0 {
			continue
		}
		space, err := prove.NewSpace(t.before, v.Project)
		if err != nil {
			return nil, err
		}
		if keepsAsking(space.Sides[1].Judge, prompts, rules) {
			continue
		}
		for i, r := range rules {
			r.also, r.excepts = also(space, r, v.rules[i]), excepts(space, v, v.rules[i])
		}
		return rules, nil
	}
}

// check returns what `umwelt check` would newly say of each rule.
func (t *trial) check(rules []*rule) (v *variant, faults map[int]string, err error) {
	texts := make([]string, len(rules))
	for i, r := range rules {
		texts[i] = r.text()
	}
	if v, err = appendTo(t.before, texts); err != nil {
		return nil, nil, err
	}
	faults, stray := t.blame(v, lint.Run(v.Project, v.diags))
	if len(faults) > 0 || stray == "" {
		return v, faults, nil
	}
	// The finding points at no rule, so the last one is to blame if the others are without fault.
	last := len(rules) - 1
	if last > 0 {
		if _, faults, err = t.check(rules[:last]); err != nil || len(faults) > 0 {
			return v, faults, err
		}
	}
	return v, map[int]string{last: stray}, nil
}

// keepsAsking finds the prompts that the rules were chosen for and do not spare, as when
// a second rule asks about one file in a folder. It gives each a cause without a grant.
func keepsAsking(after *toolcall.Judge, prompts []*prompt, rules []*rule) (found bool) {
	chosen := map[*grant]bool{}
	for _, r := range rules {
		for _, g := range r.grants {
			chosen[g] = true
		}
	}
	for _, p := range prompts {
		if slices.ContainsFunc(p.needs, func(g *grant) bool { return !chosen[g.standing()] }) {
			continue
		}
		for _, c := range p.causes {
			if !isSpared(after, c) {
				d := after.Table().Check(c.Request)
				p.needs = append(p.needs, &grant{spelling: spelling{name: c.Subject()}, why: fmt.Sprintf("it would still ask: %s (%s)", d.Reason, d.Source)})
				found = true
				break
			}
		}
	}
	return found
}
