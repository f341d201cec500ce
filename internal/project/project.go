// Package project finds a world and its policy, and takes them to a table.
package project

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/world"
)

// Options say which files to load. The zero Options search upward from the
// current folder.
type Options struct {
	// Dir is where relative paths and the search start.
	Dir      string
	World    string
	Policies []string
	// Reading is passed on to [world.Load].
	Reading world.Options
	// PolicyOptional takes a missing policy for an empty one.
	PolicyOptional bool
	// Ceilings lays this machine's ceilings over the policy. Whatever decides calls sets
	// it, and nothing whose output is committed or reviewed does.
	Ceilings bool
	// Generated says that umwelt wrote the files for a repository, and keeps them elsewhere.
	Generated bool
	// Lifted is for observing: the world holds everything and the policy grants it, so that only the ceilings restrict.
	Lifted bool
}

// Project is a world and a policy at each stage. After errors, the stages that
// were not reached are nil.
type Project struct {
	Files   Files
	World   *world.World
	Sheet   *cascade.Sheet
	Program *compile.Program
	// Bytes is the table's file.
	Bytes []byte
	Table *checker.Table

	// worldDiags are the findings in the world alone.
	worldDiags diag.List
	isLifted   bool
}

// Read loads the world and the policy without compiling them. The error is for
// a file that is missing or unreadable; faults in the files are diagnostics.
func Read(opts Options) (*Project, diag.List, error) {
	files, err := Find(opts)
	if files.World != "" {
		// A mistyped -w matters more than the policy that was not beside it.
		if _, missing := os.Stat(files.World); missing != nil {
			return nil, nil, missing
		}
	}
	if err != nil && (!opts.PolicyOptional || !errors.Is(err, ErrNoPolicy)) {
		return nil, nil, err
	}
	p, diags, err := ReadFiles(files, opts.Reading)
	if err == nil && opts.Lifted && !diags.HasErrors() {
		err = p.openWorld()
	}
	if err != nil || !opts.Ceilings {
		return p, diags, err
	}
	more, err := p.addCeilings(opts)
	return p, append(diags, more...), err
}

// ReadFiles is [Read] for files that have been found.
func ReadFiles(files Files, opts world.Options) (*Project, diag.List, error) {
	w, diags, err := world.Load(files.World, opts)
	if err != nil {
		return nil, nil, err
	}
	validateDescriptions(w, &diags)
	return (&Project{Files: files, World: w, worldDiags: diags}).RereadPolicy()
}

// RereadPolicy is [Read] with the world as it was, which spares a walk of the tree.
func (p *Project) RereadPolicy() (*Project, diag.List, error) { return p.Appended("") }

// Appended is [Project.RereadPolicy] as it would be with more text at the end of the last policy file.
func (p *Project) Appended(text string) (*Project, diag.List, error) {
	sheet, more, err := cascade.LoadAppended(p.World, p.Files.Policies, text)
	return &Project{Files: p.Files, World: p.World, Sheet: sheet, worldDiags: p.worldDiags}, slices.Concat(p.worldDiags, more), err
}

// ReadWorld is [Read] for the world alone, with what its walk left out. A policy
// is read only for the vocabulary that the world may use, and its faults are dropped.
func ReadWorld(opts Options) (*Project, diag.List, error) {
	files, err := Find(opts)
	if files.World == "" {
		return nil, nil, err
	}
	p, diags, err := ReadFiles(files, opts.Reading)
	if err != nil {
		return nil, nil, err
	}
	diags = slices.DeleteFunc(diags, func(d *diag.Diagnostic) bool {
		return d.Span.Source != nil && slices.ContainsFunc(p.Sheet.Inputs, func(in world.Input) bool { return in.Path == d.Span.Source.Name })
	})
	return p, append(diags, p.World.Skipped()...), nil
}

// Load is [Read], and then compiles unless there were errors.
func Load(opts Options) (*Project, diag.List, error) {
	p, diags, err := Read(opts)
	if err != nil || diags.HasErrors() {
		return p, diags, err
	}
	more, err := p.Compile()
	return p, append(diags, more...), err
}

// Compile takes a project that was read without errors to its table.
func (p *Project) Compile() (diag.List, error) {
	settle := compile.Compile
	if p.isLifted {
		settle = compile.Lift
	}
	program, diags := settle(p.World, p.Sheet)
	if program == nil {
		return diags, nil
	}
	bytes := program.Table()
	table, err := checker.Load(bytes)
	if err != nil {
		return diags, fmt.Errorf("the compiled table (%d bytes) does not load: %w", len(bytes), err)
	}
	p.Program, p.Bytes, p.Table = program, bytes, table
	return diags, nil
}
