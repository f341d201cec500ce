package diff

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/git"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Revision compares a git revision with the working tree.
func Revision(rev string, opts project.Options) (*Report, error) {
	here, err := realPath(opts.Dir)
	if err != nil {
		return nil, err
	}
	// A file may be gone, so only its folder's links are resolved.
	absolute := func(file string) string {
		if !filepath.IsAbs(file) {
			file = filepath.Join(here, file)
		}
		if dir, err := filepath.EvalSymlinks(filepath.Dir(file)); err == nil {
			return filepath.Join(dir, filepath.Base(file))
		}
		return file
	}
	to := &version{name: "the working tree", opts: opts}
	to.opts.Dir, to.opts.Policies = here, nil
	for _, policy := range opts.Policies {
		to.opts.Policies = append(to.opts.Policies, absolute(policy))
	}
	if opts.World != "" {
		to.opts.World = absolute(opts.World)
	}
	if err := to.find(""); err != nil {
		return nil, err
	}
	// The repository that counts is the world's.
	start := here
	if to.files.World != "" {
		start = filepath.Dir(to.files.World)
	}
	top, err := git.Output(start, "rev-parse", "--show-toplevel")
	if err == nil {
		to.base, err = realPath(top)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s from git: %w\nwithout git, compare two folders with --from DIR --to DIR", rev, err)
	}
	return inScratch(func(scratch string) (*Report, error) {
		loaded := to.start(scratch)
		from, before, earlier := loadRevision(rev, to, loaded, scratch)
		after, err := loaded()
		if err = cmp.Or(earlier, err); err == nil {
			err = bothLack(from, to, opts)
		}
		if err != nil {
			return nil, err
		}
		return compareVersions(from, to, before, after)
	})
}

// loadRevision extracts the files with the usual names, and only if that is not
// enough those that the working tree reads, and at last all of them.
func loadRevision(rev string, to *version, loaded func() (*project.Project, error), scratch string) (from *version, before *project.Project, err error) {
	tree, err := treeOf(to.base, rev)
	if err != nil {
		return nil, nil, err
	}
	known := map[string]bool{}
	want := func(file string) {
		if rel, inside := worldpath.Rel(to.base, file); inside {
			known[filepath.ToSlash(rel)] = true
		}
	}
	for _, file := range append([]string{to.opts.World}, to.opts.Policies...) {
		want(file)
	}
	for _, attempt := range []string{"usual", "known", "all"} {
		x := &extraction{original: to.base, wanted: func(name string) bool { return attempt == "all" || known[name] || mayBeInput(name) }}
		x.copy = filepath.Join(scratch, attempt, to.base[len(filepath.VolumeName(to.base)):])
		if attempt != "usual" {
			x.borrowed = slices.Sorted(maps.Keys(known))
		}
		if from, err = extract(x, rev, tree, to); err != nil {
			return nil, nil, fmt.Errorf("cannot read %s from git: %w", rev, err)
		}
		if attempt != "usual" {
			x.surround()
		}
		if before, err = from.load(scratch); err == nil && !x.dangling(from, attempt) {
			return from, before, x.check(rev, before, scratch)
		}
		if after, _ := loaded(); after != nil {
			for _, input := range after.Program.Inputs() {
				want(filepath.Join(after.World.Root, input.Path))
			}
		}
	}
	return nil, nil, err
}

func extract(x *extraction, rev, tree string, to *version) (*version, error) {
	moved := func(file string) string {
		if rel, inside := worldpath.Rel(x.original, file); inside {
			return filepath.Join(x.copy, rel)
		}
		return file
	}
	if err := os.MkdirAll(x.copy, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(x.copy)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if tree != "" {
		if err := x.run(root, "", tree); err != nil {
			return nil, err
		}
	}
	if err := x.borrow(root, x.borrowed); err != nil {
		return nil, err
	}
	from := &version{name: rev, base: x.copy, opts: to.opts}
	from.opts.Dir, from.opts.World, from.opts.Policies = moved(to.opts.Dir), moved(to.opts.World), nil
	from.opts.Reading.Copy, from.opts.Reading.Original = x.copy, x.original
	policies := to.opts.Policies
	// A policy that was found outside the repository is the same on both sides.
	if len(policies) == 0 && len(to.files.Policies) > 0 && moved(to.files.Policies[0]) == to.files.Policies[0] {
		policies = to.files.Policies
	}
	for _, policy := range policies {
		from.opts.Policies = append(from.opts.Policies, moved(policy))
	}
	return from, from.find(x.copy)
}

// dangling reports whether a link that may declare roles or rules leads to a
// file that this attempt left out.
func (x *extraction) dangling(from *version, attempt string) bool {
	if attempt == "all" || from.files.World == "" {
		return false
	}
	return slices.ContainsFunc(x.links, func(name string) bool {
		_, err := os.Stat(filepath.Join(x.copy, name))
		return mayBeInput(name) && err != nil
	})
}

// check refuses a revision that was read in part from the checkout, which would hide a change.
func (x *extraction) check(rev string, before *project.Project, scratch string) error {
	for _, input := range before.Program.Inputs() {
		file := filepath.Join(before.World.Root, input.Path)
		_, temporary := worldpath.Rel(scratch, file)
		if _, inside := worldpath.Rel(x.original, file); inside && !temporary {
			return fmt.Errorf("in %s, the world or the policy reaches %s from outside the repository, so its old text cannot be used; name it by a relative path, or compare two folders with --from and --to", rev, file)
		}
	}
	return nil
}
