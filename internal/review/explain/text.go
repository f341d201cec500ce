package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

type printer struct {
	strings.Builder
	report *Report
	colour bool
}

// Text returns the report for a terminal.
func (r *Report) Text(colour bool) string {
	p := &printer{report: r, colour: colour}
	for _, e := range r.Entities {
		p.existence(e)
	}
	p.section("context", r.Context)
	for _, a := range r.Accesses {
		p.WriteString("\n" + a.Access + "\n")
		p.steps(a.Steps)
		decision, why := p.verdict(a.Decision), a.Reason
		if a.Source != "" {
			why += " (" + a.Source + ")"
		}
		p.WriteString("  => " + decision + ": " + diag.Printable(why) + "\n")
	}
	p.section("values", r.Values)
	return p.String()
}

// verdict returns a decision in its colour, if colours are wanted.
func (p *printer) verdict(decision string) string {
	if !p.colour {
		return decision
	}
	return "\x1b[1;" + map[string]string{"allow": "32", "ask": "33", "deny": "31"}[decision] + "m" + decision + "\x1b[0m"
}

// line writes one line, in which users' text stays text.
func (p *printer) line(depth int, format string, args ...any) {
	p.WriteString(strings.Repeat("  ", depth) + diag.Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *printer) existence(e Existence) {
	lead, state := "", "exists"
	if e.LinkTarget {
		lead = "a link leads to "
		e.Entity += ", which"
	}
	if !e.Exists {
		state = "does not exist"
	}
	p.line(0, "%s%s %s: %s", lead, e.Entity, state, e.Why)
	if len(e.Classes) > 0 {
		p.line(1, "classes: %s", strings.Join(e.Classes, ", "))
	}
	if len(e.IncludedClasses) > 0 {
		p.line(1, "classes in an included world: %s", strings.Join(e.IncludedClasses, ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(e.Attributes)) {
		if e.Attributes[name] != "" {
			p.line(1, "%s: %s", name, e.Attributes[name])
		}
	}
}

func (p *printer) section(title string, steps []Step) {
	if len(steps) > 0 {
		p.WriteString("\n" + title + "\n")
		p.steps(steps)
	}
}

func (p *printer) steps(steps []Step) {
	for _, s := range steps {
		subject, note := "", ""
		if s.Entity != p.report.Entity {
			subject = " of " + s.Entity
		}
		if s.Included {
			subject += ", as an included world describes it"
		}
		if len(s.Rules) == 0 {
			note = " (no rule matches, so this is the initial value)"
		}
		p.line(1, "%s%s: %s%s", s.Property, subject, s.Value, note)
		for _, rule := range s.Rules {
			p.rule(rule)
		}
	}
}

func (p *printer) rule(r Rule) {
	label := ""
	switch {
	case r.Kind == "clamp":
		label = "  (clamp: no rule lifts it)"
	case r.Kind == "ceiling":
		label = "  (ceiling: no policy lifts it, and it grants nothing)"
	case r.Kind == "guard":
		label = "  (the policy guards its own files)"
	case r.Layer != "":
		label = "  (layer " + r.Layer + ")"
	}
	p.line(2, "%s  %s%s", cmp.Or(r.Source, "built in"), r.Text, label)
	if r.Reason != "" {
		p.line(3, "reason: %s", r.Reason)
	}
	switch r.Match {
	case "might":
		p.line(3, "might match, since the question leaves a condition open: it grants nothing, and refuses no further than ask")
	case "as-denial":
		p.line(3, "matches only the program's base name, which counts for a denial and not for a grant")
	}
	for _, c := range r.Against {
		if c.Relation == "tie" {
			p.line(3, "ties with %s, so the stricter stands: %s", c.Source, c.Why)
		} else {
			p.line(3, "overrides %s (%s): %s", c.Source, c.Relation, c.Why)
		}
	}
	if c := r.OverriddenBy; c != nil {
		p.line(3, "is overridden by %s (%s)", c.Source, c.Relation)
	}
}
