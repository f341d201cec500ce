package overview

import (
	"cmp"
	"encoding/hex"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
	"github.com/umwelt-policy/umwelt/world"
)

// unnamed stands for a file, a program or a host that no rule names.
const unnamed = "unnamed"

// outliner adds the policy's answers to an outline. It asks the table alone, and
// never the disk, so that they are the same on every machine.
type outliner struct {
	*project.Project
	finders map[string]*rightsFinder
}

// Annotate returns the function that makes an outline say what may be done with each entry.
func Annotate(p *project.Project) func(*snapshot.Snapshot, iter.Seq[snapshot.Entity]) iter.Seq[snapshot.Entity] {
	o := &outliner{p, map[string]*rightsFinder{}}
	return func(head *snapshot.Snapshot, entities iter.Seq[snapshot.Entity]) iter.Seq[snapshot.Entity] {
		o.head(head)
		return o.entities(entities)
	}
}

func (o *outliner) finder(entityType string) *rightsFinder {
	if o.finders[entityType] == nil {
		o.finders[entityType] = newRightsFinder(o.Project, entityType)
	}
	return o.finders[entityType]
}

// rights is empty for what is not used but only exists, such as a mode.
func (o *outliner) rights(entityType, id string) snapshot.Rights {
	if entityType == "file" || (entityType != "resource" && o.Table.HasProperty(entityType, "allow")) {
		return o.finder(entityType).rights(id)
	}
	return snapshot.Rights{}
}

func (o *outliner) head(s *snapshot.Snapshot) {
	const digestBytes = 8
	s.Version = snapshot.Version
	for _, pack := range o.Sheet.Packs {
		s.Packs = append(s.Packs, snapshot.Pack{Name: pack.Path, SHA256: hex.EncodeToString(pack.SHA256[:digestBytes])})
	}
	slices.SortFunc(s.Packs, func(a, b snapshot.Pack) int { return strings.Compare(a.Name, b.Name) })
	next := 0
	for _, scope := range o.World.Scopes {
		if scope.Enumerated {
			continue
		}
		if id, found := o.example(scope.Type, scope.IDs); found {
			s.Projections[next].Rights = o.rights(scope.Type, id)
		}
		next++
	}
	// It goes without saying that the tree's scopes leave out what is mounted.
	for _, scopes := range [][]snapshot.Scope{s.Discoveries, s.Projections} {
		for i := range scopes {
			scopes[i].Not = slices.DeleteFunc(slices.Clone(scopes[i].Not), s.IsMount)
		}
	}
	s.Rules = o.rules()
}

// example returns an id of the world among some, if possible one that no rule names.
func (o *outliner) example(entityType string, ids *automata.Lang) (string, bool) {
	if id, single := ids.Single(); single {
		return id, true
	}
	marked := automata.MustBuild(automata.Seq(automata.AnyText(), automata.Text(unnamed), automata.AnyText()))
	for _, wanted := range []*automata.Lang{marked, automata.All()} {
		for _, scope := range o.World.Scopes {
			if scope.Type != entityType {
				continue
			}
			both, err := automata.Intersect(scope.IDs, ids)
			if err == nil {
				both, err = automata.Intersect(both, wanted)
			}
			if err != nil {
				continue
			}
			if id, found := both.Witness(glob.IDs(entityType)); found && o.Table.Exists(entityType, id) {
				return id, true
			}
		}
	}
	return "", false
}

func isOwnRule(r *compile.Rule) bool {
	return r.Cause == checker.Rule && !r.Rule.Pack && r.Declaration.Property.Kind != cascade.Fact
}

func isAccess(r *compile.Rule) bool {
	return slices.Contains([]string{"allow", "visible", "editable"}, r.Declaration.Property.Name)
}

// isShownByEntities reports whether the lines of entities and projections show all that a rule does.
func (o *outliner) isShownByEntities(r *compile.Rule) bool {
	shape := r.Shape
	_, single := shape.IDs.Single()
	isBare := shape.IDs.Covers("") || (shape.Type == "file" && shape.IDs.Covers("/"))
	isOpen := slices.ContainsFunc(o.World.Scopes, func(s world.Scope) bool { return s.Type == shape.Type })
	aboutCalls := slices.ContainsFunc(shape.Dims, func(d cascade.Dim) bool {
		isShown := sample.Own(d) || d.Kind == cascade.DimOwn || d.Kind == cascade.DimAccess
		return !isShown
	})
	hasLine := shape.Type != "file" && (single || !isOpen)
	return isAccess(r) && shape.Type != "resource" && !aboutCalls && (isBare || hasLine)
}

// rules lists the policy's own rules about particular calls, about patterns and
// about caps, each with what comes of it for the simplest call that it matches.
func (o *outliner) rules() []snapshot.Rule {
	var lines []snapshot.Rule
	for _, r := range o.Program.Rules {
		if isOwnRule(r) && !o.isShownByEntities(r) {
			lines = append(lines, snapshot.Rule{Match: r.Selector.Text, Sets: r.Declaration.String(), May: o.outcome(r)})
		}
	}
	slices.SortFunc(lines, func(a, b snapshot.Rule) int {
		return cmp.Or(strings.Compare(a.Match, b.Match), strings.Compare(a.Sets, b.Sets), strings.Compare(a.May, b.May))
	})
	return slices.Compact(lines)
}

// outcome returns "" if no one call shows what a rule does.
func (o *outliner) outcome(r *compile.Rule) string {
	shape := r.Shape
	id, found := o.example(shape.Type, shape.IDs)
	facts, _ := o.World.Facts(shape.Type, id, 0)
	places := situations(o.Project, shape)
	isBeyondExample := slices.ContainsFunc(shape.Dims, func(d cascade.Dim) bool {
		return !d.Absent && (d.Kind == cascade.DimIgnored || (d.Of != "" && d.Kind == cascade.DimArg))
	})
	if !isAccess(r) || !found || len(places) == 0 || isBeyondExample || !sample.Accepts(shape, "", sample.Entity{ID: id, Facts: facts}) {
		return ""
	}
	req, _ := call(checker.Request{Type: shape.Type}, shape)
	return o.finder(shape.Type).may(places[0], req, id)
}

// entities adds the rights, and with them the folders, the harnesses and what a rule names.
func (o *outliner) entities(plain iter.Seq[snapshot.Entity]) iter.Seq[snapshot.Entity] {
	return func(yield func(snapshot.Entity) bool) {
		sets, inSet := o.harnesses()
		added := append(sets, o.named()...)
		slices.SortStableFunc(added, compareLines)
		folders := folderStack{outliner: o}
		for e := range plain {
			for ; len(added) > 0 && compareLines(added[0], e) < 0; added = added[1:] {
				if !yield(added[0]) {
					return
				}
			}
			lines := []snapshot.Entity{e}
			switch {
			case e.Type == "file":
				lines = folders.lines(e)
			case e.Type == "tool" && inSet[e.ID] && slices.Equal(e.Classes, harness.Classes(e.ID)) && e.Views == nil:
				continue
			default:
				lines[0].Rights = o.rights(e.Type, e.ID)
			}
			if slices.ContainsFunc(lines, func(line snapshot.Entity) bool { return !yield(line) }) {
				return
			}
		}
		slices.Values(added)(yield)
	}
}

func compareLines(a, b snapshot.Entity) int {
	return cmp.Or(strings.Compare(a.Type, b.Type), strings.Compare(a.ID, b.ID))
}

// named returns what exists by pattern and has a rule of the policy's own.
func (o *outliner) named() []snapshot.Entity {
	var lines []snapshot.Entity
	seen := map[[2]string]bool{}
	for _, r := range o.Program.Rules {
		entityType := r.Shape.Type
		id, single := r.Shape.IDs.Single()
		if !single || !isOwnRule(r) || !o.isShownByEntities(r) || seen[[2]string{entityType, id}] {
			continue
		}
		seen[[2]string{entityType, id}] = true
		_, listed := o.World.Entity(entityType, id)
		if facts, exists := o.World.Facts(entityType, id, 0); exists && !listed {
			lines = append(lines, snapshot.Entity{Type: entityType, ID: id, Facts: snapshot.Facts{Classes: facts.Classes}, Rights: o.rights(entityType, id)})
		}
	}
	return lines
}

// harnesses returns a line for each set of built-in tools that the world lists whole, and their tools.
func (o *outliner) harnesses() (lines []snapshot.Entity, inSet map[string]bool) {
	inSet = map[string]bool{}
	for _, name := range slices.Sorted(slices.Values(harness.Names())) {
		tools := harness.Tools(name)
		if slices.ContainsFunc(tools, func(id string) bool { _, listed := o.World.Entity("tool", id); return !listed }) {
			continue
		}
		var groups []snapshot.Exception
		for _, id := range tools {
			inSet[id] = true
			rights := o.rights("tool", id)
			i := slices.IndexFunc(groups, func(g snapshot.Exception) bool { return g.Equal(rights) })
			if i < 0 {
				i, groups = len(groups), append(groups, snapshot.Exception{Rights: rights})
			}
			groups[i].Tools = append(groups[i].Tools, id)
		}
		slices.SortStableFunc(groups, func(a, b snapshot.Exception) int { return len(b.Tools) - len(a.Tools) })
		lines = append(lines, snapshot.Entity{Type: "tool", Harness: name, Rights: groups[0].Rights, Except: groups[1:]})
	}
	return lines, inSet
}

// folderStack holds the folders above the latest file, each with the rights that its files have by default.
type folderStack struct {
	*outliner
	open []snapshot.Entity
}

// lines returns a file's line, after those of the folders that it is the first in.
// Each has rights only where they differ from those of the folder above, so that
// a rule about a folder changes one line and a new file adds one.
func (f *folderStack) lines(file snapshot.Entity) []snapshot.Entity {
	var lines []snapshot.Entity
	for len(f.open) > 0 && !strings.HasPrefix(file.ID, f.open[len(f.open)-1].ID) {
		f.open = f.open[:len(f.open)-1]
	}
	above := snapshot.Entity{}
	for {
		if len(f.open) > 0 {
			above = f.open[len(f.open)-1]
		}
		slash := strings.IndexByte(file.ID[len(above.ID):], '/')
		if slash < 0 {
			break
		}
		folder := snapshot.Entity{Type: snapshot.Folder, ID: file.ID[:len(above.ID)+slash+1], Rights: above.Rights}
		// A world may hold only some kinds of file.
		for _, id := range []string{folder.ID + unnamed, folder.ID + unnamed + path.Ext(file.ID)} {
			if f.Table.Exists("file", id) {
				folder.Rights = f.rights("file", id)
				break
			}
		}
		f.open = append(f.open, folder)
		if !folder.Equal(above.Rights) {
			lines = append(lines, folder)
		}
	}
	ids := []string{file.ID}
	if file.Link != "" {
		ids = append(ids, file.Link)
	}
	if rights := f.finder("file").rights(ids...); !rights.Equal(above.Rights) {
		file.Rights = rights
	}
	return append(lines, file)
}
