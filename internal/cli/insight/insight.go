// Package insight joins the log to the reviews of a project, for both commands. An enforcer
// neither loads nor reviews one, so the console is handed [Source.Review].
package insight

import (
	"errors"
	"fmt"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/console"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/trust"
	"github.com/umwelt-policy/umwelt/internal/review/overview"
	"github.com/umwelt-policy/umwelt/world"
)

// Source finds the projects of one state folder.
type Source struct {
	State string
	// Own names the files of the project whose root is OwnRoot, as the command's flags
	// give them. Those of any other project are looked for at its root.
	Own     project.Options
	OwnRoot string
	// InForce is set if the own project is a service's, and returns the digest of its table.
	InForce func() string
}

// Review is a [console.Reviewer].
func (s Source) Review(root string, prompts []logged.Call) (review console.Review, err error) {
	p, notice, err := s.load(root)
	if err != nil {
		return review, err
	}
	review.Notice = notice
	summary, err := overview.Summarize(p)
	if err != nil {
		return review, err
	}
	review.Authority = authorityOf(summary)
	review.Prompts, review.Causes, err = s.causes(p, prompts)
	return review, err
}

// load returns the project that governs a root, and anything that a person should know of that.
func (s Source) load(root string) (_ *project.Project, notice string, _ error) {
	opts := project.Options{Dir: root}
	if root == s.OwnRoot {
		opts = s.Own
	}
	p, err := compile(opts)
	// A service asks for no trust, and reads its files only when it is told to.
	isServed := root == s.OwnRoot && s.InForce != nil
	switch {
	case isServed && err == nil && p.Table.Digest() != s.InForce():
		return p, "This is from the files as they are now. The service enforces another table; SIGHUP makes it read them again.", nil
	case isServed || !trust.Required() || (err != nil && !errors.Is(err, project.ErrNoWorld)):
		return p, "", err
	case err != nil:
		notice = "This repository has no policy, so these are the defaults. Run umwelt init there before you add a rule."
	case s.isTrusted(p, opts):
		return p, "", nil
	default:
		// What the policy says it gives is not what agents get.
		notice = "This repository's policy is not trusted, so agents get no more than these defaults. See what it adds with umwelt trust."
	}
	if opts, err = trust.Defaults(s.State, root); err == nil {
		p, err = compile(opts)
	}
	return p, notice, err
}

func (s Source) isTrusted(p *project.Project, opts project.Options) bool {
	files := project.Options{World: p.Files.World, Policies: p.Files.Policies, Reading: world.Options{Vars: opts.Reading.Vars}}
	return trust.Policy{Files: files, Table: p.Table, Root: p.World.Root}.Trusted(s.State)
}

func compile(opts project.Options) (*project.Project, error) {
	opts.Ceilings = true
	p, diags, err := project.Load(opts)
	if err != nil {
		return nil, err
	}
	if diags.HasErrors() {
		var text strings.Builder
		diag.Render(&text, diags, diag.RenderOptions{})
		first, _, _ := strings.Cut(text.String(), "\n")
		return nil, fmt.Errorf("the policy has errors, which `umwelt check` shows. The first is %s", first)
	}
	return p, nil
}

func authorityOf(summary overview.Summary) console.Authority {
	authority := console.Authority{Columns: summary.Columns, Legend: summary.Legend}
	for _, section := range summary.Sections {
		shown := console.Section{Title: section.Title}
		for _, row := range section.Rows {
			cells := make([]console.Cell, len(row.Cells))
			for i, text := range row.Cells {
				cells[i] = console.Cell{Text: text, Tone: overview.Tone(text)}
			}
			shown.Rows = append(shown.Rows, console.Row{Label: row.Label, Depth: row.Depth, Cells: cells})
		}
		authority.Sections = append(authority.Sections, shown)
	}
	return authority
}
