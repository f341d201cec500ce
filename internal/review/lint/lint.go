// Package lint finds what is legal in a world and a policy but is probably a
// mistake. Call [Run], and add what it returns to a [Report].
//
// A warning is given only where it is certain: a search that runs out of budget
// gives none. Verdicts come from the checker, and precedence from the compiler.
package lint

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
)

// linter holds the state of one [Run].
type linter struct {
	*project.Project
	model *model
	diags diag.List
	// fixes counts the suggestions that were tried out, since each loads a sheet.
	fixes int
	// causes holds what is behind the findings that may share a cause.
	causes map[*diag.Diagnostic]cause
	// onlyDenies says, of each condition's place, that to match more there can only take away.
	onlyDenies map[diag.Span]bool

	// These are filled in on first use.
	blocks        map[*diag.Source]map[int]*cssparse.Rule
	programs      map[string]*program
	knownPrograms []string
}

// Run returns what loading found together with every lint and failed assertion,
// sorted, less the warnings that a comment silences. After errors it runs the
// lints that the missing parts cannot mislead.
func Run(p *project.Project, found diag.List) diag.List {
	if p == nil || p.World == nil {
		return found.Sorted()
	}
	l := &linter{
		Project: p, model: newModel(p.World), diags: slices.Clone(found), causes: map[*diag.Diagnostic]cause{},
		onlyDenies: map[diag.Span]bool{}, blocks: map[*diag.Source]map[int]*cssparse.Rule{}, programs: map[string]*program{},
	}
	l.templates()
	if !l.worldHasErrors() {
		l.skipped()
		l.tools()
		l.files()
		if p.Sheet != nil {
			l.selectors()
		}
	}
	if p.Program != nil {
		l.rules()
		l.interpreters()
		l.projectedTools()
		l.secretEntities()
		l.diags = append(l.diags, prove.Assertions(p)...)
	}
	l.settleRespellings(l.diags)
	kept := silence(l.diags, l.comments(), l.causes)
	kept = l.gather(kept.Sorted())
	return kept.Sorted()
}

func (l *linter) worldHasErrors() bool {
	return slices.ContainsFunc(l.diags, func(d *diag.Diagnostic) bool {
		return d.Severity == diag.Error && slices.Contains(l.World.Sources, d.Span.Source)
	})
}

// skipped reports what the walk left out. Such a warning has no line of its own,
// so it is put on the first discovery, where a comment can silence it.
func (l *linter) skipped() {
	l.diags = append(l.diags, l.World.Skipped()...)
	for i, d := range l.diags {
		if d.Severity == diag.Warning && d.Span.Source == nil && len(l.World.Discoveries) > 0 {
			placed := *d
			placed.Span = l.World.Discoveries[0].Span
			l.diags[i] = &placed
		}
	}
}

// secretEntities reports the `secret` entities that the broker would refuse.
func (l *linter) secretEntities() {
	for _, problem := range secret.Validate(l.Table) {
		var at diag.Span
		if e, listed := l.World.Entity("secret", problem.Entity); listed && e.Span.Source != nil {
			// The line is left blank, in case the value itself was written there.
			blank := &diag.Source{Name: e.Span.Source.Name, Text: strings.Repeat("\n", e.Span.Line())}
			at = blank.At(e.Span.Line(), 1, 0)
		}
		l.diags.Errorf(at, "secret#%s: %s", problem.Entity, problem.Message)
	}
}

// Stray checks the syntax of a policy file that no world reads, and says so.
func Stray(path, name string) (diag.List, error) {
	source, _, err := textfile.Read(path, name, cssparse.MaxSize)
	if err != nil {
		return nil, err
	}
	_, diags := cssparse.Parse(source)
	marks := policyMarks(source)
	at := source.At(1, 1, 0)
	if len(marks) > 0 {
		at = marks[0].span
	}
	diags.Warnf(unusedPolicy, at, "no world reads this policy, so only its syntax was checked").
		Helpf("@import it from a world's policy, or check it against a world with `umwelt check -w WORLD -p %s`", name)
	diags = silence(diags, marks, nil)
	return diags.Sorted(), nil
}
