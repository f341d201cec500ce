package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/checkout"
	"github.com/umwelt-policy/umwelt/internal/review/overview"
	"github.com/umwelt-policy/umwelt/materialize"
	"github.com/umwelt-policy/umwelt/world"
)

func init() { register(newMaterializeCommand) }

func newMaterializeCommand(a *app) *cobra.Command {
	var output, level, format string
	var check, preCommit, untracked bool
	cmd := &cobra.Command{
		Use:   "materialize [WORLD] [--level LEVEL] [-o FILE [--check]]",
		Short: "Write down what the world holds today",
		Long: `Write down what the world holds today. The same tree gives the same bytes on
every machine.

Levels:
  summary  counts, and the boundaries of discoveries and projections
  outline  those boundaries, the clamps, and a line for each entity with what the
           policy lets the agent do; in a repository, only the files that git tracks
  full     also attributes and provenance; it can be given to -w as a world`,
		Example: `  umwelt materialize --level=summary
  umwelt materialize --level=outline -o world.outline.yml
  umwelt materialize --level=outline -o world.outline.yml --check
  umwelt materialize team.world.yml --format json -o snapshot.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if output == "-" {
				output = ""
			}
			opts := materialize.Options{Level: materialize.Level(level), Format: materialize.Format(format)}
			if !cmd.Flags().Changed("format") && strings.EqualFold(filepath.Ext(output), ".json") {
				opts.Format = materialize.JSON
			}
			switch err := opts.Check(); {
			case err != nil:
				return err
			case check && output == "":
				return errors.New("--check compares with a file; name it with -o FILE")
			case preCommit:
				return a.refreshSnapshots(args, output, check, untracked, opts)
			case len(args) > 1:
				return errors.New("name one world; for the worlds that some files belong to, add --pre-commit")
			case len(args) == 1 && a.worldFile != "":
				return errors.New("name the world once, as an argument or with -w")
			case len(args) == 1:
				a.worldFile = args[0]
			}
			shared, err := a.options()
			if err != nil {
				return err
			}
			p, err := a.forSnapshot(shared, untracked, &opts)
			if err != nil {
				return err
			}
			if output == "" {
				return materialize.Write(a.stdout, p.World, opts)
			}
			opts.Omit = idOfOutput(p.World, output)
			if check {
				return a.checkSnapshot(p.World, output, opts)
			}
			return a.storeSnapshot(p, output, opts)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&level, "level", string(materialize.Full), "how much to write: summary, outline or full")
	flags.StringVar(&format, "format", string(materialize.YAML), "yaml or json; -o FILE.json implies json")
	flags.StringVarP(&output, "output", "o", "", "write to this `FILE`")
	flags.BoolVar(&check, "check", false, "write nothing, and fail if the file named by -o is stale")
	flags.BoolVar(&untracked, "untracked", false, "in an outline, list the files on the disk, whether git tracks them or not")
	flags.BoolVar(&preCommit, "pre-commit", false, "take changed files as arguments, and refresh the -o file beside each world that they belong to")
	return cmd
}

// loadOutline loads a project with its policy, and says in opts which files to list.
func (a *app) loadOutline(from project.Options, untracked bool, opts *materialize.Options) (p *project.Project, diags diag.List, err error) {
	from.PolicyOptional = true
	var tracked *checkout.Tracked
	if !untracked {
		if tracked, err = checkout.Track(from); err != nil {
			return nil, nil, err
		}
	}
	if tracked == nil {
		if p, diags, err = project.Load(from); err == nil {
			diags = append(diags, p.World.Skipped()...)
		}
	} else if p, diags, err = tracked.Load(); err == nil {
		opts.Files, err = tracked.Files(p.World)
		if tracked.IsEmpty() {
			fmt.Fprintln(a.stderr, "git tracks no file here yet, so the outline lists none; `git add` them, or pass --untracked")
		}
	}
	opts.Annotate = overview.Annotate(p)
	return p, diags, err
}

// forSnapshot loads what a snapshot is made from, and shows what is wrong with it.
// Only an outline needs the policy.
func (a *app) forSnapshot(from project.Options, untracked bool, opts *materialize.Options) (p *project.Project, err error) {
	done := a.working("reading the world")
	var diags diag.List
	if opts.Level == materialize.Outline {
		p, diags, err = a.loadOutline(from, untracked, opts)
	} else {
		p, diags, err = project.ReadWorld(from)
	}
	done()
	if err != nil {
		return nil, err
	}
	for _, d := range diags {
		if d.ID == world.CheckoutName {
			d.Severity = diag.Error // a snapshot must be the same in every checkout
		}
	}
	a.render(a.stderr, p, diags)
	if diags.HasErrors() {
		return nil, errFindings
	}
	return p, nil
}

func (a *app) storeSnapshot(p *project.Project, path string, opts materialize.Options) error {
	if err := spareInputs(p, path); err != nil {
		return err
	}
	defer a.working("writing the snapshot")()
	return atomicfile.Stream(path, 0o644, func(out io.Writer) error { return materialize.Write(out, p.World, opts) })
}

// idOfOutput returns the id that a file has, or will have once it is written.
func idOfOutput(w *world.World, output string) string {
	path, err := filepath.Abs(output)
	if err != nil {
		return ""
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return ""
	}
	rel, err := filepath.Rel(w.Root, filepath.Join(dir, filepath.Base(path)))
	if err != nil {
		return ""
	}
	return "/" + filepath.ToSlash(rel)
}

func (a *app) checkSnapshot(w *world.World, path string, opts materialize.Options) error {
	const next = "run the same command without --check"
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintf(a.stderr, "%s is stale: it does not exist; %s\n", diag.Printable(path), next)
		return errFindings
	}
	difference, err := materialize.Stale(path, w, opts)
	if difference == nil {
		return err
	}
	fmt.Fprintf(a.stderr, "%s is stale from line %d; %s\n  stored: %s\n  now:    %s\n", diag.Printable(path), difference.Line, next,
		strings.TrimSpace(difference.Stored), strings.TrimSpace(difference.Fresh))
	return errFindings
}
