package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/prompt"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/internal/project/trust"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// openSource finds the table that the options name.
func openSource(opts Options) (*tablecache.Source, error) {
	if opts.Table != nil {
		return tablecache.Fixed(opts.Table, opts.Root), nil
	}
	if opts.TableFile != "" {
		table, root, err := project.OpenTable(opts.TableFile, opts.Root)
		return tablecache.Fixed(table, root), err
	}
	if len(opts.Folders) > 0 {
		files, err := findProject(opts.Project, opts.Folders)
		if err != nil {
			return nil, fmt.Errorf("there is no policy to decide by, so every call is denied until a person repairs this: %w", err)
		}
		opts.Project.World, opts.Project.Policies = files.World, files.Policies
	}
	opts.Project.Ceilings, opts.Project.Generated = true, trust.AreDefaults(opts.State, opts.Project.World)
	return tablecache.Open(opts.Project, opts.State)
}

// findProject returns the first project that is found from any of the folders.
func findProject(opts Project, folders []string) (project.Files, error) {
	var first error
	for _, opts.Dir = range folders {
		files, err := project.Find(opts)
		for _, path := range slices.Concat([]string{files.World}, files.Policies) {
			if err == nil {
				_, err = os.Stat(path)
			}
		}
		if err == nil {
			return files, nil
		}
		// Only a missing world sends the search on. One that is there but cannot be
		// used must not give way to another, which might grant more.
		_, missing := os.Lstat(files.World)
		noWorldHere := errors.Is(err, project.ErrNoWorld) || (opts.World != "" && missing != nil)
		if !noWorldHere {
			return files, err
		}
		first = cmp.Or(first, err)
	}
	return project.Files{}, first
}

// adopt puts a project's first table in force.
func (g *Gate) adopt(source *tablecache.Source) error {
	root := source.Root()
	if !g.Observes() {
		g.setOrigin(root)
	}
	if g.opts.RootFor != nil {
		root = g.opts.RootFor(root)
	}
	if err := g.inward.Load(source.Table(), root); err != nil {
		return err
	}
	g.source = source
	g.noteSecrets()
	// The files changed between two processes, as they do between two hooks.
	if former := source.Replaced(); former != "" && !g.Observes() {
		return g.inward.LogReload(context.Background(), former)
	}
	return nil
}

// update runs a step that may compile the table again, and hands the broker any
// new one. After a failure nothing is decided until [Gate.Recheck] succeeds.
func (g *Gate) update(step func(*tablecache.Source) (changed bool, err error)) (changed bool, err error) {
	g.tables.Lock()
	defer g.tables.Unlock()
	if g.failure != nil {
		return false, g.failure
	}
	changed, g.failure = step(g.source)
	if changed && g.failure == nil && g.onTrust && !isTrusted(g.source, g.opts.State) {
		g.failure = errChanged
	}
	if changed && g.failure == nil {
		g.failure = g.reload()
	}
	return changed, g.failure
}

// reload hands the broker the source's table.
func (g *Gate) reload() error {
	g.noteSecrets()
	return g.inward.Reload(g.source.Table())
}

func (g *Gate) noteSecrets() {
	if len(g.source.Table().Entities("secret")) > 0 {
		g.hadSecrets.Store(true)
	}
}

// Recheck takes in what has changed in the world and the policy since the gate
// was opened. An enforcer that lasts calls it before each call.
func (g *Gate) Recheck() error {
	g.inners.Clear()
	if g.Observes() {
		_ = g.observed.Recheck() // the log tells of it with each call
		return g.reopen()
	}
	// Trust is given and taken back outside the project's files.
	if g.Err() != nil || g.Untrusted() || needsTrust(g.opts) {
		return g.reopen()
	}
	_, err := g.update((*tablecache.Source).Recheck)
	return err
}

// reopen starts again from the files, which a person may have repaired.
func (g *Gate) reopen() error {
	g.tables.Lock()
	defer g.tables.Unlock()
	chosen, err := g.choose()
	source := chosen.source
	if err == nil {
		g.take(chosen)
	}
	switch {
	case err != nil:
		g.failure = err
	case g.source == nil:
		g.failure = g.adopt(source)
	case source.Root() != g.source.Root():
		g.failure = tablecache.ErrRootMoved
	case g.failure == nil && source.Table().Digest() == g.source.Table().Digest():
		g.source = source
	default:
		g.source = source
		g.failure = g.reload()
	}
	return g.failure
}

// Err says why every call would be refused, or is nil if there is a table.
func (g *Gate) Err() error {
	g.tables.Lock()
	defer g.tables.Unlock()
	return g.failure
}

// refresh makes the table current for the files that a call was found to touch.
func (g *Gate) refresh(result *toolcall.Result) (changed bool, err error) {
	return g.update(func(s *tablecache.Source) (bool, error) { return s.Refresh(foldersOf(result)) })
}

// foldersOf returns the ids of the folders in which a call touches files.
func foldersOf(result *toolcall.Result) []string {
	var folders []string
	for i := range result.Accesses {
		access := &result.Accesses[i]
		id := access.Request.ID
		if access.Request.Type != "file" || !strings.HasPrefix(id, "/") {
			continue
		}
		// An incidental access may be to a folder itself, as a listing is.
		if !access.Incidental {
			id = path.Dir(id)
		}
		folders = append(folders, id)
	}
	return folders
}

// JudgeFor returns a judge that is current for the files in the folder with an id.
func (g *Gate) JudgeFor(folder string) (*toolcall.Judge, error) {
	if _, err := g.update(func(s *tablecache.Source) (bool, error) { return s.Enter(folder) }); err != nil {
		return nil, err
	}
	return g.inward.Judge(), nil
}

// Judge returns the judge of the table in force, or nil if there has never been
// one. It is for what does not depend on a file; see [Gate.JudgeFor].
func (g *Gate) Judge() *toolcall.Judge { return g.inward.Judge() }

// Source returns the files and variables that the table is compiled from, and
// their root. There are none for a table that came ready-made.
func (g *Gate) Source() (files Project, root string) {
	g.tables.Lock()
	defer g.tables.Unlock()
	if own := g.untrusted.Load(); own != nil {
		return own.source.Project(), own.dir
	}
	return g.source.Project(), g.source.Root()
}

// Offers returns what the policy's grants name, as advice for a refused agent.
func (g *Gate) Offers() []prompt.Offer {
	g.tables.Lock()
	defer g.tables.Unlock()
	return g.source.Offers()
}

// Compiling says whether this process is now compiling a table, and whether it is waiting for another to.
func Compiling() (compiles, waits bool) { return tablecache.Busy() }
