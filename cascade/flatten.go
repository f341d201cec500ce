package cascade

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// flatSelector is a selector as written, with `&` and `:is()` put in.
type flatSelector []cssparse.Compound

func (f flatSelector) size() int {
	n := len(f)
	for i := range f {
		n += len(f[i].Parts)
	}
	return n
}

// selectorList fills in a rule's selectors and text, and returns what `&` stands
// for within it. Unless declares is set, the selectors need not end in a target.
func (l *loader) selectorList(rule *Rule, list []cssparse.Selector, at place, declares bool) []flatSelector {
	var all []flatSelector
	texts := make([]string, 0, len(list))
	for _, written := range list {
		if !l.spend(0, written.Span) {
			break
		}
		before, count := len(l.diags), len(rule.Selectors)
		flats := l.flatten(written, at)
		r := resolver{loader: l, frame: at.frame, span: written.Span, needsTarget: declares, generated: rule.Generated || rule.Pack}
		for _, flat := range flats {
			text := cssparse.Selector{Compounds: flat}.String()
			if at.nested || len(flats) == 1 {
				texts = append(texts, text)
			}
			rule.Selectors = r.resolve(rule.Selectors, flat, text)
			if len(l.diags) > before || !l.fewEnough(len(rule.Selectors)-count, written.Span) {
				break
			}
		}
		if !at.nested && len(flats) > 1 {
			texts = append(texts, written.String())
		}
		if len(l.diags) == before {
			all = append(all, flats...)
		}
	}
	rule.Text = strings.Join(texts, ", ")
	return all
}

func (l *loader) fewEnough(alternatives int, at diag.Span) bool {
	if alternatives > maxAlternatives {
		l.diags.Errorf(at, "this selector expands to more than %d selectors", maxAlternatives).
			Helpf("each choice in :is(), :flag(), braces and the rules around it multiplies them; split the rule, or use a pattern")
	}
	return alternatives <= maxAlternatives
}

// flatten returns the alternatives that one member of a selector list stands for.
func (l *loader) flatten(s cssparse.Selector, at place) []flatSelector {
	ampersands := 0
	for i := range s.Compounds {
		if s.Compounds[i].Nested {
			ampersands++
		}
	}
	switch {
	case ampersands > 0 && !at.nested:
		l.diags.Errorf(s.Span, `"&" stands for the rule around this one, and there is none here`).Helpf(`name a type in its place; "&" cannot stand inside :is() or :not()`)
		return nil
	case ampersands > 1:
		l.diags.Errorf(s.Span, `a selector may hold "&" only once`).Helpf("write the other part out")
		return nil
	}
	if !at.nested && !slices.ContainsFunc(s.Compounds, hasChoice) {
		return []flatSelector{s.Compounds}
	}
	flats := []flatSelector{nil}
	if at.nested && ampersands == 0 {
		flats = at.parents
	}
	for _, c := range s.Compounds {
		choices := l.compoundChoices(c, at.parents)
		if len(flats) == 1 && flats[0] == nil {
			flats = choices
			continue
		}
		flats = l.product(flats, choices, s.Span, func(a, b flatSelector) flatSelector { return slices.Concat(a, b) })
	}
	return flats
}

func isChoice(p cssparse.Part) bool { return p.Kind == cssparse.Pseudo && p.Name == "is" && p.Called }

func hasChoice(c cssparse.Compound) bool { return slices.ContainsFunc(c.Parts, isChoice) }

// compoundChoices returns the alternatives that one compound stands for.
func (l *loader) compoundChoices(c cssparse.Compound, parents []flatSelector) []flatSelector {
	if !c.Nested && !hasChoice(c) {
		return []flatSelector{{c}}
	}
	plain := cssparse.Compound{Type: c.Type, Span: c.Span, Parts: slices.DeleteFunc(slices.Clone(c.Parts), isChoice)}
	choices := []flatSelector{{plain}}
	if c.Nested {
		choices = l.product(parents, choices, c.Span, l.fuse)
	}
	for _, part := range c.Parts {
		if !isChoice(part) {
			continue
		}
		var members []flatSelector
		for _, member := range part.Selectors {
			members = append(members, l.flatten(member, place{})...)
			if !l.fewEnough(len(members), part.Span) {
				return nil
			}
		}
		choices = l.product(choices, members, c.Span, l.fuse)
	}
	for _, choice := range choices {
		choice[0].Child = choice[0].Child || c.Child
	}
	return choices
}

// product joins each of one list to each of another, and stops if a join fails.
func (l *loader) product(left, right []flatSelector, at diag.Span, join func(a, b flatSelector) flatSelector) []flatSelector {
	if !l.fewEnough(len(left)*len(right), at) {
		return nil
	}
	out := make([]flatSelector, 0, len(left)*len(right))
	for _, a := range left {
		for _, b := range right {
			joined := join(a, b)
			if joined == nil || !l.spend(joined.size(), at) {
				return nil
			}
			out = append(out, joined)
		}
	}
	return out
}

// fuse makes one compound of the last of a and the last of b.
func (l *loader) fuse(a, b flatSelector) flatSelector {
	last, other := a[len(a)-1], b[len(b)-1]
	folder := func(c cssparse.Compound) bool { return c.Type == "dir" }
	switch {
	case last.Type == "":
		last.Type = other.Type
	case other.Type != "" && other.Type != last.Type:
		l.diags.Errorf(other.Span, "nothing is both a %s and a %s", last.Type, other.Type).Helpf("put a space between a context and its target, or a comma between two targets")
		return nil
	}
	if slices.ContainsFunc(a[:len(a)-1], folder) && slices.ContainsFunc(b[:len(b)-1], folder) {
		l.diags.Errorf(other.Span, "two chains of folders cannot lead to one target").Helpf(`write one of them as :glob("/folder/")`)
		return nil
	}
	last.Child = last.Child || other.Child
	last.Parts = slices.Concat(last.Parts, other.Parts)
	before, after := a[:len(a)-1], b[:len(b)-1]
	if a[len(a)-1].Child {
		before, after = after, before
	}
	return slices.Concat(before, after, flatSelector{last})
}
