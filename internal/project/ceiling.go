package project

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// addCeilings lays this machine's ceilings over a project that has been read.
func (p *Project) addCeilings(opts Options) (diag.List, error) {
	ceilings := userconfig.Ceilings()
	if len(ceilings) == 0 {
		return nil, nil
	}
	top := p.World.Root
	// A repository chooses its world's root, but not where its world file lies.
	if !opts.Generated {
		folder, err := filepath.EvalSymlinks(filepath.Dir(p.Files.World))
		if err != nil {
			return nil, err
		}
		top = worldpath.Top(folder)
	}
	return p.Sheet.AddCeilings(ceilings, top), nil
}

// holdsCeilings refuses a ready-made table that lacks one of this machine's ceilings
// as it is now. Nothing can be added to a table, and no ceiling may go unenforced.
func holdsCeilings(table *checker.Table) error {
	inputs := table.Inputs()
	check := func(path string) error {
		_, sum, err := textfile.Read(path, path, cssparse.MaxSize)
		if err != nil || !slices.ContainsFunc(inputs, func(in checker.Input) bool { return filepath.IsAbs(in.Path) && in.SHA256 == sum }) {
			return fmt.Errorf("the table was not compiled with the ceiling %s as it is now; run `umwelt compile` on this machine, or leave out --table", path)
		}
		return nil
	}
	ceilings := userconfig.Ceilings()
	for _, in := range inputs {
		// Only a ceiling and its imports are named by an absolute path.
		if len(ceilings) > 0 && filepath.IsAbs(in.Path) {
			ceilings = append(ceilings, in.Path)
		}
	}
	for _, path := range ceilings {
		if err := check(path); err != nil {
			return err
		}
	}
	return nil
}
