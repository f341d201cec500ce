package diff

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Invalid says that one side has errors in its files, so nothing was compared.
type Invalid struct {
	// Side names the revision or the folder.
	Side  string
	Diags diag.List
}

func (e *Invalid) Error() string {
	return "the world or the policy in " + e.Side + " has errors, so nothing was compared"
}

// Report returns a report that says so.
func (e *Invalid) Report() *Report {
	r := newReport()
	r.Incomplete = []string{e.Error()}
	return r
}

// version is one side's files. A world or a policy that it lacks is an empty one.
type version struct {
	name string
	// base is the folder that corresponds to the other version's.
	base  string
	opts  project.Options
	files project.Files
	// missing holds the positions of the named policies that it lacks.
	missing []int
}

// find settles the files. A search does not count what it finds outside fence, if that is set.
func (v *version) find(fence string) error {
	files, err := project.Find(v.opts)
	if err != nil && !errors.Is(err, project.ErrNoWorld) && !errors.Is(err, project.ErrNoPolicy) {
		return err
	}
	absent := func(file string, named bool) bool {
		_, inside := worldpath.Rel(fence, file)
		_, err := os.Lstat(file)
		return file == "" || errors.Is(err, fs.ErrNotExist) || !named && fence != "" && !inside
	}
	v.files, v.missing = project.Files{}, nil
	if !absent(files.World, v.opts.World != "") {
		v.files.World = files.World
	}
	for i, policy := range files.Policies {
		if !absent(policy, len(v.opts.Policies) > 0) {
			v.files.Policies = append(v.files.Policies, policy)
		} else if len(v.opts.Policies) > 0 {
			v.missing = append(v.missing, i)
		}
	}
	return nil
}

func (v *version) load(scratch string) (*project.Project, error) {
	opts := v.opts
	opts.World, opts.Policies = v.files.World, v.files.Policies
	if opts.World == "" {
		opts = project.Options{World: filepath.Join(scratch, "empty", project.WorldName)}
	}
	if len(opts.Policies) == 0 {
		opts.Policies = []string{filepath.Join(scratch, "empty", project.PolicyName)}
	}
	p, diags, err := project.Load(opts)
	if err == nil && diags.HasErrors() {
		return nil, &Invalid{v.name, slices.DeleteFunc(diags, func(d *diag.Diagnostic) bool { return d.Severity != diag.Error })}
	}
	return p, err
}

// start loads in the background, and returns a function that waits for the result.
func (v *version) start(scratch string) func() (*project.Project, error) {
	loaded := sync.OnceValues(func() (*project.Project, error) { return v.load(scratch) })
	go loaded() //nolint:errcheck // the caller gets the error from the same function
	return loaded
}

// inScratch runs a comparison with a temporary folder that holds an empty project.
func inScratch(run func(scratch string) (*Report, error)) (*Report, error) {
	made, err := os.MkdirTemp("", "umwelt-diff-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(made)
	scratch, err := filepath.EvalSymlinks(made)
	if err != nil {
		return nil, err
	}
	empty := filepath.Join(scratch, "empty")
	if err := errors.Join(os.Mkdir(empty, 0o700), os.WriteFile(filepath.Join(empty, project.WorldName), []byte("root: .\n"), 0o600),
		os.WriteFile(filepath.Join(empty, project.PolicyName), nil, 0o600)); err != nil {
		return nil, err
	}
	return run(scratch)
}

// bothLack refuses a name that is on neither side, which is likely a slip.
func bothLack(from, to *version, named project.Options) error {
	if from.files.World == "" && to.files.World == "" {
		if named.World == "" {
			return fmt.Errorf("neither %s nor %s has a %s; run `umwelt init`, or name a world with -w FILE", from.name, to.name, project.WorldName)
		}
		return fmt.Errorf("neither %s nor %s has the world %s", from.name, to.name, named.World)
	}
	for i, policy := range named.Policies {
		if slices.Contains(from.missing, i) && slices.Contains(to.missing, i) {
			return fmt.Errorf("neither %s nor %s has the policy %s", from.name, to.name, policy)
		}
	}
	return nil
}

func compareVersions(from, to *version, before, after *project.Project) (*Report, error) {
	r, err := Compare(before, after)
	if err != nil || from.files.World == "" || to.files.World == "" || from.base == "" {
		return r, err
	}
	old, _ := filepath.Rel(from.base, before.World.Root)
	now, _ := filepath.Rel(to.base, after.World.Root)
	if old == now || before.World.Root == after.World.Root {
		return r, nil
	}
	ch := &Change{Verb: changed, Cause: "the world's root", Note: "it was " + filepath.ToSlash(old) + " and is " + filepath.ToSlash(now) + ", so each id names another file"}
	ch.Example = &query.Query{Entity: "file#/" + after.World.Inputs[0].Path, Property: "visible"}
	space, err := prove.NewSpace(before, after)
	if err != nil {
		return nil, err
	}
	answers := space.Ask(*ch.Example).Answers
	ch.Before, ch.After = said(answers[0]), said(answers[1])
	r.add(true, ch)
	return r, nil
}

// Folders compares the projects in two folders. The options' relative paths
// start from each. Two files are read as worlds, under the same policy.
func Folders(fromPath, toPath string, opts project.Options) (*Report, error) {
	var versions [2]*version
	for i, name := range []string{fromPath, toPath} {
		place, err := realPath(name)
		if err != nil {
			return nil, err
		}
		v := &version{name: name, base: place, opts: opts}
		if info, err := os.Stat(place); err == nil && info.IsDir() {
			v.opts.Dir = place
		} else {
			v.opts.World, v.base = place, ""
		}
		if err := v.find(""); err != nil {
			return nil, err
		}
		versions[i] = v
	}
	from, to := versions[0], versions[1]
	if from.files.World != "" && from.files.World == to.files.World && opts.World == "" && from.base != to.base {
		return nil, fmt.Errorf("%s and %s have no world of their own, and both lie in %s; give two folders that each hold one", fromPath, toPath, filepath.Dir(to.files.World))
	}
	if err := bothLack(from, to, opts); err != nil {
		return nil, err
	}
	return inScratch(func(scratch string) (*Report, error) {
		loaded := to.start(scratch)
		before, earlier := from.load(scratch)
		after, err := loaded()
		if err = cmp.Or(err, earlier); err != nil {
			return nil, err
		}
		return compareVersions(from, to, before, after)
	})
}

func realPath(name string) (string, error) {
	abs, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}
