package cascade

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/world"
)

// place is what surrounds a statement.
type place struct {
	file *policyFile
	into *[]*Rule
	// layer has no name outside every layer.
	layer Layer
	// within is the at-rule that holds the statement in its own file, if any.
	within string
	// parents are the selectors of the rule around it.
	parents []flatSelector
	nested  bool
	frame   world.Frame
}

func (l *loader) statements(nodes []cssparse.Node, at place) {
	for _, node := range nodes {
		if !l.spend(1, node.Extent()) {
			return
		}
		switch n := node.(type) {
		case *cssparse.Rule:
			l.rule(n, at)
		case *cssparse.AtRule:
			l.atRule(n, at)
		case *cssparse.Declaration:
			l.diags.Errorf(n.NameSpan, "this declaration is in no rule").Helpf("put it in a block after a selector")
		}
	}
}

func (l *loader) atRule(n *cssparse.AtRule, at place) {
	known := []string{"layer", "import", "assert", "entity", "property"}
	switch {
	case !slices.Contains(known, n.Name):
		d := l.diags.Errorf(n.Head, "unknown at-rule @%s", n.Name)
		l.offer(d, n.Name, func() []string { return known }, "the at-rules are @layer, @import, @entity, @property and @assert")
	case at.nested:
		l.diags.Errorf(n.Head, "@%s cannot stand inside a rule", n.Name).Helpf(`move it out, or look for a missing "}" above`)
	case at.within == "assert", at.within == "layer" && n.Name == "import":
		l.diags.Errorf(n.Head, "@%s cannot stand inside @%s", n.Name, at.within).Helpf(`move it to the top level; a file is imported into a layer with @import "x.umw" layer(name);`)
	case n.Name == "layer":
		l.layerRule(n, at)
	case n.Name == "import":
		l.importRule(n, at)
	case n.Name == "assert" && (len(n.Args) > 0 || !n.HasBlock):
		l.diags.Errorf(n.Head, "@assert takes only a block of rules").Helpf(`write it as in @assert { file:glob("/.github/") { editable: false; } }`)
	case n.Name == "assert":
		l.statements(n.Block, place{file: at.file, into: &l.sheet.Asserts, within: "assert"})
	}
}

func (l *loader) layerRule(n *cssparse.AtRule, at place) {
	names := l.items(n.Args)
	if len(names) == 0 || (n.HasBlock && len(names) > 1) || len(n.Args) != 2*len(names)-1 {
		l.diags.Errorf(n.Head, "@layer takes one name and a block, or names with commas between them").Helpf("write @layer base { … } or @layer base, team;")
		return
	}
	inner := at
	for _, name := range names {
		inner.layer = l.nameLayer(name.Raw, name.Span, at)
	}
	inner.within = "layer"
	l.statements(n.Block, inner)
}

// nameLayer returns a layer, which stands where it is first named. Layers take
// the odd positions, and the rules between them the even ones.
func (l *loader) nameLayer(name string, span diag.Span, at place) Layer {
	switch {
	case at.layer.Name != "":
		l.diags.Errorf(span, "layers cannot be nested: %q stands inside the layer %q", name, at.layer.Name).
			Helpf("put the two side by side, or import this file without layer()")
	case !plainName(name):
		l.diags.Errorf(span, "%s is not a layer's name", name).Helpf("use letters, digits and hyphens, without quotes; layers are not nested, so a name has no dots")
	}
	layer, known := l.layers[name]
	if !known {
		layer = Layer{Name: name, Position: 2*len(l.layers) + 1}
		l.layers[name] = layer
	}
	return layer
}

func (l *loader) importRule(n *cssparse.AtRule, at place) {
	file := at.file.imports[n]
	if file == nil {
		return
	}
	if rest := n.Args[1:]; len(rest) > 0 {
		function, inside, _ := strings.Cut(cssparse.Join(rest), "(")
		name, closed := strings.CutSuffix(inside, ")")
		if !closed || !strings.EqualFold(function, "layer") {
			l.diags.Errorf(valuesSpan(rest), "only layer(name) may follow the path of an @import").Helpf(`write layer(name), or look for a missing ";"`)
			return
		}
		at.layer = l.nameLayer(strings.TrimSpace(name), valuesSpan(rest), at)
	} else if file.pack {
		// Also in a file that is itself imported into a layer.
		at.layer = packLayer
	}
	if file.pack {
		l.importPack(file, at.layer)
		return
	}
	at.file = file
	l.statements(file.tree.Nodes, at)
}

func (l *loader) rule(n *cssparse.Rule, at place) {
	rule := &Rule{Span: n.Head, Layer: at.layer, Pack: at.file.pack, Ceiling: l.ceiling}
	if at.layer.Name == "" && at.within != "assert" {
		rule.Layer.Position = 2 * len(l.layers)
	}
	// A rule that only holds others may be a bare context, such as task.untrusted.
	declares := slices.ContainsFunc(n.Block, func(node cssparse.Node) bool {
		_, is := node.(*cssparse.Declaration)
		return is
	})
	inner := at
	inner.nested = true
	inner.parents = l.selectorList(rule, n.Selectors, at, declares)
	if n.Unclosed {
		inner = at // the rules below were meant to stand beside it
	}
	// Facts follow source order, so those written after a nested rule come after it.
	var late []*Declaration
	if declares {
		*at.into = append(*at.into, rule)
	}
	count := len(*at.into)
	for i, node := range n.Block {
		written, is := node.(*cssparse.Declaration)
		if !is {
			l.statements(n.Block[i:i+1], inner)
			continue
		}
		if written.Important && at.within == "assert" {
			l.diags.Errorf(written.Span, "an assertion cannot be !important").Helpf("remove !important")
		}
		if !l.spend(0, written.Span) {
			break
		}
		d := l.declaration(rule, written)
		switch {
		case d == nil:
		case d.Property.Kind == Fact && !d.Property.IsAboutRule() && len(*at.into) > count:
			late = append(late, d)
		default:
			rule.Declarations = append(rule.Declarations, d)
		}
	}
	rule.Reason = ownReason(rule.Declarations)
	l.shareCounters(rule)
	if late != nil {
		rest := *rule
		rest.Declarations = late
		*at.into = append(*at.into, &rest)
	}
}

func ownReason(declarations []*Declaration) string {
	reason, important := "", false
	for _, d := range declarations {
		if d.Property.Name == "reason" && (d.Important || !important) {
			reason, important = d.Value.Text, d.Important
		}
	}
	return reason
}

func (l *loader) declaration(rule *Rule, n *cssparse.Declaration) *Declaration {
	p := l.vocab.property(n.Name)
	if p == nil {
		l.unknownProperty(n.Name, n.NameSpan)
		return nil
	}
	value, ok := l.value(p, n.Values)
	if !l.spend(max(len(rule.Selectors), 1)*(1+len(value.Items)), n.Span) {
		return nil
	}
	for _, s := range rule.Selectors {
		if !p.On(s.Target.Type) {
			l.wrongType(p, n.NameSpan, s)
			return nil
		}
	}
	if !ok {
		return nil
	}
	d := &Declaration{Property: p, Value: value, Important: n.Important, Span: n.Span}
	if p.Kind == List || p.Kind == Fact {
		d.written = cssparse.Join(n.Values)
	}
	return d
}

// fixed reads one selector of a world's `fixed` block.
func (l *loader) fixed(f *world.Fixed) {
	l.budget += len(f.Selector.Text)
	list, diags := cssparse.ParseSelectors(f.Selector.Text, f.Selector.Span)
	l.diags = append(l.diags, diags...)
	rule := &Rule{Span: f.Selector.Span, Guard: f.Guard, Generated: f.Generated}
	l.selectorList(rule, list, place{frame: f.Frame}, true)
	for _, clamp := range f.Clamps {
		name := clamp.Property
		if p := l.vocab.property(name.Text); p != nil && p.Kind == Fact && !p.IsAboutRule() {
			l.diags.Errorf(name.Span, "%q is a fact, which has no stricter value to clamp to", name.Text).Helpf("set it in the policy")
			continue
		}
		values, diags := cssparse.ParseValues(clamp.Value.Text, clamp.Value.Span)
		l.diags = append(l.diags, diags...)
		if len(diags) > 0 {
			continue
		}
		if d := l.declaration(rule, &cssparse.Declaration{Name: name.Text, NameSpan: name.Span, Values: values, Span: name.Span}); d != nil {
			rule.Declarations = append(rule.Declarations, d)
		}
	}
	rule.Reason = ownReason(rule.Declarations)
	l.shareCounters(rule)
	l.sheet.Fixed = append(l.sheet.Fixed, rule)
}
