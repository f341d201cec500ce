package lint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// This file words the findings about rules.

func block(selector, declaration string) string { return selector + " { " + declaration + "; }" }

// quoted returns a rule as one would write it, in backticks.
func quoted(r *compile.Rule) string { return "`" + r.Text() + "`" }

// naming returns the first of some rules, and how many others there are.
func naming(rules []*compile.Rule) string {
	switch len(rules) {
	case 1:
		return quoted(rules[0])
	case 2:
		return quoted(rules[0]) + " and " + quoted(rules[1])
	}
	return fmt.Sprintf("%s and %d more rules", quoted(rules[0]), len(rules)-1)
}

func pointAt(d *diag.Diagnostic, rules []*compile.Rule, note string) *diag.Diagnostic {
	for _, r := range rules[:min(len(rules), maxNotes)] {
		n := diag.Note{Span: r.Selector.Span, Message: note}
		if n.Span.Source != nil && !slices.Contains(d.Notes, n) {
			d.Notes = append(d.Notes, n)
		}
	}
	return d
}

func (r *ruleLinter) reportTie(g *compile.Rule, cover []*compile.Rule) {
	d := r.diags.Warnf(deadGrant, g.Selector.Span, "%s never takes effect: it ties with %s, and the stricter value wins", quoted(g), naming(cover))
	pointAt(d, cover, "this also matches, and the grant does not override it").Help = r.exception(d, g, cover)
	r.blameDenial(d, cover, "leaves %d grants without effect, because they tie with it and the stricter value wins")
}

func (r *ruleLinter) reportHidden(g *compile.Rule, cover []*compile.Rule) {
	above := cover[0].Declaration.Property.Name
	d := r.diags.Warnf(deadGrant, g.Selector.Span, "%s never takes effect: %s is never above %s, which is held down by %s", quoted(g), g.Declaration.Property.Name, above, naming(cover))
	// The grant that is missing is the same one for the other property.
	entry := *g.Entry
	entry.Declaration = &cascade.Declaration{Property: cover[0].Declaration.Property, Value: cascade.Value{Text: "true", Level: checker.Allow}}
	pointAt(d, cover, "this matches wherever the grant does").Help = "grant " + above + " too: " + r.exception(&diag.Diagnostic{}, &compile.Rule{Entry: &entry}, cover)
	r.blameDenial(d, cover, "leaves %d grants without effect, because they are never above it")
}

// blameDenial blames the rule that holds a grant down, if one does that alone.
func (r *ruleLinter) blameDenial(d *diag.Diagnostic, cover []*compile.Rule, message string) {
	if len(cover) == 1 {
		r.blame(d, cause{at: cover[0].Selector.Span, subject: quoted(cover[0]), message: message, note: "this has no effect"})
	}
}

func (r *ruleLinter) reportClamped(g *compile.Rule, cover []*compile.Rule) {
	if cover[0].Cause == checker.Guard && level(cover[0]) == checker.Deny {
		r.diags.Warnf(clamped, g.Selector.Span, "%s is defeated: it holds the value of a secret, which an agent never gets", quoted(g)).
			Helpf("remove `%s` from this rule, and allow the secret itself", g.Declaration.String())
		return
	}
	if cover[0].Cause == checker.Guard {
		r.diags.Warnf(clamped, g.Selector.Span, "%s is defeated: the files that govern the agent are never more editable than ask", quoted(g)).
			Helpf("write `%s`", block(g.Selector.Text, "editable: ask")).
			Offer("write editable: ask, which is what holds", !g.Declaration.Important, r.redeclaration(g, "editable: ask")...)
		return
	}
	cover = slices.DeleteFunc(cover, func(c *compile.Rule) bool { return c.Cause == checker.Guard })
	d := r.diags.Warnf(clamped, g.Selector.Span, "%s is defeated by the clamp %s", quoted(g), naming(cover))
	pointAt(d, cover, "no rule, layer or !important overrides this")
	r.blameDenial(d, cover, "is a clamp that defeats %d rules")
	if c := cover[0]; c.Declaration.Property == g.Declaration.Property && (isCap(g) || level(c) == checker.Ask) {
		d.Helpf("write `%s`, which is what holds, or loosen the clamp", block(g.Selector.Text, c.Declaration.String())).
			Offer("write "+c.Declaration.String(), false, r.redeclaration(g, c.Declaration.String())...)
	} else {
		d.Helpf("remove `%s` from this rule, or narrow the clamp so that it leaves out `%s`", g.Declaration.String(), g.Selector.Text).
			Offer("remove the rule", false, r.removal(g)...)
	}
}

func (r *ruleLinter) reportLooserCap(g *compile.Rule, cover []*compile.Rule) {
	d := r.diags.Warnf(noEffect, g.Selector.Span, "%s changes nothing: a cap has no exceptions, so %s still applies", quoted(g), naming(cover))
	pointAt(d, cover, "the stricter cap").Help = r.exception(d, g, cover)
	r.blameDenial(d, cover, "leaves %d looser caps without effect, because a cap has no exceptions")
}

func (r *ruleLinter) reportDefault(g *compile.Rule) {
	p := g.Declaration.Property
	d := r.diags.Warnf(noEffect, g.Selector.Span, "%s changes nothing: %s is %s already, and this overrides no denial", quoted(g), p.Name, p.Initial.Text)
	if tied, _ := r.meeting(&r.groupOf(g).denials, g.Shape, 1, func(*compile.Rule) bool { return true }); tied != nil {
		pointAt(d, tied, "the grant only overlaps this, so where both match this wins")
		d.Help = "remove it, or make it an exception to " + quoted(tied[0]) + ": " + r.exception(d, g, tied)
		return
	}
	opposite := map[string]string{"true": "false", "false": "true"}[p.Initial.Text]
	d.Helpf("to make it an allow-list, add `%s`; otherwise remove it", block(g.Shape.Type, p.Name+": "+opposite)).
		Offer("remove the rule", false, r.removal(g)...)
}

func (r *ruleLinter) reportRepeat(g, other *compile.Rule) {
	d := r.diags.Warnf(noEffect, g.Selector.Span, "%s changes nothing: %s already says so", quoted(g), quoted(other))
	pointAt(d, []*compile.Rule{other}, "this matches all that the other does").Helpf("remove it, or narrow `%s` if that was meant to match less", other.Selector.Text)
	// Where the other rule is broader, it may be the mistake, and this one what was meant.
	isCopy := same(g.Shape, other.Shape)
	d.Offer("remove the rule, which repeats another", isCopy, r.removal(g)...)
	if !isCopy {
		r.blame(d, cause{
			at: other.Selector.Span, subject: quoted(other), message: "already says all that %d narrower rules do", note: "this changes nothing now",
			help: "narrow it if it was meant to match less, or remove the others",
		})
	}
}

func (r *ruleLinter) grantingClamp(c *compile.Rule) {
	if c.Cause == checker.Clamp && !isCap(c) && level(c) == checker.Allow && !c.Rule.Generated {
		r.diags.Warnf(noEffect, c.Declaration.Span, "the clamp `%s` changes nothing: `fixed` only takes away", c.Declaration.String()).
			Helpf("to grant it, write `%s` in the policy", block(c.Selector.Text, c.Declaration.String()))
	}
}

func (r *ruleLinter) reportLift(g *compile.Rule, lifted []*compile.Rule, how cascade.Relation) {
	var means, instead string
	switch name := g.Rule.Layer.Name; {
	case how == cascade.ByImportance:
		means, instead = "it is !important", "remove !important"
	case how == cascade.ByHandle:
		means, instead = "a handle held in a mode replaces the default handle", "write the denial as `"+block(plainTarget(lifted[0]), lifted[0].Declaration.String())+"`"
	case name == "":
		means = fmt.Sprintf("it stands after the layer %q", lifted[0].Rule.Layer.Name)
	default:
		means = fmt.Sprintf("it is in the later layer %q", name)
	}
	if instead == "" {
		instead = "write the denial as `" + block(lifted[0].Selector.Text, strings.TrimSuffix(lifted[0].Declaration.String(), " !important")+" !important") + "`"
	}
	d := r.diags.Warnf(liftedDenial, g.Selector.Span, "%s lifts %s, because %s", quoted(g), naming(lifted), means)
	pointAt(d, lifted, "the denial that is lifted").
		Helpf("if that is meant, put /* %s %s */ above the rule; to keep the denial, %s", marker, liftedDenial, instead)
	if how == cascade.ByLayer {
		d.Offer("make the denial !important", false, r.hardening(lifted[0])...)
	}
}
