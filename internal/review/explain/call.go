package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/base/wording"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
)

// maxAlike is how many causes with one rule are shown. The JSON form has them all.
const maxAlike = 10

// CallReport explains the answer to a whole call.
type CallReport struct {
	Call string `json:"call"`
	Tool string `json:"tool,omitempty"`
	// Record is set for a call from the log.
	Record *Record `json:"record,omitempty"`
	// Context names the principal, the mode and the task's classes, as a selector would.
	Context  string `json:"context,omitempty"`
	Confined bool   `json:"confined"`

	// Unjudged says why a record cannot be judged again. There is then no Decision.
	Unjudged string `json:"unjudged,omitempty"`
	Decision string `json:"decision,omitempty"`
	// Causes are all that keeps the call from being allowed, the strictest first. More counts those left out.
	Causes []Cause `json:"causes"`
	More   int     `json:"more,omitempty"`
	// Grants are the rules that allow the rest of it.
	Grants []Ground `json:"grants"`
}

// Record is what the log says became of a call.
type Record struct {
	Number   int64     `json:"number"`
	Time     time.Time `json:"time"`
	Outcome  string    `json:"outcome"`
	Observed bool      `json:"observed,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Source   string    `json:"source,omitempty"`
}

// Cause is one thing that asks or is denied.
type Cause struct {
	Decision string `json:"decision"`
	// Subject is such as "read file#/.env". Command is given for a program.
	Subject string `json:"subject"`
	Command string `json:"command,omitempty"`
	Reason  string `json:"reason"`
	// Rules has the deciding rule, and then each other that would stand in the way without it.
	Rules []Ground `json:"rules"`
}

// Ground is a rule and its position.
type Ground struct {
	Source string `json:"source"`
	Text   string `json:"text"`
}

// IsSelector says whether a question is meant as a selector, and not as a command. A
// selector's first word goes on with an id, a class, an attribute or a pseudo-class.
func IsSelector(sheet *cascade.Sheet, question string) bool {
	parts := regexp.MustCompile(`^\s*([A-Za-z][\w-]*)([#\[:.]?)(\S?)`).FindStringSubmatch(question)
	switch {
	case parts == nil:
		return false
	case parts[2] == "#" || parts[2] == "[":
		return true
	case parts[2] != "":
		// A program may have a dot or a colon in its name.
		return parts[3] != "" && (sheet.Type(parts[1]) != nil || parts[1] == "dir" || parts[1] == "use")
	}
	// So may a command begin with the name of a type, as `file a.txt` and `task build` do.
	_, diags := Parse(sheet, question)
	return len(diags) == 0
}

// Call lays out the answer from [replay.Each] to one call.
func Call(p *project.Project, call *logged.Call, answer *replay.Answer) *CallReport {
	r := &CallReport{
		Call: replay.Describe(call), Tool: call.Tool, Context: contextOf(call), Confined: answer.Confined,
		Unjudged: answer.Unjudged, Causes: []Cause{}, More: answer.More, Grants: []Ground{},
	}
	if call.Seq != 0 {
		r.Record = &Record{call.Seq, call.Time, string(call.Outcome), call.Observed, call.Reason, call.Source}
	}
	if answer.Unjudged != "" {
		return r
	}
	r.Decision = answer.Decision.Verdict.String()
	reference := &cascade.Reference{Sheet: p.Sheet, Withheld: compile.Withheld(p.World)}
	reference.GuardPatterns, reference.GuardIDs = compile.Guards(p.World, p.Sheet)
	alike := map[string]int{}
	for i := range answer.Causes {
		c := &answer.Causes[i]
		cause := Cause{Decision: c.Verdict.String(), Subject: c.Subject(), Reason: c.Reason, Rules: []Ground{}}
		if c.Request != nil && c.Request.Command != nil && c.Entity.Type == "exec" && !c.Request.Open {
			cause.Command = (&logged.Call{Argv: append([]string{c.Request.ID}, c.Request.Command.Args...)}).Describe()
		}
		if c.Source != "" {
			cause.Rules = append(cause.Rules, Ground{c.Source, c.Rule})
		}
		// The reference evaluator is too slow for each file of a whole tree.
		alike[c.Source]++
		if alike[c.Source] <= maxAlike {
			cause.Rules = otherRestrictions(cause.Rules, reference, c)
		}
		r.Causes = append(r.Causes, cause)
	}
	for _, grant := range answer.Grants {
		r.Grants = append(r.Grants, Ground{grant.Source, grant.Rule})
	}
	return r
}

func contextOf(call *logged.Call) string {
	var parts []string
	for _, ref := range append([]logged.Ref{{Type: "principal", ID: call.Principal}, {Type: "mode", ID: call.Mode}, {Type: "skill", ID: call.Skill}}, call.Other...) {
		if ref.ID != "" {
			parts = append(parts, name(ref.Type, ref.ID))
		}
	}
	if taints := call.Taints(); len(taints) > 0 {
		parts = append(parts, "task."+strings.Join(taints, "."))
	}
	return strings.Join(parts, " ")
}

// otherRestrictions adds the rules that ask about a cause's access or deny it, and that no grant overrides.
func otherRestrictions(rules []Ground, reference *cascade.Reference, c *replay.Cause) []Ground {
	if c.Request == nil || c.Request.Open || (c.Incidental && c.Request.Type == "file") {
		return rules
	}
	explanation, err := reference.Explain(c.Request)
	if err != nil {
		return rules // the deciding rule is known all the same
	}
	for _, j := range explanation.Judgements {
		for _, o := range j.Outcomes {
			for _, m := range o.Matches {
				restricts := j.Entity == c.Entity && o.Property.Kind == cascade.Permission && m.Level != checker.Allow
				source := m.Declaration.Span.String()
				isListed := slices.ContainsFunc(rules, func(g Ground) bool { return g.Source == source })
				if restricts && !isListed && !isOverridden(m, o.Matches) {
					rules = append(rules, Ground{source, ruleText(m)})
				}
			}
		}
	}
	return rules
}

func isOverridden(m *cascade.Match, all []*cascade.Match) bool {
	return slices.ContainsFunc(all, func(grant *cascade.Match) bool {
		return slices.ContainsFunc(grant.Contests, func(c cascade.Contest) bool { return c.Other == m && c.Relation != cascade.Tie })
	})
}

// Text returns the report for a terminal.
func (r *CallReport) Text(colour bool) string {
	const maxCall = 2000
	p := &printer{colour: colour}
	p.line(0, "%s", strings.TrimSpace(r.Tool+"  "+replay.Shorten(r.Call, maxCall)))
	if r.Context != "" {
		p.line(1, "context: %s", r.Context)
	}
	if r.Record != nil {
		r.Record.write(p)
	}
	if r.Unjudged != "" {
		p.line(0, "=> it cannot be judged again: %s", r.Unjudged)
		return p.String()
	}
	if r.Confined {
		p.line(1, "it runs in the sandbox")
	}
	r.writeCauses(p)
	if len(r.Causes) == 0 {
		p.WriteString("\n")
		for _, grant := range r.Grants {
			p.line(1, "%s  %s", grant.Source, grant.Text)
		}
	}
	p.WriteString("\n=> " + p.verdict(r.Decision))
	if n := len(r.Causes) + r.More; n > 0 {
		p.WriteString(", with " + wording.Count(n, "cause"))
	}
	return p.String() + "\n"
}

func (r *Record) write(p *printer) {
	outcome := r.Outcome
	if r.Observed {
		outcome += " (only observed)"
	}
	if r.Outcome != string(logged.Allowed) && r.Reason != "" {
		outcome += ": " + r.Reason
	}
	if r.Outcome != string(logged.Allowed) && r.Source != "" {
		outcome += " (" + r.Source + ")"
	}
	p.line(1, "record %d, at %s: %s", r.Number, r.Time.Local().Format(time.DateTime), outcome)
}

func (r *CallReport) writeCauses(p *printer) {
	alike, hidden := map[string]int{}, r.More
	for _, c := range r.Causes {
		rule := c.Reason
		if len(c.Rules) > 0 {
			rule = c.Rules[0].Source
		}
		// A search may meet one rule in thousands of files, but each program is a cause to be seen.
		alike[rule]++
		if alike[rule] > maxAlike && c.Command == "" {
			hidden++
			continue
		}
		p.WriteString("\n" + p.verdict(c.Decision) + ": ")
		p.line(0, "%s: %s", c.Subject, c.Reason)
		if c.Command != "" {
			p.line(1, "in: %s", replay.Shorten(c.Command, 200))
		}
		for _, rule := range c.Rules {
			p.line(1, "%s  %s", cmp.Or(rule.Source, "built in"), rule.Text)
		}
	}
	if hidden > 0 {
		fmt.Fprintf(p, "\nand %d more, under the same rules\n", hidden)
	}
}
