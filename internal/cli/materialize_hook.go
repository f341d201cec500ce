package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/materialize"
)

// refreshSnapshots serves `materialize --pre-commit`. It brings up to date the
// stored snapshot of each world that the named files belong to, and fails if one was stale.
func (a *app) refreshSnapshots(names []string, output string, checkOnly, untracked bool, opts materialize.Options) error {
	if output == "" || !filepath.IsLocal(output) {
		return errors.New("--pre-commit needs -o FILE, as a path from each world's folder")
	}
	shared, err := a.options()
	if err != nil {
		return err
	}
	stored := func(files project.Files) string { return filepath.Join(filepath.Dir(files.World), output) }
	projects := []project.Files{{World: a.worldFile, Policies: a.policyFiles}}
	if a.worldFile == "" {
		found, err := findAffected(names, true, shared)
		if err != nil {
			return err
		}
		all := slices.Concat(found.Projects, found.Others)
		// Where a folder has several worlds, the snapshot is that of the one found by default.
		lacks := func(files project.Files) bool {
			_, missing := os.Stat(stored(files))
			usual, _ := project.Find(project.Options{Dir: filepath.Dir(files.World)})
			return missing != nil || usual.World != files.World
		}
		if !slices.ContainsFunc(all, func(files project.Files) bool { return !lacks(files) }) {
			return fmt.Errorf("no world has a %s beside it; in a world's folder, run `umwelt materialize --level=%s -o %[1]s`, and commit that", output, opts.Level)
		}
		projects = slices.DeleteFunc(found.Projects, lacks)
	}
	var result error
	for _, files := range projects {
		shared.World, shared.Policies = files.World, files.Policies
		if err := a.refreshSnapshot(shared, shortPath(stored(files)), checkOnly, untracked, opts); errors.Is(err, errFindings) {
			result = err
		} else if err != nil {
			return err
		}
	}
	return result
}

func (a *app) refreshSnapshot(from project.Options, path string, checkOnly, untracked bool, opts materialize.Options) error {
	p, err := a.forSnapshot(from, untracked, &opts)
	if err != nil {
		return err
	}
	opts.Omit = idOfOutput(p.World, path)
	if checkOnly {
		return a.checkSnapshot(p.World, path, opts)
	}
	if difference, err := materialize.Stale(path, p.World, opts); difference == nil && err == nil {
		return nil
	}
	if err := a.storeSnapshot(p, path, opts); err != nil {
		return err
	}
	fmt.Fprintf(a.stderr, "%s was stale and has been rewritten; review it and `git add` it\n", diag.Printable(path))
	return errFindings
}
