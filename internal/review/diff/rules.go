package diff

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/world"
)

// cause is something that differs between the sides.
type cause struct {
	// key is the same for causes that are shown as one.
	key, verb, text, reason string
	at                      diag.Span
	rule                    *compile.Rule
}

// place is what a rule is about, and meaning all that it says, however it is spelt.
type place struct {
	entityType, property, shape string
	cause                       checker.Cause
}

type meaning struct {
	place
	important bool
	level     checker.Verdict
	amount    float64
	rest      string
}

// ruleIndex finds a side's rules by what they mean.
type ruleIndex struct {
	meanings  map[*compile.Rule]meaning
	byMeaning map[meaning][]*compile.Rule
	byPlace   map[place][]*compile.Rule
}

// namer gives both sides' languages short names.
type namer map[automata.Key]uint64

func (n namer) lang(name []byte, l *automata.Lang) []byte {
	key := l.Key()
	number, known := n[key]
	if !known {
		number = uint64(len(n))
		n[key] = number
	}
	return binary.AppendUvarint(name, number)
}

func (n namer) shape(s *cascade.Shape) string {
	name := n.lang(make([]byte, 0, 32), s.IDs)
	if s.Positive != s.IDs {
		name = n.lang(name, s.Positive)
	} else {
		name = append(name, name...)
	}
	for _, d := range s.Dims {
		name = append(name, d.Of+"\x00"+d.Name+"\x00"...)
		name = append(name, byte(d.Kind))
		if d.Absent {
			name[len(name)-1] |= 0x80
		}
		name = n.lang(name, d.Values)
		if d.Doubtful != nil {
			name = n.lang(append(name, "doubtful"...), d.Doubtful)
		}
	}
	return string(name)
}

func (n namer) index(p *compile.Program) ruleIndex {
	size := len(p.Rules)
	x := ruleIndex{make(map[*compile.Rule]meaning, size), make(map[meaning][]*compile.Rule, size), make(map[place][]*compile.Rule, size)}
	for _, r := range p.Rules {
		d := r.Declaration
		if d.Property.Kind == cascade.Fact {
			continue
		}
		m := meaning{place{r.Shape.Type, d.Property.Name, n.shape(r.Shape), r.Cause}, d.Important, d.Value.Level, d.Value.Amount, ""}
		if d.Property.Kind != cascade.Permission {
			m.rest = fmt.Sprint(d.Value.Unit, d.Value.Per, d.Value.CountedPer, slices.Sorted(slices.Values(d.Value.Items)))
		}
		x.meanings[r], x.byMeaning[m], x.byPlace[m.place] = m, append(x.byMeaning[m], r), append(x.byPlace[m.place], r)
	}
	return x
}

// clears returns the meanings of which a rule overrides every rule.
func (x *ruleIndex) clears(g *compile.Rule) map[meaning]bool {
	if len(g.Overrides) == 0 {
		return nil
	}
	counts, cleared := map[meaning]int{}, map[meaning]bool{}
	for _, d := range g.Overrides {
		m := x.meanings[d]
		counts[m]++
		if counts[m] == len(x.byMeaning[m]) {
			cleared[m] = true
		}
	}
	return cleared
}

// twin returns what the other side's rule of the same meaning clears, if it has
// one that overrides all that g does.
func (s *side) twin(g *compile.Rule, other *side) (map[meaning]bool, bool) {
	mine := s.clears(g)
next:
	for _, candidate := range other.byMeaning[s.meanings[g]] {
		theirs := other.clears(candidate)
		for m := range mine {
			if !theirs[m] && other.byMeaning[m] != nil {
				continue next
			}
		}
		return theirs, true
	}
	return nil, false
}

func (c *comparison) touchedShapes() map[string][]*cascade.Shape {
	shapes := map[string][]*cascade.Shape{}
	c.paired(func(own, other *side, _ string) {
		for _, r := range own.Program.Rules {
			if r.Declaration.Property.Kind != cascade.Permission {
				continue
			}
			if _, same := own.twin(r, other); !same {
				shapes[r.Shape.Type] = append(shapes[r.Shape.Type], r.Shape)
			}
		}
	})
	return shapes
}

// lacks reports whether the side has no rule that means what another side's does.
func (s *side) lacks(r *compile.Rule, owner *side) bool { return s.byMeaning[owner.meanings[r]] == nil }

// counterpart returns a rule in the same place that only the other side has.
func (s *side) counterpart(r *compile.Rule, other *side) *compile.Rule {
	for _, candidate := range other.byPlace[s.meanings[r].place] {
		if s.lacks(candidate, other) {
			return candidate
		}
	}
	return nil
}

// ruleCause describes a rule of one side. If both have it, the verb is unchanged.
func (c *comparison) ruleCause(owner *side, r *compile.Rule, unchanged string) cause {
	other, verb := c.before, added
	if owner == c.before {
		other, verb = c.after, removed
	}
	if !other.lacks(r, owner) {
		verb = unchanged
		if owner == c.before {
			owner, r = other, other.byMeaning[owner.meanings[r]][0]
		}
	} else if successor := owner.counterpart(r, other); successor != nil {
		verb = changed
		if owner == c.before {
			owner, r = other, successor
		}
	}
	d := r.Declaration
	why := cause{
		key:  fmt.Sprintf("rule %t %s %d %s", owner == c.before, d.Span, d.Span.Start, d.Property.Name),
		verb: verb, text: r.Text(), reason: r.Rule.Reason, at: d.Span, rule: r,
	}
	isImported := func(pack world.Input) bool { return pack.Path == d.Span.Source.Name }
	switch {
	case r.Rule.Pack && (verb == added || verb == removed) && !slices.ContainsFunc(other.Sheet.Packs, isImported):
		// The one line that was written is the cause of all that the pack does.
		text := "@import " + cssparse.Quote(d.Span.Source.Name) + ";"
		why = cause{key: text, verb: verb, text: text}
	case why.text == "":
		why.text = "the guard on " + r.Shape.Type + "#" + r.Shape.Sample
		why.key = why.text
	case r.Cause == checker.Clamp && strings.HasPrefix(why.reason, "missing capability "):
		why.key, why.text, why.reason, why.verb = why.reason, why.reason, "", applies
		if verb == removed {
			why.verb = lapsed
		}
	}
	return why
}
