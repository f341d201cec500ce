// Package affected finds the worlds that some changed files belong to, in a
// repository that may hold several.
package affected

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	worldSuffix  = ".world.yml"
	policySuffix = ".umw"
)

// Result is what some files bear on.
type Result struct {
	// Projects are sorted by world. One may lack a policy.
	Projects []project.Files
	// Others are the repository's other projects.
	Others []project.Files
	// Strays are the named policy files that no world reads, as they were named.
	Strays []string
}

// candidate is a world, with all that it was read from.
type candidate struct {
	project.Files
	root   string
	inputs map[string]bool
	// included holds the other world files among the inputs.
	included []string
	// broken says that it has errors, so that inputs may lack something.
	broken bool
}

// Find returns the projects that read one of the named files, or whose root holds
// one. Names start from the current folder; one that is missing must be known to git.
func Find(names []string, vars map[string]string) (Result, error) {
	repo, err := openRepository()
	if err != nil {
		return Result{}, err
	}
	worlds, err := repo.worlds()
	if err != nil {
		return Result{}, err
	}
	paths := make([]string, len(names))
	var missing []string
	folders := map[string]string{}
	for i, name := range names {
		paths[i] = resolve(repo.here, name, folders)
		if _, err := os.Lstat(paths[i]); err != nil {
			missing = append(missing, name)
		} else if strings.HasSuffix(name, worldSuffix) {
			worlds = append(worlds, paths[i])
		} else if !worldpath.Within(paths[i], repo.top) {
			// It lies in another repository, or in none.
			if files, _ := project.Find(project.Options{Dir: folderOf(paths[i])}); files.World != "" {
				worlds = append(worlds, files.World)
			}
		}
	}
	if name, ok := repo.unknown(missing); ok {
		return Result{}, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	slices.Sort(worlds)
	candidates := read(slices.Compact(worlds), vars)

	var result Result
	for _, c := range candidates {
		// What a broken world misses may be the very file that was deleted or renamed.
		if slices.ContainsFunc(paths, c.touchedBy) || (missing != nil && (c.broken || c.Policies == nil)) {
			result.Projects = append(result.Projects, c.Files)
		} else {
			result.Others = append(result.Others, c.Files)
		}
	}
	for i, path := range paths {
		reads := func(c *candidate) bool { return c.inputs[path] }
		if strings.HasSuffix(path, policySuffix) && !slices.Contains(missing, names[i]) && !slices.ContainsFunc(candidates, reads) {
			result.Strays = append(result.Strays, names[i])
		}
	}
	return result, nil
}

// read loads each world without a walk of its tree, and leaves out those that
// are only there to be included.
func read(worlds []string, vars map[string]string) []*candidate {
	var all []*candidate
	for _, path := range worlds {
		c := &candidate{Files: project.Files{World: path, Policies: policyOf(path)}, root: filepath.Dir(path), inputs: map[string]bool{path: true}}
		opts := project.Options{Dir: filepath.Dir(path), World: path, Policies: c.Policies, PolicyOptional: true}
		opts.Reading.NoWalk, opts.Reading.Vars = true, vars
		p, diags, err := project.Read(opts)
		c.broken = err != nil || diags.HasErrors()
		for _, policy := range c.Policies {
			c.inputs[policy] = true
		}
		if p != nil && p.World != nil {
			c.root = p.World.Root
			inputs := p.World.Inputs
			if p.Sheet != nil {
				inputs = slices.Concat(inputs, p.Sheet.Inputs)
			}
			for _, in := range inputs {
				c.inputs[filepath.Join(c.root, filepath.FromSlash(in.Path))] = true
			}
			for _, source := range p.World.Sources[1:] {
				c.included = append(c.included, filepath.Join(c.root, filepath.FromSlash(source.Name)))
			}
		}
		all = append(all, c)
	}
	return slices.DeleteFunc(slices.Clone(all), func(c *candidate) bool {
		// In a cycle every world is included, and one of them must still be checked.
		includes := func(other *candidate) bool {
			return slices.Contains(other.included, c.World) && !slices.Contains(c.included, other.World)
		}
		return !c.hasOwnPolicy() && slices.ContainsFunc(all, includes)
	})
}

// policyOf returns the policy that goes with a world: the one that any command
// run in its folder would find or, where there are several, x.umw for x.world.yml.
func policyOf(world string) []string {
	namesake := strings.TrimSuffix(world, worldSuffix) + policySuffix
	files, err := project.Find(project.Options{Dir: filepath.Dir(world), World: world})
	if _, missing := os.Stat(namesake); err != nil && missing == nil {
		return []string{namesake}
	}
	return files.Policies
}

// hasOwnPolicy reports whether a world is used by itself, even if others include it.
func (c *candidate) hasOwnPolicy() bool {
	return len(c.Policies) == 1 && (filepath.Base(c.World) == project.WorldName || c.Policies[0] == strings.TrimSuffix(c.World, worldSuffix)+policySuffix)
}

func (c *candidate) touchedBy(path string) bool {
	return c.inputs[path] || worldpath.Within(path, c.root) || worldpath.Within(c.World, path) ||
		(filepath.Base(path) == ".gitignore" && worldpath.Within(c.root, filepath.Dir(path)))
}

func folderOf(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return path
	}
	return filepath.Dir(path)
}

// resolve makes a name absolute, with the links in its folders resolved.
func resolve(here, name string, folders map[string]string) string {
	if !filepath.IsAbs(name) {
		name = filepath.Join(here, name)
	}
	dir, base := filepath.Split(filepath.Clean(name))
	if folders[dir] == "" {
		folders[dir] = dir
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			folders[dir] = resolved
		}
	}
	return filepath.Join(folders[dir], base)
}
