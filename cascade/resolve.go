package cascade

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/world"
)

// resolver turns the alternatives of one written selector into [Selector]s.
type resolver struct {
	*loader
	frame       world.Frame
	span        diag.Span
	needsTarget bool
	// generated says that no person wrote the selector, so it has no slips.
	generated bool
}

// doubt notes a condition that the language allows, but that is most likely a slip.
func (r *resolver) doubt(at diag.Span, format string, args ...any) *diag.Diagnostic {
	if r.generated || r.sheet.reported[at] {
		return &diag.Diagnostic{}
	}
	r.sheet.reported[at] = true
	return r.sheet.doubts.Warnf(MatchesNothing, at, format, args...)
}

// subject is the compound that a simple selector stands in.
type subject struct {
	entityType string
	context    bool
}

// step is one compound, with its choices still open: each element of conds
// holds the alternatives for one condition.
type step struct {
	subject
	child, handle bool
	conds         [][]Cond
}

// resolve appends the selectors that flat stands for.
func (r *resolver) resolve(out []*Selector, flat flatSelector, text string) []*Selector {
	r.steps = slices.Grow(r.steps[:0], len(flat))[:len(flat)]
	steps := r.steps
	for i := range steps {
		steps[i] = step{conds: steps[i].conds[:0]}
	}
	template := Selector{Frame: r.frame, InCeiling: r.ceiling != 0, Text: text, Span: r.span}
	total, size, ok := 1, 1, true
	for i := range flat {
		ok = r.step(&steps[i], flat, i, &template.Specificity) && ok
		for _, choices := range steps[i].conds {
			total, size = min(total*len(choices), maxAlternatives+1), size+1
		}
	}
	if !ok || !r.arranged(steps, flat) || !r.fewEnough(total, r.span) || !r.spend(total*size, r.span) {
		return out
	}
	for n := range total {
		s := template
		assemble(&s, steps, n)
		out = append(out, &s)
	}
	return out
}

func (r *resolver) step(s *step, flat flatSelector, i int, specificity *[3]int) bool {
	c, before := &flat[i], len(r.diags)
	s.entityType, s.child = c.Type, c.Child
	s.context = i < len(flat)-1
	specificity[2]++
	parts := c.Parts
	switch {
	case c.Type == "":
		r.diags.Errorf(c.Span, "this selector names no type").
			Helpf(`start it with one, as in file:glob("*.py") or tool.risky, with no space between the parts; in a nested rule, start it with "&"`)
		return false
	case c.Type == "use":
		parts = r.handle(s, c)
		if !s.handle {
			return false
		}
		specificity[1] += len(c.Parts) - len(parts)
	case c.Type != "dir" && r.vocab.types[c.Type] == nil:
		r.unknownType(c.Type, c.Span)
		return false
	}
	if i == len(flat)-1 && r.needsTarget && c.Type == "tool" && slices.ContainsFunc(flat[:i], func(o cssparse.Compound) bool { return o.Type == "tool" }) {
		r.doubt(r.span, "a call has one tool, so this holds only for a tool that meets both parts").Helpf("for either one, put a comma between two selectors")
	}
	if s.entityType == "role" && !r.vocab.declares("role") {
		r.diags.Errorf(c.Span, "no call is made in or on a role").Helpf(`select those who have it, as in principal[role="worker"] tool`)
		return false
	}
	for j := range parts {
		s.conds = r.part(s.conds, s.subject, &parts[j])
		for k, n := range partSpecificity(s.entityType, &parts[j]) {
			specificity[k] += n
		}
	}
	if s.entityType == "tool" {
		for _, choices := range s.conds {
			for k := range choices {
				r.respellTool(&choices[k])
			}
		}
	}
	return len(r.diags) == before
}

func partSpecificity(entityType string, p *cssparse.Part) [3]int {
	switch {
	case p.Kind == cssparse.ID && dottedIDs(entityType):
		return [3]int{1, 0, 0}
	case p.Kind == cssparse.ID:
		return [3]int{1, len(p.Split()) - 1, 0}
	}
	most := [3]int{0, 1, 0}
	for _, s := range p.Selectors {
		for i := range s.Compounds[0].Parts {
			if inner := partSpecificity(entityType, &s.Compounds[0].Parts[i]); slices.Compare(inner[:], most[:]) > 0 {
				most = inner
			}
		}
	}
	return most
}

// handle reads the `of` and `of-like` of a `use` compound, and returns its other parts.
func (r *resolver) handle(s *step, c *cssparse.Compound) []cssparse.Part {
	const help = `write use[of="file#/src/a.py"] or use[of-like="file#/src/**/*.py"]`
	var rest []cssparse.Part
	for _, p := range c.Parts {
		if p.Kind != cssparse.Attribute || (p.Name != "of" && p.Name != "of-like") {
			rest = append(rest, p)
			continue
		}
		var entityType, id string
		if p.Op == "=" {
			entityType, id, _ = strings.Cut(p.Args[0].Text, "#")
		}
		switch {
		case id == "":
			r.diags.Errorf(p.Span, `%q takes "=", a type, "#" and an id`, p.Name).Helpf(help)
		case entityType != "dir" && r.vocab.types[entityType] == nil:
			r.unknownType(entityType, p.Args[0].Span)
		case s.handle && entityType != s.entityType:
			r.diags.Errorf(p.Span, "a handle cannot be on both a %s and a %s", s.entityType, entityType).Helpf("put a comma between two selectors")
		case entityType == "task":
			r.diags.Errorf(p.Span, "nothing holds a handle on a task").Helpf(help)
		case p.Name == "of" && strings.Contains(id, "*"):
			r.diags.Errorf(p.Span, `"of" names one entity, so it cannot hold a glob`).Helpf("for a pattern, write [of-like=%s]", p.Args[0].Raw)
		default:
			s.entityType, s.handle = entityType, true
			if p.Name == "of" {
				s.conds = append(s.conds, []Cond{r.id(entityType, id, p.Span)})
			} else {
				_, pattern, _ := strings.Cut(p.Args[0].Pattern(), "#")
				s.conds = append(s.conds, r.globs(entityType, pattern, p.Span))
			}
			continue
		}
		s.handle = false
		return nil
	}
	if !s.handle {
		r.diags.Errorf(c.Span, "use must say what the handle is on").Helpf(help)
	}
	return rest
}

// arranged checks that each compound may stand where it does.
func (r *resolver) arranged(steps []step, flat flatSelector) bool {
	target := steps[len(steps)-1].entityType
	files := target == "file" || target == "dir"
	for i, s := range steps {
		at := flat[i].Span
		switch {
		case s.child && (i == 0 || steps[i-1].entityType != "dir" || (s.entityType != "dir" && s.entityType != "file")):
			r.diags.Errorf(at, `">" stands only between a dir and what is directly in it`).Helpf("put a space between a context and its target")
		case !s.context && s.entityType == "task" && r.needsTarget:
			r.diags.Errorf(at, "a task is only a context").Helpf("name a target after it, as in task.untrusted network { allow: false; }")
		case !s.context:
			continue
		case s.handle:
			r.diags.Errorf(at, "use is a target, so it must come last").Helpf("put the context before it, or a comma between two selectors")
		case s.entityType == "dir" && !files && r.needsTarget:
			r.diags.Errorf(at, "a dir holds only files, and the target is a %s", target).Helpf("remove the dir, or put a comma between two selectors")
		case s.entityType != "dir" && !r.vocab.types[s.entityType].Context:
			r.diags.Errorf(at, "%s is not a context, so it must come last", s.entityType).
				Helpf(`put a comma between two selectors; the contexts are principal, mode, tool, skill, task and types declared with "context: true"`)
		default:
			continue
		}
		return false
	}
	return true
}

// assemble fills in the nth way to choose among the steps' alternatives.
func assemble(s *Selector, steps []step, n int) {
	var folder []Cond
	inFolder := false
	for _, st := range steps {
		var conds []Cond
		if len(st.conds) > 0 {
			conds = make([]Cond, 0, len(st.conds))
		}
		for _, choices := range st.conds {
			conds, n = append(conds, choices[n%len(choices)]), n/len(choices)
		}
		if inFolder && (st.entityType == "dir" || st.entityType == "file") {
			link := Cond{Kind: CondBeneath, Folder: folder, Span: s.Span}
			if st.child {
				link.Kind = CondWithin
			}
			conds = append(conds, link)
		}
		same := slices.IndexFunc(s.Context, func(c Compound) bool { return c.Type == st.entityType })
		switch {
		case st.entityType == "dir":
			folder, inFolder = conds, true
			if !st.context {
				s.Target = Compound{Type: "file", Conds: []Cond{{Kind: CondBeneath, Folder: folder, Span: s.Span}}}
			}
		case !st.context:
			s.Target = Compound{Type: st.entityType, Conds: conds}
		case same >= 0:
			s.Context[same].Conds = append(s.Context[same].Conds, conds...)
		default:
			s.Context = append(s.Context, Compound{Type: st.entityType, Conds: conds})
		}
		s.Handle = st.handle
	}
}
