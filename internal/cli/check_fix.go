package cli

import (
	"fmt"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/reformat"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
)

// maxFixRounds bounds `check --fix`. One fix can bring out another finding, since
// most warnings wait until there are no errors.
const maxFixRounds = 8

// ceilingErrors returns the errors for which a ceiling would deny every call in a project
// that is sound itself. Nothing else in the findings depends on this machine.
func ceilingErrors(p *project.Project, opts project.Options) diag.List {
	if p.Table == nil || len(userconfig.Ceilings()) == 0 {
		return nil
	}
	opts.Ceilings = true
	_, diags, _ := project.Load(opts) // the same files have just been read
	var errs diag.List
	for _, d := range diags {
		if d.Severity == diag.Error {
			// --fix changes only the repository's own files.
			d.Fixes = nil
			errs = append(errs, d)
		}
	}
	return errs
}

// lintProject loads a project and returns its findings. With fix, it first
// applies the certain fixes, and returns what is left.
func (a *app) lintProject(opts project.Options, fix bool) (*project.Project, diag.List, error) {
	for round := 0; ; round++ {
		p, diags, err := project.Load(opts)
		if err != nil {
			return nil, nil, err
		}
		diags = lint.Run(p, diags)
		edits, fixed := lint.CertainEdits(diags)
		if !fix || len(fixed) == 0 || round == maxFixRounds {
			return p, append(diags, ceilingErrors(p, opts)...), nil
		}
		for source, list := range edits {
			if err := reformat.Edit(filepath.Join(p.World.Root, filepath.FromSlash(source.Name)), source, list); err != nil {
				return nil, nil, err
			}
		}
		for _, d := range fixed {
			fmt.Fprintln(a.stderr, diag.Printable(fmt.Sprintf("%s:%d: fixed: %s", pathFromHere(p)(d.Span.Source.Name), d.Span.Line(), d.Message)))
		}
	}
}
