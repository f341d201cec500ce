package compile

import (
	"slices"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/world"
)

// Lift is [Compile] for what still holds while a policy is only observed: the ceilings.
// The policy grants everything, and keeps only its taints, which a ceiling may test.
func Lift(w *world.World, sheet *cascade.Sheet) (*Program, diag.List) {
	p := &Program{World: w, Sheet: sheet, NarrowsOnly: true}
	var diags diag.List
	p.addRules(sheet.Rules, checker.Rule, &diags)
	p.addRules(sheet.Fixed, checker.Clamp, &diags)
	p.Rules = slices.DeleteFunc(p.Rules, func(r *Rule) bool { return r.Declaration.Property.Name != "taints" })
	for _, name := range []string{"allow", "editable"} {
		grant := &cascade.Declaration{Property: p.property(name), Value: cascade.Value{Text: "true", Level: checker.Allow}}
		for _, entityType := range grant.Property.Types {
			p.addGuard(entityType, automata.All(), grant)
			p.Rules[len(p.Rules)-1].Cause = checker.Rule
		}
	}
	p.addRules(sheet.CeilingRules(), checker.Clamp, &diags)
	// A ceiling relies on the world, on the policy's taints and on the hook.
	if len(sheet.Ceilings) > 0 {
		if err := p.addGuards(); err != nil {
			diags.Errorf(diag.Span{}, "cannot guard the policy's own files: %v", err)
		}
	}
	return p.finish(diags)
}
