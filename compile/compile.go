// Package compile turns a world and a policy into a table for package checker.
// Call [Compile], then [Program.Table].
package compile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/world"
)

// maxContextTypes is how many context types a policy may declare.
const maxContextTypes = 11

// Program is a policy with every question of precedence settled.
type Program struct {
	World *world.World
	Sheet *cascade.Sheet
	// Rules holds the policy's declarations, then the clamps and guards. Those
	// that can match nothing are left out.
	Rules []*Rule
	// NarrowsOnly is set for a table that is consulted only
	// beside the policy's, such as a task's grants. It is for the policy to name
	// private addresses, so in such a table any grant reaches them.
	NarrowsOnly bool
}

// Rule is one declaration under one selector.
type Rule struct {
	*cascade.Entry
	// Cause is checker.Rule, checker.Clamp or checker.Guard. A `deny` list is a
	// list, and also a clamp on `allow` for each of its patterns.
	Cause checker.Cause
	// Ceiling numbers the ceiling in whose own cascade the rule contends. Its cause is checker.Clamp.
	Ceiling int
	// Overrides holds the stricter permissions, or the caps, that this rule
	// overrides, less those that it overrides just by being important.
	Overrides []*Rule
	// Admitted is set for a `max-sum`, and holds the amounts that one call may have.
	Admitted *automata.Lang

	number int
}

// Compile settles a sheet against its world. Neither may have had errors. The
// program is nil if there are errors now.
func Compile(w *world.World, sheet *cascade.Sheet) (*Program, diag.List) {
	p := &Program{World: w, Sheet: sheet}
	var diags diag.List
	p.addRules(sheet.Rules, checker.Rule, &diags)
	p.addRules(sheet.Fixed, checker.Clamp, &diags)
	p.addRules(sheet.CeilingRules(), checker.Clamp, &diags)
	if err := p.addGuards(); err != nil {
		diags.Errorf(diag.Span{}, "cannot guard the policy's own files: %v", err)
	}
	p.withholdSecrets()
	return p.finish(diags)
}

// Narrowing is [Compile] for a sheet whose table is only ever consulted beside the policy's, such
// as a task's grants. It leaves the guards to that table, since they would be most of this one.
func Narrowing(w *world.World, sheet *cascade.Sheet) (*Program, diag.List) {
	p := &Program{World: w, Sheet: sheet, NarrowsOnly: true}
	var diags diag.List
	p.addRules(sheet.Rules, checker.Rule, &diags)
	p.addRules(sheet.Fixed, checker.Clamp, &diags)
	return p.finish(diags)
}

// finish settles the rules that have been added.
func (p *Program) finish(diags diag.List) (*Program, diag.List) {
	if declared := len(contextTypes(p.Sheet)) - len(builtinContexts); declared > maxContextTypes {
		diags.Errorf(diag.Span{}, "the policy declares %d context types, and the limit is %d", declared, maxContextTypes).
			Helpf("use classes of one context type in place of several types")
	}
	p.order()
	p.settle(&diags)
	p.placeCeilings(&diags)
	if diags.HasErrors() {
		return nil, diags
	}
	return p, diags
}

func (p *Program) property(name string) *cascade.Property {
	return p.Sheet.Properties[slices.IndexFunc(p.Sheet.Properties, func(prop *cascade.Property) bool { return prop.Name == name })]
}

func (p *Program) addRules(rules []*cascade.Rule, cause checker.Cause, diags *diag.List) {
	entries, found := cascade.Flatten(rules)
	*diags = append(*diags, found...)
	for _, e := range entries {
		if e.Shape.Empty {
			continue
		}
		r := &Rule{Entry: e, Cause: cause, Ceiling: e.Rule.Ceiling}
		if cause == checker.Clamp && e.Rule.Guard {
			r.Cause = checker.Guard
		}
		if e.Declaration.Value.Argument != "" {
			var err error
			if r.Admitted, err = e.Declaration.Value.Admitted(); err != nil {
				diags.Errorf(e.Declaration.Span, "%s: %v", e.Declaration, err)
			}
		}
		p.Rules = append(p.Rules, r)
		if e.Declaration.Property.Name == "deny" {
			p.addDenyList(e, diags)
		}
	}
}

// addDenyList clamps `allow` for the hosts that a `deny` list names.
func (p *Program) addDenyList(e *cascade.Entry, diags *diag.List) {
	for _, pattern := range e.Declaration.Value.Items {
		hosts, err := glob.Lang("network", pattern)
		if err == nil {
			hosts, err = automata.Intersect(hosts, e.Shape.IDs)
		}
		if err != nil {
			diags.Errorf(e.Declaration.Span, "%q: %v", pattern, err)
			continue
		}
		shape := *e.Shape
		var inhabited bool
		shape.IDs, shape.Positive = hosts, hosts
		shape.Sample, inhabited = hosts.Witness(glob.IDs("network"))
		if !inhabited {
			continue
		}
		refusal := &cascade.Declaration{Property: p.property("allow"), Value: cascade.Value{Text: "false"}, Span: e.Declaration.Span}
		p.Rules = append(p.Rules, &Rule{
			Entry: &cascade.Entry{Rule: e.Rule, Selector: e.Selector, Declaration: refusal, Shape: &shape},
			Cause: checker.Clamp,
		})
	}
}

// order numbers the rules. Among facts the order is their precedence. Among
// the rest it only picks which of several equal rules a decision names.
func (p *Program) order() {
	type rank [7]int
	ranks := make([]rank, len(p.Rules))
	for i, r := range p.Rules {
		s := r.Selector.Specificity
		ranks[i] = rank{int(r.Cause), 0, 0, s[0], s[1], s[2], i}
		if r.Declaration.Property.Kind == cascade.Permission {
			ranks[i][1], ranks[i][2] = min(len(r.Rule.Reason), 1), len(r.Shape.IDs.Prefix())
		}
	}
	slices.SortFunc(ranks, func(a, b rank) int { return slices.Compare(a[:], b[:]) })
	rules := make([]*Rule, len(ranks))
	for i, r := range ranks {
		rules[i] = p.Rules[r[len(r)-1]]
		rules[i].number = i
	}
	p.Rules = rules
}

var builtinContexts = []string{"principal", "mode", "tool", "skill"}

// contextTypes returns the context types that have entities, in the order of
// the checker's slots.
func contextTypes(sheet *cascade.Sheet) []string {
	names := slices.Clone(builtinContexts)
	for _, t := range sheet.Types {
		if t.Context && t.Name != "task" && !slices.Contains(names, t.Name) {
			names = append(names, t.Name)
		}
	}
	return names
}

// Inputs returns the files that the program was built from, the world file first.
func (p *Program) Inputs() []world.Input {
	all := slices.Concat(p.World.Inputs, p.Sheet.Inputs)
	if len(all) > 1 {
		slices.SortStableFunc(all[1:], func(a, b world.Input) int { return strings.Compare(a.Path, b.Path) })
	}
	return slices.CompactFunc(all, func(a, b world.Input) bool { return a.Path == b.Path })
}

func byNumber(a, b *Rule) int { return cmp.Compare(a.number, b.number) }
