package gate

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/internal/project/trust"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Where a person has put every repository under umwelt, the table in force is that of
// the defaults until they trust the repository's own. Nothing that its world says
// of tools, programs, mounts or secrets is then believed. It only narrows, as the
// policy of a subfolder does.

// errChanged says that a trusted policy changed while a call was being judged.
var errChanged = errors.New("the policy has changed since it was trusted; try again, and have a person run `umwelt trust`")

// needsTrust says whether the project that the options name counts only once it is trusted.
func needsTrust(opts Options) bool {
	isReadyMade := opts.Table != nil || opts.TableFile != ""
	return !isReadyMade && trust.Required() && !trust.AreDefaults(opts.State, opts.Project.World)
}

func isTrusted(source *tablecache.Source, state string) bool {
	return trust.Policy{Files: source.Project(), Table: source.Table(), Root: source.Root()}.Trusted(state)
}

// A choice is the table to put in force, and how far the repository's own is trusted.
type choice struct {
	source *tablecache.Source
	// untrusted is the repository's policy, if source holds the defaults in its place.
	untrusted *tablecache.Source
	// onTrust says that source is in force only while it stays as it was trusted.
	onTrust bool
}

// choose opens the project's table, or the defaults if it is missing or not trusted.
func choose(opts Options) (choice, error) {
	if !needsTrust(opts) {
		own, err := openSource(opts)
		return choice{source: own}, err
	}
	folder := opts.Project.Dir
	// Every folder has a policy now, so an agent cannot pick another's by working there.
	if len(opts.Folders) > 0 {
		folder, opts.Folders = opts.Folders[0], opts.Folders[:1:1]
		if main, ok := worldpath.InMainCheckout(folder); ok {
			opts.Folders = append(opts.Folders, main)
		}
	}
	own, err := openSource(opts)
	switch {
	case errors.Is(err, project.ErrNoWorld):
		// The defaults stand alone.
	case err != nil:
		return choice{}, err
	case isTrusted(own, opts.State):
		return choice{source: own, onTrust: true}, nil
	default:
		folder = filepath.Dir(own.Project().World)
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return choice{}, err
	}
	files, err := trust.Defaults(opts.State, folder)
	if err != nil {
		return choice{}, fmt.Errorf("cannot work out the defaults for %s, so every call is denied: %w", folder, err)
	}
	files.Ceilings = true
	defaults, err := tablecache.Open(files, opts.State)
	if err == nil && own != nil {
		// The defaults hold the ceilings, and keep the state that their counters need.
		files = own.Project()
		files.Ceilings = false
		own, err = tablecache.Open(files, opts.State)
	}
	return choice{source: defaults, untrusted: own}, err
}

// take notes how far the project is trusted. The caller holds g.tables, or has the gate to itself.
func (g *Gate) take(c choice) {
	g.onTrust = c.onTrust
	g.governsAll.Store(c.onTrust || c.untrusted != nil)
	if c.untrusted == nil {
		g.untrusted.Store(nil)
		return
	}
	in := &inner{id: "/", dir: c.untrusted.Root(), source: c.untrusted}
	if g.opts.RootFor != nil {
		in.dir = g.opts.RootFor(in.dir)
	}
	in.judge, in.err = toolcall.New(in.source.Table(), in.dir, g.opts.Calls)
	g.untrusted.Store(in)
}

// Untrusted reports whether the project's own policy only narrows the defaults.
func (g *Gate) Untrusted() bool { return g.untrusted.Load() != nil }

// checkUntrusted puts a request of the defaults' world to the repository's own policy.
func (in *inner) checkUntrusted(defaults *toolcall.Judge, r checker.Request, kind Kind, opts toolcall.Options) checker.Decision {
	outer := r
	if in.err == nil && r.Type == "file" {
		file, _ := defaults.Path(r.ID)
		var inWorld bool
		r.ID, inWorld = in.judge.ID(file)
		if !inWorld {
			return checker.Decision{Cause: checker.Absent, Entity: checker.Ref{Type: outer.Type, ID: outer.ID}, Reason: "it is not in the repository's world"}
		}
		in.enter(path.Dir(r.ID), in.dir, opts)
	}
	if in.err != nil {
		return Denial(outer, fmt.Sprintf("the repository's policy cannot be used: %v", in.err))
	}
	d := in.decide(r, kind)
	d.Entity = checker.Ref{Type: outer.Type, ID: outer.ID}
	return d
}
