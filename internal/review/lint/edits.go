package lint

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// This file turns advice about a rule into edits of its file. Each function
// returns none where the edit would also change something else.

// syntaxOf returns the block in which a rule is written, if that is in a policy
// of the user's, is not nested, and spells this very selector.
func (l *linter) syntaxOf(r *compile.Rule) *cssparse.Rule {
	at := r.Selector.Span
	if at.Source == nil || inPack(at) || slices.Contains(l.World.Sources, at.Source) {
		return nil
	}
	if l.blocks[at.Source] == nil {
		file, _ := cssparse.Parse(at.Source)
		l.blocks[at.Source] = map[int]*cssparse.Rule{}
		indexBlocks(file.Nodes, l.blocks[at.Source])
	}
	block := l.blocks[at.Source][at.Start]
	if block == nil || slices.ContainsFunc(block.Block, isBlock) {
		return nil
	}
	// With :is(), one written selector stands for others too.
	if !slices.ContainsFunc(block.Selectors, func(s cssparse.Selector) bool { return s.Span.Start == at.Start && s.String() == r.Selector.Text }) {
		return nil
	}
	return block
}

// indexBlocks finds the blocks outside any other rule, by where each of their selectors starts.
func indexBlocks(nodes []cssparse.Node, into map[int]*cssparse.Rule) {
	for _, node := range nodes {
		switch n := node.(type) {
		case *cssparse.AtRule:
			indexBlocks(n.Block, into)
		case *cssparse.Rule:
			for _, s := range n.Selectors {
				into[s.Span.Start] = n
			}
		}
	}
}

func isBlock(node cssparse.Node) bool {
	switch node.(type) {
	case *cssparse.Rule, *cssparse.AtRule:
		return true
	}
	return false
}

// removal deletes one declaration under one selector.
func (l *linter) removal(r *compile.Rule) []diag.Edit {
	block := l.syntaxOf(r)
	if block == nil {
		return nil
	}
	alone, only := len(block.Selectors) == 1, len(block.Block) == 1
	switch {
	case alone && only:
		return []diag.Edit{{Span: withItsLine(block.Extent())}}
	case alone:
		return []diag.Edit{{Span: withItsLine(withSemicolon(r.Declaration.Span))}}
	case !only:
		return nil
	}
	// One member leaves a list, with the comma after it or else the one before.
	at := r.Selector.Span
	if i := slices.IndexFunc(block.Selectors, func(s cssparse.Selector) bool { return s.Span.Start == at.Start }); i+1 < len(block.Selectors) {
		at.End = block.Selectors[i+1].Span.Start
	} else {
		at.Start = block.Selectors[i-1].Span.End
	}
	if strings.Contains(at.Source.Text[at.Start:at.End], "/*") {
		return nil
	}
	return []diag.Edit{{Span: at}}
}

func withSemicolon(at diag.Span) diag.Span {
	if rest := strings.TrimLeft(at.Source.Text[at.End:], " \t"); strings.HasPrefix(rest, ";") {
		at.End = len(at.Source.Text) - len(rest) + 1
	}
	return at
}

// withItsLine widens a span to its whole lines if nothing else is on them, and
// otherwise by the spaces after it.
func withItsLine(at diag.Span) diag.Span {
	text := at.Source.Text
	before, after := strings.TrimRight(text[:at.Start], " \t"), strings.TrimLeft(text[at.End:], " \t")
	at.End = len(text) - len(after)
	startsLine := before == "" || strings.HasSuffix(before, "\n")
	if rest, endsLine := strings.CutPrefix(strings.TrimPrefix(after, "\r"), "\n"); startsLine && endsLine {
		at.Start, at.End = len(before), len(text)-len(rest)
	}
	return at
}

// reselection gives a rule another selector.
func (l *linter) reselection(r *compile.Rule, selector string) []diag.Edit {
	if l.syntaxOf(r) == nil {
		return nil
	}
	return []diag.Edit{{Span: r.Selector.Span, Text: selector}}
}

// redeclaration gives a rule another declaration.
func (l *linter) redeclaration(r *compile.Rule, declaration string) []diag.Edit {
	if block := l.syntaxOf(r); block == nil || len(block.Selectors) > 1 {
		return nil
	}
	return []diag.Edit{{Span: withSemicolon(r.Declaration.Span), Text: declaration + ";"}}
}

// hardening makes a denial important.
func (l *linter) hardening(r *compile.Rule) []diag.Edit {
	if r.Declaration.Important || l.syntaxOf(r) == nil {
		return nil
	}
	return []diag.Edit{{Span: withSemicolon(r.Declaration.Span), Text: r.Declaration.String() + " !important;"}}
}

// CertainEdits returns, by file and in order, the edits of each finding's certain
// fixes. A fix that touches an earlier one is left for the next run.
func CertainEdits(diags diag.List) (edits map[*diag.Source][]diag.Edit, fixed diag.List) {
	edits = map[*diag.Source][]diag.Edit{}
	collides := func(e diag.Edit) bool {
		return slices.ContainsFunc(edits[e.Span.Source], func(taken diag.Edit) bool { return e.Span.Start < taken.Span.End && taken.Span.Start < e.Span.End })
	}
	for _, d := range diags {
		for _, fix := range d.Fixes {
			if !fix.Certain || slices.ContainsFunc(fix.Edits, collides) {
				continue
			}
			for _, e := range fix.Edits {
				edits[e.Span.Source] = append(edits[e.Span.Source], e)
			}
			fixed = append(fixed, &diag.Diagnostic{Span: fix.Edits[0].Span, ID: d.ID, Message: fix.Title})
		}
	}
	for _, list := range edits {
		slices.SortFunc(list, func(a, b diag.Edit) int { return a.Span.Start - b.Span.Start })
	}
	return edits, fixed
}
