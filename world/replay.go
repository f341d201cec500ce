package world

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/pattern/gitignore"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

// replay reads a full snapshot as a world that is already resolved.
func (l *loader) replay(d *document) {
	r := &replayer{d: d, start: d.source.At(1, 1, 0)}
	s, err := snapshot.Parse(d.source.Text)
	switch {
	case err != nil:
	case s.Level != snapshot.Full:
		err = fmt.Errorf("its level is %s, and only a full snapshot can be read as a world", s.Level)
	case len(l.chain) == 1 && len(l.opts.Vars) > 0:
		l.diags.Errorf(r.start, "--var has no effect on a snapshot").Helpf("give it when the snapshot is made")
	}
	if err == nil {
		d.root = l.snapshotRoot(d.root, s)
		l.place(d)
		if d.root != l.root {
			l.diags.Errorf(r.start, "a snapshot can be included only by a world with the same root").Helpf("keep the two in one folder")
		}
		err = r.read(s)
	}
	if err == nil {
		l.replayIgnores(s.Ignores, d.source.Name)
		d.held.Ignored = l.ignored
	}
	if err != nil {
		l.diags.Errorf(r.start, "cannot read this snapshot: %v", err).Helpf("write it anew with `umwelt materialize --level=full`")
		d.incomplete, d.held, d.fixed = true, nil, nil
	}
}

func (l *loader) replayIgnores(stored []snapshot.Ignore, name string) {
	byRoot := map[string][]*gitignore.File{}
	for _, file := range stored {
		source := &diag.Source{Name: name, Text: strings.Join(file.Lines, "\n")}
		byRoot[file.Root] = append(byRoot[file.Root], l.ignoreParser.Parse(file.Folder, source, &l.diags))
	}
	for _, root := range slices.Sorted(maps.Keys(byRoot)) {
		l.ignore(byRoot[root], root)
	}
	l.ignoreToolFolders()
}

// snapshotRoot returns the root from which a snapshot was made, if it lies
// beneath that, and else its own folder.
func (l *loader) snapshotRoot(folder string, s *snapshot.Snapshot) string {
	if len(s.Inputs) == 0 || !filepath.IsLocal(s.Inputs[0]) {
		return folder
	}
	for root := folder; root != filepath.Dir(root); root = filepath.Dir(root) {
		if _, err := os.Lstat(l.disk(join(root, s.Inputs[0]))); err == nil {
			return root
		}
		if _, err := os.Lstat(filepath.Join(root, ".git")); err == nil {
			break
		}
	}
	return folder
}

type replayer struct {
	d     *document
	start diag.Span
	// offset is where the last clamp was found.
	offset int
}

func (r *replayer) read(s *snapshot.Snapshot) error {
	w := &World{Views: max(s.Views, 1), Entities: make([]Entity, 0, len(s.Entities))}
	if w.Views > maxViews || len(s.Projections)+len(s.Discoveries) > maxScopes {
		return fmt.Errorf("it has more than %d views or %d scopes", maxViews, maxScopes)
	}
	w.AttributeNames = map[string][]string{}
	for _, known := range s.Attributes {
		w.AttributeNames[known.Type] = known.Names
	}
	for _, stored := range s.Entities {
		e, err := r.entity(stored, w.Views)
		if err != nil {
			return fmt.Errorf("%s#%s: %w", stored.Type, stored.ID, err)
		}
		w.Entities = append(w.Entities, e)
	}
	slices.SortFunc(w.Entities, compareEntities)
	for i := 1; i < len(w.Entities); i++ {
		if e := w.Entities[i]; compareEntities(w.Entities[i-1], e) == 0 {
			return fmt.Errorf("duplicate id %s#%s", e.Type, e.ID)
		}
	}
	if err := r.scopes(s, w); err != nil {
		return fmt.Errorf("one of its scopes: %w", err)
	}
	for _, m := range s.Mounts {
		if !glob.IDs("file").Matches(m.At) || m.Root == "" {
			return fmt.Errorf("the mount at %q is malformed", m.At)
		}
		w.Mounts, r.d.mounts = append(w.Mounts, Mount(m)), append(r.d.mounts, statedMount{Mount(m), r.start})
		r.d.frame.Mounts = union(r.d.frame.Mounts, []string{m.At})
	}
	for _, stored := range s.Fixed {
		r.d.fixed = append(r.d.fixed, r.fixed(stored))
	}
	for _, input := range s.Inputs {
		if filepath.IsLocal(input) {
			r.d.fixed = append(r.d.fixed, guard("file[id="+cssparse.Quote("/"+input)+"]", "the snapshot was made from this file", r.start))
		}
	}
	r.d.held = w
	return nil
}

func (r *replayer) entity(stored snapshot.Entity, views int) (Entity, error) {
	e := Entity{
		Type: stored.Type, ID: stored.ID, Described: stored.Described, Link: stored.Link,
		Span: r.start, Origin: Origin{stored.Provenance, stored.From}, replayed: true,
	}
	if !isName(e.Type) || !glob.IDs(e.Type).Matches(e.ID) || (e.Link != "" && !glob.IDs("file").Matches(e.Link)) {
		return e, errors.New("its type, id or link is malformed")
	}
	for _, arg := range stored.Args {
		e.Described, e.Args = true, append(e.Args, Arg{arg.Name, arg.Effect, r.start})
	}
	for _, line := range stored.Usage {
		e.Usage = append(e.Usage, Line{line, r.start})
	}
	var err error
	e.Facts, err = allViews(stored.Facts, stored.Views, views)
	return e, err
}

// scopes brings back the projections. A projected file that a discovery also held
// keeps that one's classes, or a denial of a class would lapse.
func (r *replayer) scopes(s *snapshot.Snapshot, w *World) error {
	for _, stored := range s.Projections {
		scope, err := r.scope(stored, w.Views)
		if err != nil {
			return err
		}
		w.Scopes = append(w.Scopes, scope)
	}
	for _, stored := range s.Discoveries {
		discovered, err := r.scope(stored, w.Views)
		if err != nil {
			return err
		}
		for _, projected := range w.Scopes[:len(s.Projections)] {
			if projected.Type != discovered.Type || len(slices.Concat(discovered.Classes...)) == 0 {
				continue
			}
			both := discovered
			if err := both.intersect(&projected); err != nil {
				return err
			}
			if !both.empty() {
				w.Scopes = append(w.Scopes, both)
			}
		}
		if len(w.Scopes) > maxScopes {
			return fmt.Errorf("they overlap in more than %d ways", maxScopes)
		}
	}
	return nil
}

func (r *replayer) scope(stored snapshot.Scope, views int) (Scope, error) {
	s := Scope{Type: stored.Type, Pattern: stored.Pattern, Ignorable: stored.Gitignore, Span: r.start, Origin: Origin{stored.Provenance, stored.From}}
	if s.Type != "file" && len(s.Pattern.Match) == 0 {
		return s, errors.New("it is malformed")
	}
	facts, err := allViews(snapshot.Facts{Classes: stored.Classes}, stored.Views, views)
	if err != nil {
		return s, err
	}
	for _, view := range facts {
		s.Classes = append(s.Classes, view.Classes)
	}
	s.IDs, err = language(s.Type, s.Pattern)
	return s, err
}

func allViews(first snapshot.Facts, rest []snapshot.Facts, views int) ([]Facts, error) {
	if len(rest) != 0 && len(rest) != views-1 {
		return nil, fmt.Errorf("it has %d views, and the world %d", len(rest)+1, views)
	}
	facts := slices.Repeat([]Facts{{sortedSet(first.Classes), first.Attributes}}, views)
	for i, view := range rest {
		facts[i+1] = Facts{sortedSet(view.Classes), view.Attributes}
	}
	return facts, nil
}

func (r *replayer) fixed(stored snapshot.Fixed) Fixed {
	// Clamps are stored one to a line and in order, so the next selector key is
	// this one's. Its line is what a decision cites.
	at, text := r.start, r.d.source.Text
	for _, key := range []string{"{selector: ", "{" + strconv.Quote("selector") + ": "} {
		if i := strings.Index(text[r.offset:], key); i >= 0 {
			r.offset += i + len(key)
			at = diag.Span{Source: r.d.source, Start: r.offset, End: r.offset}
			break
		}
	}
	f := Fixed{
		Selector: Line{stored.Selector, at}, Generated: stored.Generated, Guard: stored.Guard,
		Frame: Frame{Down: stored.Down, Up: stored.Up, Apart: stored.Apart, Mounts: stored.Mounts},
	}
	for _, property := range slices.Sorted(maps.Keys(stored.Clamps)) {
		f.Clamps = append(f.Clamps, Clamp{Line{property, at}, Line{stored.Clamps[property], at}})
	}
	return f
}
