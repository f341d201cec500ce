package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
)

// options returns what the shared flags say.
func (a *app) options() (project.Options, error) {
	opts := project.Options{World: a.worldFile, Policies: a.policyFiles}
	opts.Reading.Progress = func(entries int, _ bool) { a.walked.Store(int64(entries)) }
	for _, v := range a.vars {
		name, value, ok := strings.Cut(v, "=")
		if !ok || name == "" {
			return opts, errors.New("--var takes NAME=VALUE, such as --var pkg=billing")
		}
		if opts.Reading.Vars == nil {
			opts.Reading.Vars = map[string]string{}
		}
		opts.Reading.Vars[name] = value
	}
	return opts, nil
}

// project loads and compiles the world and policy, under this machine's ceilings. It shows
// their errors and returns errFindings; warnings are for `umwelt check` to show.
func (a *app) project() (*project.Project, error) { return a.load(true) }

// projectAsWritten leaves the ceilings out, for what is committed or shared.
func (a *app) projectAsWritten() (*project.Project, error) { return a.load(false) }

func (a *app) load(ceilings bool) (*project.Project, error) {
	opts, err := a.options()
	if err != nil {
		return nil, err
	}
	opts.Ceilings = ceilings
	done := a.working("compiling")
	p, diags, err := project.Load(opts)
	done()
	return a.loaded(p, diags, err)
}

// loaded is the second half of [app.project], for a command that loads for itself.
func (a *app) loaded(p *project.Project, diags diag.List, err error) (*project.Project, error) {
	if err != nil {
		return nil, err
	}
	if diags.HasErrors() {
		a.render(a.stderr, p, diags)
		return nil, errFindings
	}
	return p, nil
}

// render shows diagnostics with paths from the current folder.
func (a *app) render(w io.Writer, p *project.Project, diags diag.List) {
	diag.Render(w, diags, diag.RenderOptions{Color: colour(w), Path: pathFromHere(p)})
}

// pathFromHere turns a source's name into its path from the current folder.
func pathFromHere(p *project.Project) func(name string) string {
	here, err := os.Getwd()
	if err == nil {
		here, err = filepath.EvalSymlinks(here)
	}
	if err != nil || p == nil || p.World == nil {
		return func(name string) string { return name }
	}
	return func(name string) string {
		// A ceiling has the same name everywhere.
		if filepath.IsAbs(name) {
			return name
		}
		if rel, err := filepath.Rel(here, filepath.Join(p.World.Root, filepath.FromSlash(name))); err == nil {
			return filepath.ToSlash(rel)
		}
		return name
	}
}

// addTableFlags is for commands that only decide.
func (a *app) addTableFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.tableFile, "table", "", "decide from this compiled `FILE`, in place of a world and a policy")
	cmd.Flags().StringVar(&a.rootDir, "root", "", "with --table, the world's root `DIR` (default: found by the world file's name)")
}

// checkTableFlags refuses flags that do not go together.
func (a *app) checkTableFlags() error {
	switch {
	case a.tableFile == "" && a.rootDir != "":
		return errors.New("--root goes with --table; a world file gives its own root")
	case a.tableFile != "" && (a.worldFile != "" || len(a.policyFiles) > 0 || len(a.vars) > 0):
		return errors.New("--table stands in place of --world, --policy and --var; give one or the others")
	}
	return nil
}

// table returns the table to decide from, and the world's root folder.
func (a *app) table() (*checker.Table, string, error) { return a.tableOf(a.project) }

// tableOf is [app.table] with a choice of how to load a project.
func (a *app) tableOf(load func() (*project.Project, error)) (*checker.Table, string, error) {
	if err := a.checkTableFlags(); err != nil {
		return nil, "", err
	}
	if a.tableFile == "" {
		p, err := load()
		if err != nil {
			return nil, "", err
		}
		return p.Table, p.World.Root, nil
	}
	table, root, err := project.OpenTable(a.tableFile, a.rootDir)
	if err != nil {
		return nil, "", fmt.Errorf("cannot use the table: %w", err)
	}
	return table, root, nil
}
