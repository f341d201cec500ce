package lint

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
	"github.com/umwelt-policy/umwelt/world"
)

// This file finds restrictions that hold less than their writer would think.

// excepts reports a grant that is an exception to a denial in another file,
// whose readers cannot see it.
func (r *ruleLinter) excepts(alternatives []*compile.Rule) {
	for _, g := range alternatives {
		if isCap(g) {
			return
		}
		for _, d := range g.Overrides[:min(len(g.Overrides), r.budget())] {
			// A pack is there to be adjusted, and a base rule to have exceptions.
			isBase := everything(d.Shape) && (d.Rule.Reason == "" || level(d) == checker.Ask)
			if d.Selector.Span.Source == g.Selector.Span.Source || inPack(d.Selector.Span) || isBase {
				continue
			}
			if relation, _ := cascade.Relate(g.Entry, d.Entry); relation == cascade.ByException && r.model.overlap(g.Shape, d.Shape) {
				r.reportException(g, d)
				return
			}
		}
	}
}

func (r *ruleLinter) reportException(g, denial *compile.Rule) {
	keep := "to keep the denial whole, make it !important"
	if denial.Declaration.Important {
		keep = "to keep the denial whole, put it in a layer of its own"
	}
	d := r.diags.Warnf(exceptedDenial, g.Selector.Span, "%s is an exception to %s in %s, where nothing shows it", quoted(g), quoted(denial), denial.Selector.Span.Source.Name)
	pointAt(d, []*compile.Rule{denial}, "this no longer holds where the grant matches").
		Helpf("if that is meant, put /* %s %s */ above the rule; %s", marker, exceptedDenial, keep).
		Offer("make the denial !important", false, r.hardening(denial)...)
	r.blame(d, cause{
		at: denial.Selector.Span, subject: quoted(denial), message: "has %d exceptions in other files", note: "this is narrower, so it wins",
		help: "if they are meant, put /* " + marker + " " + exceptedDenial + " */ above the denial; " + keep,
	})
}

// uncounted reports an `ask-above` on tools whose calls make no accesses to count.
func (r *ruleLinter) uncounted(g *compile.Rule) fault {
	if g.Shape.Type != "tool" || g.Declaration.Property.Name != "ask-above" {
		return nil
	}
	tools, listable := r.model.members(g.Shape, "")
	if !listable || len(tools) == 0 || slices.ContainsFunc(tools, r.touchesSomething) {
		return nil
	}
	return func() {
		calls := strings.Replace(g.Declaration.String(), "ask-above", "max-calls", 1)
		r.diags.Warnf(noEffect, g.Selector.Span, "%s never asks: it counts the accesses in one call, and nothing says that tool#%s touches anything", quoted(g), tools[0].ID).
			Helpf("to limit the number of calls, write `%s`; to count recipients or files, describe the tool's `args` in the world", calls).
			Offer("write "+calls, false, r.redeclaration(g, calls)...)
	}
}

func (l *linter) touchesSomething(tool sample.Entity) bool {
	e, listed := l.World.Entity("tool", tool.ID)
	described := listed && slices.ContainsFunc(e.Args, func(arg world.Arg) bool { return arg.Effect != "none" && arg.Effect != world.Unlisted })
	return described || len(harness.Effects(harness.BuiltIn(tool.ID))) > 0
}
