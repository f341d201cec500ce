// Package explain lays out how the reference evaluator answers one question.
// Call [Parse], then [Explain]. For a whole call, such as a command, there is [Call].
package explain

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Report is a whole explanation.
type Report struct {
	Entity string `json:"entity"`
	// Decision is given where the question is about one access.
	Decision string `json:"decision,omitempty"`
	// Entities has the context's entities, the question's own, and where a link leads.
	Entities []Existence `json:"entities"`
	// Context has the workings for the context's entities.
	Context  []Step   `json:"context,omitempty"`
	Accesses []Access `json:"accesses"`
	// Values has the entity's other properties that some rule sets.
	Values []Step `json:"values,omitempty"`
}

// Access is the decision on one kind of access.
type Access struct {
	Access   string `json:"access"`
	Steps    []Step `json:"steps"`
	Decision string `json:"decision"`
	Reason   string `json:"reason"`
	Source   string `json:"source,omitempty"`
}

// Step is how one property came out for one entity.
type Step struct {
	Entity string `json:"entity"`
	// Included marks a step that an included world's classes make come out otherwise.
	Included bool   `json:"included,omitempty"`
	Property string `json:"property"`
	Value    string `json:"value"`
	Rules    []Rule `json:"rules"`
}

// Rule is one matching declaration.
type Rule struct {
	// Kind is "rule", "clamp", "guard" or "ceiling".
	Kind   string `json:"kind"`
	Source string `json:"source,omitempty"`
	Text   string `json:"text"`
	Layer  string `json:"layer,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Match is "certain", "might" or "as-denial".
	Match string `json:"match"`
	// Against sets a grant against each stricter rule.
	Against      []Contest `json:"against,omitempty"`
	OverriddenBy *Contest  `json:"overridden_by,omitempty"`
}

// Contest is how a rule stands to another.
type Contest struct {
	Source string `json:"source"`
	Text   string `json:"text"`
	// Relation is "tie", "exception", "layer", "handle" or "importance".
	Relation string `json:"relation"`
	Why      string `json:"why"`
}

type explainer struct {
	project   *project.Project
	reference *cascade.Reference
	judge     *toolcall.Judge
	inner     query.Subfolders
	report    *Report
}

// Explain answers a question. Unless it names an access, a file is explained
// for reading and writing, and for deleting if that comes out otherwise. The
// judge is that of the project's table on this machine.
func Explain(p *project.Project, judge *toolcall.Judge, inner query.Subfolders, q *query.Query) (*Report, error) {
	asked := *q
	entityType, _, _ := strings.Cut(q.Entity, "#")
	asked.Access = cmp.Or(q.Access, checker.AccessTo(entityType).String())
	req, err := asked.Request()
	if err != nil {
		return nil, err
	}
	req.Own = judge.Ownership(req)
	x := explainer{project: p, judge: judge, inner: inner, reference: &cascade.Reference{Sheet: p.Sheet, Withheld: compile.Withheld(p.World)}, report: &Report{Entity: name(req.Type, req.ID), Accesses: []Access{}}}
	x.reference.GuardPatterns, x.reference.GuardIDs = compile.Guards(p.World, p.Sheet)
	accesses := []checker.Access{req.Access}
	if req.Type == "file" && q.Access == "" {
		accesses = []checker.Access{checker.Read, checker.Write, checker.Delete}
	}
	for _, access := range accesses {
		one := *req
		one.Access = access
		if err := x.access(&one); err != nil {
			return nil, err
		}
	}
	r := x.report
	if n := len(r.Accesses); n == 3 && reflect.DeepEqual(r.Accesses[1].Steps, r.Accesses[2].Steps) && r.Accesses[1].Decision == r.Accesses[2].Decision {
		r.Accesses = r.Accesses[:2]
	} else if n == 1 {
		r.Decision = r.Accesses[0].Decision
	}
	return r, x.values(req)
}

func name(entityType, id string) string { return entityType + "#" + id }

// readings returns the request, and one for the file that its links lead to.
func (x *explainer) readings(req *checker.Request) []*checker.Request {
	if path, onDisk := x.judge.Path(req.ID); onDisk && req.Type == "file" {
		if id, inside := x.judge.ID(path); inside && id != req.ID {
			through := *req
			through.ID = id
			return []*checker.Request{req, &through}
		}
	}
	return []*checker.Request{req}
}

func (x *explainer) access(req *checker.Request) error {
	// A mode or a principal is not accessed; it only exists and is available.
	accessed := req.Type == "file" || x.project.Sheet.Property("allow").On(req.Type)
	out := Access{Access: req.Access.String(), Steps: []Step{}}
	var deciding *cascade.Judgement
	for _, reading := range x.readings(req) {
		explanation, err := x.reference.Explain(reading)
		if err != nil {
			return err
		}
		if deciding == nil || explanation.Verdict < deciding.Verdict {
			deciding = explanation.Deciding
		}
		for _, j := range explanation.Judgements {
			own := j.Entity == checker.Ref{Type: req.Type, ID: req.ID}
			x.exists(j, !j.Context && !own)
			if !j.Context {
				out.Steps = steps(out.Steps, j)
			} else if !own {
				x.report.Context = steps(x.report.Context, j)
			}
		}
	}
	if !accessed {
		return nil
	}
	out.Decision, out.Reason = deciding.Verdict.String(), reason(deciding, req)
	if deciding.By != nil {
		out.Source = deciding.By.Declaration.Span.String()
	}
	// An enforcer also looks at the disk and at the policies in subfolders, which can only lower the answer.
	switch enforced := x.inner.NarrowAccess(*req, x.judge.Check(req)); {
	case enforced.Verdict < deciding.Verdict:
		out.Decision, out.Reason, out.Source = enforced.Verdict.String(), enforced.Reason, enforced.Source
	case enforced.Verdict > deciding.Verdict:
		return fmt.Errorf("the table says %s and the reference evaluator says %s; this is a fault in umwelt, so please report it", enforced.Verdict, deciding.Verdict)
	}
	x.report.Accesses = append(x.report.Accesses, out)
	return nil
}

func reason(j *cascade.Judgement, req *checker.Request) string {
	why := checker.StockReason(j.Cause, j.Verdict)
	if j.By != nil && j.By.Ceiling != 0 && j.Cause == checker.Clamp {
		why = checker.CeilingReason(j.Verdict)
	}
	if j.By != nil && j.By.Rule.Reason != "" && j.Cause != checker.Unenforced {
		why = j.By.Rule.Reason
	}
	if j.Entity != (checker.Ref{Type: req.Type, ID: req.ID}) {
		why = name(j.Entity.Type, j.Entity.ID) + ": " + why
	}
	return why
}

// steps appends a judgement's outcomes, less those that say nothing new.
func steps(all []Step, j *cascade.Judgement) []Step {
	for _, o := range j.Outcomes {
		// A permission that nothing restricts is worth a line only if it is the one asked for.
		if len(o.Matches) == 0 && (o.Property.Name == "available" || (o.Property.Name == "visible" && slices.ContainsFunc(j.Outcomes, isEditable))) {
			continue
		}
		step := newStep(j.Entity, o)
		if !slices.ContainsFunc(all, func(s Step) bool { s.Included = false; return reflect.DeepEqual(s, step) }) {
			step.Included = j.View > 0
			all = append(all, step)
		}
	}
	return all
}

func isEditable(o *cascade.Outcome) bool { return o.Property.Name == "editable" }

func newStep(entity checker.Ref, o *cascade.Outcome) Step {
	step := Step{Entity: name(entity.Type, entity.ID), Property: o.Property.Name, Rules: []Rule{}}
	var standing []string
	for _, m := range o.Matches {
		rule := Rule{
			Kind:   map[checker.Cause]string{checker.Rule: "rule", checker.Clamp: "clamp", checker.Guard: "guard"}[m.Cause],
			Match:  [...]string{cascade.Might: "might", cascade.AsDenial: "as-denial", cascade.Certain: "certain"}[m.Certainty],
			Source: m.Declaration.Span.String(), Text: ruleText(m), Layer: m.Rule.Layer.Name, Reason: m.Rule.Reason,
		}
		if m.Rule.Ceiling != 0 {
			rule.Kind = "ceiling"
		}
		for _, c := range m.Contests {
			rule.Against = append(rule.Against, *contest(&c))
		}
		if rule.OverriddenBy = contest(m.OverriddenBy); rule.OverriddenBy == nil {
			standing = append(standing, m.Declaration.Value.Text)
		}
		rule.Against = slices.Compact(rule.Against)
		step.Rules = append(step.Rules, rule)
	}
	// A pattern with braces can match by several of its alternatives, and is still one rule.
	step.Rules = slices.CompactFunc(step.Rules, func(a, b Rule) bool { return reflect.DeepEqual(a, b) })
	step.Value = strings.Join(slices.Compact(standing), ", ")
	if o.Property.Kind == cascade.Permission {
		step.Value = o.Property.Word(o.Verdict)
	}
	return step
}

func ruleText(m *cascade.Match) string {
	return cmp.Or(m.Text(), "editable: ask")
}

func contest(c *cascade.Contest) *Contest {
	if c == nil {
		return nil
	}
	return &Contest{Source: c.Other.Declaration.Span.String(), Text: ruleText(c.Other), Relation: c.Relation.String(), Why: c.Why}
}

// values adds the properties that no access has shown.
func (x *explainer) values(req *checker.Request) error {
	r := x.report
	for _, p := range x.project.Sheet.Properties {
		shown := slices.ContainsFunc(r.Accesses, func(a Access) bool {
			return slices.ContainsFunc(a.Steps, func(s Step) bool { return s.Property == p.Name })
		})
		if shown || !p.On(req.Type) || slices.Contains([]string{"reason", "deny", "editable", "visible"}, p.Name) {
			continue
		}
		resolved, err := x.reference.Resolve(req, p)
		if err != nil {
			return err
		}
		var step Step
		for _, o := range resolved.Outcomes {
			for _, rule := range newStep(checker.Ref{}, o).Rules {
				if o.Property == p && !slices.ContainsFunc(step.Rules, func(r Rule) bool { return r.Source == rule.Source && r.Text == rule.Text }) {
					step.Rules = append(step.Rules, rule)
				}
			}
		}
		if len(step.Rules) > 0 && resolved.Value != nil {
			step.Entity, step.Property, step.Value = r.Entity, p.Name, resolved.Value.Text
			r.Values = append(r.Values, step)
		}
	}
	return nil
}
