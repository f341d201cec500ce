package world

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/acc"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// roster turns one world's RBAC.md, SOUL.md and SKILL.md files into entities.
type roster struct {
	l      *loader
	d      *document
	bases  []base
	listed map[[2]string]*listing
	roles  map[string]acc.Set
	souls  map[string]*soul
	// skills holds each skill by its id and the name of its folder.
	skills map[[2]string]*listing
}

// soul is a principal, with what it holds before its parent has a say.
type soul struct {
	entity *listing
	holds  acc.Set
	parent Line
	// open is set while its parents are followed, and done after.
	open, done bool
}

func (l *loader) declareRoles(d *document, bases []base) {
	first := slices.IndexFunc(d.discoveries, func(found *discovery) bool { return found.local != nil })
	if first < 0 {
		return
	}
	r := &roster{l: l, d: d, bases: bases, listed: map[[2]string]*listing{}, roles: map[string]acc.Set{}, souls: map[string]*soul{}, skills: map[[2]string]*listing{}}
	for _, e := range d.entities {
		r.listed[[2]string{e.Type, e.ID}] = e
	}
	files := r.read()
	defined := false
	for _, m := range files[rolesName] {
		defined = r.readRoles(m) || defined
	}
	if !defined {
		r.assumeRoles(d.discoveries[first])
	}
	for _, m := range files[soulName] {
		r.readSoul(m)
	}
	for _, id := range slices.Sorted(maps.Keys(r.souls)) {
		r.settle(r.souls[id], nil)
	}
	for _, m := range files[skillName] {
		r.readSkill(m)
	}
}

// read returns the files that the world's discoveries hold, by name.
func (r *roster) read() map[string][]*frontMatter {
	files := map[string][]*frontMatter{}
	byPath := map[string]*frontMatter{}
	ignoring := World{Ignored: r.l.ignored}
	for _, found := range r.d.discoveries {
		for _, path := range slices.Sorted(slices.Values(found.candidates)) {
			if local, ok := below(found.folder, path); !ok || !found.local.Matches(local) || r.l.inWorktree(found.folder, path) {
				continue
			}
			if id, ok := below(r.l.root, path); ok && found.Ignorable {
				if _, ignored := ignoring.IgnoredBy(id); ignored {
					continue
				}
			}
			found.Found++
			// A link to another such file declares nothing new.
			name := filepath.Base(path)
			key := name + r.l.real(path)
			if m := byPath[key]; m != nil {
				m.classes = union(m.classes, found.classes)
			} else if m = r.l.readFrontMatter(path, found); m != nil {
				byPath[key], files[name] = m, append(files[name], m)
			}
		}
	}
	return files
}

// inWorktree reports whether a file lies in a second checkout beneath a folder.
// Harnesses make those, and each repeats every role file.
func (l *loader) inWorktree(folder, path string) bool {
	for dir := filepath.Dir(path); len(dir) > len(folder); dir = filepath.Dir(dir) {
		if worldpath.MarksWorktree(l.disk(filepath.Join(dir, ".git"))) {
			return true
		}
	}
	return false
}

// declare adds an entity, or fills in one that the world file lists. It returns
// nil if another file has declared it.
func (r *roster) declare(entityType string, id Line, classes []string) *listing {
	key := [2]string{entityType, id.Text}
	e := r.listed[key]
	switch {
	case !glob.IDs(entityType).Matches(id.Text):
		r.l.diags.Errorf(id.Span, "%q is not a well-formed id", id.Text).Helpf("give the file a `name`")
		return nil
	case e == nil:
		e = newListing(entityType, id)
		e.optional, e.Origin = true, Origin{snapshot.Discovered, id.Span.Source.Name}
		r.listed[key], r.d.entities = e, append(r.d.entities, e)
	case e.declared:
		r.l.diags.Errorf(id.Span, "duplicate id: %s#%s is already declared", entityType, id.Text).
			Notef(e.Span, "the other is here").Helpf("rename one of them, or exclude its file from the discovery")
		return nil
	}
	e.declared, e.hasAttributes, e.hasClasses = true, true, e.hasClasses || classes != nil
	e.Facts[0].Classes = union(e.Facts[0].Classes, classes)
	for _, name := range []string{acc.AttrCapabilities, acc.AttrDenied, acc.AttrRole, acc.AttrParent, acc.AttrRequired} {
		if _, set := e.Facts[0].Attributes[name]; set {
			r.l.diags.Errorf(e.Span, "the attribute %q of %s#%s comes from %s", name, entityType, id.Text, id.Span.Source.Name).Helpf("remove it here")
		}
	}
	return e
}

func (r *roster) readRoles(m *frontMatter) bool {
	if m.block == nil && r.readRoleTables(m) {
		return true
	}
	if m.block == nil {
		m.diags.Warnf("no-roles", m.source.At(1, 1, 0), "this RBAC.md has no `acc` block and no table of capabilities, so it defines no roles").
			Helpf("add `acc: {roles: …}` to its front matter, or exclude it from the discovery")
		return false
	}
	values := m.keys(m.block, "the `acc` block of RBAC.md", "roles")
	if values != nil && values["roles"] == nil {
		m.diags.Errorf(m.span(m.block), `the acc block of RBAC.md needs "roles"`).Helpf("add `roles: {worker: {capabilities: [data:read]}}`")
	}
	for _, role := range m.fields(values["roles"], `"roles"`) {
		r.addRole(role.key, m.set(m.keys(role.value, "a role", "capabilities", "denied")))
	}
	return true
}

// assumeRoles stands in for a missing RBAC.md with the roles of the included
// worlds, or else the default ones.
func (r *roster) assumeRoles(found *discovery) {
	roles := map[string]acc.Set{}
	for _, b := range slices.Backward(r.bases) {
		for _, e := range b.Listed("role") {
			roles[e.ID] = capabilitiesOf(e)
		}
	}
	if len(roles) == 0 {
		roles = acc.DefaultRoles()
	}
	for name, set := range roles {
		r.addRole(Line{name, found.Span}, set)
	}
}

func (r *roster) addRole(name Line, set acc.Set) {
	if e := r.declare("role", name, nil); e != nil {
		r.roles[name.Text] = set
		setCapabilities(&e.Facts[0], set)
	}
}

func (r *roster) readSoul(m *frontMatter) {
	e := r.declare("principal", m.name, m.classes)
	values := m.keys(m.block, "the `acc` block of SOUL.md", "role", "capabilities", "denied", "parent")
	if e == nil {
		return
	}
	s := &soul{entity: e}
	r.souls[e.ID] = s
	own := m.set(values, "*")
	if role, ok := m.need(m.block, values, "role", "the `acc` block of SOUL.md"); ok {
		set, known := r.roles[role.Text]
		if !known {
			suggest(m.diags.Errorf(role.Span, "unknown role %q", role.Text), role.Text, slices.Sorted(maps.Keys(r.roles)))
		}
		s.holds = set.Intersect(own)
		e.Facts[0].Attributes = withAttribute(e.Facts[0].Attributes, acc.AttrRole, role.Text)
	}
	if isNull(values["parent"]) {
		return
	}
	if parent, ok := m.word(values["parent"], `"parent"`); ok {
		s.parent = parent
		e.Facts[0].Attributes = withAttribute(e.Facts[0].Attributes, acc.AttrParent, parent.Text)
	}
}

// settle narrows what a principal holds to what its parents hold. Chain lists
// the children that led to it.
func (r *roster) settle(s *soul, chain []string) acc.Set {
	if s.done {
		return s.holds
	}
	chain, s.open = append(chain, s.entity.ID), true
	switch parent := r.souls[s.parent.Text]; {
	case s.parent.Text == "":
	case parent == nil:
		s.holds = s.holds.Intersect(r.outsider(s.parent))
	case parent.open:
		cycle := append(chain[slices.Index(chain, s.parent.Text):], s.parent.Text)
		r.l.diags.Errorf(s.parent.Span, "cycle of parents: %s", strings.Join(cycle, " -> ")).Helpf("remove `parent` from one of them")
		s.holds = acc.Set{}
	default:
		s.holds = s.holds.Intersect(r.settle(parent, chain))
	}
	s.open, s.done = false, true
	setCapabilities(&s.entity.Facts[0], s.holds)
	return s.holds
}

// outsider returns what a parent holds that has no SOUL.md in this world.
func (r *roster) outsider(parent Line) acc.Set {
	for _, b := range r.bases {
		if e, listed := b.Entity("principal", parent.Text); listed {
			return capabilitiesOf(*e)
		}
	}
	if r.listed[[2]string{"principal", parent.Text}] != nil {
		r.l.diags.Warnf("parent-holds-nothing", parent.Span, "%s has no SOUL.md, so it has no capability to hand on", parent.Text).
			Helpf("give it a SOUL.md with a role, or remove `parent`")
	} else {
		suggest(r.l.diags.Errorf(parent.Span, "unknown parent %q", parent.Text), parent.Text, slices.Sorted(maps.Keys(r.souls)))
	}
	return acc.Set{}
}

func (r *roster) readSkill(m *frontMatter) {
	// Each harness has a folder of skills, and one skill may be copied into several.
	// It then requires what any copy does.
	place := [2]string{m.name.Text, filepath.Base(filepath.Dir(m.path))}
	e := r.skills[place]
	if e == nil {
		e = r.declare("skill", m.name, m.classes)
	}
	required := m.capabilities(m.keys(m.block, "the `acc` block of SKILL.md", "required")["required"], `"required"`)
	if e == nil {
		return
	}
	r.skills[place] = e
	facts := &e.Facts[0]
	all := append(strings.Fields(facts.Attributes[acc.AttrRequired]), texts(required)...)
	facts.Classes, facts.Attributes = union(facts.Classes, m.classes), withAttribute(facts.Attributes, acc.AttrRequired, strings.Join(sortedSet(all), " "))
	for _, capability := range required {
		r.l.required[[2]string{e.ID, capability.Text}] = capability.Span
	}
}
