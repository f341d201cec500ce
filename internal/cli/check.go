package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/wording"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/affected"
	"github.com/umwelt-policy/umwelt/internal/project/git"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
)

func init() { register(newCheckCommand) }

func newCheckCommand(a *app) *cobra.Command {
	var strict, fix, preCommit bool
	var format string
	cmd := &cobra.Command{
		Use:   "check [FILES...] [--strict] [--fix] [--format FORMAT]",
		Short: "Report every error and warning in the world and the policy",
		Long: `Report every error and warning in the world and the policy, and prove each
@assert. Given files or folders, check every world that they belong to, once.

A comment on or above a line silences a warning there by its id:
  /* umwelt-ignore: lifted-denial */    in a policy
  # umwelt-ignore: empty-discovery      in a world`,
		Example: `  umwelt check
  umwelt check --strict --format github
  umwelt check .                      every world in or above this folder
  umwelt check -w ci.world.yml -p base.umw -p ci.umw`,
		RunE: func(_ *cobra.Command, names []string) error {
			var report lint.Report
			write, known := map[string]func(io.Writer) error{
				"text": nil, "github": report.WriteGitHub, "sarif": report.WriteSARIF, "json": report.WriteJSON,
			}[format]
			if !known {
				return fmt.Errorf("there is no format %q; choose text, github, sarif or json", format)
			}
			checked, err := a.check(&report, names, checkOptions{preCommit, fix, format == "github" || format == "sarif"})
			if err != nil {
				return err
			}
			errs, warnings := report.Count()
			if write == nil {
				report.WriteText(a.stderr, colour(a.stderr))
				a.summarize(checked, errs, warnings, strict)
				if n := report.Fixable(); n > 0 && !fix {
					fmt.Fprintf(a.stderr, "`umwelt check --fix` fixes %d\n", n)
				}
			} else if err := write(a.stdout); err != nil {
				return err
			}
			if errs > 0 || (strict && warnings > 0) {
				return errFindings
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&strict, "strict", false, "fail on warnings too")
	flags.BoolVar(&fix, "fix", false, "apply the fixes that are certain, and report what is left")
	flags.StringVar(&format, "format", "text", "text, github, sarif or json; all but text go to standard output")
	flags.BoolVar(&preCommit, "pre-commit", false, "add the files that the commit deletes, which pre-commit does not pass")
	return cmd
}

type checkOptions struct {
	preCommit, fix bool
	// forGitHub gives each finding a place, with its path from the top of the repository.
	forGitHub bool
}

// check fills a report, and returns the paths of the worlds and policies checked.
func (a *app) check(report *lint.Report, names []string, how checkOptions) ([]string, error) {
	preCommit, shown := how.preCommit, func(name string) string { return name }
	if how.forGitHub {
		// Outside a repository there is no prefix.
		prefix, _ := git.Output(".", "rev-parse", "--show-prefix")
		shown = func(name string) string { return path.Join(prefix, name) }
	}
	opts, err := a.options()
	if err != nil {
		return nil, err
	}
	defer a.working("checking")()
	projects := []project.Options{opts}
	// With -w or -p, the names only say that something has changed.
	if (len(names) > 0 || preCommit) && opts.World == "" && opts.Policies == nil {
		found, err := findAffected(names, preCommit, opts)
		if err != nil {
			return nil, err
		}
		if len(found.Projects)+len(found.Others)+len(found.Strays) == 0 {
			return nil, project.ErrNoWorld
		}
		projects = nil
		for _, files := range found.Projects {
			opts.Dir, opts.World, opts.Policies, opts.PolicyOptional = filepath.Dir(files.World), files.World, files.Policies, filepath.Base(files.World) != project.WorldName
			projects = append(projects, opts)
		}
		for _, name := range found.Strays {
			diags, err := lint.Stray(name, filepath.ToSlash(name))
			if err != nil {
				return nil, err
			}
			report.Add(diags, func(name string) string { return shown(shortPath(absolute(name))) })
		}
	} else if i := slices.IndexFunc(names, isWorldOrPolicy); i >= 0 && !preCommit {
		return nil, errors.New("name " + names[i] + " with -w or -p too, or leave out those flags")
	}
	var checked []string
	for _, opts := range projects {
		p, diags, err := a.lintProject(opts, how.fix)
		if err != nil {
			if len(projects) > 1 {
				err = fmt.Errorf("%s: %w", opts.World, err)
			}
			return nil, err
		}
		// With -p, this may be another policy than the one that the hooks go by.
		if dir, err := filepath.EvalSymlinks(filepath.Dir(p.Files.World)); err == nil && p.Table != nil && a.policyFiles == nil {
			diags = append(diags, wiring.CheckOwnRules(p, dir)...)
		}
		if how.forGitHub {
			diags = lint.Placed(diags, p.World.Sources[0])
		}
		fromHere := pathFromHere(p)
		report.Add(diags, func(name string) string { return shown(fromHere(name)) })
		for _, file := range append([]string{p.Files.World}, p.Files.Policies...) {
			checked = append(checked, shortPath(file))
		}
	}
	return checked, nil
}

func absolute(name string) string {
	if abs, err := filepath.Abs(name); err == nil {
		return abs
	}
	return name
}

func isWorldOrPolicy(name string) bool {
	return strings.HasSuffix(name, ".umw") || strings.HasSuffix(name, ".world.yml")
}

func findAffected(names []string, preCommit bool, opts project.Options) (affected.Result, error) {
	if preCommit {
		deleted, err := affected.Deleted()
		if err != nil {
			return affected.Result{}, err
		}
		names = slices.Concat(names, deleted)
	}
	return affected.Find(names, opts.Reading.Vars)
}

// shortPath returns an absolute path as it is reached from the current folder.
func shortPath(path string) string {
	here, _ := os.Getwd()
	here, _ = filepath.EvalSymlinks(here)
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(dir, filepath.Base(path))
	}
	if rel, err := filepath.Rel(here, path); err == nil {
		path = rel
	}
	return filepath.ToSlash(path)
}

func (a *app) summarize(checked []string, errs, warnings int, strict bool) {
	const mostNamed = 4
	switch {
	case errs > 0 && warnings > 0:
		fmt.Fprintln(a.stderr, wording.Count(errs, "error")+",", wording.Count(warnings, "warning"))
	case errs > 0:
		fmt.Fprintln(a.stderr, wording.Count(errs, "error"))
	case warnings > 0 && strict:
		fmt.Fprintln(a.stderr, wording.Count(warnings, "warning")+", and --strict allows none")
	case warnings > 0:
		fmt.Fprintln(a.stderr, wording.Count(warnings, "warning"))
	case len(checked) == 0:
		fmt.Fprintln(a.stdout, "ok: these files belong to no world")
	case len(checked) > mostNamed:
		fmt.Fprintf(a.stdout, "ok: %s and %d more\n", diag.Printable(strings.Join(checked[:2], ", ")), len(checked)-2)
	default:
		fmt.Fprintln(a.stdout, "ok:", diag.Printable(strings.Join(checked, ", ")))
	}
}
