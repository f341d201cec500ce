// Package materialize writes down what a world holds today, and reads that back.
// Call [Write] or [Read].
//
// The output is sorted and holds no time and no path of the checkout, so the
// same tree gives the same bytes everywhere.
package materialize

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/world"
)

// Snapshot is a world as it was written down.
type Snapshot = snapshot.Snapshot

// Level says how much a snapshot holds.
type Level = snapshot.Level

const (
	// Summary holds counts, and the boundaries of discoveries and projections.
	Summary = snapshot.Summary
	// Outline holds those boundaries, the clamps, and each entity's id and
	// classes on a line of its own. The command annotates it with the policy's answers.
	Outline = snapshot.Outline
	// Full holds everything, and [world.Load] accepts it as a world.
	Full = snapshot.Full
)

// Format is the syntax of a snapshot.
type Format string

// Both formats hold the same.
const (
	YAML Format = "yaml"
	JSON Format = "json"
)

// Options say what to write.
type Options struct {
	Level  Level
	Format Format
	// Omit is the id of the snapshot's own file. Were that listed, writing a
	// snapshot would make it stale.
	Omit string
	// Files, if set, stands for the files that are on the disk.
	Files iter.Seq[world.File]
	// Annotate, if set, adds to all but the entities, and returns those to write.
	Annotate func(head *Snapshot, entities iter.Seq[Entity]) iter.Seq[Entity]
}

// Check reports an unknown level or format.
func (o Options) Check() error {
	if o.Level != Summary && o.Level != Outline && o.Level != Full {
		return fmt.Errorf("unknown level %q; use summary, outline or full", o.Level)
	}
	if o.Format != YAML && o.Format != JSON {
		return fmt.Errorf("unknown format %q; use yaml or json", o.Format)
	}
	return nil
}

// Write streams a snapshot of a world that loaded without errors.
func Write(out io.Writer, w *world.World, opts Options) error {
	if err := opts.Check(); err != nil {
		return err
	}
	s, listed := head(w, opts), entities(w, opts)
	if opts.Annotate != nil {
		listed = opts.Annotate(s, listed)
	}
	return snapshot.Write(out, s, listed, opts.Format == JSON)
}

// Read reads a snapshot of any level, in either format.
func Read(path string) (*Snapshot, error) {
	source, _, err := textfile.Read(path, path, snapshot.MaxSize)
	if err != nil {
		return nil, err
	}
	s, err := snapshot.Parse(source.Text)
	if err != nil {
		return nil, fmt.Errorf("cannot read the snapshot %s: %w; write it anew with `umwelt materialize`", path, err)
	}
	return s, nil
}

// head returns all of a snapshot but its entities.
func head(w *world.World, opts Options) *Snapshot {
	s := &Snapshot{Version: snapshot.WorldVersion, Level: opts.Level}
	for _, scope := range w.Scopes {
		if scope.Enumerated {
			s.Discoveries = append(s.Discoveries, storeScope(scope, opts.Level))
		} else {
			s.Projections = append(s.Projections, storeScope(scope, opts.Level))
		}
	}
	for _, m := range w.Mounts {
		s.Mounts = append(s.Mounts, snapshot.Mount(m))
	}
	if opts.Level == Summary {
		for e := range entities(w, opts) {
			if len(s.Counts) == 0 || s.Counts[len(s.Counts)-1].Type != e.Type {
				s.Counts = append(s.Counts, snapshot.Count{Type: e.Type})
			}
			s.Counts[len(s.Counts)-1].Count++
		}
		return s
	}
	for _, f := range w.Fixed {
		s.Fixed = append(s.Fixed, storeFixed(f, opts.Level))
	}
	if opts.Level == Full {
		s.Views = w.Views
		projected := slices.ContainsFunc(w.Scopes, func(s world.Scope) bool { return s.Type == "file" && !s.Enumerated })
		if projected && slices.ContainsFunc(w.Scopes, func(s world.Scope) bool { return s.Ignorable && len(slices.Concat(s.Classes...)) > 0 }) {
			s.Ignores = w.Gitignores
		}
		for _, entityType := range slices.Sorted(maps.Keys(w.AttributeNames)) {
			s.Attributes = append(s.Attributes, snapshot.Names{Type: entityType, Names: w.AttributeNames[entityType]})
		}
		for _, input := range w.Inputs {
			s.Inputs = append(s.Inputs, input.Path)
		}
	}
	return s
}

func storeScope(s world.Scope, level Level) snapshot.Scope {
	stored := snapshot.Scope{Type: s.Type, Pattern: s.Pattern, Gitignore: s.Ignorable}
	first, rest := storeViews(len(s.Classes), level, func(view int) world.Facts { return world.Facts{Classes: s.Classes[view]} })
	stored.Classes, stored.Views = first.Classes, rest
	if level == Full {
		stored.Provenance, stored.From = s.Origin.Provenance, s.Origin.From
	}
	return stored
}

func storeFixed(f world.Fixed, level Level) snapshot.Fixed {
	stored := snapshot.Fixed{
		Selector: f.Selector.Text, Clamps: map[string]string{},
		Down: f.Frame.Down, Up: f.Frame.Up, Apart: f.Frame.Apart,
	}
	if stored.Down != "" || stored.Up != "" || stored.Apart {
		stored.Mounts = f.Frame.Mounts
	}
	for _, c := range f.Clamps {
		stored.Clamps[c.Property.Text] = c.Value.Text
	}
	if level == Full {
		stored.Generated, stored.Guard, stored.From = f.Generated, f.Guard, f.Selector.Span.Source.Name
	}
	return stored
}

// storeViews returns the first view, and the others if any of them differs.
func storeViews(views int, level Level, in func(view int) world.Facts) (first snapshot.Facts, rest []snapshot.Facts) {
	differ := false
	for view := range views {
		facts := in(view)
		if level != Full {
			facts.Attributes = nil
		}
		if view == 0 {
			first = snapshot.Facts(facts)
		} else {
			rest, differ = append(rest, snapshot.Facts(facts)), differ || !facts.Equal(world.Facts(first))
		}
	}
	if !differ {
		rest = nil
	}
	return first, rest
}

// entities yields the listed entities and today's files, sorted by type and id.
func entities(w *world.World, opts Options) iter.Seq[snapshot.Entity] {
	listed := func(yield func(snapshot.Entity) bool, wanted func(entityType string) bool) bool {
		for i := range w.Entities {
			e := &w.Entities[i]
			if !wanted(e.Type) {
				continue
			}
			stored := snapshot.Entity{Type: e.Type, ID: e.ID}
			stored.Facts, stored.Views = storeViews(w.Views, opts.Level, func(view int) world.Facts {
				facts, _ := w.Facts(e.Type, e.ID, view)
				return facts
			})
			if opts.Level == Full {
				describe(&stored, e)
			}
			if !yield(stored) {
				return false
			}
		}
		return true
	}
	return func(yield func(snapshot.Entity) bool) {
		if !listed(yield, func(entityType string) bool { return entityType < "file" }) {
			return
		}
		files := opts.Files
		if files == nil {
			files = w.Files()
		}
		for f := range files {
			if f.ID != opts.Omit && !yield(storeFile(f, w.Views, opts.Level)) {
				return
			}
		}
		listed(yield, func(entityType string) bool { return entityType > "file" })
	}
}

func describe(stored *snapshot.Entity, e *world.Entity) {
	stored.Provenance, stored.From, stored.Described = e.Origin.Provenance, e.Origin.From, e.Described
	for _, arg := range e.Args {
		stored.Args = append(stored.Args, snapshot.Arg{Name: arg.Name, Effect: arg.Effect})
	}
	for _, line := range e.Usage {
		stored.Usage = append(stored.Usage, line.Text)
	}
}

func storeFile(f world.File, views int, level Level) snapshot.Entity {
	stored := snapshot.Entity{Type: "file", ID: f.ID, Link: f.Link}
	stored.Facts, stored.Views = storeViews(views, level, f.Facts)
	switch {
	case level != Full:
	case f.Listed != nil:
		describe(&stored, f.Listed)
	default:
		for _, s := range f.Scopes {
			if s.Enumerated {
				stored.Provenance, stored.From = cmp.Or(stored.Provenance, s.Origin.Provenance), cmp.Or(stored.From, s.Origin.From)
			}
		}
	}
	return stored
}
