package diff

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/checkout"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Revision compares a git revision with the working tree, or with the index.
func Revision(rev string, opts Options) (*Report, error) {
	nearest, start, err := anchored(opts.Options)
	if err != nil {
		return nil, err
	}
	repo, err := checkout.Open(start)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s from git: %w\nwithout git, compare two folders with --from DIR --to DIR", rev, err)
	}
	// A policy that is found outside the repository is the same on both sides.
	if found, _ := project.Find(nearest); len(found.Policies) > 0 && !worldpath.Within(found.Policies[0], repo.Top) {
		nearest.Policies = found.Policies
	}
	before, err := repo.Revision(rev)
	if err != nil {
		return nil, err
	}
	after, afterName, err := latest(repo, opts.Staged)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s from git: %w", afterName, err)
	}
	return inScratch(func(scratch, empty string) (*Report, error) {
		s := &survey{opts: opts, repo: repo, unseen: changedSubmodules(repo, before, after)}
		named := append([]string{nearest.World}, nearest.Policies...)
		wanted := func(name string) bool {
			return opts.counts(name) || slices.Contains(named, filepath.Join(repo.Top, filepath.FromSlash(name)))
		}
		var places [2]project.Options
		for i, entries := range [][]checkout.Entry{before, after} {
			t := &tree{name: either(i == 0, rev, afterName), base: repo.Top, empty: empty}
			s.trees[i], places[i] = t, nearest
			// A whole working tree is read where it is.
			if i == 0 || opts.Staged || slices.ContainsFunc(entries, func(e checkout.Entry) bool { return e.Sparse }) {
				if t.copied, err = repo.Copy(entries, filepath.Join(scratch, fmt.Sprint(i)), wanted); err != nil {
					return nil, fmt.Errorf("cannot read %s from git: %w", t.name, err)
				}
				t.base, places[i] = t.copied.Top, t.copied.MovedOptions(nearest)
			}
			t.list(entries, opts)
		}
		return s.run(places)
	})
}

// anchored makes the options' paths absolute, and returns a folder in the
// repository that counts, which is the world's.
func anchored(opts project.Options) (_ project.Options, start string, err error) {
	if opts.Dir, err = realPath(opts.Dir); err != nil {
		return opts, "", err
	}
	// A file may be gone, so only its folder's links are resolved.
	absolute := func(file string) string {
		if !filepath.IsAbs(file) {
			file = filepath.Join(opts.Dir, file)
		}
		if dir, err := filepath.EvalSymlinks(filepath.Dir(file)); err == nil {
			return filepath.Join(dir, filepath.Base(file))
		}
		return file
	}
	opts.Policies = slices.Clone(opts.Policies)
	for i, policy := range opts.Policies {
		opts.Policies[i] = absolute(policy)
	}
	if opts.World != "" {
		opts.World = absolute(opts.World)
	}
	found, _ := project.Find(opts)
	if _, missing := os.Lstat(found.World); missing == nil {
		return opts, filepath.Dir(found.World), nil
	}
	return opts, opts.Dir, nil
}

// latest lists the later side, and names it.
func latest(repo *checkout.Repository, staged bool) (entries []checkout.Entry, name string, err error) {
	if entries, err = repo.Index(); err != nil {
		return nil, "the index", err
	}
	if staged {
		entries, err = repo.WithSubmodules(entries)
		return entries, "the index", err
	}
	entries, err = repo.Working(entries)
	return entries, "the working tree", err
}

// list notes the files that count. Those of a submodule are another repository's.
func (t *tree) list(entries []checkout.Entry, opts Options) {
	for _, e := range entries {
		if e.In != "" || e.Kind == checkout.Submodule || !opts.counts(e.Name) {
			continue
		}
		if _, missing := os.Lstat(t.path(e.Name)); missing == nil {
			t.names = append(t.names, e.Name)
		}
	}
}

// changedSubmodules says which submodules moved to another commit and cannot be read.
func changedSubmodules(repo *checkout.Repository, before, after []checkout.Entry) []string {
	commits := map[string]string{}
	for _, e := range before {
		if e.Kind == checkout.Submodule {
			commits[e.Name] = e.Object
		}
	}
	var unseen []string
	for _, e := range after {
		if e.Kind == checkout.Submodule && commits[e.Name] != e.Object && !repo.HasSubmodule(e.Name) {
			unseen = append(unseen, "the submodule "+e.Name+" changed and is not checked out, so its .gitignore files, skills and roles were not compared")
		}
	}
	return unseen
}
