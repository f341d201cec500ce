package cascade

import (
	"slices"

	"github.com/umwelt-policy/umwelt/cssparse"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// This file gives a pinned MCP tool one id in every selector, whichever of its
// names the policy uses. So `#create_entities` and `#mcp__memory__create_entities`
// tie, and either is an exception to `:glob("mcp__memory__*")`.

// respellTool makes a condition that accepts some of a tool's names accept its id.
func (r *resolver) respellTool(c *Cond) {
	isPattern := c.Kind == CondGlob
	onID := isPattern || (c.Kind == CondAttr && attrKey("tool", c.Name).Kind == DimID)
	if !onID || len(r.real.spelt) == 0 {
		return
	}
	if c.Exactly() {
		for _, tool := range r.real.spelt {
			if slices.Contains(tool.Spellings, c.Value) {
				c.Value = tool.ID
			}
		}
		return
	}
	_, accepted, err := meaning("tool", *c, false)
	if err != nil {
		return // [ShapeOf] meets the same error, and reports it
	}
	for _, tool := range r.real.spelt {
		matched := slices.DeleteFunc(slices.Clone(tool.Spellings), func(name string) bool { return !accepted.Matches(name) })
		acceptsEveryName := len(matched) == len(tool.Spellings) && accepted.Matches(tool.ID)
		if len(matched) > 0 && !acceptsEveryName {
			// A name that stayed in would make the pattern look broader than the id that it stands for.
			c.Also, c.Except = append(c.Also, tool.ID), append(c.Except, matched...)
		}
	}
}

// respelt applies a condition's Also and Except to the ids that it accepts as written.
func respelt(ids *a.Lang, c Cond) (*a.Lang, error) {
	oneOf := func(names []string) a.Expr {
		texts := make([]a.Expr, len(names))
		for i, name := range names {
			texts[i] = a.Text(name)
		}
		return a.Alt(texts...)
	}
	except, err := a.Build(oneOf(c.Except))
	if err == nil {
		ids, err = a.Minus(ids, except)
	}
	if err != nil {
		return nil, err
	}
	return a.Build(a.Alt(a.Of(ids), oneOf(c.Also)))
}

// closeSpellings denies each other name of a tool that the world holds as well.
// The rules now speak of the id, so a request by such a name would miss their denials.
func (l *loader) closeSpellings() {
	for _, tool := range l.real.spelt {
		for _, name := range tool.Spellings {
			if _, exists := l.world.Facts("tool", name, 0); !exists {
				continue
			}
			target := Compound{Type: "tool", Conds: []Cond{{Kind: CondAttr, Name: "id", Op: "=", Value: name, Span: tool.Span}}}
			text := "tool[id=" + cssparse.Quote(name) + "]"
			l.sheet.Fixed = append(l.sheet.Fixed, &Rule{
				Selectors:    []*Selector{{Target: target, Text: text, Span: tool.Span}},
				Declarations: []*Declaration{{Property: l.vocab.property("allow"), Value: Value{Text: "false"}, Span: tool.Span}},
				Text:         text, Span: tool.Span, Generated: true,
				Reason: "this is a harness's name for tool#" + tool.ID + ", by which its calls are judged",
			})
		}
	}
}
