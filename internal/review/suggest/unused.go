package suggest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/wording"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
)

// Replay returns an answer for each call, by any table of the project's world.
type Replay func(table *checker.Table, calls []logged.Call) ([]*replay.Answer, error)

// Idle lists grants that can all be deleted together, with no change to any call's answer.
type Idle struct {
	// Calls counts those that were judged, and Unjudged the others.
	Calls    int `json:"calls"`
	Unjudged int `json:"unjudged"`
	// Confined counts the commands that ran in the sandbox, of whose own work the log shows only a part.
	Confined int         `json:"confined"`
	Grants   []IdleGrant `json:"unused"`
}

// IdleGrant is one declaration under one selector.
type IdleGrant struct {
	Source string `json:"source"`
	Rule   string `json:"rule"`
}

// A written grant is one declaration under one member of a selector list.
type written struct {
	declaration *cascade.Declaration
	selector    string
}

// Unused finds the grants in a project's own files that none of the calls needed. The
// answers are those of [replay.Each] for the calls, under that project.
func Unused(p *project.Project, calls []logged.Call, answers []*replay.Answer, again Replay) (*Idle, error) {
	idle := &Idle{Grants: []IdleGrant{}}
	s := &search{project: p, again: again, calls: calls, answers: answers}
	for _, answer := range answers {
		switch {
		case answer == nil:
		case answer.Unjudged != "":
			idle.Unjudged++
		case answer.Confined:
			idle.Calls, idle.Confined = idle.Calls+1, idle.Confined+1
		default:
			idle.Calls++
		}
	}
	if idle.Calls == 0 {
		return idle, nil
	}
	all := make([]int, len(calls))
	for i := range all {
		all[i] = i
	}
	if err := s.drop(suspects(p, answers), all); err != nil {
		return nil, err
	}
	slices.SortStableFunc(s.dropped, func(a, b written) int {
		x, y := a.declaration.Span, b.declaration.Span
		return cmp.Or(strings.Compare(x.Source.Name, y.Source.Name), x.Start-y.Start)
	})
	for _, g := range s.dropped {
		idle.Grants = append(idle.Grants, IdleGrant{g.declaration.Span.String(), g.selector + " { " + g.declaration.String() + "; }"})
	}
	return idle, nil
}

// suspects returns the grants that no decision names. It may be that one is needed all
// the same, as a grant of `visible` is for a change to the file.
func suspects(p *project.Project, answers []*replay.Answer) (grants []written) {
	named := map[replay.Grant]bool{}
	for _, answer := range answers {
		for i := 0; answer != nil && i < len(answer.Grants); i++ {
			named[answer.Grants[i]] = true
		}
	}
	seen := map[written]bool{}
	for _, r := range p.Program.Rules {
		d := r.Declaration
		isOwnGrant := r.Cause == checker.Rule && !r.Rule.Pack && d.Value.Level == checker.Allow && isIn("allow visible editable unconfined", d.Property.Name)
		// A variable or a secret is handed to a program without a call that names it.
		showsInCalls := !isIn("env secret resource", r.Shape.Type)
		onlyRestates := d.Property.Name == "visible" && len(r.Overrides) == 0 && !d.Important
		g := written{d, r.Selector.Text}
		if isOwnGrant && showsInCalls && !onlyRestates && !seen[g] && !named[replay.Grant{Source: d.Span.String(), Rule: r.Text()}] {
			seen[g], grants = true, append(grants, g)
		}
	}
	return grants
}

// A search deletes grants for as long as no answer changes.
type search struct {
	project *project.Project
	again   Replay
	calls   []logged.Call
	answers []*replay.Answer
	dropped []written
}

// drop deletes as many of some grants as it can. Only the calls with the given numbers can miss them.
func (s *search) drop(grants []written, among []int) error {
	if len(grants) == 0 {
		return nil
	}
	changed, err := s.changedWithout(slices.Concat(s.dropped, grants), among)
	switch {
	case err != nil:
		return err
	case len(changed) == 0:
		s.dropped = append(s.dropped, grants...)
		return nil
	case len(grants) == 1:
		return nil
	}
	// A call that misses none of these grants misses no part of them.
	half := len(grants) / 2
	if err := s.drop(grants[:half], changed); err != nil {
		return err
	}
	return s.drop(grants[half:], changed)
}

// changedWithout returns the numbers of the calls that get another answer, or run elsewhere, without some grants.
func (s *search) changedWithout(grants []written, among []int) (changed []int, err error) {
	sheet := *s.project.Sheet
	sheet.Rules = without(sheet.Rules, grants)
	less := &project.Project{World: s.project.World, Sheet: &sheet}
	if diags, err := less.Compile(); err != nil || diags.HasErrors() {
		return nil, errors.Join(errors.New("the policy does not compile without its unused grants"), err)
	}
	calls, answers := s.calls, s.answers
	// Where a call can taint its task or use up a cap, the others cannot be left out.
	if isStateless(s.project) && len(among) < len(calls) {
		calls, answers = make([]logged.Call, len(among)), make([]*replay.Answer, len(among))
		for n, i := range among {
			calls[n], answers[n] = s.calls[i], s.answers[i]
		}
	}
	now, err := s.again(less.Table, calls)
	if err != nil {
		return nil, err
	}
	for n, was := range answers {
		if was == nil || isSameAnswer(was, now[n]) {
			continue
		}
		if len(calls) < len(s.calls) {
			n = among[n]
		}
		changed = append(changed, n)
	}
	return changed, nil
}

// isSameAnswer also compares the causes, since a grant is needed by a call that asks about something else.
func isSameAnswer(a, b *replay.Answer) bool {
	return a.Decision.Verdict == b.Decision.Verdict && a.Confined == b.Confined && len(a.Causes) == len(b.Causes)
}

func isStateless(p *project.Project) bool {
	for _, r := range p.Program.Rules {
		if isIn("taints max-calls max-rate max-sum", r.Declaration.Property.Name) {
			return false
		}
	}
	return true
}

// without returns the rules less some grants. A rule that loses one is split by its declarations.
func without(rules []*cascade.Rule, grants []written) (kept []*cascade.Rule) {
	gone, touched := map[written]bool{}, map[*cascade.Declaration]bool{}
	for _, g := range grants {
		gone[g], touched[g.declaration] = true, true
	}
	for _, r := range rules {
		rest := *r
		rest.Declarations = nil
		for _, d := range r.Declarations {
			if !touched[d] {
				rest.Declarations = append(rest.Declarations, d)
				continue
			}
			part := *r
			part.Declarations = []*cascade.Declaration{d}
			part.Selectors = slices.DeleteFunc(slices.Clone(r.Selectors), func(s *cascade.Selector) bool { return gone[written{d, s.Text}] })
			kept = append(kept, &part)
		}
		kept = append(kept, &rest)
	}
	return kept
}

// WriteGrants writes a line for each grant.
func (i *Idle) WriteGrants(w io.Writer) error {
	var text strings.Builder
	for _, g := range i.Grants {
		text.WriteString(diag.Printable(g.Source+": "+g.Rule) + "\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// WriteSummary says what the list rests on.
func (i *Idle) WriteSummary(w io.Writer) {
	fmt.Fprintf(w, "%s could be deleted with no change for any of %s.", wording.Count(len(i.Grants), "grant"), wording.Count(i.Calls, "call"))
	if i.Unjudged > 0 {
		fmt.Fprintf(w, " %s could not be judged again.", wording.Count(i.Unjudged, "more call"))
	}
	fmt.Fprintln(w)
	if i.Confined > 0 && len(i.Grants) > 0 {
		fmt.Fprintln(w, "A command in the sandbox may use files and programs that its record does not show, so try the change before you rely on it.")
	}
}
