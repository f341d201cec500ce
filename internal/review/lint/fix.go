package lint

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/world"
)

// maxFixes bounds the suggestions that are tried out. Later findings get general advice.
const maxFixes = 300

// exception says how to write g so that it overrides some denials, and adds to a
// finding the ways that are one edit. Each text that it offers has been loaded
// and put to the override relation.
func (l *linter) exception(finding *diag.Diagnostic, g *compile.Rule, denials []*compile.Rule) string {
	const general = "an exception lies inside the denial, and names a strictly narrower target"
	d := denials[0]
	l.fixes++
	if l.fixes > maxFixes {
		return general
	}
	if same(g.Shape, d.Shape) && len(denials) == 1 && d.Rule.Layer == g.Rule.Layer {
		return "the two match the same calls, so remove the one that is not meant"
	}
	selector := inside(g, denials)
	plain := strings.TrimSuffix(g.Declaration.String(), " !important")
	entries := l.entries(selector)
	works := func(layer cascade.Layer, important bool) bool {
		declaration := *g.Declaration
		declaration.Important = important
		return !slices.ContainsFunc(denials, func(d *compile.Rule) bool {
			return !slices.ContainsFunc(entries, func(e *cascade.Entry) bool {
				relation, _ := cascade.Relate(&cascade.Entry{Rule: &cascade.Rule{Layer: layer}, Selector: e.Selector, Declaration: &declaration, Shape: e.Shape}, d.Entry)
				return relation != cascade.Tie
			})
		})
	}
	switch {
	case works(g.Rule.Layer, g.Declaration.Important):
		finding.Offer("write "+selector, false, l.reselection(g, selector)...)
		return "write `" + block(selector, g.Declaration.String()) + "`"
	case works(d.Rule.Layer, d.Declaration.Important):
		if d.Declaration.Important {
			plain += " !important"
		}
		return "write `" + inLayer(d.Rule.Layer.Name, block(selector, plain)) + "` beside the denial"
	}
	var ways []string
	if narrowed := without(d, g); narrowed != "" && len(denials) == 1 && !inPack(d.Selector.Span) && l.entries(narrowed) != nil {
		finding.Offer("change the denial to "+narrowed, false, l.reselection(d, narrowed)...)
		ways = append(ways, "change `"+d.Selector.Text+"` to `"+narrowed+"`")
	}
	if last := (cascade.Layer{Name: l.freeLayer(), Position: math.MaxInt}); works(last, false) {
		ways = append(ways, "end the policy with `"+inLayer(last.Name, block(selector, plain))+"`")
	}
	if ways == nil {
		return "narrow `" + d.Selector.Text + "` so that it leaves out `" + g.Selector.Text + "`"
	}
	return strings.Join(ways, ", or ")
}

func same(x, y *cascade.Shape) bool {
	within, _ := x.Inside(y)
	around, _ := y.Inside(x)
	return within && around
}

func inLayer(name, rule string) string {
	if name == "" {
		return rule
	}
	return "@layer " + name + " { " + rule + " }"
}

// freeLayer returns a name that no layer has, since a layer stands where it is first named.
func (l *linter) freeLayer() string {
	name := "exceptions"
	for n := 2; slices.ContainsFunc(l.Sheet.Rules, func(r *cascade.Rule) bool { return r.Layer.Name == name }); n++ {
		name = "exceptions-" + strconv.Itoa(n)
	}
	return name
}

// entries loads one selector with this policy's vocabulary. It returns nil on an error.
func (l *linter) entries(selector string) []*cascade.Entry {
	var text strings.Builder
	for _, t := range l.Sheet.Types {
		if t.Name != "task" && !slices.Contains(world.Types(), t.Name) {
			text.WriteString("@entity " + t.Name + " { context: " + strconv.FormatBool(t.Context) + "; }\n")
		}
	}
	// Only the selector matters, and every type has `available`.
	text.WriteString(block(selector, "available: true"))
	bare := &world.World{Views: 1, AttributeNames: l.World.AttributeNames}
	sheet, diags := cascade.LoadText(bare, &diag.Source{Text: text.String()})
	if diags.HasErrors() {
		return nil
	}
	entries, _ := cascade.Flatten(sheet.Rules)
	return slices.DeleteFunc(entries, func(e *cascade.Entry) bool { return e.Shape.Empty })
}

func parsed(r *compile.Rule) []cssparse.Compound {
	text := r.Selector.Text
	list, diags := cssparse.ParseSelectors(text, (&diag.Source{Text: text}).At(1, 1, len(text)))
	if diags.HasErrors() || len(list) != 1 {
		return nil
	}
	return list[0].Compounds
}

// split parts a selector into its contexts and its target, with the folders before that.
func split(compounds []cssparse.Compound) (context, target []cssparse.Compound) {
	first := slices.IndexFunc(compounds, func(c cssparse.Compound) bool { return c.Type == "dir" })
	if first < 0 {
		first = max(len(compounds)-1, 0)
	}
	return slices.Clone(compounds[:first]), slices.Clone(compounds[first:])
}

func join(context, target []cssparse.Compound) string {
	return cssparse.Selector{Compounds: slices.Concat(context, target)}.String()
}

// inside returns g's selector with what it lacks of the denials' selectors.
func inside(g *compile.Rule, denials []*compile.Rule) string {
	context, target := split(parsed(g))
	if len(target) == 0 {
		return g.Selector.Text
	}
	for _, d := range denials[:min(len(denials), maxNotes)] {
		theirContext, theirTarget := split(parsed(d))
		contextWithin, targetWithin, _ := g.Shape.Within(d.Shape)
		for _, c := range theirContext {
			if i := slices.IndexFunc(context, func(mine cssparse.Compound) bool { return mine.Type == c.Type }); contextWithin {
				break
			} else if i >= 0 {
				context[i] = merged(context[i], c)
			} else {
				context = append(context, c)
			}
		}
		if targetWithin || len(theirTarget) == 0 {
			continue
		}
		mine, theirs := asEntity(target), asEntity(theirTarget)
		target = mine
		if len(mine) == 1 {
			target = append(theirs[:len(theirs)-1:len(theirs)-1], mine[0])
			target[len(target)-1].Child = theirs[len(theirs)-1].Child
		}
		target[len(target)-1] = merged(target[len(target)-1], theirs[len(theirs)-1])
	}
	return join(context, target)
}

// asEntity spells out the `file` that a lone `dir` stands for.
func asEntity(target []cssparse.Compound) []cssparse.Compound {
	if target[len(target)-1].Type == "dir" {
		return append(target, cssparse.Compound{Type: "file"})
	}
	return target
}

// merged adds one compound's parts to another's.
func merged(mine, theirs cssparse.Compound) cssparse.Compound {
	mine.Parts = slices.Clone(mine.Parts)
	for _, part := range theirs.Parts {
		if slices.ContainsFunc(mine.Parts, func(p cssparse.Part) bool { return p.String() == part.String() }) {
			continue
		}
		// After an id that may hold dots, a class would be read as more of the id.
		if part.Kind == cssparse.Class && slices.Contains([]string{"file", "exec", "network", "recipient"}, mine.Type) {
			mine.Parts = slices.Insert(mine.Parts, 0, part)
		} else {
			mine.Parts = append(mine.Parts, part)
		}
	}
	return mine
}

// without returns d's selector with g taken out, or "" if :not() cannot say
// that: g must differ from d by one simple selector, and no more.
func without(d, g *compile.Rule) string {
	context, target := split(parsed(d))
	theirContext, theirTarget := split(parsed(g))
	if len(target) == 0 || len(theirTarget) == 0 {
		return ""
	}
	var differences int
	exclude := func(c *cssparse.Compound, other cssparse.Compound) {
		for _, part := range other.Parts {
			if slices.ContainsFunc(c.Parts, func(p cssparse.Part) bool { return p.String() == part.String() }) {
				continue
			}
			differences++
			not := cssparse.Part{Kind: cssparse.Pseudo, Name: "not", Called: true, Selectors: []cssparse.Selector{{Compounds: []cssparse.Compound{{Parts: []cssparse.Part{part}}}}}}
			c.Parts = append(slices.Clone(c.Parts), not)
		}
	}
	for _, c := range theirContext {
		i := slices.IndexFunc(context, func(mine cssparse.Compound) bool { return mine.Type == c.Type })
		if i < 0 {
			i, context = len(context), append(context, cssparse.Compound{Type: c.Type})
		}
		exclude(&context[i], c)
	}
	if _, sameTarget, _ := d.Shape.Within(g.Shape); !sameTarget {
		if len(theirTarget) > 1 || theirTarget[0].Type != target[len(target)-1].Type {
			return ""
		}
		exclude(&target[len(target)-1], theirTarget[0])
	}
	if differences != 1 {
		return ""
	}
	return join(context, target)
}

// plainTarget returns a `use` rule's selector as a rule on the entity itself.
func plainTarget(r *compile.Rule) string {
	context, target := split(parsed(r))
	if len(target) != 1 || len(target[0].Parts) != 1 || len(target[0].Parts[0].Args) != 1 {
		return r.Selector.Text
	}
	of := target[0].Parts[0]
	entityType, id, _ := strings.Cut(of.Args[0].Text, "#")
	selector := of.Args[0].Text
	if of.Name == "of-like" {
		selector = entityType + ":glob(" + cssparse.Quote(id) + ")"
	}
	return strings.TrimSpace(join(context, nil) + " " + selector)
}
