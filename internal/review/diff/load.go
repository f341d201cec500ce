package diff

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/checkout"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Options say what to compare. With a world, a policy or a variable named, that
// one project is compared, and otherwise every world.
type Options struct {
	project.Options
	// Staged puts git's index in the place of the working tree.
	Staged bool
	Hooks  HookReader
}

func (o Options) namesProject() bool { return o.World != "" || len(o.Policies)+len(o.Reading.Vars) > 0 }

// Invalid holds the errors in one side's files.
type Invalid struct {
	// Side names the revision or the folder.
	Side  string
	Diags diag.List
}

// tree is all the files of one side.
type tree struct {
	name string
	// base is the folder that corresponds to the other tree's. A lone world file has none.
	base string
	// names are the worlds, policies and harness settings, from base.
	names []string
	// copied is set if base stands in for a checkout.
	copied *checkout.Copy
	// empty is a folder with an empty project.
	empty string
}

// rel returns a file's path from the base, and whether it lies there.
func (t *tree) rel(file string) (string, bool) {
	rel, inside := worldpath.Rel(t.base, file)
	if !inside || t.base == "" {
		return file, false
	}
	return filepath.ToSlash(rel), true
}

func (t *tree) path(name string) string { return filepath.Join(t.base, filepath.FromSlash(name)) }

// version is one project in a tree. A world or a policy that it lacks is an empty one.
type version struct {
	*tree
	opts  project.Options
	files project.Files
	// missing holds the positions of the named policies that it lacks.
	missing []int

	// These are set by load.
	project *project.Project
	errors  diag.List
}

// find settles a project's files. In a copy, a search stops at its top.
func (t *tree) find(opts project.Options) (*version, error) {
	files, err := project.Find(opts)
	if err != nil && !errors.Is(err, project.ErrNoWorld) && !errors.Is(err, project.ErrNoPolicy) {
		return nil, err
	}
	absent := func(file string, named bool) bool {
		_, inside := t.rel(file)
		_, err := os.Lstat(file)
		isBeyond := !named && t.copied != nil && !inside
		return file == "" || errors.Is(err, fs.ErrNotExist) || isBeyond
	}
	v := &version{tree: t, opts: opts}
	if !absent(files.World, opts.World != "") {
		v.files.World = files.World
	}
	for i, policy := range files.Policies {
		if !absent(policy, len(opts.Policies) > 0) {
			v.files.Policies = append(v.files.Policies, policy)
		} else if len(opts.Policies) > 0 {
			v.missing = append(v.missing, i)
		}
	}
	return v, nil
}

func (v *version) load() error {
	opts, load := v.opts, project.Load
	opts.World, opts.Policies = v.files.World, v.files.Policies
	if v.copied != nil {
		load = v.copied.Load
	}
	if opts.World == "" {
		// Without a world nothing exists, whatever a policy says.
		opts, load = project.Options{World: filepath.Join(v.empty, project.WorldName)}, project.Load
	}
	if len(opts.Policies) == 0 {
		opts.Policies = []string{filepath.Join(v.empty, project.PolicyName)}
	}
	p, diags, err := load(opts)
	v.project, v.errors = p, slices.DeleteFunc(diags, func(d *diag.Diagnostic) bool { return d.Severity != diag.Error })
	return err
}

// inputs returns the absolute paths of the user's files that were read.
func (v *version) inputs() []string {
	return slices.DeleteFunc(checkout.Inputs(v.project), func(file string) bool { return filepath.Dir(file) == v.empty })
}

// inScratch runs a comparison with a temporary folder, and an empty project in that.
func inScratch(run func(scratch, empty string) (*Report, error)) (r *Report, err error) {
	err = checkout.InScratch(func(scratch string) error {
		empty := filepath.Join(scratch, "empty")
		err := errors.Join(os.Mkdir(empty, 0o700), os.WriteFile(filepath.Join(empty, project.WorldName), []byte("root: .\n"), 0o600),
			os.WriteFile(filepath.Join(empty, project.PolicyName), nil, 0o600))
		if err == nil {
			r, err = run(scratch, empty)
		}
		return err
	})
	return r, err
}

// Folders compares the projects in two folders. The options' relative paths
// start from each. Two files are read as worlds, under the same policy.
func Folders(fromPath, toPath string, opts Options) (*Report, error) {
	return inScratch(func(_, empty string) (*Report, error) {
		var trees [2]*tree
		var nearest [2]project.Options
		for i, name := range []string{fromPath, toPath} {
			place, err := realPath(name)
			if err != nil {
				return nil, err
			}
			trees[i], nearest[i] = &tree{name: name, empty: empty}, opts.Options
			if info, err := os.Stat(place); err != nil || !info.IsDir() {
				nearest[i].World = place
				continue
			}
			trees[i].base, nearest[i].Dir = place, place
			if trees[i].names, err = opts.namesIn(place); err != nil {
				return nil, err
			}
		}
		first, err := findPair(trees, nearest)
		isShared := err == nil && first[0].files.World != "" && first[0].files.World == first[1].files.World
		if isShared && opts.World == "" && trees[0].base != trees[1].base {
			return nil, fmt.Errorf("%s and %s have no world of their own, and both lie in %s; give two folders that each hold one", fromPath, toPath, filepath.Dir(first[0].files.World))
		}
		return (&survey{trees: trees, opts: opts}).run(nearest)
	})
}

// counts reports whether a file is a world, a policy or a harness's settings.
func (o Options) counts(name string) bool {
	_, _, isSettings := o.Hooks.split(name)
	return isSettings || strings.HasSuffix(name, policySuffix) || strings.HasSuffix(name, worldSuffix)
}

func (o Options) namesIn(dir string) ([]string, error) {
	var names []string
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("in %s: %w", dir, err)
		case e.IsDir() && (e.Name() == ".git" || e.Name() == "node_modules"):
			return fs.SkipDir
		case !e.IsDir() && o.counts(name):
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

func realPath(name string) (string, error) {
	abs, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}
