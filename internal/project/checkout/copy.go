package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/world"
)

// IsTreeFile reports whether a world reads a file because of its name, wherever it lies.
func IsTreeFile(name string) bool {
	return path.Base(name) == ".gitignore" || world.IsRoleFile(path.Base(name))
}

// MayBeInput reports whether a load is likely to read a file.
func MayBeInput(name string) bool {
	return IsTreeFile(name) || strings.HasSuffix(name, ".umw") || strings.HasSuffix(name, ".world.yml")
}

// Copy is a folder that stands in for the checkout. It has a listing's folders
// and links, and those of its files that were needed.
type Copy struct {
	// Top stands for the repository's top.
	Top string
	// Borrowed names the files that git ignores and that a load took from the
	// checkout, such as a policy that a package manager installed.
	Borrowed []string

	repo *Repository
	// left holds the files that are not yet there.
	left       []Entry
	surrounded bool
}

// Copy makes a copy of a listing beneath a scratch folder, which must be free of
// links. It starts with the usual inputs, and the files for which also holds.
func (r *Repository) Copy(entries []Entry, scratch string, also func(name string) bool) (*Copy, error) {
	// The whole path is kept, so that a path which leaves the repository can be followed.
	c := &Copy{Top: filepath.Join(scratch, r.Top[len(filepath.VolumeName(r.Top)):]), repo: r}
	if err := os.MkdirAll(c.Top, 0o700); err != nil {
		return nil, err
	}
	if err := c.makeFolders(entries); err != nil {
		return nil, err
	}
	wanted := func(name string) bool { return MayBeInput(name) || also(name) }
	if _, err := c.fetch(func(e Entry) bool { return e.Kind == Link || wanted(e.Name) }); err != nil {
		return nil, err
	}
	// An input may be a link to a file of any name.
	behind := map[string]bool{}
	for _, e := range entries {
		if wanted(e.Name) {
			end, _ := worldpath.Resolve(c.path(e.Name), true, false)
			behind[end.Path] = true
		}
	}
	if _, err := c.fetch(func(e Entry) bool { return behind[c.path(e.Name)] }); err != nil {
		return nil, err
	}
	return c, c.borrowIgnores()
}

func (c *Copy) path(name string) string { return filepath.Join(c.Top, filepath.FromSlash(name)) }

// move returns the place beneath one folder that stands for a place beneath another. Any other stays.
func move(file, from, to string) string {
	if rel, inside := worldpath.Rel(from, file); inside {
		return filepath.Join(to, rel)
	}
	return file
}

// writing gives access to the copy. An os.Root keeps a malformed tree from writing elsewhere.
func (c *Copy) writing(do func(*os.Root) error) error {
	root, err := os.OpenRoot(c.Top)
	if err != nil {
		return err
	}
	defer root.Close()
	return do(root)
}

func (c *Copy) makeFolders(entries []Entry) error {
	return c.writing(func(root *os.Root) error {
		made := map[string]bool{}
		for _, e := range entries {
			folder := e.Name
			if e.Kind != Submodule {
				folder, c.left = path.Dir(e.Name), append(c.left, e)
			}
			if made[folder] {
				continue
			}
			made[folder] = true
			if err := root.MkdirAll(folder, 0o700); err != nil {
				return err
			}
		}
		return nil
	})
}

// fetch brings in more files, and reports whether there were any.
func (c *Copy) fetch(wanted func(Entry) bool) (bool, error) {
	var stored, onDisk []Entry
	c.left = slices.DeleteFunc(c.left, func(e Entry) bool {
		switch {
		case !wanted(e):
			return false
		case e.Object == "":
			onDisk = append(onDisk, e)
		default:
			stored = append(stored, e)
		}
		return true
	})
	return len(stored)+len(onDisk) > 0, c.writing(func(root *os.Root) error {
		for _, e := range onDisk {
			if err := c.takeFromDisk(root, e.Name); err != nil {
				return err
			}
		}
		return c.repo.Read(stored, func(e Entry, data []byte) error { return c.write(root, e, data) })
	})
}

// takeFromDisk copies a file or a link of the checkout, if it is there.
func (c *Copy) takeFromDisk(root *os.Root, name string) error {
	if target, err := os.Readlink(c.repo.path(name)); err == nil {
		return c.write(root, Entry{Name: name, Kind: Link}, []byte(target))
	}
	info, err := os.Lstat(c.repo.path(name))
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !info.Mode().IsRegular()) {
		return nil
	}
	return c.copyFile(root, name)
}

func (c *Copy) copyFile(root *os.Root, name string) error {
	data, err := os.ReadFile(c.repo.path(name))
	if err != nil {
		return err
	}
	return errors.Join(root.MkdirAll(path.Dir(name), 0o700), root.WriteFile(name, data, 0o600))
}

func (c *Copy) write(root *os.Root, e Entry, data []byte) error {
	if e.Kind != Link {
		return root.WriteFile(e.Name, data, 0o600)
	}
	// A link into the checkout must lead into the copy, and one out of it stay out.
	target := filepath.FromSlash(string(data))
	if filepath.IsAbs(target) {
		target = move(target, c.repo.Top, c.Top)
	} else if !filepath.IsLocal(filepath.Join(filepath.Dir(e.Name), target)) {
		target = filepath.Join(c.repo.Top, filepath.Dir(e.Name), target)
	}
	// Where links cannot be made, git too writes them as files.
	if root.Symlink(target, e.Name) != nil {
		return root.WriteFile(e.Name, data, 0o600)
	}
	return nil
}

// borrowIgnores copies the .gitignore files with which tools such as pytest hide
// their own folders. No revision holds them, so they are no change.
func (c *Copy) borrowIgnores() error {
	ignored, err := c.repo.others("--ignored", "--directory")
	if err != nil {
		return err
	}
	return c.writing(func(root *os.Root) error {
		for _, name := range ignored {
			if strings.HasSuffix(name, "/") {
				name += ".gitignore"
			}
			if _, absent := root.Lstat(name); errors.Is(absent, fs.ErrNotExist) && path.Base(name) == ".gitignore" {
				// Without it, the folder's files only look new.
				_ = c.takeFromDisk(root, name)
			}
		}
		return nil
	})
}

// Load is [project.Load] for options whose paths lie in the copy. It brings in
// the files that turn out to be needed.
func (c *Copy) Load(opts project.Options) (*project.Project, diag.List, error) {
	opts.Reading.Copy, opts.Reading.Original = c.Top, c.repo.Top
	for first := true; ; first = false {
		p, diags, err := project.Load(opts)
		if err != nil || !diags.HasErrors() {
			return p, diags, err
		}
		more, err := c.fetch(func(e Entry) bool { return mentions(diags, path.Base(e.Name)) })
		if err == nil && first {
			more, err = true, c.borrow(opts)
		}
		if err != nil || !more {
			return p, diags, err
		}
	}
}

// mentions reports whether an error may be about a missing file of some name.
func mentions(diags diag.List, base string) bool {
	return slices.ContainsFunc(diags, func(d *diag.Diagnostic) bool { return d.Severity == diag.Error && strings.Contains(d.Message, base) })
}

// borrow brings in what the checkout's own project reads: from the listing if
// that has it, and otherwise from the disk if git ignores it or it lies outside.
func (c *Copy) borrow(opts project.Options) error {
	c.surround()
	own := moveOptions(opts, c.Top, c.repo.Top)
	own.Reading = world.Options{NoWalk: true, Vars: opts.Reading.Vars}
	var names []string
	// A checkout whose project cannot be read has nothing to lend.
	p, _, _ := project.Read(own)
	for _, file := range Inputs(p) {
		if rel, inside := worldpath.Rel(c.repo.Top, file); inside {
			names = append(names, filepath.ToSlash(rel))
		}
	}
	if _, err := c.fetch(func(e Entry) bool { return slices.Contains(names, e.Name) }); err != nil {
		return err
	}
	return c.writing(func(root *os.Root) error {
		for _, name := range names {
			if _, absent := root.Lstat(name); absent == nil || IsTreeFile(name) || !c.repo.Ignores(name) {
				continue
			}
			if err := c.copyFile(root, name); err != nil {
				return err
			}
			c.Borrowed = append(c.Borrowed, name)
		}
		return nil
	})
}

// Inputs returns the absolute paths of the files that a project was read from,
// even if it has errors. The project may be nil.
func Inputs(p *project.Project) []string {
	if p == nil || p.Sheet == nil {
		return nil
	}
	var files []string
	for _, in := range slices.Concat(p.World.Inputs, p.Sheet.Inputs) {
		files = append(files, filepath.Join(p.World.Root, filepath.FromSlash(in.Path)))
	}
	return files
}

// surround links what lies around the checkout to the same places around the
// copy, for a policy that imports a file from outside its repository.
func (c *Copy) surround() {
	for actual, mirror := c.repo.Top, c.Top; !c.surrounded && actual != filepath.Dir(actual); actual, mirror = filepath.Dir(actual), filepath.Dir(mirror) {
		// What cannot be listed or linked shows as a missing import.
		entries, _ := os.ReadDir(filepath.Dir(actual))
		for _, e := range entries {
			_ = os.Symlink(filepath.Join(filepath.Dir(actual), e.Name()), filepath.Join(filepath.Dir(mirror), e.Name()))
		}
	}
	c.surrounded = true
}

// InScratch calls run with a temporary folder that is free of links, and then removes it.
func InScratch(run func(scratch string) error) error {
	made, err := os.MkdirTemp("", "umwelt-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(made)
	scratch, err := filepath.EvalSymlinks(made)
	if err != nil {
		return err
	}
	return run(scratch)
}

// MovedOptions returns options whose absolute paths lie in the copy.
func (c *Copy) MovedOptions(opts project.Options) project.Options {
	return moveOptions(opts, c.repo.Top, c.Top)
}

func moveOptions(opts project.Options, from, to string) project.Options {
	opts.Dir, opts.World, opts.Policies = move(opts.Dir, from, to), move(opts.World, from, to), slices.Clone(opts.Policies)
	for i, policy := range opts.Policies {
		opts.Policies[i] = move(policy, from, to)
	}
	return opts
}
